"""The head's kernel and its closed form for leaving a row out, against plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from twisard import OpenSetClassifier
from twisard.estimators.ram_model import require_state
from twisard.model.score.head import CANDIDATES, NEAR, SHARPNESS
from twisard.model.score.head_fitting import fit_head
from twisard.model.score.layer import CLOSENESS, REGRESSION, Layer
from twisard.model.score.terms import Classifier


def literal_terms(head, scaled):
    """Each row's closeness and regression output in each class."""
    points = scaled.astype(float) @ head.metric.weights + head.metric.bias
    squared = cdist(points, head.landmarks.astype(float), "sqeuclidean")
    least = np.minimum.reduceat(squared, head.starts[:-2], axis=1)
    similarity = (1 + SHARPNESS * np.c_[squared, np.square(points).sum(axis=1)] / 8) ** -8
    inputs = np.c_[similarity[:, :-1], points * similarity[:, -1:] * np.sqrt(2 * SHARPNESS)]
    return -np.log2(1 + least / NEAR), inputs @ head.weights.T


def terms_of(head, state, hits, scaled, left_out=None):
    layer = Layer.prior(state.class_index.counts[:-1], state.plan.wiring.n_rams, 1, state.plan.recipe)
    return Classifier(head, None, layer).terms(state, hits, scaled, left_out)[:, :, :-1], layer


def fitted(n_rows, n_columns, n_classes):
    X, y = make_blobs(n_rows, n_columns, centers=n_classes, cluster_std=4, random_state=0)
    state = require_state(OpenSetClassifier().fit(X, y), "test")
    encoded = state.plan.encoder.encode(X)
    return state, encoded.features[:, :n_columns].copy(), y, state.hits(encoded.levels)


@pytest.mark.parametrize("shape", [(50, 1, 2), (301, 7, 3), (700, 70, 9)])
def test_the_kernel_gives_the_literal_terms(shape):
    state, scaled, y, hits = fitted(*shape)
    everyone = np.ones(len(y), bool)
    head = fit_head(state, scaled, y, everyone, everyone).head
    (terms, layer), (closeness, outputs) = terms_of(head, state, hits, scaled), literal_terms(head, scaled)
    # The kernel's logarithm is a short polynomial.
    np.testing.assert_allclose(terms[:, CLOSENESS], closeness, atol=0.02)
    support = layer.score_weights[:2] @ terms[:, :2]
    shortlisted = np.argsort(np.argsort(-support, axis=1), axis=1) < CANDIDATES
    np.testing.assert_allclose(terms[:, REGRESSION], np.minimum(outputs, 1) * shortlisted, atol=0.01)


def test_leaving_a_row_out_is_fitting_the_regression_without_it():
    state, scaled, y, hits = fitted(300, 5, 3)
    everyone, rows = np.ones(300, bool), np.arange(200, 220)
    whole = fit_head(state, scaled, y, np.arange(300) < 200, everyone)
    left_out = whole.leave_out(scaled, y, rows, everyone[rows])
    found, flattered = (
        terms_of(whole.head, state, hits[rows], scaled[rows], each)[0] for each in (left_out, None)
    )
    exact = []
    for row in rows:
        head = fit_head(state, scaled, y, np.arange(300) < 200, np.arange(300) != row).head
        exact.append(terms_of(head, state, hits[[row]], scaled[[row]])[0][0])
    np.testing.assert_allclose(found, exact, atol=0.005)
    assert np.abs(flattered - exact).max() > 0.025


def test_every_landmark_hides_its_rows():
    state, scaled, y, _ = fitted(100, 4, 12)
    clusters = fit_head(state, scaled, y, y >= 0, y >= 0).clusters
    assert np.bincount(clusters).min() >= 3
    assert all(len({*y[clusters == number]}) == 1 for number in np.unique(clusters))
