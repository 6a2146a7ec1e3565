"""The map of a model of sparse rows, as named arrays."""

from typing import Any

import numpy as np

from twisard.limits import MAX_COLUMNS
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.table.sampling import ALL
from twisard.table.schema import Schema
from twisard.table.sparse import MAX_SPARSE_COLUMNS, N_HASHES, ColumnMap, HeldOut, SparseSchema

_WIDEST_SKETCH = 2**12
"""Turning a sketch takes memory as the square of its width."""
_LARGEST_FACTOR = 1e6
"""A larger unit or stretch counts as damage."""


def export_map(schema: Schema) -> dict[str, np.ndarray]:
    """For the model file. Any other schema than a sparse one has no arrays."""
    if not isinstance(schema, SparseSchema):
        return {}
    column_map = schema.column_map
    columns = {name: getattr(column_map, name).astype(np.int32) for name in ("shared", "damped")}
    return section("sparse", column_map._asdict() | columns)


def export_held_out(schema: Schema) -> dict[str, np.ndarray]:
    """For the state file, since each entry belongs to one training row."""
    if not isinstance(schema, SparseSchema) or schema.held_out is None:
        return {}
    return section("sparse.held_out", schema.held_out._asdict())


def restore_sparse_schema(data: Any, arrays: CheckedArrays) -> SparseSchema | None:
    """The schema from its fields in the header and its arrays, or None if it is not a sparse one."""
    if not (stored := arrays.section("sparse")):
        return None
    n_columns = data["n_inputs"]
    require(type(n_columns) is int and 0 < n_columns <= MAX_SPARSE_COLUMNS, "the sparse columns are invalid")
    shared, damped = (
        stored.take(name, np.int32, None, low=0, high=n_columns - 1).astype(np.int64)
        for name in ("shared", "damped")
    )
    column_map = ColumnMap(
        int(stored.take("sketch_width", np.int64, low=N_HASHES, high=_WIDEST_SKETCH)),
        shared,
        stored.take("weights", np.int8, len(shared), None),
        float(stored.take("unit", np.float64, low=0, high=_LARGEST_FACTOR)),
        float(stored.take("full_cosine", np.float64, low=0, high=_LARGEST_FACTOR)),
        damped,
        stored.take("dampings", np.float64, len(damped), low=0, high=1),
        float(stored.take("stretch", np.float64, low=1, high=_LARGEST_FACTOR)),
        bool(stored.take("reads_zeros", np.bool_)),
    )
    require(
        column_map.sketch_width.bit_count() == 1 and column_map.width <= MAX_COLUMNS,
        "the sparse map has the wrong width",
    )
    held_out = None
    if own := stored.section("held_out"):
        keys = own.take("keys", np.int64, None, low=0, high=ALL)
        held_out = HeldOut(keys, own.take("readings", np.float16, len(keys), column_map.n_readings, low=0))
    lists = [shared, damped, *(held_out or ())[:1]]
    require(all((np.diff(each) > 0).all() for each in lists), "the sparse map is out of order")
    return SparseSchema.of(n_columns, column_map, held_out)
