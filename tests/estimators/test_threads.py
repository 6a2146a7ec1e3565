"""Using a model while another thread changes it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from twisard import OpenSetClassifier, TWiSARD, WiSARD
from twisard.model.default.scorer import PValueScorer

X, y = make_blobs(2000, 5, centers=40, random_state=0)


def test_an_update_during_calibration_leaves_no_stale_calibration(monkeypatch):
    model = OpenSetClassifier().fit(X[y < 3], y[y < 3]).partial_fit(X[y == 3], y[y == 3])
    expected = model.blank().partial_fit(X[y < 5], y[y < 5]).decide(X).p_value
    calibrate, learner = (
        PValueScorer.calibrate,
        threading.Thread(target=model.partial_fit, args=(X[y == 4], y[y == 4])),
    )

    def calibrate_while_learning(*arguments, **keywords):
        calibration = calibrate(*arguments, **keywords)
        learner.start()
        learner.join(0.3)
        return calibration

    with monkeypatch.context() as patch:
        patch.setattr(PValueScorer, "calibrate", calibrate_while_learning)
        assert set(model.predict(X)) == {-1, 0, 1, 2, 3}
    learner.join()
    assert np.array_equal(model.decide(X).p_value, expected)


@pytest.mark.parametrize("kind", [WiSARD, TWiSARD, OpenSetClassifier])
def test_readers_and_writers_at_once_lose_nothing(kind):
    model = kind().fit_encoding(X, y).partial_fit(X[y < 2], y[y < 2])

    def work(label):
        model.partial_fit(X[y == label], y[y == label])
        return label % 4 or np.mean(model.predict(X[y == label]) == label) > 0.5

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(2, 40)))
    assert np.array_equal(model.matching(X), model.blank().partial_fit(X, y).matching(X))


def test_two_models_can_merge_each_other_at_once():
    first = WiSARD().fit(X, y)
    second = first.blank().merge(first)
    with ThreadPoolExecutor(2) as pool:
        for job in [pool.submit(a.merge, b) for a, b in [(first, second), (second, first)] * 4]:
            job.result(timeout=60)
    assert min(first.class_counts_.sum(), second.class_counts_.sum()) >= 5 * len(X)


def test_too_many_classes_for_the_rams_are_refused_before_any_is_counted(monkeypatch):
    monkeypatch.setattr("twisard.model.state.ModelState.count", None)
    with pytest.raises(ValueError, match="classes times n_rams"):
        TWiSARD(n_rams=60_000, address_bits=2).fit(X, np.arange(2000))
