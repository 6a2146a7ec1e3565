"""A log drawn with its events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from twisard.monitoring.event_results import Event
from twisard.monitoring.timeline import Times, time_of
from twisard.report.canvas import COLOURS, GREY, ORANGE, plain
from twisard.table.cells import CellError, cell_text, to_numbers
from twisard.table.inputs import open_input
from twisard.table.names import find_columns, number_repeats
from twisard.table.schema import positional_names

_MOST_STRETCHES = 2048
"""More than a figure has pixels across. Each has its lowest and highest value, so no spike is lost."""
_PANELS = 5
_LABELS = 12
"""The most labels that get a line of their own above the columns. Any others share one."""
_LARGEST = 1e300
"""Matplotlib can't scale an axis to more."""


class Trace:
    """The range of each numeric column in equal stretches of a log. Its size doesn't grow with the log."""

    def __init__(self, first_row: int = 0) -> None:
        self.first_row, self.n_rows, self.width = first_row, 0, 1
        self.ranges: dict[str, np.ndarray] = {}
        """For each column, of shape (2, stretches): the lowest value, and minus the highest."""
        self.times: list[str | None] = []
        """The time of each stretch's first row."""

    def add(self, X: Any, times: Times | None) -> None:
        """Take in the next rows."""
        table = open_input(X)
        rows = np.arange(self.n_rows, self.n_rows + table.shape[0])
        width = 1 << (int(rows[-1]) // _MOST_STRETCHES).bit_length()
        firsts = np.append(np.arange(0, self.n_rows, self.width), rows)
        starts = np.flatnonzero(np.diff(firsts // width, prepend=-1))
        for position, name in enumerate(number_repeats(table.names or positional_names(table.shape[1]))):
            if self.n_rows and name not in self.ranges:
                continue
            try:
                values = to_numbers(table.column(position), name).astype(np.float64)
            except (CellError, TypeError):
                self.ranges.pop(name, None)
                continue
            values[~(np.abs(values) < _LARGEST)] = np.nan
            joined = np.append(self.ranges.get(name, np.empty((2, 0))), [values, -values], axis=1)
            self.ranges[name] = np.fmin.reduceat(joined, starts, axis=1)
        if times is not None:
            new = np.flatnonzero(rows % width == 0).tolist()
            self.times = [*self.times[:: width // self.width], *map(times.text, new)]
        self.n_rows, self.width = self.n_rows + len(rows), width

    def draw(
        self, figure: Figure, events: Sequence[Event], columns: Sequence[str] | None, origin: int
    ) -> Figure:
        """Draw on an empty figure. The axis gives the log's first row the number ``origin``."""
        names = self._most_blamed(events) if columns is None else list(columns)
        names = [list(self.ranges)[at] for at in find_columns(names, tuple(self.ranges))]
        by_label: dict[str, list[Event]] = {}
        for event in events:
            label = cell_text(event.label)
            by_label.setdefault(
                label if label in by_label or len(by_label) < _LABELS else "others", []
            ).append(event)
        heights = [0.3 * max(len(by_label), 1) + 0.1, *[1.3] * len(names)]
        figure.set_size_inches(11, 1.2 + sum(heights))
        strip, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[
            :, 0
        ]
        others = [colour for colour in COLOURS if colour != ORANGE]
        for line, (label, own) in enumerate(by_label.items()):
            colour = ORANGE if label in ("unknown", "-1") else others[line % len(others)]
            bars = [(event.start + origin, event.end - event.start) for event in own]
            # The edge keeps an event in sight that is narrower than a pixel.
            strip.broken_barh(bars, (line - 0.35, 0.7), color=colour, linewidth=0.8)
            strip.plot([event.raised + origin for event in own], [line] * len(own), "k|", markersize=9)
            for ax in panels:
                where = ax.get_xaxis_transform()
                ax.broken_barh(bars, (0, 1), transform=where, color=colour, alpha=0.16, linewidth=0.8)
        strip.set_yticks(range(len(by_label)), list(map(plain, by_label)))
        strip.set_ylim(max(len(by_label), 1) - 0.5, -0.5)
        strip.set_title("Events, with a mark where each was raised" if events else "No events", loc="left")
        first = self.first_row + origin
        edges = first + np.append(np.arange(0, self.n_rows, self.width), self.n_rows)
        for ax, name in zip(panels, names, strict=True):
            low, high = self.ranges[name] * [[1], [-1]]
            ax.plot(np.repeat(edges[:-1], 2), np.column_stack([low, high]).ravel(), color=GREY, linewidth=0.6)
            ax.set_ylabel(plain(name, 22), rotation=0, ha="right", va="center")
        strip.set_xlim(first, first + max(self.n_rows, 1))
        strip.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        strip.xaxis.set_major_formatter(FuncFormatter(lambda row, _: self._tick(int(row), int(row) - first)))
        figure.axes[-1].set_xlabel("Row, and about its time" if self.times else "Row")
        return figure

    def _most_blamed(self, events: Sequence[Event]) -> list[str]:
        """The columns that events blame, and then the others in their order."""
        points = dict.fromkeys((name for name, own in self.ranges.items() if not np.isnan(own).all()), 0.0)
        for event in events:
            for rank, name in enumerate(event.columns):
                if name in points:
                    points[name] += 1 / (1 + rank)
        return sorted(points, key=lambda name: -points[name])[:_PANELS]

    def _tick(self, row: int, offset: int) -> str:
        at = offset // self.width
        time = time_of(self.times[at]) if 0 <= at < len(self.times) else None
        if isinstance(time, pd.Timestamp):
            return f"{row:,}\n{time:%Y-%m-%d}\n{time:%H:%M:%S}"
        return f"{row:,}" if time is None else f"{row:,}\n{time:.12g}"


def plot_events(
    X: Any,
    events: Sequence[Event],
    *,
    time: Any = None,
    columns: Sequence[str] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Plot some columns of a log, with its events above and behind them.

    Parameters
    ----------
    X : array or data frame of shape (rows, columns)
        The log.
    events : list of Event
        What :func:`twisard.events` found in it.
    time : str or array-like of shape (rows,), optional
        The column of times, or the times, to label the axis with.
    columns : list of str, optional
        The numeric columns to draw. By default they are five, beginning with those that the events blame.
    figure : Figure, optional
        An empty figure to draw on. By default a new one is made.

    Returns
    -------
    Figure
        The figure that was drawn on.
    """
    if figure is None:
        import matplotlib.pyplot as plt  # Imported late, since it picks a window system.

        figure = plt.figure(layout="constrained")
    trace = Trace()
    trace.add(X, None if time is None else Times.read(X, time))
    if isinstance(time, str):
        trace.ranges.pop(time, None)
    return trace.draw(figure, events, [columns] if isinstance(columns, str) else columns, 0)
