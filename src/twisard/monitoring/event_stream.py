"""Events in a log: episodes of unknown rows, or of a class."""

import os
import warnings
from functools import partial
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np

from twisard.estimators.default import DefaultModel
from twisard.estimators.locking import holding, writes
from twisard.estimators.ram_model import fitted_model
from twisard.estimators.rejecting import can_explain
from twisard.model.alarms import known_scores
from twisard.model.episodes.rule import ROWS_PER_FALSE_EVENT, Limits, check_rarity, limits_for, steps_for
from twisard.model.episodes.tracking import NONE, Change, Track
from twisard.model.fitted import FittedModel
from twisard.monitoring.event_results import Event, Events
from twisard.monitoring.event_state import Episode, EventState
from twisard.monitoring.event_steps import Steps, explain_steps, rows_per_step, sound_as_log, steps_of
from twisard.monitoring.files import EVENT_STREAM
from twisard.monitoring.timeline import PACE_ROWS, Timeline, Times, check_duration, time_of
from twisard.parameters import option_name
from twisard.signals.log import Log
from twisard.storage.arrays import CheckedArrays
from twisard.storage.container import Contents
from twisard.table.cells import CellError
from twisard.table.names import list_names

_COLUMNS = 3
"""How many columns an event blames at most. Each needs half as many points as the first."""
_SAMPLE_BITS = 4
"""A step is explained if its number in the event has at most so many significant bits: the first 16, and then
8 in each doubling. The cause of a fault shows best at its start, before it has spread."""
_FEWEST_LAGS = 10
"""A series that is shorter than so many autocorrelation lengths has not shown how far it wanders."""
_NOT_YET = Limits(*[np.iinfo(np.int64).max] * 3)
"""The limits until the pace of the log shows, if they depend on it. Evidence is counted meanwhile."""


class EventStream:
    """Finds the events in a log that comes a chunk at a time. How it is cut makes no difference.

    It keeps counts and a few times, and needs only the model file. The only rows that it keeps are the last
    window or two of a model that has one. After a change to the model, start a new one.

    Parameters
    ----------
    model : fitted OpenSetClassifier or NoveltyDetector
        The model that answers the rows.
    rows_per_false_event : float, default=10000
        On average, known rows raise at most about one false event in so many.
    time_per_false_event : str or timedelta, optional
        The same in time, such as "30 days", in place of the rows. It needs the rows' times.
    normal : label or list of labels, optional
        The classes whose episodes are not events.
    classes : label or list of labels, optional
        The only classes whose episodes are events. Those of unknown rows always are.

    Attributes
    ----------
    n_rows : int
        How many rows it has seen.
    current : Event or None
        The event that is going on.

    Raises
    ------
    ValueError
        If the model is of another kind, or has no scores of known rows.

    Examples
    --------
    >>> from twisard import NoveltyDetector
    >>> rows = np.random.default_rng(0).normal(size=(1100, 3))
    >>> stream = EventStream(NoveltyDetector().fit(rows[:1000]))
    >>> stream.update(rows[1000:1050])
    no events
    >>> stream.update(rows[1050:] + [0, 30, 0])
    unknown: from row 50, raised at row 52, still going on; see 'x1'
    """

    def __init__(
        self,
        model: DefaultModel,
        rows_per_false_event: float = ROWS_PER_FALSE_EVENT,
        *,
        time_per_false_event: Any = None,
        normal: Any = None,
        classes: Any = None,
    ) -> None:
        self._known, self.model = EVENT_STREAM.scores_of(model), model
        self._rarity, self._seconds = check_rarity(rows_per_false_event), None
        if time_per_false_event is not None:
            if self._rarity != ROWS_PER_FALSE_EVENT:
                names = option_name("rows_per_false_event"), option_name("time_per_false_event")
                raise ValueError("give {} or {}, and not both".format(*names))
            self._seconds = check_duration(time_per_false_event)
        self._labels = [*model.classes_.tolist(), getattr(model, "unknown_label_", "unknown")]
        self._normal = self._numbers(normal, "normal")
        wanted = range(len(model.classes_)) if classes is None else self._numbers(classes, "classes")
        self._wanted = sorted({*wanted, len(model.classes_)} - {*self._normal})
        self._state = EventState(Track.empty(len(model.classes_)))
        self._notes: dict[str, Any] = {}
        self._limits_at: dict[float, Limits] = {}
        _warn_of_short_series(int(model.class_counts_.sum()), self._known.autocorrelation_length)

    @writes
    def update(self, X: Any, time: Any = None) -> Events:
        """Read the next rows of the log.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows, in their order.
        time : str or array-like of shape (rows,), optional
            The column of ``X`` that has the rows' times, or the times themselves: dates, or seconds. Give it
            in every update or in none.

        Returns
        -------
        Events
            Those that were raised or that ended in these rows. An event that did both comes once, and any
            other comes twice: first with ``ongoing`` set, and again when it has ended.
        """
        if getattr(X, "shape", (1,))[:1] == (0,):
            return Events()
        times = time if time is None or isinstance(time, Times) else Times.read(X, time)
        self._state, found = holding(self.model, False, partial(self._updated, X, times))
        return found

    @property
    def n_rows(self) -> int:
        """How many rows it has seen."""
        return self._state.n_rows

    @property
    def current(self) -> Event | None:
        """The event that is going on, up to the last row, or None."""
        state = self._state
        if state.episode is None or state.episode.label not in self._wanted:
            return None
        return self._event(state.episode, state.n_rows, True, state.marks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream's settings and state, without the model. :meth:`load` resumes from them.

        Parameters
        ----------
        path : str or path
            The file to write. An existing file is replaced only if it is empty or an event stream's.
        """
        header, arrays = self._state.saved()
        EVENT_STREAM.write(
            path,
            self._known,
            header | settings_of(self) | {"notes": self._notes},
            arrays,
            private=self._state.waiting is not None,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: DefaultModel) -> Self:
        """Resume a stream that :meth:`save` wrote.

        Parameters
        ----------
        path : str or path
            The stream's file.
        model : fitted OpenSetClassifier or NoveltyDetector
            The model that it had.

        Returns
        -------
        EventStream
            A stream that goes on from the rows that it had seen.

        Raises
        ------
        ValueError
            If the file is damaged, or belongs to another model or to this one before it was changed.
        """

        def restore(header: dict[str, Any], contents: Contents) -> Any:
            labels, seconds = model.classes_.tolist(), header["time_per_false_event"]
            stream = cls(
                model,
                header["rows_per_false_event"],
                time_per_false_event=seconds and f"{seconds:f}s",
                normal=[labels[number] for number in header["normal"]],
                classes=[labels[number] for number in header["classes"]],
            )
            stream._state = EventState.restored(
                header, CheckedArrays(contents.arrays), len(labels), cast(Log | None, model.schema_.log)
            )
            stream._notes = dict(header["notes"])
            return stream

        return EVENT_STREAM.read(path, model, restore)

    def _numbers(self, labels: Any, parameter: str) -> list[int]:
        """The class numbers of one label, or of several."""
        classes = self._labels[:-1]
        given = [] if labels is None else [labels] if np.isscalar(labels) else list(labels)
        for label in given:
            if label not in classes:
                raise ValueError(
                    f"{parameter} has {label!r}, but the model's classes are {list_names(classes)}"
                )
        return [classes.index(label) for label in given]

    def _updated(self, X: Any, times: Times | None) -> tuple[EventState, Events]:
        fitted, state = fitted_model(self.model), self._state
        EVENT_STREAM.unchanged(known_scores(fitted), self._known)
        n_new = fitted.schema_.count_rows(X)
        timeline, breaks, periods = self._timed(times, n_new)
        (steps, waiting), n_rows = (
            steps_of(fitted, X, state.n_rows, breaks, state.waiting),
            state.n_rows + n_new,
        )
        periods = periods[np.maximum(steps.bounds[1:] - 1 - state.n_rows, 0)]
        limits = self._limits(fitted, periods, rows_per_step(fitted, X))
        track, changes = state.track.after(steps.bounds[:-1], steps.gains, steps.votes, steps.breaks, limits)
        episodes = self._episodes(steps, changes)

        def marked(rows: list[int]) -> dict[int, str | None]:
            """The times of these rows, and of the row before each."""
            return {
                row: times.text(row - state.n_rows) if state.n_rows <= row < n_rows else state.marks.get(row)
                for row in {*rows, *(row - 1 for row in rows)}
                if times is not None
            }

        found = Events()
        for episode, end in zip(episodes, [*(change.row for change in changes), None], strict=True):
            if episode and episode.label in self._wanted and (end is not None or changes):
                marks = marked([episode.start, episode.raised, end or n_rows])
                found.append(self._event(episode, end or n_rows, end is None, marks))
        last = episodes[-1]
        # A later event may begin where evidence for it has begun, or at the first row that is in no step yet.
        named = [*track.starts[track.leads > 0].tolist(), int(steps.bounds[-1]), n_rows]
        marks = marked(named + ([last.start, last.raised] if last else []))
        return EventState(track, n_rows, last, timeline, marks, waiting), found

    def _timed(self, times: Times | None, n_new: int) -> tuple[Timeline | None, np.ndarray, np.ndarray]:
        """The timeline after some rows, whether a break comes before each, and the pace at each."""
        state, name = self._state, option_name("time")
        if state.n_rows and (times is None) != (state.timeline is None):
            raise ValueError(f"the stream began {'with' if times is None else 'without'} {name}: go on alike")
        if times is None:
            if self._seconds is not None:
                raise ValueError(f"{option_name('time_per_false_event')} needs the rows' times: give {name}")
            return None, np.zeros(n_new, bool), np.full(n_new, np.nan)
        if len(times.seconds) != n_new:
            raise ValueError(f"time has {len(times.seconds):,} values, and X has {n_new:,} rows")
        timeline, breaks, periods = (state.timeline or Timeline()).after(times, state.n_rows)
        if self._seconds is not None and state.n_rows + n_new > PACE_ROWS[-1] and np.isnan(periods[-1]):
            raise CellError(
                times.name,
                max(PACE_ROWS[-1] - state.n_rows, 0),
                f"time stands still for {PACE_ROWS[-1]:,} rows: give {option_name('rows_per_false_event')}",
            )
        return timeline, breaks, periods

    def _limits(self, fitted: FittedModel, periods: np.ndarray, size: int) -> np.ndarray:
        """The limits at each step, given the seconds per row there and the rows in a step."""
        rarities = (
            np.full(len(periods), steps_for(self._rarity, size))
            if self._seconds is None
            else self._seconds / periods / size
        )
        distinct, which = np.unique(rarities, return_inverse=True)
        for each in set(distinct[~np.isnan(distinct)].tolist()) - self._limits_at.keys():
            self._limits_at[each] = limits_for(fitted.calibration, fitted.state.n_rows, each)
        limits = [self._limits_at.get(each, _NOT_YET) for each in distinct.tolist()]
        return np.array(limits, np.int64).reshape(-1, len(Limits._fields))[which]

    def _episodes(self, steps: Steps, changes: list[Change]) -> list[Episode | None]:
        """The episode before the first change and that after each, with the blame from these steps."""
        unknown, episodes = len(self.model.classes_), [self._state.episode]
        for step, row, label in changes:
            raised = int(steps.bounds[step + 1]) - 1
            episodes.append(None if label == NONE else Episode(label, row, raised, 0, {}))
        edges = pairwise([0, *(change.step for change in changes), len(steps.gains)])
        blame_of: dict[int, dict[str, int]] = {}
        of_class = np.zeros(len(steps.gains), bool)
        for at, (episode, (first, stop)) in enumerate(zip(episodes, edges, strict=True)):
            if episode and episode.label in self._wanted and (episode.label == unknown or self._normal):
                own = first + np.flatnonzero(
                    steps.gains[first:stop] > 0
                    if episode.label == unknown
                    else steps.votes[first:stop] == episode.label
                )
                of_class[own] = episode.label != unknown
                blame, sampled = dict(episode.blame), _is_sampled(episode.n_steps + np.arange(len(own)))
                blame_of |= dict.fromkeys(own[sampled].tolist(), blame)
                episodes[at] = episode._replace(n_steps=episode.n_steps + len(own), blame=blame)
        if blame_of and can_explain(self.model):
            sample = np.array(list(blame_of))
            against = np.where(of_class[sample], [*self._normal, NONE][0], steps.scores.nearest[sample])
            explained = explain_steps(self.model, steps, sample, against, _COLUMNS)
            for blame, columns in zip(blame_of.values(), explained, strict=True):
                for rank, name in enumerate(columns):
                    blame[name] = blame.get(name, 0) + _COLUMNS - rank
        return episodes

    def _event(self, episode: Episode, end: int, ongoing: bool, marks: dict[int, str | None]) -> Event:
        label, start, raised, _, blame = episode
        ranked = sorted(blame, key=lambda name: (-blame[name], name))[:_COLUMNS]
        columns = tuple(name for name in ranked if 2 * blame[name] >= blame[ranked[0]])
        times = (time_of(marks.get(row)) for row in (start, end - 1, raised))
        return Event(self._labels[label], start, end, raised, ongoing, columns, *times)


def events(
    model: DefaultModel,
    X: Any,
    rows_per_false_event: float = ROWS_PER_FALSE_EVENT,
    *,
    time: Any = None,
    time_per_false_event: Any = None,
    normal: Any = None,
    classes: Any = None,
) -> Events:
    """Find the episodes of unknown rows in a log, and those of each class.

    Evidence is summed from row to row, and an event is raised when there is more than known rows would give.
    How much that is depends on how rare false events must be, and on how long the scores of the training
    rows stayed alike. So fit the model on rows in their order, and at the pace of the log.

    Parameters
    ----------
    model : fitted OpenSetClassifier or NoveltyDetector
        The model that answers the rows.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The log, in time order. For a model with a ``window``, it may be the path of a sound.
    rows_per_false_event : float, default=10000
        On average, known rows raise at most about one false event in so many.
    time : str or array-like of shape (rows,), optional
        The column of ``X`` that has the rows' times, or the times themselves, such as ``X.index``: dates, or
        seconds. The model need not use the column. No event spans a break in time.
    time_per_false_event : str or timedelta, optional
        How rare false events must be in time, such as "30 days", in place of the rows. It needs ``time``.
    normal : label or list of labels, optional
        The classes whose episodes are not events.
    classes : label or list of labels, optional
        The only classes whose episodes are events. Those of unknown rows always are.

    Returns
    -------
    Events
        A list with each event's label, rows, times and columns to blame. Print it, or use ``to_frame()``.

    Examples
    --------
    >>> from twisard import NoveltyDetector
    >>> rows = np.random.default_rng(0).normal(size=(2000, 3))
    >>> rows[1400:1500, 2] += 30
    >>> events(NoveltyDetector().fit(rows[:1000]), rows[1000:])
    unknown: rows 400 to 499, raised at row 402; see 'x2'
    """
    stream = EventStream(
        model, rows_per_false_event, time_per_false_event=time_per_false_event, normal=normal, classes=classes
    )
    if (chunks := sound_as_log(model, X)) is None:
        found = stream.update(X, time)
    else:
        found = Events(event for chunk in chunks for event in stream.update(*chunk) if not event.ongoing)
        found += filter(None, [stream.current])
    check_pace_was_found(stream)
    return found


def settings_of(stream: EventStream) -> dict[str, Any]:
    """The stream's parameters as JSON values, with classes as numbers and time in seconds."""
    return {
        "rows_per_false_event": stream._rarity,
        "time_per_false_event": stream._seconds,
        "normal": stream._normal,
        "classes": stream._wanted[:-1],
    }


def notes_of(stream: EventStream) -> dict[str, Any]:
    """JSON values that are saved with the stream, in which its caller may note where it is in a file."""
    return stream._notes


def check_pace_was_found(stream: EventStream) -> None:
    """At the end of a log, refuse to say that it has no events if none could have been raised."""
    timeline = stream._state.timeline
    if stream._seconds is not None and timeline is not None and not timeline.has_pace:
        raise ValueError(
            "the log's times are too few or too alike to show its pace: give "
            f"{option_name('rows_per_false_event')} in place of {option_name('time_per_false_event')}"
        )


def _warn_of_short_series(n_learned: int, lag: int) -> None:
    if n_learned < _FEWEST_LAGS * lag:
        warnings.warn(
            f"The model learned only {n_learned:,} rows, and they change so slowly that rows {lag:,} apart "
            "are still alike. That is too short to show how far a healthy log wanders, so false events may "
            "be far commoner than asked. Fit on a longer log.",
            stacklevel=3,
        )


def _is_sampled(numbers: np.ndarray) -> np.ndarray:
    return np.asarray(np.frexp(numbers)[0] * 2**_SAMPLE_BITS % 1 == 0)
