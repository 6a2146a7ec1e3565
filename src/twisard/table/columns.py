"""Choose the columns to learn from, and warn the user about those that are left out."""

import numbers
import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from twisard.parameters import option_name
from twisard.table.cells import Cells, Spelling, to_categories, to_numbers
from twisard.table.inputs import Input
from twisard.table.kinds import CATEGORY, NUMBER, infer_kind, reason_to_leave_out
from twisard.table.media import (
    IMAGE,
    OTHER_FILES,
    SIGNAL,
    TEXT,
    Media,
    as_items,
    guess_files,
    guess_medium,
    is_item,
    is_signal,
)
from twisard.table.names import find_columns, list_names
from twisard.table.relevance import tells_class

_PHOTOS, _SIGNALS = "photos", "signals"
_MIN_NEW_SHARE = 0.25
"""Sentences are free text, and no categories, if this share of the rows have one that no other row has."""
_READ_FILES = (
    "Of files, only photos and sounds are opened: give the text that the others hold, and not their paths."
)


class ColumnsLeftOutWarning(UserWarning):
    """Some columns of the training table are not used, or not all of their values will be.

    Row numbers, IDs and timestamps identify a row instead of describing it, and would make every new row
    unknown. Empty columns, free text that doesn't tell the class, and photos that are not embedded, are
    left out too.
    ``model.schema_.left_out`` gives the reason for each, and the estimators' ``keep`` parameter overrules it.
    A column that moves on with time, such as a year, is used, but its next few values are treated as missing.
    """


def choose_columns(
    table: Input,
    names: tuple[str, ...],
    categorical: Any,
    keep: Any,
    row_numbers: Collection[int],
    media: Media | None,
    is_list: bool,
    classes: Callable[[], np.ndarray | None],
) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """Decide which columns to use, and warn about the others.

    The parameters are those of `Schema.infer`. ``is_list`` says that the input was a plain list of texts or
    photos, and ``classes`` gives the number of each row's class, or None if there are no labels.

    Returns
    -------
    kinds : dict
        The kind of each column in use.
    left_out : dict
        The reason for leaving out each other column.
    infinite : list of str
        The columns that hold an infinity.
    """
    declared, kept = select_columns(categorical, names, "categorical"), select_columns(keep, names, "keep")
    kinds, left_out, infinite = {}, {}, []
    embedded = {} if media is None else _declared_media(media, names, declared)
    if is_list and not embedded and not declared:
        embedded = {0: _medium_of_list(table.cells(0))}
    guessed = {}
    for position, name in enumerate(names):
        if table.matrix is None and not any(position in each for each in (embedded, declared, kept)):
            guessed[name] = guess_medium(table.cells(position))
        if position in embedded:
            kinds[name] = embedded[position]
        elif guessed.get(name) == IMAGE:
            left_out[name] = _PHOTOS
        elif guessed.get(name) == SIGNAL:
            left_out[name] = _SIGNALS
        elif position in declared:
            kinds[name] = CATEGORY
        elif table.matrix is not None and table.labels is None:
            kinds[name] = NUMBER
        else:
            column = table.column(position)
            kind = infer_kind(column, name)
            if kind == NUMBER:
                column = to_numbers(column, name)
                if table.labels is not None and np.isinf(column).any():
                    column = np.where(np.isinf(column), np.nan, column)
                    infinite.append(name)
            trusted = position in kept or (table.labels is None and kind == NUMBER)
            if not trusted and (reason := reason_to_leave_out(column, name, kind, position in row_numbers)):
                left_out[name] = reason
            else:
                kinds[name] = kind
    for name in (
        name for name, reason in left_out.items() if reason in ("ID", "free text") and name in guessed
    ):
        if files := guess_files(table.cells(names.index(name))):
            guessed[name], left_out[name] = (IMAGE, _PHOTOS) if files == IMAGE else (None, files)
    found = {name: medium for name, medium in guessed.items() if medium and left_out.get(name) != "timestamp"}
    others = [name for name in kinds if name not in found]
    if media and found and not embedded and all(_never_varies(table, names.index(name)) for name in others):
        left_out = {name: left_out.get(name, "never varies") for name in names if name not in found}
        kinds = found  # There is nothing else to learn from.
    elif media and not embedded and (texts := [name for name in found if found[name] == TEXT]):
        for name in _telling_texts(table, names, texts, {name: kinds[name] for name in others}, classes()):
            kinds[name] = TEXT
            left_out.pop(name, None)
        kinds = {name: kinds[name] for name in names if name in kinds}
    if not kinds and set(left_out.values()) == {"row number"} and len(left_out) == 1:
        kinds, left_out = dict.fromkeys(left_out, NUMBER), {}  # A table's only column must be meant for use.
    if not kinds:
        raise ValueError(f"no column is left to learn from: {_with_advice(left_out)}")
    if left_out:
        warn_left_out(left_out)
    return kinds, left_out, infinite


def select_columns(selection: Any, names: tuple[str, ...], parameter: str) -> set[int]:
    """The positions that a parameter picks by name, position or mask."""
    if selection is None:
        return set()
    items = list(selection) if np.iterable(selection) and not isinstance(selection, str) else [selection]
    if len(items) == len(names) and all(isinstance(item, bool | np.bool_) for item in items):
        return {position for position, chosen in enumerate(items) if chosen}
    positions = [item for item in items if not isinstance(item, str)]
    for item in positions:
        if (
            isinstance(item, bool)
            or not isinstance(item, numbers.Integral)
            or not -len(names) <= int(item) < len(names)
        ):
            raise ValueError(f"{parameter} takes column names or positions below {len(names)}, got {item!r}")
    try:
        named = find_columns([item for item in items if isinstance(item, str)], names)
    except ValueError as error:
        raise ValueError(f"{parameter}: {error}") from None
    return {*named, *(int(item) % len(names) for item in positions)}


def warn_left_out(left_out: dict[str, str]) -> None:
    """Warn that these columns are left out, with each one's reason and advice on how to use it."""
    warnings.warn(f"Left out {_with_advice(left_out)}", ColumnsLeftOutWarning, stacklevel=5)


def warn_not_channels(names: list[str]) -> None:
    """Warn that these columns of a log can't be part of its windows."""
    message = f"Left out {list_names(names)}, since only columns of numbers can be the channels of a window."
    warnings.warn(message, ColumnsLeftOutWarning, stacklevel=7)


def warn_moving(names: list[str]) -> None:
    """Warn that later values in these columns will be passed over."""
    warnings.warn(describe_moving(names), ColumnsLeftOutWarning, stacklevel=5)


def describe_moving(names: list[str]) -> str:
    """Say what happens to later values in columns that move on with time."""
    return (
        f"The values of {list_names(names)} keep changing in one direction over the rows, as a year, a batch "
        "or a warming sensor does. Later rows would all have new values there, and be called unknown. So a "
        "number a little past those learned, or a new batch label, will be treated as missing. A number far "
        "past them still makes its row unknown. If any new value should count, pass "
        f"{option_name('keep=[...]', '--keep COLUMN')}."
    )


def describe_left_out(left_out: dict[str, str]) -> str:
    """The columns that are left out, each with its reason, for a message."""
    return ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())


def _with_advice(left_out: dict[str, str]) -> str:
    keeping = option_name("keep=[...]", "--keep COLUMN")
    advice = f"Pass {keeping} only for a column that describes its row, and does not just identify it."
    reasons = set(left_out.values())
    tips = [_READ_FILES] * (OTHER_FILES in reasons) + [advice] * bool(
        reasons - {"free text", _PHOTOS, _SIGNALS, OTHER_FILES}
    )
    for reason, parameter in (("free text", "text"), (_PHOTOS, "images"), (_SIGNALS, "signals")):
        if reason in reasons:
            naming = option_name(f"{parameter}=[...]", f"--{parameter} COLUMN")
            tips.insert(0, f"The default models learn from {reason} with {naming}.")
    return f"{describe_left_out(left_out)}. {' '.join(tips)}"


def _declared_media(media: Media, names: tuple[str, ...], categorical: set[int]) -> dict[int, str]:
    declared: dict[int, str] = {}
    for medium, parameter in ((TEXT, "text"), (IMAGE, "images"), (SIGNAL, "signals")):
        chosen = select_columns(getattr(media, parameter), names, parameter)
        if twice := chosen & {*declared, *categorical}:
            raise ValueError(f"{names[min(twice)]!r} can be only one of text, photos, signals and categories")
        declared |= dict.fromkeys(chosen, medium)
    return declared


def _medium_of_list(cells: Cells) -> str:
    items = [item for item in as_items(cells) if item is not None]
    if sum(map(is_signal, items)) > len(items) / 2:
        return SIGNAL
    if (medium := guess_medium(cells)) == IMAGE or (files := guess_files(cells)) is None:
        return medium or TEXT
    if files == OTHER_FILES:
        example = next(filter(is_item, items))
        raise ValueError(
            f"X holds {OTHER_FILES}, such as {str(example)!r}. {_READ_FILES} To learn from the names "
            "themselves, pass text=0."
        )
    return files


def _telling_texts(
    table: Input, names: tuple[str, ...], texts: list[str], others: dict[str, str], classes: np.ndarray | None
) -> list[str]:
    """The columns among ``texts`` that tell more of the class than the ``others``, whose kinds are given."""

    def codes(name: str) -> np.ndarray:
        values = to_categories(table.cells(names.index(name)), Spelling(False, frozenset()))[0]
        return np.unique(values, return_inverse=True)[1]

    def numbers(name: str) -> np.ndarray:
        return to_numbers(table.column(names.index(name)), name).astype(np.float64)

    def is_free(name: str) -> bool:
        counts = np.bincount(codes(name))
        return bool((counts == 1).sum() >= _MIN_NEW_SHARE * (counts.sum() - counts.max()))

    if classes is None or not (texts := list(filter(is_free, texts))):
        return []
    plain = [numbers(name) if kind == NUMBER else codes(name) for name, kind in others.items()]
    cells = {name: as_items(table.cells(names.index(name))) for name in texts}
    return [
        name
        for name in texts
        if tells_class([cell if isinstance(cell, str) else "" for cell in cells[name]], plain, classes)
    ]


def _never_varies(table: Input, position: int) -> bool:
    return len(to_categories(table.cells(position), Spelling(False, frozenset()))[1]) <= 1
