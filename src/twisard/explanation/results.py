"""What ``explain`` returns."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from twisard.explanation.usual import Usual, Value, show_values
from twisard.table.schema import UNNAMED

if TYPE_CHECKING:
    import pandas as pd

_WORTH_SAYING = 2.0
"""The score from which a reason is remarkable: the row is about seven times likelier without the column."""
_MOST_PRINTED = 20
"""How many rows the ``repr`` of :class:`Explanations` shows."""


class Reason(NamedTuple):
    """One column of a row, compared with what the row's nearest class has there.

    Attributes
    ----------
    column : str
        The column's name.
    value : float, str, datetime or None
        The row's value, or None for an empty cell.
    usual : Usual
        What the nearest class usually has in this column.
    expected : float, datetime or None
        The value that would suit the rest of the row best. It is None for a category or an empty cell,
        and if the class has fewer than three distinct rows.
    score : float
        How much likelier the row is without this column, as a natural logarithm. Below 2 is unremarkable.
    """

    column: str
    value: Value
    usual: Usual
    expected: Value
    score: float

    def __str__(self) -> str:
        value = show_values(self.value, self.usual.low, self.usual.high)[0]
        text = f"{self.column} is {value}, usually {self.usual}"
        if self.usual.covers(self.value) and self.score >= _WORTH_SAYING:
            if self.expected is None:
                return f"{text}, but seldom in rows like this"
            return f"{text}, but about {_roughly(self.expected, self.value)} in rows like this"
        return text


class MediaReason(NamedTuple):
    """A text or photo column of a row. It has the fields of a :class:`Reason`, and two more.

    Attributes
    ----------
    column : str
        The column's name.
    value : str or None
        The text, or the photo's path. It is "" for a photo that was passed as data, and None for an empty
        cell.
    usual : Usual
        Its ``categories`` hold the :attr:`examples`.
    expected : None
        Always None.
    score : float
        An estimate of how unfamiliar the text or photo is, on the scale of :attr:`Reason.score`.
    words : tuple of str
        The words that make a rejected row least familiar, or an accepted row most familiar, the strongest
        first.
    rejected : bool
        Whether the row is rejected.
    """

    column: str
    value: Value
    usual: Usual
    expected: Value
    score: float
    words: tuple[str, ...]
    rejected: bool

    @property
    def examples(self) -> tuple[str, ...]:
        """The nearest texts or photos that were learned. Without the state there are none."""
        return self.usual.categories

    def __str__(self) -> str:
        shown = "a photo" if self.value == "" else show_values(self.value)[0]
        text = f"{'it' if self.column == UNNAMED else self.column} is {shown}"
        if self.words:
            text += f"; {'unfamiliar' if self.rejected else 'known'} by {', '.join(map(repr, self.words))}"
        return f"{text}; nearest examples: {', '.join(map(repr, self.examples))}" if self.examples else text


class SignalReason(NamedTuple):
    """One property of one channel of a signal. It has the fields of a :class:`Reason`, and two more.

    Attributes
    ----------
    column : str
        The channel: a log's column, or else the column of signals, with the channel's number if it has
        several.
    value : float or None
        The signal's value of the property, or None if the signal is missing or has too many gaps.
    usual : Usual
        The values that the nearest class usually has.
    expected : None
        Always None.
    score : float
        An estimate of how unfamiliar the value is, on the scale of :attr:`Reason.score`.
    feature : str
        The property in words, such as "amplitude" or "level from 2,500 to 2,900 Hz".
    band : tuple of float, or None
        The band's lowest and highest frequency, if the property has one. They are in Hz if the sample rate is
        known, and otherwise in cycles per sample.
    """

    column: str
    value: Value
    usual: Usual
    expected: Value
    score: float
    feature: str
    band: tuple[float, float] | None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.column} is missing, damaged or too short, or has too many gaps"
        unit = " dB" if self.feature.startswith(("level", "fluctuation", "loudness")) else ""
        value = show_values(self.value, self.usual.low, self.usual.high)[0]
        usual = f"{self.usual}{unit * (not self.usual.withheld)}"
        return f"{self.column}: {self.feature} is {value}{unit}, usually {usual}"


AnyReason = Reason | MediaReason | SignalReason


class Explanation(NamedTuple):
    """The decision on one row, and its least familiar columns.

    Attributes
    ----------
    nearest : label
        The best known class. A novelty detector's is "normal".
    p_value : float
        The row's p-value, which is low for an unfamiliar row.
    rejected : bool
        Whether the row is rejected as unknown.
    reasons : tuple of Reason, MediaReason or SignalReason
        The least familiar columns, beginning with the one that accounts for most.
    """

    nearest: Any
    p_value: float
    rejected: bool
    reasons: tuple[AnyReason, ...]

    @property
    def columns(self) -> list[str]:
        """The names of the columns in ``reasons``."""
        return [reason.column for reason in self.reasons]

    @property
    def main_reasons(self) -> list[AnyReason]:
        """The reasons that score 2 or more, those for text and photos, and the first of a rejected row."""
        return [
            reason
            for rank, reason in enumerate(self.reasons)
            if reason.score >= _WORTH_SAYING
            or (self.rejected and not rank)
            or isinstance(reason, MediaReason)
        ]

    def lines(self) -> list[str]:
        """Put the explanation into words.

        Returns
        -------
        list of str
            A line for the decision, and an indented line for each of the main reasons.
        """
        verdict = "unknown, nearest to" if self.rejected else "recognised as"
        meaning = ": far outside what was learned" * (self.p_value == 0)
        heading = f"{verdict} {self.nearest!r} (p-value {self.p_value:.3g}{meaning})"
        return [heading, *(f"  {reason}" for reason in self.main_reasons)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


class Explanations(list[Explanation]):
    """A list with one :class:`Explanation` for each row."""

    @property
    def columns(self) -> np.ndarray:
        """Column names, of shape (rows, ranks): ``columns[:, 0]`` is each row's most telling column."""
        width = max((len(explanation.reasons) for explanation in self), default=0)
        # A missing signal has just one reason.
        return np.array([(each.columns + [None] * width)[:width] for each in self], dtype=object)

    def to_frame(self) -> "pd.DataFrame":
        """Convert the explanations to a pandas data frame.

        Returns
        -------
        DataFrame
            One line for each row and reason, with the columns row, nearest, p_value, rejected, rank, column,
            value, usual, low, high, expected and score. Rows count from 0, and ranks from 1. With signals,
            the column feature comes last.
        """
        import pandas as pd

        records = [
            (row, *explanation[:3], rank, column, value, str(usual), usual.low, usual.high, expected, score)
            for row, explanation in enumerate(self)
            for rank, (column, value, usual, expected, score, *_) in enumerate(explanation.reasons, 1)
        ]
        names = "row nearest p_value rejected rank column value usual low high expected score"
        frame = pd.DataFrame(records, columns=names.split())
        features = [
            getattr(reason, "feature", None) for explanation in self for reason in explanation.reasons
        ]
        return frame.assign(feature=features) if any(features) else frame

    def __repr__(self) -> str:
        rows = [f"row {row}: {explanation}" for row, explanation in enumerate(self[:_MOST_PRINTED])]
        rest = [f"and {len(self) - _MOST_PRINTED:,} more"] * (len(self) > _MOST_PRINTED)
        return "\n".join(rows + rest)


def _roughly(expected: Value, value: Value) -> str:
    """Format ``expected`` with only the digits that matter, given its distance from ``value``."""
    if isinstance(expected, float) and isinstance(value, float) and 0 < abs(expected - value) < math.inf:
        expected = round(expected, 1 - math.floor(math.log10(abs(expected - value))))
    return show_values(expected, value)[0]
