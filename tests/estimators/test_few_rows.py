"""A model with too few rows for its rate still turns strangers away, and says what its threshold rests on."""

import numpy as np
import pytest
from scipy.stats import norm

from twisard import NoveltyDetector, OpenSetClassifier, load
from twisard.model.calibration.p_values import ReferenceScores


@pytest.mark.parametrize(
    ("n_people", "n_each", "rests_on"),
    [
        (30, 1, "strangers"),
        (5, 1, "strangers"),
        (3, 1, "strangers"),
        (2, 1, "strangers"),
        (4, 2, "fitted tail"),
        (1, 10, "fitted tail"),
        (1, 5, "fitted tail"),
        (4, 6, "ranks"),
    ],
)
def test_faces(n_people, n_each, rests_on, tmp_path):
    lost, caught = [], []
    for seed in range(6):
        random = np.random.default_rng(seed)
        people, strangers = random.normal(size=(n_people, 128)), random.normal(size=(200, 128))
        y = np.arange(n_people).repeat(n_each)
        model = (OpenSetClassifier if n_people > 1 else NoveltyDetector)()
        model.fit(people[y] + random.normal(0, 0.4, (len(y), 128)), y).save(tmp_path / "model")
        again = people[random.integers(n_people, size=200)] + random.normal(0, 0.4, (200, 128))
        lost.append(np.mean(~model.decide(again).accepted))
        caught.append(np.mean(~model.decide(strangers).accepted))
        shipped = load(tmp_path / "model", state=False)
        assert np.array_equal(shipped.decide(strangers).p_value, model.decide(strangers).p_value)
        assert shipped.summary()["threshold_rests_on"] == rests_on
    assert np.mean(lost) < 0.25 if n_people < 4 and n_each == 1 else np.mean(lost) < 0.1
    assert np.mean(caught) > 0.7


def test_a_rate_finer_than_the_rows_still_rejects():
    random = np.random.default_rng(0)
    y = random.integers(3, size=5600)
    X = 6 * np.eye(12)[y] + random.normal(size=(5600, 12))
    model = OpenSetClassifier(0.001).fit(X[:600], y[:600])
    assert np.mean(model.predict(X[600:]) == -1) < 0.005
    assert np.mean(model.predict(random.uniform(X.min(0), X.max(0), (300, 12))) == -1) > 0.7
    assert model.summary()["threshold_rests_on"] == "fitted tail"
    assert model.set_params(false_reject_rate=0).summary()["threshold_rests_on"] == "outer bound"


@pytest.mark.parametrize(("n_scores", "rate"), [(5, 0.05), (10, 0.05), (10, 0.01), (200, 0.001)])
def test_the_fitted_tail_keeps_the_rate_for_normal_scores(n_scores, rate):
    random = np.random.default_rng(0)
    references = (
        ReferenceScores.of(scores, np.ones(n_scores)) for scores in random.normal(size=(600, n_scores))
    )
    thresholds = [reference.with_tail(0.05, -np.inf).least_accepted(rate) for reference in references]
    assert 0.3 * rate < norm.cdf(thresholds).mean() < 1.3 * rate
