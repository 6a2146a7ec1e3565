"""The bounded sample of training rows that a model keeps, to score again after each change."""

from dataclasses import dataclass, replace

import numpy as np

from twisard.limits import MAX_ROWS
from twisard.storage.arrays import Stored, require
from twisard.table.fingerprints import ALL

_FIELDS = ("hashes", "labels", "groups", "copies", "rows")


@dataclass(frozen=True, eq=False)
class Sample:
    """Every learned row whose fingerprint is below its class's cutoff.

    Cutoffs only fall, so within a class this is a uniform sample of the rows that remain, whatever the order
    in which rows came and went. Each (fingerprint, class, group) is listed once, and in that order.
    """

    hashes: np.ndarray
    """(rows,), int64."""
    labels: np.ndarray
    """(rows,), int64: the class's number in the memory."""
    groups: np.ndarray
    """(rows,), uint64: the hash of the row's group, or 0."""
    copies: np.ndarray
    """(rows,), int64."""
    rows: np.ndarray
    """(rows, columns), float64: the values as the schema gives them."""
    cutoffs: np.ndarray
    """(classes,), int64."""

    @classmethod
    def empty(cls, n_columns: int, n_classes: int = 0) -> "Sample":
        none = np.empty(0, np.int64)
        return cls(
            none, none, none.astype(np.uint64), none, np.empty((0, n_columns)), np.full(n_classes, ALL)
        )

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def budget(self) -> int:
        """How many rows are kept, apart from the few that each small class is sure of."""
        return int(np.clip(2**21 // self.rows.shape[1], 1024, 8192))

    def select(self, chosen: np.ndarray) -> "Sample":
        return replace(self, **{name: getattr(self, name)[chosen] for name in _FIELDS})

    def relabel(self, numbers: np.ndarray, n_classes: int) -> "Sample":
        """Class ``c`` becomes ``numbers[c]``, or is dropped if that is negative."""
        kept = self.select(numbers[self.labels] >= 0)
        numbers = numbers[: len(self.cutoffs)]
        cutoffs = np.full(n_classes, ALL)
        cutoffs[numbers[numbers >= 0]] = self.cutoffs[: len(numbers)][numbers >= 0]
        return replace(kept, labels=numbers[kept.labels], cutoffs=cutoffs)

    def negated(self) -> "Sample":
        """What to add in order to take these rows away."""
        return replace(self, copies=-self.copies, cutoffs=np.full_like(self.cutoffs, ALL))

    def combined(self, *others: "Sample") -> "Sample":
        """The sample of all these samples' rows together, cut back to the budget."""
        parts = (self, *others)
        cutoffs = np.full(max(len(part.cutoffs) for part in parts), ALL)
        for part in parts:
            np.minimum(cutoffs[: len(part.cutoffs)], part.cutoffs, out=cutoffs[: len(part.cutoffs)])
        hashes, labels, groups, copies = (
            np.concatenate([getattr(p, n) for p in parts]) for n in _FIELDS[:-1]
        )
        order = np.flatnonzero(hashes < cutoffs[labels])
        order = order[np.lexsort((groups[order], labels[order], hashes[order]))]
        firsts = np.flatnonzero(run_starts(hashes[order], labels[order], groups[order]))
        totals = np.add.reduceat(copies[order], firsts)
        order, totals = order[firsts][totals > 0], totals[totals > 0]
        if copies.min(initial=0) >= 0:  # Forgetting drops no row but its own.
            cutoffs = np.minimum(cutoffs, self._affordable(hashes[order], labels[order], len(cutoffs)))
        below = hashes[order] < cutoffs[labels[order]]
        order = order[below]
        rows, start = np.empty((len(order), self.rows.shape[1])), 0
        for part in parts:  # Only the rows that stay are copied.
            from_part = (order >= start) & (order < start + len(part))
            rows[from_part] = part.rows[order[from_part] - start]
            start += len(part)
        return Sample(hashes[order], labels[order], groups[order], totals[below], rows, cutoffs)

    def _affordable(self, hashes: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """The cutoffs that keep the budget's smallest ``hashes`` (rising), and a few of each class."""
        cutoffs = np.full(n_classes, ALL)
        distinct = run_starts(hashes, labels)
        hashes, labels = hashes[distinct], labels[distinct]
        if len(hashes) > self.budget:
            sizes = np.bincount(labels, minlength=n_classes)
            assured = int(np.clip(4 * self.budget // np.count_nonzero(sizes), 4, 64))
            by_class = hashes[np.argsort(labels, kind="stable")]
            large = sizes > assured
            cutoffs[large] = np.maximum(
                by_class[(np.cumsum(sizes) - sizes)[large] + assured], hashes[self.budget]
            )
        return cutoffs

    def export(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in (*_FIELDS, "cutoffs")}
        with np.errstate(all="ignore"):
            for dtype in (np.uint8, np.float32):
                if np.array_equal(narrow := self.rows.astype(dtype), self.rows, equal_nan=True):
                    return arrays | {"rows": narrow}
        return arrays

    @classmethod
    def restore(cls, stored: Stored, n_columns: int, class_counts: np.ndarray) -> "Sample":
        hashes = stored.take("hashes", np.int64, None, low=0, high=ALL - 1)
        size = len(hashes)
        labels = stored.take("labels", np.int64, size, low=0, high=len(class_counts) - 1)
        copies = stored.take("copies", np.int64, size, low=1, high=MAX_ROWS)
        require(class_counts[labels].all(), "the sample has rows of no class")
        rows = stored.take("rows", (np.uint8, np.float32, np.float64), size, n_columns, gaps=True)
        cutoffs = stored.take("cutoffs", np.int64, len(class_counts), low=1, high=ALL)
        return cls(
            hashes, labels, stored.take("groups", np.uint64, size), copies, rows.astype(float), cutoffs
        )


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Whether each position differs from the one before it in any of ``keys``."""
    starts = np.ones(len(keys[0]), bool)
    starts[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return starts
