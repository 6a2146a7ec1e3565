"""The embedder of one of a model's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from twisard.embedding.embedder import Identity
from twisard.embedding.flaws import is_placeholder
from twisard.embedding.loading import Medium, Source, open_embedder
from twisard.parameters import option_name
from twisard.table.media import Media
from twisard.table.names import find_columns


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

    def unreadable(self, vectors: np.ndarray) -> np.ndarray:
        """Which vectors are placeholders for a text that the model cannot read."""
        return is_placeholder(vectors) & (not self.identity.is_callable)


def media_columns(text: Any, images: Any, embedder: Any) -> Media:
    """Turn an estimator's ``text``, ``images`` and ``embedder`` parameters into what a schema needs."""
    return Media(text, images, partial(_open_columns, embedder))


def with_sources(columns: Mapping[str, ColumnEmbedder], embedder: Any) -> dict[str, ColumnEmbedder]:
    """Point each column's embedder to the source that ``embedder`` gives. A different model is refused."""
    sources = _by_column(embedder, {name: column.medium for name, column in columns.items()})
    for name, source in sources.items():
        open_embedder(columns[name].medium, source, columns[name].identity)
    return {
        name: replace(column, source=sources.get(name, column.source)) for name, column in columns.items()
    }


def _open_columns(embedder: Any, media: Mapping[str, str]) -> dict[str, ColumnEmbedder]:
    """The embedder of each column. The parameter ``embedder`` is one for all, or a dict by column."""
    columns, sources = {}, _by_column(embedder, media)
    for name, medium in cast(Mapping[str, Medium], media).items():
        identity = open_embedder(medium, sources.get(name)).identity
        columns[name] = ColumnEmbedder(medium, identity, sources[name] if identity.is_callable else None)
    return columns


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
