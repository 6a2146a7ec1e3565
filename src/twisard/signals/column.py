"""A column of signals or sounds, and its vectors."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from twisard.embedding.embedder import Identity, is_missing
from twisard.embedding.flaws import as_cell_error, is_damaged, pass_over
from twisard.limits import MAX_CHANNELS, MAX_SAMPLES
from twisard.native.threads import in_threads, spans
from twisard.parameters import count, option_name
from twisard.signals.cells import check_length, rate_of_copy, read_numbers, write_copy
from twisard.signals.features import Features
from twisard.signals.sounds import at_full_scale, at_rate, shape_and_rate, sound_blocks
from twisard.signals.windows import Cutter, Piece
from twisard.table.cells import CellError

LARGEST_FEATURE = 1e30
"""A mean is cut off here, to fit in single precision."""

_NAME, _REVISION = "signal features", "1"
_BYTES_PER_FEATURE = 200
"""Under a ``max_size``, a signal has one feature for so many bytes. The rest of the model needs that much."""
_FEWEST_SAMPLES = 4
"""Signals that are usually shorter are taken to have their axes the wrong way round."""


@dataclass(frozen=True)
class SignalColumn:
    """Turns signals into vectors, as an embedder does texts."""

    features: Features
    rate: int | None = None
    """Samples a second, for sounds. Faster ones are converted to it."""
    window: int | None = None
    """If set, a longer signal is cut into windows, and has the mean of their vectors."""

    @classmethod
    def for_items(
        cls, items: Sequence[Any], column: str, window: int | None = None, max_size: int | None = None
    ) -> "SignalColumn":
        """For signals like these. Sounds get the lowest of their rates, which all can be converted to."""
        shapes = []
        for row in range(len(items)):
            with suppress(ValueError):  # A bad item is named when it is embedded.
                if not is_missing(items[row]):
                    samples = read_numbers(items[row])
                    shapes.append(shape_and_rate(items[row]) if samples is None else (*_shape(samples), 0))
        if not shapes:
            for row, item in enumerate(items):
                with as_cell_error(column, row):
                    if not is_missing(item) and read_numbers(item) is None:
                        shape_and_rate(item)
            raise ValueError(f"column {column!r} has no signal to learn from")
        channels, lengths, rates = np.array(shapes).T
        rate = int(rates[rates > 0].min()) if rates.any() else None
        lengths = np.where(rates > 0, lengths / np.maximum(rates, 1) * (rate or 0), lengths)
        n_channels, length = int(np.median(channels)), int(np.clip(np.median(lengths), 1, MAX_SAMPLES))
        if n_channels > min(MAX_CHANNELS, 2 * length) or length < _FEWEST_SAMPLES:
            raise ValueError(
                f"the signals have {count(n_channels, 'channel')} of {count(length, 'sample')}. Their shape "
                f"must be (rows, channels, samples), with at most {MAX_CHANNELS} channels and at least "
                f"{_FEWEST_SAMPLES} samples. If the channels come last, pass X.transpose(0, 2, 1). "
                f"If column {column!r} holds no signals, leave it out{option_name('', ' with --ignore')}"
            )
        return cls.for_shape(n_channels, window or length, rate, window, max_size)

    @classmethod
    def for_shape(
        cls, n_channels: int, length: int, rate: int | None, window: int | None, max_size: int | None
    ) -> "SignalColumn":
        most = max_size and max_size // _BYTES_PER_FEATURE
        return cls(Features.for_signals(n_channels, length, rate is not None, most), rate, window)

    @classmethod
    def of_identity(cls, identity: Identity) -> "SignalColumn":
        """The inverse of ``identity``. Anything else raises a ValueError or a TypeError."""
        settings = dict(json.loads(identity.preparation))
        rate, window = settings.pop("rate"), settings.pop("window")
        column = cls(Features(**settings), rate, window)
        has_rate = type(rate) is int and rate > 0 if column.features.is_sound else rate is None
        if column.identity != identity or not has_rate or window not in (None, column.features.length):
            raise ValueError("the features of a signal are invalid")
        return column

    @property
    def identity(self) -> Identity:
        settings = asdict(self.features) | {"rate": self.rate, "window": self.window}
        return Identity(_NAME, _REVISION, self.width, json.dumps(settings, separators=(",", ":")))

    @property
    def width(self) -> int:
        return self.features.width

    @property
    def n_channels(self) -> int:
        return self.features.n_channels

    def __str__(self) -> str:
        features = self.features
        shape = f"{count(features.n_channels, 'channel')} of about {features.length:,} samples"
        return f"{self.width:,} features, for {shape}" + (f" at {self.rate:,} Hz" if self.rate else "")

    def embed(self, items: Sequence[Any], column: str, threads: int = 1, source: Any = None) -> np.ndarray:
        """The items' vectors, as float32 of shape (items, width), with NaN for a missing or empty one."""
        vectors = np.full((len(items), self.width), np.nan, np.float32)

        def fill(span: tuple[int, int]) -> list[CellError]:
            vector, errors = np.empty(self.width), []
            for row in range(*span):
                if is_missing(items[row]):
                    continue
                try:
                    with as_cell_error(column, row):
                        self._describe(items[row], vector)
                    vectors[row] = vector.clip(-LARGEST_FEATURE, LARGEST_FEATURE)
                except CellError as error:
                    errors.append(error)
            return errors

        for errors in in_threads(fill, spans(len(items), 1024, threads, smallest=64), threads):
            for error in errors:
                pass_over(error, vectors)
        return vectors

    def pieces(self, item: Any) -> Iterator[np.ndarray]:
        """The samples of an item, in arrays of shape (channels, samples)."""
        if (samples := read_numbers(item)) is not None:
            blocks: Iterator[np.ndarray] = iter([at_full_scale(samples) if self.rate else samples])
            if self.rate and (own_rate := rate_of_copy(item)):
                blocks = at_rate(blocks, own_rate, self.rate, "a sound that the model has kept")
        else:  # A model of plain signals knows no rate, so it takes a file's samples as they are.
            blocks = sound_blocks(item, self.rate or shape_and_rate(item)[2])
        for block in blocks:
            if len(block) != (n_channels := self.features.n_channels):
                raise ValueError(
                    f"the signal has {count(len(block), 'channel')}, and the model takes {n_channels}"
                    + ". The shape must be (channels, samples)" * (block.shape[1] == n_channels)
                )
            yield block

    def load(self, item: Any) -> np.ndarray:
        """A whole item, of shape (channels, samples)."""
        blocks, size = [], 0
        for block in self.pieces(item):
            check_length(size := size + block.size)
            blocks.append(block)
        return (
            blocks[0] if len(blocks) == 1 else np.hstack([np.empty((self.features.n_channels, 0)), *blocks])
        )

    def copy(self, item: Any) -> bytes | None:
        """A copy for the state to keep, or None if the item is missing, bad or too long."""
        with suppress(ValueError):
            if not is_missing(item):
                return write_copy(self.load(item), self.rate)
        return None

    def best_version(self, path: str | None, copy: bytes | None) -> str | bytes | None:
        """The file at ``path`` if it still holds the sound that was copied, and otherwise the copy."""
        with suppress(ValueError):
            if path is not None and shape_and_rate(path) and copy in (None, self.copy(path)):
                return path
        return copy

    def part_read(self, text: str) -> str:
        return text

    def unreadable(self, vectors: np.ndarray) -> np.ndarray:
        return is_damaged(vectors)

    def _describe(self, item: Any, vector: np.ndarray) -> None:
        if self.window is None:
            return self.features.describe(self.load(item), vector)
        total, weight, none = np.zeros(self.width), 0, np.empty(0, np.int64)
        cutter = Cutter(self.window, self.features.n_channels)
        for cut in cutter.cut_all(Piece(block, none) for block in self.pieces(item)):
            for samples in cut.windows:
                self.features.describe(samples, vector)
                if vector[0] == vector[0]:
                    total, weight = total + vector, weight + 1
        vector[:] = total / weight if weight else np.nan


def _shape(samples: np.ndarray) -> tuple[int, int]:
    """The channels and samples, without the NaN with which a short signal may be padded."""
    if samples.size and np.isnan(samples[:, -1]).all():
        return len(samples), int(np.flatnonzero(~np.isnan(samples).all(axis=0)).max(initial=0)) + 1
    return samples.shape
