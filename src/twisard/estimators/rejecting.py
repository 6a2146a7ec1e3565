"""The base of the estimators that can answer "unknown", explain why, and group what they reject."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, Self, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from twisard.discovery import description, grouping
from twisard.embedding.cache import untracked
from twisard.estimators.examples import ExampleModel
from twisard.estimators.locking import reads, writes
from twisard.estimators.ram_model import RamClassifier
from twisard.explanation.explain import explain_rows
from twisard.explanation.known_rows import KnownRows, Similar, similar_rows
from twisard.explanation.results import Explanations
from twisard.explanation.sparse import explain_sparse
from twisard.explanation.summaries import Stamp, Summaries, summarize
from twisard.limits import MAX_COLUMNS, MAX_ROWS
from twisard.model.batch import Batch
from twisard.model.decision import Decision, Recognition, Scores
from twisard.model.fitted import CalibrationT
from twisard.model.state import ModelState
from twisard.native.threads import count_threads, one_thread
from twisard.parameters import check_count
from twisard.storage.files import SavedModel
from twisard.table.labels import OpenLabels, choose_unknown, non_targeted_label
from twisard.table.rows import ArrayRows, Rows
from twisard.table.schema import Bound, Schema
from twisard.table.sparse import SparseRows
from twisard.thresholds import OneClassError


class RejectingModel(ExampleModel, Generic[CalibrationT]):
    """Derives a calibration and summaries of the classes from its sample of rows.

    Both are made when they are next needed after a change, so that a stream of updates pays for them once.
    Each is held with the version of the state that it was made for.
    """

    _calibration: tuple[int, CalibrationT] | None
    _summaries: tuple[Stamp, Summaries] | None

    @reads
    def score_samples(self, X: Any) -> np.ndarray:
        """Tell how familiar each row is.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to score.

        Returns
        -------
        ndarray of shape (rows,)
            A higher score means that the row is more like those that were learned.
        """
        return self._judge(X).score

    @reads
    def explain(self, X: Any, n_columns: int = 3, *, decision: Decision | None = None) -> Explanations:
        """Find the columns that make each row least familiar.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to explain, whether they are rejected or not.
        n_columns : int, default=3
            How many columns to name for each row.
        decision : Decision, optional
            The result of ``decide(X)``, which saves scoring the rows again.

        Returns
        -------
        Explanations
            A list with each row's nearest class, p-value and reasons. Print it, or use its ``columns`` or
            ``to_frame()``.

        Examples
        --------
        >>> from twisard import NoveltyDetector
        >>> model = NoveltyDetector().fit(np.random.default_rng(0).normal(size=(500, 3)))
        >>> model.explain([[0, 9, 0]], n_columns=1)[0].columns
        ['x1']
        """
        check_count("n_columns", n_columns, MAX_COLUMNS)
        known, rows, scores = self._scored(X, decision)
        if isinstance(rows, SparseRows):
            return explain_sparse(known, self.classes_.tolist(), rows, scores, n_columns)

        def rescore(block: np.ndarray, name: str, texts: Sequence[str]) -> np.ndarray:
            schema, threads = self.schema_, count_threads(self.n_jobs)
            with untracked():
                block[:, schema.span(name)] = schema.vectorizers[name].embed(
                    texts, name, threads, self.embedder
                )
            return self._answering()[0].judge(Bound(schema, ArrayRows(block))).score

        with one_thread():
            found = explain_rows(
                known, self.classes_.tolist(), self.schema_, rows, scores, n_columns, rescore
            )
        return Explanations(found[at] for at in rows.spread(np.arange(len(rows))).tolist())

    @reads
    def similar(self, X: Any, k: int = 3) -> Similar:
        """Find the learned rows that are nearest to each row, among those that the state has kept.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to find neighbours for.
        k : int, default=3
            How many learned rows to give for each.

        Returns
        -------
        Similar
            The neighbours of each row, nearest first.
        """
        self._trained_state().require_state_file("find similar rows")
        known, count = KnownRows(self._state, self._class_summaries()), check_count("k", k, MAX_ROWS)
        with one_thread():
            return similar_rows(known, self.classes_, self.schema_, self._bind(X), count)

    @reads
    def discover(self, X: Any, *, decision: Decision | None = None) -> np.ndarray:
        """Group the rejected rows into candidate classes, however many there are.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            All the rows, and not only the rejected ones. The accepted rows tell how many false rejections to
            expect.
        decision : Decision, optional
            The result of ``decide(X)``, which saves scoring the rows again.

        Returns
        -------
        ndarray of shape (rows,)
            Each row's group, from 0 for the largest. Accepted rows, and rejected rows in no group, get -1.

        Examples
        --------
        >>> from twisard import NoveltyDetector
        >>> rows = np.random.default_rng(0).normal(size=(700, 3))
        >>> rows[600:, 0] += 12
        >>> groups = NoveltyDetector().fit(rows[:500]).discover(rows[500:])
        >>> int(np.median(groups[:100])), int(np.median(groups[100:]))
        (-1, 0)
        """
        known, rows, scores = self._scored(X, decision)
        with one_thread():
            return rows.spread(grouping.discover(known, rows, scores, self.schema_))

    @reads
    def describe_groups(
        self, X: Any, groups: Any, *, decision: Decision | None = None
    ) -> list[description.Group]:
        """Describe the groups that ``discover`` found, so that a person can name them.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows that were given to ``discover``.
        groups : array-like of shape (rows,)
            The result of ``discover``.
        decision : Decision, optional
            The result of ``decide(X)``, which saves scoring the rows again.

        Returns
        -------
        list of Group
            Each group's size, its nearest class, the columns that set it apart, and its typical rows.
        """
        (known, rows, scores), groups = self._scored(X, decision), np.asarray(groups)
        if groups.shape != (n_rows := rows.count_given(),) or groups.dtype.kind not in "iu":
            raise ValueError(f"groups must be {n_rows:,} whole numbers, one for each row, as discover gives")
        return description.describe(known, self.classes_.tolist(), self.schema_, rows, scores, groups)

    def _scored(self, X: Any, decision: Decision | None) -> tuple[KnownRows, Rows, Scores]:
        model, X = self._answering(X, strict=True)
        rows, scores = model.rows_and_scores(X, decision)
        return KnownRows(self._state, self._recent_summaries()), rows, scores

    # The calibration.

    @reads
    def _calibrated(self) -> CalibrationT:
        state = self._trained_state()
        if self._calibration is None or not self._is_current(*self._calibration):
            state.require_state_file("calibrate")
            self._hold((state.version, self._calibrate(self.schema_, self.metadata_, state)))
        return cast(tuple[int, CalibrationT], self._calibration)[1]

    def _hold(self, calibration: tuple[int, CalibrationT] | None) -> None:
        self._calibration = calibration

    def _is_current(self, version: int, calibration: CalibrationT) -> bool:
        return version == self._state.version

    def _calibrate(
        self, schema: Schema, metadata: dict[str, Any], state: ModelState, batch: Batch | None = None
    ) -> CalibrationT:
        """A calibration for these parts, which need not be the model's own yet."""
        return cast(CalibrationT, self._scorer().calibrate(state, batch, count_threads(self.n_jobs)))

    def _finish_fit(
        self, schema: Schema, metadata: dict[str, Any], state: ModelState, batch: Batch | None
    ) -> Self:
        return self._adopt(schema, metadata, state, self._calibrate(schema, metadata, state, batch))

    @writes
    def _adopt(
        self,
        schema: Schema,
        metadata: dict[str, Any],
        state: ModelState,
        calibration: CalibrationT | None = None,
        summaries: Summaries | None = None,
    ) -> Self:
        self._hold(None if calibration is None else (state.version, calibration))
        self._summaries = None if summaries is None else (Stamp.of(state), summaries)
        return super()._adopt(schema, metadata, state)

    # The summaries behind explanations, discovery and the monitor.

    def _can_explain(self) -> bool:
        return self._fitted_state().missing_state is None or self._summaries is not None

    @reads
    def _class_summaries(self) -> Summaries:
        state = self._trained_state()
        if self._summaries is None or self._summaries[0].version != state.version:
            state.require_state_file("explain or group rows")
            with one_thread():
                self._summaries = Stamp.of(state), summarize(state)
        return self._summaries[1]

    def _recent_summaries(self) -> Summaries:
        """Summaries that may lack the last few rows, as long as the calibration lacks them too."""
        if self._summaries is not None and self._calibration is not None:
            stamp, summaries = self._summaries
            if stamp.version >= self._calibration[0] and stamp.still_describes(self._state):
                return summaries
        return self._class_summaries()

    # Saving and restoring.

    def _saved(self) -> SavedModel:
        saved = super()._saved()
        # A model that can't be calibrated yet can still be saved, to be merged.
        with suppress(NotFittedError, OneClassError):
            saved = saved._replace(calibration=self._calibration_to_save())
            saved = saved._replace(summaries=self._class_summaries() if self._can_explain() else None)
        return saved

    def _calibration_to_save(self) -> CalibrationT:
        return self._calibrated()

    def _restore(self, saved: SavedModel) -> None:
        self._scorer()
        state, calibration = cast(ModelState, saved.learned), cast(CalibrationT | None, saved.calibration)
        self._adopt(saved.schema, saved.metadata, state, calibration, saved.summaries)


class RejectingClassifier(RamClassifier, RejectingModel[CalibrationT]):
    """A model that names a known class, or answers ``unknown_label_``."""

    unknown_label: Any

    @property
    def unknown_label_(self) -> Any:
        """The answer for a rejected row."""
        return choose_unknown(self.classes_, self.unknown_label)

    def recognize(self, X: Any) -> Recognition:
        """Answer each row, and give its nearest known class and its p-value.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer.

        Returns
        -------
        Recognition
            The arrays ``label``, ``nearest`` and ``p_value``, which unpack in that order.
        """
        decision = self.decide(X)
        return Recognition(decision.label, decision.nearest, decision.p_value)

    @reads
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure accuracy, where "unknown" is the right answer for a row of a class that the model lacks.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The test rows.
        y : array-like of shape (rows,)
            Their true classes, which may include classes that the model has not learned.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The share of rows that get the right answer.
        """
        scores = self._judge(X)
        classes, numbers = self._labels().number(y, len(scores.nearest))
        truth = np.append(self._state.class_index.find(classes)[:-1], -1)[numbers]
        return float(
            np.average(np.where(scores.accepted, scores.nearest, -1) == truth, weights=sample_weight)
        )

    @writes
    def relabel(self, ids: Any, labels: Any) -> Self:
        """Correct the labels of some examples. Those that change count as taught, and are always kept.

        Parameters
        ----------
        ids : str or array-like of str
            IDs from ``examples()``.
        labels : label or array-like
            One label for all of them, or one for each. A new label makes a new class, and the label for
            "unknown" marks examples of what to reject.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from twisard import OpenSetClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> y[0] = 2
        >>> model = OpenSetClassifier().fit(X, y)
        >>> wrong = model.examples().query("suggested == 0")
        >>> model.relabel(wrong["id"], wrong["suggested"]).class_counts_.tolist()
        [50, 50, 50]
        """
        ids, labels = np.ravel(ids).tolist(), np.asarray(labels, object)
        if labels.ndim and labels.shape != (len(ids),):
            raise ValueError(f"give one label, or one for each of the {len(ids):,} IDs, not {labels.size:,}")
        given = np.broadcast_to(labels, len(ids)).tolist()
        self._relabel(ids, [self._junk_label() if each == self.unknown_label_ else each for each in given])
        return self

    def _junk_label(self) -> Any:
        return non_targeted_label(self.unknown_label)

    def _shown_label(self, label: Any) -> Any:
        return self.unknown_label_ if label == self._junk_label() else label

    def _labels(self) -> OpenLabels:
        return OpenLabels(self.unknown_label)


def can_explain(model: RejectingModel[Any]) -> bool:
    """Whether the model has the summaries that explaining needs, or the rows to make them from."""
    return model._can_explain()


def class_summaries(model: RejectingModel[Any]) -> Summaries:
    """The summaries of the model's classes, which are made now if they were not yet."""
    return model._class_summaries()
