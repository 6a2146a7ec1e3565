"""What ``events`` returns."""

from typing import Any, NamedTuple

import pandas as pd

from twisard.table.cells import cell_text

_MOST_PRINTED = 40


class Event(NamedTuple):
    """An episode of unknown rows, or of one class. Rows count from 0, so ``X[start:end]`` are its rows.

    Attributes
    ----------
    label : label
        The class, or the model's answer for an unknown row. A detector's is "unknown".
    start : int
        The first row.
    end : int
        The row after the last one. While the event goes on, it is the number of rows so far.
    raised : int
        The row at which there was enough evidence to raise it.
    ongoing : bool
        Whether it was still going on at the last row.
    columns : tuple of str
        Up to three columns to blame, the most telling first. For a class, they are those that set its rows
        apart from the first ``normal`` class, and there are none without one.
    start_time, end_time, raised_time : Timestamp, number or None
        The times of the first row, of the last, and of the one that raised it, as the log has them.
    """

    label: Any
    start: int
    end: int
    raised: int
    ongoing: bool
    columns: tuple[str, ...]
    start_time: Any = None
    end_time: Any = None
    raised_time: Any = None

    def __str__(self) -> str:
        return describe(self, 0)


class Events(list[Event]):
    """A list of :class:`Event`, in the order of the log."""

    def to_frame(self) -> pd.DataFrame:
        """Convert the events to a pandas data frame.

        Returns
        -------
        DataFrame
            One line for each event, with a column for each of its attributes.
        """
        return pd.DataFrame(self, columns=Event._fields)

    def __repr__(self) -> str:
        rest = [f"and {len(self) - _MOST_PRINTED:,} more"] * (len(self) > _MOST_PRINTED)
        return "\n".join([*map(str, self[:_MOST_PRINTED]), *rest]) or "no events"


def describe(event: Event, first_row: int) -> str:
    """An event on one line, with the rows counted from ``first_row``."""
    start, last, raised = (f"{row + first_row:,}" for row in (event.start, event.end - 1, event.raised))
    rows, times = f"rows {start} to {last}", f"{event.start_time} to {event.end_time}"
    if event.ongoing:
        rows, times = f"from row {start}", f"since {event.start_time}"
    has_times = event.start_time is not None and (event.ongoing or event.end_time is not None)
    parts = [rows + f" ({times})" * has_times, f"raised at row {raised}", *["still going on"] * event.ongoing]
    blamed = f"; see {', '.join(map(repr, event.columns))}" * bool(event.columns)
    return f"{cell_text(event.label)}: {', '.join(parts)}{blamed}"
