"""What a user says of a table's columns, and the schema that a default model makes of that."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from twisard.embedding.columns import open_columns
from twisard.parameters import check_size, option_name
from twisard.signals.column import SignalColumn
from twisard.signals.log import check_window, infer_log, is_log, with_log
from twisard.table.inputs import open_signals
from twisard.table.media import SIGNAL, Media, Vectorizer
from twisard.table.schema import Bound, Schema


class Choices(NamedTuple):
    """The default models' parameters of these names."""

    categorical: Any = None
    keep: Any = None
    text: Any = None
    images: Any = None
    signals: Any = None
    window: Any = None
    embedder: Any = None
    max_size: Any = None

    @classmethod
    def of(cls, model: object) -> "Choices":
        return cls._make(getattr(model, name) for name in cls._fields)

    def schema_of(self, X: Any, y: Any = None, row_numbers: Collection[int] = ()) -> Schema:
        """The schema of some training rows. The other arguments are as for `Schema.infer`."""
        window = None if isinstance(X, Bound) else check_window(self.window)
        if window and is_log(X):
            return infer_log(X, window, self.keep, self.categorical, check_size(self.max_size))
        if window and (recordings := open_signals(X, is_log_possible=True)) is not None:
            X = [np.atleast_2d(each) if isinstance(each, np.ndarray) else each for each in recordings]
        media = Media(self.text, self.images, self.signals, self._open)
        schema = Schema.infer(
            X, categorical=self.categorical, keep=self.keep, row_numbers=row_numbers, media=media, y=y
        )
        return with_log(schema, window) if window else schema

    def _open(
        self,
        media: Mapping[str, str],
        examples: Mapping[str, Sequence[Any]] | None = None,
        classes: np.ndarray | None = None,
    ) -> dict[str, Vectorizer]:
        others = {name: medium for name, medium in media.items() if medium != SIGNAL}
        if self.embedder is not None and not others:
            raise ValueError(f"signals have features of their own, and take no {option_name('embedder')}")
        opened = open_columns(self.embedder, others, examples, classes)
        sizes = check_window(self.window), check_size(self.max_size)
        return {
            name: opened.get(name) or SignalColumn.for_items((examples or {})[name], name, *sizes)
            for name in media
        }
