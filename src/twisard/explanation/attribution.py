"""Ranking a row's columns by how much each contributes to making the row unfamiliar.

A class is modelled as a kernel density around its cluster centres, with a kernel shaped like the differences
between neighbouring centres. A column's score is the log-likelihood that the row gains when that column is
left out. A value can therefore score highly although it is common in the class, if it does not fit the rest
of the row. The column that gains most stays out while the next is chosen, so that columns which merely
correlate with it do not score highly too.
"""

import weakref
from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import Channels
from twisard.explanation.elimination import Mixture, Queries, leave_out_columns
from twisard.explanation.known_rows import KnownRows, members_of, nearest_rows
from twisard.explanation.summaries import RARE, Summaries, to_symbols
from twisard.model.planning.columns import winsorize
from twisard.model.state import ModelState
from twisard.native.threads import spans

_PARTNERS = 5
"""Each centre is compared with this many of its nearest neighbours to estimate the kernel."""
_MOST_PAIRED = 1000
"""The most centres that are compared with their neighbours."""
_WIDEST = 1024
"""With more numeric columns than this, the covariance is diagonal, which avoids inverting a large matrix."""
_BANDWIDTH = 3.0
"""The kernel's covariance is this multiple of the covariance of the differences between neighbours."""
_FEW_CENTRES = 5
"""The variance that is added to the kernel is halved at this many centres, as more show the spread better."""
_LEAST_VARIANCE = 1e-5
"""Added to every variance, so that a constant column has a finite precision."""
_MOST_HELD = 2**24
"""Densities are kept for later rows until they hold this many numbers, which is 128 MB."""
_CELLS_AT_ONCE = 2**18
"""Rows are ranked in batches that have about this many cells and costs, which stay in cache."""


class RankedColumns(NamedTuple):
    """The highest-ranked columns of each row, and their scores. Each field has shape (rows, ranks)."""

    columns: np.ndarray
    scores: np.ndarray
    expected: np.ndarray
    """The value that would suit the rest of the row best, or NaN for a category or a withheld class."""


class ColumnRanker:
    """Ranks the columns of rows against the density of their nearest class."""

    def __init__(self, known: KnownRows) -> None:
        densities = _densities.get(known.state)
        if densities is None or densities.summaries is not known.summaries:
            densities = _densities[known.state] = _Densities(known.summaries, known.channels)
        self._known, self._densities = known, densities

    def rank(self, block: np.ndarray, nearest: np.ndarray, count: int) -> RankedColumns:
        """Find the ``count`` least familiar columns of each row, against its ``nearest`` class."""
        known, densities, shape = self._known, self._densities, (len(block), count)
        result = RankedColumns(np.empty(shape, np.int64), np.empty(shape), np.empty(shape))
        for class_number in set(nearest.tolist()):
            density, rows = densities.of_class(class_number), np.flatnonzero(nearest == class_number)
            for span in spans(len(rows), max(_CELLS_AT_ONCE // (block.shape[1] + len(density.norms)), 1)):
                chosen = rows[slice(*span)]
                part = self._rank_in_class(block[chosen].astype(np.float64, copy=False), density, count)
                for whole, values in zip(result, part, strict=True):
                    whole[chosen] = values
        result.expected[known.summaries.withheld[nearest]] = np.nan
        return result

    def _rank_in_class(self, block: np.ndarray, density: "_Density", count: int) -> RankedColumns:
        known, mixture = self._known, density.mixture
        numbers = known.scale(block)[:, : len(mixture.diagonal)]
        weighted = _times_precision(numbers, mixture.precision, mixture.diagonal)
        costs = ((weighted * numbers).sum(axis=1)[:, None] + density.norms) / 2 - weighted @ density.centres.T
        symbols = np.ascontiguousarray(to_symbols(block, known.channels))
        gaps = np.isnan(block).take(self._densities.slot_columns, axis=1)
        rows = Queries(
            weighted, costs, symbols, density.symbol_costs(symbols), gaps, known.channels.too_empty(block)
        )
        columns, scores, expected = leave_out_columns(mixture, rows, count)
        row, rank = np.nonzero(~np.isnan(expected))
        slots = mixture.slots[columns[row, rank]]
        best = (numbers[row, slots] - expected[row, rank]).clip(*density.ranges[:, slots])
        expected[row, rank] = known.unscale(best, slots)
        return RankedColumns(columns, scores, expected)


class _Density(NamedTuple):
    """All that ranking needs to know of one class."""

    mixture: Mixture
    centres: np.ndarray
    norms: np.ndarray
    """Each centre's squared length under the precision."""
    ranges: np.ndarray
    """(2, numbers): the least and the greatest value among the centres."""
    mismatches: np.ndarray
    """How often each symbol differs between neighbouring centres."""
    seen: np.ndarray
    """Each symbol's index and value as one complex number, since those sort as pairs. The last is NaN."""
    shares: np.ndarray
    unseen_shares: np.ndarray
    """The share of the class's rows that have each of ``seen``, and of each symbol's new values."""

    def symbol_costs(self, symbols: np.ndarray) -> np.ndarray:
        """Each symbol's negative log-likelihood at a centre that shares it, and at one that doesn't."""
        if not symbols.size:
            return np.empty((*symbols.shape, 2))
        pairs = np.arange(symbols.shape[1]) + 1j * symbols
        at = self.seen[:-1].searchsorted(pairs)
        by_chance = self.mismatches * np.where(self.seen[at] == pairs, self.shares[at], self.unseen_shares)
        costs = -np.log(np.stack([1 - self.mismatches + by_chance, by_chance], axis=2))
        costs[np.isnan(symbols)] = 0
        return costs


class _Densities:
    """The density of each class in some summaries, which is estimated when a row first needs it."""

    def __init__(self, summaries: Summaries, channels: Channels) -> None:
        self.summaries = summaries
        # Embeddings, which come last, are left out, because no single dimension of one has a meaning.
        n_embedded, categorical = sum(channels.widths), channels.categorical
        plain, n_columns = slice(channels.n_numeric - n_embedded), len(categorical) - n_embedded
        self.slot_columns = np.argsort(categorical[:n_columns], kind="stable")
        self._slots = np.argsort(self.slot_columns)
        symbolic = np.concatenate([np.flatnonzero(categorical), channels.flagged])
        self._symbol_slots = np.append(self._slots, n_columns)[np.minimum(symbolic, n_columns)]
        self._centres, self._noise = summaries.centres[:, plain].astype(np.float64), summaries.noise[plain]
        # The centres are winsorized, so that one outlier does not inflate the differences between neighbours.
        self._winsorized = winsorize(self._centres)
        self._overall = _NeighbourDifferences.among(self._winsorized, summaries.centre_symbols)
        self._held: dict[int, _Density] = {}

    def of_class(self, class_number: int) -> _Density:
        if (density := self._held.get(class_number)) is None:
            density = self._estimate(class_number)
            if len(self._held) * density.mixture.precision.size < _MOST_HELD:
                self._held[class_number] = density
        return density

    def _estimate(self, class_number: int) -> _Density:
        members = members_of(self.summaries.centre_classes, class_number)
        centres, symbols = self._centres[members], self.summaries.centre_symbols[members]
        precision, diagonal, mismatches = self._kernel(self._winsorized[members], symbols)
        weighted = _times_precision(centres, precision, diagonal)
        return _Density(
            Mixture(self._slots, self._symbol_slots, precision, diagonal, weighted, symbols.T.copy()),
            centres,
            (weighted * centres).sum(axis=1),
            np.array([centres.min(axis=0), centres.max(axis=0)]),
            mismatches,
            *self._symbol_shares(class_number),
        )

    def _kernel(self, numbers: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A class's precision matrix, its diagonal and mismatch rates, shrunk towards all classes'."""
        own, overall = _NeighbourDifferences.among(numbers, symbols), self._overall
        share = 0.85 * own.n_rows / (own.n_rows + 20 + numbers.shape[1])
        covariance = _BANDWIDTH * (share * own.covariance + (1 - share) * overall.covariance)
        mismatches = share * own.mismatches + (1 - share) * overall.mismatches
        # A few centres show little of how rows vary, so the variance of rows about their centres is added.
        noise = _BANDWIDTH * self._noise * _FEW_CENTRES / (_FEW_CENTRES + overall.n_rows)
        covariance = covariance + (noise if covariance.ndim == 1 else np.diag(noise))
        if covariance.ndim == 1:
            return np.empty((0, 0)), 1 / (covariance + _LEAST_VARIANCE), mismatches
        ridge = (0.05 + len(covariance) / (2 + 2 * overall.n_rows)) * covariance.diagonal() + _LEAST_VARIANCE
        precision = np.ascontiguousarray(np.linalg.inv(covariance + np.diag(ridge)))
        return precision, precision.diagonal().copy(), mismatches

    def _symbol_shares(self, class_number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The last three fields of a class's density."""
        seen, shares, unseen_shares = [], [], np.empty(len(self._symbol_slots))
        for index in range(len(unseen_shares)):
            values, counts = self.summaries.tally(class_number, index)
            seen.append(index + 1j * values)
            shares.append(counts / (counts.sum() + 1))
            # This is the Good-Turing estimate: new values are about as common as those that were hardly seen.
            unseen_shares[index] = (0.5 + counts[(counts == 1) | (values == RARE)].sum()) / (counts.sum() + 1)
        return np.concatenate([*seen, [np.nan]]), np.concatenate([*shares, [np.nan]]), unseen_shares


# The latest densities of each model. They are kept outside it, so that they are neither copied nor pickled.
_densities: "weakref.WeakKeyDictionary[ModelState, _Densities]" = weakref.WeakKeyDictionary()


def _times_precision(numbers: np.ndarray, precision: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(numbers @ precision if len(precision) else numbers * diagonal)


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
