"""Recalibrating a default model on recent rows of its known classes."""

import warnings
from collections.abc import Callable

import numpy as np

from twisard.model.batch import Batch, learnable
from twisard.model.calibration_rows import CalibrationRows
from twisard.model.decision import Scores
from twisard.model.default.calibration import Calibration
from twisard.model.default.recent import dependent_units, learn_and_hold_out, row_hash_keys, with_recent
from twisard.model.default.scorer import PValueScorer
from twisard.model.fitted import FittedModel
from twisard.model.score.evidence import RULED_OUT
from twisard.model.state import ModelState
from twisard.table.labels import hash_groups
from twisard.table.rows import ColumnRows, Labelled
from twisard.table.schema import Bound

_FEWEST_ROWS = 20
"""The fewest rows that recalibration takes, since fewer can't show the usual rate of 5%."""


def recalibrate(
    model: FittedModel, rows: Labelled, rate: float, calibrate: Callable[[ModelState], Calibration] | None
) -> tuple[ModelState, Calibration]:
    """A state, and a calibration that ranks scores among the held-out scores of ``rows``.

    With ``calibrate``, which calibrates any state, the rows are learned into a copy of the model's state.
    Without it they are only scored, and the state is the model's own. ``rate`` is the false rejection rate.
    """
    # Class rates are left off, since their warnings would be about thresholds that are soon replaced.
    model = model._replace(scorer=PValueScorer(0.0))
    state, calibration = model.state, model.calibration
    recent, scores = _read_recent(model, rows)
    units = dependent_units(recent, calibration)
    if calibrate is not None:

        def judge(rest: ModelState, fold: Batch) -> Scores:
            return model._replace(state=rest, calibration=calibrate(rest)).judge(
                Bound(model.schema_, fold.rows)
            )

        discrete = bool((CalibrationRows.of(state).repeats > 1).any())
        state, scores = learn_and_hold_out(state, recent, units, discrete, judge, model.threads)
        calibration = calibrate(state)
    elif state.missing_state is None and not (calibration.known.repeats > 1).any():
        recent, scores, units = _never_learned(state, recent, scores, units)
    if (ruled_out := np.mean(scores.score < RULED_OUT)) > rate:
        warnings.warn(
            f"{ruled_out:.1%} of these rows lie outside all that the model has learned, and no threshold "
            "accepts such rows. Fit again with recent rows.",
            stacklevel=3,
        )
    return state, with_recent(calibration, recent, scores, units, state.plan.recipe)


def _read_recent(model: FittedModel, rows: Labelled) -> tuple[Batch, Scores]:
    """The rows as a batch with the model's class numbers, and their scores under the present model."""
    (X, y, groups), schema, index = rows, model.schema_, model.state.class_index
    if groups is not None and model.state.by_group is None:
        raise ValueError("this model was fitted without groups, so it can't take them now")
    bound, scores = model.rows_and_scores(X)
    numbers, hashed = scores.nearest, hash_groups(groups, len(bound))
    if y is not None:
        classes, given = model.labels.number(y, len(bound))
        numbers = index.find(classes)[given]
        if (not_known := (numbers < 0) | (numbers == len(index.classes))).any():
            label = [*classes.tolist(), "unknown"][given[not_known.argmax()]]
            raise ValueError(
                f"recalibration takes rows of known classes, and some are labelled {label!r}: leave them "
                "out, or learn them first"
            )
    usable = learnable(schema, bound) if schema.widths else np.arange(len(bound))
    return _select(Batch(bound, schema, index.classes, numbers, hashed), scores, usable)


def _never_learned(
    state: ModelState, recent: Batch, scores: Scores, units: np.ndarray | None
) -> tuple[Batch, Scores, np.ndarray | None]:
    """Drop rows that were learned. They match themselves, and would set the threshold far too high."""
    new = np.ones(len(recent.rows), bool)
    new[state.row_hashes.find(*row_hash_keys(state, recent))[0]] = False
    return *_select(recent, scores, np.flatnonzero(new)), None if units is None else units[new]


def _select(recent: Batch, scores: Scores, chosen: np.ndarray) -> tuple[Batch, Scores]:
    if len(chosen) < _FEWEST_ROWS:
        raise ValueError(
            f"recalibration takes at least {_FEWEST_ROWS} rows that can be held out, got {len(chosen)}"
        )
    block = recent.rows.block(0, len(recent.rows))[chosen]
    return recent._replace(
        rows=ColumnRows(list(block.T), recent.rows.category_names()),
        class_numbers=recent.class_numbers[chosen],
        groups=None if recent.groups is None else recent.groups[chosen],
    ), Scores._make(field[chosen] for field in scores)
