"""The third step of calibration: ranking the held-out scores, so that a new score has a p-value."""

from dataclasses import replace

import numpy as np

from twisard.model.calibration.figures import noise_rows, quantiles
from twisard.model.calibration.fitted import Calibration, score_new_rows
from twisard.model.calibration.groups import STRETCHES
from twisard.model.calibration.offsets import class_offsets
from twisard.model.calibration.p_values import KnownScores, ReferenceScores
from twisard.model.calibration.persistence import measure_persistence
from twisard.model.calibration.rows import Basis
from twisard.model.score.evidence import RULED_OUT
from twisard.model.state import ModelState

_NOISE_CAUGHT = 0.61
"""A threshold that too few rows can justify still rejects this share of random rows."""
_RANGE_ROWS = 2048
"""Random rows are drawn within the ranges of so many kept rows."""


def ranked(
    calibration: Calibration,
    state: ModelState,
    known: KnownScores,
    units: np.ndarray | None,
    others: KnownScores | None = None,
) -> Calibration:
    """The same score, ranked among ``known`` scores, which are still in double precision.

    ``units`` numbers each row's group or stretch of time, unless the rows are independent. ``others`` are
    more known scores, for class rates alone.
    """
    recipe, lag, least_p = state.plan.recipe, calibration.known.autocorrelation_length, 0.0
    if known.recent and calibration.classifier is not None:
        # Drift costs a tight class the most, and its rows would drag the threshold down for all the others.
        inside = known.scores > RULED_OUT
        counted = inside & (known.nearest == known.classes)
        shifts, by_row, _ = class_offsets(
            known.scores, known.nearest, known.classes, counted, len(known.weights), recipe
        )
        calibration = calibration._replace(offsets=calibration.offsets + shifts - shifts.mean())
        known = replace(known, scores=known.scores - (by_row - shifts.mean()) * inside)
        others = others and replace(others, scores=others.scores - (shifts - shifts.mean())[others.nearest])
    if known.recent:  # These rows are in their order, which the training rows may not have been.
        own = measure_persistence(known.scores, known.classes, np.arange(len(known.scores)), False)
        both = filter(None, [calibration.persistence, own])
        calibration = calibration._replace(persistence=max(both, key=np.prod, default=None))
    if units is not None:  # A short series has only so many rows that are independent of each other.
        n_rows = len(units) if known.recent else state.n_rows
        least_p = min(
            max(doubt_from_groups(known.scores, units), lag / (n_rows + lag)), recipe.most_group_doubt
        )
    ranks = ReferenceScores.of(known.scores, known.weights[known.classes], known.repeats, least_p)
    noise, figures = _noise_scores(calibration, state), calibration.figures
    noise_level = np.quantile(noise, _NOISE_CAUGHT) if len(noise) else -np.inf
    reference, least_rank = ranks.for_thresholds(float(noise_level), recipe)
    if len(noise) and len(calibration.offsets) == 1:
        figures = figures._replace(unknown_p_values=quantiles(reference.p_values(noise, noise < RULED_OUT)))
    return calibration._replace(
        reference=reference,
        n_rows=len(known.scores),
        least_rank=least_rank,
        basis=Basis.ROWS if calibration.basis == Basis.STRANGERS else calibration.basis,
        known=replace(
            known.followed_by(others).in_single_precision(), least_p=least_p, autocorrelation_length=lag
        ),
        figures=figures,
    )


def _noise_scores(calibration: Calibration, state: ModelState) -> np.ndarray:
    """The scores of random rows within the columns' ranges. A model without its state has none."""
    if state.missing_state or not state.plan.recipe.tail_prior:
        return np.empty(0)
    kept = state.kept_rows.select(np.arange(len(state.kept_rows)) < _RANGE_ROWS)
    cells = kept.rows[np.lexsort((state.class_index.number_of_id[kept.ids], kept.hashes))]
    return score_new_rows(calibration, state, noise_rows(cells, state.plan.encoder.channels.categorical))[1]


def units_of_recent(
    calibration: Calibration, positions: np.ndarray, groups: np.ndarray | None
) -> np.ndarray | None:
    """The groups of recent rows or, in a series, their stretches of time. None if each row stands alone."""
    if groups is None and calibration.known.autocorrelation_length:
        return np.asarray(positions * STRETCHES // (positions.max() + 1))
    return groups


def doubt_from_groups(scores: np.ndarray, groups: np.ndarray) -> float:
    """The least p-value that rows in so few groups can support.

    If a group's rows all scored alike, a new row would be one of ``groups + 1``. That is scaled by how much
    the rows of a group really do agree on scoring low.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    low = scores <= np.quantile(scores, 0.1)
    if low.all():
        return 0.0
    between = sizes @ (np.bincount(members, low) / sizes - low.mean()) ** 2 / len(low)
    return float(between / low.var()) / (len(sizes) + 1)
