"""Whether a column of free text tells the class, judged from its spelling so that nothing is embedded."""

from collections.abc import Sequence

import numpy as np

_MAX_ROWS = 1_000
"""The rows that are sampled. They show a gain of three points, in about a second."""
_MAX_CHARACTERS = 2_000
_MAX_COLUMNS = 200
"""The other columns that are compared, evenly spaced."""
_RIDGE = 0.3
_SHARPNESS = (4, 32)
"""How fast rows grow unlike with their distance: slowly for a noisy class, and fast for many small ones."""
_MIN_GAIN = 0.05
"""Text must name this share of the rows more. It weighs as much as all other columns, which has a cost."""
_FEW_ROWS_A_CLASS = 10
"""With fewer examples, texts of one class may share a meaning and yet too few words to show it."""


def tells_class(texts: Sequence[str], others: Sequence[np.ndarray], classes: np.ndarray) -> bool:
    """Whether more rows are named rightly with the texts than with the ``others`` columns alone.

    Those are floats with NaN for gaps, or integer codes of categories. Where there are too few rows to show
    a gain, it is enough that the other columns tell nothing.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Copies of a text would name each other.
    rows = np.array(sorted({text: row for row, text in enumerate(texts) if text.strip()}.values()), int)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_ROWS])
    numbers, sizes = np.unique(classes[rows], return_inverse=True, return_counts=True)[1:]
    if len(sizes) < 2:
        return False
    spelling = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True)
    words = spelling.fit_transform(texts[row][:_MAX_CHARACTERS] for row in rows)
    distances = _distances([column[rows] for column in others[:: len(others) // _MAX_COLUMNS + 1]])
    by_words, chance, noise = (words @ words.T).toarray(), sizes.max() / len(rows), 1 / np.sqrt(len(rows))
    kernels = [np.exp(-sharpness * distances) for sharpness in _SHARPNESS]
    accuracies = [_held_out_accuracy(kernel, numbers) for kernel in kernels]
    plain, without = kernels[np.argmax(accuracies)], max(*accuracies, chance)
    with_text = max(_held_out_accuracy(each, numbers) for each in (by_words, by_words + plain))
    if with_text - without > max(noise, _MIN_GAIN):
        return True
    return bool(without - chance <= noise and len(rows) < _FEW_ROWS_A_CLASS * len(sizes))


def _distances(columns: list[np.ndarray]) -> np.ndarray:
    """The mean distance over the columns, from 0 to 1, by the ranks of numbers and equality of categories."""
    distances = np.zeros((len(columns[0]),) * 2, np.float32)
    for column in columns:
        if column.dtype.kind == "f":
            ranks = (np.searchsorted(np.sort(column), column) / len(column)).astype(np.float32)
            distances += np.abs(ranks[:, None] - ranks)
        else:
            distances += column[:, None] != column
    return distances.astype(np.float64) / len(columns)


def _held_out_accuracy(kernel: np.ndarray, numbers: np.ndarray) -> float:
    """The share of rows that kernel ridge regression names rightly when each is left out, in closed form."""
    targets = np.eye(numbers.max() + 1)[numbers]
    inverse = np.linalg.inv(kernel + _RIDGE * np.eye(len(kernel)))
    held_out = targets - inverse @ targets / np.diag(inverse)[:, None]
    return float(np.mean(held_out.argmax(axis=1) == numbers))
