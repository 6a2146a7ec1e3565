"""Which classes a model knows, and the number that each has in the memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twisard.limits import MAX_CLASSES, MAX_ROWS, check_limit


@dataclass(frozen=True, eq=False)
class Register:
    """The classes in sorted order, followed by one place for non-targeted rows.

    A class keeps its number in the memory for as long as it has rows, so learning a class that sorts before
    the others touches none of their counts.
    """

    classes: np.ndarray
    """(classes,): the labels."""
    numbers: np.ndarray
    """(classes + 1,), int64. The last is -1 while there are no non-targeted rows."""
    counts: np.ndarray
    """(classes + 1,), int64: rows learned."""

    def __post_init__(self) -> None:
        check_limit("the number of classes", len(self.classes), MAX_CLASSES)
        check_limit("the number of rows learned", int(self.counts.sum()), MAX_ROWS)

    @classmethod
    def in_order(cls, classes: np.ndarray, counts: np.ndarray) -> "Register":
        """A register in which each class's number is its place."""
        return cls(classes, np.where(counts > 0, np.arange(len(counts)), -1), counts)

    @cached_property
    def size(self) -> int:
        """One more than the highest number in use."""
        return int(self.numbers.max()) + 1

    @cached_property
    def is_in_order(self) -> bool:
        return bool(((self.numbers == np.arange(len(self.numbers))) | (self.counts == 0)).all())

    @cached_property
    def places(self) -> np.ndarray:
        """(size,): the place of the class with each number, or -1."""
        return self.translate(np.arange(len(self.numbers)))

    def translate(self, values: np.ndarray) -> np.ndarray:
        """Turn one value for each place into one for each number, with -1 for numbers not in use."""
        by_number = np.full(self.size, -1)
        by_number[self.numbers[self.counts > 0]] = values[self.counts > 0]
        return by_number

    def find(self, classes: np.ndarray) -> np.ndarray:
        """The place of each of these labels, or -1, followed by the place of non-targeted rows."""
        places = [self._place_of.get(label, -1) for label in classes.tolist()]
        return np.array([*places, len(self.classes)], np.int64)

    @cached_property
    def _place_of(self) -> dict[object, int]:
        return {label: place for place, label in enumerate(self.classes.tolist())}

    def plus(self, other: "Register") -> "Register":
        """The register after learning the rows of ``other``. New classes take the lowest free numbers."""
        classes, numbers, counts = self.classes, self.numbers.copy(), self.counts.copy()
        places = self.find(other.classes)
        if (places < 0).any():
            classes = _sorted_union(self.classes, other.classes)
            grown = Register(classes, np.full(len(classes) + 1, -1), np.zeros(len(classes) + 1, np.int64))
            numbers, counts, places = grown.numbers, grown.counts, grown.find(other.classes)
            old = grown.find(self.classes)
            numbers[old], counts[old] = self.numbers, self.counts
        counts[places] += other.counts
        if (new := (numbers < 0) & (counts > 0)).any():
            numbers[new] = np.setdiff1d(np.arange(len(numbers)), numbers)[: new.sum()]
        return Register(classes, numbers, counts)

    def with_counts(self, counts: np.ndarray) -> "Register":
        """The register with fewer rows. A class that has none left is gone."""
        kept = np.append(counts[:-1] > 0, True)
        return Register(self.classes[kept[:-1]], np.where(counts > 0, self.numbers, -1)[kept], counts[kept])


def is_text(classes: np.ndarray) -> bool:
    return classes.dtype.kind in "UT" or (len(classes) > 0 and isinstance(classes[0], str))


def _sorted_union(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    if not len(known):
        return new
    if is_text(known) != is_text(new):
        raise ValueError(
            f"labels must be all text or all numbers: the model has {known.tolist()[0]!r}, "
            f"and the new rows have {new.tolist()[0]!r}"
        )
    return np.union1d(known, new)
