"""What held-out rows tell of a model besides its threshold: how often it is right, and what it catches."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from twisard.model.calibration.p_values import KnownScores, ReferenceScores
from twisard.model.recipe import Recipe
from twisard.model.score.layer import CLOSENESS, MATCHING, Layer
from twisard.model.score.outer_bound import trimmed_range

_QUANTILES = (np.arange(50) + 0.5) / 50
"""Of the unknown rows' p-values that are kept. The estimate is far rougher than their steps."""
_NOISE_ROWS = 512
"""Enough to place a quantile of their scores to within a few points."""
_WIDEST_MARGIN = 0.15
"""A model that beats chance by this much is not warned of, however few rows show it."""


class PoorFitWarning(UserWarning):
    """On held-out rows, the model names classes no better than chance would."""


class Figures(NamedTuple):
    """Facts that a calibration keeps of the rows. One from format 2 has the defaults."""

    unknown_p_values: np.ndarray = np.empty(0, np.float32)
    """Quantiles of the p-values of stand-ins for unknown rows: hidden classes or, with one class, noise."""
    full_matches: float = 0.8
    """The share of held-out rows that match in every RAM, as learned rows do."""
    most_copies: int = 0
    """The most times that one row was learned, or 0 if that is not known."""
    n_unfair: int = 0
    """How many kept rows are left out of calibration, as they were learned for having been rejected."""


def noise_rows(cells: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Rows with each number drawn evenly from its column's range, and each category from its column."""
    random, shape = np.random.default_rng(0), (_NOISE_ROWS, cells.shape[1])
    low, high = (end.clip(-1e300, 1e300) for end in trimmed_range(cells, np.zeros(len(cells), np.int64)))
    drawn = np.take_along_axis(cells, random.integers(len(cells), size=shape), axis=0)
    return np.where(categorical | (low > high), drawn, low + random.random(shape) * (high - low))


def quantiles(p_values: np.ndarray) -> np.ndarray:
    """The p-values as :class:`Figures` keeps them."""
    return np.quantile(p_values, _QUANTILES, method="lower").astype(np.float32)


def hidden_class_p_values(layer: Layer, terms: np.ndarray, numbers: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The p-values that held-out rows would get if their own classes were unknown.

    Only matching and closeness count, since the other terms have learned to tell that class from the rest.
    """
    weights, rows = layer.score_weights, np.arange(len(numbers))
    support = weights[MATCHING] * terms[:, MATCHING, :-1] + weights[CLOSENESS] * terms[:, CLOSENESS, :-1]
    own, sizes = support[rows, numbers], np.bincount(numbers, minlength=support.shape[1])
    typical = (np.bincount(numbers, own, len(sizes)) + recipe.prior_rows * own.mean()) / (
        sizes + recipe.prior_rows
    )
    known = support.max(axis=1) - typical[support.argmax(axis=1)]
    support[rows, numbers] = -np.inf
    hidden = support.max(axis=1) - typical[support.argmax(axis=1)]
    return ReferenceScores.of(known, np.ones(len(known))).p_values(hidden)


def describe_quality(
    known: KnownScores, figures: Figures, thresholds: np.ndarray, rate: float
) -> dict[str, float | None]:
    """The entries of a summary that tell how good the model is. Each is None if no rows show it."""
    masses, unknown = known.masses, figures.unknown_p_values
    described: dict[str, float | None] = dict.fromkeys(
        ["held_out_accuracy", "largest_class_share", "expected_false_rejections", "expected_catch"]
    )
    if not masses.any():
        return described
    if len(thresholds) > 1:
        described["held_out_accuracy"] = float(np.average(known.nearest == known.classes, weights=masses))
        described["largest_class_share"] = float(np.bincount(known.classes, masses).max() / masses.sum())
    rejected, new_row = (
        np.average(known.scores < thresholds[known.nearest], weights=masses),
        known.reference.shares[0],
    )
    described["expected_false_rejections"] = float(rejected * (1 - new_row) + min(new_row, rate))
    described["expected_catch"] = float(np.mean(unknown <= rate)) if len(unknown) else None
    return described


def warn_if_no_better_than_chance(known: KnownScores, described: dict[str, Any]) -> None:
    """Warn unless the accuracy, or the mean of the classes' recalls, clearly beats a constant answer."""
    sizes = np.bincount(known.classes)
    if described["held_out_accuracy"] is None or (n_classes := np.count_nonzero(sizes)) < 2:
        return
    accuracy, largest, chance = (
        described["held_out_accuracy"],
        described["largest_class_share"],
        1 / n_classes,
    )
    recall = np.mean(np.bincount(known.classes, known.nearest == known.classes)[sizes > 0] / sizes[sizes > 0])
    variances = (
        largest * (1 - largest) / np.count_nonzero(known.pooled),
        chance**3 * (1 - chance) * np.sum(1 / sizes[sizes > 0]),
    )
    if (
        np.array([accuracy - largest, recall - chance])
        <= np.minimum(2.5 * np.sqrt(variances), _WIDEST_MARGIN)
    ).all():
        warnings.warn(
            f"The model is no better than chance: it names {accuracy:.0%} of held-out rows rightly, and "
            f"always naming the largest class would get {largest:.0%}. Check that the labels belong to these "
            "rows, "
            "and that the columns can tell the classes apart.",
            PoorFitWarning,
            stacklevel=2,
        )
