"""The bounded sample of training rows that a model keeps, to score again after each change."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from twisard.table.sampling import ALL, fingerprints, lower_cutoffs

_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**23, 2048, 20_000
"""The limits on the sample's size. It takes a few megabytes for a typical table, and at most 64 MB unless the
table is very wide."""
_FIELDS = ("hashes", "ids", "groups", "copies", "places", "rows")


@dataclass(frozen=True, eq=False)
class KeptRows:
    """Every learned row whose fingerprint is below its class's cutoff.

    Cutoffs only fall, so within a class this is a uniform sample of the rows that remain, whatever the order
    in which rows were learned and forgotten. Each (fingerprint, class, group) is listed once, sorted in that
    order.
    """

    hashes: np.ndarray
    """(rows,), int64: the row's fingerprint."""
    ids: np.ndarray
    """(rows,), int64: the class's id."""
    groups: np.ndarray
    """(rows,), uint64: the hash of the row's group, or 0."""
    copies: np.ndarray
    """(rows,), int64: how many times the row was learned."""
    places: np.ndarray
    """(rows,), int64: how many rows were learned before its first copy, or -1 if that is not known."""
    rows: np.ndarray
    """(rows, columns), float64: the values as the schema gives them."""
    cutoffs: np.ndarray
    """(classes,), int64: for each class id, the fingerprint below which its rows are kept."""

    @classmethod
    def empty(cls, n_columns: int, n_classes: int = 0) -> "KeptRows":
        none = np.empty(0, np.int64)
        return cls(
            none, none, none.astype(np.uint64), none, none, np.empty((0, n_columns)), np.full(n_classes, ALL)
        )

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def budget(self) -> int:
        """How many rows are kept, apart from the few that are guaranteed to each small class."""
        return int(min(max(_MOST_CELLS // self.rows.shape[1], _FEWEST_ROWS), _MOST_ROWS))

    @property
    def is_negated(self) -> bool:
        return bool(len(self) and self.copies[0] < 0)

    def lists(self, hashes: np.ndarray) -> np.ndarray:
        """Whether each of these fingerprints is here. The rows must be in order."""
        return np.asarray(self.hashes.searchsorted(hashes) < self.hashes.searchsorted(hashes, "right"))

    def distinct_counts(self, n_ids: int) -> np.ndarray:
        """How many distinct rows each class id has. A row that is in several groups counts once."""
        return np.bincount(self.ids[run_starts(self.hashes, self.ids)], minlength=n_ids)

    def select(self, chosen: np.ndarray) -> "KeptRows":
        fields = self.hashes, self.ids, self.groups, self.copies, self.places, self.rows
        return KeptRows(*(field[chosen] for field in fields), cutoffs=self.cutoffs)  # type: ignore[misc]

    def followed_by(self, other: "KeptRows") -> "KeptRows":
        """These rows and then the others, as they are, with these cutoffs."""
        joined = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _FIELDS}
        return replace(self, **joined)

    def interleaved(self, other: "KeptRows") -> "KeptRows":
        """The rows of both in order of fingerprint, with the lower cutoffs. Nothing is added up or cut."""
        order = np.concatenate([self.hashes, other.hashes]).argsort(kind="stable")
        fields = (np.concatenate([getattr(self, name), getattr(other, name)])[order] for name in _FIELDS)
        return KeptRows(*fields, cutoffs=_lowest_cutoffs(self, other))  # type: ignore[misc]

    def relabel(self, new_ids: np.ndarray, n_classes: int) -> "KeptRows":
        """Class ``c`` becomes ``new_ids[c]``, or is dropped if that is negative."""
        ids, new_ids = new_ids[self.ids], new_ids[: len(self.cutoffs)]
        cutoffs, stays = np.full(n_classes, ALL), new_ids >= 0
        cutoffs[new_ids[stays]] = self.cutoffs[: len(new_ids)][stays]
        rows = KeptRows(self.hashes, ids, self.groups, self.copies, self.places, self.rows, cutoffs)
        return rows if ids.min(initial=0) >= 0 else rows.select(ids >= 0)

    def converted(self, convert: Callable[[np.ndarray], np.ndarray]) -> "KeptRows":
        """The same rows with other values. One that is a group of its own stays so."""
        hashes = fingerprints(rows := convert(self.rows))
        groups = np.where(self.groups == self.hashes.view(np.uint64), hashes.view(np.uint64), self.groups)
        return replace(self, rows=rows, hashes=hashes, groups=groups)

    def after(self, next_position: int) -> "KeptRows":
        """The same rows, with positions as if ``next_position`` other rows had been learned first."""
        return replace(self, places=np.where(self.places < 0, -1, self.places + next_position))

    def negated(self) -> "KeptRows":
        """The same rows with negative counts. Combining with them takes these rows away."""
        never = np.full_like(self.places, ALL)
        return replace(self, copies=-self.copies, places=never, cutoffs=np.full_like(self.cutoffs, ALL))

    def combined(self, *others: "KeptRows") -> "KeptRows":
        """The sample of all these samples' rows together, cut back to the budget."""
        parts = (self, *others)
        cutoffs = _lowest_cutoffs(*parts)
        hashes, ids, groups, copies, places = (
            np.concatenate([getattr(part, name) for part in parts]) for name in _FIELDS[:-1]
        )
        order = np.flatnonzero(hashes < cutoffs[ids])
        # The first part is in order already, which a stable sort exploits. Few rows share a fingerprint.
        order = order[np.argsort(hashes[order], kind="stable")]
        starts = run_starts(hashes[order])
        tied = order[is_tied := ~(starts & np.append(starts[1:], True)[: len(starts)])]
        order[is_tied] = tied[np.lexsort((groups[tied], ids[tied], hashes[tied]))]
        firsts = np.flatnonzero(run_starts(hashes[order], ids[order], groups[order]))
        totals = np.add.reduceat(copies[order], firsts)
        places = np.minimum.reduceat(places[order], firsts)[totals > 0]
        order, totals = order[firsts][totals > 0], totals[totals > 0]
        if copies.min(initial=0) >= 0:  # Forgetting must drop only the forgotten rows.
            cutoffs = self._cutoffs_within_budget(cutoffs, hashes[order], ids[order])
        below = hashes[order] < cutoffs[ids[order]]
        order = order[below]
        starts = np.cumsum([0, *map(len, parts)])
        rows = np.empty((len(order), self.rows.shape[1]))
        if len(self):  # This fills the places of the others' rows too, which are then overwritten.
            self.rows.take(order, axis=0, out=rows, mode="clip")
        later = np.flatnonzero(order >= len(self))
        for part, start, stop in zip(others, starts[1:], starts[2:], strict=False):
            own = later[(order[later] >= start) & (order[later] < stop)]  # Only rows that stay are copied.
            rows[own] = part.rows[order[own] - start]
        return KeptRows(hashes[order], ids[order], groups[order], totals[below], places[below], rows, cutoffs)

    def _cutoffs_within_budget(self, cutoffs: np.ndarray, hashes: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Lower the cutoffs to keep the budget's worth of the sorted ``hashes``, and a few of each class."""
        if len(hashes) <= self.budget:
            return cutoffs
        distinct = run_starts(hashes, ids)
        quota = int(np.clip(2 * self.budget // max(int(np.count_nonzero(np.bincount(ids))), 1), 4, 64))
        return lower_cutoffs(cutoffs, hashes[distinct], ids[distinct], self.budget, quota)


def _lowest_cutoffs(*parts: KeptRows) -> np.ndarray:
    cutoffs = np.full(max(len(part.cutoffs) for part in parts), ALL)
    for part in parts:
        np.minimum(cutoffs[: len(part.cutoffs)], part.cutoffs, out=cutoffs[: len(part.cutoffs)])
    return cutoffs


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Whether each position differs from the one before it in any of ``keys``."""
    starts = np.ones(len(keys[0]), bool)
    starts[1:] = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def positions_between(
    rising: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a range's number and the position of a value within that range, ends included."""
    starts = rising.searchsorted(lows)
    ranges = np.arange(len(lows)).repeat(rising.searchsorted(highs, "right") - starts)
    return ranges, starts[ranges] + np.arange(len(ranges)) - ranges.searchsorted(ranges)
