"""One view of the containers that rows arrive in: arrays, sparse matrices, lists and data frames.

`open_input` reads any of them by column. `open_few` and `read_few` are a fast path for a few rows, which
reads them by row and gives the same numbers.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from twisard.limits import MAX_CHANNELS, MAX_COLUMNS, MAX_ROWS, check_limit
from twisard.table.cells import Cells, Column, Spelling, as_column, cell_text, from_pandas, in_one_piece
from twisard.table.media import is_item, is_pixels, is_signal
from twisard.table.rows import ArrayRows

_FAST_PATH_ROWS, _FAST_PATH_CELLS = 32, 2048
"""The fast path's limits. Beyond them it is quicker to convert whole columns, or a whole frame."""
_MAX_CACHED_LENGTH = 100
"""The most characters in a category on the fast path, so that the cache of codes stays small."""
_FEWEST_SAMPLES = 32
"""Rows with at least so many numbers, and not as many as a log has columns, are windows of one channel."""
_FEWEST_PIXEL_ROWS = 16
"""Unsigned levels in so many rows are a grey photo, and no channels."""
_NUMBER_TYPES = {float, int, bool, np.float64, np.float32, np.int64, np.int32}

_cached_code = lru_cache(maxsize=4096)(Spelling.code)


class Input(NamedTuple):
    """A table whose columns are converted only when asked for."""

    shape: tuple[int, int]
    labels: tuple[str, ...] | None
    """What a frame calls its columns. None for an array."""
    cells: Callable[[int], Cells]
    matrix: Any = None
    """The whole table, where it is a numeric array or a CSR matrix."""
    numbered: bool = False
    """Whether the labels are the 0, 1, 2, ... that pandas gives to columns with no names."""
    coerced: bool = False
    """Whether ``matrix`` has one type for cells of several, which may change the text of a category."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """The labels, unless they are only pandas' default numbers."""
        return None if self.numbered else self.labels

    def column(self, position: int) -> Column:
        """One column, as numbers if it is numeric."""
        return as_column(
            self.cells(position) if self.matrix is None or not self.coerced else self.matrix[:, position]
        )


def open_input(X: Any, one_column: bool = False) -> Input:
    """Check the shape of ``X`` and give access to its columns.

    With ``one_column``, ``X`` is a flat sequence of any objects or a single text or photo, and becomes a
    table of one column.
    """
    if one_column:
        is_array = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        # Three axes are a photo in colour if the last can be its channels, and otherwise several grey ones.
        is_single = is_item(X) or (is_array and (X.ndim == 2 or (X.ndim == 3 and X.shape[2] in (1, 3, 4))))
        table = one_column_of([X] if is_single else list(X))
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        table = _open_records(X)
    elif _is_record(X):
        table = _open_records([X])
    else:
        table = _open_frame(X) if hasattr(X, "columns") else _open_array(X)
    n_rows, n_columns = table.shape
    if not n_rows or not n_columns:
        what = "feature(s)" if n_rows else "sample(s)"
        raise ValueError(
            f"Found a table with 0 {what} (shape={table.shape}) while a minimum of 1 is required."
        )
    _check_size(table.shape)
    return table


def is_one_column(X: Any, if_all_missing: bool = False, of_photos: bool = False) -> bool:
    """Whether ``X`` is a text or a photo, or a plain list, array or series of them.

    If it has no text, photo or nested row at all, the answer is ``if_all_missing``. With ``of_photos``, any
    array that could be pixels is taken for them.
    """
    if is_item(X):
        return True
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim > 1:
        return of_photos or (X.ndim == 4 and len(X) > 0 and is_pixels(X[0]))
    if not isinstance(X, list | tuple) and len(getattr(X, "shape", ())) != 1:
        return False
    first = next((item for item in X if is_item(item) or np.iterable(item)), None)
    return if_all_missing if first is None else is_item(first) or is_pixels(first, of_photos)


def open_signals(X: Any, n_channels: int | None = None, is_log_possible: bool = False) -> list[Any] | None:
    """The signals in ``X``, if it is one, or a plain list, array or series of them. A table gives None.

    A fitted model gives its ``n_channels``, and can then tell more forms from a table. For a model with a
    window, which takes a log too, that is the number of the log's columns.
    """
    is_expected = n_channels is not None
    if is_item(X):
        return [X] if is_expected or is_signal(X) else None
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        shape: tuple[int, ...] = X.shape
        if X.ndim == 3 and X.dtype.kind == "u" and shape[1] >= _FEWEST_PIXEL_ROWS and not is_expected:
            return None
    elif not is_flat or hasattr(X, "nnz"):
        return None
    elif (first := next((item for item in X if item is not None and item is not np.nan), None)) is None:
        return list(X) if is_expected and len(X) else None
    elif is_item(first) or isinstance(first, Mapping):
        return list(X) if is_signal(first) or (is_expected and is_item(first)) else None
    elif not is_signal(first) and not (is_expected and np.iterable(first)):
        shape = (len(X),)
    elif (
        hasattr(first, "columns")
        or (
            len(first)
            and np.iterable(np.asarray(first, object)[0])
            and not is_item(np.asarray(first, object)[0])
        )
        or ((is_expected or isinstance(first, np.ndarray)) and len({np.size(item) for item in X}) > 1)
    ):
        return list(X)
    else:
        shape = (len(X), len(first))
    if len(shape) == 3:
        return list(X)
    if is_log_possible:
        widest = _FEWEST_SAMPLES if is_expected else MAX_CHANNELS + 1
        return list(X) if len(shape) == 2 and widest <= shape[1] != n_channels else None
    if not is_expected or len(shape) not in (1, 2):
        return None
    return list(X) if len(shape) == 2 and n_channels == 1 else [X]


def one_column_of(items: Sequence[Any]) -> Input:
    """A table of one column, whose cells are any objects."""
    cells = np.fromiter(items, object, len(items))
    if not len(cells):
        raise ValueError("Found a table with 0 sample(s) while a minimum of 1 is required.")
    return Input((len(cells), 1), None, lambda position: cells)


def _is_record(X: Any) -> bool:
    """Whether ``X`` is one row as a dict, and not a dict of columns or a DOK sparse matrix."""
    is_dict = isinstance(X, Mapping) and not hasattr(X, "shape")
    return is_dict and all(
        is_item(cell) or is_pixels(cell, expected=True) or not np.iterable(cell) for cell in X.values()
    )


def _check_size(shape: tuple[int, ...]) -> None:
    check_limit("the number of rows", shape[0], MAX_ROWS)
    check_limit("the number of columns", shape[-1], MAX_COLUMNS if len(shape) == 2 else MAX_ROWS)


def _frame_labels(frame: Any) -> tuple[tuple[str, ...], bool]:
    """What a pandas frame calls its columns, and whether that is just 0, 1, 2, ..."""
    labels = frame.columns.tolist()
    return tuple(map(str, labels)), labels == list(range(len(labels)))


def _open_frame(frame: Any) -> Input:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        names, numbered = _frame_labels(frame)
        # One conversion for the whole frame is far quicker than one for each of thousands of columns.
        dtypes = set(frame.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biuf":
            matrix = frame.to_numpy()
            return Input(frame.shape, names, lambda position: matrix[:, position], matrix, numbered)
        return Input(
            frame.shape, names, lambda position: from_pandas(frame.iloc[:, position]), None, numbered
        )

    import narwhals

    table = narwhals.from_native(frame, eager_only=True)
    columns = tuple(table.columns)

    def cells(position: int) -> Cells:
        series = table.get_column(columns[position])
        if series.dtype == narwhals.Object:  # Arrow would be given the objects' addresses
            return np.fromiter(series.to_list(), object, len(series))
        return in_one_piece(series.to_arrow())

    return Input(table.shape, columns, cells)


def _open_records(rows: Sequence[Mapping[Any, Any]]) -> Input:
    """Open a list with a dict for each row. A key that only some rows have is missing in the others."""
    keys = list(dict.fromkeys(key for row in rows for key in row))

    def cells(position: int) -> Cells:
        return np.fromiter((row.get(keys[position]) for row in rows), object, len(rows))

    return Input((len(rows), len(keys)), tuple(map(str, keys)), cells)


def _open_array(X: Any) -> Input:
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(X):
        _check_size(X.shape)
        if X.ndim != 2 or X.dtype.kind == "c":
            _refuse(X)
        rows = X.tocsr()
        return Input(X.shape, None, lambda position: rows[:, [position]].toarray().ravel(), rows)

    if isinstance(X, np.ma.MaskedArray):
        data, mask = X.data, np.ma.getmaskarray(X)
        numeric = X.dtype.kind in "biuf"
        table = _open_array(np.where(mask, np.nan if numeric else None, data))  # type: ignore[arg-type]
        if numeric and X.dtype.kind != "f":
            return table._replace(cells=lambda at: pa.array(data[:, at], mask=mask[:, at]), coerced=True)
        return table

    array, is_list = np.asarray(X), isinstance(X, list | tuple)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # or NumPy would turn the numbers and gaps into text
    if array.ndim != 2 or array.dtype.kind in "cV":
        _refuse(array)
    matrix = array if array.dtype.kind in "biuf" else None
    if is_list and matrix is not None:
        rows = cache(lambda: [list(row) for row in X])
        return Input(
            array.shape,
            None,
            lambda at: np.fromiter((row[at] for row in rows()), object),
            matrix,
            coerced=True,
        )
    return Input(array.shape, None, lambda position: array[:, position], matrix)


def _refuse(X: Any) -> None:
    """Raise an error with scikit-learn's wording, which its users know and its estimator checks look for."""
    from sklearn.utils import check_array

    check_array(X, dtype=None, accept_sparse=True, ensure_all_finite=False)
    raise ValueError(f"expected a 2-D table of numbers or text, got shape {X.shape} and dtype {X.dtype}")


def open_few(X: Any) -> tuple[tuple[str, ...], bool, Sequence[Sequence[Any]]] | None:
    """Open a short pandas frame, a dict or a short list of dicts for the fast path. Anything else gives None.

    The result is the column labels, whether they are pandas' default 0, 1, 2, ..., and the rows as lists.
    """
    rows = [X] if type(X) is dict else X
    if type(rows) is list:
        if not 0 < len(rows) <= _FAST_PATH_ROWS or set(map(type, rows)) != {dict}:
            return None
        keys, *others = set(map(tuple, rows))
        if not keys or others:
            return None
        return tuple(map(str, keys)), False, [[*row.values()] for row in rows]
    if (pandas := sys.modules.get("pandas")) is None or type(X) is not pandas.DataFrame:
        return None
    n_rows, n_columns = X.shape
    if n_rows > _FAST_PATH_ROWS or not 0 < n_rows * n_columns <= _FAST_PATH_CELLS:
        return None
    return *_frame_labels(X), X.to_numpy(object).tolist()


def read_few(
    rows: Sequence[Sequence[Any]], positions: Sequence[int], spellings: Mapping[int, Spelling]
) -> ArrayRows | None:
    """Convert the cells at ``positions`` to numbers, or return None if any needs the general path.

    The fast path takes finite numbers, missing values and short categories.
    """
    block, names = [], dict[int, str]()
    try:
        for row in rows:
            cells = [row[position] for position in positions]
            for index, spelling in spellings.items():
                cells[index] = _category(cells[index], spelling, names)
            if not _NUMBER_TYPES.issuperset(map(type, cells)):
                cells = [math.nan if cell is None else cell for cell in cells]
                if not _NUMBER_TYPES.issuperset(map(type, cells)):
                    return None
            if math.inf in cells or -math.inf in cells:
                return None
            block.append(cells)
        return ArrayRows(np.array(block, np.float64), names)
    except (OverflowError, UnicodeError):
        return None


def _category(cell: Any, spelling: Spelling, names: dict[int, str]) -> Any:
    """A cell's category code, None if it is missing, or ``...`` if it needs the general path.

    The text of some values, such as fractions, depends on the type of their column.
    """
    kind = type(cell)
    if cell is None or (kind is float and cell != cell):
        return None
    if kind in (int, bool) or (kind is float and cell.is_integer()):
        cell = cell_text(cell)
    elif kind is not str or len(cell) > _MAX_CACHED_LENGTH:
        return ...
    if not (text := cell.strip()):
        return None
    code = _cached_code(spelling, text)
    names[code] = min(text, names.get(code, text))
    return code
