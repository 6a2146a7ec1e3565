"""What a column usually holds, in the user's own terms."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from twisard.table.kinds import CATEGORY, TIME

Value = float | str | datetime | None
"""A number, a category, a time in UTC, or None for an empty cell."""

_MOST_CATEGORIES = 4
"""The most categories that a description names, so that it fits on a line."""
_EPOCH = datetime(1970, 1, 1)


class Usual(NamedTuple):
    """What about nine in ten rows have in one column.

    Attributes
    ----------
    low, high : float, datetime or None
        The 5th and 95th percentiles. They are None for a categorical column, for one that is always empty,
        and if they are withheld.
    categories : tuple of str
        The commonest categories, four at most.
    empty : float
        The share of empty cells.
    other : float
        The share of the filled cells that hold a category not in ``categories``.
    withheld : bool
        Whether the usual values are not given, because they would rest on fewer than three distinct rows. If
        the whole class has so few, ``empty`` is not given either, and is 0.
    """

    low: Value
    high: Value
    categories: tuple[str, ...]
    empty: float
    other: float = 0.0
    withheld: bool = False

    @classmethod
    def of(cls, values: np.ndarray, kind: str, names: dict[int, str]) -> "Usual":
        """Describe a column from its values.

        Parameters
        ----------
        values : ndarray of shape (rows,)
            The cells as numbers, with NaN where they are empty.
        kind : str
            The kind of the column, as in ``Schema.fields``.
        names : dict of int to str
            The text of each category code.

        Returns
        -------
        Usual
            The column's usual range, or its commonest categories.
        """
        present, empty = np.sort(values[~np.isnan(values)]), float(np.isnan(values).mean())
        if kind == CATEGORY or not len(present):
            return cls.of_categories(*np.unique(present, return_counts=True), names, empty)
        return cls.of_range(present[[len(present) // 20, -1 - len(present) // 20]], kind, empty)

    @classmethod
    def of_range(cls, ends: np.ndarray, kind: str, empty: float) -> "Usual":
        """Describe a column of numbers or times from its usual range.

        Parameters
        ----------
        ends : ndarray of shape (2,)
            The low and the high end of the range.
        kind : str
            The kind of the column, as in ``Schema.fields``.
        empty : float
            The share of empty cells.

        Returns
        -------
        Usual
            A description with no categories.
        """
        return cls(to_value(ends[0], kind, {}), to_value(ends[1], kind, {}), (), empty)

    @classmethod
    def of_categories(
        cls, codes: np.ndarray, counts: np.ndarray, names: dict[int, str], empty: float
    ) -> "Usual":
        """Describe a categorical column from the counts of its categories.

        Parameters
        ----------
        codes, counts : ndarray of shape (categories,)
            The code of each category, and how many rows have it.
        names : dict of int to str
            The text of each code. A category that is not in it counts towards ``other``.
        empty : float
            The share of empty cells.

        Returns
        -------
        Usual
            A description with no range.
        """
        named = np.array([at for at in np.argsort(-counts, kind="stable") if codes[at] in names], np.intp)
        total = counts.sum()
        if counts[named].sum() < 0.1 * total:  # Beside so many unnamed ones, they are not what is usual.
            named = named[:0]
        commonest = named[: min(1 + int(np.sum(np.cumsum(counts[named]) < 0.9 * total)), _MOST_CATEGORIES)]
        texts = tuple(names[code] for code in codes[commonest])
        return cls(None, None, texts, empty, float(1 - counts[commonest].sum() / total) if total else 0.0)

    def covers(self, value: Value) -> bool:
        """Tell whether a value is among the usual ones.

        Parameters
        ----------
        value : float, str, datetime or None
            A cell of this column, or None for an empty one.

        Returns
        -------
        bool
            Whether it is in the range or among the categories. An empty cell is usual if more than a tenth of
            the cells are empty.
        """
        if value is None:
            return self.empty > 0.1
        if self.low is None:
            return value in self.categories
        return _to_number(self.low) <= _to_number(value) <= _to_number(self.high)

    def __str__(self) -> str:
        if self.empty >= 0.9:
            return "empty"
        if self.withheld:
            return "(not shown: the class has fewer than three distinct rows to tell from)"
        if self.low is None and not self.categories:
            return "a category that few distinct rows have"
        ends = list(dict.fromkeys(show_values(self.low, self.high)))
        values = " or ".join(map(repr, self.categories)) or " to ".join(ends)
        return values + " among others" * (self.other > 0.15) + ", or empty" * (self.empty > 0.1)


def to_value(number: float, kind: str, names: dict[int, str]) -> Value:
    """Convert a cell of a numeric block back to the number, category or time that it stands for."""
    if math.isnan(number):
        return None
    if kind == CATEGORY:
        return names.get(int(number), "?")
    if kind == TIME and abs(number) < 6e10:
        return _EPOCH + timedelta(seconds=round(number))
    return float(number)


def _to_number(value: Value) -> float:
    """Convert a time to seconds, so that it compares with times too large for a ``datetime``."""
    if isinstance(value, datetime):
        return (value - _EPOCH).total_seconds()
    return float(value)  # type: ignore[arg-type]


def show_values(*values: Value) -> list[str]:
    """Values as text: numbers to four digits, or as many more as it takes to tell them apart."""
    numbers = {value for value in values if isinstance(value, float)}
    digits = next(n for n in range(4, 18) if len({f"{number:.{n}g}" for number in numbers}) == len(numbers))

    def show(value: Value) -> str:
        if isinstance(value, float):
            whole_digits = len(f"{abs(value):.0f}") if abs(value) < 1e15 else 0
            return f"{value + 0.0:.{max(digits, whole_digits)}g}"
        return "empty" if value is None else repr(value) if isinstance(value, str) else str(value)

    return list(map(show, values))
