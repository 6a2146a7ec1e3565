"""Examples on their way into a model or out of it, with all that is known of each."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from twisard.model.batch import empty_or_unreadable
from twisard.model.examples import Check, Content
from twisard.model.held_rows import bind_cells, cells_of, distinct_rows
from twisard.model.state import ModelState
from twisard.table.media import COPIED, TEXT, EmbeddedRows
from twisard.table.names import fold
from twisard.table.rows import ArrayRows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Bound, Schema


class Lesson(NamedTuple):
    """Some rows, with the content of each, and its check if it was drawn at random."""

    rows: ArrayRows
    contents: Sequence[Content]
    checks: Sequence[Check | None]

    @property
    def block(self) -> np.ndarray:
        return self.rows.block(0, len(self.rows))

    @classmethod
    def of_held(cls, state: ModelState, keys: Iterable[int]) -> "Lesson":
        """The examples with these fingerprints."""
        (hashes, rows), keys, examples = distinct_rows(state), list(keys), state.examples
        checks = [pin.check if (pin := examples.pins.get(key)) else None for key in keys]
        chosen = ArrayRows(rows[hashes.searchsorted(np.array(keys, np.int64))], state.names)
        return cls(chosen, [examples.content(key) for key in keys], checks)

    def cells(self, schema: Schema) -> list[dict[str, Any]]:
        """Each row's cells, by column."""
        names = self.rows.category_names()
        return [cells_of(schema, *each, names) for each in zip(self.block, self.contents, strict=True)]

    def bound(self, schema: Schema) -> Bound:
        """The rows with their texts, as a model takes them."""
        vectors = [self.block[:, schema.span(name)] for name in schema.vectorizers]
        if not vectors:
            return Bound(schema, self.rows)
        cells = self.cells(schema)
        items = {name: [each[name] for each in cells] for name in schema.vectorizers}
        plain = ArrayRows(self.block[:, : len(schema.plain)], self.rows.category_names())
        return Bound(schema, EmbeddedRows(plain, vectors, items))

    def unlearnable(self, schema: Schema) -> np.ndarray:
        """Whether each row is empty, or has a text that the embedder cannot read."""
        return np.asarray(empty_or_unreadable(schema, self.rows).any(axis=0))

    def ids_in(self, state: ModelState) -> list[str]:
        """The ID that each row has in a state, or would get."""
        return [state.examples.content(key).id for key in fingerprints(self.block).tolist()]

    def followed_by(self, other: "Lesson") -> "Lesson":
        names = self.rows.category_names() | other.rows.category_names()
        rows = ArrayRows(np.concatenate([self.block, other.block]), names)
        return Lesson(rows, [*self.contents, *other.contents], [*self.checks, *other.checks])

    def select(self, chosen: Iterable[int]) -> "Lesson":
        at = list(chosen)
        rows = ArrayRows(self.block[at], self.rows.category_names())
        return Lesson(rows, [self.contents[each] for each in at], [self.checks[each] for each in at])

    def can_be_embedded(self, schema: Schema) -> tuple[np.ndarray, dict[str, list[Any]]]:
        """Whether each row still has all its texts and photos, and those in each embedded column."""
        are_whole, items, block = np.ones(len(self.rows), bool), {}, self.block
        for place, (name, vectorizer) in enumerate(schema.vectorizers.items()):
            items[name] = found = [
                vectorizer.best_version(each.items[place] if each.items else None, each.photo(place))
                for each in self.contents
            ]
            are_whole &= np.isnan(block[:, schema.span(name).start]) | [each is not None for each in found]
        return are_whole, items

    def for_schema(self, schema: Schema, new: Schema, threads: int, embedder: Any) -> "Lesson":
        """The same examples for another model. Raises a ValueError if they lack a column that it uses."""
        cells, (are_whole, items) = self.cells(schema), self.can_be_embedded(schema)
        for name, kind in new.fields.items():
            kinds = {kind, schema.fields.get(name)}
            if any(name not in each for each in cells) or (len(kinds) > 1 and kinds & {*COPIED}):
                raise ValueError(
                    f"the taught examples have no column {name!r} of the kind that the new model uses"
                )
        if not are_whole.all():
            raise ValueError(
                f"{np.count_nonzero(~are_whole):,} taught examples have lost their text, photo or signal"
            )
        vectors = [np.empty((len(cells), 0))] + [
            each.embed(items.get(name) or [row[name] for row in cells], name, threads, embedder)
            for name, each in new.vectorizers.items()
        ]
        contents = []
        for content, row in zip(self.contents, cells, strict=True):
            photos = dict(zip(schema.vectorizers, content.photos, strict=False))
            contents.append(
                with_cells(content, new, row)._replace(photos=tuple(map(photos.get, new.vectorizers)))
            )
        return Lesson(bind_cells(new, cells, np.hstack(vectors)), contents, self.checks)


def with_cells(content: Content, schema: Schema, cells: dict[str, Any]) -> Content:
    """``content`` with all of a row's cells."""
    others = {name: cell for name, cell in cells.items() if name not in schema.vectorizers}
    return content._replace(items=tuple(cells[name] for name in schema.vectorizers), cells=others)


def text_hashes(schema: Schema, cells: dict[str, Any]) -> set[int]:
    """A hash of each text in a row, by which its copies are found whatever their other cells or embedder."""
    texts = (cells.get(name) for name, kind in schema.fields.items() if kind == TEXT)
    encoded = (
        fold(text).encode(errors="replace") for text in texts if isinstance(text, str) and text.strip()
    )
    return {int.from_bytes(hashlib.sha256(text).digest()[:8]) for text in encoded}


def contains(cells: dict[str, Any], words: str) -> bool:
    """Whether a cell has these words, in any letter case and spacing. A number must match whole."""
    wanted = fold(words)
    return any(
        wanted in fold(cell) if isinstance(cell, str) else wanted == f"{cell:.15g}"
        for cell in cells.values()
        if cell is not None
    )
