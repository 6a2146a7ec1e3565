"""The kernel that leaves a row's columns out of a kernel density, one at a time and the costliest first.

Leaving a number out of a normal distribution is a step of Gaussian elimination on its precision matrix.
Leaving out a symbol just drops its term. A *cost* is a negative log-likelihood, in nats.
"""

import math
from typing import NamedTuple

import numpy as np

from twisard.model.score.layer import LOWEST_LOGIT, exp2
from twisard.native.jit import inline, kernel
from twisard.native.simd import greater, lesser, peek, poke

NEIGHBOURS = 32
"""A row's density is summed over this many of its nearest centres, which bounds the work for each column."""
MOST_GAPS = 32
"""The most missing values that are left out of a row's likelihood. Each costs one step of elimination."""
_TOO_EMPTY = 1000.0
"""The score of each gap in a row that is rejected for having too many."""
_LEAST_CURVATURE = 1e-6
"""What elimination leaves of a number's precision, at least, so that it can still be divided by."""


class Mixture(NamedTuple):
    """A class's kernel density. Its columns have *slots*: first the numbers, and then the categories."""

    slots: np.ndarray
    """(columns,), int64: the slot of each column."""
    symbol_slots: np.ndarray
    """(symbols,), int64: the slot of each symbol's column, or one past the last if that is not ranked."""
    precision: np.ndarray
    """(numbers, numbers): the inverse of the kernel's covariance. It has no rows if it is diagonal."""
    diagonal: np.ndarray
    """(numbers,): the diagonal of the precision."""
    weighted: np.ndarray
    """(centres, numbers): the centres times the precision."""
    symbols: np.ndarray
    """(symbols, centres)."""


class Queries(NamedTuple):
    """Some rows, as :func:`leave_out_columns` reads them."""

    weighted: np.ndarray
    """(rows, numbers): the numbers times the precision."""
    costs: np.ndarray
    """(rows, centres): the cost of the numbers under each centre's kernel. It is overwritten."""
    symbols: np.ndarray
    """(rows, symbols)."""
    symbol_costs: np.ndarray
    """(rows, symbols, 2): the cost of each symbol at a centre that shares it, and at one that doesn't."""
    gaps: np.ndarray
    """(rows, slots), bool."""
    too_empty: np.ndarray
    """(rows,), bool."""


class _Steps(NamedTuple):
    """Scratch for the steps of elimination that one row has taken."""

    slopes: np.ndarray
    """(steps, centres): the standardised residual of each step's number."""
    lines: np.ndarray
    """(steps, numbers): its standardised row of the precision."""
    curvatures: np.ndarray
    """(numbers,): the diagonal of the precision after those steps."""


def leave_out_columns(mixture: Mixture, rows: Queries, count: int) -> tuple[np.ndarray, ...]:
    """Each row's ``count`` columns whose absence gains most, as three arrays of shape (rows, count).

    They are the columns, the log-likelihood gained, and how far the number is above what the other columns
    predict. The last is NaN for a category or a gap.
    """
    (n_centres, n_numbers), shape = mixture.weighted.shape, (len(rows.costs), count)
    n_steps, n_near, n_slots = MOST_GAPS + count, min(NEIGHBOURS, n_centres), len(mixture.slots)
    steps = _Steps(np.empty((n_steps, n_centres)), np.empty((n_steps, n_numbers)), np.empty(n_numbers))
    scratch = np.empty(n_near, np.int64), np.empty((n_near + 2, n_slots + 1)), np.empty(n_slots, bool)
    found = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
    _leave_out_columns(mixture, rows, steps, *scratch, *found)
    return found


@kernel
def _leave_out_columns(
    mixture: Mixture,
    rows: Queries,
    steps: _Steps,
    near: np.ndarray,
    table: np.ndarray,
    taken: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
    excesses: np.ndarray,
) -> None:
    """``table`` is scratch for each near centre's log-likelihood without each slot, and two rows more."""
    n_numbers, n_slots = len(mixture.diagonal), len(taken)
    for row in range(len(columns)):
        costs, gaps, n_steps = rows.costs[row], rows.gaps[row], np.int64(0)
        for slot in range(n_numbers):
            poke(steps.curvatures, slot, peek(mixture.diagonal, slot))
        for symbol in range(len(mixture.symbols)):
            for centre in range(len(costs)):
                poke(costs, centre, peek(costs, centre) + _symbol_cost(mixture, rows, row, symbol, centre))
        for slot in range(n_slots):
            taken[slot] = False
            # Imputed values are left out first, so that they neither get a score nor affect other columns'.
            if gaps[slot] and slot < n_numbers and n_steps < MOST_GAPS:
                _eliminate(mixture, rows.weighted[row], steps, n_steps, slot, costs)
                n_steps += 1

        for rank in range(columns.shape[1]):
            _find_least(costs, near)
            for at in range(len(near)):
                _likelihoods_without(mixture, rows, row, steps, n_steps, near[at], table[at])
            _log_sum_exp(table)
            without, whole = table[-1], _log_total(costs, near)
            best, best_gain = -1, 0.0
            for column in range(n_slots):
                slot = mixture.slots[column]
                gain = _TOO_EMPTY if gaps[slot] & rows.too_empty[row] else without[slot] - whole
                if not taken[slot] and (best < 0 or gain > best_gain):
                    best, best_gain = column, gain
            slot = mixture.slots[best]
            taken[slot], columns[row, rank], scores[row, rank] = True, best, greater(best_gain, 0.0)

            for symbol in range(len(mixture.symbols)):
                for centre in range(len(costs) if mixture.symbol_slots[symbol] == slot else 0):
                    poke(
                        costs, centre, peek(costs, centre) - _symbol_cost(mixture, rows, row, symbol, centre)
                    )
            excesses[row, rank] = np.nan
            if slot < n_numbers and not gaps[slot]:
                scale = _eliminate(mixture, rows.weighted[row], steps, n_steps, slot, costs)
                excesses[row, rank] = scale * _posterior_mean(steps.slopes[n_steps], costs)
                n_steps += 1


@inline
def _exp(power: float) -> float:
    """Of a power of at most 0, to one part in 200,000. Unlike the library's, it is vectorised."""
    return exp2(greater(LOWEST_LOGIT, power * (1 / math.log(2))))


@inline
def _symbol_cost(mixture: Mixture, rows: Queries, row: int, symbol: int, centre: int) -> float:
    own, theirs = row * len(mixture.symbols) + symbol, symbol * len(mixture.weighted) + centre
    same, different = peek(rows.symbol_costs, 2 * own), peek(rows.symbol_costs, 2 * own + 1)
    return same if peek(rows.symbols, own) == peek(mixture.symbols, theirs) else different


@inline
def _eliminate(
    mixture: Mixture, weighted: np.ndarray, steps: _Steps, step: int, slot: int, costs: np.ndarray
) -> float:
    """Take one number out of a row's ``costs``. Gives its standard deviation, given the numbers left."""
    slopes, line, n_numbers = steps.slopes[step], steps.lines[step], len(weighted)
    for other in range(n_numbers):
        poke(
            line, other, peek(mixture.precision, slot * n_numbers + other) if len(mixture.precision) else 0.0
        )
    poke(line, slot, peek(mixture.diagonal, slot))
    for centre in range(len(costs)):
        poke(slopes, centre, peek(weighted, slot) - peek(mixture.weighted, centre * n_numbers + slot))
    for earlier in range(step):
        overlap = steps.lines[earlier, slot]
        _subtract(line, overlap, steps.lines[earlier])
        _subtract(slopes, overlap, steps.slopes[earlier])
    scale = 1 / math.sqrt(steps.curvatures[slot])
    for other in range(n_numbers):
        value = scale * peek(line, other)
        poke(line, other, value)
        poke(
            steps.curvatures, other, greater(_LEAST_CURVATURE, peek(steps.curvatures, other) - value * value)
        )
    for centre in range(len(costs)):
        slope = scale * peek(slopes, centre)
        poke(slopes, centre, slope)
        poke(costs, centre, peek(costs, centre) - slope * slope / 2)
    return scale


@inline
def _subtract(values: np.ndarray, factor: float, others: np.ndarray) -> None:
    for at in range(len(others)):
        poke(values, at, peek(values, at) - factor * peek(others, at))


@inline
def _find_least(costs: np.ndarray, least: np.ndarray) -> None:
    """Fill ``least`` with the positions of the lowest costs, in rising order."""
    for new in range(len(costs)):
        at, cost = lesser(new, len(least) - 1), peek(costs, new)
        if at == new or cost < peek(costs, peek(least, at)):
            while at and cost < peek(costs, peek(least, at - 1)):
                poke(least, at, peek(least, at - 1))
                at -= 1
            poke(least, at, new)


@inline
def _likelihoods_without(
    mixture: Mixture, rows: Queries, row: int, steps: _Steps, n_steps: int, centre: int, found: np.ndarray
) -> None:
    """Write the row's log-likelihood at one centre, without each slot in turn, to ``found``."""
    ours, theirs, gaps, cost = (
        rows.weighted[row],
        mixture.weighted[centre],
        rows.gaps[row],
        rows.costs[row, centre],
    )
    for slot in range(len(ours)):
        poke(found, slot, peek(ours, slot) - peek(theirs, slot))
    for step in range(n_steps):
        _subtract(found, steps.slopes[step, centre], steps.lines[step])
    for slot in range(len(ours)):
        saving = peek(found, slot) * peek(found, slot) / (2 * peek(steps.curvatures, slot))
        poke(found, slot, (0.0 if gaps[np.uint64(slot)] else saving) - cost)
    for slot in range(len(ours), len(found)):
        poke(found, slot, -cost)
    for symbol in range(len(mixture.symbols)):
        slot = peek(mixture.symbol_slots, symbol)
        poke(found, slot, peek(found, slot) + _symbol_cost(mixture, rows, row, symbol, centre))


@inline
def _log_sum_exp(table: np.ndarray) -> None:
    """Reduce each column of the table, less its last two rows, and write the results to the last row."""
    highest, totals, width = table[-2], table[-1], table.shape[1]
    for column in range(width):
        poke(highest, column, -np.inf)
        poke(totals, column, 0.0)
    for start in range(0, table.size - 2 * width, width):
        for column in range(width):
            poke(highest, column, greater(peek(highest, column), peek(table, start + column)))
    for start in range(0, table.size - 2 * width, width):
        for column in range(width):
            term = _exp(peek(table, start + column) - peek(highest, column))
            poke(totals, column, peek(totals, column) + term)
    for column in range(width):
        poke(totals, column, peek(highest, column) + math.log(peek(totals, column)))


@inline
def _log_total(costs: np.ndarray, near: np.ndarray) -> float:
    """The log-likelihood at the ``near`` centres together, of which the first has the lowest cost."""
    total = 0.0
    for at in range(len(near)):
        total += _exp(costs[near[0]] - costs[near[at]])
    return math.log(total) - costs[near[0]]


@inline
def _posterior_mean(values: np.ndarray, costs: np.ndarray) -> float:
    """The mean of a value for each centre, weighed by the row's likelihood there."""
    least, total, weights = np.inf, 0.0, 0.0
    for centre in range(len(costs)):
        least = lesser(least, peek(costs, centre))
    for centre in range(len(costs)):
        weight = _exp(least - peek(costs, centre))
        total, weights = total + weight * peek(values, centre), weights + weight
    return total / weights
