"""The space in which rows are compared when there is no model: its scales come from the rows themselves."""

import numpy as np

from twisard.encoding.encoder import scaled_channels
from twisard.model.planning.columns import to_points
from twisard.model.planning.default import fit_columns
from twisard.model.recipe import Recipe
from twisard.table.schema import Schema

_FEW_VALUES = 12
"""A numeric column with at most this many values, in fairly even steps, is treated like a category."""
_EVEN_STEPS = 4
"""Steps are fairly even if the longest is at most this many times the shortest. A longer one is a real gap."""
_RIDGE = 0.1
"""The share of its variance that is added to each column before it is used to predict another."""
_MOST_CHANNELS = 2000
"""In a wider table no single column can part the rows, and predicting each would take long."""
_PLAIN_WEIGHT = 0.5
"""Beside a text or photo, whose variance is made 1, the plain columns together have at most this variance."""


class OwnSpace:
    """Scales for each column, fitted to a sample of distinct rows in order of hash.

    Any column of a few values parts the rows into as many heaps, though it may mean nothing. So such a column
    is replaced by its prediction from the other columns, and only what it shares with them can make a group.
    """

    def __init__(self, schema: Schema, sample: np.ndarray) -> None:
        sample, self._schema = sample.astype(np.float64), schema
        self._channels, self._scaler = fit_columns(sample, np.zeros(len(sample), np.int64), schema, Recipe())
        self._plain = self._channels.columns < len(schema.plain)
        # Embeddings keep their own geometry, so all the numbers of a vector share one scale.
        self._vectors = []
        for span in map(schema.span, schema.vectorizers):
            if len(vectors := sample[~np.isnan(sample[:, span.start]), span]):
                self._vectors.append((span, vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).sum()) or 1.0))
        self._weight, self._mixing = 1.0, None
        points, n_plain = self.locate(sample).astype(np.float64), int(self._plain.sum())
        if self._vectors and (variance := points[:, :n_plain].var(axis=0).sum()) > _PLAIN_WEIGHT:
            self._weight = np.sqrt(_PLAIN_WEIGHT / variance)
        columns = self._channels.columns[self._plain]
        if points.shape[1] <= _MOST_CHANNELS:
            coarse = [
                np.flatnonzero(columns == column)
                for column, is_category in enumerate(schema.categorical[: len(schema.plain)])
                if is_category or _has_few_values(sample[:, column])
            ]
            self._mixing = _predicting(points, coarse) if coarse else None

    def locate(self, block: np.ndarray) -> np.ndarray:
        """Rows as points of shape (rows, features)."""
        parts = [np.nan_to_num((block[:, span] - mean) / radius) for span, mean, radius in self._vectors]
        if self._schema.plain or not parts:
            points = to_points(scaled_channels(block, self._channels, self._scaler), self._channels.shares)
            parts.insert(0, points[:, self._plain] * self._weight)
        points = np.hstack(parts)
        return (points if self._mixing is None else points @ self._mixing).astype(np.float32)

    def scale(self, block: np.ndarray) -> np.ndarray:
        """The numeric columns of a block, imputed and scaled so that the sample's range is 0 to 1."""
        scaled = scaled_channels(block, self._channels, self._scaler)
        return scaled[:, : self._channels.n_numeric].astype(np.float64)


def _has_few_values(values: np.ndarray) -> bool:
    steps = np.diff(np.unique(values[~np.isnan(values)]) / 2)
    return 0 < len(steps) < min(_FEW_VALUES, len(values) / 3) and steps.max() / _EVEN_STEPS <= steps.min()


def _predicting(points: np.ndarray, coarse: list[np.ndarray]) -> np.ndarray:
    """The matrix that replaces each set of features in ``coarse`` by its ridge regression on all the others.

    A set that is predicted no better than by chance becomes 0.
    """
    centred, mixing = points - points.mean(axis=0), np.eye(points.shape[1])
    scatter = centred.T @ centred
    ridge = _RIDGE * np.diag(scatter) + 1e-9 * np.trace(scatter) + 1e-30
    precision = np.linalg.inv(scatter + np.diag(ridge))
    freedom = 1 - ridge * np.diag(precision)
    for own in coarse:
        to_residuals = precision[:, own] @ np.linalg.inv(precision[np.ix_(own, own)])
        explained = 1 - np.square(centred @ to_residuals).sum() / (np.diag(scatter)[own].sum() + 1e-30)
        # A regression with this many degrees of freedom explains about as many rows' worth by chance.
        used = max(freedom.sum() - freedom[own].sum(), 1)
        chance = min((used + 4 * np.sqrt(2 * used)) / len(points), 0.5)
        mixing[:, own] = (mixing[:, own] - to_residuals) * (explained > chance)
    return mixing
