"""Find the parts of a folder that are saved twice: byte for byte, or under one name in two formats."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from twisard.io.folders import stem
from twisard.io.numbers import NumberFormat
from twisard.io.parts import as_text
from twisard.table.cells import Spelling, parse_numbers, to_categories
from twisard.table.names import find_columns, number_repeats

_START_BYTES = 2**12
"""Parts are compared in full only if their sizes and this many first bytes agree."""
_SAME_SHARE, _LAST_PLACE = 1e-6, 1e-10
"""Two formats hold the same number if they differ by less than a float32 rounds, or than the ten decimal
places that pandas writes in JSON."""


def find_copies(
    parts: Sequence[Path], partition: Callable[[Path], object], open_part: Callable[[Path], Any]
) -> dict[Path, Path]:
    """Map each part that repeats another to that one. A part in another ``partition`` never does."""
    copies: dict[Path, Path] = {}
    seen = defaultdict[object, list[Path]](list)
    for path in sorted(parts, key=lambda path: len(path.name)):  # A copy has the longer name.
        with path.open("rb") as stream:
            alike = seen[str(partition(path)), path.stat().st_size, hash(stream.read(_START_BYTES))]
        namesakes = seen[path.parent, stem(path)]
        originals = chain(
            (other for other in alike if filecmp.cmp(other, path, shallow=False)),
            (other for other in namesakes if _have_same_rows(open_part(other), open_part(path))),
        )
        if original := next(originals, None):
            copies[path] = original
        else:
            alike.append(path)
            namesakes.append(path)
    return copies


def _have_same_rows(first: Any, second: Any) -> bool:
    with suppress(ValueError):  # They have other columns, or a fault that reading the table will name.
        order = find_columns(number_repeats(first.names), number_repeats(second.names))
        unread = _cells(first, range(len(order))), _cells(second, order)
        held: list[Any] = [[], []]
        while len(first.names) == len(second.names):
            held = [rows if len(rows) else next(more, rows) for rows, more in zip(held, unread, strict=True)]
            if not (n_rows := min(map(len, held))):
                return not any(map(len, held))
            if not _agree(*(rows[:n_rows] for rows in held)):
                break
            held = [rows[n_rows:] for rows in held]
    return False


def _agree(ours: Any, theirs: Any) -> bool:
    first, second = ours["number"], theirs["number"]
    are_whole = (first == first.round()) & (second == second.round())
    are_close = np.isclose(first, second, _SAME_SHARE, _LAST_PLACE, equal_nan=True)
    return (np.where(are_whole, first == second, are_close) & (ours["word"] == theirs["word"])).all()


def _cells(part: Any, order: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield each chunk's cells as numbers or, where they are words, as category codes."""
    numbers = NumberFormat(part.delimiter, None)
    for chunk in filter(len, part.chunks()):
        cells = np.zeros((len(chunk), len(order)), [("number", float), ("word", float)])
        for column, position in zip(cells.T, order, strict=True):
            text = as_text(numbers.plain(chunk, position))
            column["number"], is_word = parse_numbers(text)
            column["word"][is_word] = to_categories(text.filter(is_word), Spelling())[0]
        yield cells
