"""Everything that a model has learned under one encoding."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoder
from twisard.encoding.levels import Levels
from twisard.memory.rams import Memory
from twisard.memory.wiring import Wiring
from twisard.model.blocks import naming_infinities, rows_to_write
from twisard.model.class_index import Register
from twisard.model.kept_rows import Sample
from twisard.native.threads import in_threads, spans
from twisard.table.fingerprints import ALL, fingerprints
from twisard.table.rows import Rows


class Design(NamedTuple):
    """All that is fixed before the first row is counted. Models with one design can be merged."""

    encoder: Encoder
    wiring: Wiring
    held_out: int = ALL
    """Rows with a fingerprint below this had no part in choosing the encoder, and can calibrate."""


class Batch(NamedTuple):
    """Labelled rows, checked and ready to be counted."""

    rows: Rows
    columns: tuple[str, ...]
    classes: np.ndarray
    places: np.ndarray
    """(rows,), int64: each row's index in ``classes``, or ``len(classes)`` if it is non-targeted."""
    groups: np.ndarray | None
    """(rows,), uint64: the hash of each row's group."""


class _Block(NamedTuple):
    levels: Levels
    labels: np.ndarray
    classes: np.ndarray
    level_sums: np.ndarray
    rows: Sample | None


class Knowledge:
    """Counts, classes and a calibration sample.

    Every change has two steps. The rows are first counted into a knowledge of their own, where anything that
    is wrong with them shows; that is then added or subtracted whole.
    """

    def __init__(self, design: Design, *, sampled: bool, grouped: bool = False) -> None:
        self.design = design
        self.memory = Memory(design.wiring)
        self.by_group = Memory(design.wiring) if grouped else None
        """The same rows again with each group apart, for leaving a whole group out."""
        self.register = Register.in_order(np.empty(0), np.zeros(1, np.int64))
        channels = design.encoder.channels
        self.level_sums = np.zeros((0, channels.n_numeric), np.int64)
        """(class numbers, numeric columns): the mental images of DRASiW."""
        self.samples = [Sample.empty(len(channels.categorical))] if sampled else []
        """The sample, then changes to it that wait until it is next needed."""
        self.names: dict[int, str] = {}
        """The text of the category codes in the sample."""
        self.calibration: Any = None
        """Whatever the model derives from the above. Each change clears it."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Joblib may hand arrays back as read-only memory maps, and a copy of one is an ordinary array.
        for name, value in state.items():
            setattr(self, name, value if isinstance(value, Memory) else copy.deepcopy(value))

    def blank(self) -> "Knowledge":
        return Knowledge(self.design, sampled=bool(self.samples), grouped=self.by_group is not None)

    def count(self, batch: Batch, threads: int, *, to_forget: bool = False) -> "Knowledge":
        """A new knowledge of just these rows, sampled as far as this one could use them."""
        if batch.groups is not None and self.by_group is None and self.register.size:
            raise ValueError("this model was fitted without groups, so it can't take them now")
        grouped = self.by_group is not None or batch.groups is not None
        new = Knowledge(self.design, sampled=bool(self.samples), grouped=grouped)
        counts = np.bincount(batch.places, minlength=len(batch.classes) + 1)
        new.register = Register.in_order(batch.classes, counts)
        new.level_sums = np.zeros((new.register.size, self.level_sums.shape[1]), np.int64)
        if self.samples:
            numbers = self._numbers_for(new.register)[: new.register.size]
            cutoffs = (self.sample if to_forget else self.samples[0]).cutoffs
            cutoffs = np.append(cutoffs, ALL)[np.minimum(numbers, len(cutoffs))]
            new.samples = [replace(new.samples[0], cutoffs=cutoffs)]
            new.names = {} if to_forget else batch.rows.category_names()

        pieces = spans(len(batch.rows), rows_to_write(self.design.encoder), threads, smallest=8192)
        for wave in range(0, len(pieces), threads):
            for part in in_threads(partial(new._prepare, batch), pieces[wave : wave + threads], threads):
                new.memory.learn(part.levels, part.labels, threads)
                new.level_sums[part.classes] += part.level_sums
                if part.rows is None:
                    continue
                if new.by_group is not None:
                    new.by_group.learn(part.levels, part.labels, threads, part.rows.groups)
                sampled = part.rows.hashes < new.samples[0].cutoffs[part.labels]
                if sampled.any() and to_forget:  # All of these must go, so they aren't cut to the budget.
                    new.samples.append(part.rows.select(sampled))
                elif sampled.any():
                    new.samples = [new.samples[0].combined(part.rows)]
        return new

    def _prepare(self, batch: Batch, span: tuple[int, int]) -> _Block:
        """The work on a block that touches nothing shared."""
        block, labels, encoder = batch.rows.block(*span), batch.places[slice(*span)], self.design.encoder
        with naming_infinities(batch.columns, span[0]):
            encoded = encoder.encode(block)
        present = np.bincount(labels) > 0
        sums = np.zeros((present.sum(), self.level_sums.shape[1]), np.int64)
        encoder.thermometer.sum_levels(encoded.features, (np.cumsum(present) - 1)[labels], sums)
        rows = None
        if self.samples:
            hashes = fingerprints(block)
            groups = np.zeros(len(labels), np.uint64)
            if self.by_group is not None:  # A row that comes without a group is a group of its own.
                groups[:] = hashes if batch.groups is None else batch.groups[slice(*span)]
            rows = Sample(hashes, labels, groups, np.ones_like(labels), block, self.samples[0].cutoffs)
        return _Block(encoded.levels, labels, np.flatnonzero(present), sums, rows)

    @property
    def sample(self) -> Sample:
        """The calibration sample, brought up to date."""
        first, *changes = self.samples
        if changes:
            first = first.combined(*changes)
            self.samples = [first]
        return first

    def sampled_names(self) -> dict[int, str]:
        """The text of just those categories that the sample has."""
        codes = np.unique(self.sample.rows[:, self.design.encoder.channels.categorical]).tolist()
        return {int(code): self.names[code] for code in codes if code in self.names}

    def _numbers_for(self, other: Register, register: Register | None = None) -> np.ndarray:
        """This knowledge's number for each class of ``other`` by place, or -1."""
        register = register or self.register
        return np.append(register.numbers, -1)[register.find(other.classes)]

    def add(self, other: "Knowledge", threads: int = 1) -> None:
        """Add the rows of ``other``, which stays as it is. After an exception nothing has changed."""
        if self.register.size and other.register.size and (self.by_group is None) != (other.by_group is None):
            raise ValueError("one model was fitted with groups and the other without")
        if not other.register.size:
            return
        register = self.register.plus(other.register)
        numbers = other.register.translate(self._numbers_for(other.register, register))
        used = np.flatnonzero(numbers >= 0)
        sums, extra_sums = self.level_sums, other.level_sums[used]
        if register.size > len(sums):
            sums = np.pad(sums, ((0, register.size - len(sums)), (0, 0)))
        samples, names = self.samples, self.names
        if samples:
            extra = other.sample.relabel(numbers, register.size)
            samples = [*samples, extra]
            if len(samples) > 256 or sum(map(len, samples[1:])) > extra.budget:
                samples = [samples[0].combined(*samples[1:])]
            names = names | other.sampled_names() if other.names and len(extra) else names
        by_group = self.by_group if self.register.size else other.by_group and Memory(self.design.wiring)
        counts = [(self.memory, other.memory.entries(numbers))]
        if by_group is not None and other.by_group is not None:
            counts.append((by_group, other.by_group.entries(numbers)))
        added = []
        try:
            for memory, entries in counts:
                memory.add(entries, threads)
                added.append((memory, entries))
        except BaseException:
            for memory, entries in added:
                memory.subtract(entries)
            raise
        sums[numbers[used]] += extra_sums
        self.register, self.level_sums, self.samples, self.names = register, sums, samples, names
        self.by_group, self.calibration = by_group, None

    def subtract(self, other: "Knowledge") -> None:
        """Take away rows counted with ``to_forget``, or raise a ValueError and change nothing."""
        places = self.register.find(other.register.classes)
        if (places < 0).any():
            label = other.register.classes.tolist()[places.argmin()]
            raise ValueError(f"can't forget rows of {label!r}: the model has no such class")
        counts = self.register.counts.copy()
        counts[places] -= other.register.counts
        numbers = other.register.translate(self.register.numbers[places])
        entries = other.memory.entries(numbers)
        absent = "can't forget these rows: not all were learned with these labels, or not as often"
        if counts.min() < 0 or not self.memory.holds(entries):
            raise ValueError(absent)
        removals = [(self.memory, entries)]
        if self.by_group is not None and other.by_group is not None:
            removals.append((self.by_group, other.by_group.entries(numbers)))
            if not self.by_group.holds(removals[1][1]):
                raise ValueError("can't forget these rows without the groups that they were learned with")
        register, samples = self.register.with_counts(counts), self.samples
        if samples:
            gone = [part.relabel(numbers, self.register.size).negated() for part in other.samples[1:]]
            sample = self.sample.combined(*gone) if gone else self.sample
            # Other rows may have all of a row's addresses, but the sample knows rows exactly.
            if sample.copies.sum() != sum(part.copies.sum() for part in (self.sample, *gone)):
                raise ValueError(absent)
            samples = [_without_vacant(sample, register)]
        sums = other.level_sums[numbers >= 0]
        try:
            for memory, entries in removals:
                memory.subtract(entries)
        finally:  # Kernels can't be interrupted: a Ctrl-C arrives once the counts are gone.
            self.level_sums[numbers[numbers >= 0]] -= sums
            self.level_sums[np.setdiff1d(np.arange(len(self.level_sums)), register.numbers)] = 0
            self.register, self.samples, self.calibration = register, samples, None
            self.names = self.sampled_names() if self.names else {}

    def without(self, place: int) -> "Knowledge":
        """A copy with nothing left of one class, and each other class numbered by its place."""
        counts = self.register.counts.copy()
        counts[place] = 0
        rest = self.register.with_counts(counts)
        new = self.blank()
        new.register = Register.in_order(rest.classes, rest.counts)
        numbers = self.register.translate(new._numbers_for(self.register))
        new.memory.add(self.memory.entries(numbers))
        if self.by_group is not None and new.by_group is not None:
            new.by_group.add(self.by_group.entries(numbers))
        new.level_sums = self.level_sums[rest.numbers[rest.counts > 0]]
        if self.samples:
            new.samples, new.names = [self.sample.relabel(numbers, new.register.size)], self.names
            new.names = new.sampled_names()
        return new

    def hits(self, levels: Levels) -> np.ndarray:
        """Hits by place, non-targeted rows last if there are any: uint16, maybe with spare columns."""
        return self.by_place(self.memory.hits(levels, self.register.size))

    def by_place(self, hits: np.ndarray) -> np.ndarray:
        register = self.register
        return hits if register.is_in_order else hits.take(register.numbers[register.counts > 0], axis=1)

    def held_out_hits(
        self, levels: Levels, labels: np.ndarray, copies: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """:meth:`hits` of learned rows, had their ``copies``, or else their whole group, not been learned."""
        hits = self.memory.hits(levels, self.register.size)
        if self.by_group is None:
            hits[np.arange(len(hits)), labels] -= self.memory.exclusive(levels, labels, copies)
        else:
            self.memory.discount_groups(self.by_group, levels, np.array(groups), hits)
        return self.by_place(hits)


def _without_vacant(sample: Sample, register: Register) -> Sample:
    """Drop what is left of classes that have no rows, and start their cutoffs afresh."""
    in_use = np.isin(np.arange(len(sample.cutoffs)), register.numbers)
    if in_use.all():
        return sample
    return replace(sample.select(in_use[sample.labels]), cutoffs=np.where(in_use, sample.cutoffs, ALL))
