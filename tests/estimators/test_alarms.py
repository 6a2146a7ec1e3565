"""Class rates, false discoveries and recalibration, by simulation."""

import copy

import numpy as np
import pytest

import twisard
from twisard import ClassRateWarning, NoveltyDetector, OpenSetClassifier
from twisard.estimators.ram_model import fitted_model
from twisard.evaluation import evaluate
from twisard.model.alarms import known_scores
from twisard.storage.container import read_model


def draw(size, seed, shift=0.0):
    """Class 0 is tight, and 1 is so loose that many of its rows are nearest to another class."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=size)
    return random.normal(size=(size, 4)) * np.array([0.5, 2, 1])[y, None] + 4 * np.eye(4)[y] + shift, y


def strangers(size, seed):
    return np.random.default_rng(seed).normal(size=(size, 4)) + np.array([0, 0, 0, 12])


def rejected_by_class(model, X, y):
    return np.bincount(y, ~model.decide(X).accepted) / np.bincount(y)


@pytest.fixture(scope="module")
def models():
    return [OpenSetClassifier().fit(*draw(3000, seed)) for seed in range(6)]


@pytest.fixture
def model(models):
    return copy.deepcopy(models[0])


def test_classes_are_held_to_their_rates_with_no_refit(models):
    X, y = draw(9000, 99)
    plain, each, one = (
        np.mean([rejected_by_class(copy.copy(m).set_params(class_rates=rates), X, y) for m in models], axis=0)
        for rates in (None, "each", {1: 0.02})
    )
    assert plain[1] > 0.08 and np.all((each > 0.03) & (each < 0.062))
    assert 0.01 < one[1] < 0.026 and np.all(one <= plain)


@pytest.mark.parametrize(("size", "max_size"), [(600, None), (6000, "24KiB")])
def test_classes_with_few_scores_expect_what_new_rows_get(size, max_size):
    random = np.random.default_rng(0)
    y = np.arange(size + 9000) % 30
    X = random.normal(size=(len(y), 8)) + 3 * random.normal(size=(30, 8))[y]
    model = OpenSetClassifier(max_size=max_size).fit(X[:size], y[:size])
    expected = [each["expected"] for each in model.class_rates_.values()]
    assert np.mean(expected) == pytest.approx(rejected_by_class(model, X[size:], y[size:]).mean(), abs=0.02)


def test_class_rates_are_saved_and_said(model, tmp_path):
    X = draw(2000, 99)[0]
    model.set_params(class_rates={np.int64(1): 0.02}).save(tmp_path / "m")
    loaded = twisard.load(tmp_path / "m", state=False)
    assert loaded.class_rates == {1: 0.02} and np.array_equal(loaded.predict(X), model.predict(X))
    assert loaded.summary()["class_rates"]["1"]["expected"] <= 0.02
    with pytest.warns(ClassRateWarning, match="gets about"):
        assert model.set_params(class_rates={0: 1e-5}).class_rates_[0]["expected"] > 1e-3
    with pytest.warns(ClassRateWarning, match="no such class"):
        model.set_params(class_rates={"1": 0.1}).predict(X)
    for wrong in ("all", {0: 5}, [0.1]):
        with pytest.raises(ValueError, match="class_rates"):
            model.set_params(class_rates=wrong).predict(X)


def test_evaluate_measures_each_class_at_its_own_rate():
    X, y = draw(2400, 0)
    classes = evaluate(X, np.array(list("abc"))[y], class_rates={"a": 0.3}).by_class
    assert classes["own_rate"][0] == 0.3 and classes["rejected"][0] == pytest.approx(0.3, abs=0.08)


def test_alarms_keep_the_false_discovery_rate_and_the_share_is_covered(models):
    false, found, covered = [], [], []
    for seed in range(48):
        model, batch = models[seed % 6], np.vstack([draw(900, 100 + seed)[0], strangers(100, seed)])
        alarms, share = model.alarms(batch, 0.1), model.unknown_share(batch)
        false.append(alarms[:900].sum() / max(alarms.sum(), 1))
        found.append(alarms[900:].mean())
        covered.append(share.low <= 0.1 <= share.high < share.low + 0.15)
    assert np.mean(false) <= 0.11 and np.mean(found) > 0.9 and np.mean(covered) >= 0.95


def test_one_ruled_out_row_in_a_large_batch_is_no_discovery(model):
    batch = np.vstack([draw(5000, 99)[0], [[1e6] * 4]])
    assert model.decide(batch).p_value[-1] == 0 and not model.alarms(batch).any()
    assert model.alarms(batch[-1:]).all()
    with pytest.raises(ValueError, match="false_discovery_rate"):
        model.alarms(batch, 10)


def test_a_large_model_has_further_scores_that_are_fair():
    model = OpenSetClassifier().fit(*draw(70_000, 0))
    known = known_scores(fitted_model(model))
    assert known.n_effective > 11_000
    p_values = known.p_values(model.score_samples(draw(40_000, 1)[0]))
    assert np.mean(p_values <= 0.05) == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize(("labelled", "learn"), [(True, True), (False, True), (True, False)])
def test_recalibration_restores_the_rate(model, labelled, learn, tmp_path):
    (X, y), later = draw(1000, 50, shift=1.2), draw(5000, 51, shift=1.2)[0]
    assert np.mean(model.predict(later) == -1) > 0.1
    model.recalibrate(X, y if labelled else None, learn=learn).save(tmp_path / "m")
    assert model.class_counts_.sum() == pytest.approx(3000 + (1000 if labelled else 875) * learn, abs=1)
    loaded = twisard.load(tmp_path / "m")
    assert 0.03 < np.mean(loaded.predict(later) == -1) < 0.07
    assert np.mean(loaded.predict(strangers(200, 0)) == -1) > 0.9
    assert not twisard.Monitor(loaded).update(later).drifted


@pytest.mark.parametrize("learn", [True, False])
def test_a_recalibration_lasts_through_changes_and_their_undoing(model, learn, tmp_path):
    (X, y), later, more = draw(600, 50, shift=1.2), draw(4000, 51, shift=1.2)[0], draw(40, 52)
    p_values = model.recalibrate(X, y, learn=learn).decide(later).p_value
    other = model.blank().partial_fit(*more)
    for change, undo in [
        (lambda m: m.partial_fit(strangers(9, 0), [-7] * 9, classes=[-7]), lambda m: m.forget_class(-7)),
        (lambda m: m.partial_fit(*more), lambda m: m.forget(*more)),
        (lambda m: m.merge(other), lambda m: m.forget(*more)),
        (lambda m: m.set_params(max_size="64KiB"), lambda m: m.set_params(max_size=None)),
    ]:
        change(model).save(tmp_path / "m")
        model = twisard.load(tmp_path / "m")
        assert model.summary()["recalibrated"] and 0.025 < np.mean(~model.decide(later).accepted) < 0.075
        undo(model).save(tmp_path / "m")  # Saving refreshes the threshold, however few rows have changed.
        assert np.array_equal(model.decide(later).p_value, p_values)
    assert model.refit().summary()["recalibrated"] and 0.025 < np.mean(model.predict(later) == -1) < 0.075
    assert model.recalibrate(X, y).class_counts_.sum() == 3600
    assert not model.fit(*draw(300, 0)).summary()["recalibrated"]


def test_forgetting_the_recent_rows_leaves_none_of_them_and_says_that_it_ends_the_recalibration(
    model, tmp_path
):
    (X, y), before = draw(600, 50, shift=1.2), model.decide(draw(500, 1)[0]).p_value
    model.recalibrate(X, y)
    with pytest.warns(UserWarning, match="ends the recalibration"):
        model.forget(X, y)
    assert np.array_equal(model.decide(draw(500, 1)[0]).p_value, before)
    model.save(tmp_path / "m")
    assert not any(name.startswith("recent") for name in read_model(tmp_path / "m.state").arrays)


def test_a_large_model_holds_out_the_recent_rows_that_its_sample_lacks():
    model, (X, y) = OpenSetClassifier().fit(*draw(100_000, 0)), draw(1000, 50, shift=2.0)
    model.recalibrate(X, y).partial_fit(*draw(5, 1))
    assert model.summary()["calibration_rows"] == 1000
    assert 0.03 < np.mean(model.predict(draw(5000, 51, shift=2.0)[0]) == -1) < 0.07


def test_unknown_rows_in_a_sample_without_labels_are_not_learned(model):
    model.recalibrate(np.vstack([draw(970, 50)[0], strangers(30, 1)]))
    assert np.mean(model.predict(strangers(300, 2)) == -1) > 0.7
    assert model.matching(strangers(30, 1)).max() < 1


@pytest.mark.parametrize("n_learned", [1000, 400])
def test_without_its_state_a_model_refuses_its_training_rows(model, n_learned, tmp_path):
    model.save(tmp_path / "m")
    rows = np.vstack([draw(3000, 0)[0][:n_learned], draw(1000 - n_learned, 50)[0]])
    with pytest.raises(ValueError, match="as its training rows do"):
        twisard.load(tmp_path / "m", state=False).recalibrate(rows, learn=False)


def test_a_refused_recalibration_changes_nothing(model, tmp_path):
    X, y = draw(300, 50)
    before = model.decide(X).p_value
    for rows, words in [((X, y + 1), "labelled 3"), ((X[:5],), "at least 20"), ((X, y, y), "without groups")]:
        with pytest.raises(ValueError, match=words):
            model.recalibrate(*rows)
    with pytest.raises(ValueError, match="held out, got 0"):
        model.recalibrate(draw(3000, 0)[0], learn=False)
    assert np.array_equal(model.decide(X).p_value, before)
    model.save(tmp_path / "m")
    shipped = twisard.load(tmp_path / "m", state=False)
    with pytest.raises(ValueError, match="learn=False"):
        shipped.recalibrate(X)
    assert shipped.recalibrate(X, learn=False).summary()["calibration_rows"] == 300


@pytest.mark.parametrize("kind", ["plain", "groups", "discrete"])
def test_a_detector_is_recalibrated(kind):
    random = np.random.default_rng(0)
    old, recent, later = random.normal(size=(3, 1500, 3)) + np.array([0, 1.5, 1.5])[:, None, None]
    if kind == "discrete":
        old, recent, later = (random.integers(top, size=(1500, 3)) for top in (3, 4, 4))
    groups = np.arange(1500) % 30 if kind == "groups" else None
    detector = NoveltyDetector().fit(old, groups=groups)
    assert np.mean(detector.predict(later) == -1) > 0.2
    assert np.mean(detector.recalibrate(recent, groups=groups).predict(later) == -1) < 0.07
    assert detector.alarms(np.vstack([later[:200], later[:30] + 50]))[200:].all()
