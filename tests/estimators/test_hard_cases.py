"""The default models on few, lopsided and messy rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from benchmarks.ablation import with_recipe
from benchmarks.datasets import load
from twisard import NoveltyDetector, OpenSetClassifier
from twisard import load as load_model
from twisard.estimators.ram_model import require_state
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.score.penalties import Penalties

BOTH = [OpenSetClassifier, NoveltyDetector]


def rejected(model, rows):
    return np.mean(model.predict(rows) == -1)


def clusters(random, centres, n_each, noise=1.0):
    labels = np.repeat(np.arange(len(centres)), n_each)
    return centres[labels] + random.normal(0, noise, (len(labels), centres.shape[1])), labels


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("width", [7, 100])
@pytest.mark.parametrize(("usual", "changed"), [(0, 1), (1e6, 1e6 + 1), (0.1, 0.2), ("ok", "fault")])
def test_a_change_in_a_column_that_never_varied_is_unknown(kind, width, usual, changed):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, width))).add_prefix("x")
    model = kind().fit(X[:500].assign(flag=usual), X["x0"][:500] > 0)
    assert np.mean(model.decide(X[500:].assign(flag=usual)).accepted) > 0.9
    assert not model.decide(X[500:].assign(flag=changed)).accepted.any()


@pytest.mark.parametrize("kind", BOTH)
def test_rounding_and_gaps_change_no_constant(kind):
    X = np.c_[np.random.default_rng(0).normal(size=(1000, 7)), np.full(1000, 0.1)]
    model = kind().fit(X[:500], (X[:500, 0] > 0) * 1)
    assert rejected(model, X[500:].astype(np.float32)) < 0.1
    assert rejected(model, np.c_[X[500:, :7], np.full(500, np.nan)]) < 0.1


@pytest.mark.parametrize("kind", BOTH)
def test_sparse_rows_keep_the_rate_and_a_row_of_zeros_is_unknown(kind):
    random, topics = np.random.default_rng(0), np.arange(1600) % 4
    shares = 1 / np.arange(1, 101) ** 1.5
    X = np.zeros((1600, 400))
    for row, topic in zip(X, topics, strict=True):
        row[100 * topic + random.choice(100, 4, replace=False, p=shares / shares.sum())] = 0.5
    model = kind().fit(X[:600], topics[:600])
    assert rejected(model, X[600:]) < 0.09
    assert rejected(model, np.zeros((1, 400))) == 1


def test_categories_that_mean_nothing_cost_few_unknown_rows():
    random = np.random.default_rng(0)
    X, y = clusters(random, random.normal(0, 1.6, (8, 10)), 500)
    train, clean = (np.arange(len(X)) % 2 == 0) & (y < 5), pd.DataFrame(X).add_prefix("x")
    messy = clean.assign(**{f"noise{n}": random.choice(list("abcde"), len(X)) for n in range(10)})
    caught = [
        rejected(OpenSetClassifier().fit(rows[train], y[train]), rows[y >= 5]) for rows in (clean, messy)
    ]
    assert caught[0] > 0.6 and caught[1] > caught[0] - 0.07


def test_a_new_category_does_not_outvote_the_numbers():
    X, y = clusters(np.random.default_rng(0), np.array([[0.0, 0, 0], [10, 10, 10]]), 100)
    frame = pd.DataFrame(X, columns=list("abc")).assign(colour=np.where(y, "red", "blue"))
    model = OpenSetClassifier().fit(frame, y)
    answer = model.recognize(frame.assign(colour=[f"new {n}" for n in range(200)]))
    assert (answer.label == -1).all() and np.mean(answer.nearest == y) > 0.97


@pytest.mark.parametrize("n_examples", [1, 3, 10])
def test_few_examples_in_many_columns_do_nearly_as_well_as_the_best_rule(n_examples):
    """With spherical normal noise, that is the nearest mean."""
    random = np.random.default_rng(0)
    centres = random.normal(0, 0.6, (30, 200))
    (X, y), (new, truth) = clusters(random, centres, n_examples), clusters(random, centres, 50)
    by_means = np.mean(cdist(new, X.reshape(30, n_examples, -1).mean(axis=1)).argmin(axis=1) == truth)
    assert np.mean(OpenSetClassifier().fit(X, y).recognize(new).nearest == truth) > by_means - 0.03


def test_classes_learned_far_outside_the_first_range_are_told_apart():
    random = np.random.default_rng(0)
    centres = random.normal(0, 3, (6, 6)) + np.repeat([0, 40], 3)[:, None]
    (X, y), (new, truth) = clusters(random, centres, 200), clusters(random, centres, 200)
    model = OpenSetClassifier().fit(X[y < 3], y[y < 3]).partial_fit(X[y >= 3], y[y >= 3])
    assert np.bincount(truth, model.predict(new) == truth).min() > 0.75 * 200


def test_more_classes_than_landmarks_are_named_and_saved(tmp_path):
    random = np.random.default_rng(0)
    centres = random.normal(0, 6, (1300, 12))
    (X, y), (new, truth) = clusters(random, centres[:1100], 8), clusters(random, centres, 2)
    OpenSetClassifier().fit(X, y).save(tmp_path / "m")
    answers = load_model(tmp_path / "m", state=False).predict(new)
    assert np.mean((answers == truth)[truth < 1100]) > 0.9
    assert np.mean(answers[truth >= 1100] == -1) > 0.9


def test_the_detector_sees_a_value_in_a_stretch_that_its_column_never_used():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(3000, 4)), random.choice([0, 10, 20, 30, 40, 50], 3000)]
    X[2000:, -1] += 3
    blind, seeing = (
        roc_auc_score(np.arange(2000) < 1000, kind().fit(X[:1000]).score_samples(X[1000:]))
        for kind in (with_recipe(NoveltyDetector, marginal_weight=0.0), NoveltyDetector)
    )
    assert seeing > max(blind + 0.15, 0.8)


def test_a_few_non_targeted_rows_change_no_penalty_of_one_class():
    X = np.random.default_rng(0).normal(size=(42, 3))
    state = require_state(OpenSetClassifier().fit(X, ["fine"] * 40 + ["unknown"] * 2), "test")
    rows = CalibrationRows.of(state)
    # Units are numbered among all the rows, so those of the targeted rows can pass their count.
    spread = rows._replace(units=rows.units * 1000)
    assert (Penalties.fit(spread, state, False)[1] == Penalties.fit(rows, state, False)[1]).all()


def test_a_new_species_of_penguin_is_caught(data_dir):
    data = load("everyday/penguins", data_dir)
    new, kept_back = np.char.startswith(data.y, "Chinstrap"), np.arange(len(data.y)) % 4 == 0
    model = OpenSetClassifier().fit(data.X[~new & ~kept_back], data.y[~new & ~kept_back])
    assert np.mean(model.predict(data.X[~new & kept_back]) == "unknown") < 0.12
    assert np.mean(model.predict(data.X[new]) == "unknown") > 0.85


def test_a_class_of_eight_rows_is_named_more_often_than_not(data_dir):
    data, shares = load("pendigits", data_dir), []
    X, y = data.X[:2500], data.y[:2500]
    for rare in range(10):
        kept = (y != rare) | (np.cumsum(y == rare) <= 8)
        answers = OpenSetClassifier().fit(X[kept], y[kept]).predict(data.X[2500:7000])
        shares.append(np.mean(answers[data.y[2500:7000] == rare] == rare))
    assert np.mean(shares) > 0.55


def test_larger_new_classes_cost_the_old_no_more_than_they_cost_centroids(data_dir):
    data, random = load("clinc150_minilm", data_dir), np.random.default_rng(0)
    X, y, classes = data.X.to_numpy(), data.y, random.permutation(np.unique(data.y[:15_000]))[:25]
    picks = [np.flatnonzero(y == label)[: 10 if n < 15 else 40] for n, label in enumerate(classes)]
    first, later = np.concatenate(picks[:15]), np.concatenate(picks[15:])
    old = 15_000 + np.flatnonzero(np.isin(y[15_000:], classes[:15]))
    model = OpenSetClassifier().fit(X[first], y[first]).partial_fit(X[later], y[later])
    means = np.stack([X[pick].mean(axis=0) for pick in picks])
    cosines = X[old] @ means.T / np.linalg.norm(means, axis=1)
    by_centroid = np.mean(classes[cosines.argmax(axis=1)] == y[old])
    assert np.mean(model.recognize(X[old]).nearest == y[old]) >= by_centroid - 0.02


def test_rounding_in_an_embedders_unused_direction_does_not_blind_a_small_class():
    random = np.random.default_rng(0)
    vectors = np.column_stack(
        [random.normal(size=(228, 30)) + np.arange(228)[:, None] // 128 * 3, np.zeros(228)]
    )
    vectors[5, -1] = 6e-8
    texts = np.arange(228).astype(str).tolist()
    model = OpenSetClassifier(
        text=[0], embedder=lambda given: vectors[[int(each) if each.isdecimal() else 0 for each in given]]
    )
    accepted = model.fit(texts[:28], ["a"] * 28).decide(texts[28:]).accepted
    assert accepted[:100].mean() > 0.85 and accepted[100:].mean() < 0.05
