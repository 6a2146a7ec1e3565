"""Fitting the model's head, and scoring calibration rows as if it had not seen them.

Leaving a row out of the regression has a closed form, but leaving it out of the metric and the landmarks has
none. A large table spares its calibration rows from those. A small one can't, and fits them again for each of
a few folds. So does a table with groups or kin, whose folds stay out of the regression too.
"""

from collections.abc import Iterator

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.model.default.evidence import RULED_OUT, Evidence
from twisard.model.default.head.fitting import FittedHead, fit_head
from twisard.model.default.head.head import Head
from twisard.model.default.rows import CalibrationRows
from twisard.model.kept_rows import run_starts
from twisard.model.kin.folds import FOLDS
from twisard.model.state import ModelState
from twisard.native.threads import in_threads, spans
from twisard.table.sampling import ranks_within

_BLOCK = 1024
_NEARLY_ALL = 0.95
"""The few calibration rows that small classes can't spare flatter the rate by too little to matter."""


def can_have_head(state: ModelState, rows: CalibrationRows) -> bool:
    """A head needs something to tell apart, and a landmark for every class.

    Discrete data do better without: every row that recurs matches in full, and all are equally known.
    """
    index, recipe = state.class_index, state.plan.recipe
    wanted = (recipe.ridge_weight or recipe.closeness_weight) and (rows.repeats == 1).all()
    # Strangers can't be scored fairly by a head of just one or two other rows.
    wanted, averaged = wanted and len(rows.numbers) > FEWEST_IN_MEAN, state.may_be_averaged()
    n_sets = np.count_nonzero(averaged[index.ids[index.counts > 0]])
    return bool(wanted and 1 < n_sets <= recipe.most_landmarks and averaged[index.ids[:-1]].all())


def hold_out_head(
    state: ModelState,
    rows: CalibrationRows,
    calibrating: np.ndarray,
    scored: np.ndarray,
    hits: np.ndarray,
    threads: int,
) -> tuple[Head, Evidence, np.ndarray]:
    """The head, the evidence on the rows at the positions ``scored``, and their own classes' support.

    ``hits`` are those rows' held-out hits. The rows marked ``calibrating`` are among them.
    """
    evidence = Evidence(
        np.zeros(len(scored), np.int64),
        np.full(len(scored), RULED_OUT),
        np.zeros(len(scored)),
        np.zeros(len(scored), bool),
    )
    own, scaled = np.zeros(len(scored)), rows.scaled
    leaving = (rows.left_out == rows.kept.copies) | (state.by_group is not None)
    for fitted, honest in _heads(state, rows, calibrating, leaving):

        def weigh(part: np.ndarray, fitted: FittedHead = fitted) -> None:
            left_out = fitted.leave_out(scaled, rows.numbers, scored[part], leaving[scored[part]])
            found, own[part] = fitted.head.weigh(state, hits[part], scaled[scored[part]], left_out)
            for whole, values in zip(evidence, found, strict=True):
                whole[part] = values

        chosen = np.flatnonzero(honest[scored])
        in_threads(weigh, [chosen[a:b] for a, b in spans(len(chosen), _BLOCK)], threads)
    return fitted.head, evidence, own


def _heads(
    state: ModelState, rows: CalibrationRows, calibrating: np.ndarray, leaving: np.ndarray
) -> Iterator[tuple[FittedHead, np.ndarray]]:
    """Heads, each with the rows that it can score honestly. The last is the model's own."""
    recipe, numbers, grouped = state.plan.recipe, rows.numbers, state.by_group is not None
    n_classes, everyone = len(state.class_index.classes), np.ones(len(numbers), bool)
    distinct = run_starts(rows.kept.hashes, numbers)
    if np.count_nonzero(distinct & (numbers == n_classes)) < FEWEST_IN_MEAN:
        distinct &= numbers < n_classes
    needed = min(recipe.small_class, max(recipe.most_calibration_rows // (4 * n_classes), FEWEST_IN_MEAN))
    spared = calibrating & (np.bincount(numbers[~calibrating], minlength=n_classes + 1) >= needed)[numbers]

    def fit(shaping: np.ndarray, regressed: np.ndarray) -> FittedHead:
        surplus = np.count_nonzero(regressed) - recipe.most_regressed
        regressed = regressed & ~(spared & (np.cumsum(spared & regressed) <= surplus))
        return fit_head(state, rows.scaled, numbers, shaping & distinct, regressed)

    if (kin := rows.kin) is not None:
        spared = ranks_within(numbers) >= needed
        for first, stop in spans(FOLDS, FOLDS // recipe.folds):
            honest, rest = (first <= kin.folds) & (kin.folds < stop), ~kin.touching(first, stop)
            if (honest & rows.scorable).any() and rest[distinct].any():
                yield fit(rest, rest), honest
        yield fit(everyone, everyone), ~everyone
        return
    if (
        len(numbers) >= recipe.fewest_to_spare
        and not grouped
        and spared.sum() >= _NEARLY_ALL * calibrating.sum()
    ):
        yield fit(~spared, everyone), everyone
        return
    _, firsts, members = np.unique(rows.kept.groups if grouped else rows.kept.hashes, True, True)
    folds = (np.argsort(np.argsort(numbers[firsts], kind="stable")) % recipe.folds)[members]
    for fold in np.unique(folds[leaving]) if calibrating.any() else ():
        if (rest := folds != fold)[distinct].any():
            yield fit(rest, rest if grouped else everyone), ~rest & leaving
    yield fit(everyone, everyone), ~leaving
