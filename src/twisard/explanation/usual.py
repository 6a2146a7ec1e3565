"""What a column usually holds, in the user's own terms."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from twisard.table.kinds import CATEGORY, TIME

Value = float | str | datetime | None
"""A number, a category, a time in UTC, or None for an empty cell."""

_MOST_CATEGORIES = 4
_EPOCH = datetime(1970, 1, 1)


class Usual(NamedTuple):
    """What about nine in ten rows have in one column."""

    low: Value
    """The 5th percentile. None for a categorical column, or one that is always empty."""
    high: Value
    """The 95th percentile."""
    categories: tuple[str, ...]
    """The commonest categories, four at most."""
    empty: float
    """The share of empty cells."""
    other: float = 0.0
    """The share of the filled cells that hold a category not in ``categories``."""

    @classmethod
    def of(
        cls, values: np.ndarray, kind: str, names: dict[int, str], copies: np.ndarray | None = None
    ) -> "Usual":
        """Describe one column of a block. ``names`` has the text of its categories."""
        present = ~np.isnan(values)
        copies = np.ones(len(values)) if copies is None else copies
        empty = float(np.average(~present, weights=copies))
        if not present.any():
            return cls(None, None, (), empty)
        distinct, which = np.unique(values[present], return_inverse=True)
        counts = np.bincount(which, copies[present])
        total = counts.sum()
        if kind != CATEGORY:
            ends = distinct[np.searchsorted(np.cumsum(counts), [total // 20 + 1, total - total // 20])]
            return cls(to_value(ends[0], kind, names), to_value(ends[1], kind, names), (), empty)
        order = np.argsort(-counts, kind="stable")
        commonest = order[: min(1 + int(np.sum(np.cumsum(counts[order]) < 0.9 * total)), _MOST_CATEGORIES)]
        texts = tuple(str(to_value(code, kind, names)) for code in distinct[commonest])
        return cls(None, None, texts, empty, float(1 - counts[commonest].sum() / total))

    def covers(self, value: Value) -> bool:
        """Whether ``value`` is among the usual ones."""
        if value is None:
            return self.empty > 0.1
        if self.low is None:
            return value in self.categories
        return self.low <= value <= self.high  # type: ignore[operator]

    def __str__(self) -> str:
        if self.empty >= 0.9:
            return "empty"
        ends = list(dict.fromkeys(show_values(self.low, self.high)))
        values = " or ".join(map(repr, self.categories)) or " to ".join(ends)
        return values + " among others" * (self.other > 0.15) + ", or empty" * (self.empty > 0.1)


def to_value(number: float, kind: str, names: dict[int, str]) -> Value:
    """A cell of a block, as the user would know it."""
    if np.isnan(number):
        return None
    if kind == CATEGORY:
        return names.get(int(number), "?")
    if kind == TIME and abs(number) < 6e10:
        return _EPOCH + timedelta(seconds=round(number))
    return float(number)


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
