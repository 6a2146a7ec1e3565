"""What a state keeps of its rows for people: their text and photos, who taught them, and the history.

An *example* is a distinct row whose values the state holds. Everything here is filed under the row's
fingerprint. Its label is not, since the counts, the sample and the row hashes have that.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np

from twisard.limits import MAX_SIGNAL_BYTES
from twisard.native.threads import in_threads
from twisard.table.media import COPIED, IMAGE, SIGNAL, is_data_url, is_written_signal
from twisard.table.schema import Schema

MAX_TAUGHT, MAX_TAUGHT_BYTES = 50_000, 1_000_000_000
"""The limits on the examples that people taught. The state is written whole at each change."""
MAX_LESSON_ROWS = 5000
"""A larger batch is a training table, and is sampled as one. It is the size of a full review queue."""
MAX_CHANGES, _MAX_STEPS = 1000, 200_000
"""How many changes the history lists, and how many examples they may name in all."""
_MAX_LESSONS = 10_000
"""How far back a model can show that it descends from a file."""
_ID_LETTERS = 12
"""An ID has letters alone, so that no spreadsheet takes it for a number or a date. Two of 100,000 examples
share one about once in 20 million models."""


class Origin(IntEnum):
    """How a row came to the model. A row that came in several ways has the highest."""

    RECALIBRATE = 0
    FIT = 1
    PARTIAL_FIT = 2
    """Such a pin is saved only once the sample has lost a row. Until then, a model's file is the same whether
    its rows came at once or in parts."""
    LEARN = 3
    TAUGHT = 4

    def __str__(self) -> str:
        return {Origin.RECALIBRATE: "recalibrated", Origin.TAUGHT: "taught"}.get(self, "learned")


class Content(NamedTuple):
    """What a row's numbers can't show."""

    id: str
    items: tuple[str | None, ...] = ()
    """For each embedded column, the text or the photo's path."""
    photos: tuple[bytes | None, ...] = ()
    """For each embedded column, a small copy of the photo, or a copy of the signal."""
    cells: Mapping[str, Any] = {}
    """The other cells as they were given, unused columns too. Only rows that were reviewed have them."""
    source: str = ""
    """Where the row came from, such as a line of a file."""
    is_cut: bool = False
    """Whether the texts may lack their ends, as in files from version 0.2.0."""

    def photo(self, place: int) -> bytes | None:
        """The copy of the photo in the embedded column at ``place``, if there is one."""
        return self.photos[place] if self.photos else None

    @property
    def n_bytes(self) -> int:
        return sum(len(each) for each in (*self.items, *self.photos, json.dumps(self.cells)) if each)


class Check(NamedTuple):
    """What the model answered for a row that was drawn at random for a person to label."""

    time: float
    answer: Any
    """The nearest class, or None if the row was rejected."""
    is_doubtful: bool = False
    """Whether that class was withheld, to bound the wrong answers."""
    is_new: bool = False
    """Whether the person's label was no class of the model's yet."""


class Pin(NamedTuple):
    """A row that is held whether or not the sample has it."""

    row: np.ndarray
    groups: frozenset[int]
    origin: Origin
    is_marked: bool = False
    """Whether it is junk that was not counted, since it is unreadable or the model is a detector."""
    check: Check | None = None

    def again(self, later: "Pin") -> "Pin":
        """The pin of a row that has come once more."""
        origin, check = max(self.origin, later.origin), later.check or self.check
        return later._replace(groups=self.groups | later.groups, origin=origin, check=check)


class Step(NamedTuple):
    """What a change did to one example, so that it can be undone."""

    id: str
    label: Any
    """Its label before, or None if it was no example."""
    origin: Origin = Origin.TAUGHT


class Change(NamedTuple):
    """An entry of the review page's history."""

    id: str
    action: str
    label: Any
    time: float
    n_rows: int
    steps: tuple[Step, ...] = ()
    old_label: Any = None
    """The class that was renamed or joined."""


@dataclass
class Examples:
    """The contents and pins of a state's rows, and the history of what people did to them."""

    contents: dict[int, Content] = field(default_factory=dict)
    pins: dict[int, Pin] = field(default_factory=dict)
    history: tuple[Change, ...] = ()
    n_older_changes: int = 0
    """How many changes have left the history to make room."""
    lessons: tuple[str, ...] = ()
    """A random name for each time that a person changed the examples. A model that lacks a file's latest
    would lose that work if it were saved over the file."""
    removed: set[int] = field(default_factory=set)
    """Fingerprints of rows, and hashes of texts, that saving must take out of the review queue. Not saved."""
    adopted: frozenset[str] = frozenset()
    """The changes that were read from a queue of version 0.2.0, and are in no state file yet."""

    def __deepcopy__(self, _: Any) -> "Examples":
        return replace(self, contents=dict(self.contents), pins=dict(self.pins), removed={*self.removed})

    def content(self, key: int) -> Content:
        return self.contents.get(key) or Content(new_id(key))

    @property
    def taught(self) -> list[int]:
        return [key for key, pin in self.pins.items() if pin.origin == Origin.TAUGHT]

    def origin(self, key: int) -> Origin:
        """How a counted row came to the model."""
        return self.pins[key].origin if key in self.pins else Origin.FIT

    def pin(self, key: int, pin: Pin) -> None:
        self.pins[key] = self.pins[key].again(pin) if key in self.pins else pin

    def add(self, other: "Examples") -> None:
        """Take in another state's examples. A row that both have keeps its content, and so its ID."""
        for key, content in other.contents.items():
            self.contents.setdefault(key, content)
        for key, pin in other.pins.items():
            self.pin(key, pin)
        if other.lessons:
            self.lessons = tuple(dict.fromkeys(self.lessons + other.lessons))[-_MAX_LESSONS:]

    def only(self, keys: Collection[int]) -> "Examples":
        """Without the rows that are not among ``keys``."""
        gone = self.pins.keys() - keys
        return replace(
            self,
            contents={key: content for key, content in self.contents.items() if key in keys},
            pins={key: pin for key, pin in self.pins.items() if key not in gone},
            removed=self.removed | gone,
        )

    def drop(self, key: int) -> None:
        """Take one row out, in place."""
        self.contents.pop(key, None)
        if self.pins.pop(key, None):
            self.removed.add(key)

    def keep_for_good(self) -> None:
        """Take the rows of ``partial_fit`` for a person's work, as those that a command learns are."""
        for key, pin in self.pins.items():
            self.pins[key] = pin._replace(origin=max(pin.origin, Origin.LEARN))

    def moved(self, old: np.ndarray, new: np.ndarray, rows: np.ndarray) -> "Examples":
        """For the rows with the ``old`` fingerprints, which now have ``new`` ones and these values."""
        moved = replace(self, contents={}, pins={})
        for before, key, row in zip(old.tolist(), new.tolist(), rows, strict=True):
            if (pin := self.pins.get(before)) is not None:
                # In a model with groups, a row that came without one is in the group of its fingerprint.
                groups = frozenset(key if group == before else group for group in pin.groups)
                moved.pin(key, pin._replace(row=row.copy(), groups=groups))
            if (before != key or before in self.contents) and (pin or key not in moved.contents):
                moved.contents[key] = self.content(before)
        return moved

    def renamed(self, names: Mapping[Any, Any]) -> "Examples":
        """With the classes renamed. The history keeps the names of those that are joined."""
        n_joined = Counter(names.values())

        def name(label: Any) -> Any:
            return names[label] if label in names and n_joined[names[label]] == 1 else label

        history = tuple(
            change._replace(
                label=name(change.label),
                steps=tuple(step._replace(label=name(step.label)) for step in change.steps),
            )
            for change in self.history
        )
        checked = {
            key: pin._replace(check=pin.check._replace(answer=names[pin.check.answer]))
            for key, pin in self.pins.items()
            if pin.check and pin.check.answer is not None and pin.check.answer in names
        }
        return replace(self, contents=dict(self.contents), pins=self.pins | checked, history=history)

    def note_lesson(self, name: str | None = None) -> None:
        self.lessons = (*self.lessons, name or os.urandom(8).hex())[-_MAX_LESSONS:]

    def record(self, change: Change) -> None:
        """Add a change to the history, and count the oldest ones out if it is full."""
        history = [*self.history, change]
        n_steps = np.cumsum([len(each.steps) for each in reversed(history)])
        n_listed = int(np.clip(n_steps.searchsorted(_MAX_STEPS, "right"), 1, MAX_CHANGES))
        self.history = tuple(history[-n_listed:])
        self.n_older_changes += len(history) - len(self.history)

    def check_room(self, contents: Mapping[int, Content], row_bytes: int) -> None:
        """Refuse to hold more taught examples than the limits allow."""
        taught = {key: self.content(key) for key in self.taught} | dict(contents)
        n_bytes = sum(row_bytes + content.n_bytes for content in taught.values())
        if len(taught) > MAX_TAUGHT or n_bytes > MAX_TAUGHT_BYTES:
            raise ValueError(
                f"a model keeps at most {MAX_TAUGHT:,} taught examples, of {MAX_TAUGHT_BYTES // 10**6:,} MB "
                f"in all, and this would make {len(taught):,}, of {n_bytes // 10**6:,} MB. Nothing was "
                "changed. Erase some, or write them out with `twisard examples` and fit a new model on that "
                "table"
            )


def new_id(fingerprint: int) -> str:
    """The ID that a row gets. It keeps it, even if a refit changes its fingerprint."""
    return "".join(ascii_lowercase[fingerprint // 26**place % 26] for place in range(_ID_LETTERS))


def with_ids(fingerprints: np.ndarray, ids: Collection[str]) -> list[int]:
    """Those of the fingerprints whose :func:`new_id` is among ``ids``."""
    well_formed = "".join(each for each in ids if re.fullmatch(f"[a-z]{{{_ID_LETTERS}}}", each))
    digits = np.frombuffer(well_formed.encode(), np.uint8).reshape(-1, _ID_LETTERS) - ord("a")
    is_wanted = np.isin(fingerprints % 26**_ID_LETTERS, digits @ 26 ** np.arange(_ID_LETTERS))
    return list(fingerprints[is_wanted].tolist())


def contents_of(
    schema: Schema, items: Mapping[str, Sequence[Any]], places: Mapping[int, int], threads: int = 1
) -> dict[int, Content]:
    """The contents of some rows with embedded columns. ``places`` has each one's position, by fingerprint."""

    def content(entry: tuple[int, int]) -> Content:
        cells = [
            (items[name][entry[1]], schema.fields[name], each) for name, each in schema.vectorizers.items()
        ]
        return Content(
            new_id(entry[0]),
            tuple(item_text(cell, kind in COPIED) for cell, kind, _ in cells),
            tuple(each.copy(cell) if kind in COPIED else None for cell, kind, each in cells),
        )

    if SIGNAL not in schema.kinds:
        return dict(
            zip(
                places,
                in_threads(content, list(places.items()), threads * (IMAGE in schema.kinds) or 1),
                strict=True,
            )
        )
    contents, n_bytes = {}, 0
    for key in sorted(places):  # The rows that lose their copies are a random choice, whatever their order.
        if n_bytes < MAX_SIGNAL_BYTES or IMAGE in schema.kinds:
            contents[key] = content((key, places[key]))
            n_bytes += contents[key].n_bytes
        else:
            texts = (
                item_text(items[name][places[key]], schema.fields[name] in COPIED)
                for name in schema.vectorizers
            )
            contents[key] = Content(new_id(key), tuple(texts))
    return contents


def item_text(cell: Any, is_copied: bool) -> str | None:
    """A text, or the path of a photo or a sound. One that was given as data has none."""
    if not isinstance(cell, str | os.PathLike) or (
        is_copied and (is_data_url(cell) or is_written_signal(cell))
    ):
        return None
    return str(cell) or None
