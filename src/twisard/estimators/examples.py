"""The base of the estimators that keep examples, and can list, teach, erase and refit on them."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from twisard.embedding.columns import open_columns
from twisard.estimators.locking import reads, writes
from twisard.estimators.ram_model import RamModel, require_state
from twisard.model import editing
from twisard.model.batch import Batch, empty_or_unreadable
from twisard.model.class_index import keep_present
from twisard.model.examples import MAX_LESSON_ROWS, Origin, Step
from twisard.model.held_rows import (
    distinct_rows,
    find_ids,
    holds_every_row,
    labels_of,
    learned_rows,
    origin_of,
)
from twisard.model.kept_rows import KeptRows
from twisard.model.lessons import Lesson, text_hashes
from twisard.model.listing import example_frame
from twisard.model.replanning import Convert, carry_over, kept_batch, neutral_batch
from twisard.model.state import ModelState
from twisard.native.threads import count_threads
from twisard.parameters import count, option_name
from twisard.table.labels import UNKNOWN, NoLabels
from twisard.table.media import SIGNAL
from twisard.table.names import find_columns
from twisard.table.rows import ArrayRows, ChosenRows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Schema
from twisard.table.sparse import SparseSchema
from twisard.thresholds import OneClassError


class ExampleModel(RamModel):
    """Keeps a sample of its training rows, and every row that it is taught later, as examples."""

    _keeps_rows = True
    _takes_corrections: ClassVar[bool] = False
    """Whether learning an example under another label moves it. The paper's models count it twice."""

    @reads
    def examples(self) -> pd.DataFrame:
        """List the rows that the model's state holds, with their IDs and labels.

        A model of up to 20,000 rows holds them all. A larger one holds a sample, and what it was taught.

        Returns
        -------
        DataFrame
            One line for each distinct row and label, in order of label. After ``id`` and ``label`` come the
            row's cells. ``copies`` is how often it was learned, and ``origin`` is "learned", "taught" or
            "recalibrated". ``doubted`` says that the model names another class when the row is left out, and
            ``suggested`` is that class. A photo is given as its path, or else as a small copy in bytes, and a
            signal as its path or an array.

        Examples
        --------
        >>> from twisard import OpenSetClassifier
        >>> parts = pd.DataFrame({"width": [8.1, 8.0, 7.9, 13.2, 13.0, 12.9]})
        >>> model = OpenSetClassifier().fit(parts, ["bolt"] * 3 + ["nut"] * 3)
        >>> model.examples().columns.tolist()
        ['id', 'label', 'width', 'copies', 'origin', 'doubted', 'suggested']
        """
        state = self._whole_state("list examples")
        frame = example_frame(state, self.schema_, self._junk_label(), self._doubts())
        return frame.assign(label=frame["label"].map(self._shown_label))

    @writes
    def erase(self, ids: Any) -> Self:
        """Take examples away, and choose the encoding again so that nothing is left of them.

        Saving the model then takes them out of its review queue too. A model that holds only a sample of its
        rows keeps its encoding, and warns.

        Parameters
        ----------
        ids : str or array-like of str
            IDs from ``examples()``. If any is not there, nothing changes.

        Returns
        -------
        self
        """
        state, schema = self._whole_state("erase"), self.schema_
        if not len(hashes := find_ids(state, np.ravel(ids).tolist())):
            return self
        texts = [text_hashes(schema, cells) for cells in Lesson.of_held(state, hashes).cells(schema)]
        rest = copy.deepcopy(state)
        editing.remove(rest, schema, hashes, count_threads(self.n_jobs))
        rest.examples.removed = rest.examples.removed.union(hashes.tolist(), *texts)
        rest.examples.note_lesson()
        schema = schema.without_categories(state.held_names(), rest.names)
        if isinstance(schema, SparseSchema):
            warnings.warn(
                "The map of the sparse columns stays as the first fit made it, and may still reflect the "
                "erased rows. To be rid of that too, fit again without them.",
                stacklevel=2,
            )
        if holds_every_row(rest):
            return self._replan(rest, schema)
        warnings.warn(
            "The model holds only a sample of its rows, so its encoding can't be chosen again. If the erased "
            "rows were in the training table, its ranges and averages still reflect them. To be rid of that "
            f"too, fit again without them, or refit with {option_name('drop_rows=True', '--drop-rows')}.",
            stacklevel=2,
        )
        with self._changing():
            return self._adopt(self.schema_, self.metadata_, rest)

    @writes
    def refit(self, *, drop_rows: bool = False, embedder: Any = None) -> Self:
        """Choose the encoding again from the examples, and learn them: a ``fit`` without the table.

        The model can then no longer be merged with those that have its old encoding.

        Parameters
        ----------
        drop_rows : bool, default=False
            A large model holds only a sample of its training rows, and refuses to refit unless this is true.
            The others are then lost, and so is any example that can't be embedded again.
        embedder : str, path, callable or dict, optional
            Embed the texts or photos again with this, and use it from now on. The old one is not needed.

        Returns
        -------
        self
        """
        state = self._whole_state("refit")
        held = learned_rows(self._trained_state())
        has_class = (held.ids != state.class_index.ids[-1]).any()
        if held.copies.sum() < state.n_rows and not (drop_rows and has_class):
            raise ValueError(
                f"the state holds {held.copies.sum():,} of the model's {state.n_rows:,} rows, and a refit "
                "would lose the others. Fit again on the whole table, or pass "
                f"{option_name('drop_rows=True', '--drop-rows')}"
            )
        if embedder is None:
            return self._replan(state, self.schema_)
        self._replan(*self._embedded_again(embedder, drop_rows))
        self.embedder = embedder
        return self

    # What a subclass provides.

    def _junk_label(self) -> Any:
        return UNKNOWN

    def _shown_label(self, label: Any) -> Any:
        """A label as the model would answer it."""
        return label

    def _suggest(self, state: ModelState) -> tuple[KeptRows, np.ndarray]:
        """The kept rows that are clearly of one class when they are left out, and that class's number."""
        raise NotImplementedError

    def _note_rows(self, hashes: np.ndarray, numbers: np.ndarray, are_learned: bool) -> None:
        """Told of each row that is taught or taken back, with its class number."""

    # Listing.

    def _doubts(self) -> dict[tuple[int, Any], Any]:
        """The class that the model would give instead, for each fingerprint and label that it doubts."""
        state = self._state
        index, held = state.class_index, learned_rows(state)
        if len(index.classes) < 2 or not len(held):
            return {}
        rows, suggested = self._suggest(state.view(samples=[held]))
        numbers, classes = index.number_of_id[rows.ids], index.classes.tolist()
        # A class with no other example has nothing left to be recognised by.
        has_company = np.append(held.distinct_counts(index.size)[index.ids[:-1]] > 1, False)[numbers]
        doubted = has_company & (numbers != suggested) & (suggested < len(classes))
        found = zip(*(each[doubted].tolist() for each in (rows.hashes, numbers, suggested)), strict=True)
        return {(key, classes[own]): classes[other] for key, own, other in found}

    # Learning and teaching.

    def _learn_batch(self, batch: Batch, declared: frozenset[float]) -> None:
        state, threads, budget = self._state, count_threads(self.n_jobs), self._state.samples[0].budget
        if state.only_adds or len(batch.rows) > min(MAX_LESSON_ROWS, budget):
            return super()._learn_batch(batch, declared)
        self._check_labels(batch.classes, declared)
        keyed = editing.Keyed.of(state, batch)
        found = editing.find_corrections(state, batch, keyed) if self._takes_corrections else None
        new = state.count(rest := batch if found is None else found.rest, threads)
        if has_room := len(state.examples.pins) + len(batch.rows) <= budget:
            editing.pin_batch(new, batch, keyed, threads)
            new.names = batch.rows.category_names()
        if found is not None:
            with self._changing():
                editing.pin_held(state, found.rows, Origin.PARTIAL_FIT)
                editing.move(state, self.schema_, found.rows, batch.classes, found.numbers, threads)
        self._add(new, rest, declared)
        for note in editing.describe_learning(found, None if has_room else budget):
            warnings.warn(note, stacklevel=5)

    def _relabel(self, ids: Sequence[Any], labels: Sequence[Any]) -> list[Step]:
        """Teach the examples whose labels these change. One that has several may be listed with each."""
        state = self._whole_state("relabel")
        given: dict[int, list[Any]] = {}
        for key, label in zip(find_ids(state, ids).tolist(), labels, strict=True):
            given.setdefault(key, []).append(label)
        now = labels_of(state, self._junk_label(), np.array(list(given), np.int64))
        pairs = [(key, label) for key, each in given.items() if {*each} != {*now[key]} for label in each]
        if not pairs:
            return []
        lesson, labels = Lesson.of_held(state, [key for key, _ in pairs]), [label for _, label in pairs]
        flawed = lesson.unlearnable(self.schema_)
        for content, label, is_flawed in zip(lesson.contents, labels, flawed, strict=True):
            if is_flawed and label != self._junk_label():
                raise ValueError(f"the example {content.id} is empty or unreadable, so no class can learn it")
        return self._teach(lesson, labels)

    @writes
    def _teach(self, lesson: Lesson, labels: Sequence[Any]) -> list[Step]:
        state, schema, threads = self._whole_state("learn"), self.schema_, count_threads(self.n_jobs)
        junk = self._junk_label()
        is_junk, is_flawed = np.array([label == junk for label in labels]), lesson.unlearnable(schema)
        places = editing.distinct_places(lesson, labels, is_junk | ~is_flawed)
        if not (chosen := list(places.values())):
            return []
        classes, numbers = self._labels().number(np.array(labels, object)[chosen], len(chosen))
        self._check_labels(classes)
        lesson, hashes = lesson.select(chosen), np.array(list(places))
        # Junk that can't be counted is only marked.
        is_marked = is_junk[chosen] & (is_flawed[chosen] | isinstance(self._labels(), NoLabels))
        before, taught = labels_of(state, junk, hashes), editing.taught_examples(state, lesson, is_marked)
        origins = {key: origin_of(state, key, before[key]) for key in places if key in before}
        state.examples.check_room(taught.contents, lesson.block[0].nbytes)

        removed = {*state.examples.removed}
        with self._changing():
            # Pinning the rows shows which of them were learned before, even if the sample lacks them.
            state.examples.pins = taught.pins | state.examples.pins
            state.names = state.names | lesson.rows.category_names()
            before = labels_of(state, junk, hashes) | before
            editing.remove(state, schema, hashes[is_marked], threads)
            editing.pin_held(state, learned := learned_rows(state, hashes), Origin.TAUGHT)
            editing.move_to(state, schema, learned, hashes, classes, numbers, threads)
        unseen = np.flatnonzero(~is_marked & ~np.isin(hashes, learned.hashes))
        batch = Batch(ChosenRows(lesson.rows, unseen), schema, *keep_present(classes, numbers[unseen]), None)
        new = state.count(batch, threads)
        new.examples, new.names = taught, lesson.rows.category_names()
        state.examples.contents |= taught.contents
        state.examples.removed = removed  # The pins of rows that are yet to be learned were dropped above.
        state.examples.note_lesson()
        self._add(new, batch, are_picked=True)
        index = self._state.class_index
        numbers = index.find(classes)[numbers]
        with self._changing():
            editing.relabel_recent(self._state, hashes, np.append(index.ids, -1)[numbers])
        self._note_rows(hashes, np.where(is_marked, len(index.classes), numbers), are_learned=True)
        was = {key: before[key].most_common(1)[0][0] for key in origins.keys() | {*learned.hashes.tolist()}}
        return [Step(taught.contents[key].id, was.get(key), origins.get(key, Origin.FIT)) for key in places]

    @writes
    def _undo(self, steps: Sequence[Step]) -> Lesson:
        state = self._whole_state("undo")
        if relabelled := [step for step in steps if step.label is not None]:
            self._relabel([step.id for step in relabelled], [step.label for step in relabelled])
        state = self._state
        keys = find_ids(state, [step.id for step in relabelled]).tolist()
        for key, step in zip(keys, relabelled, strict=True):
            if step.origin <= Origin.FIT:
                state.examples.pins.pop(key, None)
            elif key in state.examples.pins:
                state.examples.pins[key] = state.examples.pins[key]._replace(origin=step.origin)
        hashes = find_ids(state, [step.id for step in steps if step.label is None])
        lesson, removed = Lesson.of_held(state, hashes), {*state.examples.removed}
        gone = learned_rows(state, hashes)
        self._note_rows(gone.hashes, state.class_index.number_of_id[gone.ids], are_learned=False)
        with self._changing():
            editing.remove(state, self.schema_, hashes, count_threads(self.n_jobs))
        state.examples.removed = removed  # These rows go back to the queue.
        state.examples.note_lesson()
        if len(hashes) and state.provisional and not state.n_rows_not_kept:
            self._replan(state, self.schema_)  # The encoding may have been chosen for those rows.
        return lesson

    def _inherit(self, earlier: "ExampleModel") -> int:
        state = require_state(earlier, "keep its taught examples")
        if taught := state.examples.taught:
            if is_classifier(self) != is_classifier(earlier):
                raise ValueError("taught examples can't pass between a classifier and a novelty detector")
            labels, junk = labels_of(state, earlier._junk_label()), self._junk_label()
            given = [labels[key].most_common(1)[0][0] for key in taught]
            lesson = Lesson.of_held(state, taught).for_schema(
                earlier.schema_, self.schema_, count_threads(self.n_jobs), self.embedder
            )
            if n_lost := int(np.sum(lesson.unlearnable(self.schema_) & [label != junk for label in given])):
                raise ValueError(f"the new embedder can't read {count(n_lost, 'taught example')}")
            self._teach(lesson, [junk if label == earlier._junk_label() else label for label in given])
        examples = self._state.examples
        examples.lessons = state.examples.lessons + examples.lessons
        examples.history, examples.n_older_changes = state.examples.history, state.examples.n_older_changes
        return len(taught)

    # Choosing the encoding again.

    def _begin_without_classes(self, schema: Schema) -> Self:
        return self._adopt(schema, {}, self._neutral_state(schema))

    def _neutral_state(self, schema: Schema) -> ModelState:
        """A state with no rows, whose plan shows nothing of any and is chosen again with the first class."""
        state = ModelState(self._plan(batch := neutral_batch(schema), len(batch.rows)), sampled=True)
        state.provisional = True
        return state

    def _replan(self, state: ModelState, schema: Schema, convert: Convert | None = None) -> Self:
        """Plan for the rows that ``state`` holds, and count them. After ``convert`` they fit ``schema``."""
        batch = kept_batch(state, schema, convert)
        if len(batch.classes):
            batch, blank = self._planned(batch, 0, state.negative_classes)
            blank.provisional = state.provisional
        else:
            blank = self._neutral_state(schema)
        new = blank.count(batch, count_threads(self.n_jobs)) if len(batch.rows) else blank
        carry_over(state, schema, new, batch.schema, convert)
        with self._changing():
            try:
                if len(batch.classes):
                    return self._finish_fit(batch.schema, self.metadata_, new, batch)
            except OneClassError:  # It can be calibrated once it has learned another class.
                pass
            return self._adopt(batch.schema, self.metadata_, new)

    def _embedded_again(self, embedder: Any, drop_rows: bool) -> tuple[ModelState, Schema, Convert]:
        """The state without the rows that can't be embedded, the new schema, and the rows' new values."""
        state, schema, threads = self._state, self.schema_, count_threads(self.n_jobs)
        if not (names := [name for name in schema.vectorizers if schema.fields[name] != SIGNAL]):
            raise ValueError(f"the model has no text or photos, so it takes no {option_name('embedder')}")
        if isinstance(embedder, Mapping):
            names = [names[at] for at in find_columns(list(map(str, embedder)), names)]
        hashes, rows = distinct_rows(state)
        lesson, labels = Lesson.of_held(state, hashes.tolist()), labels_of(state, self._junk_label())
        are_whole, items = lesson.can_be_embedded(schema)
        classes = pd.factorize(np.array([next(iter(labels[key])) for key in hashes.tolist()], object))[0]
        media = {name: schema.fields[name] for name in names}
        opened = open_columns(embedder, media, items, classes)
        new_schema = replace(schema, vectorizers={**schema.vectorizers, **opened})
        vectors = [
            opened[name].embed(items[name], name, threads, None)
            if name in opened
            else rows[:, schema.span(name)]
            for name in schema.vectorizers
        ]
        rows = np.hstack([rows[:, : len(schema.plain)], *vectors])
        is_marked = np.isin(hashes, [key for key, pin in state.examples.pins.items() if pin.is_marked])
        is_unreadable = empty_or_unreadable(new_schema, ArrayRows(rows))[1] & ~is_marked
        if (lost := ~are_whole | is_unreadable).any():
            if not drop_rows or lost.all():
                cause = (
                    "that embedder can't read"
                    if is_unreadable.any()
                    else "the state lacks the text or photo of"
                )
                raise ValueError(
                    f"{cause} {count(int(lost.sum()), 'example')}, such as "
                    f"{lesson.contents[lost.argmax()].id}. To refit without them, pass "
                    f"{option_name('drop_rows=True', '--drop-rows')}"
                )
            editing.remove(state := copy.deepcopy(state), schema, hashes[lost], threads)
        if n_cut := sum(content.is_cut for content in lesson.contents):
            warnings.warn(f"Version 0.2.0 kept only the beginning of {count(n_cut, 'text')}.", stacklevel=4)
        return state, new_schema, lambda cells: rows[hashes.searchsorted(fingerprints(cells))]


def teach(model: ExampleModel, lesson: Lesson, labels: Sequence[Any]) -> list[Step]:
    """Hold these rows for good under these labels, in place of any that they had.

    Empty and unreadable rows are skipped, unless they are labelled as junk. There is a step for each of the
    other distinct rows.
    """
    return model._teach(lesson, labels)


def relabel(model: ExampleModel, ids: Sequence[str], labels: Sequence[Any]) -> list[Step]:
    """Teach examples other labels. There is a step for each whose label changes."""
    return model._relabel(ids, labels)


def undo(model: ExampleModel, steps: Sequence[Step]) -> Lesson:
    """Give examples the labels that they had before these steps, and return those that are now none."""
    return model._undo(steps)


def inherit_taught(model: ExampleModel, earlier: ExampleModel) -> int:
    """Teach a model what people taught an ``earlier`` one, with its history, and count the examples."""
    return model._inherit(earlier)


def doubts(model: ExampleModel) -> dict[tuple[int, Any], Any]:
    """The class that the model would give instead, for each fingerprint and label that it doubts."""
    return model._doubts()


def junk_label(model: ExampleModel) -> Any:
    """The label with which the model is taught rows that it should reject."""
    return model._junk_label()


def without_classes(model: ExampleModel, schema: Schema) -> ExampleModel:
    """Give an unfitted model these columns and nothing else. Its first class will choose its encoding."""
    return model._begin_without_classes(schema)
