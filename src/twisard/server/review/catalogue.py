"""One version's examples, as the Classes screen lists and searches them."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from twisard.estimators.examples import doubts, junk_label
from twisard.model.held_rows import labels_of
from twisard.model.lessons import Lesson, contains
from twisard.server.model_file import ServedModel
from twisard.server.review.display import show_lesson


class Catalogue:
    """The examples of a model that doesn't change. What is slow to find is found once."""

    def __init__(self, served: ServedModel) -> None:
        self._served, state = served, served.state
        self.junk = junk_label(served.learner)
        self.labels = {} if state.missing_state else labels_of(state, self.junk)
        self.keys = dict(sorted((state.examples.content(key).id, key) for key in self.labels))

    @cached_property
    def _doubts(self) -> dict[int, Any]:
        return {key: other for (key, _), other in doubts(self._served.learner).items()} if self.labels else {}

    @cached_property
    def _cells(self) -> list[dict[str, Any]]:
        return Lesson.of_held(self._served.state, self.keys.values()).cells(self._served.columns.schema)

    def classes(self) -> list[dict[str, Any]]:
        """Each class, and then the junk if there is any, with its numbers of rows, examples and doubts."""
        index = self._served.state.class_index
        n_examples = Counter(label for own in self.labels.values() for label in own)
        n_doubted = Counter(label for key in self._doubts for label in self.labels[key])
        return [
            {
                "label": label,
                "n_rows": n_rows,
                "n_examples": n_examples[label],
                "n_doubted": n_doubted[label],
                "is_junk": label == self.junk,
            }
            for label, n_rows in zip([*index.classes.tolist(), self.junk], index.counts.tolist(), strict=True)
            if n_rows or n_examples[label]
        ]

    def search(self, label: Any, words: str, only_doubted: bool = False) -> list[str]:
        """The IDs of the examples with these words, in a class or in all. Doubted ones come first."""
        found, content = [], self._served.state.examples.content
        for place, (id, key) in enumerate(self.keys.items()):
            if (label is not None and label not in self.labels[key]) or (
                only_doubted and key not in self._doubts
            ):
                continue
            if not words.strip() or contains(self._cells[place] | {"": f"{id} {content(key).source}"}, words):
                found.append(id)
        return sorted(found, key=lambda id: self.keys[id] not in self._doubts)

    def show(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """Describe the examples with these IDs, as far as they exist."""
        state, keys = self._served.state, [self.keys[id] for id in ids if id in self.keys]
        return [
            row
            | {
                "id": row["example_id"],
                "labels": list(self.labels[key]),
                "copies": self.labels[key].total(),
                "suggested": self._doubts.get(key),
            }
            for key, row in zip(keys, show_lesson(self._served, Lesson.of_held(state, keys)), strict=True)
        ]


class Catalogues:
    """Keeps the catalogue of the latest version."""

    def __init__(self) -> None:
        self._latest: tuple[ServedModel, Catalogue] | None = None

    def of(self, served: ServedModel) -> Catalogue:
        if (latest := self._latest) is None or latest[0] is not served:
            latest = self._latest = served, Catalogue(served)
        return latest[1]
