"""The vectorizers of a new model's embedded columns, of all three kinds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from twisard.embedding.columns import open_columns
from twisard.parameters import option_name
from twisard.signals.column import SignalColumn
from twisard.table.media import SIGNAL, Media, Vectorizer


def media_columns(
    text: Any,
    images: Any,
    embedder: Any,
    signals: Any = None,
    window: int | None = None,
    max_size: int | None = None,
) -> Media:
    """Turn an estimator's parameters of these names into what a schema needs."""

    def open_all(
        media: Mapping[str, str],
        examples: Mapping[str, Sequence[Any]] | None = None,
        classes: np.ndarray | None = None,
    ) -> dict[str, Vectorizer]:
        others = {name: medium for name, medium in media.items() if medium != SIGNAL}
        if embedder is not None and not others:
            raise ValueError(f"signals have features of their own, and take no {option_name('embedder')}")
        opened = open_columns(embedder, others, examples, classes)
        return {
            name: opened.get(name) or SignalColumn.for_items((examples or {})[name], name, window, max_size)
            for name in media
        }

    return Media(text, images, signals, open_all)
