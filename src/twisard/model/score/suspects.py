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
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.model.state import ModelState
from twisard.native.threads import spans

_VOUCHED = 0.5
"""A suspect is reported if it owes this share of all RAMs to other suspects. In a tail, rows owe less."""
_NOBODY, _SEVERAL = -2, -1
"""In place of the one unit whose rows have an address."""


def find_suspects(state: ModelState) -> np.ndarray:
    """The fingerprints of the most isolated kept rows of a one-class state, sorted."""
    kept, recipe, encoder = state.kept_rows, state.plan.recipe, state.plan.encoder
    if not recipe.suspect_share or len(kept) < recipe.fewest_for_views:
        return np.empty(0, np.int64)
    isolation = np.zeros(len(kept))
    for rows in (slice(*span) for span in spans(len(kept), encoder.rows_to_read(1))):
        levels, ids = encoder.encode(kept.rows[rows]).levels, kept.ids[rows]
        # With so high a threshold, a whole cluster of anomalies is as isolated as a single one.
        threshold = np.full(len(ids), int(recipe.suspect_share * state.n_rows))
        isolation[rows] = state.memory.exclusive(levels, ids, threshold)
    order = np.argsort(-isolation, kind="stable")
    return np.unique(
        kept.hashes[order[kept.copies[order].cumsum() <= recipe.suspect_share * kept.copies.sum()]]
    )


class Suspects(NamedTuple):
    """The addresses that only suspects have, and the most hits that a row can reach with their help."""

    addresses: Memory
    cap: int
    n_rows: int
    """How many kept rows are suspects that resemble each other, and would be familiar but for the cap."""

    @classmethod
    def fit(
        cls, state: ModelState, rows: CalibrationRows, hits: np.ndarray, penalties: np.ndarray
    ) -> tuple["Suspects | None", np.ndarray]:
        """From the rows' held-out hits and penalties. Also gives their hits once they are capped."""
        plan, is_suspect = state.plan, np.isin(rows.kept.hashes, state.plan.suspects)
        if not is_suspect.any():
            return None, hits
        # In discrete data a row's copies stay when it is left out, as if it were in several units.
        units, doubted, only_theirs = (
            np.where(rows.units < 0, _SEVERAL, rows.units),
            np.zeros(len(hits), np.int64),
            [],
        )
        for keys in _keys_of(rows.kept.rows, plan):
            theirs = np.unique(keys[is_suspect])
            places = theirs.searchsorted(keys).clip(max=len(theirs) - 1)
            there = np.flatnonzero(theirs[places] == keys)
            by_suspects, by_others = (
                _owners(places[some], units[some], len(theirs))
                for some in (there[is_suspect[there]], there[~is_suspect[there]])
            )
            only_theirs.append(theirs[by_others == _NOBODY])
            doubted[there] += _has_others(by_suspects[places[there]], units[there]) & ~_has_others(
                by_others[places[there]], units[there]
            )
        if not (size := sum(map(len, only_theirs))):
            return None, hits
        starts = np.cumsum([0, *map(len, only_theirs)])
        entries = Entries(
            starts, np.concatenate(only_theirs), np.zeros(size, np.uint16), np.ones(size, np.uint32)
        )
        # A row at the cap ranks with the least familiar known rows, at half the suspects' share.
        net = hits - plan.wiring.n_rams * penalties
        cap = np.quantile(np.repeat(net, rows.repeats), plan.recipe.suspect_share / 2)
        capped = _capped(hits, doubted, cap := max(int(cap), 1))
        n_rows = rows.kept.copies[is_suspect & (doubted > _VOUCHED * plan.wiring.n_rams)].sum()
        return cls(Memory.from_entries(plan.wiring, entries), cap, int(n_rows)), capped

    def capped(self, hits: np.ndarray, levels: Levels) -> np.ndarray:
        """The hits of new rows in the one class, from those that the whole memory gives."""
        return _capped(hits, self.addresses.hits(levels, 1)[:, 0], self.cap)


def _keys_of(cells: np.ndarray, plan: Plan) -> np.ndarray:
    """Each row's key in each RAM, of shape (RAMs, rows)."""
    keys = np.empty((plan.wiring.n_rams, len(cells)), np.uint64)
    for start, stop in spans(len(cells), plan.encoder.rows_to_read(1)):
        part = np.empty((len(keys), key_width(stop - start)), np.uint64)
        compute_keys(plan.encoder.encode(cells[start:stop]).levels, plan.wiring, 0, part)
        keys[:, start:stop] = part[:, : stop - start]
    return keys


def _owners(addresses: np.ndarray, units: np.ndarray, n_addresses: int) -> np.ndarray:
    """For each address, the one unit whose rows have it, from each row's address and unit."""
    owners = np.full(n_addresses, _NOBODY)
    owners[addresses] = units
    owners[addresses[owners[addresses] != units]] = _SEVERAL
    return owners


def _has_others(owners: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Whether an address is still there once a row's unit is left out."""
    return np.asarray((owners == _SEVERAL) | (owners != _NOBODY) & (owners != units))


def _capped(hits: np.ndarray, doubted: np.ndarray, cap: int) -> np.ndarray:
    return np.maximum(hits.astype(np.int64) - doubted, np.minimum(hits, cap))
