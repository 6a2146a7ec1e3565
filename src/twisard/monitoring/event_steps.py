"""From a chunk of a log to steps, the runs of rows that each get one answer, and back to its columns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from twisard.embedding.flaws import passing_over_damage
from twisard.estimators.default import DefaultModel
from twisard.estimators.ram_model import fitted_model
from twisard.model.decision import Scores
from twisard.model.episodes.rule import gains_of
from twisard.model.episodes.tracking import NONE
from twisard.model.fitted import FittedModel
from twisard.native.threads import spans
from twisard.table.rows import BLOCK_CELLS, ChosenRows, Rows
from twisard.table.schema import Bound


class Steps(NamedTuple):
    """Some consecutive steps. There may be none."""

    bounds: np.ndarray
    """(steps + 1,): step ``i`` is the rows of the log from ``bounds[i]`` up to ``bounds[i + 1]``."""
    breaks: np.ndarray
    """Whether a break in time comes before each."""
    rows: Rows
    """What the model reads of each."""
    scores: Scores
    gains: np.ndarray
    """Each one's evidence of being unknown."""
    votes: np.ndarray
    """The number of the class that each is given, or ``NONE``. A model of one class gives none."""

    @classmethod
    def judged(cls, model: FittedModel, bounds: np.ndarray, breaks: np.ndarray, rows: Rows) -> "Steps":
        scores, too_empty = (
            model.judge(Bound(model.schema_, rows)),
            model.state.plan.encoder.channels.too_empty,
        )
        is_empty = [too_empty(rows.block(*span)) for span in spans(len(rows), _block_size(model))]
        gains = gains_of(scores.p_value, np.concatenate([np.zeros(0, bool), *is_empty]))
        has_classes = len(model.state.class_index.classes) > 1
        return cls(
            bounds, breaks, rows, scores, gains, np.where(scores.accepted & has_classes, scores.nearest, NONE)
        )


def rows_per_step(model: FittedModel) -> float:
    """How many rows of a log get one answer."""
    return 1.0


def steps_of(model: FittedModel, X: Any, n_before: int, breaks: np.ndarray) -> Steps:
    """The steps that end in a chunk of the log, given the ``breaks`` before its rows. Each row is one."""
    with passing_over_damage():
        rows = model.schema_.bind(X, model.threads, model.embedder)
    return Steps.judged(model, n_before + np.arange(len(rows) + 1), breaks, rows)


def explain_steps(
    model: DefaultModel, steps: Steps, sample: np.ndarray, against: np.ndarray, count: int
) -> Iterator[list[str]]:
    """For each step of a rising ``sample``, up to ``count`` columns that set it apart from a class."""
    fitted = fitted_model(model)
    for part in np.split(np.arange(len(sample)), np.flatnonzero(np.diff(sample // _block_size(fitted))) + 1):
        scores = Scores._make(field[sample[part]] for field in steps.scores)
        scores = scores._replace(nearest=against[part], accepted=np.zeros(len(part), bool))
        decision = scores.labelled(fitted.state.class_index.classes, fitted.answers)
        rows = Bound(fitted.schema_, ChosenRows(steps.rows, sample[part]))
        for explanation in model.explain(rows, count, decision=decision):
            yield [reason.column for reason in explanation.main_reasons]


def _block_size(model: FittedModel) -> int:
    return max(BLOCK_CELLS // len(model.schema_.sources), 1)
