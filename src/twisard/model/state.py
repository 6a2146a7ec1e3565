"""Everything that a model has learned under one encoding."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.encoding.thermometer import Levels
from twisard.memory.rams import Memory
from twisard.memory.writing import FIRST_FILL
from twisard.model.batch import Batch
from twisard.model.class_index import ClassIndex
from twisard.model.examples import Examples, contents_of
from twisard.model.fair_rows import FairRows
from twisard.model.kept_rows import KeptRows, positions_between, run_starts
from twisard.model.plan import Plan
from twisard.model.recipe import Recipe
from twisard.model.row_hashes import RowHashes
from twisard.native.threads import in_threads, spans
from twisard.table.rows import naming_infinities
from twisard.table.sampling import ALL, fingerprints, ranks_within
from twisard.table.schema import Schema

_NO_CLASSES = ClassIndex.in_order(np.empty(0), np.zeros(1, np.int64))


class _Block(NamedTuple):
    """A block of rows that is encoded and ready to be counted."""

    levels: Levels
    ids: np.ndarray
    classes: np.ndarray
    level_sums: np.ndarray
    rows: KeptRows


class MissingState(NamedTuple):
    """What a model knows of the state file that it was loaded without."""

    reason: str
    checksum: str
    n_kept_rows: int
    has_sums: bool = True
    """Whether the model file has the mental images, which a ``max_size`` may leave out."""
    small_classes: tuple[int, ...] | None = None
    """The numbers of the classes with under three distinct rows, or None if the file is too old to say."""
    thinly_kept: tuple[int, ...] = ()
    """The numbers of the other classes whose calibration rests on one or two kept rows."""


class ModelState:
    """Counts, classes, and the rows that are kept for calibration.

    Every change has two steps. The rows are first counted into a state of their own, which brings out any
    error in them. That state is then added or subtracted as a whole.
    """

    def __init__(self, plan: Plan, *, sampled: bool, grouped: bool = False) -> None:
        self.plan = plan
        self.memory = Memory(plan.wiring)
        self.by_group = Memory(plan.wiring) if grouped else None
        """The same rows counted again with each group kept apart, so that a whole group can be left out."""
        self.class_index = _NO_CLASSES
        channels = plan.encoder.channels
        self.level_sums = np.zeros((0, channels.n_numeric), np.int64)
        """(class ids, numeric columns): the mental images of DRASiW."""
        self.samples = [KeptRows.empty(len(channels.categorical))] if sampled else []
        """The sample of kept rows, followed by pending changes that are applied when it is next needed.
        Each is in order of fingerprint."""
        self.next_position = 0
        """The position of the next row in the order of learning. Forgetting doesn't lower it."""
        self.names: dict[int, str] = {}
        """The text of the category codes in the rows that are held."""
        self.examples = Examples()
        self.only_adds = False
        """Whether it counts the parts of a table, so that no batch is pinned or taken for a correction.
        It is not saved, since the parts must give the same file as the whole."""
        self.row_hashes = RowHashes()
        self.fair = FairRows()
        self.missing_state: MissingState | None = None
        """Set if the state file was not loaded. The memory then has addresses but no true counts, and there
        are no kept rows and no row hashes."""
        self.provisional = False
        """Whether the plan is chosen again as the rows grow."""
        self.negative_classes: frozenset[float] = frozenset()
        """Negative labels that the user has shown to be classes, although they look like "unknown"."""
        self.to_forget: list[np.ndarray] = []
        """The fingerprints of all its rows, in a state that was counted to be subtracted."""
        self.version = 0
        """A counter that rises with each change, so that an outdated calibration can be recognised."""

    def __getstate__(self) -> dict[str, Any]:
        # Forgetting leaves some of its clearing up for later, and a pickle must not hold what was forgotten.
        view = self.view(row_hashes=self.row_hashes.compacted())
        if self.samples:
            view.samples, view.names = [view.kept_rows], view.held_names() if self.names else {}
        return vars(view)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Joblib may hand arrays back as read-only memory maps, and a copy of one is an ordinary array.
        for name, value in state.items():
            setattr(self, name, value if isinstance(value, Memory) else copy.deepcopy(value))

    def blank(self) -> "ModelState":
        blank = ModelState(self.plan, sampled=bool(self.samples), grouped=self.by_group is not None)
        blank.negative_classes, blank.only_adds = self.negative_classes, True
        return blank

    def view(self, **changes: Any) -> "ModelState":
        """Make a read-only view with some attributes replaced, which is valid until this state changes."""
        view = object.__new__(ModelState)
        vars(view).update(vars(self), **changes)
        return view

    def first(self, n_rams: int, recipe: Recipe | None = None) -> "ModelState":
        """Make a view with only the first RAMs, and this recipe."""
        memory = self.memory.first(n_rams)
        plan = self.plan._replace(wiring=memory.wiring, recipe=recipe or self.plan.recipe)
        return self.view(plan=plan, memory=memory, by_group=self.by_group and self.by_group.first(n_rams))

    def require_state_file(self, job: str) -> None:
        """Refuse a ``job`` that needs counts or rows, if the model came without them."""
        if self.missing_state is not None:
            raise ValueError(f"can't {job} without the model's state: {self.missing_state.reason}")

    @property
    def n_rows(self) -> int:
        return int(self.class_index.counts.sum())

    @property
    def n_kept_rows(self) -> int:
        """How many distinct rows the state holds, here or in its file."""
        return (
            self.missing_state.n_kept_rows
            if self.missing_state
            else len(self.kept_rows)
            if self.samples
            else 0
        )

    @property
    def n_rows_not_kept(self) -> int:
        """How many learned rows are there only as counts."""
        return self.n_rows - sum(int(part.copies.sum()) for part in self.samples)

    def count(self, batch: Batch, threads: int, *, to_forget: bool = False) -> "ModelState":
        """Count these rows into a new state, which keeps only the rows that this state's sample could use."""
        if batch.groups is not None and self.by_group is None and self.class_index.size:
            raise ValueError("this model was fitted without groups, so it can't take them now")
        grouped = self.by_group is not None or batch.groups is not None
        new = ModelState(self.plan, sampled=bool(self.samples), grouped=grouped)
        new.provisional, new.negative_classes, new.next_position = (
            self.provisional,
            self.negative_classes,
            len(batch.rows) + batch.n_skipped,
        )
        new.only_adds = self.only_adds
        counts = np.bincount(batch.class_numbers, minlength=len(batch.classes) + 1)
        new.class_index = ClassIndex.in_order(batch.classes, counts)
        new.level_sums = np.zeros((new.class_index.size, self.level_sums.shape[1]), np.int64)
        if self.samples:
            ids = self.class_index.ids_for(new.class_index)
            cutoffs = self.samples[0].cutoffs
            cutoffs = np.concatenate([cutoffs, [ALL]])[np.minimum(ids, len(cutoffs))]
            new.samples = [replace(new.samples[0], cutoffs=cutoffs)]
            new.names = {} if to_forget else batch.rows.category_names()

        pieces = spans(len(batch.rows), self.plan.encoder.rows_to_write(), threads, smallest=8192)
        for wave in range(0, len(pieces), threads):
            for part in in_threads(partial(new._prepare, batch), pieces[wave : wave + threads], threads):
                new.memory.learn(part.levels, part.ids, threads)
                new.level_sums[part.classes] += part.level_sums
                new.row_hashes = new.row_hashes.plus(
                    RowHashes.of(part.rows.hashes, part.ids, part.rows.groups)
                )
                if not new.samples:
                    continue
                if new.by_group is not None:
                    new.by_group.learn(part.levels, part.ids, threads, part.rows.groups)
                sampled = part.rows.hashes < new.samples[0].cutoffs[part.ids]
                # All of these must be removed, so they are not cut to the budget.
                if to_forget:
                    order = np.argsort(part.rows.hashes)
                    new.samples.append(part.rows.select(order[sampled[order]]))
                    new.to_forget.append(part.rows.hashes)
                elif sampled.any() and len(batch.rows) == 1:  # There is nothing to sort, add up or cut.
                    row = replace(
                        part.rows, rows=part.rows.rows.astype(float), cutoffs=new.samples[0].cutoffs
                    )
                    new.samples = [row]
                elif sampled.any():
                    new.samples = [new.samples[0].combined(part.rows)]
        if (items := batch.rows.items()) and not to_forget:
            places = dict(zip(new.kept_rows.hashes.tolist(), new.kept_rows.places.tolist(), strict=True))
            new.examples.contents = contents_of(batch.schema, items, places, threads)
        return new

    def _prepare(self, batch: Batch, span: tuple[int, int]) -> _Block:
        """Encode and hash a block. This changes nothing shared, so threads can do it at once."""
        block, ids, encoder = batch.rows.block(*span), batch.class_numbers[slice(*span)], self.plan.encoder
        with naming_infinities(batch.schema.sources, span[0]):
            encoded = encoder.encode(block)
        present = np.bincount(ids) > 0
        sums = np.zeros((present.sum(), self.level_sums.shape[1]), np.int64)
        encoder.thermometer.sum_levels(encoded.features, (np.cumsum(present) - 1)[ids], sums)
        hashes, groups = fingerprints(block), np.zeros(len(ids), np.uint64)
        if self.by_group is not None:  # A row that comes without a group is a group of its own.
            groups[:] = hashes if batch.groups is None else batch.groups[slice(*span)]
        cutoffs = np.full(self.class_index.size, ALL)
        rows = KeptRows(hashes, ids, groups, np.ones_like(ids), np.arange(*span), block, cutoffs)
        return _Block(encoded.levels, ids, np.flatnonzero(present), sums, rows)

    @property
    def kept_rows(self) -> KeptRows:
        """The calibration sample, brought up to date."""
        first, *changes = self.samples
        if changes:
            first = first.combined(*changes)
            self.samples = [first]
        return first

    def copies_kept(self, hashes: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        """How many copies of each row the sample has, in these classes or in any.

        The sample is not brought up to date for this, so a row that is about to be cut from it counts.
        """
        copies = np.zeros(len(hashes), np.int64)
        for part in self.samples:
            if part.lists(hashes).any():
                rows, at = positions_between(part.hashes, hashes, hashes)
                np.add.at(copies, rows, part.copies[at] * (ids is None or part.ids[at] == ids[rows]))
        return copies

    def _samples_with(self, change: KeptRows) -> list[KeptRows]:
        """The sample and its pending changes, with one more. They give what applying each in turn would."""
        first, *changes = self.samples
        alike = [each for each in changes if each.is_negated == change.is_negated]
        others = [each for each in changes if each.is_negated != change.is_negated]
        if len(change) and any(others):
            # Between learning and forgetting the order matters if the sample fills, or if a row comes back.
            most = sum(len(each) for each in (*self.samples, change) if not each.is_negated)
            if most > first.budget or not (change.is_negated or _lack(others, change.hashes)):
                first, alike, others = self.kept_rows, [], []
        while alike and len(alike[-1]) <= 2 * len(change):  # This keeps the parts few.
            change = alike.pop().interleaved(change)
        changes = [*others, *alike, change]
        return [first.combined(*changes)] if sum(map(len, changes)) > first.budget else [first, *changes]

    def in_several_groups(self) -> np.ndarray:
        """For each class id, whether its kept rows come from more than one group."""
        rows = self.kept_rows
        order = np.lexsort((rows.groups, rows.ids))
        pairs = order[run_starts(rows.ids[order], rows.groups[order])]
        return np.bincount(rows.ids[pairs], minlength=self.class_index.size) > 1

    def may_be_averaged(self) -> np.ndarray:
        """For each class id, whether it has three distinct kept rows, or else is a small class."""
        index = self.class_index
        enough = self.kept_rows.distinct_counts(index.size) >= FEWEST_IN_MEAN
        return enough | (index.by_id(self.small_classes()) > 0)

    def small_classes(self) -> np.ndarray:
        """For each class number, non-targeted rows last, whether it has just one or two distinct rows.

        Three records each give a least number of distinct rows, and the costlier are read only while a class
        is in doubt. A class that none of them shows to have three counts as small.
        """
        index, missing = self.class_index, self.missing_state
        if missing and missing.small_classes is not None:
            return np.isin(np.arange(len(index.counts)), missing.small_classes)
        counts = index.by_id(index.counts)
        small, in_doubt = counts > 0, counts >= FEWEST_IN_MEAN
        if self.samples and not missing:
            kept = self.kept_rows
            small &= kept.distinct_counts(index.size) < FEWEST_IN_MEAN
            in_doubt &= np.bincount(kept.ids, kept.copies, index.size) < counts
        if (small & in_doubt).any() and self.by_group is None:
            small &= self.row_hashes.distinct_counts(index.size) < FEWEST_IN_MEAN
            in_doubt &= self.row_hashes.class_counts(index.size) < counts
        if (small & in_doubt).any():
            small &= self._most_addresses() < FEWEST_IN_MEAN
        return np.append(small, False)[index.ids]

    def thinly_kept(self) -> np.ndarray:
        """For each class, whether it is not small, and yet a default model's terms rest on one or two rows.

        That happens when nearly all the kept rows of a large class are forgotten.
        """
        index = self.class_index
        if self.missing_state:
            return np.isin(np.arange(len(index.classes)), self.missing_state.thinly_kept)
        if self.plan.encoder.views is None:
            return np.zeros(len(index.classes), bool)
        n_kept = self.kept_rows.distinct_counts(index.size)[index.ids[:-1]]
        return (n_kept > 0) & (n_kept < FEWEST_IN_MEAN) & ~self.small_classes()[:-1]

    def _most_addresses(self) -> np.ndarray:
        """For each class id, the most addresses that it has in one RAM. A row has just one in each."""
        entries, most = self.memory.entries(), np.zeros(self.class_index.size, np.int64)
        for labels in np.split(entries.labels, entries.starts[1:-1]):
            np.maximum(most, np.bincount(labels, minlength=len(most)), out=most)
        return most

    def rows_beside_sample(self) -> KeptRows:
        """The pinned rows, once for each of their groups, and the recent rows. Ignore their classes."""
        empty = self.kept_rows.select(np.empty(0, np.intp))
        pins = [(key, group, pin.row) for key, pin in self.examples.pins.items() for group in pin.groups]
        if pins:
            hashes, groups, rows = zip(*pins, strict=True)
            zeros = np.zeros(len(pins), np.int64)
            places = zeros + self.next_position
            fields = np.array(hashes), zeros, np.array(groups, np.uint64), zeros, places, np.array(rows)
            empty = KeptRows(*fields, empty.cutoffs)
        return empty if self.fair.recent is None else empty.followed_by(self.fair.recent)

    def held_fingerprints(self) -> set[int]:
        """The fingerprints of the rows whose values the state holds."""
        recent = [] if self.fair.recent is None else self.fair.recent.hashes.tolist()
        return {*self.kept_rows.hashes.tolist(), *self.examples.pins, *recent}

    def held_names(self) -> dict[int, str]:
        """The text of just those categories that the held rows have."""
        categorical = self.plan.encoder.channels.categorical
        parts = [rows.rows[:, categorical] for rows in (self.kept_rows, self.rows_beside_sample())]
        codes = np.unique(np.concatenate(parts)).tolist()
        return {int(code): self.names[code] for code in codes if code in self.names}

    def drop_unheld(self) -> None:
        """Drop the pins of rows that are no longer learned, and the text of rows that are no longer held."""
        if not self.samples:
            return
        if pins := self.examples.pins:
            pinned = self.rows_beside_sample()
            learned = {*pinned.hashes[self.row_hashes.find(pinned.hashes, pinned.groups)[0]].tolist()}
            learned.update(self.kept_rows.hashes.tolist())  # The rows of format 1 have no row hashes.
            gone = {key for key, pin in pins.items() if key not in learned and not pin.is_marked}
            self.examples = self.examples.only(self.held_fingerprints() - gone)
        elif self.examples.contents:
            self.examples = self.examples.only(self.held_fingerprints())
        self.names = self.held_names() if self.names else {}

    def _drop_forgotten(self, hashes: np.ndarray) -> None:
        """Drop the pins and text of these rows, which the sample lacks, unless they are still learned."""
        examples = self.examples
        keys = {key for key in hashes.tolist() if key in examples.pins or key in examples.contents}
        pins = {key: examples.pins[key] for key in keys if key in examples.pins}
        if pairs := [(key, group) for key, pin in pins.items() for group in pin.groups]:
            pinned, groups = np.array(pairs, np.uint64).T
            keys -= {*pinned[self.row_hashes.find(pinned, groups)[0]].tolist()}
        if keys and self.fair.recent is not None:
            keys -= {*self.fair.recent.hashes.tolist()} - pins.keys()
        for key in keys - {key for key, pin in pins.items() if pin.is_marked}:
            examples.drop(key)

    def add(self, other: "ModelState", threads: int = 1) -> None:
        """Add the rows of ``other``, which stays as it is. After an exception nothing has changed."""
        if (
            self.class_index.size
            and other.class_index.size
            and (self.by_group is None) != (other.by_group is None)
        ):
            raise ValueError("one model was fitted with groups and the other without")
        if not other.class_index.size:
            self.examples.add(other.examples)
            return
        class_index = self.class_index.plus(other.class_index)
        ids = class_index.ids_for(other.class_index)
        used = np.flatnonzero(ids >= 0)
        sums, extra_sums = self.level_sums, other.level_sums[used]
        if class_index.size > len(sums):
            sums = np.pad(sums, ((0, class_index.size - len(sums)), (0, 0)))
        samples, names = self.samples, self.names
        if samples:
            extra = other.kept_rows.relabel(ids, class_index.size).after(self.next_position)
            samples = self._samples_with(extra)
            names = names | other.held_names() if other.names else names
        row_hashes = self.row_hashes.plus(other.row_hashes.relabel(ids))
        fair = self.fair.plus(other.fair.relabel(ids))
        by_group = self.by_group if self.class_index.size else other.by_group and Memory(self.plan.wiring)
        counts = [(self.memory, other.memory.entries(ids))]
        if by_group is not None and other.by_group is not None:
            counts.append((by_group, other.by_group.entries(ids)))
        added = []
        try:
            for memory, entries in counts:
                memory.add(entries, threads)
                added.append((memory, entries))
        except BaseException:
            for memory, entries in added:
                memory.subtract(entries)
            raise
        sums[ids[used]] += extra_sums
        self.class_index, self.level_sums, self.samples, self.names = class_index, sums, samples, names
        self.by_group, self.row_hashes, self.fair, self.version = by_group, row_hashes, fair, self.version + 1
        self.next_position += other.next_position
        self.examples.add(other.examples)
        if self.examples.contents and len(self.samples) == 1:
            self.examples = self.examples.only(self.held_fingerprints())

    def subtract(self, other: "ModelState") -> None:
        """Take away rows counted with ``to_forget``, or raise a ValueError and change nothing."""
        class_numbers = self.class_index.find(other.class_index.classes)
        if (class_numbers < 0).any():
            label = other.class_index.classes.tolist()[class_numbers.argmin()]
            raise ValueError(f"can't forget rows of {label!r}: the model has no such class")
        counts = self.class_index.counts.copy()
        counts[class_numbers] -= other.class_index.counts
        ids = self.class_index.ids_for(other.class_index)
        entries = other.memory.entries(ids)
        not_learned = "can't forget these rows: not all were learned with these labels, or not as often"
        if counts.min() < 0 or not self.memory.holds(entries):
            raise ValueError(not_learned)
        removals = [(self.memory, entries)]
        if self.by_group is not None and other.by_group is not None:
            removals.append((self.by_group, other.by_group.entries(ids)))
            if not self.by_group.holds(removals[1][1]):
                raise ValueError("can't forget these rows without the groups that they were learned with")
        # Other rows may have all of a row's addresses. So each forgotten row must be among the row hashes,
        # unless its class has rows that were never listed there, as in a model from format 1.
        row_hashes, size = self.row_hashes.minus(other.row_hashes.relabel(ids)), self.class_index.size
        are_listed = row_hashes.n_rows == self.row_hashes.n_rows - other.n_rows
        if not are_listed and (row_hashes.class_counts(size) > self.class_index.by_id(counts).clip(0)).any():
            raise ValueError(not_learned)
        rest = self.view(class_index=self.class_index.with_counts(counts), row_hashes=row_hashes)
        loses_class = np.count_nonzero(counts) < np.count_nonzero(self.class_index.counts)
        if self.samples:
            gone = [part.relabel(ids, size).negated() for part in other.samples[1:] if len(part)]
            for part in gone:
                rest.samples = rest._samples_with(part)
            if not are_listed:
                cutoffs = self.kept_rows.cutoffs
                n_gone = -sum(part.copies[part.hashes < cutoffs[part.ids]].sum() for part in gone)
                if rest.kept_rows.copies.sum() != self.kept_rows.copies.sum() - n_gone:
                    raise ValueError(not_learned)
            if loses_class:
                rest.samples = [_without_empty_classes(rest.kept_rows, rest.class_index)]
            hashes = np.concatenate([np.empty(0, np.int64), *other.to_forget])
            unkept = hashes[rest.copies_kept(hashes) <= 0]
            rest.fair = self.fair.after_forgetting(unkept, row_hashes, rest.class_index.ids)
            if len(suspects := self.plan.suspects):
                rest.plan = self.plan._replace(suspects=suspects[~np.isin(suspects, unkept)])
        sums = other.level_sums[ids >= 0]
        try:
            for memory, entries in removals:
                memory.subtract(entries)
        finally:  # Kernels can't be interrupted: a Ctrl-C arrives once the counts are gone.
            self.level_sums[ids[ids >= 0]] -= sums
            vars(self).update(vars(rest), version=self.version + 1)
            if loses_class:
                self.level_sums[np.setdiff1d(np.arange(len(self.level_sums)), self.class_index.ids)] = 0
                self.drop_unheld()
            elif self.samples:
                self._drop_forgotten(unkept)

    def without(self, class_number: int) -> "ModelState":
        """A copy with nothing left of one class."""
        counts = self.class_index.counts.copy()
        counts[class_number] = 0
        rest = self.class_index.with_counts(counts)
        index = ClassIndex.in_order(rest.classes, rest.counts)
        return self._regrouped(index, index.ids_for(self.class_index))

    def renamed(self, classes: np.ndarray, numbers: np.ndarray) -> "ModelState":
        """A copy in which class number ``c`` is ``numbers[c]`` of ``classes``, joined with any others."""
        counts = np.bincount(numbers, self.class_index.counts, len(classes) + 1).astype(np.int64)
        return self._regrouped(ClassIndex.in_order(classes, counts), self.class_index.by_id(numbers))

    def _regrouped(self, index: ClassIndex, ids: np.ndarray) -> "ModelState":
        """A copy with these classes, in which class id ``c`` is ``ids[c]``, or is dropped if that is -1."""
        new = self.blank()
        new.class_index, new.row_hashes = index, self.row_hashes.relabel(ids)
        new.provisional, new.only_adds, new.next_position = (
            self.provisional,
            self.only_adds,
            self.next_position,
        )
        new.level_sums = np.zeros((index.size, self.level_sums.shape[1]), np.int64)
        np.add.at(new.level_sums, ids[ids >= 0], self.level_sums[: len(ids)][ids >= 0])
        turns = ranks_within(ids + 1)  # The classes that are joined are added one at a time.
        steps = [np.where(turns == turn, ids, -1) for turn in range(turns[ids >= 0].max(initial=0) + 1)]
        for step in steps:
            new.memory.add(self.memory.entries(step))
            if self.by_group is not None and new.by_group is not None:
                new.by_group.add(self.by_group.entries(step))
        if self.samples:
            new.samples = [self.kept_rows.relabel(step, index.size) for step in steps]
            new.names, new.examples = self.names, copy.deepcopy(self.examples)
            gone = np.setdiff1d(self.fair.unfair, new.kept_rows.hashes)
            new.fair = self.fair.relabel(ids).after_forgetting(gone, new.row_hashes, index.ids[:-1])
            new.drop_unheld()
        return new

    def hits(self, levels: Levels) -> np.ndarray:
        """Each row's hits by class number, as uint16.

        Non-targeted rows, if there are any, come after the classes, and spare columns may follow.
        """
        return self.by_number(self.memory.hits(levels, self.class_index.size))

    def matching(self, levels: Levels) -> np.ndarray:
        """Each row's matching with each class (Eq. 2a), of shape (rows, classes)."""
        return self.hits(levels)[:, : len(self.class_index.classes)] / self.plan.wiring.n_rams

    def describe(self, schema: Schema) -> dict[str, Any]:
        """The state's entries in a summary."""
        index, lengths = self.class_index, np.diff(self.plan.wiring.starts)
        keys = self.memory.entries().keys
        return {
            "rows": self.n_rows,
            "classes": dict(zip(map(str, index.classes.tolist()), index.counts.tolist(), strict=False)),
            "non_targeted_rows": int(index.counts[-1]),
            "columns": dict(zip(schema.columns, schema.kinds, strict=True)),
            "left_out": dict(schema.left_out),
            **(
                {"embedders": {name: str(each) for name, each in schema.vectorizers.items()}}
                if schema.vectorizers
                else {}
            ),
            "may_move_on": list(schema.usable),
            "n_rams": len(lengths),
            "address_bits": sorted({int(lengths.min()), int(lengths.max())}),
            "resolution": self.plan.encoder.thermometer.resolution,
            "addresses": int(run_starts(keys).sum()),
            "memory_bytes": int(len(keys) * 64 / FIRST_FILL),
            "training_rows_kept": self.n_kept_rows,
        }

    def by_number(self, hits: np.ndarray) -> np.ndarray:
        """Reorder the columns of ``hits`` from class ids to class numbers."""
        class_index = self.class_index
        return hits if class_index.is_in_order else hits.take(class_index.ids[class_index.counts > 0], axis=1)

    def held_out_hits(
        self, levels: Levels, ids: np.ndarray, copies: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """:meth:`hits` of learned rows, leaving out their ``copies`` or, with groups, their whole group."""
        hits = self.memory.hits(levels, self.class_index.size)
        if self.by_group is None:
            hits[np.arange(len(hits)), ids] -= self.memory.exclusive(levels, ids, copies)
        else:
            self.memory.discount_groups(self.by_group, levels, np.array(groups), hits)
        return self.by_number(hits)


def _lack(parts: list[KeptRows], hashes: np.ndarray) -> bool:
    return not any(part.lists(hashes).any() for part in parts)


def _without_empty_classes(sample: KeptRows, class_index: ClassIndex) -> KeptRows:
    """Drop the kept rows of classes that have no rows any more, and reset those classes' cutoffs."""
    in_use = np.isin(np.arange(len(sample.cutoffs)), class_index.ids)
    if in_use.all():
        return sample
    return replace(sample.select(in_use[sample.ids]), cutoffs=np.where(in_use, sample.cutoffs, ALL))
