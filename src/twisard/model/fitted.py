"""A fitted model as a plain value, which answers rows without an estimator."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from twisard.embedding.flaws import passing_over_damage
from twisard.encoding.encoder import Encoded
from twisard.model.batch import Batch
from twisard.model.class_index import ClassIndex
from twisard.model.decision import Decision, Scores
from twisard.model.state import ModelState
from twisard.native.jit import read_only
from twisard.native.simd import LANES
from twisard.native.threads import in_threads, spans
from twisard.table.labels import ClosedLabels, OpenLabels
from twisard.table.rows import InfinityError, Rows
from twisard.table.schema import Bound, Schema

CalibrationT = TypeVar("CalibrationT")


class Scorer(Protocol[CalibrationT]):
    """The interface of a scorer. It holds only settings, and the estimator keeps its calibration."""

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> CalibrationT:
        """Derive the calibration. ``batch``, if given, is all that was learned."""

    def answering(self, calibration: CalibrationT, state: ModelState) -> ModelState:
        """The part of the state that ``judge`` reads."""

    def judge(
        self, calibration: CalibrationT, state: ModelState, block: np.ndarray, encoded: Encoded
    ) -> Scores:
        """Score one block of rows."""

    def held_out(self, calibration: CalibrationT, state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        """The class numbers of some learned rows, and whether each is named rightly when it is left out."""

    def describe(self, calibration: CalibrationT | None, state: ModelState) -> dict[str, Any]:
        """The scorer's entries in a summary. A state with no classes has no calibration."""


def map_blocks(
    state: ModelState,
    rows: Rows,
    columns: Sequence[str],
    work: Callable[[np.ndarray, Encoded], tuple[np.ndarray, ...]],
    threads: int,
) -> tuple[np.ndarray, ...]:
    """Join the arrays that ``work`` gives for each block of ``rows`` and its encoding."""
    encoder, n_rows = state.plan.encoder, len(rows)

    def run(start: int, stop: int) -> tuple[np.ndarray, ...]:
        block = read_only(rows.block(start, stop))
        try:
            encoded = encoder.encode(block)
        except InfinityError as error:
            raise error.named(columns, start) from None
        return work(block, encoded)

    if n_rows <= LANES:
        return run(0, n_rows)
    pieces = spans(n_rows, encoder.rows_to_read(state.class_index.size), threads, smallest=256)
    if len(pieces) == 1:
        return run(0, n_rows)
    # A trial on two rows gives the shapes, so that each block can be written straight into the result.
    results = tuple(np.empty((n_rows, *first.shape[1:]), first.dtype) for first in run(0, 2))

    def fill(span: tuple[int, int]) -> None:
        for result, part in zip(results, run(*span), strict=True):
            result[span[0] : span[1]] = part

    in_threads(fill, pieces, threads)
    return results


# The cache of FittedModel.answers. It is kept outside the model, because predicting must not change a model.
_answers: "weakref.WeakKeyDictionary[ClassIndex, tuple[Any, np.ndarray]]" = weakref.WeakKeyDictionary()


class FittedModel(NamedTuple):
    """All that is needed to predict. Estimators use it, and so can a command that avoids scikit-learn.

    Its first two fields have the names of the estimators' attributes, so that either can read a table.
    """

    schema_: Schema
    metadata_: dict[str, Any]
    state: ModelState
    scorer: Scorer[Any]
    calibration: Any
    labels: ClosedLabels | OpenLabels
    threads: int = 1
    embedder: Any = None

    @property
    def answering(self) -> ModelState:
        """The state, with just the RAMs that answers are read from. A ``max_size`` may leave some out."""
        return self.scorer.answering(self.calibration, self.state)

    def bind(self, X: Any) -> Rows:
        """Rows to answer, as numbers. A damaged photo or sound is warned of, and is unknown."""
        schema = self.schema_
        with passing_over_damage(kinds=schema.kinds) if schema.vectorizers else nullcontext():
            return schema.bind(X, self.threads, self.embedder)

    def judge(self, X: Any) -> Scores:
        """The scores of rows, with classes as numbers."""
        scores = self.judge_bound(rows := self.bind(X))
        return scores if self.schema_.log is None else Scores._make(map(rows.spread, scores))

    def judge_bound(self, rows: Rows) -> Scores:
        """The scores of bound rows, which for a log are its windows."""
        work = partial(self.scorer.judge, self.calibration, state := self.answering)
        return Scores(*map_blocks(state, rows, self.schema_.sources, work, self.threads))

    def decide(self, X: Any) -> Decision:
        """The decision on rows, with classes as labels."""
        return self.judge(X).labelled(self.state.class_index.classes, self.answers)

    def empty_decision(self) -> Decision:
        """A decision on no rows, from which a caller can read the types of its arrays."""
        return Scores.none().labelled(self.state.class_index.classes, self.answers)

    def scores(self, X: Any, decision: Decision | None = None) -> Scores:
        """The scores of rows, with the doubtful ones accepted, since they are no sign of a new class.

        If their ``decision`` is at hand, the rows are only counted. A log has a score for each window.
        """
        if self.schema_.log is not None and not isinstance(X, Bound):
            return self.rows_and_scores(X, decision)[1]
        if decision is None:
            scores = self.judge_bound(X.rows) if isinstance(X, Bound) else self.judge(X)
        elif (n_rows := self.schema_.count_rows(X)) != len(decision.nearest):
            raise ValueError(f"decision is for {len(decision.nearest):,} rows, and X has {n_rows:,}")
        else:
            if isinstance(X, Bound) and X.rows.covered() is not None:
                decision = decision.where(X.rows.positions_given())
            scores = Scores.of(decision, self.state.class_index.classes)
        return scores._replace(accepted=scores.accepted | scores.doubtful)

    def rows_and_scores(self, X: Any, decision: Decision | None = None) -> tuple[Rows, Scores]:
        """The rows as numbers, and their scores. Text is embedded only once."""
        rows = self.schema_.bind(X, self.threads, self.embedder)
        return rows, self.scores(Bound(self.schema_, rows), decision)

    def describe_scoring(self) -> dict[str, Any]:
        """The entries of a summary that describe the threshold. These are quick to compute."""
        return self.scorer.describe(self.calibration, self.state)

    def class_recalls(self) -> dict[Any, tuple[float, int]]:
        """For each class with calibration rows: the share named rightly when left out, and their number."""
        numbers, right = self.scorer.held_out(self.calibration, self.state)
        classes, totals = self.state.class_index.classes.tolist(), np.bincount(numbers).tolist()
        found = zip(classes, np.bincount(numbers, right).tolist(), totals, strict=False)
        return {label: (n_right / total, total) for label, n_right, total in found if total}

    @property
    def answers(self) -> np.ndarray:
        """The answer for each class, and then that for a rejected row."""
        index, setting = self.state.class_index, repr(self.labels)
        if (latest := _answers.get(index)) is None or latest[0] != setting:
            latest = _answers[index] = setting, self.labels.answers(index.classes)
        return latest[1]
