"""Recalibration of the default models."""

import copy
import warnings
from typing import Any, TypeVar

import numpy as np

from twisard.estimators.base import RamModel
from twisard.estimators.locking import writes
from twisard.estimators.reading import learnable
from twisard.estimators.sizing import thinned_within
from twisard.model.decision import Scores
from twisard.model.default.calibration import Familiarity
from twisard.model.default.evidence import RULED_OUT
from twisard.model.default.recent import dependent_units, learn_and_hold_out, ledger_keys, with_recent
from twisard.model.default.rows import CalibrationRows
from twisard.model.default.scorer import PValueScorer
from twisard.model.plan import Batch
from twisard.model.state import ModelState
from twisard.native.threads import count_threads
from twisard.parameters import spelled
from twisard.table.labels import hash_groups
from twisard.table.rows import ColumnRows, Rows
from twisard.table.schema import Bound

Model = TypeVar("Model", bound=RamModel[Familiarity])

_FEWEST_ROWS = 20
"""Fewer can't show the usual rate of 5%."""


@writes
def recalibrate(self: Model, X: Any, y: Any = None, groups: Any = None, *, learn: bool = True) -> Model:
    """Restore the rate after drift, from recent rows that are all of known classes.

    The rows are learned, and thresholds and p-values then rest on their held-out scores alone. That lasts
    until the model next learns, forgets, merges or is refitted. The same rows may be given again then.

    Parameters
    ----------
    X : a fair sample of recent known rows, in their order: not just those that were accepted
    y : array of shape (rows,), optional
        Without labels, each row is taken to be of its nearest class. A detector ignores them.
    groups : array of shape (rows,), optional
        For a model that was fitted with groups.
    learn : bool, default=True
        If false, only the thresholds move. That needs no state, but lets more unknown rows through, and
        the rows must not have been learned.
    """
    state, calibration, threads = self._trained(), self._calibrated(), count_threads(self.n_jobs)
    if learn:
        self.require_state(f"learn the rows, which {spelled('learn=False', '--no-learn')} skips,")
    recent, scores = _read_recent(self, X, y, groups)
    units = dependent_units(recent, calibration)
    if learn:

        def judge(trial: ModelState, fold: Batch) -> Scores:
            return _scores(copy.copy(self)._adopt(self.schema_, trial), fold.rows)

        discrete = bool((CalibrationRows.of(state).repeats > 1).any())
        state, scores = learn_and_hold_out(state, recent, units, discrete, judge, threads)
        calibration = copy.copy(self)._adopt(self.schema_, state, metadata=self.metadata_)._calibrated()
    elif state.absent is None and not (calibration.known.repeats > 1).any():
        recent, scores, units = _never_learned(state, recent, scores, units)
    if (ruled_out := np.mean(scores.score < RULED_OUT)) > self.get_params()["false_reject_rate"]:
        warnings.warn(
            f"{ruled_out:.1%} of these rows lie outside all that the model has learned, and no threshold "
            "accepts such rows. Fit again with recent rows.",
            stacklevel=2,
        )
    calibration = with_recent(calibration, recent, scores, units, state.plan.recipe)
    calibration = thinned_within(
        copy.copy(self)._adopt(self.schema_, state, metadata=self.metadata_), calibration
    )
    summaries = None if learn else self._summaries
    self._adopt(self.schema_, state, calibration, self.metadata_)._summaries = summaries
    return self


def _scores(model: RamModel[Familiarity], rows: Rows) -> Scores:
    """Without the class rates, whose warnings would be about thresholds that are soon replaced."""
    return model._predictor()._replace(scorer=PValueScorer(0.0)).judge(Bound(model.schema_, rows))


def _read_recent(model: RamModel[Familiarity], X: Any, y: Any, groups: Any) -> tuple[Batch, Scores]:
    """The rows, numbered by the model's classes, and their scores as it stands."""
    schema, index, bound = model.schema_, model._state.class_index, model._bind(X)
    if groups is not None and model._state.by_group is None:
        raise ValueError("this model was fitted without groups, so it can't take them now")
    scores, hashed = _scores(model, bound), hash_groups(groups, len(bound))
    numbers = scores.nearest
    if y is not None:
        classes, given = model._labels().number(y, len(bound))
        numbers = index.find(classes)[given]
        if (strange := (numbers < 0) | (numbers == len(index.classes))).any():
            label = [*classes.tolist(), "unknown"][given[strange.argmax()]]
            raise ValueError(
                f"recalibration takes rows of known classes, and some are labelled {label!r}: leave them "
                "out, or learn them first"
            )
    usable = learnable(schema, bound) if schema.widths else np.arange(len(bound))
    return _select(Batch(bound, schema, index.classes, numbers, hashed), scores, usable)


def _never_learned(
    state: ModelState, recent: Batch, scores: Scores, units: np.ndarray | None
) -> tuple[Batch, Scores, np.ndarray | None]:
    """A learned row matches itself, and would set the threshold far too high."""
    new = np.ones(len(recent.rows), bool)
    new[state.ledger.find(*ledger_keys(state, recent))[0]] = False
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
