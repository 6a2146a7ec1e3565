"""Changing single examples of a state: pinning them, moving them to other classes, and taking them out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from twisard.model.batch import Batch
from twisard.model.calibration.discrete import are_discrete
from twisard.model.class_index import keep_present
from twisard.model.examples import Examples, Origin, Pin, contents_of
from twisard.model.held_rows import as_batch, learned_rows
from twisard.model.kept_rows import KeptRows, run_starts
from twisard.model.lessons import Lesson
from twisard.model.state import ModelState
from twisard.parameters import count, option_name
from twisard.table.rows import ChosenRows
from twisard.table.sampling import fingerprints, ranks_within
from twisard.table.schema import Schema

_USUAL_CONFLICTS = 0.002
"""If a larger share of a model's rows have several labels, its columns can't tell all rows apart. A row under
another label is then a new row, and not a correction."""


class Keyed(NamedTuple):
    """A batch's values, and the fingerprint and group under which a state counts each row."""

    rows: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, state: ModelState, batch: Batch) -> "Keyed":
        hashes = fingerprints(rows := batch.rows.block(0, len(batch.rows)).astype(np.float64))
        alone = hashes.view(np.uint64) * np.uint64(state.by_group is not None)
        return cls(rows, hashes, alone if batch.groups is None else batch.groups)


def pin_batch(state: ModelState, batch: Batch, keyed: Keyed, threads: int) -> None:
    """Hold all the rows of a batch that ``state`` has counted, whether or not its sample has them."""
    examples, places = state.examples, dict[int, int]()
    for place, (key, group) in enumerate(zip(keyed.hashes.tolist(), keyed.groups.tolist(), strict=True)):
        examples.pin(key, Pin(keyed.rows[place], frozenset([group]), Origin.PARTIAL_FIT))
        if key not in examples.contents:
            places.setdefault(key, place)
    if items := batch.rows.items():
        examples.contents |= contents_of(batch.schema, items, places, threads)


def pin_held(state: ModelState, rows: KeptRows, origin: Origin) -> None:
    """Hold these rows from now on, whether or not the sample goes on to have them."""
    for key, group, row in zip(rows.hashes.tolist(), rows.groups.tolist(), rows.rows, strict=True):
        state.examples.pin(key, Pin(row, frozenset([group]), origin))


def distinct_places(lesson: Lesson, labels: Sequence[Any], usable: np.ndarray) -> dict[int, int]:
    """The first position of each distinct, ``usable`` row of a lesson, by fingerprint. It has one label."""
    places: dict[int, int] = {}
    for place, key in enumerate(fingerprints(lesson.block).tolist()):
        if usable[place] and labels[first := places.setdefault(key, place)] != labels[place]:
            raise ValueError(f"one row is labelled both {labels[first]!r} and {labels[place]!r}")
    return places


def taught_examples(state: ModelState, lesson: Lesson, is_marked: np.ndarray) -> Examples:
    """The pins and contents of a lesson's distinct rows. One that the state holds keeps its ID."""
    taught, held = Examples(), state.examples.contents
    keys, marks = fingerprints(lesson.block).tolist(), is_marked.tolist()
    for key, row, content, check, marked in zip(
        keys, lesson.block, lesson.contents, lesson.checks, marks, strict=True
    ):
        taught.pins[key] = Pin(
            row, frozenset([key * (state.by_group is not None)]), Origin.TAUGHT, marked, check
        )
        known = held.get(key, content)
        taught.contents[key] = (
            content._replace(id=known.id) if known.is_cut or (content.cells and not known.cells) else known
        )
    return taught


def move(
    state: ModelState, schema: Schema, rows: KeptRows, classes: np.ndarray, numbers: np.ndarray, threads: int
) -> None:
    """Count learned ``rows`` under other labels: for each, its number among ``classes``."""
    if not len(rows):
        return
    old, (present, repeated) = as_batch(state, schema, rows), keep_present(classes, numbers)
    new = old._replace(classes=present, class_numbers=np.repeat(repeated, rows.copies))
    state.add(state.count(new, threads), threads)
    index = state.class_index
    ids = index.ids[index.find(classes)[numbers]]
    # Listing the rows again with no copies keeps their places in a series.
    cutoffs = state.kept_rows.cutoffs
    listed = replace(rows, ids=ids, copies=rows.copies * 0, cutoffs=cutoffs)
    state.samples.append(listed.select(np.argsort(listed.hashes)))
    relabel_recent(state, rows.hashes, ids)
    state.subtract(state.count(old, threads, to_forget=True))


def move_to(
    state: ModelState,
    schema: Schema,
    rows: KeptRows,
    hashes: np.ndarray,
    classes: np.ndarray,
    numbers: np.ndarray,
    threads: int,
) -> None:
    """:func:`move` the ``rows`` that lack the label which ``numbers`` has for their place in ``hashes``."""
    order, index = np.argsort(hashes), state.class_index
    wanted = numbers[order[hashes.searchsorted(rows.hashes, sorter=order)]]
    moves = index.find(classes)[wanted] != index.number_of_id[rows.ids]
    move(state, schema, rows.select(moves), classes, wanted[moves], threads)


def relabel_recent(state: ModelState, hashes: np.ndarray, ids: np.ndarray) -> None:
    """Give the recent rows with these fingerprints these class ids. One that gets no class is dropped."""
    if (recent := state.fair.recent) is None:
        return
    new_ids = dict(zip(hashes.tolist(), ids.tolist(), strict=True))
    pairs = zip(recent.hashes.tolist(), recent.ids.tolist(), strict=True)
    recent = replace(recent, ids=np.array([new_ids.get(key, id) for key, id in pairs]))
    recent = recent.select(np.isin(recent.ids, state.class_index.ids[:-1]))
    state.fair, state.version = state.fair._replace(recent=recent or None), state.version + 1


def remove(state: ModelState, schema: Schema, hashes: np.ndarray, threads: int) -> None:
    """Take the rows with these fingerprints out of the counts and of all that holds them."""
    if len(learned := learned_rows(state, hashes)):
        state.subtract(state.count(as_batch(state, schema, learned), threads, to_forget=True))
    relabel_recent(state, hashes, np.full(len(hashes), -1))
    for key in hashes.tolist():
        state.examples.pins.pop(key, None)
    state.drop_unheld()


class Corrections(NamedTuple):
    """The rows of a batch that the state has learned under another label."""

    rows: KeptRows
    """Those that move, as the state has them."""
    numbers: np.ndarray
    """The new label of each, as a number among the batch's classes."""
    rest: Batch
    """The batch without them."""
    n_conflicts: int
    """How many others keep both labels, since they were learned more often under the old one."""


def find_corrections(state: ModelState, batch: Batch, keyed: Keyed) -> Corrections | None:
    """Find the rows that ``batch`` gives one label, and the state only another."""
    index = state.class_index
    given = np.append(index.ids, -1)[index.find(batch.classes)[batch.class_numbers]]
    if not _may_have_another_label(state, keyed.hashes, given):
        return None
    learned = learned_rows(state)
    labels: dict[int, set[tuple[int, int]]] = {}
    for key, number, id in zip(keyed.hashes.tolist(), batch.class_numbers.tolist(), given, strict=True):
        labels.setdefault(key, set()).add((number, id))
    old = learned.select(np.isin(learned.hashes, keyed.hashes))
    single = np.array([len(labels[key]) == 1 for key in old.hashes.tolist()], bool)
    old = old.select(single & _is_only(old.hashes))
    numbers, ids = np.array([min(labels[key]) for key in old.hashes.tolist()], np.int64).reshape(-1, 2).T
    differs = (ids != old.ids) & (batch.groups is None or np.isin(old.groups, keyed.groups))
    if not differs.any() or _conflicts_are_usual(state, learned):
        return None
    distinct, which, n_given = np.unique(keyed.hashes, return_inverse=True, return_counts=True)
    at = distinct.searchsorted(old.hashes)
    moves, n_moved = differs & (old.copies <= n_given[at]), np.zeros(len(distinct), np.int64)
    n_moved[at[moves]] = old.copies[moves]
    left = np.flatnonzero(ranks_within(which) >= n_moved[which])
    groups = None if batch.groups is None else batch.groups[left]
    classes = keep_present(batch.classes, batch.class_numbers[left])
    rest = Batch(ChosenRows(batch.rows, left), batch.schema, *classes, groups, batch.n_skipped)
    return Corrections(old.select(moves), numbers[moves], rest, int(np.count_nonzero(differs & ~moves)))


def describe_learning(found: Corrections | None, full_at: int | None) -> list[str]:
    """What a user should know of a batch: its corrections, and whether there was no room to pin it."""
    notes, relabel = [], option_name("relabel()", "`twisard relabel`")
    if found is not None and len(found.rows):
        notes.append(f"The new label replaces the old one for {count(len(found.rows), 'example')}.")
    if found is not None and found.n_conflicts:
        notes.append(
            f"Both labels are kept for {count(found.n_conflicts, 'example')} that had another label more "
            f"often. To replace the old one, use {relabel}."
        )
    if full_at is not None:
        notes.append(
            f"The model holds {full_at:,} later rows whole, and has no room for more. These are learned, but "
            "only a sample of them is kept as examples."
        )
    return notes


def _may_have_another_label(state: ModelState, hashes: np.ndarray, ids: np.ndarray) -> bool:
    """Whether any of these rows is held, and not plainly under the class id that it has here.

    This spares a stream of repeated rows the work of bringing the sample up to date.
    """
    is_held = np.array([key in state.examples.pins for key in hashes.tolist()], bool)
    for part in state.samples:
        is_held |= part.lists(hashes)
    return bool(is_held.any() and (state.copies_kept(hashes[is_held], ids[is_held]) <= 0).any())


def _is_only(hashes: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.asarray(counts[which] == 1)


def _conflicts_are_usual(state: ModelState, learned: KeptRows) -> bool:
    """Whether equal rows are to be expected in different classes. Equal texts and photos never are."""
    channels = state.plan.encoder.channels
    if channels.widths:
        return False
    order = np.lexsort((learned.ids, learned.hashes))
    n_labelled = run_starts(learned.hashes[order], learned.ids[order]).sum()
    n_rows = run_starts(learned.hashes[order]).sum()
    return bool(n_labelled - n_rows > _USUAL_CONFLICTS * n_rows) or are_discrete(
        learned.rows[order], learned.copies[order], channels.categorical, state.plan.recipe
    )
