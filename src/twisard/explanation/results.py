"""What ``explain`` returns."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from twisard.explanation.usual import Usual, Value, show_values

if TYPE_CHECKING:
    import pandas as pd

_WORTH_SAYING = 2.0
_MOST_PRINTED = 20


class Reason(NamedTuple):
    """One column of a row, beside what its nearest class has there."""

    column: str
    value: Value
    usual: Usual
    expected: Value
    """The value that would suit the rest of the row best. None for a category or an empty cell."""
    score: float
    """How much likelier the row is without this column, as a natural logarithm. Below 2 is unremarkable."""

    def __str__(self) -> str:
        value = show_values(self.value, self.usual.low, self.usual.high)[0]
        text = f"{self.column} is {value}, usually {self.usual}"
        if self.usual.covers(self.value) and self.score >= _WORTH_SAYING:
            if self.expected is None:
                return f"{text}, but seldom in rows like this"
            return f"{text}, but about {_roughly(self.expected, self.value)} in rows like this"
        return text


class MediaReason(NamedTuple):
    """A column of text or photos, with the fields of a :class:`Reason` and more."""

    column: str
    value: Value
    """The text, or the photo's path: "" for one that came as data, and None for a gap."""
    usual: Usual
    """Its ``categories`` are the ``examples``."""
    expected: Value
    score: float
    words: tuple[str, ...]
    """Those that make an unknown row least familiar, or a recognised one most, the strongest first."""
    rejected: bool

    @property
    def examples(self) -> tuple[str, ...]:
        """The nearest texts or photos that were learned. Without the state there are none."""
        return self.usual.categories

    def __str__(self) -> str:
        text = f"{self.column} is {'a photo' if self.value == '' else show_values(self.value)[0]}"
        if self.words:
            text += f"; {'unfamiliar' if self.rejected else 'known'} by {', '.join(map(repr, self.words))}"
        return f"{text}; nearest examples: {', '.join(map(repr, self.examples))}" if self.examples else text


def _roughly(expected: Value, value: Value) -> str:
    """``expected``, with just the digits that matter beside its distance from ``value``."""
    if isinstance(expected, float) and isinstance(value, float) and 0 < abs(expected - value) < math.inf:
        expected = round(expected, 1 - math.floor(math.log10(abs(expected - value))))
    return show_values(expected, value)[0]


class Explanation(NamedTuple):
    """The decision on one row, and its least familiar columns."""

    nearest: Any
    """The best known class. A novelty detector's is "normal"."""
    p_value: float
    rejected: bool
    reasons: tuple[Reason | MediaReason, ...]
    """The most telling first."""

    @property
    def columns(self) -> list[str]:
        """The names of the columns in ``reasons``."""
        return [reason.column for reason in self.reasons]

    @property
    def main_reasons(self) -> list[Reason | MediaReason]:
        """The reasons worth telling: any that are remarkable, text and photos, and a rejected row's first."""
        return [
            reason
            for rank, reason in enumerate(self.reasons)
            if reason.score >= _WORTH_SAYING
            or (self.rejected and not rank)
            or isinstance(reason, MediaReason)
        ]

    def lines(self) -> list[str]:
        """The decision, then the main reasons, indented."""
        verdict = "unknown, nearest to" if self.rejected else "recognised as"
        heading = f"{verdict} {self.nearest!r} (p-value {self.p_value:.3g})"
        return [heading, *(f"  {reason}" for reason in self.main_reasons)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


class Explanations(list[Explanation]):
    """A list with one :class:`Explanation` for each row."""

    @property
    def columns(self) -> np.ndarray:
        """Column names, of shape (rows, ranks): ``columns[:, 0]`` is each row's most telling column."""
        return np.array([explanation.columns for explanation in self], dtype=object)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a line for each row and reason. Rows count from 0, and ranks from 1."""
        import pandas as pd

        records = [
            (row, *explanation[:3], rank, column, value, str(usual), usual.low, usual.high, expected, score)
            for row, explanation in enumerate(self)
            for rank, (column, value, usual, expected, score, *_) in enumerate(explanation.reasons, 1)
        ]
        names = "row nearest p_value rejected rank column value usual low high expected score"
        return pd.DataFrame(records, columns=names.split())

    def __repr__(self) -> str:
        rows = [f"row {row}: {explanation}" for row, explanation in enumerate(self[:_MOST_PRINTED])]
        rest = [f"and {len(self) - _MOST_PRINTED:,} more"] * (len(self) > _MOST_PRINTED)
        return "\n".join(rows + rest)
