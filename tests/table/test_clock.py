import numpy as np
import pytest

from twisard.table.clock import Clock, last_time

START, N = 1.7e9, 6000
EVEN = np.arange(N) * 0.01
RANDOM = np.random.default_rng(0)
LOGS = {
    "even": EVEN,
    "jitter": EVEN + RANDOM.uniform(-0.004, 0.004, N),
    "coarse": np.floor(EVEN + 0.37),
    "bursts": np.arange(N) // 10 * 0.1 + np.arange(N) % 10 * 1e-5,
    "missing": np.where((RANDOM.random(N) < 0.3) | (abs(np.arange(N) - 900) < 200), np.nan, EVEN),
    "at random": RANDOM.exponential(0.01, N).cumsum(),
}


def with_breaks(seconds):
    """A pause of an hour, and later a clock that is set back."""
    rows = np.flatnonzero(np.isfinite(seconds))[[1500, 3000]]
    return START + seconds + 3600 * (np.arange(N) >= rows[0]) - 60 * (np.arange(N) >= rows[1]), rows.tolist()


@pytest.mark.parametrize("name", LOGS)
def test_the_period_and_the_breaks_are_found(name):
    seconds, rows = with_breaks(LOGS[name])
    clock = Clock.fit(seconds)
    assert clock.period == pytest.approx(0.01, rel=0.04)
    assert np.flatnonzero(clock.breaks(seconds)).tolist() == rows


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_chunks_have_the_same_breaks(size):
    seconds, rows = with_breaks(LOGS["missing"])
    clock, before, found = Clock.fit(seconds), (np.nan, 0), []
    for chunk in np.split(seconds, range(size, N, size)):
        found += clock.breaks(chunk, *before).tolist()
        before = last_time(chunk, *before)
    assert np.flatnonzero(found).tolist() == rows


def test_a_few_lost_rows_are_no_break_and_short_recordings_are():
    seconds = np.delete(EVEN, [50, 51, 52])
    assert not Clock.fit(seconds).breaks(seconds).any()
    seconds = EVEN + np.arange(N) // 30 * 60
    assert np.flatnonzero(Clock.fit(seconds).breaks(seconds)).tolist() == list(range(30, N, 30))


@pytest.mark.parametrize("seconds", [[], [5.0], [5.0, 5.0], [np.nan, np.nan], [3.0, 2.0, 1.0]])
def test_times_that_never_advance_have_no_period(seconds):
    clock = Clock.fit(np.array(seconds))
    assert np.isnan(clock.period)
    assert clock.breaks(np.array([1.0, 1e9, 0.0])).tolist() == [False, False, True]
