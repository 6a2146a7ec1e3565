"""Signals as the page draws them: each beside a known one on one scale, with reasons and spectra."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import scipy

from twisard.discovery.description import Group
from twisard.embedding.embedder import is_missing
from twisard.explanation.results import SignalReason
from twisard.explanation.signals import channel_names, sample_rate
from twisard.explanation.usual import show_values
from twisard.model.examples import Content
from twisard.model.lessons import Lesson
from twisard.server.model_file import ServedModel
from twisard.server.protocol import Row
from twisard.server.sounds import signal_columns, to_wav
from twisard.signals.cells import MAX_COPY_BYTES, write_copy
from twisard.signals.column import SignalColumn
from twisard.storage.queue import Entry, data_url, photo_of, rate_of
from twisard.table.cells import CellError
from twisard.table.sampling import fingerprints
from twisard.table.schema import Schema

_MOST_VALUES = MAX_COPY_BYTES // 2
"""Of a longer signal only the beginning is drawn and played. This is as much as the copy of a sound holds."""
_SKETCH_CHANNELS, _SKETCH_STEPS = 3, 256
"""How many channels a list shows of each signal, and the steps of their outlines: about one for a pixel."""
_DETAIL_STEPS, _ALL_STEPS = 512, 2**15
"""The same for a row that is opened, which shows every channel, and the most steps for all of them."""
_LEVELS = 250
"""An outline's values are whole numbers up to this, which is finer than the pixels."""
_MOST_SPECTRA, _SPECTRUM_DECIBELS = 3, 60
"""How many channels have their spectrum drawn, and how far below its peak it reaches, as features do."""
_MOST_TRIED = 5
"""How many of the nearest known rows are tried, since their files may have gone."""
_BEGINNING = "\0beginning"
"""After a column's name, the queue's key for the beginning of a signal that is too long to copy."""


class Shown(NamedTuple):
    """The samples of a signal, of shape (channels, samples), and whether they are only its beginning."""

    samples: np.ndarray
    is_cut: bool


def _beginning(column: SignalColumn, item: Any, most: int = _MOST_VALUES) -> Shown | None:
    """At most ``most`` values of a signal, or None if it is missing, empty or can't be read."""
    blocks, length = [], max(most // column.n_channels, 1)
    with suppress(ValueError, OSError):
        for block in () if is_missing(item) else column.pieces(item):
            blocks.append(block[:, : length + 1])
            if sum(each.shape[1] for each in blocks) > length:
                break
    if not blocks or not (samples := np.hstack(blocks)).size:
        return None
    return Shown(samples[:, :length].astype(np.float64), samples.shape[1] > length)


# What the queue keeps.


def with_beginnings(entry: Entry, schema: Schema, row: Row) -> Entry:
    """The entry with the beginning of each signal that has neither a copy nor a path, to be shown."""
    for name, column in signal_columns(schema).items():
        if name not in entry.thumbnails and entry.cells[name] is None:
            most = _MOST_VALUES if column.features.is_sound else MAX_COPY_BYTES // 8
            shown = _beginning(column, row[schema.columns.index(name)], most)
            if shown and (copy := write_copy(shown.samples, column.rate)):
                more = {name + _BEGINNING: data_url(copy, column)}
                entry = entry._replace(thumbnails=entry.thumbnails | more)
    return entry


def beginnings(entry: Entry) -> dict[str, bytes | None]:
    """Those beginnings, by column."""
    keys = (key for key in entry.thumbnails if key.endswith(_BEGINNING))
    return {key.removesuffix(_BEGINNING): photo_of(entry, key) for key in keys}


def signal_again(entry: Entry, schema: Schema, name: str) -> Any:
    """A waiting signal for another model to embed. Raises a CellError if the queue has no copy of it.

    A path counts only if its file matches the copy, since a client may have sent it in a column of text.
    """
    column = cast(SignalColumn, schema.vectorizers[name])
    if entry.cells[name] is None and entry.thumbnails.keys().isdisjoint([name, name + _BEGINNING]):
        return None
    if rate_of(entry, name) is None:
        raise CellError(name, 0, "the queue has no copy of the signal")
    return column.best_version(entry.cells[name], photo_of(entry, name))


def with_new_copies(entry: Entry, schema: Schema, row: Row) -> Entry:
    """The entry with copies of the signals that :func:`signal_again` gave, at the new model's rate."""
    thumbnails = dict(entry.thumbnails)
    for name, column in signal_columns(schema).items():
        if copy := column.copy(row[schema.columns.index(name)]):
            thumbnails[name] = data_url(copy, column)
    return entry._replace(thumbnails=thumbnails)


# What the page gets.


def signal_contrasts(group: Group) -> list[dict[str, str]]:
    """What sets a group's typical signal apart, in the form of the contrasts of plain columns."""
    contrasts = []
    for reason in group.contrasts:
        if isinstance(reason, SignalReason) and reason.value is not None:
            what = f"{reason.column}: {reason.feature}"
            here, _, usual = str(reason).removeprefix(f"{what} is ").partition(", usually ")
            contrasts.append({"column": what, "here": here, "usual": usual})
    return contrasts


class Gallery:
    """The signals of some rows. ``kept`` has for each, if they wait, the result of :func:`beginnings`."""

    def __init__(
        self, served: ServedModel, lesson: Lesson, kept: Sequence[Mapping[str, bytes | None]] = ()
    ) -> None:
        self._served, self._lesson, self._kept, self._schema = served, lesson, kept, served.columns.schema
        self._columns = signal_columns(self._schema)
        self._of_class: dict[tuple[str, Any], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def sketch(self, at: int, name: str) -> dict[str, Any]:
        """The signal in one row and column, for a list: a few channels, with those of its reasons first."""
        return self._compare(at, name, in_detail=False)

    def detail(self, at: int, name: str) -> dict[str, Any]:
        """The same with every channel, and with spectra."""
        return self._compare(at, name, in_detail=True)

    def sound(self, at: int, name: str) -> bytes | None:
        """The signal as a WAV file with one channel, if it is a sound and was kept."""
        own, rate = self._own(at, name), self._columns[name].rate
        return to_wav(own.samples.mean(axis=0, keepdims=True), rate) if own and rate else None

    def _compare(self, at: int, name: str, in_detail: bool) -> dict[str, Any]:
        column, names = self._columns[name], channel_names(self._schema, name)
        label, all_reasons = self._verdicts[at]
        own, vector = self._own(at, name), self._lesson.block[at : at + 1, self._schema.span(name)]
        is_absent = not own and bool(np.isnan(vector).any() or column.unreadable(vector)[0])
        known_id, known = (None, None) if is_absent else self._known(at, name, label)
        reasons = [each for each in all_reasons if each.column in names and not is_absent]
        pair, blamed = (own, known), list(dict.fromkeys(names.index(each.column) for each in reasons))
        by_interest = list(dict.fromkeys([*blamed, *range(len(names))]))
        channels = sorted(by_interest[: None if in_detail else _SKETCH_CHANNELS]) if own or known else []
        n_steps = min(_DETAIL_STEPS, _ALL_STEPS // len(names)) if in_detail else _SKETCH_STEPS
        longest = max((each.samples.shape[1] for each in pair if each), default=1)
        step = -(-longest // n_steps)
        facts = [each and {"n_samples": each.samples.shape[1], "is_cut": each.is_cut} for each in pair]
        spectra = by_interest[: min(len(blamed) or 1, _MOST_SPECTRA)] if in_detail and own else []
        return {
            "own": facts[0],
            "known": facts[1] and facts[1] | {"id": known_id, "label": label},
            "is_missing": is_absent,
            "is_sound": column.rate is not None,
            "rate": sample_rate(self._schema, name),
            "n_channels": len(names),
            "n_steps": -(-longest // step),
            "n_levels": _LEVELS,
            "channels": [
                {"name": names[channel], "is_odd": channel in blamed} | _outlines(pair, channel, step)
                for channel in channels
            ],
            "reasons": [{"text": str(each), "channel": each.column, "band": each.band} for each in reasons],
            "spectra": [{"name": names[channel]} | _spectra(pair, channel, column) for channel in spectra],
        }

    @cached_property
    def _verdicts(self) -> list[tuple[Any, list[SignalReason]]]:
        """Each row's nearest class, and the reasons that are worth saying."""
        served, lesson = self._served, self._lesson
        if not served.has_classes:
            return [(None, [])] * len(lesson.rows)
        explained = served.learner.explain(lesson.bound(self._schema), decision=served.decide_lesson(lesson))
        return [
            (each.nearest, [reason for reason in each.main_reasons if isinstance(reason, SignalReason)])
            for each in explained
        ]

    def _own(self, at: int, name: str) -> Shown | None:
        if self._kept and (copy := self._kept[at].get(name)):
            shown = _beginning(self._columns[name], copy)
            return shown and shown._replace(is_cut=True)
        return self._load(self._lesson.contents[at], name)

    def _load(self, content: Content, name: str) -> Shown | None:
        """From the copy, or else from the path, which may start from the model's folder."""
        column, place = self._columns[name], list(self._schema.vectorizers).index(name)
        if copy := content.photo(place):
            return _beginning(column, copy)
        if content.items and (path := content.items[place]):
            return _beginning(column, Path(path)) or _beginning(column, self._served.path.parent / path)
        return None

    def _known(self, at: int, name: str, label: Any) -> tuple[str | None, Shown | None]:
        """The ID and signal of the class's example that is most like a row's, other than the row itself."""
        state, row = self._served.state, self._lesson.block[at : at + 1]
        if label is None or state.missing_state:
            return None, None
        hashes, vectors, scale = self._examples(name, label)
        distances = np.square(np.nan_to_num((vectors - row[:, self._schema.span(name)]) / scale)).sum(axis=1)
        nearest = hashes[np.argsort(distances, kind="stable")]
        for key in nearest[nearest != fingerprints(row)[0]][:_MOST_TRIED].tolist():
            if shown := self._load(content := state.examples.content(key), name):
                return content.id, shown
        return None, None

    def _examples(self, name: str, label: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The fingerprints and vectors of a class's examples that can be shown, and each feature's spread."""
        if (name, label) not in self._of_class:
            state, span = self._served.state, self._schema.span(name)
            kept, index, place = (
                state.kept_rows,
                state.class_index,
                list(self._schema.vectorizers).index(name),
            )
            own = np.flatnonzero(kept.ids == index.ids[index.classes.tolist().index(label)])
            own = own[np.isfinite(kept.rows[own, span.start])]
            contents = map(state.examples.content, kept.hashes[own].tolist())
            own = own[
                np.fromiter((each.photo(place) or any(each.items[place:][:1]) for each in contents), bool)
            ]
            self._of_class[name, label] = kept.hashes[own], kept.rows[own, span], self._spreads[span]
        return self._of_class[name, label]

    @cached_property
    def _spreads(self) -> np.ndarray:
        """Features come in many units, so each is measured by its spread among all known rows."""
        rows = self._served.state.kept_rows.rows
        spreads = (
            np.ma.masked_invalid(rows[:: len(rows) // 1000 + 1].astype(np.float64)).std(axis=0).filled(0)
        )
        return np.where(spreads > 0, spreads, np.inf)


def _outlines(pair: Sequence[Shown | None], channel: int, step: int) -> dict[str, Any]:
    """The least and the greatest of every ``step`` samples of each signal, on one scale. A gap is NaN."""
    outlines = []
    for shown in pair:
        samples = shown.samples[channel] if shown else np.empty(0)
        samples, starts = np.where(np.isfinite(samples), samples, np.nan), np.arange(0, len(samples), step)
        outlines.append(np.array([each.reduceat(samples, starts) for each in (np.fmin, np.fmax)]))
    values = np.hstack(outlines).ravel()
    low, high = (float(each.reduce(values, initial=np.nan)) for each in (np.fmin, np.fmax))
    return _on_one_scale(outlines, low, high)


def _on_one_scale(curves: Sequence[np.ndarray], low: float, high: float) -> dict[str, Any]:
    """Two curves as levels, and the values at the ends of the scale. A constant lies in the middle."""
    half = high / 2 - low / 2  # The whole may overflow.
    own, known = (
        np.round(_LEVELS * ((each / 2 - low / 2) / half if half > 0 else each * 0 + 0.5)).tolist()
        for each in curves
    )
    ends = show_values(low, high) if half >= 0 else ("", "")
    return {"own": own, "known": known, "low": ends[0], "high": ends[1]}


@np.errstate(all="ignore")
def _spectra(pair: Sequence[Shown | None], channel: int, column: SignalColumn) -> dict[str, Any]:
    """Each signal's power in decibels at each frequency of the model's frames, other than 0.

    The model hears a sound's bands relative to its loudness, and so do these.
    """
    frame, curves = column.features.frame, []
    for shown in pair:
        samples = np.ma.masked_invalid(shown.samples[channel] if shown else [])
        if samples.count() < 2:
            curves.append(np.empty(0))
            continue
        samples = (samples - samples.mean()).filled(0)
        power = scipy.signal.welch(samples, nperseg=min(frame, len(samples)), nfft=frame, detrend=False)[1][
            1:
        ]
        curves.append(10 * np.log10(power / (power.sum() if column.features.is_sound else frame)))
    values = np.hstack(curves)
    values = values[np.isfinite(values)]
    high = float(np.ceil(values.max())) if len(values) else 0.0
    low = max(float(np.floor(values.min(initial=high - 1))), high - _SPECTRUM_DECIBELS)
    return _on_one_scale([each.clip(low, high) for each in curves], low, high)
