"""What each kind of change does to a model, how it is undone, and what it would do to the other rows."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from twisard.estimators.examples import junk_label, relabel, teach, undo
from twisard.estimators.rejecting import RejectingClassifier
from twisard.io.labels import Labels, check_class_name, find_class, read_new_name
from twisard.model.examples import Change, Step
from twisard.model.held_rows import fingerprints_by_id, holds_every_row, labels_of
from twisard.model.lessons import Lesson
from twisard.server.model_file import ServedModel
from twisard.server.protocol import Refusal
from twisard.storage.queue import Entry, compatible, to_lesson
from twisard.streaming.predicting import KNOWN, is_unknown
from twisard.streaming.updating import class_recalls, is_clearly_worse
from twisard.table.labels import UNKNOWN

Action = Literal["learn", "reject", "discard", "check", "feedback", "relabel", "rename", "erase"]

_NORMAL = "normal"
"""A detector's one class."""
_UNLEARNABLE = (
    "the embedder can't read these rows, or they are empty, so no class can learn them. They can be marked "
    "as junk, or discarded"
)
_NOTABLE_DROP = 0.05
"""A class whose recall falls by this much is never called unharmed, however few its rows."""
_FEWEST_TO_TELL = 20
"""With fewer rows than this, a class's recall moves in steps of over 5 points."""


class Edit(NamedTuple):
    """A change that is yet to be made. Which fields matter depends on its action."""

    action: Action
    lesson: Lesson | None = None
    """The rows to teach."""
    labels: Sequence[Any] = ()
    """One label for each of those rows or of the ``examples``, or the new name of the ``old`` class."""
    examples: Sequence[str] = ()
    old: Any = None

    def is_same(self, other: "Edit") -> bool:
        """Whether the two would do the same to one model."""
        ours, theirs = (
            (each._replace(lesson=None), each.lesson and (each.lesson.block.tobytes(), *each.lesson[1:]))
            for each in (self, other)
        )
        return bool(ours == theirs)


def read_labels(served: ServedModel, names: Sequence[str]) -> list[Any]:
    """The labels that typed names stand for. The model's answer for a rejected row stands for junk."""
    model, junk = served.learner, junk_label(served.learner)
    if not isinstance(model, RejectingClassifier):
        meanings = {"": _NORMAL, _NORMAL: _NORMAL, KNOWN: _NORMAL, "1": _NORMAL, UNKNOWN: junk, "-1": junk}
        if odd := [name for name in names if name.strip().lower() not in meanings]:
            raise ValueError(f"a novelty detector's labels are {KNOWN!r} and {UNKNOWN!r}, not {odd[0]!r}")
        return [meanings[name.strip().lower()] for name in names]
    labels, unknown = Labels(model.classes_, model.unknown_label_), model.unknown_label_
    with _without_advice():
        found = [unknown if name == junk else labels.resolve(check_class_name(name)) for name in names]
    return [junk if label == unknown else label for label in found]


def renaming(served: ServedModel, old: str, name: str) -> Edit:
    """The edit that renames a class."""
    model = cast(RejectingClassifier, served.model)
    label = find_class(old, classes := model.classes_.tolist())
    with _without_advice():
        return Edit("rename", labels=[read_new_name(name, label, classes, model.unknown_label_)], old=label)


@contextmanager
def _without_advice() -> Iterator[None]:
    """Drop an error's advice to pass an option, which the page lacks."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error).rpartition(", or pass ")[0] or str(error)) from None


def make(served: ServedModel, edit: Edit, id: str) -> Change:
    """Change the model, and return the entry for its history."""
    model, labels, action = served.learner, list(edit.labels), str(edit.action)
    if edit.lesson is not None:
        steps = teach(model, edit.lesson, labels)
    elif action == "relabel":
        steps = relabel(model, edit.examples, labels)
    elif action == "erase":
        model.erase(edit.examples)
        return Change(id, action, None, time.time(), len(edit.examples))
    else:
        return _rename(served, edit.old, labels[0], id)
    if not steps:
        raise ValueError("these examples have that label already" if action == "relabel" else _UNLEARNABLE)
    is_one = len(set(labels)) == 1 and isinstance(model, RejectingClassifier)
    return Change(id, action, labels[0] if is_one else None, time.time(), len(steps), tuple(steps))


def _rename(served: ServedModel, old: Any, new: Any, id: str) -> Change:
    model = cast(RejectingClassifier, served.model)
    classes, examples = model.classes_.tolist(), served.state.examples
    n_rows = int(model.class_counts_[classes.index(old)])
    own = {key: each for key, each in labels_of(served.state, junk_label(model)).items() if old in each}
    model.rename({old: new})
    if new not in classes:
        return Change(id, "rename", new, time.time(), n_rows, old_label=old)
    # A join can be undone only if each of its rows can be told from those of the other class.
    held = served.state.held_fingerprints()
    is_whole = sum(each.total() for key, each in own.items() if key in held and len(each) == 1) == n_rows
    steps = tuple(Step(examples.content(key).id, old, examples.origin(key)) for key in own if is_whole)
    return Change(id, "join", new, time.time(), n_rows, steps, old)


def can_be_undone(change: Change, served: ServedModel) -> bool:
    if change.action == "rename":
        return change.old_label not in served.model.classes_.tolist()
    return bool(change.steps)


def take_back(served: ServedModel, change: Change) -> Lesson:
    """Undo a change, and return the rows that are no longer examples."""
    if not can_be_undone(change, served):
        raise Refusal(409, "that change can't be undone")
    if change.action == "rename":
        cast(RejectingClassifier, served.model).rename({change.label: change.old_label})
    return undo(served.learner, change.steps)


def check_examples(served: ServedModel, ids: Sequence[str]) -> None:
    if not fingerprints_by_id(served.state, ids).keys() >= {*ids}:
        raise Refusal(409, "some of these examples are gone: another reviewer or a command took them out")


def effects(before: ServedModel, after: ServedModel, waiting: Sequence[Entry]) -> dict[str, Any]:
    """How a change affects each class's held-out rows, and which ``waiting`` rows it gives a class."""
    earlier, later = class_recalls(before.learner), class_recalls(after.learner)
    entries = compatible(compatible(waiting, before.columns.schema), after.columns.schema)
    recognised: dict[Any, list[int]] = defaultdict(list)
    if entries:
        was, now = (each.decide_lesson(to_lesson(entries, each.columns.schema)) for each in (before, after))
        for at in np.flatnonzero(now.accepted & (is_unknown(was) | (was.nearest != now.nearest))).tolist():
            recognised[now.nearest[at : at + 1].tolist()[0]].append(entries[at].id)
    return {
        "recalls": {str(label): recall for label, (recall, _) in later.items()},
        "classes": [_compare(label, earlier[label], later[label]) for label in earlier if label in later],
        "removed": [
            each for each in before.model.classes_.tolist() if each not in after.model.classes_.tolist()
        ],
        "recognised": [
            {"label": label, "ids": ids}
            for label, ids in sorted(recognised.items(), key=lambda each: -len(each[1]))
        ],
        "holds_all": holds_every_row(after.state),
    }


def _compare(label: Any, before: tuple[float, int], after: tuple[float, int]) -> dict[str, Any]:
    n_rows = min(before[1], after[1])
    if is_clearly_worse(before, after):
        verdict = "worse"
    elif before[0] - after[0] >= _NOTABLE_DROP - 1e-9:
        verdict = "may be worse"
    else:
        verdict = "too few rows" if n_rows < _FEWEST_TO_TELL else "no worse"
    return {"label": label, "before": before[0], "after": after[0], "n_rows": n_rows, "verdict": verdict}
