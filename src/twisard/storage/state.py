"""A model's counts and kept rows as named arrays."""

import numpy as np

from twisard.limits import MAX_ROWS
from twisard.memory.listing import Entries, is_canonical
from twisard.memory.rams import Memory
from twisard.model.class_index import ClassIndex
from twisard.model.kept_rows import KeptRows
from twisard.model.plan import Plan
from twisard.model.state import ModelState
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.table.fingerprints import ALL


def export_state(state: ModelState) -> dict[str, np.ndarray]:
    """Classes are saved by number, so the result doesn't tell in which order they were learned."""
    index = state.class_index
    arrays = {"counts": index.counts, "level_sums": state.level_sums[index.ids[index.counts > 0]]}
    arrays |= section("memory", state.memory.entries(index.number_of_id)._asdict())
    if state.by_group is not None:
        arrays |= section("by_group", state.by_group.entries(index.number_of_id)._asdict())
    if state.samples:
        kept = state.kept_rows.relabel(index.number_of_id, len(index.counts))
        kept = kept.select(np.lexsort((kept.groups, kept.ids, kept.hashes)))
        fields = {name: getattr(kept, name) for name in ("hashes", "groups", "copies", "cutoffs")}
        arrays |= section("sample", fields | {"labels": kept.ids, "rows": _narrowest(kept.rows)})
    return arrays


def restore_state(stored: CheckedArrays, plan: Plan, classes: np.ndarray, keeps_rows: bool) -> ModelState:
    """The inverse of :func:`export_state`. Raises a ValueError unless all the parts agree."""
    state, channels = ModelState(plan, sampled=keeps_rows), plan.encoder.channels
    counts = stored.take("counts", np.int64, len(classes) + 1, low=0, high=MAX_ROWS)
    require(counts[:-1].all(), "a class has no rows")
    state.class_index = ClassIndex.in_order(classes, counts)
    state.level_sums = stored.take("level_sums", np.int64, state.class_index.size, channels.n_numeric)
    state.memory = _restore_memory(stored.section("memory"), state)
    if keeps_rows:
        if by_group := stored.section("by_group"):
            state.by_group = _restore_memory(by_group, state)
        state.samples = [_restore_rows(stored.section("sample"), len(channels.categorical), counts)]
    return state


def _restore_memory(stored: CheckedArrays, state: ModelState) -> Memory:
    wiring, index = state.plan.wiring, state.class_index
    starts = stored.take("starts", np.int64, wiring.n_rams + 1, low=0)
    require(starts[0] == 0 and (np.diff(starts) >= index.size).all(), "the RAMs are empty or out of order")
    size = int(starts[-1])
    entries = Entries(
        starts,
        stored.take("keys", np.uint64, size),
        stored.take("labels", np.uint16, size, high=index.size - 1),
        stored.take("counts", np.uint32, size, low=1, high=MAX_ROWS),
    )
    require(is_canonical(entries), "the addresses are out of order or not spread as hashes are")
    memory = Memory.from_entries(wiring, entries)
    held = memory.class_counts(len(index.counts))
    require(held is not None and (held == index.counts).all(), "the RAMs disagree about the number of rows")
    return memory


def _narrowest(rows: np.ndarray) -> np.ndarray:
    """The rows in the smallest type that holds them exactly."""
    with np.errstate(all="ignore"):
        narrow = (rows.astype(dtype) for dtype in (np.uint8, np.float32))
        return next((each for each in narrow if np.array_equal(each, rows, equal_nan=True)), rows)


def _restore_rows(stored: CheckedArrays, n_columns: int, class_counts: np.ndarray) -> KeptRows:
    hashes = stored.take("hashes", np.int64, None, low=0, high=ALL - 1)
    size = len(hashes)
    ids = stored.take("labels", np.int64, size, low=0, high=len(class_counts) - 1)
    copies = stored.take("copies", np.int64, size, low=1, high=MAX_ROWS)
    require(class_counts[ids].all(), "the sample has rows of no class")
    rows = stored.take("rows", (np.uint8, np.float32, np.float64), size, n_columns, gaps=True)
    cutoffs = stored.take("cutoffs", np.int64, len(class_counts), low=1, high=ALL)
    return KeptRows(hashes, ids, stored.take("groups", np.uint64, size), copies, rows.astype(float), cutoffs)
