"""The rules that keep the rate without going blind, each as a seeded property that looks at both sides."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from twisard import NoveltyDetector, OpenSetClassifier, PoorFitWarning, load

seeded = pytest.mark.parametrize("seed", range(3))
pytestmark = pytest.mark.filterwarnings("ignore::twisard.ColumnsLeftOutWarning")


def rejected(model, X):
    return np.mean(~model.decide(X).accepted)


class World:
    """Six known classes and two unknown ones, with long tails."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.centres = self.random.normal(0, 2.5, (8, 10))

    def rows(self, size, classes=range(6)):
        y = self.random.choice(list(classes), size)
        return self.centres[y] + self.random.standard_t(6, (size, 10)), y

    def both_sides(self, model):
        return rejected(model, self.rows(3000)[0]), rejected(model, self.rows(1000, [6, 7])[0])


@pytest.mark.parametrize("copies", [3, 20, 90])
def test_families_of_any_size_do_as_well_as_when_the_model_is_told_them(copies):
    sides = []
    for world in map(World, range(3)):
        (X, y), drawn = world.rows(150), world.random.permutation(np.arange(150).repeat(copies))
        X = X[drawn] + world.random.normal(0, 0.05, (len(drawn), 10))
        sides.append(
            [world.both_sides(OpenSetClassifier().fit(X, y[drawn], groups)) for groups in (None, drawn)]
        )
    found, told = np.mean(sides, axis=0)
    assert found[0] < told[0] + 0.03 and found[1] > told[1] - 0.1


def test_the_modes_of_a_class_are_no_families():
    random = np.random.default_rng(0)
    modes = random.normal(0, 10, (14, 8))
    rows = modes[random.integers(12, size=6000)] + random.normal(size=(6000, 8))
    model = NoveltyDetector().fit(rows[:4000])
    assert model.summary()["calibrated_on"] == "rows" and rejected(model, rows[4000:]) < 0.07
    assert rejected(model, modes[12:]) == 1


@seeded
@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
@pytest.mark.parametrize("order", ["in time", "by a measurement", "by class", "by a category"])
def test_the_order_of_the_rows_hardly_moves_the_ranking(seed, kind, order):
    world = World(seed)
    X, y = world.rows(4000, range(8))
    X += 0.25 * lfilter([1], [1, -0.98], world.random.normal(size=X.shape), axis=0)
    X = pd.DataFrame(X).add_prefix("m").assign(site=world.random.choice(["east", "north", "west"], 4000))
    train = np.flatnonzero((y < 6) & (world.random.random(4000) < 0.6))
    key = {
        "in time": train,
        "by a measurement": X.m0[train],
        "by class": y[train],
        "by a category": X.site[train],
    }
    test = np.setdiff1d(np.arange(4000), train)
    ordered, shuffled = (
        roc_auc_score(y[test] < 6, kind().fit(X.iloc[rows], y[rows]).score_samples(X.iloc[test]))
        for rows in (train[np.argsort(key[order], kind="stable")], world.random.permutation(train))
    )
    assert ordered > max(shuffled - 0.02, 0.6)


@seeded
@pytest.mark.parametrize("how", ["in batches", "row by row", "through files"])
@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
def test_learning_what_was_rejected_does_not_wear_out_the_threshold(seed, how, kind, tmp_path):
    world = World(seed)
    model = kind().fit(*world.rows(900))
    before = world.both_sides(model)
    for _ in range(3):
        X, y = world.rows(2500)
        picked = np.flatnonzero(~model.decide(X).accepted)
        for rows in np.array_split(picked, len(picked) if how == "row by row" else 1):
            model.partial_fit(X[rows], y[rows])
        if how == "through files":
            model.save(tmp_path / "m")
            model = load(tmp_path / "m").refit()
    n_learned = model.class_counts_.sum() - 900
    assert model.summary()["rows_learned_as_rejected"] > 0.9 * n_learned
    lost, caught = world.both_sides(model)
    assert before[0] / 4 < lost < before[0] + 0.02 and caught > before[1] - 0.15


@seeded
@pytest.mark.parametrize("size", [1, 500])
def test_a_fair_stream_still_calibrates(seed, size):
    world = World(seed)
    model, (X, y) = OpenSetClassifier().fit(*world.rows(400)), world.rows(1000)
    for rows in np.split(np.arange(1000), 1000 // size):
        model.partial_fit(X[rows], y[rows])
    assert model.summary()["rows_learned_as_rejected"] <= 2
    assert 0.025 < world.both_sides(model)[0] < 0.08


@seeded
def test_a_new_kind_of_normal_row_calibrates_although_all_of_it_was_rejected(seed):
    random = np.random.default_rng(seed)
    old, new = random.normal(size=(3000, 5)), random.normal(25, 3, (3000, 5))
    model = NoveltyDetector().fit(old[:1000]).partial_fit(new[:1000])
    assert model.summary()["rows_learned_as_rejected"] == 0
    assert rejected(model, np.vstack([old[1000:], new[1000:]])) < 0.08


@seeded
@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
def test_groups_that_share_nothing_fall_back_to_a_calibration_that_can_reject(seed, kind):
    random = np.random.default_rng(seed)
    groups, y = np.arange(1200) % 6, np.arange(1200) // 600
    X = random.normal(size=(1200, 60)) * 0.01 + np.eye(60)[groups] * 50 + 0.2 * y[:, None]
    model = kind().fit(X, y, groups)
    assert rejected(model, X[:200] + random.normal(0, 3, (200, 60))) > 0.9
    assert rejected(model, random.normal(0, 60, (200, 60))) > 0.9


@seeded
@pytest.mark.parametrize("rate", [0.05, 0.01])
def test_rows_that_are_ruled_out_do_not_use_up_the_whole_rate(seed, rate):
    random = np.random.default_rng(seed)
    X = random.normal(size=(6000, 4))
    X[:3000:12, 0] = 10.0 ** random.uniform(3, 250, 250) * random.choice([-1, 1], 250)
    model = NoveltyDetector(rate).fit(X[:3000])
    assert rejected(model, X[3000:]) < 1.5 * rate
    assert rejected(model, X[3000:] + np.array([0, 7, 7, 0])) > 0.8


@pytest.mark.parametrize("seed", range(8))
def test_a_rate_finer_than_the_rows_still_rejects_noise(seed):
    world = World(seed)
    X, y = world.rows(500)
    X[:3] = world.random.uniform(X.min(axis=0), X.max(axis=0), (3, 10))  # Any table has a few wild rows.
    model = OpenSetClassifier(0.001).fit(X, y)
    assert rejected(model, world.rows(3000)[0]) < 0.01
    assert rejected(model, world.random.uniform(X.min(axis=0), X.max(axis=0), (500, 10))) > 0.6


@seeded
def test_loose_classes_do_not_take_the_whole_rate(seed):
    random = np.random.default_rng(seed)

    def rows(size):
        y = random.integers(4, size=size)
        return random.normal(size=(size, 8)) * np.where(y, 3, 0.5)[:, None] + 20 * np.eye(8)[y], y

    model, (X, y) = OpenSetClassifier().fit(*rows(3000)), rows(4000)
    assert rejected(model, X) < 0.07 and rejected(model, X[y == 0]) > 0.002
    assert rejected(model, X[y == 0] + 3 * np.eye(8)[7]) > 0.6


@seeded
def test_a_fit_tells_how_good_the_model_is(seed):
    world = World(seed)
    world.centres *= 0.45
    with warnings.catch_warnings(action="error", category=PoorFitWarning):
        model = OpenSetClassifier().fit(*world.rows(3000))
    said, (X, y) = model.summary(), world.rows(5000)
    assert said["held_out_accuracy"] == pytest.approx(np.mean(model.decide(X).nearest == y), abs=0.03)
    assert said["largest_class_share"] == pytest.approx(1 / 6, abs=0.04)
    assert said["expected_false_rejections"] == pytest.approx(rejected(model, X), abs=0.02)
    X, y = world.rows(3000)
    hidden = [
        rejected(OpenSetClassifier().fit(X[y != label], y[y != label]), X[y == label]) for label in range(6)
    ]
    assert said["expected_catch"] == pytest.approx(np.mean(hidden), abs=0.2)
    assert any(f"{said['held_out_accuracy']:.1%}" in note for note in said["notes"])


@seeded
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.95, 0.05), (0.1,) * 10])
def test_a_fit_warns_when_the_labels_are_noise(seed, shares):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(1000, 5)), random.choice(len(shares), 1000, p=shares)
    with pytest.warns(PoorFitWarning, match="no better than chance"):
        OpenSetClassifier().fit(X, y)
    with warnings.catch_warnings(action="error", category=PoorFitWarning):
        OpenSetClassifier().fit(X + 3 * np.eye(10)[y, :5], y)


@seeded
def test_a_rate_for_each_class_does_not_open_up_a_tight_one(seed):
    """Each fault begins near the healthy rows, which a low threshold would only get called healthy."""
    random = np.random.default_rng(seed)
    y = np.arange(3000) % 3
    onset = np.where(random.random(3000) < 0.1, 0, 12)
    X = (
        random.normal(size=(3000, 12))
        * np.where(y, 2, 0.5)[:, None]
        * np.where(y & (onset == 0), 0.6, 1)[:, None]
    )
    X += (onset * (y > 0))[:, None] * np.eye(12)[y]
    with warnings.catch_warnings(action="ignore"):
        model = OpenSetClassifier(class_rates="each").fit(X, y)
        healthy = random.normal(0, 0.5, (3000, 12))
        assert np.mean(model.predict(healthy) != 0) < 0.07
        assert np.mean(model.predict(healthy + 5 * np.eye(12)[9]) == 0) < 0.2
