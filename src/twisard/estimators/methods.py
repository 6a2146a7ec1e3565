"""Methods that only some estimators have. Each class lists those that it takes."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from twisard.discovery import description, grouping
from twisard.embedding.recall import unremarked
from twisard.estimators.base import RamModel
from twisard.estimators.changing import changes_scores
from twisard.estimators.locking import reads
from twisard.estimators.sizing import fitting_calibration
from twisard.explanation.explain import explain_rows
from twisard.explanation.known import KnownRows
from twisard.explanation.results import Explanations
from twisard.explanation.similar import Similar, similar_rows
from twisard.export.constants import constants_of
from twisard.export.header import check_name, write_header
from twisard.limits import MAX_COLUMNS, MAX_ROWS
from twisard.model.decision import Decision, Recognition, Scores
from twisard.model.replanning import kept_batch
from twisard.native.threads import count_threads
from twisard.parameters import check_count, spelled
from twisard.table.rows import ArrayRows, Rows
from twisard.table.schema import Bound

Model = TypeVar("Model", bound=RamModel)


@changes_scores
def forget_class(self: Model, label: Any) -> Model:
    """Take away a class and all its rows."""
    state = self.require_state("forget")
    classes, numbers = self._labels().number([label], 1)
    number = state.class_index.find(classes)[numbers[0]]
    if number < 0 or not state.class_index.counts[number]:
        raise ValueError(f"can't forget {label!r}: the model has no such class")
    return self._adopt(self.schema_, state.without(number), metadata=self.metadata_)


@changes_scores
def refit(self: Model, *, drop_rows: bool = False) -> Model:
    """Choose the encoding again from the rows in the state, and learn them: a ``fit`` without the table.

    A large model has kept only a sample of its rows. It refuses unless ``drop_rows`` lets the others go.
    The model can no longer be merged with those that have its old encoding.
    """
    state, threads = self.require_state("refit"), count_threads(self.n_jobs)
    batch = kept_batch(self._trained(), self.schema_)
    if len(batch.rows) < state.n_rows and not (drop_rows and len(batch.classes)):
        raise ValueError(
            f"the state holds {len(batch.rows):,} of the model's {state.n_rows:,} rows, and a refit would "
            "lose the others. Fit again on the whole table, or pass "
            f"{spelled('drop_rows=True', '--drop-rows')}"
        )
    batch, blank = self._planned(batch, 0, state.declared)
    new = blank.count(batch, threads)
    new.examples = state.examples
    return self._adopt_fitted(batch.schema, new, batch, self.metadata_)


@reads
def export(self: RamModel, path: str | os.PathLike[str], *, name: str = "twisard") -> int:
    """Write the model, with its rates as they are set now, as one C99 header.

    Every name in it begins with ``name``. Returns the bytes that it takes at most when compiled for size.
    """
    check_name(name)
    constants = constants_of(self._predictor(fitting_calibration(self, "to export it")))
    write_header(constants, path, name)
    return constants.nbytes


def recognize(self: RamModel, X: Any) -> Recognition:
    """Each row's answer, with its nearest known class and its p-value."""
    decision = self.decide(X)
    return Recognition(decision.label, decision.nearest, decision.p_value)


@reads
def score(self: RamModel, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Accuracy, where "unknown" is the right answer for a row of a class that the model lacks."""
    scores = self._judge(X)
    classes, numbers = self._labels().number(y, len(scores.nearest))
    truth = np.append(self._state.class_index.find(classes)[:-1], -1)[numbers]
    return float(np.average(np.where(scores.accepted, scores.nearest, -1) == truth, weights=sample_weight))


def score_samples(self: RamModel, X: Any) -> np.ndarray:
    """How familiar each row is: higher is more familiar."""
    return self._judge(X).score


@reads
def explain(self: RamModel, X: Any, n_columns: int = 3, *, decision: Decision | None = None) -> Explanations:
    """Each row's nearest class, its p-value, and the ``n_columns`` columns that make it least familiar.

    ``decision``, the result of ``decide(X)`` if you have it, saves scoring the rows again.

    Returns
    -------
    Explanations
        A list with one item for each row. Print it, or use its ``columns`` or ``to_frame()``.
    """
    check_count("n_columns", n_columns, MAX_COLUMNS)
    known, rows, scores = _scored(self, X, decision)

    def rescore(block: np.ndarray, name: str, texts: Sequence[str]) -> np.ndarray:
        schema, threads = self.schema_, count_threads(self.n_jobs)
        with unremarked():
            block[:, schema.span(name)] = schema.vectorizers[name].embed(texts, name, threads, self.embedder)
        return self._judge(Bound(schema, ArrayRows(block))).score

    with threadpool_limits(1):  # Linear algebra rounds differently on different numbers of threads.
        return explain_rows(known, self.classes_.tolist(), self.schema_, rows, scores, n_columns, rescore)


@reads
def discover(self: RamModel, X: Any, *, decision: Decision | None = None) -> np.ndarray:
    """Group the rejected rows into candidate classes, however many there are.

    Pass the accepted rows too: they tell how many false rejections to expect.
    ``decision`` is as for ``explain``.

    Returns
    -------
    ndarray of shape (rows,)
        Each row's group, from 0 for the largest. Accepted rows and loners get -1.
    """
    known, rows, scores = _scored(self, X, decision)
    with threadpool_limits(1):
        return grouping.discover(known, rows, scores)


@reads
def describe_groups(
    self: RamModel, X: Any, groups: Any, *, decision: Decision | None = None
) -> list[description.Group]:
    """The size, nearest class, telling columns and typical rows of each group that ``discover`` found."""
    (known, rows, scores), groups = _scored(self, X, decision), np.asarray(groups)
    if groups.shape != (len(rows),) or groups.dtype.kind not in "iu":
        raise ValueError(f"groups must be {len(rows):,} whole numbers, one for each row, as discover gives")
    return description.describe(known, self.classes_.tolist(), self.schema_, rows, scores, groups)


@reads
def similar(self: RamModel, X: Any, k: int = 3) -> Similar:
    """The ``k`` learned rows that are nearest to each row, among those that the state has kept."""
    self._trained().require_whole("find similar rows")
    known, count = KnownRows(self._state, self.class_summaries()), check_count("k", k, MAX_ROWS)
    with threadpool_limits(1):
        return similar_rows(known, self.classes_, self.schema_, self._bind(X), count)


def _scored(model: RamModel, X: Any, decision: Decision | None) -> tuple[KnownRows, Rows, Scores]:
    rows, scores = rows_and_scores(model, X, decision)
    return KnownRows(model._state, model.class_summaries()), rows, scores


def rows_and_scores(model: RamModel, X: Any, decision: Decision | None) -> tuple[Rows, Scores]:
    """``X`` as numbers, and its scores, from ``decision`` if there is one. Text is embedded only once."""
    model._trained()
    rows = model._bind(X)
    scores = (
        model._judge(Bound(model.schema_, rows)) if decision is None else Scores.of(decision, model.classes_)
    )
    if len(rows) != len(scores.nearest):
        raise ValueError(f"decision is for {len(scores.nearest):,} rows, and X has {len(rows):,}")
    return rows, scores
