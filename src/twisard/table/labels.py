"""Users' labels and groups: checking them, numbering them, and finding a label for "unknown"."""

import datetime
import numbers
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from twisard.limits import MAX_CLASSES, check_limit
from twisard.table.cells import category_code, cell_text

UNKNOWN = "unknown"

_ONE_LABEL = "each row takes one label. Choose its main one, or fit a model for each label"
_WRITTEN_LIST = re.compile(r"""[\[({](['"]).*\1, ?(['"]).*\2[])}]""")
"""Several labels in one cell, as a list is written to a CSV file by pandas or as JSON."""
_MAX_LABELS_CHECKED = 10_000


@dataclass(frozen=True)
class ClosedLabels:
    """Labels for a model that never rejects: each one is a class."""

    def number(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes, and each row's class number."""
        return number_labels(check_labels(y, n_rows))

    def answers(self, classes: np.ndarray) -> np.ndarray:
        """The answer for each class number. A model that can reject adds its answer for "unknown" last."""
        return classes

    def check_not_unknown_label(
        self, known: np.ndarray, new: np.ndarray, negative_classes: frozenset[float]
    ) -> None:
        """Refuse a ``new`` class that is the answer for "unknown" of a model with the ``known`` classes.

        Labels in ``negative_classes`` are allowed. A model that never rejects has nothing to refuse.
        """


class OpenLabels(NamedTuple):
    """Labels for a model that can reject: one label means "unknown". The methods are as in `ClosedLabels`."""

    unknown_label: Any

    def number(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        return number_labels(check_labels(y, n_rows), non_targeted_label(self.unknown_label))

    def answers(self, classes: np.ndarray) -> np.ndarray:
        return with_unknown(classes, choose_unknown(classes, self.unknown_label))

    def check_not_unknown_label(
        self, known: np.ndarray, new: np.ndarray, negative_classes: frozenset[float]
    ) -> None:
        answer = choose_unknown(known, self.unknown_label)
        if answer in negative_labels(new) - negative_classes:
            raise ValueError(
                f"some rows are labelled {answer}, which is this model's answer for unknown rows. Leave them "
                f"out, or set unknown_label={answer} to take them as examples of what to reject, or pass "
                f"classes=[{answer}] to partial_fit to make them a class"
            )


class NoLabels(ClosedLabels):
    """All rows are one class, and the answers are those of scikit-learn's outlier detectors."""

    def number(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        return np.array(["normal"]), np.zeros(n_rows, np.int64)

    def answers(self, classes: np.ndarray) -> np.ndarray:
        return np.array([1, -1])


def check_labels(y: Any, n_rows: int) -> np.ndarray:
    """``y`` as an array with one label for each row."""
    if y is None:
        raise ValueError("this model requires y to be passed, but the target y is None")
    _refuse_lists(y)
    labels = one_each([y] if isinstance(y, str) else y, n_rows, "y")
    if labels.dtype.kind == "f":
        _check_whole(labels)
    elif labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8")
    elif labels.dtype.kind not in "biuUOT":
        raise ValueError(f"Unknown label type: labels must be text or whole numbers, got {labels.dtype}")
    return labels


def refuse_written_lists(y: Any) -> None:
    """Refuse labels such as "['a', 'b']" for a new model, which would make a class of each combination."""
    if len(getattr(y, "shape", ())) == 1 or isinstance(y, list | tuple):
        for row, label in enumerate(islice(y, _MAX_LABELS_CHECKED)):
            if isinstance(label, str) and _WRITTEN_LIST.fullmatch(label):
                raise ValueError(f"row {row} has the list of labels {label}, but {_ONE_LABEL}")


def number_labels(labels: np.ndarray, non_targeted: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index in them. Rows labelled ``non_targeted`` come last."""
    if labels.dtype.kind in "iu" and len(labels) and 0 <= labels.min() <= labels.max() <= 2 * len(labels):
        indices = labels.astype(np.int64, copy=False)  # Small numbers need no sorting.
        present = np.bincount(indices) > 0
        found, indices = np.flatnonzero(present).tolist(), (np.cumsum(present) - 1)[indices]
    elif labels.dtype.kind in "biuf":
        distinct = np.unique(labels)
        check_limit("the number of classes", len(distinct) - 1, MAX_CLASSES)
        indices = np.searchsorted(distinct, labels)
        found = distinct.tolist()
    else:  # A dictionary is many times quicker than sorting text, and takes a mixture of types.
        values = labels.tolist()
        try:
            found = list(dict.fromkeys(values))
        except TypeError as error:
            raise ValueError(f"Unknown label type: labels must be text or whole numbers ({error})") from None
        index_of = {label: index for index, label in enumerate(found)}
        indices = np.fromiter(map(index_of.__getitem__, values), np.int64, len(values))
    for index, label in enumerate(found):
        if not isinstance(label, str | numbers.Real | np.bool_) or label != label:
            raise ValueError(f"Unknown label type: row {(indices == index).argmax()} has the label {label!r}")
    targeted = [label for label in found if non_targeted is None or label != non_targeted]
    check_limit("the number of classes", len(targeted), MAX_CLASSES)
    classes = _as_classes(targeted, labels.dtype)
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    return classes, np.array([number_of.get(label, len(classes)) for label in found], np.int64)[indices]


def negative_labels(classes: Any) -> frozenset[float]:
    """The negative numbers among ``classes``, if given. They could be taken for the answer "unknown"."""
    labels = np.ravel(() if classes is None else classes)
    return frozenset(() if are_text(labels) else labels[labels < 0].tolist())


def non_targeted_label(unknown_label: Any) -> Any:
    """The label that marks a training row as belonging to no class of interest."""
    if not isinstance(unknown_label, (str, numbers.Real)) or unknown_label != unknown_label:
        raise ValueError(f"unknown_label must be 'auto', text or a number, got {unknown_label!r}")
    return UNKNOWN if unknown_label == "auto" else unknown_label


def choose_unknown(classes: np.ndarray, unknown_label: Any) -> Any:
    """The answer for a rejected row: for "auto", "unknown" among text, else the first free of -1, -2, ..."""
    given = non_targeted_label(unknown_label)
    if unknown_label != "auto" or are_text(classes):
        return given
    taken = set(classes.tolist())
    return next(number for number in range(-1, -len(taken) - 2, -1) if number not in taken)


def with_unknown(classes: np.ndarray, unknown: Any) -> np.ndarray:
    """The classes followed by ``unknown``, in a dtype that keeps each as it is."""
    values = [*classes.tolist(), unknown]
    if classes.dtype == object or are_text(classes) != isinstance(unknown, str):
        return np.array(values, dtype=object)
    widened = np.array(values)
    return widened if widened.tolist() == values else np.array(values, dtype=object)


def hash_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """A uint64 for each row's group that is the same in every batch and on every machine."""
    if groups is None:
        return None
    values = one_each(groups, n_rows, "groups").tolist()
    hashes = dict.fromkeys(values, 0)
    for value in hashes:
        if (
            not isinstance(value, str | bytes | numbers.Real) and not hasattr(value, "isoformat")
        ) or value != value:
            raise ValueError(f"every row needs a group, but one has {value!r}")
        hashes[value] = category_code(
            str(value) if isinstance(value, datetime.timedelta) else cell_text(value)
        )
    return np.fromiter(map(hashes.__getitem__, values), np.uint64, n_rows)


def are_text(classes: np.ndarray) -> bool:
    """Whether the classes are text, and not numbers."""
    return classes.dtype.kind in "UT" or (len(classes) > 0 and isinstance(classes[0], str))


def _refuse_lists(y: Any) -> None:
    """Refuse several labels for a row, as lists or as a matrix. A column of single labels may pass."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(f"y should be a 1d array, but has {shape[1]:,} columns: {_ONE_LABEL}")
    if isinstance(y, list | tuple) or (
        len(shape) == 1 and str(y.dtype).lower().startswith(("object", "list"))
    ):
        nested = {kind for kind in set(map(type, y)) if hasattr(kind, "__len__")} - {str, np.str_, bytes}
        for row, labels in enumerate(y if nested else ()):
            if type(labels) in nested and not isinstance(labels, str | bytes) and len(labels) != 1:
                raise ValueError(f"Unknown label type: row {row} has the labels {labels!r}, but {_ONE_LABEL}")


def one_each(values: Any, n_rows: int, name: str) -> np.ndarray:
    """Convert ``values`` to a one-dimensional array, and check that it has one entry for each row."""
    array = np.asarray(values)
    if (
        array.dtype.kind == "U"
        and isinstance(values, list | tuple)
        and set(map(type, values)) - {str, np.str_}
    ):
        array = np.asarray(values, dtype=object)  # NumPy has turned numbers and NaN into text.
    if array.ndim != 1:
        from sklearn.utils import column_or_1d

        array = column_or_1d(array, warn=True)
    if len(array) != n_rows:
        raise ValueError(f"inconsistent numbers of samples: X has {n_rows} rows and {name} has {len(array)}")
    return array


def _check_whole(labels: np.ndarray) -> None:
    if not np.isfinite(labels).all():
        raise ValueError(f"Input y contains NaN or infinity: row {np.isfinite(labels).argmin()} has no label")
    if (fractional := labels != np.floor(labels)).any():
        raise ValueError(
            f"Unknown label type: continuous. "
            f"Labels must be text or whole numbers, got {labels[fractional][0]}"
        )


def _as_classes(labels: list[Any], dtype: np.dtype) -> np.ndarray:
    texts = [isinstance(label, str) for label in labels]
    if any(texts) and not all(texts):
        raise ValueError(
            "labels must be all text or all numbers, got "
            f"{labels[texts.index(True)]!r} and {labels[texts.index(False)]!r}"
        )
    classes = np.array(sorted(labels), dtype=None if dtype.kind == "O" and not all(texts) else dtype)
    if classes.dtype.kind == "f":
        _check_whole(classes)
    return classes.astype(str) if classes.dtype.kind == "U" and not labels else classes
