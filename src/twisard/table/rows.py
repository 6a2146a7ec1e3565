"""Rows as a user gives them, and rows matched to a schema, which are read a block of numbers at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from twisard.native.threads import spans
from twisard.table.cells import Spelling, to_categories

FAR = 1e300
"""Replaces an infinity in a column that had none in training. It is huge, yet safe to add and subtract."""

BLOCK_CELLS = 2**22
"""Cells in one block, or 32 MB as float64: enough to amortise a call, and small beside a table."""


class Labelled(NamedTuple):
    """Rows as a user gives them. ``y`` and ``groups`` are None where there are none."""

    X: Any
    y: Any = None
    groups: Any = None


class TableSample(NamedTuple):
    """Some rows of a table, with the facts about the whole table that they cannot show."""

    rows: Labelled
    n_rows: int = 0
    row_numbers: Sequence[int] = ()
    """The positions in ``rows.X`` of the columns that number the table's rows."""


class Rows(ABC):
    """The columns in use, as numbers. Safe to read from several threads."""

    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def block(self, start: int, stop: int) -> np.ndarray:
        """Rows ``start`` to ``stop``, of shape (rows, columns in use), in C order.

        A numeric array without categories keeps its dtype (float16 is widened) and is not checked for
        infinities. Anything else is float64, with NaN for missing and a category as its code.
        """

    def category_names(self) -> dict[int, str]:
        """The text of each category code in these rows."""
        return {}

    def items(self) -> Mapping[str, Sequence[Any]]:
        """The texts, photos or signals of each embedded column, where these rows still have them."""
        return {}

    def to_learn(self) -> "Rows":
        """The rows as they are learned and forgotten. Only sparse rows are then read in another way."""
        return self

    def covered(self) -> np.ndarray | None:
        """If these are the windows of a log, how many of its rows each answers for. Otherwise None."""
        return None

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of these rows, to one for each row that the user gave."""
        return values if (counts := self.covered()) is None else values.repeat(counts, axis=0)

    def positions_given(self) -> np.ndarray:
        """For each of these rows, the position of the first row that the user gave for it."""
        return np.arange(len(self)) if (counts := self.covered()) is None else counts.cumsum() - counts

    def count_given(self) -> int:
        """How many rows the user gave."""
        return len(self) if (counts := self.covered()) is None else int(counts.sum())


class ArrayRows(Rows):
    """A numeric array that needs no conversion."""

    __slots__ = ("_array", "_category_names")

    def __init__(self, array: np.ndarray, category_names: dict[int, str] | None = None) -> None:
        self._array, self._category_names = array, category_names

    def category_names(self) -> dict[int, str]:
        return dict(self._category_names or {})

    def __len__(self) -> int:
        return len(self._array)

    def block(self, start: int, stop: int) -> np.ndarray:
        block = self._array[start:stop]
        if block.dtype.char in "eg" or not block.dtype.isnative:  # types that compiled code cannot read
            return block.astype(np.float32 if block.dtype.char == "e" else np.float64, order="C")
        return np.ascontiguousarray(block)


class MatrixRows(Rows):
    """Some columns of a numeric array or CSR matrix, made dense a block at a time."""

    def __init__(self, matrix: Any, positions: list[int], spellings: Mapping[int, Spelling]) -> None:
        self._matrix = matrix
        self._positions = slice(None) if positions == list(range(matrix.shape[1])) else np.array(positions)
        self._spellings = spellings  # of the columns in use that hold categories

    def __len__(self) -> int:
        return self._matrix.shape[0]

    def _values(self, start: int, stop: int) -> np.ndarray:
        block = self._matrix[start:stop]
        return (block if isinstance(block, np.ndarray) else block.toarray())[:, self._positions]

    def block(self, start: int, stop: int) -> np.ndarray:
        values = self._values(start, stop)
        block: np.ndarray = values.astype(np.float64, order="C")
        for column, spelling in self._spellings.items():
            block[:, column] = to_categories(values[:, column], spelling)[0]
        return block

    def category_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        step = max(1, 2**22 // self._matrix.shape[1])
        for start in range(0, len(self) if self._spellings else 0, step):
            values = self._values(start, start + step)
            for column, spelling in self._spellings.items():
                names |= to_categories(values[:, column], spelling)[1]
        return names


class ColumnRows(Rows):
    """Separate columns of numbers and category codes."""

    def __init__(self, columns: list[np.ndarray], category_names: dict[int, str]) -> None:
        self._columns = columns
        self._category_names = category_names

    def __len__(self) -> int:
        return len(self._columns[0])

    def block(self, start: int, stop: int) -> np.ndarray:
        by_column = np.array([column[start:stop] for column in self._columns], dtype=np.float64)
        return np.ascontiguousarray(by_column.T)

    def category_names(self) -> dict[int, str]:
        return dict(self._category_names)


class FiniteRows(Rows):
    """Rows in which an infinity becomes NaN in the columns that ``as_gaps`` marks, and ±`FAR` elsewhere."""

    def __init__(self, rows: Rows, as_gaps: np.ndarray) -> None:
        self._rows, self._stand_ins = rows, np.where(as_gaps, np.nan, FAR)

    def __len__(self) -> int:
        return len(self._rows)

    def block(self, start: int, stop: int) -> np.ndarray:
        block = self._rows.block(start, stop)
        if block.dtype.kind != "f" or not (infinite := np.isinf(block)).any():
            return block
        return np.where(infinite, np.sign(block) * self._stand_ins, block)

    def category_names(self) -> dict[int, str]:
        return self._rows.category_names()


class NarrowedRows(Rows):
    """Some columns of other rows, with NaN for each later value that `Schema.usable` allows for."""

    def __init__(
        self,
        rows: Rows,
        positions: Sequence[int],
        usable: dict[int, tuple[float, ...]],
        categorical: np.ndarray,
    ) -> None:
        self._rows, self._positions, self._usable, self._categorical = rows, positions, usable, categorical

    def __len__(self) -> int:
        return len(self._rows)

    def block(self, start: int, stop: int) -> np.ndarray:
        block = self._rows.block(start, stop).take(self._positions, axis=1).astype(np.float64, copy=False)
        for column, usable in self._usable.items():
            values = block[:, column]
            if self._categorical[column]:
                values[~np.isin(values, usable)] = np.nan
            else:
                values[(usable[0] < values) & (values < usable[1])] = np.nan
        return block

    def category_names(self) -> dict[int, str]:
        return self._rows.category_names()

    def items(self) -> Mapping[str, Sequence[Any]]:
        return self._rows.items()


class ChosenRows(Rows):
    """A subset of other rows, at positions given in ascending order."""

    def __init__(self, rows: Rows, positions: np.ndarray) -> None:
        self._rows, self.positions = rows, positions

    def __len__(self) -> int:
        return len(self.positions)

    def block(self, start: int, stop: int) -> np.ndarray:
        chosen = self.positions[start:stop]
        return (
            self._rows.block(chosen[0], chosen[-1] + 1)[chosen - chosen[0]]
            if len(chosen)
            else self._rows.block(0, 0)
        )

    def category_names(self) -> dict[int, str]:
        return self._rows.category_names()

    def items(self) -> Mapping[str, Sequence[Any]]:
        return {name: [items[at] for at in self.positions] for name, items in self._rows.items().items()}


def take_rows(rows: Rows, chosen: np.ndarray) -> np.ndarray:
    """The rows at the positions ``chosen``, in that order, as one block. The table is read once, in order."""
    order = np.argsort(chosen)
    rising = chosen[order]
    step = max(BLOCK_CELLS // rows.block(0, 1).shape[1], 64)
    parts = np.split(rising, np.flatnonzero(np.diff(rising // step)) + 1)
    block = np.concatenate([rows.block(part[0], part[-1] + 1)[part - part[0]] for part in parts])
    return block[np.argsort(order)]


class InfinityError(ValueError):
    """A block holds an infinity. The arguments are its row and column there."""

    def named(self, columns: Sequence[str], first_row: int) -> ValueError:
        """Make an error that names the column, and gives the row's position in the whole table."""
        row, column = self.args
        return ValueError(
            f"column {columns[column]!r} holds an infinity in row {first_row + row} (counted from 0)"
        )


def check_finite(rows: Rows, columns: Sequence[str]) -> None:
    """Refuse an infinity anywhere in the table."""
    for span in spans(len(rows), max(BLOCK_CELLS // len(columns), 1)):
        finite_block(rows, columns, *span)


def finite_block(rows: Rows, columns: Sequence[str], start: int, stop: int) -> np.ndarray:
    """Read rows ``start`` to ``stop``, and raise a ValueError if they hold an infinity."""
    block = rows.block(start, stop)
    with naming_infinities(columns, start):
        check_no_infinity(block)
    return block


def check_no_infinity(block: np.ndarray) -> None:
    """Raise an InfinityError for the first infinity in a block."""
    if block.dtype.kind == "f" and (infinite := np.isinf(block)).any():
        raise InfinityError(*map(int, np.argwhere(infinite)[0]))


@contextmanager
def naming_infinities(columns: Sequence[str], first_row: int = 0) -> Iterator[None]:
    """Report an infinity in a block by its row in the table and its column's name."""
    try:
        yield
    except InfinityError as error:
        raise error.named(columns, first_row) from None
