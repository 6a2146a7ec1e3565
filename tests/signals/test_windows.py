"""Cutting a stream whose samples are their own positions."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from twisard.signals.windows import Cutter, Piece, divide, find_recordings, take_examples

LENGTHS = st.lists(st.integers(1, 70), min_size=1, max_size=6)


def pieces(lengths, step):
    """Recordings of these lengths, with labels that take turns, in pieces of ``step`` samples."""
    starts = np.cumsum([0, *lengths])
    for first in range(0, starts[-1], step):
        own = np.flatnonzero((first <= starts[:-1]) & (starts[:-1] < first + step))
        samples = np.arange(first, min(first + step, starts[-1]))[None]
        yield Piece(samples, starts[own] - first, (own % 2).tolist(), [None] * len(own))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(LENGTHS, st.integers(4, 20), st.integers(1, 90))
def test_each_sample_is_answered_by_a_window_of_its_own_recording(lengths, window, step):
    expected = []
    for start, stop in pairwise(np.cumsum([0, *lengths])):
        for first in range(start, stop, window):
            end = min(first + window, stop)
            seen = range(max(end - window, start), end) if 2 * (stop - start) >= window else ()
            expected.append((list(seen), end - first))
    cuts = Cutter(window, 1).cut_all(pieces(lengths, step))
    assert [(seen[0].tolist(), count) for cut in cuts for seen, count in zip(*cut, strict=True)] == expected


@settings(max_examples=150, derandomize=True, deadline=None)
@given(LENGTHS, st.integers(4, 20), st.integers(1, 90))
def test_windows_to_learn_cover_the_stream_and_overlap_only_within_a_group(lengths, window, step):
    blocks = divide(find_recordings(pieces(lengths, step)), window)
    recording, groups = np.repeat(np.arange(len(lengths)), lengths), {}
    examples = list(take_examples(pieces(lengths, step), blocks, window))
    for samples, block, group in examples:
        seen = samples[0].astype(int)
        assert (np.diff(seen) == 1).all() and len(seen) == min(window, lengths[recording[seen[0]]])
        assert len(set(recording[seen])) == 1 and block.label == recording[seen[0]] % 2
        assert all(groups.setdefault(position, group) == group for position in seen)
    assert len(groups) == sum(lengths) and len(examples) == sum(each.n_windows(window) for each in blocks)


def test_only_a_recording_that_is_most_of_its_class_is_divided():
    blocks = divide(find_recordings(pieces([1000, 500, 50, 500], 300)), 20)
    assert [block.stop - block.start for block in blocks] == [200] * 5 + [500, 50, 500]
