"""An event stream's state, which holds counts and a few times but never a row, and its form in a file."""

from typing import Any, NamedTuple

import numpy as np

from twisard.model.episodes.tracking import NONE, Track
from twisard.monitoring.timeline import PACE_ROWS, Timeline, time_of
from twisard.storage.arrays import CheckedArrays, require, section

_MAX_ROWS = 2**53


class Episode(NamedTuple):
    """An event as it is tracked. Its label is a number, as in a :class:`Track`."""

    label: int
    start: int
    raised: int
    n_steps: int
    """How many steps have spoken for it since it was raised."""
    blame: dict[str, int]
    """The points that each column has from the explanations of some of those steps."""


class EventState(NamedTuple):
    """An update makes a new state, so an update that fails changes nothing."""

    track: Track
    n_rows: int = 0
    episode: Episode | None = None
    """The one that is going on."""
    timeline: Timeline | None = None
    """None if the rows have no times."""
    marks: dict[int, str | None] = {}  # noqa: RUF012 (it is never changed)
    """The times of the rows that an event may yet name."""

    def saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The entries of the file's header, and its arrays."""
        header = {"episode": self.episode, "marks": list(self.marks.items())}
        arrays = section("track", self.track._asdict() | {"n_rows": self.n_rows})
        return header, arrays | section("timeline", self.timeline._asdict() if self.timeline else {})

    @classmethod
    def restored(cls, header: dict[str, Any], stored: CheckedArrays, n_classes: int) -> "EventState":
        take = stored.take
        n_rows = int(take("track.n_rows", np.int64, low=0, high=_MAX_ROWS))
        track = Track(
            int(take("track.label", np.int64, low=NONE, high=n_classes)),
            take("track.leads", np.int64, n_classes + 1, low=0, high=_MAX_ROWS),
            take("track.starts", np.int64, n_classes + 1, low=0, high=n_rows),
        )
        episode, timeline = None, None
        if track.label != NONE:
            *counts, blame = header["episode"]
            label, start, raised, n_steps = map(int, counts)
            require(label == track.label and 0 <= start <= raised < n_rows and n_steps >= 0, "no such event")
            episode = Episode(label, start, raised, n_steps, {name: int(n) for name, n in blame.items()})
        if stored.section("timeline"):
            timeline = Timeline(
                take("timeline.first", np.float64, min(n_rows, PACE_ROWS[-1]), gaps=True),
                float(take("timeline.previous", np.float64, gaps=True).item()),
                *(
                    int(take(f"timeline.{name}", np.int64, low=0, high=n_rows))
                    for name in Timeline._fields[2:]
                ),
            )
        marks = {int(row): text for row, text in header["marks"]}
        for text in marks.values():
            time_of(text)
        return cls(track, n_rows, episode, timeline, marks)
