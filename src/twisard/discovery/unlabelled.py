"""Grouping rows that have no labels, with no model."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import bdtrc
from threadpoolctl import threadpool_limits

from twisard.discovery.anchors import (
    MANY_COPIES,
    SMALLEST_CLUSTER,
    UNCLUSTERED,
    choose_anchors,
    distinct_rows,
    most_anchors,
    rows_at_once,
)
from twisard.discovery.clustering import find_clusters
from twisard.discovery.description import Comparison, Describer, Group, texts_at
from twisard.discovery.own_space import OwnSpace
from twisard.discovery.sparse import cluster_sketches
from twisard.embedding.embedder import is_missing
from twisard.explanation.usual import Usual
from twisard.model.planning.sparse import label_free_schema
from twisard.native.threads import count_threads, spans
from twisard.signals.choices import Choices
from twisard.table.media import SIGNAL
from twisard.table.rows import Rows, finite_block, take_rows
from twisard.table.schema import Bound, Schema
from twisard.table.sparse import SparseRows

_CHANCE_OF_COPIES = 0.01
"""The chance that copies of some row make a group, in a table whose columns are independent."""


def discover(
    X: Any,
    *,
    categorical: Any = None,
    keep: Any = None,
    text: Any = None,
    images: Any = None,
    signals: Any = None,
    window: int | None = None,
    embedder: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Group rows into candidate classes, however many there are, with no labels and no model.

    A group is a set of rows that stands apart from the others. Rows that are all one cloud, or that have
    nothing in common, give no group. The result doesn't depend on the order of the rows.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns), or a list of texts, photos or signals
        The rows. They may have categories and empty cells.
    categorical : names, positions or a boolean mask, optional
        Columns to treat as categories, whatever they hold.
    keep : names, positions or a boolean mask, optional
        Columns to use although they look like row numbers, IDs, timestamps or free text.
    text, images, signals : names, positions or a boolean mask, optional
        Columns of free text, of photos and of signals to embed, beside the other columns.
    window : int, optional
        Says that the rows are samples in time order, and how many to judge at a time. Each row gets the group
        of its window.
    embedder : str, callable or dict, optional
        What turns texts or photos into vectors, as for :class:`OpenSetClassifier`.
    n_jobs : int, optional
        The number of threads for embedding. None means one, and -1 all cores.

    Returns
    -------
    ndarray of shape (rows,)
        Each row's group, from 0 for the largest. Rows in no group get -1, as do empty and unreadable ones.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(300, 3))
    >>> rows[200:, 0] += 12
    >>> groups = discover(rows)
    >>> int(np.median(groups[:200])), int(np.median(groups[200:]))
    (0, 1)
    """
    if (n_rows := _count_few(X)) is not None:
        return np.full(n_rows, UNCLUSTERED)
    return Unlabelled(
        *bind(X, Choices(categorical, keep, text, images, signals, window, embedder), n_jobs)
    ).groups()


def bind(X: Any, choices: Choices, n_jobs: int | None) -> Bound:
    """Choose a table's columns as a default model would, and convert its rows to numbers."""
    schema = label_free_schema(X, choices.categorical) or choices.schema_of(X)
    return Bound(schema, schema.bind(X, count_threads(n_jobs), choices.embedder))


def _count_few(X: Any) -> int | None:
    """The number of rows, if too few are filled for a group. Kinds of columns can't be told from so few."""
    if type(X) in (list, tuple):
        return len(X) if sum(not is_missing(row) for row in X) < SMALLEST_CLUSTER else None
    shape = getattr(X, "shape", ())
    return shape[0] if shape and shape[0] < SMALLEST_CLUSTER else None


class Unlabelled:
    """Bound rows, which are grouped and described in a space that is fitted to them."""

    def __init__(self, schema: Schema, rows: Rows) -> None:
        self._schema, self._rows, self._usable = schema, rows, _readable(schema, rows)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return distinct_rows(self._rows, self._usable)

    @cached_property
    def _sample_and_space(self) -> tuple[np.ndarray, OwnSpace]:
        sample = take_rows(self._rows, self._distinct[0][: most_anchors(len(self._schema.sources))])
        return sample, OwnSpace(sample, self._schema.categorical, self._schema.embedding_widths)

    def groups(self) -> np.ndarray:
        """Give each row's group, numbered from 0 for the largest, or -1 if it is in none."""
        schema, rows, usable = self._schema, self._rows, self._usable
        groups = np.full(len(rows), UNCLUSTERED)
        if len(usable) < SMALLEST_CLUSTER:
            return rows.spread(groups)
        distinct, copy_of = self._distinct
        copies = np.bincount(copy_of)
        with threadpool_limits(1):
            sample, space = self._sample_and_space
            chosen, leaders = choose_anchors(space.locate, rows, distinct, 0.0)
            block = take_rows(rows, distinct[chosen])
            if isinstance(rows, SparseRows):
                clusters = cluster_sketches(rows, block, block[:0])
            else:
                clusters = find_clusters(space.locate(block))
        found = np.append(clusters, UNCLUSTERED)[leaders]
        # A row that is in no cluster but keeps coming back is a group in itself.
        if len(repeated := np.flatnonzero((found == UNCLUSTERED) & (copies >= MANY_COPIES))):
            if not schema.widths:  # A table of few values repeats its rows by chance.
                shares = _copies_by_chance(take_rows(rows, distinct[repeated]), sample, copies[: len(sample)])
                chances = bdtrc(copies[repeated] - 1, len(usable), shares)
                repeated = repeated[chances < _CHANCE_OF_COPIES / len(distinct)]
            found[repeated] = len(chosen) + repeated
        sizes = np.bincount(found + 1, copies)[1:]
        numbers = np.where(
            sizes >= SMALLEST_CLUSTER, np.argsort(np.argsort(-sizes, kind="stable")), UNCLUSTERED
        )
        groups[usable] = np.append(numbers, UNCLUSTERED)[found[copy_of]]
        return rows.spread(groups)

    def describe(self, groups: np.ndarray) -> list[Group]:
        """Describe each group that has a number of 0 or more, beside the other rows."""
        if not (groups >= 0).any():
            return []
        schema, rows = self._schema, self._rows
        names, items = rows.category_names(), list(rows.items().values())

        def other_rows(seen: np.ndarray, outside: np.ndarray) -> Comparison:
            is_compared = len(outside) and (schema.plain or SIGNAL in schema.kinds)
            block = take_rows(rows, outside).astype(np.float64) if is_compared else np.empty(0)
            return Comparison(
                None,
                block,
                lambda column: Usual.of(block[:, column], schema.fields[schema.plain[column]], names),
                lambda index: texts_at(items[index], outside),
            )

        with threadpool_limits(1):
            space = self._sample_and_space[1]
            return Describer(schema, rows, names, space.locate, space.scale).describe(groups, other_rows)


def _readable(schema: Schema, rows: Rows) -> np.ndarray:
    """The positions of the rows that are not empty, and have no text that the embedder cannot read."""
    readable = np.ones(len(rows), bool)
    for start, stop in spans(len(rows), rows_at_once(len(schema.sources))):
        block = finite_block(rows, schema.sources, start, stop)
        # Where there are texts or photos, a row that has none is as good as empty.
        readable[start:stop] = ~np.isnan(block[:, len(schema.plain) if schema.widths else 0 :]).all(axis=1)
        for name, vectorizer in schema.vectorizers.items():
            readable[start:stop] &= ~vectorizer.unreadable(block[:, schema.span(name)])
    return np.flatnonzero(readable)


def _copies_by_chance(block: np.ndarray, sample: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The share of a table that each row of ``block`` would make up if the columns were independent.

    ``sample`` has distinct rows of the table, and ``copies`` says how often each occurs.
    """
    shares = np.ones(len(block))
    for ours, theirs in zip(block.T, sample.T, strict=True):
        codes = np.unique(np.append(ours, theirs), return_inverse=True)[1]
        counts = np.bincount(codes[len(ours) :], copies, minlength=codes.max() + 1)
        shares *= counts[codes[: len(ours)]] / copies.sum()
    return shares
