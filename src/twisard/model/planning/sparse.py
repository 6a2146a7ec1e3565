"""Deciding whether a sparse matrix is read as short vectors, and fitting the map to them."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from threadpoolctl import threadpool_limits

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.encoding.encoder import scaled_channels
from twisard.limits import check_limit
from twisard.model.calibration.groups import FOLDS, find_groups
from twisard.model.planning.default import fit_columns
from twisard.model.recipe import FOR_SPARSE
from twisard.native.threads import spans
from twisard.table.labels import ClosedLabels, NoLabels, OpenLabels, hash_groups
from twisard.table.rows import BLOCK_CELLS, Labelled
from twisard.table.sampling import fingerprints, ranks_within
from twisard.table.schema import Bound
from twisard.table.sparse import (
    MAX_SPARSE_COLUMNS,
    ColumnMap,
    HeldOut,
    SparseRows,
    SparseSchema,
    is_real,
    select,
    tidy,
)

_FEWEST_COLUMNS, _MOST_FILLED = 1000, 0.2
"""A narrower or fuller matrix is a table in sparse form, and each of its columns is read as itself."""
_WIDEST_TABLE = 10_000
"""So is one up to this wide that has measurements beside its one-hot columns. Past it, memory decides."""
_NEARLY_ALL = 0.9
"""A column that this share of the rows have may be a measurement, unless the rows are of one length."""
_SKETCH, _SKETCH_ALONE = 512, 1024
"""The sketch's width, with readings and without. Its noise falls as the root of that."""
_STRETCH, _DETECTOR_STRETCH = 1.5, 3.0
"""Enough to put a row of unknown columns past all known ones, and little enough to learn a class there. A
detector has only its RAMs, which need more."""
_MOST_OUTPUTS = 256
"""More classes share the probabilities among them, and the sketch tells those apart."""
_MOST_MEANS, _MEAN_STEPS = 128, 4
"""A detector's clusters, and the steps of k-means. The nearest tells about as much as the nearest row."""
_STRETCHED_SHARE = 0.9
"""A detector stretches this share of the known rows, so that their order counts too."""
_MOST_WEIGHTS = 2**20
"""Only the commonest columns get weights if there would be more."""
_MOST_ROWS, _MOST_PRODUCTS = 20_000, 2**26
"""The map is fitted to a sample of so many rows at most, and of so many values times outputs."""
_MOST_FOLDS, _FOLD_PRODUCTS = 15, 2**25
"""More folds are used while they take so many products in all. With few, held-out rows look too unfamiliar,
and fewer rows are rejected than the rate allows."""
_INVERSE_PENALTY, _STEPS, _TOLERANCE = 30.0, 15, 2e-5
"""The regression's C, which suits rows of unit length, and when its solver stops. L-BFGS would take
three times the memory."""
_SHARE_OF_SIZE = 1 / 8
"""The most of a ``max_size`` that the map takes."""


def label_free_schema(X: Any, categorical: Any = None) -> SparseSchema | None:
    """A schema without readings if ``X`` is a wide sparse matrix, and otherwise None."""
    if not scipy.sparse.issparse(X) or not is_real(X) or not X.shape[0] or X.shape[1] < _FEWEST_COLUMNS:
        return None
    if np.size(categorical) and categorical is not None:
        return None
    check_limit("the number of columns", X.shape[1], MAX_SPARSE_COLUMNS)
    matrix = tidy(X)
    (n_rows, n_columns), counts = matrix.shape, np.bincount(matrix.indices)
    measured = np.flatnonzero(counts >= max(_NEARLY_ALL * n_rows, FEWEST_IN_MEAN))
    if len(measured) and _have_one_length(matrix):
        measured = measured[:0]
    if n_columns <= _WIDEST_TABLE and (len(measured) or matrix.nnz > _MOST_FILLED * n_rows * n_columns):
        return None
    nothing, reads_zeros = np.empty(0, np.int64), np.mean(np.diff(matrix.indptr) == 0) > FOR_SPARSE.usual_rate
    dampings = _dampings(matrix, measured)
    column_map = ColumnMap(
        _SKETCH_ALONE,
        nothing,
        np.empty((0, 0), np.int8),
        1.0,
        0.0,
        measured,
        dampings,
        1.0,
        bool(reads_zeros),
    )
    return SparseSchema.of(n_columns, column_map)


def bound_if_sparse(
    rows: Labelled, labels: ClosedLabels | OpenLabels, categorical: Any, max_size: int | None
) -> Labelled:
    """The same rows or, if they are a wide sparse matrix, those bound to a schema that is fitted to them."""
    if (schema := label_free_schema(rows.X, categorical)) is None:
        return rows
    matrix = tidy(rows.X)
    numbers, groups = labels.number(rows.y, matrix.shape[0])[1], hash_groups(rows.groups, matrix.shape[0])
    room = np.inf if max_size is None else _SHARE_OF_SIZE * max_size
    with threadpool_limits(1):  # Linear algebra rounds differently on different numbers of threads.
        schema = _fitted(schema, matrix, None if isinstance(labels, NoLabels) else numbers, groups, room)
    return rows._replace(X=Bound(schema, SparseRows(matrix, schema)))


@np.errstate(over="ignore", invalid="ignore")
def _have_one_length(matrix: Any) -> bool:
    """Whether the rows were scaled to one length, in either norm, as TF-IDF is."""
    sizes = abs(matrix[np.diff(matrix.indptr) > 0].astype(np.float64))
    return any(np.ptp(each) < 1e-3 * each.max() for each in (sizes.sum(axis=1), sizes.power(2).sum(axis=1)))


def _dampings(matrix: Any, measured: np.ndarray) -> np.ndarray:
    """Powers of two that bring the median size in each of these columns down to about that of the others."""
    if not len(measured):
        return np.empty(0)
    others = np.abs(matrix.data[~np.isin(matrix.indices, measured)].astype(np.float64))
    columns = abs(select(matrix, measured).astype(np.float64)).tocsc()
    sizes = [np.median(values) for values in np.split(columns.data, columns.indptr[1:-1])]
    usual = np.median(others) if len(others) else min(sizes)
    return np.ldexp(1.0, np.clip(np.frexp(usual)[1] - np.frexp(sizes)[1], -1000, 0))


def _fitted(
    schema: SparseSchema, matrix: Any, numbers: np.ndarray | None, groups: np.ndarray | None, room: float
) -> SparseSchema:
    """The schema with its shared columns and weights, in about ``room`` bytes. A detector has no classes."""
    column_map = schema.column_map._replace(sketch_width=_SKETCH)
    sketching = replace(schema, column_map=column_map)
    chosen, outputs, n_outputs = _sample(SparseRows(matrix, sketching), numbers)
    counts = np.bincount(matrix[chosen].indices, minlength=1)
    most = int(min(_MOST_WEIGHTS / max(n_outputs, 1), room / (n_outputs + np.int32().itemsize)))
    commonest = np.argsort(-counts, kind="stable")[:most]
    shared = np.sort(commonest[counts[commonest] >= FEWEST_IN_MEAN])
    # If many known rows have no shared column, that is no sign of anything.
    n_apart = np.count_nonzero(np.diff(select(matrix[chosen], shared).indptr) == 0)
    stretch = _STRETCH if n_apart < FOR_SPARSE.usual_rate * len(chosen) else 1.0
    column_map = column_map._replace(
        shared=shared, weights=np.empty((len(shared), 0), np.int8), stretch=stretch
    )
    if not n_outputs or not len(shared):
        return replace(schema, column_map=column_map._replace(sketch_width=_SKETCH_ALONE))

    chosen, outputs = chosen[outputs >= 0], outputs[outputs >= 0]
    vectors = SparseRows(matrix[chosen], sketching).block(0, len(chosen))
    whole, lengths, _ = column_map.whole_numbers(matrix[chosen])
    known, column_map = select(whole, shared), column_map._replace(full_cosine=float(numbers is None))

    def weighted(rows: np.ndarray) -> ColumnMap:
        own = known[rows].multiply(1 / lengths[rows, None]).tocsr().astype(np.float32)
        weights = (
            _cluster_means(own, n_outputs) if numbers is None else _regress(own, outputs[rows], n_outputs)
        )
        weights[np.bincount(own.indices, minlength=len(shared)) < FEWEST_IN_MEAN] = 0
        unit = float(np.abs(weights).max(initial=0)) / np.iinfo(np.int8).max or 1.0
        return column_map._replace(weights=np.rint(weights / unit).astype(np.int8), unit=unit)

    fitted = weighted(np.ones(len(chosen), bool))
    readings = np.empty((len(chosen), fitted.n_readings), np.float16)
    n_folds = int(np.clip(_FOLD_PRODUCTS // (known.nnz * n_outputs + 1), FOR_SPARSE.folds, _MOST_FOLDS))
    for fold, rest in _folds(
        sketching, vectors, outputs, None if groups is None else groups[chosen], n_folds
    ):
        readings[fold] = weighted(rest).read(known[fold], lengths[fold])
    if numbers is None:
        full = float(np.quantile(readings, _STRETCHED_SHARE)) or 1.0
        fitted = fitted._replace(full_cosine=full, stretch=_DETECTOR_STRETCH)
    keys = fingerprints(vectors[:, :_SKETCH])
    return replace(schema, column_map=fitted, held_out=HeldOut(np.sort(keys), readings[np.argsort(keys)]))


def _sample(rows: SparseRows, numbers: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, int]:
    """Distinct rows in an order that their hashes decide, the output of each, and the number of outputs.

    The output is -1 in a class of fewer rows than the fewest folds, and 0 for all the rows of a detector.
    """
    pieces = spans(len(rows), BLOCK_CELLS // _SKETCH)
    keys = np.concatenate([fingerprints(rows.block(*span)[:, :_SKETCH]) for span in pieces])
    classes = np.zeros(len(rows), np.int64) if numbers is None else numbers
    sizes, order = np.diff(rows.matrix.indptr), np.lexsort((classes, keys))
    chosen = order[np.unique(keys[order], return_index=True)[1]]
    chosen = chosen[sizes[chosen] > 0]
    # Each class has its first rows early, so that a sample keeps the small ones.
    chosen = chosen[np.argsort(ranks_within(classes[chosen]) >= FOR_SPARSE.assured_rows, kind="stable")]
    most = _MOST_MEANS if numbers is None else min(int(numbers.max()) + 1, _MOST_OUTPUTS)
    chosen = chosen[np.cumsum(sizes[chosen], dtype=np.int64) * most <= _MOST_PRODUCTS][:_MOST_ROWS]
    if numbers is None:
        return chosen, classes[chosen], min(len(chosen) // FOR_SPARSE.rows_per_centroid, most)
    is_large = np.bincount(numbers[chosen]) >= FOR_SPARSE.folds
    outputs = np.where(is_large, (np.cumsum(is_large) - 1) % most, -1)[numbers[chosen]]
    return chosen, outputs, min(int(is_large.sum()), most) if is_large.sum() > 1 else 0


def _cluster_means(rows: Any, count: int) -> np.ndarray:
    """Spherical k-means from the first rows: unit means as columns, of clusters of three rows or more."""
    means = rows[:count].toarray().T
    for _ in range(_MEAN_STEPS if means.size else 0):
        means /= np.maximum(np.linalg.norm(means, axis=0), np.finfo(np.float32).tiny)
        nearest = (rows @ means).argmax(axis=1)
        members = scipy.sparse.eye_array(means.shape[1], dtype=np.float32, format="csr")[nearest]
        means = (rows.T @ members).toarray() * (members.sum(axis=0) >= FEWEST_IN_MEAN)
    return np.asarray(means / np.maximum(np.linalg.norm(means, axis=0), np.finfo(np.float32).tiny))


def _folds(
    schema: SparseSchema, vectors: np.ndarray, outputs: np.ndarray, groups: np.ndarray | None, n_folds: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each fold, and the rows that are independent of it: of other groups, or else no near copies of it."""
    recipe, dependent = FOR_SPARSE, None
    if groups is None:
        first, folds = slice(recipe.centroid_rows), np.argsort(np.argsort(outputs, kind="stable")) % n_folds
        channels, scaler = fit_columns(vectors[first], outputs[first], schema, recipe)
        scaled, unplaced = scaled_channels(vectors, channels, scaler), np.full(len(vectors), -1)
        dependent = find_groups(vectors, scaled, outputs, unplaced, channels, recipe)
    else:  # As calibration does, the groups are dealt out class by class.
        _, firsts, members = np.unique(groups, True, True)
        folds = (np.argsort(np.argsort(outputs[firsts], kind="stable")) % n_folds)[members]
    if dependent is None:
        yield from ((folds == fold, folds != fold) for fold in np.unique(folds))
        return
    for start, stop in spans(FOLDS, FOLDS // recipe.folds):
        yield (start <= dependent.folds) & (dependent.folds < stop), ~dependent.touching(start, stop)


def _regress(rows: Any, outputs: np.ndarray, n_outputs: int) -> np.ndarray:
    """The weights of logistic regression, with a column for each output."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((rows.shape[1], n_outputs))
    used = np.flatnonzero(np.bincount(rows.indices) >= FEWEST_IN_MEAN)
    if len(used) and len(present := np.unique(outputs)) > 1:
        model = LogisticRegression(
            C=_INVERSE_PENALTY, fit_intercept=False, solver="newton-cg", max_iter=_STEPS, tol=_TOLERANCE
        )
        with warnings.catch_warnings(action="ignore"):  # Stopping early does no harm, since it is calibrated.
            found = model.fit(rows[:, used], outputs).coef_.T
        weights[np.ix_(used, present)] = found if len(present) > 2 else found * [-0.5, 0.5]
    return weights
