"""A schema as JSON."""

from typing import Any, cast

from twisard.embedding.columns import ColumnEmbedder
from twisard.embedding.identity import Identity
from twisard.limits import MAX_COLUMNS
from twisard.storage.arrays import require
from twisard.table.kinds import CATEGORY, KINDS
from twisard.table.media import MEDIA
from twisard.table.schema import Schema, positional_names

_FIELDS = {"names", "n_inputs", "kinds", "left_out", "numbered", "cased", "infinite", "usable", "embedders"}


def export_schema(schema: Schema) -> dict[str, Any]:
    """The schema as plain JSON values."""
    return {
        "names": None if schema.names is None else list(schema.names),
        "n_inputs": schema.n_inputs,
        "kinds": list(schema.kinds),
        "left_out": dict(schema.left_out),
        "numbered": schema.numbered,
        "embedders": {name: identity._asdict() for name, identity in identities(schema).items()},
        "cased": None if schema.cased is None else {name: sorted(at) for name, at in schema.cased.items()},
        "infinite": list(schema.infinite),
        "usable": {name: list(values) for name, values in schema.usable.items()},
    }


def restore_schema(data: Any) -> Schema:
    """The inverse of `export_schema`. Anything inconsistent raises a ValueError."""
    if not isinstance(data, dict) or set(data) != _FIELDS:
        raise ValueError("the schema lacks its fields")
    names, n_inputs, kinds, left_out = data["names"], data["n_inputs"], data["kinds"], data["left_out"]
    if type(n_inputs) is not int or not 0 < n_inputs <= MAX_COLUMNS:
        raise ValueError("the schema's number of columns is invalid")
    if names is not None and not (_is_texts(names) and len(names) == len(set(names)) == n_inputs):
        raise ValueError("the schema's column names are invalid")
    inputs = tuple(names or positional_names(n_inputs))
    require(
        (isinstance(left_out, dict) and _is_texts([*left_out.values()]) and {*left_out} <= {*inputs}),
        "the schema's left-out columns are invalid",
    )
    columns = tuple(name for name in inputs if name not in left_out)
    require(
        (_is_texts(kinds) and 0 < len(kinds) == len(columns) and set(kinds) <= set(KINDS)),
        "the schema's column kinds are invalid",
    )
    left_out = {name: left_out[name] for name in inputs if name in left_out}
    numbered, cased, infinite = data["numbered"], data["cased"], data["infinite"]
    require(numbered is False or (numbered is True and names is None), "the schema's numbering is invalid")
    require(
        cased is None
        or (isinstance(cased, dict) and {*cased} <= {*columns} and all(map(_is_codes, cased.values()))),
        "the schema's spellings are invalid",
    )
    require(_is_texts(infinite) and {*infinite} <= {*columns}, "the schema's infinite columns are invalid")
    usable = {name: tuple(map(float, values)) for name, values in data["usable"].items()}
    for name, values in usable.items():
        fits = name in columns and (len(values) == 2 or kinds[columns.index(name)] == CATEGORY)
        require(fits, "the schema's usable values are invalid")
    return Schema(
        None if names is None else inputs,
        n_inputs,
        columns,
        tuple(kinds),
        left_out,
        numbered=numbered,
        cased=None if cased is None else {name: frozenset(codes) for name, codes in cased.items()},
        infinite=tuple(infinite),
        usable=usable,
        vectorizers=_restore_embedders(data["embedders"], dict(zip(columns, kinds, strict=True))),
    )


def identities(schema: Schema) -> dict[str, Identity]:
    """The embedder of each column of text or photos."""
    return {name: cast(ColumnEmbedder, each).identity for name, each in schema.vectorizers.items()}


def _restore_embedders(data: Any, kinds: dict[str, Any]) -> dict[str, ColumnEmbedder]:
    found = {name: Identity(**data[name]) for name, kind in kinds.items() if kind in MEDIA}
    for name, revision, width in found.values():
        fits = _is_texts([name, revision]) and type(width) is int and width > 0
        require(fits, "the schema's embedders are invalid")
    require(sum(each.width for each in found.values()) <= MAX_COLUMNS, "the schema's vectors are too long")
    return {name: ColumnEmbedder(kinds[name], identity) for name, identity in found.items()}


def _is_codes(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
