"""Texts to token numbers, and whether the vocabulary can do them justice."""

import unicodedata
from collections import Counter
from functools import cached_property
from typing import Any

from twisard.embedding.files import ModelFiles
from twisard.embedding.notes import Flaw
from twisard.embedding.text.settings import Settings

CHARACTERS_PER_TOKEN = 32
"""Texts are cut to so many before tokenizing, to bound its time. Prose has about 5."""
MAX_LOST_SHARE = 0.5
"""A text that loses more of its letters to the vocabulary is unreadable."""
# A WordPiece vocabulary lists single letters of scripts that its model never learned, so that Russian is
# spelt out and not unknown, yet all of it gets much the same vector. A script that the model did learn has
# many longer pieces or, like Chinese, thousands of characters.
FEWEST_PIECES = 100
FEWEST_CHARACTERS = 1000


class Tokenizer:
    """A model's tokenizer, without padding."""

    def __init__(self, files: ModelFiles, settings: Settings) -> None:
        import tokenizers

        self._settings = settings
        self._tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(settings.max_tokens)
        self._is_wordpiece = isinstance(self._tokenizer.model, tokenizers.models.WordPiece)
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}

    def read(self, text: str) -> tuple[list[int], Flaw]:
        """The numbers of the text's tokens, up to the model's length."""
        prefix, head = self._settings.prefix, text[: self._settings.max_tokens * CHARACTERS_PER_TOKEN]
        given = (prefix + head).lower() if self._settings.lower_case else prefix + head
        encoding = self._tokenizer.encode(given)
        numbers = encoding.ids
        is_plain = head.isascii() and head.isprintable() and self._unknown.isdisjoint(numbers)
        if not is_plain and self._is_unreadable(given, len(prefix), encoding):
            return numbers, Flaw.UNREADABLE
        return numbers, Flaw.CUT if encoding.overflowing or len(head) < len(text) else Flaw.NONE

    def _is_unreadable(self, text: str, first: int, encoding: Any) -> bool:
        """Whether most letters are lost or, in a text without letters, any symbol."""
        was_read: dict[int, bool] = {}
        for number, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            was_read.update(dict.fromkeys(range(max(start, first), end), number not in self._unknown))
        if letters := [place for place in was_read if text[place].isalpha()]:
            lost = sum(not (was_read[place] and self._knows_script(text[place])) for place in letters)
            return lost > MAX_LOST_SHARE * len(letters)
        return not was_read or not all(was_read.values())

    def _knows_script(self, letter: str) -> bool:
        return letter.isascii() or not self._is_wordpiece or _script(letter) in self._scripts

    @cached_property
    def _scripts(self) -> set[str]:
        pieces = {token.removeprefix("##") for token in self._tokenizer.get_vocab()} - {""}
        counts = Counter((_script(piece[0]), len(piece) > 1) for piece in pieces)
        return {
            script
            for (script, is_long), count in counts.items()
            if count >= (FEWEST_PIECES if is_long else FEWEST_CHARACTERS)
        }


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]
