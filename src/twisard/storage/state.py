"""A model's counts and kept rows as named arrays."""

from dataclasses import replace

import numpy as np

from twisard.limits import MAX_ROWS
from twisard.memory.entries import Entries, counts_agree, is_canonical
from twisard.memory.rams import Memory
from twisard.model.class_index import ClassIndex
from twisard.model.fair_rows import FairRows
from twisard.model.kept_rows import KeptRows
from twisard.model.plan import Plan
from twisard.model.row_hashes import RowHashes
from twisard.model.state import MissingState, ModelState
from twisard.storage.arrays import NARROW, CheckedArrays, narrowest, require, section
from twisard.table.sampling import ALL


def export_counts(state: ModelState) -> dict[str, np.ndarray]:
    """The arrays that the model file may have.

    Classes are saved by number, so the result doesn't tell in which order they were learned.
    """
    index = state.class_index
    public = {
        "counts": index.counts,
        "grouped": np.array(state.by_group is not None),
        "n_kept_rows": np.array(state.n_kept_rows, np.int64),
        "declared": np.array(sorted(state.negative_classes), np.float64),
    }
    for name, marked in (("small_classes", state.small_classes()), ("thinly_kept", state.thinly_kept())):
        if marked.any():
            public[name] = np.flatnonzero(marked).astype(np.int64)
    if not state.missing_state or state.missing_state.has_sums:
        public["level_sums"] = state.level_sums[index.ids[:-1]]
    return public | section("memory", state.memory.entries(index.number_of_id)._asdict())


def export_private(state: ModelState, in_order: bool) -> dict[str, np.ndarray]:
    """The arrays that only the state file has. They reveal the order of learning only if ``in_order``."""
    index = state.class_index
    sums, n_classes = state.level_sums[index.ids[index.counts > 0]], len(index.classes)
    private = {
        "non_targeted_sums": sums[n_classes:],
        "ledger": state.row_hashes.relabel(index.number_of_id).entries(),
    }
    private |= {"provisional": np.array(state.provisional)}
    if len(state.plan.suspects):
        private["suspects"] = np.intersect1d(state.plan.suspects, state.kept_rows.hashes)
    if state.by_group is not None:
        private |= section("by_group", state.by_group.entries(index.number_of_id)._asdict())
    if state.samples:
        kept = state.kept_rows.relabel(index.number_of_id, len(index.counts))
        kept = kept.select(np.lexsort((kept.groups, kept.ids, kept.hashes)))
        private |= section("sample", _export_rows(kept, in_order))
        unfair, streak, recent = state.fair.relabel(index.number_of_id)
        if len(unfair := np.intersect1d(unfair, kept.hashes)) or streak:
            private |= section("fair", {"unfair": unfair, "streak": np.array(streak, np.int64)})
        if recent is not None:
            private |= section("recent", _export_rows(replace(recent, cutoffs=kept.cutoffs), True))
    return private


def _export_rows(rows: KeptRows, in_order: bool) -> dict[str, np.ndarray]:
    fields = {name: getattr(rows, name) for name in ("hashes", "groups", "copies", "cutoffs")}
    fields["places"] = rows.places if in_order else np.full(len(rows), -1)
    return fields | {"labels": rows.ids, "rows": narrowest(rows.rows)}


def restore_state(
    stored: CheckedArrays, plan: Plan, classes: np.ndarray, keeps_rows: bool, absent: MissingState | None
) -> ModelState:
    """Undo :func:`export_counts` and :func:`export_private`. Raises a ValueError unless the parts agree."""
    state = ModelState(
        plan, sampled=keeps_rows, grouped=keeps_rows and bool(stored.take("grouped", np.bool_))
    )
    channels, state.missing_state = plan.encoder.channels, absent
    counts = stored.take("counts", np.int64, len(classes) + 1, low=0, high=MAX_ROWS)
    require(counts[:-1].all(), "a class has no rows")
    index = state.class_index = ClassIndex.in_order(classes, counts)
    state.negative_classes = frozenset(stored.take("declared", np.float64, None).tolist())
    state.level_sums = np.zeros((index.size, channels.n_numeric), np.int64)
    if not absent or absent.has_sums:
        state.level_sums[: len(classes)] = stored.take(
            "level_sums", np.int64, len(classes), channels.n_numeric
        )
    state.memory = _restore_memory(stored.section("memory"), state, with_counts=not (absent and keeps_rows))
    if absent:
        return state
    others = state.level_sums[len(classes) :]
    others[:] = stored.take("non_targeted_sums", np.int64, *others.shape)
    state.provisional = keeps_rows and bool(stored.take("provisional", np.bool_))
    state.row_hashes = RowHashes.from_entries(stored.take("ledger", np.uint64, None))
    require(
        (state.row_hashes.class_counts(index.size) <= counts[: index.size]).all(),
        "there are more row hashes than rows",
    )
    if state.by_group is not None:
        state.by_group = _restore_memory(stored.section("by_group"), state)
    if keeps_rows:
        if "suspects" in stored:
            state.plan = plan._replace(suspects=stored.take("suspects", np.int64, None))
        state.samples = [_restore_rows(stored.section("sample"), len(channels.categorical), counts, 1)]
        if fair := stored.section("fair"):
            streak = int(fair.take("streak", np.int64, low=0, high=MAX_ROWS))
            state.fair = FairRows(np.unique(fair.take("unfair", np.int64, None)), streak)
        if recent := stored.section("recent"):
            rows = _restore_rows(recent, len(channels.categorical), counts, 0)
            require((rows.ids < len(classes)).all(), "a recent row has no class")
            state.fair = state.fair._replace(recent=rows or None)
        state.next_position = max(state.n_rows, int(state.kept_rows.places.max(initial=-1)) + 1)
    return state


def _restore_memory(stored: CheckedArrays, state: ModelState, with_counts: bool = True) -> Memory:
    wiring, index = state.plan.wiring, state.class_index
    starts = stored.take("starts", np.int64, wiring.n_rams + 1, low=0)
    require(starts[0] == 0 and (np.diff(starts) >= index.size).all(), "the RAMs are empty or out of order")
    size = int(starts[-1])
    entries = Entries(
        starts,
        stored.take("keys", np.uint64, size),
        stored.take("labels", np.uint16, size, high=index.size - 1),
        stored.take("counts", np.uint32, size, low=1, high=MAX_ROWS)
        if with_counts
        else np.ones(size, np.uint32),
    )
    require(is_canonical(entries), "the addresses are out of order or not spread as hashes are")
    require(
        not with_counts or counts_agree(entries, index.counts), "the RAMs disagree about the number of rows"
    )
    return Memory.from_entries(wiring, entries)


def _restore_rows(stored: CheckedArrays, n_columns: int, class_counts: np.ndarray, fewest: int) -> KeptRows:
    """Rows that were each learned at least ``fewest`` times."""
    hashes = stored.take("hashes", np.int64, None, low=0, high=ALL - 1)
    size = len(hashes)
    ids = stored.take("labels", np.int64, size, low=0, high=len(class_counts) - 1)
    copies = stored.take("copies", np.int64, size, low=fewest, high=MAX_ROWS)
    require(
        (np.bincount(ids, copies * fewest, len(class_counts)) <= class_counts).all(),
        "the sample has too many rows",
    )
    rows = stored.take("rows", NARROW, size, n_columns, gaps=True)
    cutoffs = stored.take("cutoffs", np.int64, len(class_counts), low=1, high=ALL)
    groups, places = (
        stored.take("groups", np.uint64, size),
        stored.take("places", np.int64, size, low=-1, high=2**52),
    )
    return KeptRows(hashes, ids, groups, copies, places, rows.astype(float), cutoffs)
