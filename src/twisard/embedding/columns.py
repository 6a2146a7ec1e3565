"""The embedder of one of a model's columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from twisard.embedding.boilerplate import find_boilerplate
from twisard.embedding.embedder import Embedder, Identity, is_missing
from twisard.embedding.flaws import MULTILINGUAL, is_damaged, is_placeholder
from twisard.embedding.loading import Medium, Source, open_embedder
from twisard.embedding.preparation import Preparation
from twisard.embedding.text import SentenceModel, TextReader
from twisard.parameters import option_name
from twisard.table.names import find_columns

_MAX_EXAMPLES = 2_000
"""The most texts, evenly spaced, that choose a column's embedder and show its boilerplate."""
_MIN_FOREIGN_TEXTS, _MIN_FOREIGN_SHARE = 3, 0.05
"""So many foreign texts, in number and share, call for the multilingual model. Fewer are not worth its cost,
since it is slower and reads English less well."""


@dataclass(frozen=True)
class ColumnEmbedder:
    """Identifies a column's embedder and opens it only when needed, so it is cheap to load and pickle."""

    medium: Medium
    identity: Identity
    source: Source = field(default=None, compare=False)
    """The user's callable, or a folder that has moved. Without it, the embedder is found by its identity."""

    @property
    def width(self) -> int:
        return self.identity.width

    def __str__(self) -> str:
        return str(self.identity)

    def embed(self, items: Sequence[Any], column: str, threads: int, source: Any) -> np.ndarray:
        source = source.get(column) if isinstance(source, Mapping) else source
        embedder = open_embedder(self.medium, self.source if source is None else source, self.identity)
        return embedder.embed(items, column, threads)

    def part_read(self, text: str) -> str:
        return TextReader(Preparation.parse(self.identity.preparation)).load(text)

    def copy(self, item: Any) -> bytes | None:
        from twisard.embedding.copies import small_copy  # Tables need not import Pillow.

        return small_copy(item) if self.medium == "image" else None

    def best_version(self, text: str | None, copy: bytes | None) -> str | bytes | None:
        from twisard.embedding.copies import best_version

        return best_version(text, copy) if self.medium == "image" else text

    def unreadable(self, vectors: np.ndarray) -> np.ndarray:
        """Which vectors are placeholders for a text that the model cannot read, or for a damaged photo."""
        if self.medium == "image":
            return is_damaged(vectors)
        return is_placeholder(vectors) & (not self.identity.is_callable)


def with_sources(columns: Mapping[str, ColumnEmbedder], embedder: Any) -> dict[str, ColumnEmbedder]:
    """Point each column's embedder to the source that ``embedder`` gives. A different model is refused."""
    media = {name: column.medium for name, column in columns.items() if isinstance(column, ColumnEmbedder)}
    sources = _by_column(embedder, media)
    for name, source in sources.items():
        open_embedder(columns[name].medium, source, columns[name].identity)
    return {
        name: replace(column, source=sources[name]) if name in sources else column
        for name, column in columns.items()
    }


def open_columns(
    embedder: Any,
    media: Mapping[str, str],
    examples: Mapping[str, Sequence[Any]] | None = None,
    classes: np.ndarray | None = None,
) -> dict[str, ColumnEmbedder]:
    """The embedder of each column, as `Media.open` says. ``embedder`` is one for all, or a dict by column."""
    columns, sources = {}, _by_column(embedder, media)
    for name, medium in cast(Mapping[str, Medium], media).items():
        opened = open_embedder(medium, sources.get(name))
        identity = opened.identity
        if medium == "text" and examples and name in examples:
            texts, their_classes = _distinct_texts(opened, examples[name], classes)
            if sources.get(name) is None and _need_many_languages(opened, texts, their_classes):
                identity = _open_multilingual(name, identity).identity
            boilerplate = find_boilerplate(texts, their_classes)
            preparation = Preparation.parse(identity.preparation)._replace(boilerplate=boilerplate)
            identity = identity._replace(preparation=str(preparation))
        columns[name] = ColumnEmbedder(medium, identity, sources[name] if identity.is_callable else None)
    return columns


def _distinct_texts(
    embedder: Embedder, items: Sequence[Any], classes: np.ndarray | None
) -> tuple[list[str], np.ndarray | None]:
    """A sample of the distinct texts, as the embedder is given them, and the class of each."""
    rows: dict[str, int] = {}
    for row in range(0, len(items), len(items) // _MAX_EXAMPLES + 1):
        with suppress(ValueError):  # A bad cell is named when it is embedded.
            if not is_missing(items[row]) and embedder.reader.key(items[row]):
                rows.setdefault(embedder.reader.load(items[row]), row)
    return list(rows), None if classes is None else classes[list(rows.values())]


def _need_many_languages(english: Embedder, texts: list[str], classes: np.ndarray | None) -> bool:
    """Whether the English model would lose a notable share of the texts, or most of a class."""
    can_read = cast(SentenceModel, english.model).can_read
    foreign = np.array([any(map(str.isalpha, text)) and not can_read(text) for text in texts], bool)
    if foreign.sum() < _MIN_FOREIGN_TEXTS:
        return bool(foreign.sum() > len(texts) / 2)
    if classes is not None:
        lost = np.bincount(classes, foreign)
        if ((lost >= _MIN_FOREIGN_TEXTS) & (lost > np.bincount(classes) / 2)).any():
            return True
    return bool(foreign.mean() >= _MIN_FOREIGN_SHARE)


def _open_multilingual(column: str, english: Identity) -> Embedder:
    try:
        return open_embedder("text", MULTILINGUAL)
    except ValueError as error:
        raise ValueError(
            f"texts in {column!r} are not in English, so they need a multilingual embedder, but {error}. "
            f"To pass over them instead, set {option_name('embedder')} to {english.name}"
        ) from error


def _by_column(embedder: Any, media: Mapping[str, str]) -> dict[str, Source]:
    if isinstance(embedder, Mapping):
        try:
            named = [list(media)[at] for at in find_columns(list(map(str, embedder)), list(media))]
        except ValueError as error:
            raise ValueError(f"{option_name('embedder')}: {error}") from None
        return dict(zip(named, embedder.values(), strict=True))
    if embedder is not None and len(set(media.values())) > 1:
        choice = option_name("embedder={column: ...}", "--embedder COLUMN=NAME")
        raise ValueError(f"there are both text and photos, so say which the embedder is for: {choice}")
    return dict.fromkeys(media, embedder)
