"""Split text in any script into words, to find a group's distinctive words or to leave out each in turn."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
"""Scripts with no spaces between words. In these, each pair of adjacent letters counts as a word."""
_APOSTROPHES = "'\u2019"
_MAX_CHARACTERS = 2_000
"""Only this many characters of a text are split, which is more than most messages have."""
_MAX_TEXTS = 2_000
"""Texts sampled from each side of a comparison. They give a word's share to about one percentage point."""
_MIN_RATIO = 2
"""A distinctive word is at least this many times as common in the group, which rules out "the"."""
MAX_VARIANTS = 64
"""The most words that are left out of a text in turn. Each costs an embedding, and few texts have more."""


class Variant(NamedTuple):
    """A text without one of its words."""

    word: str
    text: str


def distinctive_words(texts: Sequence[str | None], others: Sequence[str | None], count: int = 5) -> list[str]:
    """Up to ``count`` words, in lower case, that distinguish ``texts`` from ``others``, the best first.

    A word's score is ``p log(p / q)``, where p and q are the shares of ``texts`` and ``others`` that have it.
    With no others, these are the commonest words.
    """
    (here, n_here), (there, n_there) = _count_texts(texts), _count_texts(others)
    scores = {}
    for word, found in here.items():
        share = found / n_here
        # Smooth the others' share with one pseudo-text like the group's, so that it is never 0.
        ratio = share * (n_there + 1) / (there[word] + share) if n_there else _MIN_RATIO
        if ratio >= _MIN_RATIO and found >= min(2, n_here):  # One text is no evidence about a group.
            scores[word] = share * math.log(ratio)
    return sorted(scores, key=lambda word: (-scores[word], word))[:count]


def without_each_word(text: str) -> list[Variant]:
    """For each of the first ``MAX_VARIANTS`` distinct words, the text with every use of it removed.

    Scoring these beside the text shows which words matter. A text of one word gives a blank variant.
    """
    uses: dict[str, list[tuple[int, int]]] = {}
    for start, end in _word_spans(text):
        uses.setdefault(text[start:end].lower(), []).append((start, end))
    variants = []
    for spans in list(uses.values())[:MAX_VARIANTS]:
        starts, ends = zip(*spans, strict=True)
        kept = "".join(text[start:end] for start, end in zip((0, *ends), (*starts, None), strict=True))
        variants.append(Variant(text[starts[0] : ends[0]], kept.replace("  ", " ").strip()))
    return variants


def _word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each word starts and ends."""
    end = 0
    for kind, run in groupby(text[:_MAX_CHARACTERS], _kind):
        letters = "".join(run)
        start, end = end, end + len(letters)
        if kind == "unspaced":
            yield from ((first, min(first + 2, end)) for first in range(start, max(start + 1, end - 1)))
        elif kind == "spaced" and (word := letters.strip(_APOSTROPHES)):
            first = start + letters.index(word)
            yield first, first + len(word)


def _count_texts(texts: Sequence[str | None]) -> tuple[Counter[str], int]:
    """How many texts of a sample have each word, and the sample's size."""
    present = [text for text in texts if isinstance(text, str) and text]
    sample = present[:: len(present) // _MAX_TEXTS + 1]
    words = ({text[start:end].lower() for start, end in _word_spans(text)} for text in sample)
    return Counter(word for distinct in words for word in distinct), len(sample)


@cache
def _kind(character: str) -> str | None:
    # Marks count as letters: a regular expression's \w would break Hindi words at their vowels.
    if unicodedata.category(character)[0] not in "LMN" and character not in _APOSTROPHES:
        return None
    return "unspaced" if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else "spaced"
