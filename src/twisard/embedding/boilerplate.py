"""The sentences that a form or a mail system adds to texts of every class, and that drown what was asked."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

_BREAK = re.compile(r"((?<=[.!?])\s+|\n)")
_SERIAL = re.compile(r"\d[\d:/.-]{3,}")
"""A ticket's number, a date or a time, in which the copies of a sentence may differ."""
_MIN_WORDS = 5
"""A shorter sentence drowns nothing, and may be a field of a form, such as "Topic: billing"."""
_MIN_TEXTS, _MIN_SHARE = 4, 0.1
"""Boilerplate is in this many distinct texts, and this share of them. People seldom write so much alike."""
_MIN_SHARE_UNLABELLED = 0.9
"""Without classes, a sentence can be seen to tell nothing only if nearly every text has it."""
_MAX_EXPLAINED = 0.25
"""A sentence is kept if the class explains more than this share of the variance in who has it."""
_MAX_SENTENCES = 200
"""The commonest are recorded, at 13 bytes each."""


def find_boilerplate(texts: Sequence[str], classes: np.ndarray | None) -> str:
    """The hashes of the sentences that many of these distinct texts share, whatever their class."""
    holders = defaultdict(list)
    for row, text in enumerate(texts):
        if len(sentences := _BREAK.split(text)[::2]) > 1:
            for key in set(map(_hash, sentences)) - {""}:
                holders[key].append(row)
    fewest = max(_MIN_TEXTS, (_MIN_SHARE_UNLABELLED if classes is None else _MIN_SHARE) * len(texts))
    found = [
        (-len(rows), key)
        for key, rows in holders.items()
        if len(rows) >= fewest and (classes is None or _is_in_any_class(rows, classes))
    ]
    return " ".join(sorted(key for _, key in sorted(found)[:_MAX_SENTENCES]))


def without_boilerplate(text: str, hashes: Collection[str]) -> str:
    """The text without the sentences that have these hashes. One that has no others is given as it is."""
    if not hashes:
        return text
    pieces = [*_BREAK.split(text), ""]
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return "".join(sentence + gap for sentence, gap in pairs if _hash(sentence) not in hashes).strip() or text


def _hash(sentence: str) -> str:
    words = _SERIAL.sub("0", sentence).lower().split()
    return hashlib.blake2b(" ".join(words).encode(), digest_size=6).hexdigest() * (len(words) >= _MIN_WORDS)


def _is_in_any_class(rows: list[int], classes: np.ndarray) -> bool:
    """Whether the rows are spread over the classes, by the adjusted R squared of a row's being among them."""
    numbers, sizes = np.unique(classes, return_inverse=True, return_counts=True)[1:]
    counts, n_rows = np.bincount(numbers[rows], minlength=len(sizes)), len(classes)
    if np.count_nonzero(counts) < 2:
        return False
    within = (counts * (1 - counts / sizes)).sum() / max(n_rows - len(sizes), 1)
    total = len(rows) * (1 - len(rows) / n_rows) / (n_rows - 1)
    return bool(within >= (1 - _MAX_EXPLAINED) * total)
