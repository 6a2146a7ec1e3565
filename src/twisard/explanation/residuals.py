"""Rows' differences from a class's rows under a normal distribution, as columns are left out of it."""

from typing import Any

import numpy as np


class Residuals:
    """Each row leaves out its own columns.

    Parameters
    ----------
    ours, theirs : ndarray of shape (rows, columns) and (members, columns)
        The rows and the class's members, times ``precision``.
    precision : dense or sparse matrix of shape (columns, columns)
    """

    def __init__(self, ours: np.ndarray, theirs: np.ndarray, precision: Any) -> None:
        self._ours, self._theirs, self._precision = ours, theirs, precision
        self._rows, self._curvature = np.arange(len(ours)), np.tile(precision.diagonal(), (len(ours), 1))
        self._eliminated: list[tuple[np.ndarray, np.ndarray]] = []

    def savings(self, near: np.ndarray) -> np.ndarray:
        """The log-likelihood that leaving out each column gains, beside the members ``near`` (rows, k)."""
        slopes = self._ours[:, None] - self._theirs[near]
        for slope, line in self._eliminated:
            slopes -= np.take_along_axis(slope, near, axis=1)[..., None] * line[:, None]
        return np.square(slopes) / (2 * self._curvature[:, None])

    def leave_out(self, columns: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leave out one column of each ``wanted`` row: a step of Gaussian elimination on its precision.

        Returns the log-likelihood gained, and how far the value is above what the other columns predict. Both
        have shape (rows, members).
        """
        line = self._precision[columns]
        line = line if isinstance(line, np.ndarray) else line.toarray()
        slope = self._ours[self._rows, columns][:, None] - self._theirs[:, columns].T
        for earlier_slope, earlier_line in self._eliminated:
            overlap = earlier_line[self._rows, columns][:, None]
            line, slope = line - overlap * earlier_line, slope - overlap * earlier_slope
        scale = (wanted / np.sqrt(self._curvature[self._rows, columns]))[:, None]
        line, slope = scale * line, scale * slope
        self._curvature = np.maximum(self._curvature - np.square(line), 1e-6)
        self._eliminated.append((slope, line))
        return np.square(slope) / 2, scale * slope
