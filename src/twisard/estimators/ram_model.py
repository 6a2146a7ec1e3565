"""The base of the estimators that count rows in RAMs: fitting, learning, forgetting and merging."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from twisard.estimators.base import Model
from twisard.estimators.locking import holding, reads, writes
from twisard.limits import MAX_ROWS, check_limit
from twisard.model.batch import Batch, to_batch, with_overlap_groups
from twisard.model.class_index import check_same_type
from twisard.model.decision import Decision, Scores
from twisard.model.fair_rows import FairRows
from twisard.model.fitted import FittedModel, Scorer, map_blocks
from twisard.model.plan import Plan
from twisard.model.replanning import batch_to_replan, carry_over
from twisard.model.state import ModelState
from twisard.native.threads import count_threads
from twisard.signals.log import to_learn
from twisard.storage import files
from twisard.storage.plan import check_same_encoding
from twisard.table.labels import ClosedLabels, OpenLabels, negative_labels
from twisard.table.media import SIGNAL
from twisard.table.names import list_names
from twisard.table.rows import Labelled, Rows, TableSample
from twisard.table.schema import Schema


class RamModel(Model):
    """Holds the counts of the rows that it has learned.

    A subclass makes three things from its parameters: a plan, a scorer and a way to read labels.
    """

    categorical: Any
    keep: Any
    embedder: Any = None
    _state: ModelState
    _keeps_rows: ClassVar[bool] = False
    """Whether the state keeps a sample of the rows beside their counts."""

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the encoding from these rows, and learn them. Whatever was learned before is dropped.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows. They may have categories and empty cells.
        y : array-like of shape (rows,)
            The class of each row, as text or whole numbers.

        Returns
        -------
        self
        """
        return self._fit(TableSample(Labelled(X, y)))

    def fit_encoding(self, X: Any, y: Any = None, *, n_rows: int | None = None, groups: Any = None) -> Self:
        """Fix the columns, encoding and wiring from a sample, and learn no rows.

        The model is then ready for ``partial_fit`` and ``merge``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            A sample of the rows that the model will learn.
        y : array-like of shape (rows,), optional
            The class of each row. A novelty detector needs none.
        n_rows : int, optional
            How many rows the model will learn in all. The default models use it to limit their size.
        groups : array-like of shape (rows,), optional
            The group of each row, if the model will learn rows with groups.

        Returns
        -------
        self
        """
        check_limit("n_rows", n_rows or 0, MAX_ROWS)
        batch, state = self._start(TableSample(Labelled(X, y, groups), n_rows or 0))
        state.only_adds = True
        return self._adopt(batch.schema, {}, state)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows, of known or new classes. On an unfitted model, these rows also fix the encoding.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to learn.
        y : array-like of shape (rows,)
            The class of each row. A class appears with its first row.
        classes : array-like, optional
            Needed only to make a class of the number that the model answers for "unknown".

        Returns
        -------
        self
        """
        return self._learn(Labelled(X, y), classes)

    def forget(self, X: Any, y: Any) -> Self:
        """Take learned rows away.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows, as they were learned.
        y : array-like of shape (rows,)
            The labels that they were learned with.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If any of the rows was not learned. The model is then unchanged.
        """
        return self._forget(Labelled(X, y))

    @reads
    def blank(self) -> Self:
        """Make a model with this one's parameters, encoding and wiring, and no rows.

        From then on this model keeps its encoding, so that the two can be merged.

        Returns
        -------
        estimator
            A new model of the same class.
        """
        state = self._fitted_state().blank()
        self._state.provisional = False
        return copy.copy(self)._adopt(self.schema_, copy.deepcopy(self.metadata_), state)

    def merge(self, other: Self) -> Self:
        """Add the rows that another model has learned to this one.

        Parameters
        ----------
        other : estimator
            A model of the same class, which is left as it is. Both must come from one ``fit`` or
            ``fit_encoding``, through ``blank``, a copy or a saved file.

        Returns
        -------
        self
        """
        # Locks are always taken in one order, so that two merges can't wait for each other.
        first, second = sorted([self, other], key=id)
        merge = partial(holding, second, second is self, partial(self._merge, other))
        return cast(Self, holding(first, first is self, merge))

    @reads
    def decide(self, X: Any) -> Decision:
        """Find all that the model can say of each row, in one pass.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        Decision
            Each row's answer, nearest class, score and p-value, and whether it is accepted.
        """
        model, X = self._answering(X)
        return model.decide(X)

    def predict(self, X: Any) -> np.ndarray:
        """Name the class of each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
            A known class for each row, or ``unknown_label_`` where the row is rejected.
        """
        return self.decide(X).label

    @property
    def classes_(self) -> np.ndarray:
        """The known classes, sorted."""
        return self._fitted_state().class_index.classes

    @property
    def class_counts_(self) -> np.ndarray:
        """How many rows of each class the model has learned."""
        return self._fitted_state().class_index.counts[:-1].copy()

    @reads
    def matching(self, X: Any) -> np.ndarray:
        """Find the share of RAMs in which each class has seen each row's address (Cardoso et al., Eq. 2a).

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to match.

        Returns
        -------
        ndarray of shape (rows, classes)
            Shares from 0 to 1, with columns in the order of ``classes_``.
        """
        state = self._answering_state()
        return self._map(X, lambda _, encoded: (state.matching(encoded.levels),))[0]

    @reads
    def prototypes(self) -> np.ndarray:
        """Give each class's mental image (DRASiW), in the original units.

        A mental image counts how often each input bit was set, which in a thermometer gives the mean level.

        Returns
        -------
        ndarray of shape (classes, columns in use)
            A typical row for each class, with NaN in categorical columns. A class of fewer than three
            distinct rows has NaN throughout, since its mean would show them.
        """
        state = self._fitted_state()
        index = state.class_index
        if state.missing_state and not state.missing_state.has_sums:
            state.require_state_file("give prototypes")
        images = state.plan.encoder.decode(state.level_sums[index.ids[:-1]] / index.counts[:-1, None])
        return np.where(state.small_classes()[:-1, None], np.nan, images)

    @reads
    def summary(self) -> dict[str, Any]:
        """Describe what the model is and holds, as ``twisard inspect`` does.

        Returns
        -------
        dict
            Plain JSON values: the rows, classes and columns, the RAMs, and what any threshold rests on.
        """
        described = {"model": type(self).__name__, **self._answering_state().describe(self.schema_)}
        calibration = self._answering()[0].calibration if len(self.classes_) else None
        return described | self._scorer().describe(calibration, self._state)

    @reads
    def save(self, path: str | os.PathLike[str], *, drop_taught: bool = False) -> None:
        """Write the model file, and beside it the state file. :func:`twisard.load` reads them.

        The model file is the one to ship. The state holds the rows and counts that changing the model needs,
        and only its owner can read it. If the model file comes close to single training rows, as it does when
        a class has fewer than three distinct rows, it is its owner's alone too, and a
        :class:`twisard.PrivateFileWarning` says why.

        Parameters
        ----------
        path : str or path
            The model file. The state file has the same name, with ``.state`` added.
        drop_taught : bool, default=False
            Whether to replace a model that has taught examples of which this one knows nothing. By default
            that raises a ValueError, since they may exist nowhere else.
        """
        files.write(path, self._saved(), drop_taught)

    # What a subclass provides.

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        """The encoding and wiring for ``n_rows`` rows like those of ``batch``."""
        raise NotImplementedError

    def _scorer(self) -> Scorer[Any]:
        """What turns hits into decisions. Making it checks the parameters that it takes."""
        raise NotImplementedError

    def _labels(self) -> ClosedLabels | OpenLabels:
        raise NotImplementedError

    def _junk_label(self) -> Any:
        """The label of rows that are to be rejected, if the model takes such rows."""
        return None

    def _check_classes(self, n_classes: int) -> None:
        """Refuse so many classes before they are counted, if the parameters allow fewer."""

    def _calibrated(self) -> Any:
        """What the scorer needs beside the counts. A model that never rejects needs nothing."""
        self._trained_state()
        return ()

    def _fair_rows_after(self, new: ModelState, are_picked: bool) -> FairRows:
        """Which rows may calibrate once those of ``new`` are learned."""
        return self._state.fair

    @contextmanager
    def _changing(self, batch: Batch | None = None, is_learned: bool = True) -> Iterator[None]:
        """Surrounds every change to what a fitted model has learned.

        The ``batch`` is given if the whole change is that it is learned, or forgotten.
        """
        yield

    # Fitting.

    def _fit(self, sample: TableSample, count: Callable[[Self], Self] | None = None) -> Self:
        batch, state = self._start(sample)
        if count is None:
            state = state.count(batch, count_threads(self.n_jobs))
        else:
            state = count(copy.copy(self)._adopt(batch.schema, {}, state.blank()))._state
            state.only_adds = False
            if state.next_position != sample.n_rows:
                raise ValueError(
                    f"the data changed during the fit: it had {sample.n_rows:,} rows, "
                    f"and then {state.next_position:,}"
                )
        if state.by_group is not None and not state.in_several_groups()[state.class_index.ids[:-1]].any():
            raise ValueError(
                "to calibrate on held-out groups, some class must have rows in at least 2 groups"
                + (
                    ". In a log with no groups, the window is too long: some class needs 2 recordings, or "
                    "one recording of at least 2 windows"
                )
                * bool(batch.schema.log)
            )
        return self._finish_fit(batch.schema, {}, state, None if count else batch)

    def _start(self, sample: TableSample) -> tuple[Batch, ModelState]:
        """The sample's rows, and a state with their plan and no rows."""
        self._scorer()
        batch = with_overlap_groups(self._read(self._infer_schema(sample), sample.rows))
        if not len(batch.classes):
            raise ValueError("every row is labelled as unknown, so there is no class to learn")
        return self._planned(batch, sample.n_rows, negative_labels(batch.classes))

    def _infer_schema(self, sample: TableSample) -> Schema:
        return Schema.infer(
            sample.rows.X,
            categorical=self.categorical,
            keep=self.keep,
            row_numbers=sample.row_numbers,
            y=sample.rows.y,
        )

    def _planned(
        self, batch: Batch, n_rows: int, negative_classes: frozenset[float]
    ) -> tuple[Batch, ModelState]:
        """The rows in the columns that will be used, and a state with their plan and no rows."""
        self._check_classes(len(batch.classes))
        plan = self._plan(batch, max(n_rows, len(batch.rows)))
        if getattr(self, "feature_range", None) is not None:  # Its one centroid is the middle of that range.
            channels = replace(plan.encoder.channels, from_few_rows=False)
            plan = plan._replace(encoder=replace(plan.encoder, channels=channels))
        state = ModelState(plan, sampled=self._keeps_rows)
        state.negative_classes = negative_classes
        return batch, state

    def _finish_fit(
        self, schema: Schema, metadata: dict[str, Any], state: ModelState, batch: Batch | None
    ) -> Self:
        """Take a newly counted state. ``batch`` is all of its rows, if they are in memory."""
        return self._adopt(schema, metadata, state)

    @writes
    def _adopt(self, schema: Schema, metadata: dict[str, Any], state: ModelState) -> Self:
        self._set_schema(schema, metadata)
        self._state = state
        return self

    # Changing what was learned.

    @writes
    def _learn(self, rows: Labelled, classes: Any = None) -> Self:
        threads, negative_classes = count_threads(self.n_jobs), negative_labels(classes)
        if not self.__sklearn_is_fitted__():
            batch, state = self._start(TableSample(rows))
            state.provisional, state.negative_classes = (
                state.plan.n_rows > 0,
                state.negative_classes | negative_classes,
            )
            return self._adopt(batch.schema, {}, state.count(batch, threads))
        self._whole_state("learn")
        self._learn_batch(self._read_more(rows), negative_classes)
        return self

    def _learn_batch(self, batch: Batch, declared: frozenset[float]) -> None:
        """Learn a batch. The negative numbers in ``declared`` may be classes."""
        self._check_labels(batch.classes, declared)
        self._add(self._state.count(batch, count_threads(self.n_jobs)), batch, declared)

    def _check_labels(self, classes: np.ndarray, declared: frozenset[float] = frozenset()) -> None:
        state = self._state
        self._labels().check_not_unknown_label(self.classes_, classes, state.negative_classes | declared)
        self._check_classes(state.class_index.count_with(classes))
        check_same_type(self.classes_, classes)

    def _add(
        self,
        new: ModelState,
        batch: Batch,
        declared: frozenset[float] = frozenset(),
        are_picked: bool = False,
    ) -> None:
        """Add a batch that was counted into ``new``. ``are_picked`` says that it is no fair sample."""
        state, threads = self._state, count_threads(self.n_jobs)
        negative_classes = state.negative_classes | declared | negative_labels(batch.classes)
        fair, everything = self._fair_rows_after(new, are_picked), batch_to_replan(state, batch)
        if everything is not None or not state.class_index.size:
            examples = copy.deepcopy(state.examples)
            examples.add(new.examples)
            new.examples, new.names = examples, state.names | new.names
        if everything is not None:
            samples = [state.kept_rows.followed_by(new.kept_rows)]
            both = state.view(fair=fair, samples=samples, examples=new.examples, names=new.names)
            batch, blank = self._planned(everything, 0, negative_classes)
            blank.provisional = True
            new = blank.count(batch, threads)
            carry_over(both, self.schema_, new, batch.schema)
        with self._changing(batch):
            if everything is None and state.class_index.size:
                state.add(new, threads)
                state.fair = fair
            else:
                self._adopt(batch.schema, self.metadata_, new)
            self._state.negative_classes = negative_classes

    @writes
    def _forget(self, rows: Labelled) -> Self:
        state = self._whole_state("forget")
        batch = self._read_more(rows)
        counted = state.count(batch, count_threads(self.n_jobs), to_forget=True)
        with self._changing(batch, is_learned=False):
            state.subtract(counted)
        return self

    def _merge(self, other: Self) -> Self:
        state = self._whole_state("merge")
        if type(other) is not type(self):
            raise ValueError(
                f"can't merge models of two kinds: {type(other).__name__} into {type(self).__name__}"
            )
        theirs = other._fitted_state()
        theirs.require_state_file("merge")
        check_same_encoding(self.schema_, state.plan, other.schema_, theirs.plan)
        self._check_classes(state.class_index.count_with(theirs.class_index.classes))
        with self._changing():
            state.add(theirs, count_threads(self.n_jobs))
            state.provisional, state.negative_classes = (
                False,
                state.negative_classes | theirs.negative_classes,
            )
        return self

    # The state, as far as each job needs it.

    def _fitted_state(self) -> ModelState:
        """The state, which may have an encoding and no rows."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._state

    def _trained_state(self) -> ModelState:
        """The state, if it has a class."""
        if not len(self._fitted_state().class_index.classes):
            raise NotFittedError("the model has an encoding but no classes: learn or merge some rows first")
        return self._state

    def _whole_state(self, job: str) -> ModelState:
        """The state, if the model came with its state file and could be calibrated again after a change."""
        self._scorer()
        self._fitted_state().require_state_file(job)
        return self._state

    def _answering_state(self) -> ModelState:
        """The state, with just the RAMs that answers are read from."""
        return self._fitted_state()

    @reads
    def _fitted_model(self) -> FittedModel:
        """The model as a plain value, which holds only until the model changes."""
        return self._model_with(self._calibrated())

    def _model_with(self, calibration: Any) -> FittedModel:
        parts = self.schema_, self.metadata_, self._state, self._scorer(), calibration, self._labels()
        return FittedModel(*parts, count_threads(self.n_jobs), self.embedder)

    def _answering(self, X: Any = None, *, strict: bool = False) -> tuple[FittedModel, Any]:
        """The model that answers ``X``, and ``X``, which may have been bound. The caller holds the lock.

        Unlike ``_fitted_model``, it may have a calibration from before the latest rows. If ``strict``, a
        damaged photo is an error.
        """
        return self._fitted_model(), X

    def _judge(self, X: Any) -> Scores:
        model, X = self._answering(X)
        return model.judge(X)

    # Reading rows.

    def _bind(self, X: Any, schema: Schema | None = None) -> Rows:
        return (schema or self.schema_).bind(X, count_threads(self.n_jobs), self.embedder)

    def _read(self, schema: Schema, rows: Labelled) -> Batch:
        rows = to_learn(schema, rows, count_threads(self.n_jobs))
        return to_batch(schema, self._bind(rows.X, schema), rows, self._labels())

    def _read_more(self, rows: Labelled) -> Batch:
        """Rows for the fitted model, with the groups that it would find or has found for them."""
        batch, state = self._read(self.schema_, rows), self._state
        needs_groups = state.by_group is not None and SIGNAL in self.schema_.kinds
        return with_overlap_groups(batch, state.kept_rows) if needs_groups else batch

    def _map(self, X: Any, work: Callable[..., tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        rows, threads = self._bind(X), count_threads(self.n_jobs)
        return tuple(map(rows.spread, map_blocks(self._state, rows, self.schema_.sources, work, threads)))

    @reads
    def _empty_decision(self) -> Decision:
        return self._answering()[0].empty_decision()

    # Saving and restoring.

    def _saved(self) -> files.SavedModel:
        state = self._fitted_state()
        return self._as_saved(self.schema_, self.metadata_, state.class_index.classes, state)

    def _restore(self, saved: files.SavedModel) -> None:
        self._scorer()
        self._adopt(saved.schema, saved.metadata, cast(ModelState, saved.learned))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")


class RamClassifier(ClassifierMixin, RamModel):
    """A model on RAMs that has classes."""

    @writes
    def forget_class(self, label: Any) -> Self:
        """Take away a class and all its rows.

        Parameters
        ----------
        label : text or number
            The class. The label for "unknown" takes away the non-targeted rows.

        Returns
        -------
        self
        """
        state = self._whole_state("forget")
        classes, numbers = self._labels().number([label], 1)
        number = state.class_index.find(classes)[numbers[0]]
        if number < 0 or not state.class_index.counts[number]:
            raise ValueError(f"can't forget {label!r}: the model has no such class")
        with self._changing():
            return self._adopt(self.schema_, self.metadata_, state.without(number))

    @writes
    def rename(self, names: Mapping[Any, Any]) -> Self:
        """Give classes other names. A name that another class has joins the two.

        Parameters
        ----------
        names : dict
            The new name for each old one. All take effect at once, so two classes can swap names. A class
            that is given the label for "unknown" becomes non-targeted rows, and the other way round.

        Returns
        -------
        self

        Examples
        --------
        >>> from twisard import WiSARD
        >>> model = WiSARD().fit([[0.0], [1.0], [2.0]], ["nut", "wahser", "washer"])
        >>> model.rename({"wahser": "washer"}).class_counts_.tolist()
        [1, 2]
        """
        state, names = self._whole_state("rename"), dict(names)
        index, junk = state.class_index, self._junk_label()
        labels = [*index.classes.tolist(), *[junk] * bool(index.counts[-1])]
        if absent := [label for label in names if label not in labels]:
            raise ValueError(
                f"can't rename {absent[0]!r}: the model's classes are {list_names(self.classes_.tolist())}"
            )
        renamed = [names.get(label, label) for label in labels]
        if renamed == labels:
            return self
        classes, numbers = self._labels().number(np.array(renamed, object), len(renamed))
        self._labels().check_not_unknown_label(index.classes, classes, state.negative_classes)
        new = state.renamed(classes, np.append(numbers, len(classes))[: len(index.counts)])
        new.negative_classes |= negative_labels(classes)
        known = [*classes.tolist(), junk]
        names = {old: known[number] for old, number in zip(labels, numbers.tolist(), strict=True)}
        new.examples = new.examples.renamed(names)
        if new.examples.lessons:
            new.examples.note_lesson()
        with self._changing():
            self._adopt(self.schema_, self.metadata_, new)
        self._rename_settings(names)
        return self

    def _rename_settings(self, names: Mapping[Any, Any]) -> None:
        """Make the parameters that name classes follow a renaming."""


RamModelT = TypeVar("RamModelT", bound=RamModel)


def fit_in_parts(
    model: RamModelT, sample: TableSample, count: Callable[[RamModelT], RamModelT] | None
) -> RamModelT:
    """Fit on a table that is not in memory: plan from its sample, count all its rows, and calibrate.

    ``count`` takes a model with the plan and no rows, and gives one that has learned the whole table. It is
    None if the sample is the whole table.
    """
    return model._fit(sample, count)


def require_state(model: RamModel, job: str) -> ModelState:
    """The model's state. Raises a ValueError that names the ``job`` if the model was loaded without it."""
    return model._whole_state(job)


def fitted_state(model: RamModel) -> ModelState:
    """The model's state, as far as the model came with it."""
    return model._fitted_state()


def saved_model(model: RamModel) -> files.SavedModel:
    """What ``save`` would write. The model is refreshed, and keeps all that it works out for this."""
    return model._saved()


@reads
def answering_model(model: RamModel) -> FittedModel:
    """:func:`fitted_model`, with a refresh only if one is due."""
    return model._answering()[0]


def fitted_model(model: RamModel) -> FittedModel:
    """The model as a plain value, refreshed if it has changed. It holds only until the model changes."""
    return model._fitted_model()
