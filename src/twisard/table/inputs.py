"""One view of the containers that rows arrive in: arrays, sparse matrices, lists and data frames."""

import datetime
import decimal
import numbers
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from twisard.limits import MAX_COLUMNS, MAX_ROWS, check_limit
from twisard.table.cells import Column, cell_text

_SCALARS = (str, bytes, numbers.Real, np.bool_, decimal.Decimal, datetime.date, datetime.time)


class Input(NamedTuple):
    """A table whose columns are converted only when asked for."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    column: Callable[[int], Column]
    matrix: Any = None
    """The whole table, where it is a numeric array or a CSR matrix."""


def open_input(X: Any) -> Input:
    """Check the shape of ``X`` and give access to its columns."""
    table = _open_frame(X) if hasattr(X, "columns") else _open_array(X)
    n_rows, n_columns = table.shape
    if not n_rows or not n_columns:
        what = "feature(s)" if n_rows else "sample(s)"
        raise ValueError(
            f"Found a table with 0 {what} (shape={table.shape}) while a minimum of 1 is required."
        )
    _check_size(table.shape)
    return table


def _check_size(shape: tuple[int, ...]) -> None:
    check_limit("the number of rows", shape[0], MAX_ROWS)
    check_limit("the number of columns", shape[-1], MAX_COLUMNS if len(shape) == 2 else MAX_ROWS)


def _open_frame(frame: Any) -> Input:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        labels = frame.columns.tolist()
        names = None if labels == list(range(len(labels))) else tuple(map(str, labels))
        # One conversion for the whole frame is far quicker than one for each of thousands of columns.
        dtypes = set(frame.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biuf":
            matrix = frame.to_numpy()
            return Input(frame.shape, names, lambda position: matrix[:, position], matrix)
        return Input(frame.shape, names, lambda position: _from_pandas(frame.iloc[:, position]))

    import narwhals

    table = narwhals.from_native(frame, eager_only=True).to_arrow()
    return Input(table.shape, tuple(table.column_names), lambda position: from_arrow(table.column(position)))


def _open_array(X: Any) -> Input:
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(X):
        _check_size(X.shape)
        if X.ndim != 2 or X.dtype.kind == "c":
            _refuse(X)
        rows = X.tocsr()
        return Input(X.shape, None, lambda position: rows[:, [position]].toarray().ravel(), rows)

    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "biuf" else None, X.data)  # type: ignore[arg-type]
    array = np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # or NumPy would turn the numbers and gaps into text
    if array.ndim != 2 or array.dtype.kind in "cV":
        _refuse(array)
    if array.dtype.kind in "biuf":
        return Input(array.shape, None, lambda position: array[:, position], array)
    return Input(array.shape, None, lambda position: _from_objects(array[:, position]))


def _refuse(X: Any) -> None:
    """Raise in scikit-learn's words, which its users know and its checks look for."""
    from sklearn.utils import check_array

    check_array(X, dtype=None, accept_sparse=True, ensure_all_finite=False)
    raise ValueError(f"expected a 2-D table of numbers or text, got shape {X.shape} and dtype {X.dtype}")


def _from_pandas(series: Any) -> Column:
    if isinstance(series.dtype, np.dtype) or hasattr(series.dtype, "fill_value"):
        values = series.to_numpy()
        return values if values.dtype.kind in "biuf" else _from_objects(values)
    try:
        return from_arrow(pa.array(series))
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # categories of mixed types
        return _from_objects(series.to_numpy(dtype=object)).dictionary_encode()  # type: ignore[union-attr]


def _from_objects(values: np.ndarray) -> Column:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "UST":
        values = values.astype(object)
    try:
        return from_arrow(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # mixed types: read them as a file's cells would be
        import pandas as pd

        cells = np.where(pd.isna(values), None, values)  # type: ignore[call-overload]
        for cell in cells:
            if cell is not None and not isinstance(cell, _SCALARS):
                raise _not_a_cell(type(cell).__name__) from None
        return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.large_string())


def from_arrow(column: pa.Array | pa.ChunkedArray) -> Column:
    """An Arrow column as NumPy numbers if it is numeric, otherwise as one Arrow array."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    kind = column.type
    if pa.types.is_nested(kind):
        raise _not_a_cell(str(kind))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return (column.cast(pa.float64(), safe=False) if column.null_count else column).to_numpy(False)
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64()).to_numpy(False)
    if pa.types.is_null(kind):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(pa.large_string()))
    if kind in (pa.string_view(), pa.binary(), pa.large_binary()):
        return column.cast(pa.large_string())
    return column


def _not_a_cell(type_name: str) -> TypeError:
    return TypeError(f"each cell of the argument must be a string or a number, not {type_name}")


def check_distinct(names: tuple[str, ...]) -> None:
    """Refuse a table in which two columns share a name."""
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; give each column its own name")
