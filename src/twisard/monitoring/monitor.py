"""The drift monitor, and its findings in words."""

import os
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from twisard.estimators.default import DefaultModel
from twisard.estimators.locking import holding, writes
from twisard.estimators.ram_model import fitted_model
from twisard.estimators.rejecting import can_explain, class_summaries
from twisard.model.alarms import known_scores
from twisard.model.calibration.p_values import KnownScores
from twisard.model.decision import Decision
from twisard.monitoring import diagnosis
from twisard.monitoring.betting import Bets
from twisard.monitoring.diagnosis import MOVED, NEW_CLASS, UNCLEAR, unusual_cells
from twisard.monitoring.files import MONITOR
from twisard.monitoring.outages import EMPTY, FROZEN, Limits
from twisard.monitoring.state import MonitorState, Observations, restore_state, state_arrays
from twisard.native.threads import spans
from twisard.parameters import option_name
from twisard.storage.container import Contents
from twisard.table.names import list_names
from twisard.table.sampling import fingerprints

_BLOCK_CELLS, _BLOCK_ROWS = 2**22, 2**14
"""An update works on blocks of at most this many cells and rows, which bounds its memory."""
_UNUSUAL_VECTOR = 0.05
"""A text or photo is unusual if this share of its numbers are: over three times what chance gives."""
_MAX_COLUMNS = 5
_CAUSES = {
    NEW_CLASS: "It looks like a new class: the other rows are as familiar as ever. `twisard discover` groups "
    "the unknown rows.",
    MOVED: "It looks as if the known classes have moved, and there may be new ones too. "
    "`twisard recalibrate` restores the rate.",
    UNCLEAR: "Too few rows since then look familiar to tell a new class from known classes moving.",
    EMPTY: "Columns that had values in training have gone empty. Answers rest on the other columns until the "
    "feed is mended.",
    FROZEN: "The same row came again and again, as it does when a feed has frozen.",
}
_CAVEATS = {
    "groups": "The model was fitted with groups. A long run of rows from one group can raise the alarm.",
    "near copies": "The training rows had near copies. Copies in the stream make a false alarm likelier.",
    "stretches of time": "The training rows were a series, so each row counts for less, and the chance of a "
    "false alarm is only an estimate.",
}


class Monitor:
    """Watches a stream for rows that are less familiar than the model's known rows should be.

    It also raises the alarm if columns go empty or the feed freezes. A changed mix of classes is no drift, in
    whatever order the rows come, and :meth:`summary` reports it apart.

    If the rows are independent, and drawn as the calibration rows were, the chance that it ever raises an
    alarm is at most about ``false_alarm_chance``, however long it runs. It keeps counts and never a row, and
    needs only the model file. Several threads may update it. After a change to the model, start a new one.

    Parameters
    ----------
    model : fitted OpenSetClassifier or NoveltyDetector
        The model whose known rows the stream is compared with.
    false_alarm_chance : float, default=0.01
        The chance of ever raising the alarm on a stream that has no drift.

    Attributes
    ----------
    drifted : bool
        Whether the alarm has been raised.
    columns : list of str
        The input columns that moved or went empty, most first.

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
        self._known = MONITOR.scores_of(model)
        if not isinstance(false_alarm_chance, float | np.floating) or not 0 < false_alarm_chance < 1:
            raise ValueError(
                f"{option_name('false_alarm_chance')} must be above 0 and below 1, such as 0.01, "
                f"got {false_alarm_chance!r}"
            )
        self.model, self.false_alarm_chance = model, float(false_alarm_chance)
        self._bets = Bets.against(self._known, self.false_alarm_chance)
        self._names, self._to_inputs = _input_columns(model.schema_.sources)
        self._labels = [str(label) for label in model.classes_.tolist()]
        self._limits = _limits(model, self._to_inputs, self._bets.stride, self.false_alarm_chance)
        self._state = MonitorState.empty(len(self._bets.levels), len(model.classes_), len(self._names))

    @writes
    def update(self, X: Any, *, decision: Decision | None = None) -> Self:
        """Observe the next rows of the stream. How the stream is cut into batches makes no difference.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows, in their order.
        decision : Decision, optional
            The result of ``model.decide(X)``, which saves scoring the rows again. Text and photos are then
            embedded only if some row is unfamiliar.

        Returns
        -------
        self
        """
        self._state = holding(self.model, False, partial(self._updated_state, X, decision))
        return self

    @property
    def drifted(self) -> bool:
        """Whether the alarm has been raised. It stays raised."""
        return bool(self._state.alarm_row or self._state.outages.first())

    @property
    def columns(self) -> list[str]:
        """The input columns that moved, most first. Empty with no drift, or if none stands out.

        A model whose ``max_size`` left no room for its summaries names columns only with its state.
        """
        return list(self.summary()["columns"])

    def summary(self) -> dict[str, Any]:
        """Report what the monitor has seen, as plain JSON values. Rows count from 1.

        Returns
        -------
        dict
            ``rows``, ``unknown_rows``
                How many rows were seen, and how many of them were rejected.
            ``drifted``, ``false_alarm_chance``
                As the attributes of those names.
            ``evidence``
                The evidence of unfamiliar rows. The alarm is raised when this first reaches 1.
            ``began_row``, ``alarm_row``
                About where the drift began, and the row that raised the alarm. None with no drift.
            ``cause``
                "new class" if the other rows are as familiar as ever; "known classes moved" if they are
                not; "unclear" if too few are left to tell; "empty columns"; or "frozen feed". None with no
                drift.
            ``columns``
                For each column that stands out, the share of the unfamiliar rows since the drift began in
                which it is unusual, or 1 if it has gone empty. Empty with no drift.
            ``class_rows``, ``mix_changed``
                How many accepted rows each class got, and whether their shares clearly differ from those in
                training.
        """
        state, goal = self._state, self._bets.goal
        history, since, outage = state.history, state.since_drift, state.outages.first()
        now = np.logaddexp.reduce(state.wealth) - np.log(len(state.wealth))
        alarm_row, began_row, cause = outage or (None, None, None)
        columns = dict.fromkeys(compress(self._names, state.outages.emptied), 1.0)
        if state.alarm_row:
            columns |= {
                name: share
                for name, share in diagnosis.moved_columns(since, self._names).items()
                if name not in columns
            }
        if state.alarm_row and (outage is None or state.alarm_row < outage[0]):
            alarm_row, began_row = state.alarm_row, history.n_rows - int(since.bands.sum()) + 1
            cause = cause or diagnosis.cause(since, self._known)
        return {
            "rows": history.n_rows,
            "unknown_rows": int(history.unknown.sum()),
            "drifted": alarm_row is not None,
            "false_alarm_chance": self.false_alarm_chance,
            "evidence": max(float(now) / goal, 0.0),
            "alarm_row": alarm_row,
            "began_row": began_row,
            "cause": cause,
            "columns": columns,
            "class_rows": dict(zip(self._labels, state.class_rows.tolist(), strict=True)),
            "mix_changed": diagnosis.has_changed_mix(state.class_rows, self._known),
        }

    def history(self) -> dict[str, list[float]]:
        """Summarise the stream in up to 256 equal stretches of rows, for a plot.

        Returns
        -------
        dict of lists
            For each stretch, its ``last_row``, its ``unknown_share`` and its highest ``evidence``.
        """
        history = self._state.history
        return {
            "last_row": history.sizes.cumsum().tolist(),
            "unknown_share": (history.unknown / history.sizes).tolist(),
            "evidence": np.maximum(history.evidence / self._bets.goal, 0).tolist(),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the monitor's state, without the model. :meth:`load` resumes from it.

        Parameters
        ----------
        path : str or path
            The file to write. An existing file is replaced only if it is empty or a monitor's.
        """
        settings = {"false_alarm_chance": self.false_alarm_chance}
        MONITOR.write(path, self._known, settings, state_arrays(self._state))

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: DefaultModel) -> Self:
        """Resume a monitor that :meth:`save` wrote.

        Parameters
        ----------
        path : str or path
            The monitor's file.
        model : fitted OpenSetClassifier or NoveltyDetector
            The model that was being monitored.

        Returns
        -------
        Monitor
            A monitor that goes on from the rows that it had seen.

        Raises
        ------
        ValueError
            If the file is damaged, or belongs to another model or to this one before it was changed.
        """

        def restore(settings: dict[str, Any], contents: Contents) -> Any:
            monitor = cls(model, settings["false_alarm_chance"])
            monitor._state = restore_state(contents, monitor._state)
            return monitor

        return MONITOR.read(path, model, restore)

    def _updated_state(self, X: Any, decision: Decision | None) -> MonitorState:
        model, fitted, state = self.model, fitted_model(self.model), self._state
        known = MONITOR.unchanged(known_scores(fitted), self._known)
        if decision is not None and not model.schema_.plain:
            # Only unfamiliar rows need their vectors, so embedding waits until there is one.
            rows, scores = None, fitted.scores(X, decision)
        else:
            rows, scores = fitted.rows_and_scores(X, decision)
        categorical = model.schema_.categorical
        block_rows = int(np.clip(_BLOCK_CELLS // len(categorical), 1, _BLOCK_ROWS))
        for start, stop in spans(len(scores.score), block_rows):
            p_values, nearest = known.p_values(scores.score[start:stop]), scores.nearest[start:stop]
            unfamiliar = p_values <= diagnosis.BANDS[0]
            unusual = np.zeros((unfamiliar.sum(), len(self._names)), np.bool_)
            if unfamiliar.any() and can_explain(model):
                if rows is None:
                    rows, _ = fitted.rows_and_scores(X, decision)
                block = rows.block(start, stop)[unfamiliar].astype(np.float64)
                cells = unusual_cells(block, nearest[unfamiliar], class_summaries(model), categorical)
                unusual = cells @ self._to_inputs >= _UNUSUAL_VECTOR
            gaps = np.zeros((stop - start, len(self._names)), np.bool_)
            if rows is not None and model.schema_.plain:
                block, n_plain = rows.block(start, stop), len(model.schema_.plain)
                keys, gaps[:, :n_plain] = fingerprints(block), np.isnan(block[:, :n_plain])
            else:  # Equal texts have equal scores, and an empty one is rejected.
                keys = fingerprints(scores.score[start:stop, None])
            observed = Observations(p_values, nearest, ~scores.accepted[start:stop], unusual, gaps, keys)
            state = state.after(observed, self._bets, self._limits)
        return state


def carry_on(monitor: Monitor, earlier: Monitor) -> None:
    """Give a new monitor the evidence of one on an earlier version of its model, if that had no alarm.

    Each row was held to the model that answered it, so the bets stay fair. The two must have the same
    classes, columns and number of bets. Otherwise nothing is carried.
    """
    shapes = [(each._labels, each._names, len(each._bets.levels)) for each in (monitor, earlier)]
    if shapes[0] == shapes[1] and not earlier.drifted:
        monitor._state = earlier._state


def findings(monitor: Monitor) -> list[str]:
    """The monitor's verdict, diagnosis and caveats, as sentences."""
    found, chance = monitor.summary(), f"{100 * monitor.false_alarm_chance:g}%"
    seen = f"{found['unknown_rows']:,} of {found['rows']:,} rows are unknown."
    if found["drifted"]:
        began, alarm = found["began_row"], found["alarm_row"]
        sentences = [f"Drift began at about row {began:,}, and raised the alarm at row {alarm:,}. {seen}"]
        shares = list(found["columns"].items())[:_MAX_COLUMNS]
        named = ", ".join(f"{name!r} ({share:.0%})" for name, share in shares)
        if found["cause"] in (EMPTY, FROZEN):
            sentences += [f"The columns to check are {list_names(list(found['columns']))}."] * bool(named)
        elif named:
            sentences.append(f"Most often unusual in the unfamiliar rows: {named}.")
        elif can_explain(monitor.model):
            sentences.append("No one column stands out.")
        else:
            sentences.append("A model this small needs its state file to tell which columns moved.")
        sentences.append(_CAUSES[found["cause"]])
    else:
        sentences = [f"No drift was found. {seen}"]
    if found["mix_changed"]:
        sentences.append(_describe_mix(found["class_rows"], known_scores(fitted_model(monitor.model))))
    sentences.append(f"With no drift, the chance of ever raising the alarm is at most about {chance}.")
    basis = fitted_model(monitor.model).describe_scoring()["calibrated_on"]
    return sentences + ([_CAVEATS[basis]] if basis in _CAVEATS else [])


def _describe_mix(class_rows: dict[str, int], known: KnownScores) -> str:
    """Name the class whose share has changed most."""
    shares, usual = np.array(list(class_rows.values())) / sum(class_rows.values()), diagnosis.usual_mix(known)
    most = int(np.abs(shares - usual).argmax())
    return (
        f"The mix of classes has changed, which is not counted as drift: {list(class_rows)[most]!r} has "
        f"{shares[most]:.0%} of the accepted rows, and had {usual[most]:.0%} in training."
    )


def _limits(model: DefaultModel, to_inputs: csr_array, stride: int, chance: float) -> Limits:
    """The limits of a working feed. Without its summaries, a model can't tell how many gaps are usual."""
    schema, counts, calibration = model.schema_, model.class_counts_, fitted_model(model).calibration
    shares = np.ones((len(counts), to_inputs.shape[1]))
    if can_explain(model):
        shares = np.nan_to_num(class_summaries(model).empty[: len(counts)] @ to_inputs, nan=0.0)
    shares[:, [schema.plain.index(name) for name in schema.usable]] = 1  # Their later values are gaps.
    # A model from format 2 knows only how many copies its rows had on average.
    copies = counts.sum() // max(fitted_model(model).state.n_kept_rows, 1)
    most_copies = calibration.figures.most_copies or max(calibration.known.repeats.max(), copies)
    return Limits.of(shares, counts, int(most_copies), stride, chance)


def _input_columns(sources: tuple[str, ...]) -> tuple[list[str], csr_array]:
    """The distinct input columns, and a matrix that averages the model's columns that come from each."""
    places = {name: place for place, name in enumerate(dict.fromkeys(sources))}
    inputs = np.array([places[name] for name in sources])
    return list(places), csr_array((1 / np.bincount(inputs)[inputs], (np.arange(len(inputs)), inputs)))
