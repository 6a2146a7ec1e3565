"""The base of the default models, which rank a row's score among the held-out scores of known rows."""

import copy
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, cast

import numpy as np

from twisard.estimators import max_size, recalibration
from twisard.estimators.locking import reads, writes
from twisard.estimators.rejecting import RejectingModel
from twisard.explanation.summaries import Stamp
from twisard.export.constants import add_events, constants_of
from twisard.export.header import check_name, write_header
from twisard.model.alarms import UnknownShare, check_discovery_rate, estimate_share, known_scores, pick_alarms
from twisard.model.batch import Batch
from twisard.model.calibration.backlog import Backlog
from twisard.model.calibration.figures import warn_if_no_better_than_chance
from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.p_values import KnownScores
from twisard.model.calibration.recent import recent_rows
from twisard.model.calibration.selection import fair_rows_after, judge_batch
from twisard.model.decision import Decision
from twisard.model.default.notes import describe_columns, describe_scoring
from twisard.model.default.scorer import PValueScorer
from twisard.model.episodes.rule import ROWS_PER_FALSE_EVENT, check_rarity, steps_for
from twisard.model.examples import MAX_LESSON_ROWS
from twisard.model.fair_rows import FairRows
from twisard.model.fitted import FittedModel
from twisard.model.plan import Plan
from twisard.model.planning.default import default_plan
from twisard.model.planning.sparse import bound_if_sparse
from twisard.model.state import ModelState
from twisard.native.threads import count_threads
from twisard.parameters import check_size, make_generator, option_name
from twisard.signals.advice import advise_window
from twisard.signals.choices import Choices
from twisard.signals.log import rows_per_answer, to_learn
from twisard.storage.files import SavedModel
from twisard.storage.privacy import reasons_for_privacy, warn_if_private
from twisard.table.kinds import NUMBER
from twisard.table.labels import NoLabels
from twisard.table.rows import Labelled, TableSample
from twisard.table.schema import Bound, Schema
from twisard.table.sparse import SparseSchema


class DefaultModel(RejectingModel[Calibration]):
    """Rejects at a rate, takes text, photos and signals, and can be held to a size and exported."""

    false_reject_rate: float
    max_size: int | str | None
    text: Any
    images: Any
    signals: Any
    window: int | None
    random_state: Any
    _backlog: Backlog | None = None
    """What has changed since the calibration was made."""

    @reads
    def alarms(
        self, X: Any, false_discovery_rate: float = 0.1, *, decision: Decision | None = None
    ) -> np.ndarray:
        """Pick the rows of a batch to look at, so that few of those picked are known rows.

        Unlike with ``predict``, a row's answer depends on the whole batch, and not on the false rejection
        rates.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The batch.
        false_discovery_rate : float, default=0.1
            On average, at most this share of the picked rows are of a known class.
        decision : Decision, optional
            The result of ``decide(X)``, which saves embedding and scoring the rows again.

        Returns
        -------
        ndarray of bool, of shape (rows,)
            True for each row that is picked.
        """
        rate = check_discovery_rate(false_discovery_rate)
        if self.schema_.log is None:
            return pick_alarms(*self._known_and_scores(X, decision), rate)
        X = Bound(self.schema_, rows := self._answering()[0].bind(X))
        return rows.spread(pick_alarms(*self._known_and_scores(X, decision), rate))

    @reads
    def unknown_share(self, X: Any, *, decision: Decision | None = None) -> UnknownShare:
        """Estimate how much of a batch is of no known class.

        The estimate errs low, since it misses unknown rows that look familiar.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The batch.
        decision : Decision, optional
            The result of ``decide(X)``, which saves embedding and scoring the rows again.

        Returns
        -------
        UnknownShare
            The estimate, with a 95% interval.
        """
        return estimate_share(*self._known_and_scores(X, decision))

    def _known_and_scores(self, X: Any, decision: Decision | None) -> tuple[KnownScores, np.ndarray]:
        fitted, X = self._answering(X) if decision is None else (self._answering()[0], X)
        return known_scores(fitted), fitted.scores(X, decision).score

    @writes
    def recalibrate(self, X: Any, y: Any = None, groups: Any = None, *, learn: bool = True) -> Self:
        """Restore the rate after drift, from recent rows that are all of known classes.

        The rows are learned, and thresholds and p-values then rest on their held-out scores alone. The state
        keeps the rows, so this lasts through later changes, until the next recalibration or a ``fit``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            A fair sample of at least 20 recent known rows, in their order. Don't give only those that were
            accepted.
        y : array-like of shape (rows,), optional
            Their classes. Without labels, each row is taken to be of its nearest class, and the least
            familiar eighth is not learned, since any unknown rows are likely to be there. A detector ignores
            labels.
        groups : array-like of shape (rows,), optional
            Their groups, for a model that was fitted with groups.
        learn : bool, default=True
            If false, only the thresholds move. That needs no state, but lets more unknown rows through, and
            the rows must not have been learned.

        Returns
        -------
        self
        """
        fitted = self._fitted_model()
        if learn:
            self._whole_state(f"learn the rows, which {option_name('learn=False', '--no-learn')} skips,")
        rows, state = to_learn(self.schema_, Labelled(X, y, groups), fitted.threads), self._state
        if state.missing_state:
            measured = self._to_measure(self.schema_, self.metadata_, state)
            calibration = max_size.thinned_within(measured, recalibration.ranked_again(fitted, rows))
        else:
            state = recalibration.with_recent_rows(fitted, rows, learn)
            calibration = self._calibrate(self.schema_, self.metadata_, state)
        recalibration.check(calibration.known, self.false_reject_rate)
        summaries = self._class_summaries() if not learn and self._summaries else None
        return self._adopt(self.schema_, self.metadata_, state, calibration, summaries)

    @reads
    def export(
        self,
        path: str | os.PathLike[str],
        *,
        name: str = "twisard",
        rows_per_false_event: float = ROWS_PER_FALSE_EVENT,
    ) -> int:
        """Write the model, with its rates as they are set now, as one C99 header.

        A header that comes close to single training rows is written readable by its owner alone, with a
        :class:`twisard.PrivateFileWarning`, as the model file is.

        Parameters
        ----------
        path : str or path
            The header file to write.
        name : str, default="twisard"
            Every name in the header begins with this, so that a program can hold several models.
        rows_per_false_event : float, default=10000
            How rare the header's false events must be, as in :func:`twisard.events`.

        Returns
        -------
        int
            The most bytes that the model takes when it is compiled for size.
        """
        check_name(name)
        if isinstance(self._fitted_model().schema_, SparseSchema):
            raise ValueError(
                "a model of a wide sparse matrix can't be exported, since the C runtime can't read sparse "
                "rows. Fit on a dense array of fewer columns"
            )
        self._calibration_within_size("to export it")
        constants = constants_of(self._fitted_model())
        add_events(
            constants,
            self._fitted_model(),
            steps_for(check_rarity(rows_per_false_event), rows_per_answer(self.schema_)),
        )
        reasons = reasons_for_privacy(self._state, self.classes_)
        write_header(constants, path, name, private=bool(reasons))
        warn_if_private(path, reasons)
        return constants.nbytes

    @reads
    def blank(self) -> Self:
        """Make a model with this one's parameters, encoding and wiring, and no rows.

        From then on this model keeps its encoding, so that the two can be merged. A model with a ``max_size``
        needs its state for this, since its model file has only some of the wiring.

        Returns
        -------
        estimator
            A new model of the same class.
        """
        if self.max_size is not None:
            self._whole_state("make a blank model")
        return super().blank()

    @reads
    def summary(self) -> dict[str, Any]:
        """Describe what the model is and holds, and how good it is, as ``twisard inspect`` does.

        Returns
        -------
        dict
            Plain JSON values: the rows, classes and columns, the RAMs, and what the threshold rests on.
            ``held_out_accuracy``, ``largest_class_share``, ``expected_false_rejections`` and
            ``expected_catch`` come from held-out rows, and ``notes`` has the sentences that ``twisard fit``
            prints. ``rows_since_refresh`` counts the rows that were learned or forgotten after those
            figures and the threshold were found.
        """
        described = super().summary()
        return described | {"notes": describe_columns(self.schema_) + describe_scoring(described)}

    # Planning.

    def _infer_schema(self, sample: TableSample) -> Schema:
        y = None if isinstance(self._labels(), NoLabels) else sample.rows.y
        return Choices.of(self).schema_of(sample.rows.X, y, sample.row_numbers)

    def _start(self, sample: TableSample) -> tuple[Batch, ModelState]:
        bound = check_size(self.max_size)  # Before the work of reading and embedding.
        rows = bound_if_sparse(sample.rows, self._labels(), self.categorical, bound)
        batch, state = super()._start(sample._replace(rows=rows))
        if set(batch.schema.kinds) == {NUMBER} and not isinstance(batch.schema, SparseSchema):
            advise_window(batch.rows, batch.class_numbers, len(batch.schema.columns))
        return batch, state

    def _planned(
        self, batch: Batch, n_rows: int, negative_classes: frozenset[float]
    ) -> tuple[Batch, ModelState]:
        schema, rows = batch.schema.without_moving(batch.rows, batch.class_numbers, self.keep)
        return super()._planned(batch._replace(schema=schema, rows=rows), n_rows, negative_classes)

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        random, threads = make_generator(self.random_state), count_threads(self.n_jobs)
        return default_plan(batch, n_rows, random, threads, max_size=check_size(self.max_size))

    # The size bound.

    def _calibrate(
        self, schema: Schema, metadata: dict[str, Any], state: ModelState, batch: Batch | None = None
    ) -> Calibration:
        calibrate = partial(super()._calibrate, schema, metadata)
        if (bound := check_size(self.max_size)) is None:
            return calibrate(state)
        return max_size.calibrate_within(bound, self._to_measure(schema, metadata, state), calibrate)

    def _finish_fit(
        self, schema: Schema, metadata: dict[str, Any], state: ModelState, batch: Batch | None
    ) -> Self:
        calibration = self._calibrate(schema, metadata, state)
        if calibration.max_size is not None:
            max_size.check_fits(
                self._to_measure(schema, metadata, state), calibration, "for these columns and classes"
            )
        described = PValueScorer(self.false_reject_rate).describe(calibration, state)
        warn_if_no_better_than_chance(calibration.known, described)
        return self._adopt(schema, metadata, state, calibration)

    def _is_current(self, version: int, calibration: Calibration) -> bool:
        return version == self._state.version and calibration.max_size == check_size(self.max_size)

    def _answering_state(self) -> ModelState:
        state = self._fitted_state()
        return state if self.max_size is None or not len(self.classes_) else self._answering()[0].answering

    def _calibration_to_save(self) -> Calibration:
        return self._calibration_within_size("to save it")

    def _calibration_within_size(self, job: str) -> Calibration:
        """The calibration, made again if metadata that was added since has left it too little space."""
        calibration, state = self._calibrated(), self._state
        saved = self._to_measure(self.schema_, self.metadata_, state)
        if max_size.excess(saved, calibration) and not state.missing_state:
            calibration = self._calibrate(self.schema_, self.metadata_, state)
            self._hold((state.version, calibration))
        max_size.check_fits(saved, calibration, job)
        return calibration

    def _to_measure(self, schema: Schema, metadata: dict[str, Any], state: ModelState) -> SavedModel:
        return self._as_saved(schema, metadata, state.class_index.classes, state)

    # Which rows calibrate.

    def _is_recalibrated(self) -> bool:
        if (held := self._calibration) is not None and held[0] == self._state.version:
            return held[1].known.recent
        return recent_rows(self._state) is not None

    def _fair_rows_after(self, new: ModelState, are_picked: bool) -> FairRows:
        # A user may have picked the rows by what the model last answered with.
        if (backlog := self._open_backlog()) is None or self._calibration is None:
            return self._state.fair
        calibration, state = self._calibration[1], self._state
        scorer, then = cast(PValueScorer, self._scorer()), state.view(class_index=backlog.classes)
        with warnings.catch_warnings(action="ignore"):  # Those are for whoever uses the answers.
            least = scorer.least_confidence(calibration, then) if calibration.has_confidence else 0.0
            thresholds = scorer.thresholds(calibration, then)
        if (judged := judge_batch(state, new, calibration, backlog.classes, thresholds, least)) is None:
            return state.fair
        backlog.note_p_values(judged.p_values)
        return fair_rows_after(state, new, judged, are_picked)

    # Answering between refreshes.

    def _hold(self, calibration: tuple[int, Calibration] | None) -> None:
        self._calibration, self._backlog = calibration, None

    def _open_backlog(self) -> Backlog | None:
        """The backlog to note a change in, or None if the model has no calibration."""
        if self._backlog is None and self._calibration is not None:
            self._backlog = Backlog.empty(self._state.class_index, self._calibration[0])
        return self._backlog

    def _note_rows(self, hashes: np.ndarray, numbers: np.ndarray, are_learned: bool) -> None:
        if (backlog := self._open_backlog()) is not None:
            backlog.note_rows(hashes, numbers, are_learned)

    def _restore(self, saved: SavedModel) -> None:
        super()._restore(saved)
        calibration, state = saved.calibration, self._state
        if isinstance(calibration, Calibration) and calibration.n_behind and not state.missing_state:
            state.version += 1  # A server saved this ahead of its refresh, which is now due.
            self._backlog = Backlog.empty(state.class_index, state.version)
            self._backlog.n_earlier, self._backlog.is_due = calibration.n_behind, True

    def _saved_without_refresh(self) -> SavedModel | None:
        """Put off a refresh that is due, if the calibration can still answer, and give what to save."""
        calibration, backlog, state = self._behind(), self._backlog, self._state
        if calibration is None or backlog is None or backlog.is_large or self.max_size is not None:
            return None
        backlog.is_due = False
        if not backlog.n_rows:  # Rows that swap labels leave the classes' sizes as they were.
            backlog.n_earlier = 1
        if self._summaries is not None:
            self._summaries = Stamp.of(state), self._summaries[1]
        saved = self._to_measure(self.schema_, self.metadata_, state)
        return saved._replace(calibration=self._behind(), summaries=self._class_summaries())

    def _without_backlog(self) -> Self:
        if (calibration := self._behind()) is None:
            return self
        (frozen := copy.copy(self))._hold((self._state.version, calibration))
        return frozen

    def _answering(self, X: Any = None, *, strict: bool = False) -> tuple[FittedModel, Any]:
        if (backlog := self._backlog) is None or backlog.is_due or (calibration := self._behind()) is None:
            return self._fitted_model(), X
        model = self._model_with(calibration)
        if X is None:
            return model, X
        rows = self._bind(X) if strict else model.bind(X)
        return self._fitted_model() if backlog.is_felt_in(model, rows) else model, Bound(self.schema_, rows)

    def _behind(self) -> Calibration | None:
        """The calibration, if the model has changed since, and it is able to answer all the same."""
        held, backlog, version = self._calibration, self._backlog, self._state.version
        if held is None or held[0] == version or backlog is None or backlog.version != version:
            return None
        is_usable = backlog.is_usable and self._is_current(version, held[1])
        return backlog.added_to(held[1]) if is_usable else None

    @contextmanager
    def _changing(self, batch: Batch | None = None, is_learned: bool = True) -> Iterator[None]:
        was_recalibrated, backlog, state = self._is_recalibrated(), self._open_backlog(), self._state
        index, version, fair = state.class_index, state.version, state.fair
        yield
        if backlog is not None and self._state is state:
            keeps_recent = len(fair.recent or ()) == len(state.fair.recent or ())
            backlog.is_usable &= backlog.version == version and keeps_recent
            backlog.n_unfair += len(state.fair.unfair) - len(fair.unfair)
            backlog.version = state.version
            backlog.note_counts(index, state.class_index)
            backlog.is_due |= batch is None or len(batch.rows) > MAX_LESSON_ROWS
            if batch is not None and not backlog.is_due:
                backlog.note_batch(state, batch, is_learned)
        if was_recalibrated and not self._is_recalibrated():
            warnings.warn(
                "The change ends the recalibration, since the model no longer has the rows that it rested "
                "on. Thresholds rest on all the learned rows until you recalibrate again.",
                stacklevel=3,
            )


def is_recalibrated(model: DefaultModel) -> bool:
    """Whether the model's thresholds rest on the rows that were given to ``recalibrate``."""
    return model._is_recalibrated()


def saved_without_refresh(model: DefaultModel, earlier: DefaultModel) -> SavedModel | None:
    """What to save of a changed copy of ``earlier`` if its refresh is to wait, or None if that can't.

    The model then answers as its file does, and must not be changed or saved again. Whoever loads the file
    with its state refreshes it.
    """
    if (saved := model._saved_without_refresh()) and model._backlog and earlier._backlog:
        model._backlog.rows = earlier._backlog.rows | model._backlog.rows
    return saved


def without_backlog(model: DefaultModel) -> DefaultModel:
    """A view of a model that takes its calibration for current, so that nothing makes it refresh."""
    return model._without_backlog()
