"""Sorting the waiting rows into groups, and the examples of a class that is to be split."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twisard.discovery.anchors import SMALLEST_CLUSTER, UNCLUSTERED
from twisard.discovery.description import Contrast, Group, WordContrast
from twisard.discovery.unlabelled import Unlabelled
from twisard.estimators.examples import junk_label
from twisard.model.decision import Decision
from twisard.model.held_rows import labels_of
from twisard.model.lessons import Lesson
from twisard.server.model_file import ServedModel
from twisard.server.review.signals import signal_contrasts
from twisard.storage.queue import Queue, compatible, to_lesson
from twisard.streaming.predicting import is_unknown
from twisard.table.rows import ChosenRows
from twisard.table.schema import Bound, Schema

_MAX_COPIES = 10
"""The most copies of a row that `discover` is given, which is enough to show that the row recurs."""
_MAX_ACCEPTED = 1_000_000
"""The most accepted rows that `discover` is told of, which bounds the memory. At any usual rate, this many
already explain a full queue as false rejections.
"""
_MAX_JUNK = 2000
"""The most examples of junk that are grouped with the waiting rows. More would only slow the page."""


def find_groups(served: ServedModel, queue: Queue) -> dict[str, Any]:
    """Sort every row that waits for having been rejected into exactly one list.

    ``groups`` are the discovered ones, the largest first. ``recognised`` has, by class, the rows that the
    model has come to accept. The other lists are of ``loners``, ``doubtful`` rows, ``unreadable`` rows, and
    ``unfit`` ones, which a model with other columns queued.
    """
    schema, everything = served.columns.schema, [each for each in queue.waiting() if not each.is_accepted]
    waiting = compatible(everything, schema)
    found: dict[str, Any] = {
        name: [] for name in ("groups", "loners", "recognised", "doubtful", "unreadable")
    }
    found |= {
        "n_waiting": len(everything),
        "unfit": sorted({each.id for each in everything} - {each.id for each in waiting}),
    }
    if not waiting:
        return found
    # Examples of junk take part, to show which new rows are like them.
    lesson = to_lesson(waiting, schema).followed_by(_junk(served))
    rows, n_junk = lesson.bound(schema), len(lesson.rows) - len(waiting)
    ids, copies = np.array([(each.id, each.copies) for each in waiting] + [(0, 1)] * n_junk).T
    decision, waits = served.decide_lesson(lesson), ids > 0
    is_flawed = lesson.unlearnable(schema)
    if served.has_classes:
        numbers = _discover(
            served, rows, decision, np.minimum(copies, _MAX_COPIES), queue.accepted_meanwhile()
        )
        own = np.where(waits & ~is_flawed, numbers, UNCLUSTERED)
        described = served.learner.describe_groups(rows, own, decision=decision)
    else:
        numbers = (unlabelled := Unlabelled(*rows)).groups()
        described = unlabelled.describe(own := np.where(waits & ~is_flawed, numbers, UNCLUSTERED))
    for group in described:
        is_marked = np.count_nonzero(~waits & (numbers == group.number)) >= SMALLEST_CLUSTER
        found["groups"].append(_described(group, own, ids.tolist()) | {"is_marked": bool(is_marked)})
    found["groups"].sort(key=lambda group: (group["is_marked"], -len(group["ids"])))

    def listed(chosen: np.ndarray) -> list[int]:
        """The IDs of some waiting rows, the least familiar first."""
        at = np.flatnonzero(chosen & waits)
        return list(ids[at[np.argsort(decision.score[at], kind="stable")]].tolist())

    rest = (own == UNCLUSTERED) & ~is_flawed
    for label in served.model.classes_.tolist():
        if own_ids := listed(rest & decision.accepted & (decision.nearest == label)):
            parts = _parts(schema, lesson.select(ids[: len(waiting)].searchsorted(own_ids)), own_ids)
            # A class that has taken in another kind of row shows it as a group of its own.
            parts = parts if len(parts) > 1 else []
            grouped = {id for part in parts for id in part["ids"]}
            left = [id for id in own_ids if id not in grouped]
            found["recognised"] += [
                part | {"label": label} for part in [*parts, *[{"ids": left}] * bool(left)]
            ]
    found["recognised"].sort(key=lambda each: -len(each["ids"]))
    lists = {
        "loners": rest & is_unknown(decision),
        "doubtful": rest & decision.doubtful,
        "unreadable": is_flawed,
    }
    return found | {name: listed(chosen) for name, chosen in lists.items()}


def split(served: ServedModel, keys: Sequence[int]) -> list[dict[str, Any]]:
    """The groups among the examples with these fingerprints."""
    lesson = Lesson.of_held(served.state, keys)
    return _parts(served.columns.schema, lesson, [each.id for each in lesson.contents])


def _parts(schema: Schema, lesson: Lesson, ids: Sequence[Any]) -> list[dict[str, Any]]:
    """The groups among some rows, found without the model."""
    numbers = (unlabelled := Unlabelled(*lesson.bound(schema))).groups()
    return [_described(group, numbers, ids) for group in unlabelled.describe(numbers)]


def _junk(served: ServedModel) -> Lesson:
    state, junk = served.state, junk_label(served.learner)
    has_junk = state.class_index.counts[-1] or any(pin.is_marked for pin in state.examples.pins.values())
    labels = labels_of(state, junk) if has_junk and not state.missing_state else {}
    return Lesson.of_held(state, sorted(key for key, own in labels.items() if junk in own)[:_MAX_JUNK])


def _discover(
    served: ServedModel, rows: Bound, decision: Decision, copies: np.ndarray, accepted: dict[str, float]
) -> np.ndarray:
    """Run `discover` as if on the whole stream, and return the group of each row.

    It needs the accepted rows to know how many false rejections to expect, but reads only their classes and
    p-values. Those rows aren't kept, so placeholders are added, with uniform p-values as known rows have.
    """
    model = served.learner
    counts = np.array([accepted.get(str(label), 0.0) for label in model.classes_.tolist()])
    counts = np.round(counts * min(1, _MAX_ACCEPTED / max(counts.sum(), 1))).astype(np.int64)
    real = np.repeat(np.arange(len(copies)), copies)
    positions = np.append(real, np.full(counts.sum(), real[-1]))
    stream, least = decision.where(positions), decision.p_value[is_unknown(decision)].max(initial=0)
    stream.accepted[len(real) :] = True
    stream.nearest[len(real) :] = np.repeat(model.classes_, counts)
    stream.p_value[len(real) :] = np.concatenate([np.linspace(1, least, n, endpoint=False) for n in counts])
    numbers = model.discover(Bound(rows.schema, ChosenRows(rows.rows, positions)), decision=stream)
    return numbers[np.cumsum(copies) - 1]


def _described(group: Group, numbers: np.ndarray, ids: Sequence[Any]) -> dict[str, Any]:
    """A group for the page, with the IDs of its rows, the typical ones first."""
    in_order = dict.fromkeys([*group.typical_rows, *np.flatnonzero(numbers == group.number).tolist()])
    contrasts = [each for each in group.contrasts if isinstance(each, Contrast)]
    texts = [each for each in group.contrasts if isinstance(each, WordContrast)]
    return {
        "nearest": group.nearest,
        "ids": [ids[at] for at in in_order],
        "words": texts[0].words if texts else (),
        "typical": texts[0].here.categories[0] if texts else None,
        "contrasts": [{name: str(value) for name, value in each._asdict().items()} for each in contrasts]
        + signal_contrasts(group),
    }
