"""The rows that were given to ``recalibrate``. Thresholds rest on their scores alone."""

from dataclasses import replace

import numpy as np

from twisard.model.kept_rows import KeptRows
from twisard.model.state import ModelState

FEWEST_RECENT = 20
"""The fewest rows that a recalibration can rest on, since fewer can't show the usual rate of 5%."""


def recent_rows(state: ModelState) -> KeptRows | None:
    """The recent rows, if enough of them are left."""
    return recent if (recent := state.fair.recent) is not None and len(recent) >= FEWEST_RECENT else None


def with_learned(state: ModelState, recent: KeptRows) -> KeptRows:
    """The kept rows, and after them the recent rows that were learned and that the sample lacks."""
    kept = state.kept_rows
    missing = np.flatnonzero(positions_in(kept, recent) < 0)
    missing = missing[np.unique(_keys(recent)[missing], return_index=True)[1]]
    at, ids = state.row_hashes.find(recent.hashes[missing], recent.groups[missing])
    (at, ids), copies = np.unique([at, ids], axis=1, return_counts=True)
    return kept.followed_by(replace(recent.select(missing[at]), ids=ids, copies=copies))


def positions_in(kept: KeptRows, recent: KeptRows) -> np.ndarray:
    """The position of each recent row among the ``kept``, under whichever label, or -1."""
    keys, wanted = _keys(kept), _keys(recent)
    order = np.argsort(keys, kind="stable")
    at = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    return np.where(keys[at] == wanted, at, -1)


def _keys(rows: KeptRows) -> np.ndarray:
    """One number for each row's values and group."""
    return np.asarray(rows.hashes.view(np.uint64) + np.uint64(2) * rows.groups)
