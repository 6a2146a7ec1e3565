"""Which columns a model uses and what kind each is: decided once at fit, enforced from then on."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from twisard.limits import MAX_ROWS
from twisard.table.cells import Spelling, to_categories, to_numbers, to_seconds
from twisard.table.columns import choose_columns, select_columns, warn_left_out, warn_moving
from twisard.table.inputs import (
    Input,
    is_one_column,
    one_column_of,
    open_few,
    open_input,
    open_signals,
    read_few,
)
from twisard.table.kinds import CATEGORY, NUMBER, TIME
from twisard.table.labels import check_labels, number_labels, refuse_written_lists
from twisard.table.media import IMAGE, MEDIA, SIGNAL, EmbeddedRows, Media, Vectorizer, as_items
from twisard.table.moving import find_moving
from twisard.table.names import find_columns, number_repeats
from twisard.table.rows import ArrayRows, ColumnRows, FiniteRows, MatrixRows, NarrowedRows, Rows

UNNAMED = "x0"
"""The name of the one column of a plain list of texts, photos or signals. It is not shown to people."""


class Windowing(Protocol):
    """Cuts a log into the windows that are a model's rows."""

    @property
    def window(self) -> int: ...

    @property
    def table(self) -> Schema:
        """The log's own columns."""

    def takes(self, X: Any) -> bool:
        """Whether ``X`` is a log, and not windows."""

    def cut(self, X: Any) -> tuple[list[np.ndarray], np.ndarray]:
        """The windows of a log, and how many of its rows each answers for."""


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses, and the kind of each. A fitted model holds it as ``schema_``.

    Users can rely on ``columns``, ``kinds`` and ``left_out``. The rest, and all the methods, are internal.
    To *bind* a table is to match its columns to the schema and convert its rows to numbers.

    Attributes
    ----------
    names : tuple of str or None
        Every input column at fit. None for arrays, which are matched by position.
    n_inputs : int
        The number of input columns at fit.
    columns : tuple of str
        The columns in use, in order. Those of an array are called "x0", "x1", ...
    kinds : tuple of str
        "number", "category", "time", "text", "image" or "signal" for each column in use.
    left_out : dict
        The reason for each column that is not in use, by name.
    numbered : bool
        Whether the training frame's columns were pandas' default 0, 1, 2, ... Then ``names`` is None, but
        later frames are still matched by those numbers.
    cased : dict or None
        By column, the codes of the categories seen in several letter cases in training. Case matters only for
        these. None if no spelling is normalised, as in the models of file format 1.
    infinite : tuple of str
        The columns that held an infinity in training. In these, an infinity is a missing value.
    usable : dict
        The columns that may go on past their training values, such as a year or a sensor that warms up. For
        numbers, the open interval in which a value is taken as missing. For categories, the codes that were
        seen, so that any other is taken as missing.
    vectorizers : dict
        The embedder of each column of text, photos or signals.
    log : object or None
        In a model with a ``window``, how a log is cut. The one column in use is then the window, and
        ``log.table`` is the schema of the log, whose columns in use are the channels.

    Examples
    --------
    >>> from twisard import Schema
    >>> schema = Schema.infer([{"weight": 150.5, "colour": "red"}, {"weight": 120.0, "colour": "green"}])
    >>> schema.kinds, schema.left_out
    (('number', 'category'), {})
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
    log: Windowing | None = field(default=None, hash=False)

    @cached_property
    def fields(self) -> dict[str, str]:
        """The kind of each column in use."""
        return dict(zip(self.columns, self.kinds, strict=True))

    @cached_property
    def plain(self) -> tuple[str, ...]:
        """The columns in use that are not embedded."""
        return tuple(name for name in self.columns if name not in self.vectorizers)

    @property
    def held(self) -> tuple[str, ...]:
        """The columns whose cells a model can show of the rows that it holds."""
        return self.columns

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The source column of each number in a bound row: the plain columns, and then the vectors."""
        return (*self.plain, *(name for name, each in self.vectorizers.items() for _ in range(each.width)))

    @property
    def categorical(self) -> np.ndarray:
        """Whether each number of a bound row is a category."""
        return np.array([self.fields[name] == CATEGORY for name in self.sources])

    @property
    def widths(self) -> tuple[int, ...]:
        """The length of each embedded column's vector, in the order in which they end a bound row."""
        return tuple(each.width for each in self.vectorizers.values())

    @property
    def embedding_widths(self) -> tuple[int, ...]:
        """``widths``, if all the numbers of a vector share one scale. A signal's features have several."""
        return () if SIGNAL in self.kinds else self.widths

    def span(self, name: str) -> slice:
        """Find an embedded column's vector in a bound row.

        Parameters
        ----------
        name : str
            A column of text or photos.

        Returns
        -------
        slice
            The positions of the vector's numbers.
        """
        return slice(start := self.sources.index(name), start + self.vectorizers[name].width)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Every input column at fit, in use or not."""
        return self.names or positional_names(self.n_inputs)

    @cached_property
    def _positions(self) -> list[int]:
        return [position for position, name in enumerate(self.inputs) if name not in self.left_out]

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
        y: Any = None,
    ) -> Schema:
        """Decide the schema from training rows, and warn once about any columns that are left out.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The training rows.
        categorical : names, positions or a boolean mask, optional
            Columns to treat as categories, whatever they hold.
        keep : names, positions or a boolean mask, optional
            Columns to use although they look like row numbers, IDs, timestamps or free text.
        row_numbers : positions, optional
            If ``X`` is a sample, the columns that are row numbers in the whole table.
        media : Media, optional
            The declared columns of text and photos, for a model that can embed them.
        y : array-like of shape (rows,), optional
            The labels, which show whether free text tells the class, and what in it is boilerplate.

        Returns
        -------
        Schema
            The columns to use, and their kinds.
        """
        if isinstance(X, Bound):
            return X.schema
        has_photos = media is not None and media.images is not None and getattr(X, "ndim", None) != 2
        signals = None
        if media is not None and not has_photos and media.text is None:
            is_declared = media.signals is not None and getattr(X, "dtype", np.dtype(object)).kind in "biuf"
            signals = open_signals(X, 1 if is_declared else None)
        is_list = signals is not None or (media is not None and is_one_column(X, of_photos=has_photos))
        table = open_input(X, is_list) if signals is None else one_column_of(signals)
        refuse_written_lists(y)
        classes = cache(lambda: None if y is None else number_labels(check_labels(y, table.shape[0]))[1])
        names = number_repeats(table.names or positional_names(table.shape[1]))
        kinds, left_out, infinite = choose_columns(
            table, names, categorical, keep, row_numbers, media, is_list, classes
        )
        to_embed = {name: kind for name, kind in kinds.items() if kind in MEDIA}
        examples = {name: as_items(table.cells(names.index(name))) for name in to_embed}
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
            vectorizers=media.open(to_embed, examples, classes()) if media and to_embed else {},
        )

    def bind(self, X: Any, threads: int = 1, embedder: Any = None) -> Rows:
        """Match a table's columns to the schema, and convert its rows to numbers.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The rows. Columns are matched by name if both sides have names, and otherwise by position.
        threads : int, default=1
            The number of threads for embedding.
        embedder : str, callable or dict, optional
            Where to load the embedders from, if not from where the schema says.

        Returns
        -------
        Rows
            The columns in use, as numbers.
        """
        if isinstance(X, Bound):
            return X.rows
        if self.log is not None and self.log.takes(X):
            (windows, covered), [(name, each)] = self.log.cut(X), self.vectorizers.items()
            return EmbeddedRows(None, [each.embed(windows, name, threads, None)], {name: windows}, covered)
        rows = self._embed(X, threads, embedder) if self.vectorizers else self._bind(X)
        return self.narrow(rows, self.sources) if self.usable else rows

    def count_rows(self, X: Any) -> int:
        """Count the rows of a table, without embedding any.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The rows.

        Returns
        -------
        int
            The number of rows.
        """
        if isinstance(X, Bound) or not self.vectorizers:
            return self.bind(X).count_given()
        if self.log is not None and self.log.takes(X):
            return len(X)
        return self._open_media(X)[0].shape[0]

    def items(self, X: Any) -> dict[str, list[Any]]:
        """Find the texts, photos and signals in a table, without embedding any.

        Parameters
        ----------
        X : array, data frame or list
            The rows.

        Returns
        -------
        dict
            The items of each embedded column.
        """
        table, positions = self._open_media(X)
        return {name: as_items(table.cells(positions[name])) for name in self.vectorizers}

    def narrow(self, rows: Rows, sources: tuple[str, ...]) -> Rows:
        """Select the columns in use from bound rows, and treat later values as ``usable`` says.

        Parameters
        ----------
        rows : Rows
            Rows bound by this schema, or by one with more columns.
        sources : tuple of str
            The ``sources`` of the schema that bound them.

        Returns
        -------
        Rows
            The rows as this schema would bind them.
        """
        positions = [position for position, name in enumerate(sources) if name in self.fields]
        usable = {self.plain.index(name): values for name, values in self.usable.items()}
        return NarrowedRows(rows, positions, usable, self.categorical)

    def without_moving(self, rows: Rows, classes: np.ndarray, keep: Any) -> tuple[Schema, Rows]:
        """Leave out or limit the columns that trend with the order of the rows, and drop empty ones.

        Future rows will all have new values in a clock or a batch number, which must not make them unknown.

        Parameters
        ----------
        rows : Rows
            The bound training rows, in their original order.
        classes : ndarray of shape (rows,)
            The class number of each row.
        keep : names, positions, a boolean mask or None
            Columns to leave as they are.

        Returns
        -------
        schema : Schema
            The schema with ``left_out`` and ``usable`` extended, or this one if nothing was found.
        rows : Rows
            The rows as that schema binds them.
        """
        if not self.plain:
            return self, rows
        inputs = self.inputs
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
        if usable:
            warn_moving(list(usable))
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

    def without_categories(self, before: Mapping[int, str], after: Mapping[int, str]) -> Schema:
        """Drop the hashes of the categories that no row has any more.

        Parameters
        ----------
        before, after : dict
            The text of each category code that the rows had, and of each that they still have.

        Returns
        -------
        Schema
            The schema without those codes in ``cased`` and ``usable``.
        """
        gone = before.keys() - after.keys()
        words = {Spelling().code(before[code]) for code in gone} - set(map(Spelling().code, after.values()))
        usable = {
            name: tuple(code for code in codes if self.fields[name] != CATEGORY or code not in gone)
            for name, codes in self.usable.items()
        }
        cased = self.cased and {name: codes - words for name, codes in self.cased.items() if codes - words}
        return replace(self, usable=usable, cased=cased)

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
        """A table with embedded columns, and the position in it of each column in use."""
        if self.kinds == (SIGNAL,):
            n_channels = getattr(self.vectorizers[self.columns[0]], "n_channels")  # noqa: B009
            if (signals := open_signals(X, n_channels)) is not None:
                return one_column_of(signals), {self.columns[0]: 0}
        if len(self.columns) == 1 and is_one_column(X, if_all_missing=True, of_photos=self.kinds == (IMAGE,)):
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
    """The names given to the columns of an array: x0, x1, ..."""
    return tuple(f"x{position}" for position in range(count))
