"""The head's kernel and its closed form for leaving a row out, against plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from twisard import OpenSetClassifier
from twisard.estimators.ram_model import require_state
from twisard.model.score.head_fitting import fit_head


def literal_totals(head, scaled, hits):
    """Each row's support and regression output in each class."""
    recipe, points = head.recipe, scaled.astype(float) @ head.metric.weights + head.metric.bias
    squared = cdist(points, head.landmarks.astype(float), "sqeuclidean")
    least = np.minimum.reduceat(squared, head.starts[:-2], axis=1)
    support = head.per_hit * hits - recipe.closeness_weight * np.log1p(least / recipe.near) / 2
    similarity = (1 + recipe.sharpness * np.c_[squared, np.square(points).sum(axis=1)] / 8) ** -8
    terms = np.c_[similarity[:, :-1], points * similarity[:, -1:] * np.sqrt(2 * recipe.sharpness)]
    return support, terms @ head.weights.T


def fitted(n_rows, n_columns, n_classes):
    X, y = make_blobs(n_rows, n_columns, centers=n_classes, cluster_std=4, random_state=0)
    state = require_state(OpenSetClassifier().fit(X, y), "test")
    encoded = state.plan.encoder.encode(X)
    return state, encoded.features[:, :n_columns].copy(), y, state.hits(encoded.levels)


@pytest.mark.parametrize("shape", [(50, 1, 2), (301, 7, 3), (700, 70, 9)])
def test_the_kernel_gives_the_literal_total_of_the_best_candidate(shape):
    state, scaled, y, hits = fitted(*shape)
    everyone = np.ones(len(y), bool)
    head = fit_head(state, scaled, y, everyone, everyone).head
    evidence = head.weigh(state, hits, scaled)[0]
    support, outputs = literal_totals(head, scaled, hits[:, : shape[2]])
    totals = support + head.recipe.ridge_weight * np.minimum(outputs, 1)
    shortlisted = np.argsort(np.argsort(-support, axis=1), axis=1) < head.recipe.candidates
    # The kernel's logarithm is a short polynomial.
    assert (
        np.mean(np.where(shortlisted, totals - head.handicaps, -np.inf).argmax(1) == evidence.nearest) > 0.99
    )
    np.testing.assert_allclose(evidence.total, totals[np.arange(len(y)), evidence.nearest], atol=0.01)


def test_leaving_a_row_out_is_fitting_the_regression_without_it():
    state, scaled, y, hits = fitted(300, 5, 3)
    everyone, rows = np.ones(300, bool), np.arange(200, 220)
    whole = fit_head(state, scaled, y, np.arange(300) < 200, everyone)
    left_out = whole.leave_out(scaled, y, rows, everyone[rows])
    found = whole.head.weigh(state, hits[rows], scaled[rows], left_out)[0].total
    exact = []
    for row in rows:
        head = fit_head(state, scaled, y, np.arange(300) < 200, np.arange(300) != row).head
        exact.append(head.weigh(state, hits[[row]], scaled[[row]])[0].total[0])
    np.testing.assert_allclose(found, exact, atol=0.004)
    assert np.abs(whole.head.weigh(state, hits[rows], scaled[rows])[0].total - exact).max() > 0.02


def test_every_landmark_hides_its_rows():
    state, scaled, y, _ = fitted(100, 4, 12)
    clusters = fit_head(state, scaled, y, y >= 0, y >= 0).clusters
    assert np.bincount(clusters).min() >= 3
    assert all(len({*y[clusters == number]}) == 1 for number in np.unique(clusters))
