"""Ranking a row's columns by how much each contributes to making the row unfamiliar.

A class is modelled as a kernel density around its cluster centres, with a kernel shaped like the differences
between neighbouring centres. A column's score is the log-likelihood that the row gains when that column is
left out. A value can therefore score highly although it is common in the class, if it does not fit the rest
of the row. The column that gains most stays out while the next is chosen, so that columns which merely
correlate with it do not score highly too.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import diags_array
from scipy.special import softmax

from twisard.explanation.known_rows import KnownRows, members_of, nearest_rows
from twisard.explanation.summaries import RARE, to_symbols
from twisard.model.planning.columns import winsorize
from twisard.native.threads import spans

_NEIGHBOURS = 32
"""A row's density is summed over this many of its nearest centres, which bounds the work for each column."""
_PARTNERS = 5
"""Each centre is compared with this many of its nearest neighbours to estimate the kernel."""
_MOST_PAIRED = 1000
"""The most centres that are compared with their neighbours."""
_WIDEST = 1024
"""With more numeric columns than this, the covariance is diagonal, which avoids inverting a large matrix."""
_MOST_GAPS = 32
"""The most missing values that are left out of a row's likelihood. Each costs one step of elimination."""
_BANDWIDTH = 3.0
"""The kernel's covariance is this multiple of the covariance of the differences between neighbours."""
_FEW_CENTRES = 5
"""The variance that is added to the kernel is halved at this many centres, as more show the spread better."""
_LEAST_VARIANCE = 1e-5
"""Added to every variance, so that a constant column has a finite precision."""
_TOO_EMPTY = 1000.0
"""The score of each gap in a row that is rejected for having too many."""


class RankedColumns(NamedTuple):
    """The highest-ranked columns of each row, and their scores. Each field has shape (rows, ranks)."""

    columns: np.ndarray
    scores: np.ndarray
    expected: np.ndarray
    """The value that would suit the rest of the row best, or NaN for a category or a withheld class."""


class ColumnRanker:
    """Ranks the columns of rows against the density of their nearest class."""

    def __init__(self, known: KnownRows) -> None:
        self._known, channels, summaries = known, known.channels, known.summaries
        # Embeddings, which come last, are left out, because no single dimension of one has a meaning.
        plain = slice(channels.n_numeric - sum(channels.widths))
        self._numeric, self._noise = np.flatnonzero(~channels.categorical)[plain], summaries.noise[plain]
        self._symbolic = np.concatenate([np.flatnonzero(channels.categorical), channels.flagged])
        self._centres, self._symbols = (
            summaries.centres[:, plain].astype(np.float64),
            summaries.centre_symbols,
        )
        # The centres are winsorized, so that one outlier does not inflate the differences between neighbours.
        self._winsorized = winsorize(self._centres)
        self._overall = _NeighbourDifferences.among(self._winsorized, self._symbols)

    def rank(self, block: np.ndarray, nearest: np.ndarray, count: int) -> RankedColumns:
        """Find the ``count`` least familiar columns of each row, against its ``nearest`` class."""
        shape = len(block), count
        result = RankedColumns(np.empty(shape, np.int64), np.empty(shape), np.empty(shape))
        block = block.astype(np.float64)
        for class_number in np.unique(nearest):
            members, rows = (
                members_of(self._known.summaries.centre_classes, class_number),
                np.flatnonzero(nearest == class_number),
            )
            precision, mismatches = self._kernel(members)
            weighted = self._centres[members] @ precision
            largest = max(2**21 // max(_NEIGHBOURS * block.shape[1], 8 * len(members)), 1)
            for start, stop in spans(len(rows), largest):
                part = self._rank_in_class(
                    block[rows[start:stop]], class_number, members, precision, weighted, mismatches, count
                )
                for whole, values in zip(result, part, strict=True):
                    whole[rows[start:stop]] = values
        result.expected[self._known.summaries.withheld[nearest]] = np.nan
        return result

    def _kernel(self, members: np.ndarray) -> tuple[Any, np.ndarray]:
        """Estimate a class's precision matrix and mismatch rates, shrunk towards those of all classes."""
        own, overall = (
            _NeighbourDifferences.among(self._winsorized[members], self._symbols[members]),
            self._overall,
        )
        share = 0.85 * own.n_rows / (own.n_rows + 20 + len(self._numeric))
        covariance = _BANDWIDTH * (share * own.covariance + (1 - share) * overall.covariance)
        mismatches = share * own.mismatches + (1 - share) * overall.mismatches
        # A few centres show little of how rows vary, so the variance of rows about their centres is added.
        noise = _BANDWIDTH * self._noise * _FEW_CENTRES / (_FEW_CENTRES + overall.n_rows)
        covariance = covariance + (noise if covariance.ndim == 1 else np.diag(noise))
        if covariance.ndim == 1:
            return diags_array(1 / (covariance + _LEAST_VARIANCE), format="csr"), mismatches
        ridge = (0.05 + len(covariance) / (2 + 2 * overall.n_rows)) * covariance.diagonal() + _LEAST_VARIANCE
        return np.linalg.inv(covariance + np.diag(ridge)), mismatches

    def _symbol_costs(
        self, symbols: np.ndarray, class_number: int, mismatches: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each symbol's negative log-likelihood at a centre that shares it, and at one that doesn't."""
        shares = np.empty(symbols.shape)
        for index, column in enumerate(symbols.T):
            values, counts = self._known.summaries.tally(class_number, index)
            # This is the Good-Turing estimate: new values are about as common as those that were hardly seen.
            unseen = 0.5 + counts[(counts == 1) | (values == RARE)].sum()
            at = np.searchsorted(values, column)
            seen = np.where(np.append(values, np.nan)[at] == column, np.append(counts, 0)[at], unseen)
            shares[:, index] = seen / (counts.sum() + 1)
        by_chance = mismatches * shares
        present = ~np.isnan(symbols)
        return -np.log(1 - mismatches + by_chance) * present, -np.log(by_chance) * present

    def _rank_in_class(
        self,
        block: np.ndarray,
        class_number: int,
        members: np.ndarray,
        precision: Any,
        weighted: np.ndarray,
        mismatches: np.ndarray,
        count: int,
    ) -> RankedColumns:
        """Choose columns greedily for rows of one class. ``weighted`` is its centres times ``precision``."""
        known, rows, numeric = self._known, np.arange(len(block)), self._numeric
        numbers, theirs = known.scale(block)[:, : len(numeric)], self._centres[members]
        symbols, their_symbols = to_symbols(block, known.channels), self._symbols[members]
        same, different = self._symbol_costs(symbols, class_number, mismatches)

        def symbol_cost(index: int) -> np.ndarray:
            return np.where(
                symbols[:, [index]] == their_symbols[:, index], same[:, [index]], different[:, [index]]
            )

        # ``costs`` holds the negative log-likelihood of each row under the kernel of each centre.
        weighted_rows = numbers @ precision
        costs = (
            (weighted_rows * numbers).sum(1)[:, None] + (weighted * theirs).sum(1)
        ) / 2 - weighted_rows @ theirs.T
        costs += sum(map(symbol_cost, range(len(self._symbolic))))
        residuals, gaps = Residuals(weighted_rows, weighted, precision), np.isnan(block)
        # Imputed values are left out first, so that they neither get a score nor affect other columns'.
        waiting = gaps[:, numeric]
        for _ in range(min(waiting.sum(axis=1).max(), _MOST_GAPS)):
            channel = waiting.argmax(axis=1)
            costs -= residuals.leave_out(channel, waiting[rows, channel])[0]
            waiting[rows, channel] = False

        too_empty = gaps & known.channels.too_empty(block)[:, None]
        taken, ranks = np.zeros(block.shape, bool), []
        taken[:, block.shape[1] - sum(known.channels.widths) :] = True
        for _ in range(count):
            near = np.argpartition(costs, min(_NEIGHBOURS, len(members)) - 1, axis=1)[:, :_NEIGHBOURS]
            near_costs = np.take_along_axis(costs, near, axis=1)
            savings = np.zeros((*near.shape, block.shape[1]))
            savings[..., numeric] = residuals.savings(near) * ~gaps[:, None, numeric]
            for index, column in enumerate(self._symbolic):
                matches = symbols[:, [index]] == their_symbols[near, index]
                savings[..., column] += np.where(matches, same[:, [index]], different[:, [index]])
            gains = _log_sum_exp(savings - near_costs[..., None]) - _log_sum_exp(-near_costs)[:, None]
            gains[too_empty] = _TOO_EMPTY
            chosen = np.where(taken, -1, gains).argmax(axis=1)
            taken[rows, chosen] = True

            for index in np.flatnonzero(np.isin(self._symbolic, chosen)).tolist():
                costs -= symbol_cost(index) * (chosen == self._symbolic[index])[:, None]
            is_number = ~known.channels.categorical[chosen] & ~gaps[rows, chosen]
            expected = np.full(len(block), np.nan)
            if is_number.any():
                channel = np.minimum(np.searchsorted(numeric, chosen), len(numeric) - 1)
                gained, excess = residuals.leave_out(channel, is_number)
                costs -= gained
                best = numbers[rows, channel] - (softmax(-costs, axis=1) * excess).sum(axis=1)
                best = np.clip(best, theirs.min(axis=0)[channel], theirs.max(axis=0)[channel])
                expected[is_number] = known.unscale(best, channel)[is_number]
            ranks.append((chosen, gains[rows, chosen], expected))
        return RankedColumns(*(np.column_stack(field) for field in zip(*ranks, strict=True)))


class _NeighbourDifferences(NamedTuple):
    """How rows differ from their nearest neighbours."""

    n_rows: int
    covariance: np.ndarray
    """The covariance of the numeric differences: a matrix, or only its diagonal for a wide table."""
    mismatches: np.ndarray
    """How often each symbol differs."""

    @classmethod
    def among(cls, numbers: np.ndarray, symbols: np.ndarray) -> "_NeighbourDifferences":
        n_rows, count = min(len(numbers), _MOST_PAIRED), min(_PARTNERS, len(numbers) - 1)
        width = numbers.shape[1]
        covariance = np.zeros((width, width) if width <= _WIDEST else width)
        mismatches = np.zeros(symbols.shape[1])
        if count:
            # Without numbers to go by, any rows will do as partners.
            points = numbers if width else np.arange(len(numbers), dtype=float)[:, None]
            for partners in nearest_rows(points[:n_rows], points, count + 1)[1].T[1:]:
                steps = numbers[:n_rows] - numbers[partners]
                covariance += steps.T @ steps if width <= _WIDEST else np.square(steps).sum(axis=0)
                mismatches += (symbols[:n_rows] != symbols[partners]).sum(axis=0)
        pairs = max(n_rows * count, 1)
        return cls(n_rows - 1, covariance / pairs, (mismatches + 1) / (pairs + 1))


class Residuals:
    """The Gaussian residuals between rows and a class's centres, as each row leaves out columns of its own.

    Parameters
    ----------
    ours, theirs : ndarray of shape (rows, columns) and (members, columns)
        The rows and the class's centres (its members), each multiplied by ``precision``.
    precision : dense or sparse matrix of shape (columns, columns)
        The inverse of the kernel's covariance.
    """

    def __init__(self, ours: np.ndarray, theirs: np.ndarray, precision: Any) -> None:
        self._ours, self._theirs, self._precision = ours, theirs, precision
        self._rows, self._curvature = np.arange(len(ours)), np.tile(precision.diagonal(), (len(ours), 1))
        self._eliminated: list[tuple[np.ndarray, np.ndarray]] = []

    def savings(self, near: np.ndarray) -> np.ndarray:
        """Compute the log-likelihood gain of leaving out each column, for the centres ``near`` (rows, k)."""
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


def _log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Compute log-sum-exp over the second axis, which holds the neighbours."""
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1))
