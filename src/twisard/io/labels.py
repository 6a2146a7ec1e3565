"""Read class labels and group names from a file, and catch inconsistent spellings of a label."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from twisard.io.formulas import unguard
from twisard.io.parts import Chunk, as_text
from twisard.limits import MAX_CLASSES, check_limit
from twisard.parameters import option_name
from twisard.table.cells import CellError, cell_text
from twisard.table.names import fold, list_names

_INVISIBLE_EDGES = re.compile(r"^[\s\0\ufeff\u200b]+|[\s\0\ufeff\u200b]+$")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
"""Letters and symbols that are drawn as nothing: the Hangul fillers, and the blank of Braille."""
_NEARLY_THE_SAME = 0.8
"""A name is questioned if this share of it matches another. Swapping two of six letters leaves 0.83."""


def distinct_texts(chunk: Chunk, position: int) -> tuple[list[str], np.ndarray]:
    """A column's distinct cells without surrounding spaces, and which of them each row holds."""
    chunk.check_usable(position)
    coded = unguard(as_text(chunk.column(position))).dictionary_encode()
    texts = [
        unicodedata.normalize("NFC", _INVISIBLE_EDGES.sub("", text)) for text in coded.dictionary.to_pylist()
    ]
    return texts, coded.indices.to_numpy()


def read_texts(chunk: Chunk, position: int, what: str) -> np.ndarray:
    """A column of names as an object array. An empty cell is an error that says ``what`` is missing."""
    texts, indices = _filled_texts(chunk, position, what)
    return np.array(texts, dtype=object)[indices]


class Labels:
    """Reads labels, and raises an error for one that is probably another spelling of an earlier one.

    Parameters
    ----------
    classes : iterable
        The classes of the model that the labels are for, if there is one already.
    unknown : str or int
        That model's answer for a rejected row. Unless ``exact`` is set, it matches in any letter case.
    exact : bool
        Whether labels that differ only by case, inner spaces or a final full stop are different classes.
    """

    def __init__(self, classes: Iterable[Any] = (), unknown: Any = "unknown", exact: bool = False) -> None:
        classes = [label.item() if isinstance(label, np.generic) else label for label in classes]
        self._exact, self._unknown = exact, unknown
        self._numeric = bool(classes) and not isinstance(classes[0], str)
        self._labels = {cell_text(label): label for label in [*classes, unknown]}
        self._spellings = {_loose_spelling(text): text for text in self._labels}

    def read(self, chunk: Chunk, position: int, may_be_empty: bool = False) -> np.ndarray:
        """The label of each row. If it ``may_be_empty``, as in a log, such a row has None."""
        texts, indices = (
            distinct_texts(chunk, position) if may_be_empty else _filled_texts(chunk, position, "label")
        )
        labels = []
        for index, text in enumerate(texts):
            try:
                labels.append(self.resolve(text) if text else None)
            except ValueError as error:
                row = int((indices == index).argmax())
                raise chunk.explain(CellError(chunk.cells.column_names[position], row, str(error))) from None
        return self.as_array(labels)[indices]

    def as_array(self, labels: list[Any]) -> np.ndarray:
        """Resolved labels in the dtype that the model takes."""
        return np.array(labels, dtype=None if self._numeric else object)

    def resolve(self, text: str) -> Any:
        """The label that ``text`` stands for."""
        if text in self._labels:
            return self._labels[text]
        earlier = self._spellings.get(_loose_spelling(text))
        if earlier is not None and (
            self._numeric or (self._labels[earlier] == self._unknown and not self._exact)
        ):
            return self._labels[earlier]
        if self._numeric and not re.fullmatch(r"-?\d{1,18}(\.0+)?", text):
            raise ValueError(f"the model's classes are whole numbers, and {text!r} is not one")
        if earlier is not None and not self._exact:
            option = option_name("exact_labels=True", "--exact-labels")
            raise ValueError(
                f"the labels {text!r} and {earlier!r} differ only by case, spaces or punctuation; "
                f"spell them alike, or pass {option} to keep them apart"
            )
        check_limit("the number of classes", len(self._labels), MAX_CLASSES)
        self._spellings.setdefault(_loose_spelling(text), text)
        self._labels[text] = int(text.split(".")[0]) if self._numeric else text
        return self._labels[text]


def find_class(text: str, classes: Sequence[Any]) -> Any:
    """The class that the user means by ``text``: the exact match, or else the only near match."""
    for spelling in (str, _loose_spelling):
        matches = [label for label in classes if spelling(cell_text(label)) == spelling(text)]
        if len(matches) == 1:
            return matches[0]
    if not classes:
        raise ValueError("the model has no classes")
    nearest = difflib.get_close_matches(text, list(map(cell_text, classes)), n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"its classes are {list_names(classes)}"
    raise ValueError(f"the model has no class {text!r}; {hint}")


def check_class_name(name: str) -> str:
    """A typed name without its edges. Raises a ValueError unless it shows something, on one line."""
    name = unicodedata.normalize("NFC", _INVISIBLE_EDGES.sub("", name))
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
        raise ValueError("give the class a name, on one line")
    if all(_is_invisible(character) or unicodedata.category(character)[0] in "MZ" for character in name):
        raise ValueError("give the class a name" + ": this one has only invisible characters" * bool(name))
    return name


def read_new_name(text: str, old: Any, classes: Sequence[Any], unknown: Any, exact: bool = False) -> Any:
    """The label that a typed name for the class ``old`` stands for. It may differ from that by case alone."""
    others = [label for label in classes if label != old or not isinstance(label, str)]
    name = Labels(others, unknown, exact).resolve(check_class_name(text))
    if name == old:
        raise ValueError(f"the class is called {old!r} already")
    if name == unknown:
        raise ValueError(f"{text!r} is the model's answer for rejected rows, so no class can have that name")
    return name


def doubts_about_name(label: Any, classes: Sequence[Any]) -> dict[str, Any]:
    """The classes that a new label is nearly the same as, and whether it has characters that don't show."""
    if not isinstance(label, str):
        return {"alike": [], "has_invisible": False}

    def skeleton(text: str) -> str:
        return "".join(
            each
            for each in unicodedata.normalize("NFKD", fold(text))
            if each.isalnum() and not _is_invisible(each)
        )

    def is_near(first: str, second: str) -> bool:
        has_one_other = len(first) == len(second) > 2 and sum(map(str.__ne__, first, second)) == 1
        return has_one_other or difflib.SequenceMatcher(None, first, second).ratio() >= _NEARLY_THE_SAME

    alike = [each for each in classes if is_near(skeleton(label) or label, skeleton(each) or each)]
    return {"alike": alike, "has_invisible": any(map(_is_invisible, label))}


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or character in _BLANK_LETTERS


def _loose_spelling(text: str) -> str:
    return re.sub(r"(?<=\d)\.0$|(?<=\w)\.$| ", "", fold(unicodedata.normalize("NFKC", text)))


def _filled_texts(chunk: Chunk, position: int, what: str) -> tuple[list[str], np.ndarray]:
    texts, indices = distinct_texts(chunk, position)
    if "" in texts:
        row = int((indices == texts.index("")).argmax())
        problem = f"the {what} is empty; fill it in or remove the row"
        raise chunk.explain(CellError(chunk.cells.column_names[position], row, problem))
    return texts, indices
