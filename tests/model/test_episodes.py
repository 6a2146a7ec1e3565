"""The limits of events, and the persistence of scores, against simulations."""

import numpy as np
import pytest
from scipy.special import ndtr

from benchmarks.events import series
from twisard.model.calibration.persistence import Persistence, measure_persistence
from twisard.model.episodes.rule import FREE_BITS, MOST_GAIN, gains_of
from twisard.model.episodes.run_length import limit_for

GAINS = np.arange(-FREE_BITS, MOST_GAIN + 1)
TAILS = 0.5 ** (GAINS[1:] + FREE_BITS)


def normal_scores(persistence, n_rows, n_runs=1):
    random, (share, rows) = np.random.default_rng(0), persistence
    slow = series(random, n_rows, np.exp(-1 / rows), n_runs)
    return np.sqrt(share) * slow + np.sqrt(1 - share) * random.normal(size=slow.shape)


def test_a_gain_is_the_whole_bits_of_a_p_value():
    p_values = np.array([1, 0.51, 0.5, 1 / 32, 0.016, 1 / 64, 1e-4, 1e-9, 0, 0])
    assert gains_of(p_values, np.arange(10) == 9).tolist() == [-5, -5, -4, 0, 0, 1, 8, 10, 10, 1]


@pytest.mark.parametrize("persistence", [(0, 1), (1, 2), (0.6, 5), (1, 20), (0.3, 50)])
def test_the_limit_gives_the_run_length(persistence):
    limit = limit_for(1000, tuple(GAINS), tuple(TAILS), Persistence(*persistence), 1)
    p_values = ndtr(normal_scores(persistence, 10_000, 150))
    sums = gains_of(p_values, False).cumsum(axis=0)
    cusums = sums - np.minimum(np.minimum.accumulate(sums), 0)

    def run_length(limit):
        reached = cusums >= limit
        return (
            np.where(reached.any(axis=0), reached.argmax(axis=0), len(sums)).sum() / reached.any(axis=0).sum()
        )

    assert run_length(limit) > 800 and run_length(int(0.7 * limit)) < 1000


def test_the_limit_rises_up_to_the_longest_run():
    limits = [limit_for(10.0**power, tuple(GAINS), tuple(TAILS), Persistence(), 1) for power in (4, 8, 12)]
    assert limits[0] < limits[1] < limits[2] < 40 and abs(np.diff(limits, 2)[0]) <= 2


@pytest.mark.parametrize("persistence", [(1, 2), (0.5, 10), (0.9, 40)])
def test_persistence_is_measured_from_a_shuffled_sample(persistence):
    scores = normal_scores(persistence, 40_000)[:, 0]
    places = np.random.default_rng(1).permutation(len(scores))[:10_000]
    found = measure_persistence(scores[places], 0 * places, places, False)
    assert found.share == pytest.approx(persistence[0], abs=0.15)
    assert found.rows == pytest.approx(persistence[1], rel=0.4)


def test_independent_rows_have_none_though_their_classes_differ():
    places = np.arange(3000)
    scores = normal_scores((0, 1), 3000)[:, 0] + places // 1000
    assert measure_persistence(scores, places // 1000, places, False) is None
    assert measure_persistence(scores, 0 * places, 0 * places - 1, True) is None
