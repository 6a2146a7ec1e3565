"""Which classes a model knows, and the id that each has in the RAMs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twisard.limits import MAX_CLASSES, MAX_ROWS, check_limit
from twisard.table.labels import are_text


@dataclass(frozen=True, eq=False)
class ClassIndex:
    """The classes in sorted order, followed by one entry for non-targeted rows.

    A class's *number* is its position in that order. Its *id* is its label in the RAMs, and stays the same
    for as long as it has rows, so learning a class that sorts before the others touches none of their counts.
    """

    classes: np.ndarray
    """(classes,): the labels."""
    ids: np.ndarray
    """(classes + 1,), int64: each class's id. The last is -1 while there are no non-targeted rows."""
    counts: np.ndarray
    """(classes + 1,), int64: how many rows of each class have been learned."""

    def __post_init__(self) -> None:
        check_limit("the number of classes", len(self.classes), MAX_CLASSES)
        check_limit("the number of rows learned", int(self.counts.sum()), MAX_ROWS)

    @classmethod
    def in_order(cls, classes: np.ndarray, counts: np.ndarray) -> "ClassIndex":
        """An index in which each class's id is its number."""
        return cls(classes, np.where(counts > 0, np.arange(len(counts)), -1), counts)

    @cached_property
    def size(self) -> int:
        """One more than the highest id in use."""
        return int(self.ids.max()) + 1

    @cached_property
    def is_in_order(self) -> bool:
        return bool(((self.ids == np.arange(len(self.ids))) | (self.counts == 0)).all())

    @cached_property
    def number_of_id(self) -> np.ndarray:
        """(size,): the number of the class with each id, or -1."""
        return self.by_id(np.arange(len(self.ids)))

    def by_id(self, values: np.ndarray) -> np.ndarray:
        """Turn one value for each number into one for each id, with -1 for ids not in use."""
        result, has_rows = np.full(self.size, -1), self.counts > 0
        result[self.ids[has_rows]] = values[has_rows]
        return result

    def find(self, classes: np.ndarray) -> np.ndarray:
        """The class number of each of these labels, or -1, and then that of the non-targeted rows."""
        numbers = [self._number_of.get(label, -1) for label in classes.tolist()]
        return np.array([*numbers, len(self.classes)], np.int64)

    def count_with(self, classes: np.ndarray) -> int:
        """How many classes there would be with these as well."""
        return len(self.classes) + int(np.count_nonzero(self.find(classes) < 0))

    def ids_for(self, other: "ClassIndex") -> np.ndarray:
        """For each id of ``other``, this index's id of the same class, or -1."""
        numbers = self.find(other.classes)
        return other.by_id(np.where(numbers < 0, -1, self.ids[numbers]))

    @cached_property
    def _number_of(self) -> dict[object, int]:
        return {label: number for number, label in enumerate(self.classes.tolist())}

    def plus(self, other: "ClassIndex") -> "ClassIndex":
        """The index after learning the rows of ``other``. New classes take the lowest free ids."""
        classes, ids, counts = self.classes, self.ids.copy(), self.counts.copy()
        numbers = self.find(other.classes)
        if numbers.min() >= 0 and (counts[-1] or not other.counts[-1]):
            counts[numbers] += other.counts
            return self._resized(counts)
        if numbers.min() < 0:
            classes = _sorted_union(self.classes, other.classes)
            grown = ClassIndex(classes, np.full(len(classes) + 1, -1), np.zeros(len(classes) + 1, np.int64))
            ids, counts, numbers = grown.ids, grown.counts, grown.find(other.classes)
            old = grown.find(self.classes)
            ids[old], counts[old] = self.ids, self.counts
        counts[numbers] += other.counts
        if (new := (ids < 0) & (counts > 0)).any():
            ids[new] = np.setdiff1d(np.arange(len(ids)), ids)[: new.sum()]
        return ClassIndex(classes, ids, counts)

    def with_counts(self, counts: np.ndarray) -> "ClassIndex":
        """The index after rows are forgotten. A class that has no rows left is dropped."""
        if np.count_nonzero(counts) == np.count_nonzero(self.counts):
            return self._resized(counts)
        kept = np.append(counts[:-1] > 0, True)
        return ClassIndex(self.classes[kept[:-1]], np.where(counts > 0, self.ids, -1)[kept], counts[kept])

    def _resized(self, counts: np.ndarray) -> "ClassIndex":
        """The same classes and ids with other counts. What was worked out from those is passed on."""
        resized = ClassIndex(self.classes, self.ids, counts)
        vars(resized).update(vars(self), counts=counts)
        return resized


def _sorted_union(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    check_same_type(known, new)
    return np.union1d(known, new) if len(known) else new


def check_same_type(known: np.ndarray, new: np.ndarray) -> None:
    """Refuse new classes that are text where the known ones are numbers, or the other way round."""
    if len(known) and len(new) and are_text(known) != are_text(new):
        raise ValueError(
            f"labels must be all text or all numbers: the model has {known.tolist()[0]!r}, "
            f"and the new rows have {new.tolist()[0]!r}"
        )


def keep_present(classes: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes that have rows, and the rows' numbers among those. Non-targeted rows stay last."""
    present = np.bincount(numbers, minlength=len(classes) + 1) > 0
    present[-1] = True
    return classes[present[:-1]], (np.cumsum(present) - 1)[numbers]
