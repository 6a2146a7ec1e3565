"""The drift monitor, and its findings in words."""

import hashlib
import os
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from twisard.estimators.default import DefaultModel
from twisard.estimators.locking import holding, writes
from twisard.estimators.ram_model import fitted_model
from twisard.estimators.rejecting import can_explain, class_summaries
from twisard.model.alarms import known_scores
from twisard.model.decision import Decision
from twisard.model.p_values import KnownScores
from twisard.monitoring import diagnosis, state
from twisard.monitoring.betting import Bets
from twisard.monitoring.diagnosis import MOVED, NEW_CLASS, UNCLEAR, unusual_cells
from twisard.monitoring.state import Observed, Watch
from twisard.native.threads import spans
from twisard.parameters import option_name
from twisard.storage.files import checking

_BLOCK_CELLS, _BLOCK_ROWS = 2**22, 2**14
"""Bound the memory that an update takes."""
_UNUSUAL_VECTOR = 0.05
"""A text or photo is unusual if this share of its numbers are: over three times what chance gives."""


class Monitor:
    """Watches a stream for rows that are less familiar than the model's known rows should be.

    If the rows are independent, and drawn as the calibration rows were, the chance that it ever raises an
    alarm is at most about ``false_alarm_chance``, however long it runs. It keeps counts and never a row, and
    needs only the model file. Several threads may update it. After a change to the model, start a new one.

    Parameters
    ----------
    model : fitted OpenSetClassifier or NoveltyDetector
    false_alarm_chance : float, default=0.01

    Raises
    ------
    ValueError
        If the model is of another kind, or has no scores of known rows to compare with.

    Examples
    --------
    >>> from twisard import NoveltyDetector
    >>> rows = np.random.default_rng(0).normal(size=(2000, 3))
    >>> monitor = Monitor(NoveltyDetector().fit(rows[:1000]))
    >>> monitor.update(rows[1000:1500]).drifted
    False
    >>> monitor.update(rows[1500:] + [0, 3, 0]).columns
    ['x1']
    """

    def __init__(self, model: DefaultModel, false_alarm_chance: float = 0.01) -> None:
        if not isinstance(model, DefaultModel):
            raise ValueError(
                f"a monitor needs an OpenSetClassifier or a NoveltyDetector, not a {type(model).__name__}"
            )
        if not isinstance(false_alarm_chance, float | np.floating) or not 0 < false_alarm_chance < 1:
            raise ValueError(
                f"{option_name('false_alarm_chance')} must be above 0 and below 1, such as 0.01, "
                f"got {false_alarm_chance!r}"
            )
        self.model, self.false_alarm_chance = model, float(false_alarm_chance)
        self._known = known_scores(fitted_model(model))
        self._bets = Bets.against(self._known, self.false_alarm_chance)
        self._names, self._to_inputs = _input_columns(model.schema_.sources)
        self._watch = Watch.empty(len(self._bets.levels), len(model.classes_), len(self._names))

    @writes
    def update(self, X: Any, *, decision: Decision | None = None) -> Self:
        """Take the next rows, in their order. How a stream is cut into batches makes no difference.

        ``decision``, the result of ``model.decide(X)`` if you have it, saves scoring the rows again.
        """
        self._watch = holding(self.model, False, partial(self._after, X, decision))
        return self

    @property
    def drifted(self) -> bool:
        """Whether the alarm has been raised. It stays raised."""
        return bool(self._watch.alarm_row)

    @property
    def columns(self) -> list[str]:
        """The input columns that moved, most first. Empty with no drift, or if none stands out.

        A model whose ``max_size`` left no room for its summaries names columns only with its state.
        """
        return list(self.summary()["columns"])

    def summary(self) -> dict[str, Any]:
        """What was seen, as plain JSON values. Rows count from 1. With no drift, its entries are None.

        rows, unknown_rows, drifted, false_alarm_chance
            Since the monitor's start.
        evidence
            The alarm is raised when this first reaches 1.
        began_row, alarm_row
        columns
            For each that stands out, the share of unfamiliar rows since then in which it is unusual.
        cause
            "new class" if the other rows are as familiar as ever; "known classes moved" if they are not, or a
            class has vanished; "unclear" if too few are left to tell.
        """
        watch, goal = self._watch, self._bets.goal
        history, since, drifted = watch.history, watch.since_drift, bool(watch.alarm_row)
        now = np.logaddexp.reduce(watch.wealth) - np.log(len(watch.wealth))
        return {
            "rows": history.n_rows,
            "unknown_rows": int(history.unknown.sum()),
            "drifted": drifted,
            "false_alarm_chance": self.false_alarm_chance,
            "evidence": max(float(now) / goal, 0.0),
            "alarm_row": watch.alarm_row or None,
            "began_row": history.n_rows - int(since.bands.sum()) + 1 if drifted else None,
            "cause": diagnosis.cause(since, self._known) if drifted else None,
            "columns": diagnosis.moved_columns(since, self._names) if drifted else {},
        }

    def history(self) -> dict[str, list[float]]:
        """For up to 256 equal stretches: the last row, the share of unknown rows, and the top evidence."""
        history = self._watch.history
        return {
            "last_row": history.sizes.cumsum().tolist(),
            "unknown_share": (history.unknown / history.sizes).tolist(),
            "evidence": np.maximum(history.evidence / self._bets.goal, 0).tolist(),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the monitor's state, without the model. :meth:`load` resumes from it."""
        settings = {"false_alarm_chance": self.false_alarm_chance, "model": _digest(self._known)}
        state.write_watch(path, self._watch, settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: DefaultModel) -> Self:
        """Resume a monitor of ``model``. Raises a ValueError if the file is damaged, or another model's."""
        contents, digest = state.read_contents(path), _digest(cls(model)._known)
        with checking(path):
            settings = contents.header["monitor"]
            monitor = cls(model, settings["false_alarm_chance"])
            if settings["model"] == digest:
                monitor._watch = state.restore_watch(contents, monitor._watch)
                return monitor
        raise ValueError(
            f"{path} watched another model, or this one before it was changed: "
            f"{option_name('start a new Monitor', 'pass --restart')}"
        )

    def _after(self, X: Any, decision: Decision | None) -> Watch:
        model, fitted, watch = self.model, fitted_model(self.model), self._watch
        if (known := known_scores(fitted)) is not self._known and _digest(known) != _digest(self._known):
            raise ValueError("the model has changed since this monitor began: start a new Monitor")
        (rows, scores), categorical = fitted.rows_and_scores(X, decision), model.schema_.categorical
        for start, stop in spans(len(rows), int(np.clip(_BLOCK_CELLS // len(categorical), 1, _BLOCK_ROWS))):
            p_values, nearest = known.p_values(scores.score[start:stop]), scores.nearest[start:stop]
            strange = p_values <= diagnosis.BANDS[0]
            unusual = np.zeros((strange.sum(), len(self._names)), np.bool_)
            if strange.any() and can_explain(model):
                block = rows.block(start, stop)[strange].astype(np.float64)
                cells = unusual_cells(block, nearest[strange], class_summaries(model), categorical)
                unusual = cells @ self._to_inputs >= _UNUSUAL_VECTOR
            watch = watch.after(
                Observed(p_values, nearest, ~scores.accepted[start:stop], unusual), self._bets
            )
        return watch


def _input_columns(sources: tuple[str, ...]) -> tuple[list[str], csr_array]:
    """The distinct ``sources``, and the matrix that averages the columns in use that come from each."""
    places = {name: place for place, name in enumerate(dict.fromkeys(sources))}
    inputs = np.array([places[name] for name in sources])
    return list(places), csr_array((1 / np.bincount(inputs)[inputs], (np.arange(len(inputs)), inputs)))


def _digest(known: KnownScores) -> str:
    """Tells one calibration from another."""
    return hashlib.sha256(known.scores.tobytes() + known.weights.tobytes()).hexdigest()


_MOST_COLUMNS = 5
_CAUSES = {
    NEW_CLASS: "It looks like a new class: the other rows are as familiar as ever. `twisard discover` groups "
    "the unknown rows.",
    MOVED: "It looks as if the known classes have moved, or their mix has, and there may be new ones too. "
    "`twisard recalibrate` restores the rate.",
    UNCLEAR: "Too few rows since then look familiar to tell a new class from known classes moving.",
}
_CAVEATS = {
    "groups": "The model was fitted with groups. A long run of rows from one group can raise the alarm.",
    "near copies": "The training rows had near copies. Copies in the stream make a false alarm likelier.",
    "stretches of time": "The training rows were a series, so each row counts for less, and the chance of a "
    "false alarm is only an estimate.",
}


def findings(monitor: Monitor) -> list[str]:
    """The verdict, and what goes with it."""
    found, chance = monitor.summary(), f"{100 * monitor.false_alarm_chance:g}%"
    seen = f"{found['unknown_rows']:,} of {found['rows']:,} rows are unknown."
    if found["drifted"]:
        began, alarm = found["began_row"], found["alarm_row"]
        sentences = [f"Drift began at about row {began:,}, and raised the alarm at row {alarm:,}. {seen}"]
        shares = list(found["columns"].items())[:_MOST_COLUMNS]
        named = ", ".join(f"{name!r} ({share:.0%})" for name, share in shares)
        if named:
            sentences.append(f"Most often unusual in the unfamiliar rows: {named}.")
        elif can_explain(monitor.model):
            sentences.append("No one column stands out.")
        else:
            sentences.append("A model this small needs its state file to tell which columns moved.")
        sentences.append(_CAUSES[found["cause"]])
    else:
        sentences = [f"No drift was found. {seen}"]
    sentences.append(f"With no drift, the chance of ever raising the alarm is at most about {chance}.")
    basis = fitted_model(monitor.model).describe_scoring()["calibrated_on"]
    return sentences + ([_CAVEATS[basis]] if basis in _CAVEATS else [])
