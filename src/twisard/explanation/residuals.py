"""Rows' differences from their neighbours under a normal distribution, as columns are left out of it."""

from typing import Any

import numpy as np


class Residuals:
    """Each row leaves out its own columns.

    Parameters
    ----------
    slopes : ndarray of shape (rows, neighbours, columns)
        The differences times ``precision``.
    precision : dense or sparse matrix of shape (columns, columns)
    """

    def __init__(self, slopes: np.ndarray, precision: Any) -> None:
        self._slopes, self._precision, self._rows = slopes, precision, np.arange(len(slopes))
        self._curvature = np.tile(precision.diagonal(), (len(slopes), 1))
        self._eliminated: list[np.ndarray] = []

    def savings(self) -> np.ndarray:
        """The log-likelihood to be gained by leaving out each column: (rows, neighbours, columns)."""
        return np.square(self._slopes) / (2 * self._curvature[:, None])

    def excess(self, columns: np.ndarray) -> np.ndarray:
        """How far one column of each row is above what the others predict: (rows, neighbours)."""
        return self._slopes[self._rows, :, columns] / self._curvature[self._rows, columns][:, None]

    def leave_out(self, columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Leave out one column of each ``wanted`` row, and return the gain: (rows, neighbours).

        It is one step of Gaussian elimination on the row's precision matrix, which is never formed.
        """
        scale = (wanted / np.sqrt(self._curvature[self._rows, columns]))[:, None]
        line = self._precision[columns]
        line = line if isinstance(line, np.ndarray) else line.toarray()
        line = scale * (line - sum(done * done[self._rows, columns][:, None] for done in self._eliminated))
        slope = scale * self._slopes[self._rows, :, columns]
        self._slopes = self._slopes - slope[..., None] * line[:, None]
        self._curvature = np.maximum(self._curvature - np.square(line), 1e-6)
        self._eliminated.append(line)
        return np.square(slope) / 2
