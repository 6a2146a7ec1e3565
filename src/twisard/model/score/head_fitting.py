"""Fitting one head: its metric, its landmarks, and one-against-rest ridge regression on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from twisard.encoding.affine import Affine
from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.encoding.rounding import grid_step, to_grid
from twisard.model.clusters import microaggregate, squared_distances
from twisard.model.planning.columns import winsorize_by_class
from twisard.model.recipe import Recipe
from twisard.model.score.head import SHARPNESS, Head, LeftOut, similarity
from twisard.model.score.metric import fit_metric
from twisard.model.state import ModelState
from twisard.native.threads import spans
from twisard.table.means import means_by

_CACHED_ROWS, _GRAM_ROWS = 64, 1024
"""The similarities of so many rows stay in cache while they are worked out, and the Gram matrix takes in so
many at a time. Arrays of all the rows would cost more in fresh memory than in arithmetic."""


class FittedHead(NamedTuple):
    """A head, with what it takes to leave its own rows out. The last two arrays cover all the rows."""

    head: Head
    factor: np.ndarray
    """The lower Cholesky factor of the penalised Gram matrix."""
    row_weights: np.ndarray
    """The weight in the regression, or 0."""
    clusters: np.ndarray
    """The landmark that the row is part of, or -1."""

    def leave_out(
        self, scaled: np.ndarray, numbers: np.ndarray, rows: np.ndarray, leaving: np.ndarray
    ) -> LeftOut:
        """For the ``rows`` at some positions. One that is not ``leaving`` has copies that stay."""
        leverages = self.row_weights[rows] * leaving
        if leverages.any():
            terms = _regressors(self.head, scaled[rows[leverages > 0]])
            solved = scipy.linalg.solve_triangular(self.factor, terms.T, lower=True, check_finite=False)
            leverages[leverages > 0] *= np.einsum("ij,ij->j", solved, solved)
        own = self.clusters[rows]
        sizes = np.bincount(self.clusters + 1)[own + 1]
        stretches = np.where((own >= 0) & leaving, np.square(sizes / np.maximum(sizes - 1, 1)), 1)
        return LeftOut(numbers[rows], np.minimum(leverages, 0.999), np.maximum(own, 0), stretches)


def fit_head(
    state: ModelState,
    scaled: np.ndarray,
    numbers: np.ndarray,
    shaping: np.ndarray,
    regressed: np.ndarray,
    shrinkage: float = 1.0,
) -> FittedHead:
    """Choose the metric and landmarks from the distinct ``shaping`` rows, and fit the ``regressed``.

    ``shrinkage`` is a factor on the recipe's shrinkage of the metric.
    """
    plan, recipe, n_classes = state.plan, state.plan.recipe, len(state.class_index.classes)
    channels, own = plan.encoder.channels, numbers[shaping]
    winsorized = winsorize_by_class(scaled[shaping], own)
    metric = fit_metric(winsorized, own, channels, recipe, shrinkage)
    if recipe.compact:
        weights = to_grid(metric.weights)
        metric = Affine.of(weights, -winsorized.mean(axis=0) @ weights)
    points, clusters = winsorized @ metric.weights + metric.bias, np.full(len(scaled), -1)
    clusters[shaping], quotas = _choose_clusters(points, own, n_classes + 1, recipe)
    members = clusters[shaping] >= 0
    landmarks = means_by(points[members], clusters[shaping][members]).astype(np.float16)

    landmarks = to_grid(landmarks) if recipe.compact else landmarks
    head = Head(metric, landmarks, np.cumsum([0, *quotas]), np.empty((0, sum(landmarks.shape)), np.float32))
    labels, row_weights = numbers[regressed], np.zeros(len(scaled))
    if n_classes > recipe.most_landmarks or not recipe.ridge_weight:
        return FittedHead(head, np.empty((0, 0)), row_weights, clusters)
    weights = np.bincount(labels)[labels] ** -recipe.class_balance
    row_weights[regressed] = weights = weights / weights.mean()
    gram, moments = _normal_equations(head, scaled[regressed], labels, weights, n_classes)
    # The penalty is the kernel's own norm, as in exact kernel ridge regression.
    exact, count = landmarks.astype(np.float64), len(landmarks)
    penalty = np.eye(len(gram))
    penalty[:count, :count] = similarity(squared_distances(exact, exact)) + recipe.ridge_jitter * np.eye(
        count
    )
    gram += recipe.ridge_penalty * penalty.T
    factor = scipy.linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
    solution = scipy.linalg.cho_solve((factor, True), moments.T, check_finite=False)
    solution = _rounded(solution, factor) if recipe.compact else solution
    head = replace(head, weights=np.ascontiguousarray(solution.T, np.float32))
    return FittedHead(head, factor, row_weights, clusters)


def _normal_equations(
    head: Head, scaled: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The lower triangle of the regressors' weighted Gram matrix, and their weighted sums in each class."""
    width, roots = sum(head.landmarks.shape), np.sqrt(weights)
    gram, moments = np.zeros((width, width), order="F"), np.zeros((n_classes + 1, width))
    scratch = np.empty((min(len(scaled), _GRAM_ROWS), width))
    for start, stop in spans(len(scaled), _GRAM_ROWS):
        own, places = roots[start:stop], np.arange(stop - start + 1)
        terms = np.multiply(_regressors(head, scaled[start:stop]), own[:, None], out=scratch[: len(own)])
        gram = scipy.linalg.blas.dsyrk(1.0, terms.T, 1.0, gram, lower=True, overwrite_c=True)
        moments += scipy.sparse.csc_array((own, labels[start:stop], places), (len(moments), len(own))) @ terms
    return gram, moments[:-1]


def _rounded(solution: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """The weights in a byte each, by Babai's nearest plane: later ones make up for earlier ones' errors.

    Similar landmarks have large weights that nearly cancel, so plain rounding would swamp the output.
    """
    step, most = grid_step(solution), np.iinfo(np.int8).max
    errors = np.zeros_like(solution)
    for term in reversed(range(len(solution))):
        wanted = solution[term] - factor[term:, term] @ errors[term:] / factor[term, term]
        errors[term] = np.round(wanted / step).clip(-most, most) * step - solution[term]
    return np.round((solution + errors) / step) * step


def _regressors(head: Head, scaled: np.ndarray) -> np.ndarray:
    """What the regression reads: the similarity to each landmark, then linear terms that fade far away.

    A class of few rows has a single landmark, and the linear terms keep what else its rows have to say. They
    weigh as they do in the kernel's own Taylor series.
    """
    points = scaled @ head.metric.weights + head.metric.bias
    landmarks = head.landmarks.astype(np.float32)
    terms = np.empty((len(points), sum(landmarks.shape)), points.dtype)
    for rows in (slice(*span) for span in spans(len(points), _CACHED_ROWS)):
        terms[rows, : len(landmarks)] = similarity(squared_distances(points[rows], landmarks))
    fading = similarity(np.square(points).sum(axis=1, keepdims=True)) * np.sqrt(np.float32(2 * SHARPNESS))
    terms[:, len(landmarks) :] = points * fading
    return terms


def _choose_clusters(
    points: np.ndarray, classes: np.ndarray, n_classes: int, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster or -1, with clusters in class order, and how many each class has.

    Classes share the landmarks by the square root of their sizes, and each that has rows gets at least one.
    """
    budget = min(recipe.most_landmarks, recipe.landmark_cells // points.shape[1])
    sizes = np.bincount(classes, minlength=n_classes)
    most = np.maximum(sizes // FEWEST_IN_MEAN, sizes > 0)
    quotas = np.minimum(most, 1)
    for _ in range(3):  # What a small class can't use goes to the others.
        claims = np.sqrt(sizes) * (quotas < most)
        extra = max(budget - quotas.sum(), 0) * claims / max(claims.sum(), 1)
        quotas = np.minimum(quotas + extra.astype(np.int64), most)
    clusters, by_class = (
        np.full(len(points), -1),
        np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1]),
    )
    for members, quota, first in zip(by_class, quotas, np.cumsum(quotas) - quotas, strict=True):
        members = members[: recipe.rows_per_landmark * quota] if quota > 1 else members
        clusters[members] = first + microaggregate(points[members], quota)
    return clusters, quotas
