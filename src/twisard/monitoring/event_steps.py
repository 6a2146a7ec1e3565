"""From a chunk of a log to steps, the runs of rows that each get one answer, and back to its columns."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from twisard.embedding.flaws import passing_over_damage
from twisard.estimators.default import DefaultModel
from twisard.estimators.ram_model import fitted_model
from twisard.model.decision import Scores
from twisard.model.episodes.rule import gains_of
from twisard.model.episodes.tracking import NONE
from twisard.model.fitted import FittedModel
from twisard.native.threads import spans
from twisard.signals.column import SignalColumn
from twisard.signals.log import Log, LogReader, Read, rows_per_answer
from twisard.signals.sounds import shape_and_rate
from twisard.signals.windows import Cutter
from twisard.table.media import EmbeddedRows, is_item, is_signal
from twisard.table.rows import BLOCK_CELLS, FAR, ChosenRows, Labelled, Rows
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
        scores = model.judge_bound(rows) if len(rows) else Scores.none()
        too_empty = model.state.plan.encoder.channels.too_empty
        is_empty = [too_empty(rows.block(*span)) for span in spans(len(rows), _block_size(model))]
        gains = gains_of(scores.p_value, np.concatenate([np.zeros(0, bool), *is_empty]))
        has_classes = len(model.state.class_index.classes) > 1
        return cls(
            bounds, breaks, rows, scores, gains, np.where(scores.accepted & has_classes, scores.nearest, NONE)
        )


class Waiting(NamedTuple):
    """What a model with a window carries from one chunk of a log to the next."""

    tail: np.ndarray
    """As in a :class:`Cutter`."""
    after_break: bool = False
    """Whether a break in time comes before the samples that have no answer yet."""
    read: Read = Read()


def rows_per_step(model: FittedModel, X: Any) -> int:
    """How many rows of ``X`` get one answer."""
    log = model.schema_.log
    return rows_per_answer(model.schema_) if log is not None and log.takes(X) else 1


def steps_of(
    model: FittedModel, X: Any, n_before: int, breaks: np.ndarray, waiting: Waiting | None
) -> tuple[Steps, Waiting | None]:
    """The steps that end in a chunk of the log, given the ``breaks`` before its rows, and what is left."""
    schema = model.schema_
    if rows_per_step(model, X) == 1:
        with passing_over_damage(kinds=schema.kinds):
            rows = schema.bind(X, model.threads, model.embedder)
        return Steps.judged(model, n_before + np.arange(len(rows) + 1), breaks, rows), waiting
    log, [(name, column)] = cast(Log, schema.log), schema.vectorizers.items()
    cutter, reader, after_break = Cutter(log.window, len(log.channels)), LogReader(log), False
    if waiting is not None:
        cutter.tail, after_break, reader.so_far = waiting
    first, piece = n_before - cutter.n_waiting, reader.read(Labelled(X))
    windows, counts = cutter.feed(piece._replace(starts=np.union1d(piece.starts, np.flatnonzero(breaks))))
    bounds = np.cumsum([first, *counts])
    # The last bound is where the samples begin that still wait.
    follows_break = np.isin(bounds, n_before + np.flatnonzero(breaks))
    follows_break[0] |= after_break
    rows = EmbeddedRows(None, [column.embed(windows, name, model.threads, None)], {name: windows})
    tail = np.where(np.isinf(cutter.tail), FAR, cutter.tail.astype(np.float64))  # A file holds no infinity.
    left = Waiting(tail, bool(follows_break[-1]), reader.so_far)
    return Steps.judged(model, bounds, follows_break[:-1], rows), left


def sound_as_log(model: DefaultModel, sound: Any) -> Iterator[tuple[np.ndarray, np.ndarray]] | None:
    """The rows of a sound in chunks, with their times in seconds, if it is one that the model cuts up."""
    if rows_per_answer(schema := model.schema_) == 1 or not (is_item(sound) and is_signal(sound)):
        return None
    column = cast(SignalColumn, schema.vectorizers[schema.columns[0]])
    if len(schema.log.table.columns) != schema.log.table.n_inputs:  # type: ignore[union-attr]
        raise ValueError("the model was fitted on a table with more than its channels, so give it a table")

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rate, n_before = column.rate or shape_and_rate(sound)[2], 0
        for samples in column.pieces(sound):
            yield samples.T, np.arange(n_before, n_before := n_before + samples.shape[1]) / rate

    return chunks()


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
