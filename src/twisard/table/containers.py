"""From a column as its library holds it to the NumPy numbers or Arrow array that the rules for cells take."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from twisard.table.cells import Column, cell_text

Cells: TypeAlias = "np.ndarray | pa.Array"
"""A column of any type, in which no value has been converted to suit a gap or another value."""


def as_column(cells: Cells) -> Column:
    """The cells as NumPy numbers if they are numeric, with NaN for gaps, and otherwise as an Arrow array."""
    if not isinstance(cells, np.ndarray):
        return from_arrow(cells)
    if cells.dtype.kind in "biuf":
        return cells
    try:
        return from_arrow(
            pa.array(_as_objects(cells) if cells.dtype.kind in "USTc" else cells, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError):  # mixed or unknown types: read them as a file's cells would be
        return as_arrow_text(cells)


def from_pandas(series: Any) -> Cells:
    """The cells of a pandas series."""
    if isinstance(series.dtype, np.dtype) or hasattr(series.dtype, "fill_value"):
        values = series.to_numpy()
        return pa.array(values, from_pandas=True) if values.dtype.kind in "mM" else values
    if series.dtype.name == "category" and series.cat.categories.dtype.kind == "O":
        codes = series.cat.codes.to_numpy()
        texts = as_arrow_text(series.cat.categories.to_numpy(dtype=object))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), texts)
    return in_one_piece(pa.array(series))


def in_one_piece(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def from_arrow(column: pa.Array) -> Column:
    """An Arrow column as NumPy numbers if it is numeric."""
    column = without_extension(column)
    if is_numeric(column):
        return (column.cast(pa.float64(), safe=False) if column.null_count else column).to_numpy(False)
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64()).to_numpy(False)
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan)
    return column.cast(pa.large_string()) if column.type in (pa.binary(), pa.large_binary()) else column


def is_numeric(column: pa.Array) -> bool:
    """Whether the column holds integers, floats or booleans."""
    kind = column.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def without_extension(column: pa.Array) -> pa.Array:
    """The column in a type that Arrow computes on: periods, intervals and UUIDs become their text."""
    kind = column.type
    if pa.types.is_nested(kind):
        raise _not_a_cell(str(kind))
    if pa.types.is_dictionary(kind):
        values = without_extension(column.dictionary)
        return (
            column
            if values.type == kind.value_type
            else pa.DictionaryArray.from_arrays(column.indices, values)
        )
    if isinstance(kind, pa.BaseExtensionType):
        # Only pandas knows how to turn its own types back into values.
        values = column.to_pandas() if kind.extension_name.startswith("pandas.") else column.to_pylist()
        return as_arrow_text(np.fromiter(values, object, len(column)))
    return column.cast(pa.large_string()) if kind == pa.string_view() else column


def as_arrow_text(values: np.ndarray) -> pa.Array:
    """The text of each cell of an array of any objects, and null for a gap."""
    import pandas as pd

    cells = _as_objects(values)
    cells = np.where(pd.isna(cells), None, cells)  # type: ignore[call-overload]
    types = set(map(type, cells)) - {type(None)}
    for kind in types:
        # An object with no text of its own would be known by its address in memory.
        nameless = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__  # type: ignore[comparison-overlap]
        if nameless or (issubclass(kind, Iterable | complex) and not issubclass(kind, str | bytes)):
            raise _not_a_cell(kind.__name__)
    texts = cells if types <= {str} else [None if cell is None else cell_text(cell) for cell in cells]
    return pa.array(texts, pa.large_string())


def _as_objects(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "mM":  # NumPy would turn nanoseconds into integers
        values = values.astype(f"{values.dtype.kind}8[us]")
    return values.astype(object, copy=False)


def _not_a_cell(type_name: str) -> TypeError:
    return TypeError(f"each cell of the argument must be a string or a number, not {type_name}")
