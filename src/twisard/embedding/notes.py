"""What users are told about texts that could not be embedded as they are."""

from collections import Counter
from enum import IntEnum

from twisard.parameters import spelled

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class TextCutWarning(UserWarning):
    """Some texts were longer than the embedder reads."""


class UnreadableTextWarning(UserWarning):
    """Some texts were in a script that the embedder cannot read."""


class Flaw(IntEnum):
    """What became of a text."""

    NONE = 0
    CUT = 1
    UNREADABLE = 2


def describe(counts: Counter[int]) -> list[UserWarning]:
    """A warning for each flaw that some texts have."""

    def texts(flaw: Flaw) -> str:
        return "1 text was" if counts[flaw] == 1 else f"{counts[flaw]:,} texts were"

    found: list[UserWarning] = []
    if counts[Flaw.CUT]:
        found.append(TextCutWarning(f"{texts(Flaw.CUT)} cut to the length that the embedder reads"))
    if counts[Flaw.UNREADABLE]:
        found.append(
            UnreadableTextWarning(
                f"{texts(Flaw.UNREADABLE)} in a script or symbols that the embedder cannot read, and so "
                f"like no other text. For other languages, fit with {spelled('embedder')} {MULTILINGUAL}"
            )
        )
    return found
