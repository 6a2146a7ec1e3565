"""The JSON fields of a model file's header: its classes, its parameters and its schema."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from twisard.embedding.columns import ColumnEmbedder
from twisard.embedding.embedder import Identity
from twisard.embedding.preparation import Preparation
from twisard.limits import MAX_COLUMNS
from twisard.signals.column import SignalColumn
from twisard.signals.log import Log
from twisard.storage.arrays import require
from twisard.table.clock import Clock
from twisard.table.kinds import CATEGORY, KINDS, NUMBER
from twisard.table.labels import number_labels
from twisard.table.media import MEDIA, SIGNAL, Vectorizer
from twisard.table.schema import Schema, positional_names
from twisard.table.sparse import SparseSchema
from twisard.thresholds import Optimal, Percentile

_SCHEMA_FIELDS = {
    "names",
    "n_inputs",
    "kinds",
    "left_out",
    "numbered",
    "cased",
    "infinite",
    "usable",
    "embedders",
}


@dataclass(frozen=True)
class UnsavedMetric:
    """Stands for the user's own metric in a loaded model, whose thresholds were saved without it."""

    name: str

    def __call__(self, *_: np.ndarray) -> float:
        raise ValueError(
            f"a model file holds no code, so the metric {self.name} was not saved: "
            "call set_params(threshold=Optimal(metric=...)) before changing this model"
        )


def export_classes(classes: np.ndarray) -> dict[str, Any]:
    """Classes as JSON, with enough of their dtype to bring them back the same."""
    dtype = {"O": "object", "U": "str", "T": "str"}.get(classes.dtype.kind, classes.dtype.name)
    return {"dtype": dtype, "values": classes.tolist()}


def restore_classes(data: Any) -> np.ndarray:
    """The inverse of :func:`export_classes`, with a ValueError for anything else."""
    dtypes = {np.dtype(code).name for code in "?bBhHiIqQefd"} | {"object", "str"}
    if data["dtype"] not in dtypes or not isinstance(data["values"], list):
        raise ValueError("the classes have an unknown type")
    classes = np.array(data["values"], dtype=data["dtype"])
    if classes.ndim != 1 or number_labels(classes)[0].tolist() != data["values"]:
        raise ValueError("the classes are not distinct and in order")
    return classes


def export_parameter(value: Any, name: str) -> Any:
    """A parameter's value as JSON. Raises a ValueError that names it if the value can't be saved."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, numbers.Real | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Percentile):
        return {"percentile": export_parameter(value.alpha, name)}
    if isinstance(value, Optimal):
        metric = value.metric and getattr(value.metric, "name", getattr(value.metric, "__name__", "function"))
        return {"optimal": export_parameter(value.beta, name), "metric": metric and str(metric)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # A generator is not saved, but all that was drawn from it is.
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": value.tolist()}
    if isinstance(value, Mapping):  # It is saved as pairs, since JSON would turn a numeric key into text.
        return {"pairs": [[export_parameter(part, name) for part in pair] for pair in value.items()]}
    if np.iterable(value) and not isinstance(value, bytes):
        items = [
            export_parameter(item, name)
            for item in (sorted(value, key=str) if isinstance(value, set) else value)
        ]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise ValueError(f"{name}={value!r} can't be saved: a model file holds data, and no code")


def restore_parameter(value: Any) -> Any:
    """The inverse of :func:`export_parameter`."""
    match value:
        case {"percentile": alpha}:
            return Percentile(alpha)
        case {"optimal": beta, "metric": metric}:
            return Optimal(beta, UnsavedMetric(str(metric)) if metric else None)
        case {"array": items}:
            return np.array(items)
        case {"pairs": pairs}:
            return dict(map(restore_parameter, pairs))
        case {"tuple": items}:
            return tuple(map(restore_parameter, items))
        case list():
            return list(map(restore_parameter, value))
    return value


def export_schema(schema: Schema) -> dict[str, Any]:
    """The schema as plain JSON values. That of sparse rows is in arrays, but for its number of columns."""
    if isinstance(schema, SparseSchema):
        return {"n_inputs": schema.n_inputs}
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
    } | ({} if schema.log is None else {"log": _export_log(cast(Log, schema.log))})


def restore_schema(data: Any) -> Schema:
    """The inverse of `export_schema`. Anything inconsistent raises a ValueError."""
    if not isinstance(data, dict) or set(data) - {"log"} != _SCHEMA_FIELDS:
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
    schema = Schema(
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
    return replace(schema, log=_restore_log(data["log"], schema)) if "log" in data else schema


def _export_log(log: Log) -> dict[str, Any]:
    fields = {"table": export_schema(log.table), "marks": list(log.marks), "across": log.across}
    return fields | ({} if log.time is None else {"time": log.time, "clock": list(log.clock)})


def _restore_log(data: Any, schema: Schema) -> Log:
    require(schema.kinds == (SIGNAL,) and "log" not in data["table"], "the schema's log is invalid")
    column, table = cast(SignalColumn, schema.vectorizers[schema.columns[0]]), restore_schema(data["table"])
    clock = Clock(*map(float, data.get("clock", ())))
    log = Log(
        column.window or 0,
        table,
        data.get("time"),
        clock,
        tuple(data["marks"]),
        data["across"] is True,
        column.features.is_sound,
    )
    fits = set(table.kinds) == {NUMBER} and len(log.channels) == column.n_channels and log.window > 0
    fits &= _is_texts(list(log.marks)) and (
        log.time is None or (isinstance(log.time, str) and clock.period > 0)
    )
    require(fits and (not log.across or len(table.columns) == log.window), "the schema's log is invalid")
    return log


def identities(schema: Schema) -> dict[str, Identity]:
    """The embedder of each embedded column."""
    return {name: cast(ColumnEmbedder, each).identity for name, each in schema.vectorizers.items()}


def _restore_embedders(data: Any, kinds: dict[str, Any]) -> dict[str, Vectorizer]:
    """Format 2 records no preparation, which stands for the first version."""
    found = {name: Identity(**data[name]) for name, kind in kinds.items() if kind in MEDIA}
    for name, revision, width, preparation in found.values():
        fits = _is_texts([name, revision, preparation]) and type(width) is int and width > 0
        require(fits, "the schema's embedders are invalid")
    require(sum(each.width for each in found.values()) <= MAX_COLUMNS, "the schema's vectors are too long")
    for name in (name for name in found if kinds[name] != SIGNAL):
        Preparation.parse(found[name].preparation)
    return {
        name: SignalColumn.of_identity(identity)
        if kinds[name] == SIGNAL
        else ColumnEmbedder(kinds[name], identity)
        for name, identity in found.items()
    }


def _is_codes(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
