"""Cutting a stream of samples into windows: some that answer its rows, and others to learn from.

A *recording* is a run of samples with no break. Neither kind of window spans two, and neither depends on how
the stream is divided into pieces.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

_LARGEST_SHARE = 2 / 3
"""A recording with more of its class's samples can't be left out whole, and is divided into blocks."""
_BLOCKS = 5
"""A long block shows how far a machine wanders, and the other four are enough to recognise it by."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Piece(NamedTuple):
    """The next samples of a stream."""

    samples: np.ndarray
    """(channels, samples)."""
    starts: np.ndarray
    """The positions at which a recording begins, rising."""
    labels: Sequence[Any] = ()
    groups: Sequence[Any] = ()
    """Those of each recording that begins, if the stream is to be learned. None where there is none."""


class Cut(NamedTuple):
    """Windows, and how many of the stream's samples each answers for. Those follow each other."""

    windows: list[np.ndarray]
    counts: list[int]


def is_long_enough(n_samples: int, window: int) -> bool:
    """Whether a recording can stand for a window. With under half of one, its features would not compare."""
    return 2 * n_samples >= window


class Cutter:
    """Cuts windows back to back. What is left of a recording is answered by a window that ends with it.

    Attributes
    ----------
    tail : ndarray of shape (channels, samples)
        The last samples of the recording: a whole window if there has been one, and then those that wait.
    """

    def __init__(self, window: int, n_channels: int) -> None:
        self.window, self.tail = window, np.empty((n_channels, 0))

    @property
    def n_waiting(self) -> int:
        """How many samples have no answer yet."""
        return int(self.tail.shape[1] % self.window)

    def feed(self, piece: Piece) -> Cut:
        """The windows that these samples complete."""
        cut, size = Cut([], []), self.window
        for turn, (start, stop) in enumerate(pairwise([0, *piece.starts.tolist(), piece.samples.shape[1]])):
            if turn:
                self._end_recording(cut)
            own, first = piece.samples[:, start:stop], self.tail.shape[1] - self.n_waiting
            own = np.hstack([self.tail, own]) if self.tail.size else own
            for at in range(first, own.shape[1] - size + 1, size):
                cut.windows.append(own[:, at : at + size])
                cut.counts.append(size)
            self.tail = own[:, max(own.shape[1] // size - 1, 0) * size :].copy()
        return cut

    def finish(self) -> Cut:
        """End the recording, and give the window for the samples that wait, if there are any."""
        self._end_recording(cut := Cut([], []))
        return cut

    def cut_all(self, pieces: Iterable[Piece]) -> Iterator[Cut]:
        """Feed a whole stream, and finish it."""
        yield from map(self.feed, pieces)
        yield self.finish()

    def _end_recording(self, cut: Cut) -> None:
        if self.n_waiting:  # An empty window is answered as unknown.
            usable = is_long_enough(self.tail.shape[1], self.window)
            cut.windows.append(self.tail[:, -self.window :] if usable else self.tail[:, :0])
            cut.counts.append(self.n_waiting)
        self.tail = self.tail[:, :0]


class Block(NamedTuple):
    """Samples whose windows overlap by about half, and calibrate as one group."""

    start: int
    stop: int
    label: Any
    group: Any
    """The user's group, or None."""
    turn: int = 0
    """Its place among the blocks of its recording."""

    def n_windows(self, window: int) -> int:
        return max(-(-2 * (self.stop - self.start) // window) - 1, 1)

    def spans(self, window: int) -> Iterator[tuple[int, int]]:
        """The steps between windows are uneven. Even ones could meet a steady hum at one phase only."""
        count, spare = self.n_windows(window), max(self.stop - self.start - window, 0)
        for number in range(count):
            shift = (self.turn * count + number) * _GOLDEN_RATIO % 1 - 0.5 if 0 < number < count - 1 else 0
            start = self.start + int((number + shift) * spare / max(count - 1, 1))
            yield start, min(start + window, self.stop)


class Example(NamedTuple):
    """A window to learn."""

    samples: np.ndarray
    block: Block
    group: Any
    """The user's group, or else a hash of the block's first window, by which it can be forgotten again."""


def find_recordings(pieces: Iterable[Piece]) -> list[Block]:
    """The recordings of a stream that begins with one."""
    starts, labels, groups, position = list[int](), list[Any](), list[Any](), 0
    for piece in pieces:
        starts += (position + piece.starts).tolist()
        labels += piece.labels
        groups += piece.groups
        position += piece.samples.shape[1]
    return list(map(Block, starts, [*starts[1:], position], labels, groups))


def divide(recordings: Sequence[Block], window: int) -> list[Block]:
    """The blocks of some recordings. Each is one, unless it is most of its class and has no group."""
    totals, blocks = Counter[Any](), []
    for start, stop, label, *_ in recordings:
        totals[label] += stop - start
    for start, stop, label, group, _ in recordings:
        size = stop - start
        is_most = group is None and size > _LARGEST_SHARE * totals[label]
        count = max(min(_BLOCKS, size // window), 1) if is_most else 1
        edges = [start + number * size // count for number in range(count + 1)]
        blocks += [Block(*span, label, group, turn) for turn, span in enumerate(pairwise(edges))]
    return blocks


def take_examples(pieces: Iterable[Piece], blocks: Sequence[Block], window: int) -> Iterator[Example]:
    """The windows of ``blocks``, from a second pass over the stream."""
    stream, held, end = iter(pieces), np.empty((0, 0)), 0
    for block in blocks:
        group = block.group
        for start, stop in block.spans(window):
            while end < stop:
                if (piece := next(stream, None)) is None:
                    raise ValueError("the data changed while it was read: it has fewer rows than at first")
                held = np.hstack([held[:, start - end :], piece.samples]) if start < end else piece.samples
                end += piece.samples.shape[1]
            first = end - held.shape[1]
            samples = np.array(held[:, start - first : stop - first], np.float64, order="C")
            if group is None:
                group = hashlib.blake2b(samples.tobytes(), digest_size=8).hexdigest()
            yield Example(samples, block, group)
