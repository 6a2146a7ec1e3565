"""The layer, the forest and the detector's terms, against NumPy, scikit-learn and known probabilities."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NearestCentroid

from twisard import NoveltyDetector, OpenSetClassifier
from twisard.estimators.ram_model import fitted_model
from twisard.model.score.forest import Forest
from twisard.model.score.layer import N_TERMS, VOTES, Layer


def rejected(model, X):
    return np.mean(~model.decide(X).accepted)


def test_the_layer_gives_the_equation_of_the_manual():
    random = np.random.default_rng(0)
    terms, layer = (
        random.normal(size=(200, N_TERMS, 8)),
        Layer(random.random(4), random.normal(size=7), random.random(4), 0.3),
    )
    evidence = layer.weigh(terms, 0, probabilities=(found := np.empty((200, 7))))
    probabilities = softmax((layer.logit_weights @ terms[:, :, :7] + layer.class_biases) * np.log(2), axis=1)
    np.testing.assert_allclose(found, probabilities, rtol=1e-4)
    best = probabilities.argmax(axis=1)
    totals = (layer.score_weights @ terms[:, :, :7] + 0.3 * np.log2(probabilities))[np.arange(200), best]
    assert (evidence.nearest == best).all()
    np.testing.assert_allclose(evidence.total, totals, atol=0.003)


def two_columns_decide(size, seed):
    X = np.random.default_rng(seed).normal(size=(size, 40))
    return X, (X[:, 7] > 0.5) + 2 * (np.abs(X[:, 23]) > 1)


def test_the_trees_vote_as_a_plain_walk_does_and_name_as_well_as_a_forest():
    (X, y), (new, truth) = two_columns_decide(2500, 0), two_columns_decide(1000, 1)
    model = OpenSetClassifier().fit(X, y)
    fitted = fitted_model(model)
    forest, features = (
        fitted.calibration.classifier.forest,
        fitted.state.plan.encoder.encode(new[:50]).features,
    )
    expected, found = np.zeros((50, 5)), np.zeros((50, N_TERMS, 5))
    for row, node in np.ndindex(50, len(forest.roots)):
        node = forest.roots[node]
        while forest.children[node]:
            node += forest.children[node] + (features[row, forest.channels[node]] > forest.values[node])
        expected[row, forest.channels[node]] += forest.values[node] / len(forest.roots)
    forest.vote(features, found, VOTES)
    np.testing.assert_allclose(found[:, VOTES], expected, atol=1e-6)
    theirs = RandomForestClassifier(random_state=0).fit(X, y).score(new, truth)
    assert np.mean(model.decide(new).nearest == truth) > theirs - 0.02
    assert rejected(model, new) < 0.075 and rejected(model, new + 6 * (np.arange(40) % 3 == 0)) > 0.9


@pytest.mark.parametrize("n_rows", [1, 2, 64, 150])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_votes_have_the_bits_of_a_plain_walk_in_any_batch(n_rows, is_weighted):
    """Full trees of eight levels part a tile into single rows. The second tree is just a leaf."""
    random, full = np.random.default_rng(0), np.append(np.arange(1, 256), np.zeros(256))
    children = np.concatenate([full, [0], full, full]).astype(np.int32)
    channels = np.where(children, *random.integers([[40], [3]], size=(2, len(children)))).astype(np.int32)
    values, features = (
        random.choice([0.1, 0.4, 0.6, 0.9], size).astype(np.float32) for size in (len(children), (n_rows, 50))
    )
    forest = Forest(np.array([0, 511, 512, 1023], np.int32), children, channels, values)
    weights = random.choice([0, 0.3, 0.7] if is_weighted else [0.25], (4, n_rows)).astype(np.float32)
    expected, found = np.zeros((2, n_rows, N_TERMS, 3))
    for row, tree in np.ndindex(n_rows, 4):
        node = forest.roots[tree]
        while children[node]:
            node += children[node] + (features[row, channels[node]] > values[node])
        expected[row, VOTES, channels[node]] += float(weights[tree, row]) * float(values[node])
    forest.vote(features, found, VOTES, weights if is_weighted else None)
    np.testing.assert_array_equal(found, expected)


def test_trees_that_earn_nothing_are_left_out():
    random = np.random.default_rng(0)
    y = random.integers(5, size=3000)
    X = random.normal(0, 0.4, (5, 60))[y] + random.normal(size=(3000, 60))
    assert OpenSetClassifier().fit(X, y).summary()["n_trees"] == 0


def overlapping(size, seed):
    """Rows, their classes, and the true probability of each class."""
    random, centres, priors = np.random.default_rng(seed), 2.0 * np.eye(4)[:3], np.array([0.5, 0.3, 0.2])
    y = random.choice(3, size, p=priors)
    X = centres[y] + random.normal(size=(size, 4))
    return X, y, softmax(X @ centres.T + np.log(priors), axis=1)


def test_probabilities_are_near_the_true_ones():
    model, (X, y, true) = OpenSetClassifier().fit(*overlapping(6000, 0)[:2]), overlapping(20_000, 1)
    found, decision = model.predict_proba(X), model.decide(X)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(found.max(axis=1), decision.confidence)
    assert np.abs(found - true).mean() < 0.04
    gaps = (decision.confidence - (decision.nearest == y))[np.argsort(decision.confidence)]
    assert np.abs(gaps.reshape(10, -1).mean(axis=1)).mean() < 0.03


@pytest.mark.parametrize("bound", [0.1, 0.05, 0.02])
def test_wrong_answers_keep_their_bound_and_no_more_rows_are_turned_away_than_it_takes(bound):
    (X, y, true), wrong, answered = overlapping(20_000, 99), [], []
    for seed in range(4):
        decision = OpenSetClassifier(max_error_rate=bound).fit(*overlapping(6000, seed)[:2]).decide(X)
        wrong.append(np.mean((decision.label != y)[decision.accepted]))
        answered.append(decision.accepted.mean())
    surest = np.sort(true.max(axis=1))[::-1]
    at_best = np.mean(np.cumsum(1 - surest) / np.arange(1, len(y) + 1) <= bound)
    assert 0.6 * bound < np.mean(wrong) < 1.15 * bound and np.mean(answered) > at_best - 0.15


@pytest.mark.parametrize("n_classes", [1000, 1100])
def test_there_is_no_cliff_past_the_most_landmarks(n_classes):
    random = np.random.default_rng(0)
    rows = random.normal(size=(n_classes + 200, 1, 64)) + random.normal(size=(n_classes + 200, 7, 64))
    X, y, new = rows[:n_classes, :6].reshape(-1, 64), np.arange(n_classes).repeat(6), rows[:n_classes, 6]
    model = OpenSetClassifier().fit(X, y)
    theirs = NearestCentroid().fit(X, y).score(new, np.arange(n_classes))
    assert np.mean(model.decide(new).nearest == np.arange(n_classes)) > theirs - 0.02
    assert rejected(model, new) < 0.08 and rejected(model, rows[n_classes:, 6]) > 0.8


@pytest.mark.parametrize("n_attacks", [1, 5, 60])
def test_attacks_among_the_normal_rows_do_not_vouch_for_their_like(n_attacks):
    random = np.random.default_rng(n_attacks)
    normal, attacks = random.normal(size=(7000, 6)), random.normal(6, 0.05, (500, 6))
    model = NoveltyDetector().fit(random.permutation(np.vstack([normal[:5000], attacks[:n_attacks]])))
    assert rejected(model, normal[5000:]) < 0.07 and rejected(model, attacks[100:]) > 0.95
    assert model.summary()["suspect_rows"] == pytest.approx(n_attacks * (n_attacks > 1), abs=2)


def test_the_detector_sees_a_broken_law_between_columns():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 3)) @ random.normal(size=(3, 40)) + random.normal(0, 0.005, (1500, 40))
    model = NoveltyDetector().fit(rows[:300])
    assert rejected(model, rows[300:]) < 0.1
    assert rejected(model, rows[300:] + 0.1 * np.sin(np.arange(40))) > 0.95
