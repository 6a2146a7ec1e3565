"""Which columns a model uses and what kind each is: decided once at fit, enforced from then on."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twisard.limits import MAX_ROWS
from twisard.table.cells import Spelling, to_categories, to_numbers, to_seconds
from twisard.table.columns import choose_columns, select_columns, warn_left_out
from twisard.table.inputs import Input, is_one_column, open_few, open_input, read_few
from twisard.table.kinds import CATEGORY, NUMBER, TIME
from twisard.table.media import MEDIA, EmbeddedRows, Media, Vectorizer, as_items
from twisard.table.moving import find_moving
from twisard.table.names import find_columns, number_repeats
from twisard.table.rows import ArrayRows, ColumnRows, FiniteRows, MatrixRows, NarrowedRows, Rows


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    names : tuple of str or None
        Every input column at fit. None for arrays, which are matched by position.
    n_inputs : int
        The number of input columns at fit.
    columns : tuple of str
        The columns in use, in order: "x0", "x1", ... for arrays.
    kinds : tuple of str
        "number", "category", "time", "text" or "image" for each column in use.
    left_out : dict
        The reason for each column that is not in use.
    numbered : bool
        Whether ``names`` is None because a frame's columns were 0, 1, 2, ..., which then match later frames.
    cased : dict or None
        For the columns that have any: the codes of the categories that training had in several letter cases.
        None if every category is as typed.
    infinite : tuple of str
        The columns that had an infinity in training. There it is a gap.
    usable : dict
        For each column that may only move on: its least and greatest number, or the codes of its categories.
        Any other value is taken as a gap.
    vectorizers : dict
        The embedder of each column of text or photos.
    """

    names: tuple[str, ...] | None
    n_inputs: int
    columns: tuple[str, ...]
    kinds: tuple[str, ...]
    left_out: dict[str, str] = field(default_factory=dict, hash=False)
    numbered: bool = False
    cased: dict[str, frozenset[int]] | None = field(default_factory=dict, hash=False)
    infinite: tuple[str, ...] = ()
    usable: dict[str, tuple[float, ...]] = field(default_factory=dict, hash=False)
    vectorizers: Mapping[str, Vectorizer] = field(default_factory=dict, hash=False)

    @cached_property
    def fields(self) -> dict[str, str]:
        """The kind of each column in use."""
        return dict(zip(self.columns, self.kinds, strict=True))

    @cached_property
    def plain(self) -> tuple[str, ...]:
        """The columns in use that are not embedded."""
        return tuple(name for name in self.columns if name not in self.vectorizers)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The column behind each number of a bound row: the plain columns, and then the vectors."""
        return (*self.plain, *(name for name, each in self.vectorizers.items() for _ in range(each.width)))

    @property
    def categorical(self) -> np.ndarray:
        """Whether each number of a bound row is a category."""
        return np.array([self.fields[name] == CATEGORY for name in self.sources])

    @property
    def widths(self) -> tuple[int, ...]:
        """The lengths of the vectors with which a bound row ends."""
        return tuple(each.width for each in self.vectorizers.values())

    def span(self, name: str) -> slice:
        """Where an embedded column's vector lies in a bound row."""
        return slice(start := self.sources.index(name), start + self.vectorizers[name].width)

    @cached_property
    def _positions(self) -> list[int]:
        inputs = self.names or positional_names(self.n_inputs)
        return [position for position, name in enumerate(inputs) if name not in self.left_out]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """What the training frame called the columns in use."""
        return tuple(map(str, self._positions)) if self.numbered else self.columns

    @cached_property
    def _spellings(self) -> dict[int, Spelling]:
        return {
            index: Spelling(self.cased is None, (self.cased or {}).get(name, frozenset()))
            for index, name in enumerate(self.plain)
            if self.fields[name] == CATEGORY
        }

    @cached_property
    def _infinity_is_gap(self) -> np.ndarray:
        infinite = set(self.infinite)
        return np.array([name in infinite for name in self.plain])

    @cached_property
    def _all_numbers(self) -> bool:
        return set(self.kinds) == {NUMBER}

    @classmethod
    def infer(
        cls,
        X: Any,
        *,
        categorical: Any = None,
        keep: Any = None,
        row_numbers: Collection[int] = (),
        media: Media | None = None,
    ) -> Schema:
        """Decide the schema from training rows, and warn once about any columns that are left out.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        categorical : names, positions or a boolean mask, optional
            Columns to treat as categories, whatever they hold.
        keep : names, positions or a boolean mask, optional
            Columns to use although they look like row numbers, IDs, timestamps or free text.
        row_numbers : positions, optional
            Where ``X`` is a sample: the columns that number the rows of the whole table.
        media : Media, optional
            For a model that can embed text and photos.
        """
        if isinstance(X, Bound):
            return X.schema
        table = open_input(X, is_list := media is not None and is_one_column(X))
        names = number_repeats(table.names or positional_names(table.shape[1]))
        kinds, left_out, infinite = choose_columns(
            table, names, categorical, keep, row_numbers, media, is_list
        )
        to_embed = {name: kind for name, kind in kinds.items() if kind in MEDIA}
        cased = {
            name: codes
            for position, name in enumerate(names)
            if kinds.get(name) == CATEGORY and (codes := Spelling.infer(table.cells(position)).cased)
        }
        return cls(
            names if table.names else None,
            len(names),
            tuple(kinds),
            tuple(kinds.values()),
            left_out,
            numbered=table.numbered,
            cased=cased,
            infinite=tuple(name for name in infinite if name in kinds),
            vectorizers=media.open(to_embed) if media and to_embed else {},
        )

    def bind(self, X: Any, threads: int = 1, embedder: Any = None) -> Rows:
        """Match the columns of ``X`` to the schema: by name if both have names, otherwise by position."""
        if isinstance(X, Bound):
            return X.rows
        rows = self._embed(X, threads, embedder) if self.vectorizers else self._bind(X)
        return self.narrow(rows, self.sources) if self.usable else rows

    def count_rows(self, X: Any) -> int:
        """How many rows ``bind`` would give, without embedding any."""
        if isinstance(X, Bound) or not self.vectorizers:
            return len(self.bind(X))
        return self._open_media(X)[0].shape[0]

    def narrow(self, rows: Rows, sources: tuple[str, ...]) -> Rows:
        """Of ``rows`` that have these ``sources``, the columns in use and their usable values."""
        positions = [position for position, name in enumerate(sources) if name in self.fields]
        usable = {self.plain.index(name): values for name, values in self.usable.items()}
        return NarrowedRows(rows, positions, usable, self.categorical)

    def without_moving(self, rows: Rows, classes: np.ndarray, keep: Any) -> tuple[Schema, Rows]:
        """The schema and its ``rows`` once columns that only move on, or are empty, have been dealt with."""
        if not self.plain:
            return self, rows
        inputs = self.names or positional_names(self.n_inputs)
        settled = {
            *self.usable,
            *self.vectorizers,
            *(inputs[position] for position in select_columns(keep, inputs, "keep")),
        }
        exempt = [position for position, name in enumerate(self.sources) if name in settled]
        found = find_moving(rows, classes, self.sources, self.categorical, exempt)
        if not any(found):
            return self, rows
        left_out = {self.sources[position]: reason for position, reason in found.left_out.items()}
        usable = {self.sources[position]: values for position, values in found.usable.items()}
        if left_out:
            warn_left_out(left_out)
        kinds = {name: kind for name, kind in self.fields.items() if name not in left_out}
        left_out |= self.left_out
        schema = replace(
            self,
            columns=tuple(kinds),
            kinds=tuple(kinds.values()),
            left_out={name: left_out[name] for name in inputs if name in left_out},
            usable=self.usable | usable,
            cased=self.cased and {name: codes for name, codes in self.cased.items() if name in kinds},
            infinite=tuple(name for name in self.infinite if name in kinds),
        )
        return schema, schema.narrow(rows, self.sources)

    def _bind(self, X: Any) -> Rows:
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == self.n_inputs == len(self.columns)
            and self._all_numbers
            and X.dtype.kind in "biuf"
            and 0 < len(X) <= MAX_ROWS
        ):
            return ArrayRows(X)
        if TIME not in self.kinds and (few := open_few(X)):
            labels, numbered, cells = few
            if rows := read_few(cells, self._locate(labels, numbered, len(labels)), self._spellings):
                return rows
        table = open_input(X)
        return self._finite(table, self._locate(table.labels, table.numbered, table.shape[1]))

    def _open_media(self, X: Any) -> tuple[Input, dict[str, int]]:
        """A table with text or photos, and the position in it of each column in use."""
        if len(self.columns) == 1 and is_one_column(X, of_gaps=True):
            return open_input(X, one_column=True), {self.columns[0]: 0}
        table = open_input(X)
        positions = self._locate(table.labels, table.numbered, table.shape[1])
        return table, dict(zip(self.columns, positions, strict=True))

    def _embed(self, X: Any, threads: int, embedder: Any) -> Rows:
        table, positions = self._open_media(X)
        plain = self._finite(table, [positions[name] for name in self.plain]) if self.plain else None
        items = {name: as_items(table.cells(positions[name])) for name in self.vectorizers}
        vectors = [
            each.embed(items[name], name, threads, embedder) for name, each in self.vectorizers.items()
        ]
        return EmbeddedRows(plain, vectors, items)

    def _finite(self, table: Input, positions: list[int]) -> Rows:
        rows = self._read(table, positions)
        return rows if table.labels is None else FiniteRows(rows, self._infinity_is_gap)

    def _read(self, table: Input, positions: list[int]) -> Rows:
        if table.matrix is not None and not (table.coerced and self._spellings):
            whole = self._all_numbers and positions == list(range(table.shape[1]))
            if whole and isinstance(table.matrix, np.ndarray):
                return ArrayRows(table.matrix)
            return MatrixRows(table.matrix, positions, self._spellings)
        columns, category_names = [], {}
        for index, (position, name) in enumerate(zip(positions, self.plain, strict=True)):
            if (kind := self.fields[name]) == CATEGORY:
                values, names = to_categories(table.cells(position), self._spellings[index])
                category_names.update(names)
            else:
                values = (to_numbers if kind == NUMBER else to_seconds)(table.column(position), name)
            columns.append(values)
        return ColumnRows(columns, category_names)

    def _locate(self, labels: tuple[str, ...] | None, numbered: bool, n_columns: int) -> list[int]:
        trained = tuple(map(str, range(self.n_inputs))) if self.numbered else self.names
        if trained is not None and labels is not None and labels != trained:
            # The labels 0, 1, 2, ... stand for no names at all if the other side has none of them.
            nameless = (self.numbered or numbered) and set(trained).isdisjoint(labels)
            if not nameless:
                return find_columns(self.labels, number_repeats(labels, trained), known=trained)
        if n_columns != self.n_inputs:
            raise ValueError(
                f"X has {n_columns} features, but twisard is expecting {self.n_inputs} features as input"
            )
        return self._positions


class Bound(NamedTuple):
    """Rows that are matched to a schema already. A model takes them in place of a table."""

    schema: Schema
    rows: Rows


def positional_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))
