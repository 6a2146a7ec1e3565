"""What is done to a text or photo on its way to the network. A saved model records it, and keeps to it."""

from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from twisard.parameters import option_name

VERSION = 2
"""Version 1 reads a text's beginning, and a photo's centre at its nominal levels. Version 2 reads all that a
text's sender wrote, knows a foreign language when it sees one, and takes a whole photo at its own levels."""

INT8, FLOAT32 = "int8", "float32"
_SETTINGS = ("prefix", "truncate_dim", "truncation_side", "precision")
"""The fields that a user may give after an embedder's name. Where they are None, its own files decide."""


class Preparation(NamedTuple):
    """The version of the preparation, and its settings."""

    version: int = 1
    prefix: str | None = None
    truncate_dim: int | None = None
    truncation_side: str | None = None
    boilerplate: str = ""
    """The hashes of the sentences to pass over, with spaces between them."""
    precision: str = FLOAT32
    """In what numbers a text's network multiplies its matrices."""

    @property
    def reads_all(self) -> bool:
        """Whether this is a version that reads all of a text or photo."""
        return self.version > 1

    def __str__(self) -> str:
        """The form that an identity holds. It is empty for the models of file format 2."""
        usual = Preparation()._asdict()
        return urlencode({name: value for name, value in self._asdict().items() if value != usual[name]})

    @classmethod
    def parse(cls, text: str) -> "Preparation":
        """The inverse of ``str``, with a ValueError for anything else."""
        preparation = cls(**_read_fields(text, cls._fields)) if text else cls()
        if preparation.version > VERSION:
            raise ValueError("the model prepares its text or photos as a later twisard does: upgrade")
        return preparation


def split_settings(source: str) -> tuple[str, dict[str, Any]]:
    """Split an embedder such as ``NAME?prefix=query: &truncate_dim=128`` into its name and its settings."""
    name, _, query = source.partition("?")
    try:
        return name, _read_fields(query, _SETTINGS)
    except ValueError as error:
        raise ValueError(f"{option_name('embedder')} {source!r}: {error}") from None


def _read_fields(query: str, allowed: tuple[str, ...]) -> dict[str, Any]:
    fields: dict[str, Any] = dict(parse_qsl(query, keep_blank_values=True))
    for name, value in fields.items():
        if name not in allowed:
            raise ValueError(f"the settings are {', '.join(allowed)}, and not {name!r}")
        if name in ("version", "truncate_dim"):
            if not value.isdecimal() or not int(value):
                raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}")
            fields[name] = int(value)
        elif name == "truncation_side" and value not in ("left", "right"):
            raise ValueError(f"{name} must be left or right, got {value!r}")
        elif name == "precision" and value not in (INT8, FLOAT32):
            raise ValueError(f"{name} must be {INT8} or {FLOAT32}, got {value!r}")
    return fields
