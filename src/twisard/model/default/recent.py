"""Calibrating on recent rows of the known classes, in place of the training rows."""

import copy
from collections.abc import Callable

import numpy as np

from twisard.model.batch import Batch
from twisard.model.calibration_rows import Basis
from twisard.model.class_index import keep_present
from twisard.model.decision import Scores
from twisard.model.default.calibration import Calibration, doubt_from_groups
from twisard.model.p_values import KnownScores, ReferenceScores, rounded
from twisard.model.recipe import Recipe
from twisard.model.score.evidence import RULED_OUT
from twisard.model.state import ModelState
from twisard.table.rows import ArrayRows
from twisard.table.sampling import fingerprints

_FOLDS = 5
"""Each costs a calibration. A fold is scored without a fifth of the rows, which errs on the safe side."""


def with_recent(
    calibration: Calibration, recent: Batch, scores: Scores, units: np.ndarray | None, recipe: Recipe
) -> Calibration:
    """The same score, ranked among the held-out ``scores`` of ``recent`` rows in some dependent ``units``."""
    numbers, ones = recent.class_numbers, np.ones(len(recent.rows), np.int64)
    least_p = 0.0 if units is None else min(doubt_from_groups(scores.score, units), recipe.most_group_doubt)
    reference = ReferenceScores.of(scores.score, ones, 1, least_p)
    named = np.where((scores.nearest == numbers) & (scores.score >= RULED_OUT), numbers, ~numbers)
    weights, reach = np.ones(len(recent.classes)), calibration.known.autocorrelation_length
    return calibration._replace(
        reference=reference.with_tail(recipe.tail_rows_fitted, recipe.tail_prior, RULED_OUT),
        named=named[np.argsort(scores.score, kind="stable")],
        basis=Basis.ROWS if calibration.basis == Basis.STRANGERS else calibration.basis,
        known=KnownScores(
            rounded(scores.score),
            rounded(np.nan_to_num(scores.confidence)),
            numbers,
            scores.nearest,
            ones,
            ones > 0,
            weights,
            least_p,
            reach,
            True,
        ),
    )


def dependent_units(recent: Batch, calibration: Calibration) -> np.ndarray | None:
    """The rows' groups or, in a series, their stretches of time. None if each row stands alone."""
    if recent.groups is None and calibration.known.autocorrelation_length:
        return np.arange(len(recent.rows)) * _FOLDS // len(recent.rows)
    return recent.groups


def row_hash_keys(state: ModelState, recent: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The rows' fingerprints, and the groups that they would be learned in."""
    hashes = fingerprints(recent.rows.block(0, len(recent.rows)))
    alone = hashes.view(np.uint64) * np.uint64(state.by_group is not None)
    return hashes, alone if recent.groups is None else recent.groups


def learn_and_hold_out(
    state: ModelState,
    recent: Batch,
    units: np.ndarray | None,
    discrete: bool,
    judge: Callable[[ModelState, Batch], Scores],
    threads: int,
) -> tuple[ModelState, Scores]:
    """A copy of ``state`` that has learned the rows, and each row's score with its fold taken out again.

    ``recent`` has the state's classes. A row that was learned before is not learned twice, unless the data
    are ``discrete``, where a repeat is a new row.
    """
    block = recent.rows.block(0, len(recent.rows))
    (hashes, groups), index = row_hash_keys(state, recent), state.class_index

    def part(rows: np.ndarray, numbers: np.ndarray) -> Batch:
        chosen = None if recent.groups is None else recent.groups[rows]
        return Batch(ArrayRows(block[rows]), recent.schema, *keep_present(index.classes, numbers), chosen)

    fresh = np.ones(len(block), bool)
    fresh[state.row_hashes.find(hashes, groups)[0]] = discrete
    learned = copy.deepcopy(state)
    if fresh.any():
        new = learned.count(part(np.flatnonzero(fresh), recent.class_numbers[fresh]), threads)
        new.names = recent.rows.category_names()
        learned.add(new, threads)

    units = (np.arange(len(block)) if discrete else hashes) if units is None else units
    folds = np.unique(units, return_inverse=True)[1] % _FOLDS
    found = Scores.plain(
        np.zeros(len(block), np.int64), np.zeros(len(block)), np.zeros(len(block)), fresh & False
    )
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        leaving, numbers = rows, recent.class_numbers[rows]
        if not discrete:  # Every copy goes, under whichever label it was learned.
            distinct = rows[np.unique([hashes[rows].view(np.uint64), groups[rows]], True, axis=1)[1]]
            at, ids = learned.row_hashes.find(hashes[distinct], groups[distinct])
            leaving, numbers = distinct[at], learned.class_index.number_of_id[ids]
        rest = copy.deepcopy(learned)
        rest.subtract(rest.count(part(leaving, numbers), threads, to_forget=True))
        if not len(rest.class_index.classes):
            raise ValueError("these rows are all that the model has learned, so none can be held out")
        scores = judge(rest, part(rows, recent.class_numbers[rows]))
        scores = scores._replace(nearest=index.find(rest.class_index.classes)[scores.nearest])
        for whole, values in zip(found, scores, strict=True):
            whole[rows] = values
    return learned, found
