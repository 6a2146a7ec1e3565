"""Rows with gaps and categories, as the plain vectors that a projection needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_MAX_INDICATORS = 256
"""How many categories of one column, the most frequent, get a feature."""

_OUTLIER_FACTOR = 5
"""A value is an outlier if its distance from its class's median is this many times the 99th percentile."""
_NO_CATEGORY = -1.0
"""The category code for a column that is always empty. It matches nothing, as no code is negative."""


class Features(NamedTuple):
    """The features, with one entry for each in every array. A feature is a number or a category's indicator.

    Attributes
    ----------
    column : ndarray of int64
        The column that the feature reads.
    category : ndarray of float64
        The code of the category that it indicates; NaN for a number.
    mean : ndarray of float64
        Its mean in training, which stands in for a missing value.
    scale : ndarray of float64
        Its standard deviation in training. An indicator has 1, so that a rare category weighs no more
        than a common one.
    """

    column: np.ndarray
    category: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    def of(self, block: np.ndarray) -> np.ndarray:
        """Turn (rows, columns) into (rows, features). An unseen category sets no indicator."""
        cells = block[:, self.column]
        values = np.where(np.isnan(self.category), cells, cells == self.category)
        return np.where(np.isnan(cells), self.mean, values)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Centre and scale what :meth:`of` returned."""
        return (values - self.mean) / self.scale


def learn_features(sample: np.ndarray, categorical: np.ndarray) -> Features:
    """Choose the features of a (rows, columns) sample, in which NaN is a missing value."""
    features: list[tuple[int, float, float, float]] = []
    for column, cells in enumerate(sample.T):
        present = cells[~np.isnan(cells)]
        if categorical[column] and len(present) == 0:
            features.append((column, _NO_CATEGORY, 0.0, 1.0))
        elif categorical[column]:
            codes, counts = np.unique(present, return_counts=True)
            frequent = np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]
            features += [(column, codes[index], counts[index] / len(present), 1.0) for index in frequent]
        else:
            features.append((column, np.nan, *_mean_and_scale(present)))
    return Features(*(np.array(field) for field in zip(*features, strict=True)))


def replace_outliers(values: np.ndarray, y: np.ndarray, numeric: np.ndarray | bool = True) -> np.ndarray:
    """Replace each outlier in the ``numeric`` columns by its class's median.

    Means and variances follow a single mistyped value, and every cell would then hold every class.
    """
    medians = pd.DataFrame(values).groupby(y).transform("median").to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        distance = np.nan_to_num(np.abs(values - medians))
        usual = np.quantile(distance, 0.99, axis=0, method="lower")
        return np.where(numeric & (usual > 0) & (distance > _OUTLIER_FACTOR * usual), medians, values)


def _mean_and_scale(values: np.ndarray) -> tuple[float, float]:
    if len(values) == 0 or values.min() == values.max():
        return (float(values[0]) if len(values) else 0.0), 1.0
    # In units of the largest value, squares neither overflow nor vanish.
    unit = np.abs(values).max()
    return float((values / unit).mean() * unit), float(max((values / unit).std() * unit, 1e-300))
