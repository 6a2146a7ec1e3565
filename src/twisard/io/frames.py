"""Assign roles to a table's columns, and parse its cells strictly into the frames that estimators take."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from twisard.io.formulas import unguard
from twisard.io.header import count_numbered
from twisard.io.labels import Labels, read_texts
from twisard.io.logs import between_windows
from twisard.io.parts import Chunk, as_text
from twisard.io.tables import Table
from twisard.parameters import option_name
from twisard.signals.log import FILE_COLUMN, Log
from twisard.table.cells import (
    CellError,
    Column,
    cast_numbers,
    distinct_texts,
    from_arrow,
    is_numeric,
    is_text,
    to_numbers,
    to_seconds,
)
from twisard.table.kinds import CATEGORY, NUMBER, TIME, infer_kind
from twisard.table.media import COPIED, IMAGE, SIGNAL, TEXT, as_items, guess_medium
from twisard.table.names import EXAMPLE_COLUMNS, fold
from twisard.table.rows import Labelled
from twisard.table.schema import Schema

if TYPE_CHECKING:
    from twisard.estimators.base import Model
    from twisard.model.fitted import FittedModel

_CLOCK = "clock"
"""The kind of a log's time column, which may hold numbers or dates in any spelling."""
_VECTOR_WIDTH = 384
"""The length of the default embedders' vectors, used to estimate the width of an embedded row."""


class Field(NamedTuple):
    """One column of a frame: its name there, its position in the table, and its kind."""

    name: str
    position: int
    kind: str


@dataclass(frozen=True)
class Roles:
    """The roles of a training table's columns.

    Each column is a string: its name in any letter case, or its number, where "1" is the first and "-1" the
    last. An entry of a sequence may list several columns with commas between them.

    Parameters
    ----------
    label : str, optional
        The column of classes. A novelty detector needs none, and a folder of photos or texts uses its
        subfolders.
    group : str, optional
        The column that says which rows depend on each other, such as a patient or a recording.
    ignore : sequence of str, default=()
        Columns not to learn from.
    keep : sequence of str, default=()
        Columns to use although they look like row numbers, IDs, timestamps or free text.
    categorical : sequence of str, default=()
        Columns to treat as categories, whatever they hold.
    exact_labels : bool, default=False
        Whether labels that differ only by case, spaces or a final full stop are different classes. By default
        such a pair is an error, because it is probably a typo.
    text : sequence of str, default=()
        Columns of free text to embed.
    images : sequence of str, default=()
        Columns of photos to embed.
    signals : sequence of str, default=()
        Columns of signals, or of the paths of sounds.

    Examples
    --------
    >>> from twisard.io.frames import Roles
    >>> Roles(label="species", ignore=["notes"]).mentioned
    ['species', 'notes']
    """

    label: str | None = None
    group: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    exact_labels: bool = False
    text: Sequence[str] = ()
    images: Sequence[str] = ()
    signals: Sequence[str] = ()

    @property
    def mentioned(self) -> list[str]:
        """Every column that has been given a role."""
        single = [column for column in (self.label, self.group) if column is not None]
        return [*single, *self.ignore, *self.keep, *self.categorical, *self.text, *self.images, *self.signals]


class TrainingColumns:
    """The roles of a table's columns, for fitting a new model.

    Attributes
    ----------
    label, group : int or None
        Positions in the table.
    features : list of int
        The positions of the columns to learn from.
    keep, categorical, text, images, signals : list of str or None
        The values for the estimator's parameters of the same names.
    """

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table = table
        self.label = None if roles.label is None else table.position(roles.label)
        self.group = None if roles.group is None else table.position(roles.group)
        check_roles_differ(table, self.label, self.group)
        unused = {self.label, self.group, *find_positions(table, roles.ignore)}
        if table.names[:2] + table.names[2 - len(EXAMPLE_COLUMNS) :] == EXAMPLE_COLUMNS:
            # `twisard examples` wrote the table, and its own columns would give the labels away.
            unused |= {at for at, name in enumerate(table.names) if name in EXAMPLE_COLUMNS}
        if table.label is not None and table.label not in unused:
            if self.label is not None:
                raise ValueError(
                    f"{table.name} has its classes in the names of its files or subfolders, "
                    f"so {table.names[self.label]!r} cannot be the label"
                )
            self.label = table.label
            unused.add(table.label)
        if table.is_messages:
            unused.add(0)  # The paths only say where the texts are.
        self.features = [position for position in range(len(table.names)) if position not in unused]
        if not self.features:
            raise ValueError(f"{table.name} has no columns left to learn from")
        self.keep, self.categorical, self.text, self.images, self.signals = (
            [table.distinct_names[at] for at in find_positions(table, chosen) if at not in unused] or None
            for chosen in (roles.keep, roles.categorical, roles.text, roles.images, roles.signals)
        )
        if table.text in self.features and not (self.categorical or self.keep or self.images):
            self.text = [table.distinct_names[at] for at in self.features if at == table.text]
        self.labels = Labels(exact=roles.exact_labels)

    def infer_fields(self, chunk: Chunk) -> list[Field]:
        """Decide each feature's kind from these rows."""
        fields, declared = (
            [],
            {CATEGORY: self.categorical, TEXT: self.text, IMAGE: self.images, SIGNAL: self.signals},
        )
        given = {name: kind for kind, names in declared.items() for name in names or ()}
        for position in self.features:
            name = self.table.distinct_names[position]
            try:
                kind = given.get(name) or self._guess_medium(chunk, position)
                kind = kind or infer_kind(_column(self.table, chunk, position), name)
            except CellError as error:
                raise _explain(chunk, error) from None
            if kind == TIME and name not in (self.keep or ()):
                kind = CATEGORY  # it will be left out, so an impossible date in it must not stop the fit
            fields.append(Field(name, position, kind))
        return fields

    def _guess_medium(self, chunk: Chunk, position: int) -> str | None:
        column = chunk.column(position)
        is_numbers = is_numeric(column) or (is_text(column) and cast_numbers(column) is not None)
        return (
            None
            if is_numbers or self.table.distinct_names[position] in (self.keep or ())
            else guess_medium(column)
        )

    def width(self, chunk: Chunk) -> int:
        """Estimate from these rows how many numbers a row will have once its text and photos are embedded.

        Any column of free text may be, whether or not the user names it.
        """
        names, named = (
            self.table.distinct_names,
            {*(self.text or ()), *(self.images or ()), *(self.signals or ())},
        )
        n_media = sum(
            names[at] in named
            or (names[at] not in (self.categorical or ()) and self._guess_medium(chunk, at) is not None)
            for at in self.features
        )
        return len(names) + _VECTOR_WIDTH * n_media

    def parse(self, chunk: Chunk, fields: Sequence[Field] | None = None, is_log: bool = False) -> Labelled:
        """These rows as features, labels and groups. Without ``fields``, the kinds are decided from them."""
        return Labelled(
            self.frame(chunk, fields or self.infer_fields(chunk), is_log),
            None if self.label is None else self.labels.read(chunk, self.label, is_log),
            None if self.group is None else read_texts(chunk, self.group, "group"),
        )

    def frame(self, chunk: Chunk, fields: Sequence[Field], is_log: bool = False) -> pd.DataFrame:
        """Just the features of these rows. ``is_log`` says that the model has a window."""
        frame = to_frame(self.table, chunk, fields)
        return (
            _with_files(frame, chunk) if is_log and SIGNAL not in {field.kind for field in fields} else frame
        )

    def metadata(self) -> dict[str, Any]:
        """What a model keeps about its training table, so that later tables are read the same way."""
        names = self.table.distinct_names
        return {
            "label": None if self.label is None else names[self.label],
            "group": None if self.group is None else names[self.group],
            "table_columns": list(names),
            "header": self.table.has_header,
            "delimiter": self.table.delimiter,
            "decimal": self.table.numbers.decimal,
        } | ({"missing": self.table.numbers.missing} if self.table.numbers.missing else {})


class ModelColumns:
    """A table's columns matched to a fitted model's: by name, or by position where either has none.

    ``aside`` are the positions of columns, such as a label, that a match by position may skip.

    Attributes
    ----------
    log : Log or None
        How the model cuts the table, if that is a log. The table's chunks then end between windows.
    """

    def __init__(self, table: Table, model: Model | FittedModel, aside: Collection[int] = ()) -> None:
        self.table, self.log = table, _log_for(table, model.schema_)
        self._schema = model.schema_ if self.log is None else self.log.table
        self._metadata = _table_metadata(model)
        if self._metadata.get("delimiter") == table.delimiter:
            table.numbers.default_mark = self._metadata.get("decimal")
        table.numbers.missing = list(dict.fromkeys([*table.numbers.missing, *self.missing(model)]))
        aside = aside if table.label is None else {*aside, table.label}
        headerless = self._metadata.get("header") is False
        labels = self._schema.labels if set(self._schema.labels) <= set(table.names) else self._schema.columns
        named = set(labels) <= set(table.distinct_names)
        # The output for a file with no header is that file's numbered columns, and then the answers.
        n_numbered = count_numbered(table.names)
        numbered = n_numbered >= len(self._schema.columns) and (headerless or not named)
        if numbered:
            aside = {*aside, *range(n_numbered, len(table.names))}
        self._by_position: dict[str, int] | None = None
        if self._schema.kinds == (table.medium,):
            positions = [0]
        elif table.text is not None and self._schema.kinds == (TEXT,):
            positions = [table.text]
        elif not table.has_header or numbered or ((headerless or self._schema.names is None) and not named):
            self._by_position = self._names_by_position(aside)
            positions = [self._by_position[name] for name in self._schema.columns]
        else:
            positions = table.find(labels, known=self.trained_on)
        self.fields = list(map(Field, self._schema.columns, positions, self._schema.kinds))
        self._breaking: list[Field] = []
        if (log := self.log) is not None and not log.across:
            kinds = dict.fromkeys(log.marks, CATEGORY) | ({log.time: _CLOCK} if log.time else {})
            found = ((name, self._find(name), kind) for name, kind in kinds.items())
            self._breaking = [Field(name, at, kind) for name, at, kind in found if at is not None]
            table.recut = partial(between_windows, log, partial(to_frame, table, fields=self._breaking))

    @staticmethod
    def expected(model: Model | FittedModel) -> list[str]:
        """The column names to look for when opening a table for ``model``."""
        schema = model.schema_ if model.schema_.log is None else model.schema_.log.table
        return list(schema.labels) if _table_metadata(model).get("header", True) else []

    @staticmethod
    def missing(model: Model | FittedModel) -> list[str]:
        """The user's marks for a missing value in the training table."""
        return _table_metadata(model).get("missing", [])

    @staticmethod
    def text_column(model: Model | FittedModel) -> str | None:
        """The name of the model's only column, if that is free text."""
        return model.schema_.labels[0] if model.schema_.kinds == (TEXT,) else None

    @property
    def trained_on(self) -> list[str]:
        """Every column of the model's training table."""
        trained = self._metadata.get("table_columns") or []
        # A model that was fitted on sound files has channels that were no columns of that table.
        return (
            trained
            if trained and (self.log is None or {*self._schema.columns} <= {*trained})
            else self._inputs()
        )

    def trained_role(self, role: str) -> str | None:
        """The name of the training table's "label" or "group" column, if it had one."""
        return self._metadata.get(role)

    def _inputs(self) -> list[str]:
        return list(self._schema.inputs)

    def _names_by_position(self, aside: Collection[int]) -> dict[str, int]:
        trained = self.trained_on
        unlabelled = [name for name in trained if name != self._metadata.get("label")]
        positions = [position for position in range(len(self.table.names)) if position not in aside]
        layouts = [unlabelled, self._inputs(), list(self._schema.columns)]
        for names in [*layouts, trained] if aside else [trained, *layouts]:
            if len(names) == len(positions) and set(self._schema.columns) <= set(names):
                return dict(zip(names, positions, strict=True))
        raise ValueError(
            f"{self.table.name} has {len(self.table.names)} columns, which must be matched by position, "
            f"but the model was trained on a table of {len(trained)}"
        )

    def role(self, role: str, given: str | None = None) -> int | None:
        """Where the "label" or "group" column is: the one given, else the training table's, else None."""
        if given is not None:
            return self.table.position(given)
        if role == "label" and self.table.label is not None:
            return self.table.label
        return self._find(self._metadata.get(role))

    def _find(self, name: str | None) -> int | None:
        """Where a column of the training table is, if this table has it."""
        if self._by_position is not None:
            return None if name is None else self._by_position.get(name)
        if name is None or fold(name) not in map(fold, self.table.distinct_names):
            return None
        return self.table.find([name], known=self.trained_on)[0]

    def frame(self, chunk: Chunk) -> pd.DataFrame:
        """Parse these rows into the data frame that the model takes."""
        frame = to_frame(self.table, chunk, self.fields + self._breaking)
        if self._schema.names is None:
            frame = frame.reindex(columns=self._inputs())
        return frame if self.log is None else _with_files(frame, chunk)

    def passed_through(self, chunk: Chunk) -> pa.Table:
        """The input columns to copy to an output table, with the model's numbers in plain notation."""
        return with_plain_numbers(self.table, chunk, self.fields)

    @property
    def number_positions(self) -> list[int]:
        """Where the model's numeric columns are in the table."""
        return [field.position for field in self.fields if field.kind == NUMBER]


def with_plain_numbers(table: Table, chunk: Chunk, fields: Sequence[Field]) -> pa.Table:
    """All of a chunk's cells, with the numbers among these fields in plain notation."""
    columns = chunk.cells.columns
    for field in fields:
        if field.kind == NUMBER:
            columns[field.position] = table.numbers.plain(chunk, field.position)
    return pa.table(columns, names=table.names)


def to_frame(table: Table, chunk: Chunk, fields: Sequence[Field]) -> pd.DataFrame:
    """Parse cells as the given kinds. A cell that does not fit is an error with its file, line and column."""
    columns: dict[str, Any] = {}
    try:
        for name, position, kind in fields:
            chunk.check_usable(position)
            if kind == NUMBER:
                values = to_numbers(_column(table, chunk, position), table.names[position])
                columns[name] = values.astype(np.float64, copy=False)
            elif kind == CATEGORY:
                columns[name] = _category_text(chunk.column(position)).dictionary_encode().to_pandas().array
            elif kind == _CLOCK:
                column = _column(table, chunk, position)
                columns[name] = column if isinstance(column, np.ndarray) else column.to_pandas().array
            elif kind in COPIED:
                items = as_items(chunk.column(position))
                columns[name] = pd.Series(
                    [table.locate(item) if isinstance(item, str) else item for item in items], dtype=object
                )
            elif kind == TEXT:
                columns[name] = unguard(as_text(chunk.column(position))).to_pandas().array
            else:
                column = from_arrow(table.numbers.without_marks(chunk.column(position)))
                seconds = to_seconds(column, table.names[position])
                columns[name] = (seconds * 1e6).round().astype("datetime64[us]")
    except CellError as error:
        raise _explain(chunk, error) from None
    return pd.DataFrame(columns, copy=False)


def _log_for(table: Table, schema: Schema) -> Log | None:
    """The model's way to cut a log, unless the table has windows or sounds as the model's one column."""
    log, names = cast(Log | None, schema.log), set(map(fold, table.names))
    if log is None or table.medium:
        return None
    has_channels = set(map(fold, log.table.columns)) <= names
    return log if has_channels or fold(schema.columns[0]) not in names else None


def _with_files(frame: pd.DataFrame, chunk: Chunk) -> pd.DataFrame:
    """A log's frame with the number of each row's file, so that no window spans two."""
    return frame if chunk.files is None else frame.assign(**{FILE_COLUMN: chunk.files})


def _explain(chunk: Chunk, error: CellError) -> ValueError:
    """The error with its place in the file, and with advice if the cell may be a mark for a missing value."""
    advice = f" (if it marks a missing value, name it in {option_name('missing')})"
    return ValueError(f"{chunk.explain(error)}{advice * (' is not a ' in error.problem)}")


def _category_text(column: pa.Array) -> pa.Array:
    """A column as category names. Floats and decimals are spelt as they would be in a data frame."""
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        texts, positions = distinct_texts(column)
        return pa.array(texts, pa.large_string()).take(positions)
    return unguard(as_text(column))


def _column(table: Table, chunk: Chunk, position: int) -> Column:
    try:
        return from_arrow(table.numbers.without_marks(table.numbers.plain(chunk, position)))
    except (TypeError, pa.ArrowInvalid) as error:
        raise ValueError(
            f"{table.name}, column {table.names[position]!r}: {error}; see {option_name('ignore')}"
        ) from None


def check_roles_differ(table: Table, label: int | None, group: int | None) -> None:
    """Refuse one column as both the label and the group."""
    if label is not None and label == group:
        raise ValueError(f"{table.names[label]!r} cannot be both the label and the group")


def find_positions(table: Table, columns: Sequence[str]) -> list[int]:
    """The positions of the columns that an option names. An entry may be a comma-separated list."""
    names = set(map(fold, table.names))
    pieces = (piece for entry in columns for piece in ([entry] if fold(entry) in names else entry.split(",")))
    return [table.position(piece) for piece in pieces]


def _table_metadata(model: Model | FittedModel) -> dict[str, Any]:
    """The entries that `TrainingColumns.metadata` wrote. A library user may have put anything else there."""
    metadata = model.metadata_
    checks = {
        "label": lambda value: isinstance(value, str),
        "group": lambda value: isinstance(value, str),
        "table_columns": _are_strings,
        "missing": _are_strings,
        "header": lambda value: isinstance(value, bool),
        "delimiter": lambda value: isinstance(value, str),
        "decimal": lambda value: value in (".", ","),
    }
    return {key: metadata[key] for key, is_valid in checks.items() if is_valid(metadata.get(key))}


def _are_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
