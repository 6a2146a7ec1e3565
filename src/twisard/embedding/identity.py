"""What a model file records about its embedder, to find it again and to refuse another."""

import re
from typing import NamedTuple

import numpy as np

COMMIT_DIGITS = 40
DIGEST_DIGITS = 32
PROBE_NUMBERS = 8
PROBE_TOLERANCE = 0.01
"""As a share of the probe's length: above the rounding of half precision, far below a change of model."""

_FILES = re.compile(
    rf"(?:(?P<commit>[0-9a-f]{{{COMMIT_DIGITS}}})\+)?sha256:(?P<digest>[0-9a-f]{{{DIGEST_DIGITS}}})"
)
_PROBE = re.compile(rf"probe:(?P<numbers>(?: -?\d\.\d+e[+-]\d+){{{PROBE_NUMBERS}}})")


class Identity(NamedTuple):
    """An embedder.

    Attributes
    ----------
    name : str
        A hub name, a folder's absolute path, or a callable's qualified name.
    revision : str
        ``COMMIT+sha256:DIGEST`` for a hub model and ``sha256:DIGEST`` for a folder, where the digest is of
        the weights and settings. For a callable, ``probe:`` and a summary of its vectors for fixed items.
    width : int
        The length of a vector.
    """

    name: str
    revision: str
    width: int

    @property
    def commit(self) -> str | None:
        """The commit of a hub model, and None for any other."""
        return found["commit"] if (found := _FILES.fullmatch(self.revision)) else None

    @property
    def is_callable(self) -> bool:
        """Whether only its user can supply the embedder."""
        return _PROBE.fullmatch(self.revision) is not None

    def matches(self, other: "Identity") -> bool:
        """Whether the two give the same vectors, whatever their names."""
        if self.width != other.width:
            return False
        if self.is_callable and other.is_callable:
            ours, theirs = (np.array(each.revision.split()[1:], float) for each in (self, other))
            return bool(np.linalg.norm(ours - theirs) <= PROBE_TOLERANCE * np.linalg.norm(ours))
        one, two = _FILES.fullmatch(self.revision), _FILES.fullmatch(other.revision)
        return bool(one and two and one["digest"] == two["digest"])

    def __str__(self) -> str:
        if found := _FILES.fullmatch(self.revision):
            return f"{self.name} (revision {(found['commit'] or found['digest'])[:7]})"
        return f"the callable {self.name}" if self.is_callable else self.name


def files_revision(digest: str, commit: str | None) -> str:
    """The revision of a model whose files have this SHA-256."""
    return f"{commit + '+' if commit else ''}sha256:{digest[:DIGEST_DIGITS]}"


def probe_revision(vectors: np.ndarray) -> str:
    """The revision of a callable that gave these vectors for the probes."""
    cells = vectors.ravel().astype(np.float64)
    # Waves weigh every cell and its place, and unlike random weights they are the same in every NumPy.
    waves = np.sin(np.outer(np.arange(1, PROBE_NUMBERS + 1), np.arange(1, len(cells) + 1)))
    return "probe:" + "".join(f" {number:.4e}" for number in waves @ cells)
