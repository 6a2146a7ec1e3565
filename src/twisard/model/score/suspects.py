"""Keeping anomalies in a detector's training rows from vouching for their like.

No log is clean, and in a memory of addresses five attacks are enough to make all such attacks familiar. So
``fit`` marks its most isolated rows as suspects, by bleaching: they have the fewest addresses that many rows
share. An address that only suspects have is still counted, but such addresses can't raise a row's hits past a
cap. A rare kind of normal row therefore still passes at a low rate, and stops being suspect once more rows of
its kind are learned.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.thermometer import Levels
from twisard.memory.addressing import compute_keys, key_width
from twisard.memory.entries import Entries
from twisard.memory.rams import Memory
from twisard.model.calibration_rows import CalibrationRows
from twisard.model.state import ModelState
from twisard.native.threads import spans

_BLEACHING = (1, 4, 16)
"""A row's isolation is the sum over these thresholds, each in fifths of the suspects' share of the rows."""


def find_suspects(state: ModelState) -> np.ndarray:
    """The fingerprints of the most isolated kept rows of a one-class state, sorted."""
    kept, recipe, encoder = state.kept_rows, state.plan.recipe, state.plan.encoder
    if not recipe.suspect_share or len(kept) < recipe.fewest_for_views:
        return np.empty(0, np.int64)
    isolation = np.zeros(len(kept))
    for rows in (slice(*span) for span in spans(len(kept), encoder.rows_to_read(1))):
        levels, ids = encoder.encode(kept.rows[rows]).levels, kept.ids[rows]
        for fifths in _BLEACHING:
            threshold = np.full(len(ids), int(fifths / 5 * recipe.suspect_share * state.n_rows))
            isolation[rows] += state.memory.exclusive(levels, ids, threshold)
    order = np.argsort(-isolation, kind="stable")
    return np.unique(
        kept.hashes[order[kept.copies[order].cumsum() <= recipe.suspect_share * kept.copies.sum()]]
    )


class Suspects(NamedTuple):
    """The addresses that only suspects have, and the most hits that a row can reach with their help."""

    addresses: Memory
    cap: int
    n_rows: int
    """How many kept rows would be familiar if it were not for the cap: suspects that resemble each other."""

    @classmethod
    def fit(
        cls, state: ModelState, rows: CalibrationRows, hits: np.ndarray
    ) -> tuple["Suspects | None", np.ndarray]:
        """From the rows' held-out ``hits``. Also gives what those become, each row left out of this too."""
        plan, is_suspect = state.plan, np.isin(rows.kept.hashes, state.plan.suspects)
        if not is_suspect.any():
            return None, hits
        keys = np.empty((plan.wiring.n_rams, len(hits)), np.uint64)
        for start, stop in spans(len(hits), plan.encoder.rows_to_read(1)):
            part = np.empty((len(keys), key_width(stop - start)), np.uint64)
            compute_keys(plan.encoder.encode(rows.kept.rows[start:stop]).levels, plan.wiring, 0, part)
            keys[:, start:stop] = part[:, : stop - start]
        # A row that leaves copies behind, in discrete data, is not left out of anything.
        units, only_theirs, doubted = rows.units, [], np.zeros(len(hits), np.int64)
        for own in keys:
            theirs = np.unique(own[is_suspect])
            places = theirs.searchsorted(own).clip(max=len(theirs) - 1)
            there = np.flatnonzero(theirs[places] == own)
            by_suspects, by_others = (
                _owners(places[each], units[each], len(theirs))
                for each in (there[is_suspect[there]], there[~is_suspect[there]])
            )
            only_theirs.append(theirs[by_others == _NOBODY])
            left = [np.where(units[there] < 0, _NOBODY, units[there]), _NOBODY]
            no_suspect, no_other = (
                (owners[places[there]] == left[0]) | (owners[places[there]] == left[1])
                for owners in (by_suspects, by_others)
            )
            doubted[there] += no_other & ~no_suspect
        if not (sizes := [*map(len, only_theirs)]) or not sum(sizes):
            return None, hits
        ones = np.ones(sum(sizes), np.uint32)
        entries = Entries(
            np.cumsum([0, *sizes]), np.concatenate(only_theirs), (ones - 1).astype(np.uint16), ones
        )
        share, usual_rate = plan.recipe.suspect_share, plan.recipe.usual_rate
        cap, usual = np.quantile(np.repeat(hits, rows.repeats), [share / 2, usual_rate], method="lower").clip(
            1
        )
        capped = _capped(hits, doubted, int(cap))
        n_rows = rows.kept.copies[is_suspect & (hits > usual) & (capped <= cap)].sum()
        return cls(Memory.from_entries(plan.wiring, entries), int(cap), int(n_rows)), capped

    def capped(self, hits: np.ndarray, levels: Levels) -> np.ndarray:
        """The hits of new rows in the one class, from those that the whole memory gives."""
        return _capped(hits, self.addresses.hits(levels, 1)[:, 0], self.cap)


_NOBODY, _SEVERAL = -3, -2
"""In place of the one unit whose rows have an address."""


def _owners(addresses: np.ndarray, units: np.ndarray, n_addresses: int) -> np.ndarray:
    owners = np.full(n_addresses, _NOBODY)
    owners[addresses] = units
    owners[addresses[owners[addresses] != units]] = _SEVERAL
    return owners


def _capped(hits: np.ndarray, doubted: np.ndarray, cap: int) -> np.ndarray:
    return np.maximum(hits.astype(np.int64) - doubted, np.minimum(hits, cap))
