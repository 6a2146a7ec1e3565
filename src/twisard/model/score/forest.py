"""The forest: a few small decision trees, whose votes are a term of the score.

Distances weigh all columns at once. In business tables a class often turns on a threshold in one or two of
them, which a tree finds. The trees are grown on the kept rows at each calibration, as the head is, and their
size is bounded, so time per row doesn't grow with the rows learned.
"""

from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.channels import CATEGORY_CHANNELS, FEWEST_IN_MEAN, Channels
from twisard.model.calibration.groups import FOLDS
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.planning.columns import winsorize_by_class
from twisard.model.recipe import Recipe
from twisard.native.hashing import mix
from twisard.native.jit import aligned_empty, allocating_kernel, inline, kernel
from twisard.native.simd import (
    LANES,
    greater,
    lanes_over,
    lesser,
    load,
    lowest_bit,
    peek,
    poke,
    set_lanes,
    store,
)

_BINS = 256
"""Each channel is cut into so many equal steps, so that a node's rows are sorted in linear time."""
_IN_BAG = 2 / 3
"""The share of the rows that a tree is grown on, as in bagging. The others are held out from it."""
_CATEGORY_DRAWS = 3
"""A category is drawn so many times as often as a number, since each channel orders its values at random."""
_POOL = 4096
"""Channels are drawn from a list of this length, in which each stands in proportion to its chance."""


class Forest(NamedTuple):
    """The nodes of all trees. A row goes from a node to its child, or to the next if it is over the value."""

    roots: np.ndarray
    """(trees,), int32: the first node of each."""
    children: np.ndarray
    """(nodes,), int32: how many nodes further on the first child is, or 0 at a leaf."""
    channels: np.ndarray
    """(nodes,), int32: the channel that a node reads. A leaf has its commonest class here."""
    values: np.ndarray
    """(nodes,), float32: a node's threshold. A leaf has that class's share of its rows here."""

    def first(self, n_trees: int) -> "Forest":
        """A forest of the first trees."""
        end = int(np.append(self.roots, len(self.children))[min(n_trees, len(self.roots))])
        return Forest(self.roots[:n_trees], *(nodes[:end] for nodes in self[1:]))

    def vote(
        self, features: np.ndarray, terms: np.ndarray, term: int, weights: np.ndarray | None = None
    ) -> None:
        """Add each class's mean vote to ``terms[:, term]``.

        ``weights``, of shape (trees, rows), lets each row be voted on by trees of its own.
        """
        if len(features) == 1 and weights is None:
            _vote_on_row(*self, features, terms, term)
            return
        n_trees, width = len(self.roots), features.shape[1]
        # A tree parts a tile into 64 groups at most, and a level gives each of them two children.
        scratch = (
            aligned_empty((width, LANES), np.float32),
            np.zeros(width, bool),
            np.empty((3, 2 * n_trees * LANES, 2), np.int64),
            np.empty((n_trees, LANES), np.uint8),
        )
        _vote(*self, features, _ALL_TREES if weights is None else weights, *scratch, terms, term)


_ALL_TREES = np.empty((0, 0), np.float32)


def grow_forest(rows: CalibrationRows, channels: Channels, recipe: Recipe) -> tuple[Forest, np.ndarray]:
    """Grow trees, and mark the rows that are held out from each: bool, of shape (trees, rows).

    The model keeps the first ``recipe.n_trees``. There are more, so that a row is held out from about as many
    and its votes are no noisier than a new row's.
    """
    random, scaled = np.random.default_rng(0), rows.scaled
    clipped = winsorize_by_class(scaled, rows.numbers)
    low, span = clipped.min(axis=0), np.ptp(clipped, axis=0)
    bins = np.ascontiguousarray(
        ((clipped - low) / np.where(span > 0, span, 1) * (_BINS - 1)).astype(np.uint8).T
    )
    chances = np.where(channels.of_category, _CATEGORY_DRAWS / CATEGORY_CHANNELS, channels.parts) * (span > 0)
    n_tried = round(max(np.sqrt(chances.sum()), min(chances.sum() / 4, recipe.most_tried), 1))
    chances = chances / chances.sum() if chances.any() else np.full(len(span), 1 / len(span))
    # Small classes weigh more, so that a leaf of a few rows can be theirs.
    weights = rows.repeats / np.sqrt(np.bincount(rows.numbers, rows.repeats)[rows.numbers])
    share = min(_IN_BAG, recipe.tree_rows / len(scaled))
    gains, trees, held_out = np.zeros(len(span)), [], []
    for number in range(round(recipe.n_trees / (1 - (share if rows.dependent is None else _IN_BAG)))):
        if number.bit_count() <= 1:  # The channels that have helped so far are drawn more often.
            helped = np.square(gains) / np.square(gains).sum() if number > 2 and gains.any() else chances
            drawn = np.cumsum(chances + recipe.tree_focus * (helped - chances))
            pool = drawn[:-1].searchsorted((np.arange(_POOL) + 0.5) / _POOL)
        in_bag, out = _draw_rows(rows, share, random)
        held_out.append(out)
        trees.append(
            _grow(
                bins, scaled, rows.numbers, weights, rows.repeats, np.flatnonzero(in_bag), pool, n_tried,
                recipe.tree_leaves, number, gains,
            )
        )  # fmt: skip
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees[:-1])], dtype=np.int32)
    return Forest(roots, *map(np.concatenate, zip(*trees, strict=True))), np.array(held_out)


def _draw_rows(
    rows: CalibrationRows, share: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that one tree is grown on, and those that are independent of them all."""
    if (dependent := rows.dependent) is None:
        drawn = (random.random(rows.units.max() + 2) < share)[rows.units]
        # A row with copies, in discrete data, stands for new rows as well as learned ones.
        return drawn | (rows.units < 0), ~drawn | (rows.units < 0)
    folds = (random.choice(np.unique(dependent.folds)) + np.arange(round(FOLDS * (1 - _IN_BAG)))) % FOLDS
    free = dependent.masks & np.uint64(sum(1 << fold for fold in folds.tolist())) == 0
    return free & (random.random(len(free)) < share / _IN_BAG), np.isin(dependent.folds, folds)


@allocating_kernel
def _grow(
    bins: np.ndarray,
    scaled: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    repeats: np.ndarray,
    rows: np.ndarray,
    pool: np.ndarray,
    n_tried: int,
    most_leaves: int,
    seed: int,
    gains: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One tree's children, channels and values. The leaf with the most Gini impurity is split first.

    ``bins`` has the shape (channels, rows). Each split's fall in impurity is added to its channel's gain.
    """
    size = 2 * most_leaves - 1
    children, channels, values = (
        np.zeros(size, np.int32),
        np.zeros(size, np.int32),
        np.zeros(size, np.float32),
    )
    starts, stops, impurities = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size)
    sums, lists = np.zeros((2, classes.max() + 1)), np.full(_BINS + len(rows), -1)
    occupied, draws = np.zeros(_BINS // 64, np.uint64), np.uint64(seed + 1) << np.uint64(32)
    stops[0], n_nodes, n_described = len(rows), 1, 0
    while True:
        for node in range(n_described, n_nodes):
            own = rows[starts[node] : stops[node]]
            total, squares, _, top = _add_up(own, classes, weights, repeats, sums[0])
            channels[node], values[node] = top, sums[0, top] / greater(total, 1e-300)
            impurities[node] = (total - squares / total) * (values[node] < 1) if len(own) else 0.0
            _clear(own, classes, sums[0])
        n_described, node = n_nodes, 0
        for other in range(n_nodes):
            node = other if impurities[other] > impurities[node] else node
        if n_nodes == size or impurities[node] <= 0:
            return children[:n_nodes], channels[:n_nodes], values[:n_nodes]

        own, impurities[node] = rows[starts[node] : stops[node]], 0.0
        total, squares, count, _ = _add_up(own, classes, weights, repeats, sums[0])
        best, best_channel, best_bin, n_usable = squares / total * (1 + 1e-9), -1, 0, 0
        for _ in range(4 * n_tried * (count >= 2 * FEWEST_IN_MEAN)):  # Many channels are constant in a node.
            draws += np.uint64(1)
            channel = pool[np.int64(mix(draws) >> np.uint64(32)) % len(pool)]
            purity, last_bin = _best_split(
                bins[channel], own, classes, weights, repeats, (total, squares, count), sums, lists, occupied
            )
            if purity > best:
                best, best_channel, best_bin = purity, channel, last_bin
            n_usable += purity > 0
            if n_usable >= n_tried and best_channel >= 0:
                break
        _clear(own, classes, sums[0])
        if best_channel >= 0:
            n_left, values[node] = _partition(own, bins[best_channel], best_bin, scaled, best_channel)
            children[node], channels[node] = n_nodes - node, best_channel
            starts[n_nodes], stops[n_nodes + 1] = starts[node], stops[node]
            stops[n_nodes] = starts[n_nodes + 1] = starts[node] + n_left
            gains[best_channel] += best - squares / total
            n_nodes += 2


@inline
def _add_up(
    rows: np.ndarray, classes: np.ndarray, weights: np.ndarray, repeats: np.ndarray, sums: np.ndarray
) -> tuple[float, float, int, int]:
    """Sum the weights by class. Gives their total, the sum of their squares, the rows, and the top class."""
    total, squares, count, top = 0.0, 0.0, 0, 0
    for at in range(len(rows)):
        row = peek(rows, at)
        number, weight = peek(classes, row), peek(weights, row)
        squares += weight * (2 * peek(sums, number) + weight)
        poke(sums, number, peek(sums, number) + weight)
        total, count = total + weight, count + peek(repeats, row)
        top = number if peek(sums, number) > peek(sums, top) else top
    return total, squares, count, top


@inline
def _clear(rows: np.ndarray, classes: np.ndarray, sums: np.ndarray) -> None:
    for at in range(len(rows)):
        poke(sums, peek(classes, peek(rows, at)), 0.0)


@inline
def _best_split(
    bins: np.ndarray,
    rows: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    repeats: np.ndarray,
    totals: tuple[float, float, int],
    sums: np.ndarray,
    lists: np.ndarray,
    occupied: np.ndarray,
) -> tuple[float, np.int64]:
    """The highest purity of a split that leaves three rows on each side, or 0, and the last bin on its left.

    ``sums[0]`` has the rows' weights by class. ``lists`` links the rows of each bin, and ``occupied`` has a
    bit for each bin that has any. These two and ``sums[1]`` are scratch, and are left as they were found.
    """
    total, right_squares, count = totals
    whole, left = sums[0], sums[1]
    for at in range(len(rows)):
        own = np.int64(peek(bins, peek(rows, at)))
        poke(lists, _BINS + at, peek(lists, own))
        poke(lists, own, at)
        poke(occupied, own >> 6, peek(occupied, own >> 6) | np.uint64(1) << np.uint64(own & 63))
    best, best_bin, left_total, left_squares, n_left = 0.0, np.int64(0), 0.0, 0.0, 0
    for word in range(len(occupied)):
        bits, occupied[word] = occupied[word], 0
        while bits:
            own = np.int64(64 * word + lowest_bit(bits))
            bits &= bits - np.uint64(1)
            at, lists[own] = lists[own], -1
            while at >= 0:
                row = peek(rows, at)
                number, weight = peek(classes, row), peek(weights, row)
                before = peek(left, number)
                left_squares += weight * (2 * before + weight)
                right_squares -= weight * (2 * (peek(whole, number) - before) - weight)
                poke(left, number, before + weight)
                left_total, n_left, at = (
                    left_total + weight,
                    n_left + peek(repeats, row),
                    peek(lists, _BINS + at),
                )
            if FEWEST_IN_MEAN <= n_left <= count - FEWEST_IN_MEAN:
                purity = left_squares / left_total + right_squares / (total - left_total)
                if purity > best:
                    best, best_bin = purity, own
    if len(left) < len(rows):
        for number in range(len(left)):
            poke(left, number, 0.0)
    else:
        _clear(rows, classes, left)
    return best, best_bin


@inline
def _partition(
    rows: np.ndarray, bins: np.ndarray, last_bin: int, scaled: np.ndarray, channel: int
) -> tuple[int, float]:
    """Move the rows up to ``last_bin`` to the front. Gives their number, and the threshold between."""
    n_left, below, above = 0, -np.inf, np.inf
    for at in range(len(rows)):
        row = rows[at]
        if bins[row] <= last_bin:
            rows[at], rows[n_left] = rows[n_left], row
            n_left, below = n_left + 1, greater(below, scaled[row, channel])
        else:
            above = lesser(above, scaled[row, channel])
    return n_left, (below + above) / 2


@kernel
def _vote(
    roots: np.ndarray,
    children: np.ndarray,
    channels: np.ndarray,
    values: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    tile: np.ndarray,
    is_read: np.ndarray,
    groups: np.ndarray,
    leaders: np.ndarray,
    terms: np.ndarray,
    term: int,
) -> None:
    """A tile of 64 rows goes down all trees a level at a time, in groups of the rows that are at one node.

    A group is two integers: its tree and node, and a bit for each of its rows. One vector comparison splits
    it. ``tile`` has the rows' features by channel, for the channels that ``is_read`` comes to mark. These,
    ``groups`` and ``leaders`` are scratch.
    """
    n_rows, each = len(features), 1 / len(roots)
    arrived, inner, ended = groups[0], groups[1], groups[2]
    for node in range(len(children)):
        is_read[np.uint64(peek(channels, node) * (peek(children, node) != 0))] = True
    for start in range(0, n_rows, LANES):
        size = lesser(n_rows - start, LANES)
        for channel in range(len(is_read)):
            for lane in range(size * is_read[channel]):
                poke(tile, channel * LANES + lane, peek(features, (start + lane) * len(is_read) + channel))
        for tree in range(len(roots)):
            rows = np.int64(~np.uint64(0) >> np.uint64(LANES - size))
            for lane in range(size if len(weights) else 0):
                rows ^= np.int64(not peek(weights, tree * n_rows + start + lane)) << lane
            _set_group(arrived, tree, tree << 32 | peek(roots, tree), rows)

        n_arrived, n_ended = len(roots), 0
        while n_arrived:
            n_inner = 0
            for at in range(n_arrived):  # Writing to both lists leaves no branch to mispredict.
                (place, rows), both = _group(arrived, at), load(arrived, 2 * at, 2)
                store(inner, 2 * n_inner, both)
                store(ended, 2 * n_ended, both)
                is_leaf = peek(children, np.int32(place)) == 0
                n_inner, n_ended = n_inner + ((rows != 0) & ~is_leaf), n_ended + ((rows != 0) & is_leaf)
            for at in range(n_inner):
                place, rows = _group(inner, at)
                fork = np.int32(place)
                channel, child = peek(channels, fork), place + peek(children, fork)
                over = rows & lanes_over(load(tile, channel * LANES, LANES), peek(values, fork))
                _set_group(arrived, 2 * at, child, rows ^ over)
                _set_group(arrived, 2 * at + 1, child + 1, over)
            n_arrived = 2 * n_inner

        # A group's leaf is filed under its first row, so that votes can be added in the order of the trees.
        leaves = inner
        for at in range(n_ended):
            place, rows = _group(ended, at)
            own, leader = (place >> 32) * LANES, lowest_bit(rows)
            poke(leaves, own + leader, np.int32(place))
            store(leaders, own, set_lanes(load(leaders, own, LANES), rows, leader))
        for tree in range(len(roots)):
            for lane in range(size):
                weight = peek(weights, tree * n_rows + start + lane) if len(weights) else each
                if weight:
                    leaf = peek(leaves, tree * LANES + peek(leaders, tree * LANES + lane))
                    at = ((start + lane) * terms.shape[1] + term) * terms.shape[2] + peek(channels, leaf)
                    poke(terms, at, peek(terms, at) + weight * peek(values, leaf))


@kernel
def _vote_on_row(
    roots: np.ndarray,
    children: np.ndarray,
    channels: np.ndarray,
    values: np.ndarray,
    features: np.ndarray,
    terms: np.ndarray,
    term: int,
) -> None:
    """The votes on a single row, for which :func:`_vote` would do the work of a whole tile."""
    for tree in range(len(roots)):
        node = np.int64(peek(roots, tree))
        while peek(children, node):
            node += peek(children, node) + (peek(features, peek(channels, node)) > peek(values, node))
        at = term * terms.shape[2] + peek(channels, node)
        poke(terms, at, peek(terms, at) + 1 / len(roots) * peek(values, node))


@inline
def _group(groups: np.ndarray, at: int) -> tuple[Any, Any]:
    return peek(groups, 2 * at), peek(groups, 2 * at + 1)


@inline
def _set_group(groups: np.ndarray, at: int, place: int, rows: Any) -> None:
    poke(groups, 2 * at, place)
    poke(groups, 2 * at + 1, rows)
