"""What is unfamiliar about a signal: which channel, and which of its frequency bands or other properties."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from twisard.explanation.known_rows import KnownRows
from twisard.explanation.results import SignalReason
from twisard.explanation.usual import Usual
from twisard.signals import features
from twisard.signals.column import SignalColumn
from twisard.signals.log import Log
from twisard.signals.log_columns import TIME
from twisard.table.schema import Schema

_DECIBELS = 10 * np.log10(2)
"""For each doubling of energy."""
_LEAST_SPREAD = 0.05
"""A class's spread counts as at least this share of that between all known rows, as a few may agree by
chance."""
_TAILS = 4
"""The degrees of freedom of the t distribution by which a deviation is scored."""
_NOTABLE = 4
"""A band that is off by fewer standard deviations may be so by chance."""
_OF_STRONGEST = 0.5
"""A band's neighbours are named with it if they deviate the same way, by at least this share as much."""


class _Reading(NamedTuple):
    """A property that a person can check."""

    channel: int
    feature: str
    band: int = -1


class SignalReader:
    """Compares the signals in one column with those of a class, by properties that a person can check."""

    def __init__(self, schema: Schema, name: str, known_rows: np.ndarray) -> None:
        self._known_rows, self._span = known_rows, schema.span(name)
        self._column = column = cast(SignalColumn, schema.vectorizers[name])
        self._rate, self._names = column.rate and float(column.rate), channel_names(schema, name)
        log = cast(Log | None, schema.log)
        if log is not None and log.time is not None and log.table.left_out[log.time] == TIME:
            self._rate = 1 / log.clock.period

    def reasons(
        self, block: np.ndarray, nearest: np.ndarray, known: KnownRows, count: int
    ) -> list[list[SignalReason]]:
        """The ``count`` least familiar properties of each row, beside the ``known`` rows of its class."""
        values, found = self._read(block), [list[SignalReason]() for _ in block]
        for number in np.unique(nearest).tolist():
            compare = self._comparer(self._of_known[known.members(number)], known.summaries.withheld[number])
            for row in np.flatnonzero(nearest == number):
                found[row] = list(islice(compare(values[row]), count))
        return found

    def contrast(self, block: np.ndarray, count: int) -> list[SignalReason]:
        """How the typical signal of some rows differs from the known ones."""
        values = _whole(self._read(block))
        typical = np.median(values, axis=0) if len(values) else np.full(values.shape[1], np.nan)
        return list(islice(self._comparer(self._of_known, False)(typical), count))

    def _comparer(self, theirs: np.ndarray, withheld: bool) -> Callable[[np.ndarray], Iterator[SignalReason]]:
        """A function from a row's readings to its reasons, the strongest first, beside those of a class."""
        theirs, no_range = _whole(theirs), Usual(None, None, (), 0.0, withheld=bool(withheld))
        if len(theirs):
            middle, floor = np.median(theirs, axis=0), _LEAST_SPREAD * _whole(self._of_known).std(axis=0)
            # A few rows show only a part of their class's spread.
            spread = np.sqrt(theirs.var(axis=0) * (1 + 4 / len(theirs)) + floor**2) + 1e-6 * (
                1e-9 + abs(middle)
            )

        def compare(values: np.ndarray) -> Iterator[SignalReason]:
            if not np.isfinite(values).all() or not len(theirs):
                yield SignalReason(self._names[0], None, no_range, None, np.inf, "", None)
                return
            deviations = (values - middle) / spread
            for reading, members in self._strongest(deviations):
                band = None if reading.band < 0 else self._band(reading.band, reading.band + len(members))
                feature = reading.feature if band is None else f"{reading.feature} {self._describe(band)}"
                low, high = map(_rounded, np.quantile(theirs[:, members].mean(axis=1), [0.05, 0.95]))
                score = (_TAILS + 1) / 2 * np.log1p(np.square(deviations[members]).max() / _TAILS)
                score = max(
                    score - np.log(len(values)) / 2, 0
                )  # Of so many readings, some are off by chance.
                usual, value = no_range if withheld else Usual(low, high, (), 0.0), values[members].mean()
                yield SignalReason(
                    self._names[reading.channel], _rounded(value), usual, None, float(score), feature, band
                )

        return compare

    def _strongest(self, deviations: np.ndarray) -> Iterator[tuple[_Reading, list[int]]]:
        """The readings by falling deviation, and their positions. Bands that deviate together come as one."""
        readings, taken = self._readings, np.zeros(len(deviations), bool)
        n_bands = self._column.features.n_bands
        deviations, sizes = deviations.copy(), np.abs(deviations)
        for at in (at for at, reading in enumerate(readings) if reading.feature in ("amplitude", "loudness")):
            bands = slice(at + 1, at + 1 + n_bands)
            if abs(common := np.median(deviations[bands])) >= _NOTABLE / 2:  # The whole channel has changed.
                deviations[bands] -= common
                sizes[bands] = np.abs(deviations[bands])
            else:  # A band that has changed moves the amplitude too, and is the better clue.
                sizes[at] = min(sizes[at], max(np.nextafter(sizes[bands].max(), 0), _NOTABLE))
        for at in np.argsort(-sizes, kind="stable").tolist():
            if taken[at]:
                continue
            first = last = at
            if (band := readings[at].band) >= 0:
                alike = ~taken & (deviations / deviations[at] >= _OF_STRONGEST)
                while first > at - band and alike[first - 1]:
                    first -= 1
                while last < at - band + n_bands - 1 and alike[last + 1]:
                    last += 1
            taken[first : last + 1] = True
            yield readings[first], list(range(first, last + 1))

    @cached_property
    def _readings(self) -> list[_Reading]:
        layout, readings = self._column.features, []
        for channel in range(layout.n_channels):
            whole = ["mean", "skewness", "kurtosis", "rise from the first half to the second"]
            whole.append("loudness" if layout.is_sound else "amplitude")
            readings += [_Reading(channel, feature) for feature in whole]
            for feature in ("level", "fluctuation"):
                readings += [_Reading(channel, feature, band) for band in range(layout.n_bands)]
        return readings + [
            _Reading(other, f"correlation with {self._names[one]}") for one, other in layout.links
        ]

    @cached_property
    def _of_known(self) -> np.ndarray:
        return self._read(self._known_rows)

    @np.errstate(all="ignore")
    def _read(self, block: np.ndarray) -> np.ndarray:
        """The readings of some rows, in the user's units. A sound's bands are relative to its loudness."""
        layout, vectors = self._column.features, block[:, self._span].astype(np.float64)
        vectors[self._column.unreadable(vectors)] = np.nan
        n_own, half = layout.n_channels * layout.per_channel, features.N_SEGMENTS // 2
        own = vectors[:, :n_own].reshape(len(block), layout.n_channels, layout.per_channel)
        outline = own[..., features.N_MOMENTS : (start := features.N_MOMENTS + features.N_SEGMENTS)]
        bands = own[..., start : layout.first_pattern]
        doublings = own[..., features.DEVIATION] - np.log2(features.FINEST)
        loudness = 2 * _DECIBELS * doublings
        whole = (
            own[..., features.MEAN],
            own[..., features.SKEW],
            2 ** own[..., features.KURTOSIS] - 1,
            outline[..., half:].mean(axis=2) - outline[..., :half].mean(axis=2),
            loudness
            if layout.is_sound
            else np.where(own[..., features.DEVIATION] > 0, 2**doublings, 0 * doublings),
        )
        levels = _DECIBELS * (
            bands[..., features.BAND_LEVEL :: features.PER_BAND] - np.log2(features.FAINTEST_BAND)
        )
        levels = levels if layout.is_sound else levels + loudness[..., None]
        spreads = _DECIBELS * bands[..., features.BAND_SPREAD :: features.PER_BAND]
        by_channel = np.concatenate([np.stack(whole, axis=2), levels, spreads], axis=2)
        return np.hstack([by_channel.reshape(len(block), -1), vectors[:, n_own:]])

    def _band(self, first: int, stop: int) -> tuple[float, float]:
        layout = self._column.features
        low, high = np.minimum((layout.edges[[first, stop]] - 0.5) / layout.frame, 0.5) * (self._rate or 1)
        return float(low), float(high)

    def _describe(self, band: tuple[float, float]) -> str:
        low, high = (f"{float(f'{edge:.3g}'):,g}" for edge in band)
        return f"from {low} to {high} {'Hz' if self._rate else 'cycles per sample'}"


def channel_names(schema: Schema, name: str) -> tuple[str, ...]:
    """What to call each channel of the signals in a column."""
    column, log = cast(SignalColumn, schema.vectorizers[name]), cast(Log | None, schema.log)
    if log is not None and log.table.names is not None:
        return log.channels
    if column.n_channels == 1:
        return (name if schema.names and log is None else "the sound" if column.rate else "the signal",)
    before = f"{name}, " * (len(schema.columns) > 1)
    return tuple(f"{before}channel {number}" for number in range(column.n_channels))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _whole(readings: np.ndarray) -> np.ndarray:
    return np.asarray(readings[np.isfinite(readings).all(axis=1)])
