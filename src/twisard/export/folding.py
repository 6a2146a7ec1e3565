"""Python's white space and case folding, as the tables that ``runtime/categories.h`` reads."""

import unicodedata
from functools import cache

import numpy as np

_LETTERS_END = 0x20000
"""No character from here on has a case, or is a space."""
_LONGEST_RUN = 255


@cache
def text_arrays() -> dict[str, np.ndarray]:
    runs: list[list[int]] = []
    long_folds: list[int] = []
    for point in range(_LETTERS_END):
        if (letter := chr(point)) == letter.casefold():
            continue
        folded = [*map(ord, unicodedata.normalize("NFC", letter.casefold()))]
        if len(folded) > 1:
            long_folds += [point, *folded, 0][:4]
        elif shift := folded[0] - point:
            _extend(runs, point, shift)
    firsts, lasts, steps, shifts = np.transpose(runs)
    return {
        "spaces": np.array([point for point in range(_LETTERS_END) if chr(point).isspace()]),
        "long_folds": np.array(long_folds),
        "fold_firsts": firsts,
        "fold_lasts": lasts,
        "fold_steps": steps,
        "fold_shifts": shifts,
    }


def _extend(runs: list[list[int]], point: int, shift: int) -> None:
    """A run is its first letter, the distance to its last, the step between them, and their shift."""
    first, last, step, its_shift = runs[-1] if runs else (0, 0, 1, 0)
    gap = point - first - last
    if shift == its_shift and point - first <= _LONGEST_RUN and (gap == step or not last):
        runs[-1][1:3] = point - first, gap
    else:
        runs.append([point, 0, 1, shift])
