"""Find columns by name, ignoring letter case and extra spaces."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count

EXAMPLE_COLUMNS = ("id", "label", "copies", "origin", "doubted", "suggested")
"""The columns of a table of examples. The rows' own cells stand after the first two."""


def fold(text: str) -> str:
    """Normalise a name for comparison: Unicode NFC, folded case and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def find_columns(wanted: Sequence[str], names: Sequence[str], known: Iterable[str] = ()) -> list[int]:
    """The position in ``names`` of each wanted column.

    An exact match wins. A column that is exactly another of ``wanted`` or ``known`` is never taken as a
    loose match, so "x" does not stand in for a missing "X".
    """
    taken = {*wanted, *known}
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(names):
        exact[name].append(position)
        if name not in taken:
            loose[fold(name)].append(position)
    found = [exact.get(name) or loose.get(fold(name), []) for name in wanted]
    missing = [name for name, positions in zip(wanted, found, strict=True) if not positions]
    if missing:
        spare = {key: names[positions[0]] for key, positions in loose.items()}
        nearest = difflib.get_close_matches(fold(missing[0]), list(spare), n=1)
        hint = f"did you mean {spare[nearest[0]]!r}?" if nearest else f"the columns are {list_names(names)}"
        raise ValueError(f"no column named {list_names(missing)}; {hint}")
    for name, positions in zip(wanted, found, strict=True):
        if len(positions) > 1:
            raise ValueError(f"{len(positions)} columns are named {name!r}; give each column its own name")
    return [positions[0] for positions in found]


def number_repeats(names: Sequence[str], known: Collection[str] | None = None) -> tuple[str, ...]:
    """Make repeated names distinct as pandas does: a, a.1, a.2.

    With ``known``, a name is numbered only if all its numbered forms are known. Other repeats are left for
    `find_columns` to refuse.
    """
    taken, renamed, repeats = set(names), list(names), defaultdict(list)
    if len(taken) == len(names):
        return tuple(names)
    for position, name in enumerate(names):
        repeats[name].append(position)
    allowed = set(map(fold, known or ()))
    for name, positions in repeats.items():
        free = (new for number in count(1) if (new := f"{name}.{number}") not in taken)
        chosen = dict(zip(positions[1:], free, strict=False))
        if known is None or allowed.issuperset(map(fold, chosen.values())):
            for position, new in chosen.items():
                renamed[position] = new
    return tuple(renamed)


def list_names(names: Sequence[object], most: int = 8) -> str:
    """The first few names, quoted, for a message."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
