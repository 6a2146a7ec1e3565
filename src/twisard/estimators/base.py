"""The base of the estimators on RAMs."""

import copy
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Generic, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from threadpoolctl import threadpool_limits

from twisard.estimators import saving, sizing
from twisard.estimators.changing import changes_scores, is_recalibrated, warn_of_ending
from twisard.estimators.conventions import set_schema
from twisard.estimators.locking import holding, reads, writes
from twisard.estimators.merging import check_mergeable
from twisard.estimators.reading import to_batch
from twisard.explanation.summaries import Summaries, summarize
from twisard.limits import MAX_ROWS, check_limit
from twisard.model.decision import Decision, Scores
from twisard.model.default.calibration import Familiarity
from twisard.model.plan import Batch, Plan
from twisard.model.predictor import Predictor
from twisard.model.replanning import batch_to_replan
from twisard.model.scorer import Calibration, Scorer
from twisard.model.state import ModelState
from twisard.model.walking import map_blocks
from twisard.native.threads import count_threads
from twisard.parameters import check_size
from twisard.storage import files
from twisard.table.blocks import check_finite
from twisard.table.labels import ClosedLabels, NoLabels, OpenLabels, negative_labels
from twisard.table.media import Media
from twisard.table.rows import Labelled, Rows, TableSample
from twisard.table.schema import Schema
from twisard.thresholds import OneClassError


class RamModel(BaseEstimator, Generic[Calibration]):
    """Holds a state and its calibration. A subclass makes a plan, a scorer and labels from its parameters."""

    categorical: Any
    keep: Any
    n_jobs: int | None
    embedder: Any = None
    max_size: Any = None
    schema_: Schema
    metadata_: dict[str, Any]
    n_features_in_: int
    feature_names_in_: np.ndarray
    _state: ModelState
    _calibration: tuple[int, Calibration] | None
    _summaries: tuple[int, Summaries] | None
    """Each with the version of the state that it was made for."""
    _keeps_rows: ClassVar[bool] = True
    _minds_moving_columns: ClassVar[bool] = False

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        """The encoding and wiring for ``n_rows`` rows like those of ``batch``."""
        raise NotImplementedError

    def _scorer(self) -> Scorer[Calibration]:
        raise NotImplementedError

    def _labels(self) -> ClosedLabels | OpenLabels | NoLabels:
        raise NotImplementedError

    def _check_classes(self, n_classes: int) -> None:
        """Refuse so many classes before they are counted, if the parameters allow fewer."""

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the encoding from these rows, and learn them.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
        y : text or whole numbers, of shape (rows,)
        """
        return self.fit_sample(TableSample(Labelled(X, y)))

    def fit_sample(self, sample: TableSample, count: Callable[[Self], Self] | None = None) -> Self:
        """The steps of every fit, in memory, on files and on Dask: plan, count and calibrate.

        ``count`` takes a model with the plan and no rows, and gives one with all the table's rows. Without
        it, the sample is the table.
        """
        threads = count_threads(self.n_jobs)
        batch, state = self._start(sample)
        if count is None:
            state = state.count(batch, threads)
        else:
            state = count(copy.copy(self)._adopt(batch.schema, state))._state
            if (n_counted := state.n_places) != sample.n_rows:
                raise ValueError(
                    f"the data changed during the fit: it had {sample.n_rows:,} rows, and then {n_counted:,}"
                )
        if state.by_group is not None and not state.in_several_groups()[state.class_index.ids[:-1]].any():
            raise ValueError(
                "to calibrate on held-out groups, some class must have rows in at least 2 groups"
            )
        return self._adopt_fitted(batch.schema, state, None if count else batch)

    def _adopt_fitted(
        self, schema: Schema, state: ModelState, batch: Batch | None, metadata: dict[str, Any] | None = None
    ) -> Self:
        """Calibrate a new state and take it, unless that fails. ``batch``, if given, is all its rows."""
        trial = copy.copy(self)._adopt(schema, state, metadata=metadata)
        calibration = trial._calibrate(batch)
        sizing.check_fits(trial, calibration, "for these columns and classes")
        return self._adopt(schema, state, calibration, metadata)

    def fit_encoding(self, X: Any, y: Any = None, *, n_rows: int | None = None, groups: Any = None) -> Self:
        """Fix the columns, encoding and wiring from a sample, and learn no rows.

        The model is then ready for ``partial_fit`` and ``merge``. ``n_rows`` is how many rows it will learn
        in all, which the default models use to keep their size within bounds.
        """
        check_limit("n_rows", n_rows or 0, MAX_ROWS)
        batch, state = self._start(TableSample(Labelled(X, y, groups), n_rows or 0))
        return self._adopt(batch.schema, state)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows, of known or new classes. On an unfitted model, these rows also fix the encoding.

        A class appears with its first row, so ``classes`` is needed only to make a class of the number that
        the model answers for "unknown".
        """
        return self._learn(Labelled(X, y), classes)

    def forget(self, X: Any, y: Any) -> Self:
        """Take learned rows away. If any was not learned, raise a ValueError and change nothing."""
        return self._forget(Labelled(X, y))

    @reads
    def blank(self) -> Self:
        """A new model with this one's parameters, encoding and wiring, and no rows.

        From then on this model keeps its encoding, so that the two can be merged.
        """
        if self.max_size is not None:  # Its file has only some of the wiring.
            self.require_state("make a blank model")
        state = self._fitted().blank()
        self._state.provisional = False
        return copy.copy(self)._adopt(self.schema_, state, metadata=copy.deepcopy(self.metadata_))

    def merge(self, other: Self) -> Self:
        """Add the rows that ``other`` has learned to this model, and return this model.

        Both must come from one ``fit`` or ``fit_encoding``, through ``blank``, a copy or a saved file.
        """
        # Locks are always taken in one order, so that two merges can't wait for each other.
        first, second = sorted([self, other], key=id)
        merge = partial(holding, second, second is self, partial(self._merge, other))
        return cast(Self, holding(first, first is self, merge))

    @changes_scores
    def _merge(self, other: Self) -> Self:
        state = self.require_state("merge")
        check_mergeable(self, other)
        theirs = other._state
        self._check_classes(state.class_index.count_with(theirs.class_index.classes))
        state.add(theirs, count_threads(self.n_jobs))
        state.provisional, state.declared = False, state.declared | theirs.declared
        return self

    @reads
    def decide(self, X: Any) -> Decision:
        """Each row's answer, nearest class, score and p-value, and whether it is accepted, in one pass."""
        return self._predictor().decide(X)

    def predict(self, X: Any) -> np.ndarray:
        """The answer for each row: a known class or, from a model that can reject, ``unknown_label_``."""
        return self.decide(X).label

    @reads
    def prepare(self) -> Decision:
        """Calibrate now, so that copies need not. Returns a decision on no rows, which shows its types."""
        return self._predictor().prepare()

    @property
    def classes_(self) -> np.ndarray:
        """The known classes, sorted."""
        return self._fitted().class_index.classes

    @property
    def class_counts_(self) -> np.ndarray:
        """How many rows of each class the model holds."""
        return self._fitted().class_index.counts[:-1].copy()

    @reads
    def matching(self, X: Any) -> np.ndarray:
        """Eq. 2a: the share of RAMs in which each class has seen each row's address.

        Returns
        -------
        ndarray of shape (rows, classes), in [0, 1], with columns in the order of ``classes_``
        """
        state = self._answering()
        return self._map(X, lambda _, encoded: (state.matching(encoded.levels),))[0]

    @reads
    def prototypes(self) -> np.ndarray:
        """DRASiW: each class's mental image, in the original units.

        A mental image counts how often each input bit was set, which in a thermometer gives the mean level.

        Returns
        -------
        ndarray of shape (classes, columns in use), with NaN in categorical columns
        """
        state = self._fitted()
        index = state.class_index
        if state.absent and not state.absent.has_sums:
            state.require_whole("give prototypes")
        return state.plan.encoder.decode(state.level_sums[index.ids[:-1]] / index.counts[:-1, None])

    @reads
    def summary(self) -> dict[str, Any]:
        """What the model is and holds, as plain JSON values."""
        return {
            "model": type(self).__name__,
            **self._answering().describe(self.schema_),
            **self.describe_scoring(),
        }

    @reads
    def describe_scoring(self) -> dict[str, Any]:
        """The part of ``summary`` that tells of the threshold, which is quick to get."""
        return self._scorer().describe(self._calibrated() if len(self.classes_) else None, self._state)

    @reads
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, and beside it the state file ``path.state``. :func:`twisard.load` reads them.

        The model file is the one to ship, and holds no training row. The state holds the rows and counts that
        changing the model needs, and only its owner can read it.
        """
        state, calibration, summaries = self._fitted(), None, None
        # A model that can't be calibrated yet can still be saved, to be merged.
        with suppress(NotFittedError, OneClassError):
            calibration = sizing.fitting_calibration(self, "to save it")
            summaries = self.class_summaries() if self.can_explain else None
        files.write(path, saving.as_saved(self, state, calibration, summaries))

    @reads
    def class_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """For each class: how many calibration rows are named rightly when left out, and of how many."""
        numbers, right = self._scorer().held_out(self._calibrated(), self._state)
        n_classes = len(self.classes_)
        return np.bincount(numbers[right], minlength=n_classes), np.bincount(numbers, minlength=n_classes)

    def require_state(self, job: str) -> ModelState:
        """The state, if the model came with it and could be calibrated again after a change."""
        self._scorer()
        self._fitted().require_whole(job)
        return self._state

    def _restore(self, saved: files.SavedModel) -> None:
        self._scorer()
        state, calibration = cast(ModelState, saved.learned), cast(Calibration | None, saved.calibration)
        self._adopt(saved.schema, state, calibration, saved.metadata)
        self._summaries = saved.summaries and (state.version, saved.summaries)

    @writes
    def _adopt(
        self,
        schema: Schema,
        state: ModelState,
        calibration: Calibration | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> Self:
        set_schema(self, schema, metadata or {})
        self._state, self._summaries = state, None
        self._calibration = None if calibration is None else (state.version, calibration)
        return self

    def _read(self, schema: Schema, rows: Labelled) -> Batch:
        return to_batch(schema, self._bind(rows.X, schema), rows, self._labels())

    def _bind(self, X: Any, schema: Schema | None = None) -> Rows:
        return (schema or self.schema_).bind(X, count_threads(self.n_jobs), self.embedder)

    def _media(self) -> Media | None:
        """How text and photos are embedded, for a model that takes them."""
        return None

    def _start(self, sample: TableSample) -> tuple[Batch, ModelState]:
        """The sample's rows, and a state with their plan and no rows."""
        self._scorer()
        check_size(self.max_size)
        schema = Schema.infer(
            sample.rows.X,
            categorical=self.categorical,
            keep=self.keep,
            row_numbers=sample.row_numbers,
            media=self._media(),
        )
        batch = self._read(schema, sample.rows)
        if not len(batch.classes):
            raise ValueError("every row is labelled as unknown, so there is no class to learn")
        return self._planned(batch, sample.n_rows, negative_labels(batch.classes))

    def _planned(self, batch: Batch, n_rows: int, declared: frozenset[float]) -> tuple[Batch, ModelState]:
        """The rows in the columns that will be used, and a state with their plan and no rows."""
        self._check_classes(len(batch.classes))
        if self._minds_moving_columns:
            schema, rows = batch.schema.without_moving(batch.rows, batch.class_numbers, self.keep)
            batch = batch._replace(schema=schema, rows=rows)
        state = ModelState(self._plan(batch, max(n_rows, len(batch.rows))), sampled=self._keeps_rows)
        state.declared = declared
        return batch, state

    @changes_scores
    def _learn(self, rows: Labelled, classes: Any = None) -> Self:
        threads, declared = count_threads(self.n_jobs), negative_labels(classes)
        if not self.__sklearn_is_fitted__():
            batch, state = self._start(TableSample(rows))
            state.provisional, state.declared = state.plan.n_rows > 0, state.declared | declared
            return self._adopt(batch.schema, state.count(batch, threads))
        state = self.require_state("learn")
        batch, declared = self._read(self.schema_, rows), state.declared | declared
        self._labels().refuse_own_answer(self.classes_, batch.classes, declared)
        self._check_classes(state.class_index.count_with(batch.classes))
        declared |= negative_labels(batch.classes)
        if (everything := batch_to_replan(state, batch)) is not None:
            check_finite(batch.rows, self.schema_.sources)  # So that an error counts rows as the user does.
            batch, state = self._planned(everything, 0, declared)
            state.provisional = True
        new = state.count(batch, threads)
        if everything is not None:
            new.examples |= self._state.examples
        if state.class_index.size:
            state.add(new, threads)
        else:
            self._adopt(batch.schema, new, metadata=self.metadata_)
        self._state.declared = declared
        return self

    @changes_scores
    def _forget(self, rows: Labelled) -> Self:
        state = self.require_state("forget")
        state.subtract(
            state.count(self._read(self.schema_, rows), count_threads(self.n_jobs), to_forget=True)
        )
        return self

    def _fitted(self) -> ModelState:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._state

    def _trained(self) -> ModelState:
        if not len(self._fitted().class_index.classes):
            raise NotFittedError("the model has an encoding but no classes: learn or merge some rows first")
        return self._state

    @reads
    def _calibrated(self) -> Calibration:
        """The calibration, made when first needed after a change, so that a stream of updates pays once."""
        state = self._trained()
        if (
            self._calibration is None
            or self._calibration[0] != state.version
            or getattr(self._calibration[1], "max_size", None) != check_size(self.max_size)
        ):
            state.require_whole("calibrate")
            if is_recalibrated(self):
                warn_of_ending()
            self._calibration = state.version, self._calibrate()
        return self._calibration[1]

    def _calibrate(self, batch: Batch | None = None) -> Calibration:
        calibrate = partial(self._scorer().calibrate, batch=batch, threads=count_threads(self.n_jobs))
        if (max_size := check_size(self.max_size)) is None:
            return calibrate(self._state)
        return cast(Calibration, sizing.calibrate_within(max_size, self, calibrate))

    def _answering(self) -> ModelState:
        """The state, less any RAMs that ``max_size`` has no room for."""
        state = self._fitted()
        return state if self.max_size is None or not len(self.classes_) else self._predictor().state

    @property
    def can_explain(self) -> bool:
        """Whether the model has the summaries that explaining needs, or the rows to make them from."""
        return self._keeps_rows and (self._fitted().absent is None or self._summaries is not None)

    def class_summaries(self) -> Summaries:
        """The summaries behind explanations and the monitor, likewise."""
        state = self._trained()
        if self._summaries is None or self._summaries[0] != state.version:
            state.require_whole("explain or group rows")
            with threadpool_limits(1):  # Linear algebra rounds differently on different numbers of threads.
                self._summaries = state.version, summarize(state)
        return self._summaries[1]

    @reads
    def _judge(self, X: Any) -> Scores:
        return self._predictor().judge(X)

    def _predictor(self, calibration: Calibration | None = None) -> Predictor:
        """What answers for the model as it stands. It holds only until the model changes."""
        calibration = self._calibrated() if calibration is None else calibration
        state = calibration.answering(self._state) if isinstance(calibration, Familiarity) else self._state
        parts = self.schema_, self.metadata_, state, self._scorer(), calibration, self._labels()
        return Predictor(*parts, count_threads(self.n_jobs), self.embedder)

    def _map(self, X: Any, work: Callable[..., tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        return map_blocks(self._state, self._bind(X), self.schema_.sources, work, count_threads(self.n_jobs))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
