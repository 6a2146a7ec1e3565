"""Fitting and predicting on Dask data frames and arrays."""

from functools import partial
from typing import Any, cast

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from scipy import sparse
from sklearn.base import is_classifier

from twisard.distributed.tasks import broadcast, merge_counts, merge_samplers, mergeable
from twisard.estimators.base import Model, empty_decision
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.ram_model import RamModel, RamModelT, fit_in_parts, fitted_model, require_state
from twisard.io.sample import HashSampler
from twisard.model.decision import Decision
from twisard.model.default.rates import require_confidence
from twisard.streaming.fitting import learn, taking_groups
from twisard.table.inputs import open_input
from twisard.table.labels import check_labels
from twisard.table.rows import Labelled, TableSample


def fit(model: RamModelT, X: Any, y: Any = None, groups: Any = None, *, client: Any = None) -> RamModelT:
    """Fit a model on all partitions. After an error, the model is unchanged.

    The data is computed twice, for the sample and for the counts: ``persist`` it if that is costly.

    Parameters
    ----------
    model : OpenSetClassifier, NoveltyDetector, TWiSARD or WiSARD
        The model, which is changed in place.
    X : Dask data frame or array of shape (rows, columns)
        The rows to learn.
    y, groups : Dask series or array, or the name of a column of ``X``, optional
        The class and the group of each row. A named column is not used as a feature.
    client : dask.distributed.Client, optional
        The cluster to use. By default it is the current client or, without one, Dask's threads.

    Returns
    -------
    estimator
        The same ``model``.

    Examples
    --------
    >>> from twisard import OpenSetClassifier
    >>> rows = pd.DataFrame({"size": [1.5, 9.5] * 20, "kind": ["small", "large"] * 20})
    >>> frame = dd.from_pandas(rows, npartitions=2)
    >>> model = fit(OpenSetClassifier(), frame, "kind")
    >>> predict(model, frame[["size"]]).head(2).tolist()
    ['small', 'large']
    """
    partitions = _partitions(model, X, y, groups)
    sampler: _PartitionSampler = merge_samplers(
        list(map(dask.delayed(_PartitionSampler, pure=False), partitions)), client
    )
    if not sampler.n_rows:
        raise ValueError("X has no rows")
    sample = TableSample(sampler.sample(), sampler.n_rows, sampler.row_number_columns())
    return fit_in_parts(model, sample, partial(_count_all, partitions, client))


def partial_fit(
    model: RamModelT, X: Any, y: Any = None, groups: Any = None, *, client: Any = None
) -> RamModelT:
    """Learn more rows under the model's own encoding, in one pass. An unfitted model is given to `fit`.

    Parameters
    ----------
    model : OpenSetClassifier, NoveltyDetector, TWiSARD or WiSARD
        The model, which is changed in place.
    X : Dask data frame or array of shape (rows, columns)
        The rows to learn.
    y, groups : Dask series or array, or the name of a column of ``X``, optional
        The class and the group of each row. A named column is not used as a feature.
    client : dask.distributed.Client, optional
        The cluster to use. By default it is the current client or, without one, Dask's threads.

    Returns
    -------
    estimator
        The same ``model``.
    """
    if not model.__sklearn_is_fitted__():
        return fit(model, X, y, groups, client=client)
    require_state(model, "learn")
    return model.merge(_count_all(_partitions(model, X, y, groups), client, model))


def predict(model: Model, X: Any) -> Any:
    """Apply ``model.predict`` to each partition, lazily.

    Parameters
    ----------
    model : fitted estimator
        The model, which is copied as it is now.
    X : Dask data frame or array of shape (rows, columns)
        The rows to answer.

    Returns
    -------
    Dask series or array of shape (rows,)
        The predicted label of each row: a series for a data frame, and an array for an array.
    """
    return _map(model, X, "predict", "label")


def predict_proba(model: OpenSetClassifier, X: Any) -> Any:
    """Apply ``model.predict_proba`` to each partition, lazily.

    Parameters
    ----------
    model : fitted OpenSetClassifier
        The model, which is copied as it is now.
    X : Dask data frame or array of shape (rows, columns)
        The rows to answer.

    Returns
    -------
    Dask data frame or array of shape (rows, classes)
        Each row's probability of each class, in the order of ``classes_``. These name a data frame's columns.
    """
    if not isinstance(model, OpenSetClassifier):
        raise ValueError(f"predict_proba needs an OpenSetClassifier, got a {type(model).__name__}")
    require_confidence(fitted_model(model).calibration, "predict_proba")
    X, nothing = _whole_rows(X), np.empty((0, len(model.classes_)))
    if isinstance(X, da.Array):
        shipped, classes = broadcast(model), {"k": len(model.classes_)}
        return da.blockwise(
            _probabilities, "ik", X, "ij", shipped, None, new_axes=classes, concatenate=True, meta=nothing
        )
    meta = _probabilities(pd.DataFrame(index=X._meta.index), model)
    return X.map_partitions(_probabilities, broadcast(model), meta=meta, enforce_metadata=False)


def score_samples(model: Model, X: Any) -> Any:
    """Apply ``model.score_samples`` to each partition, lazily.

    Parameters
    ----------
    model : fitted estimator
        The model, which is copied as it is now.
    X : Dask data frame or array of shape (rows, columns)
        The rows to answer.

    Returns
    -------
    Dask series or array of shape (rows,)
        The score of each row: a series for a data frame, and an array for an array.
    """
    return _map(model, X, "score_samples", "score")


def p_values(model: Model, X: Any) -> Any:
    """Apply a novelty detector's ``p_values`` to each partition, lazily.

    Parameters
    ----------
    model : fitted NoveltyDetector
        The model, which is copied as it is now.
    X : Dask data frame or array of shape (rows, columns)
        The rows to answer.

    Returns
    -------
    Dask series or array of shape (rows,)
        The p-value of each row: a series for a data frame, and an array for an array.
    """
    return _map(model, X, "p_values", "p_value")


def recognize(model: Model, X: Any) -> Any:
    """Apply ``model.recognize`` to each partition, lazily.

    Parameters
    ----------
    model : fitted estimator
        The model, which is copied as it is now.
    X : Dask data frame or array of shape (rows, columns)
        The rows to answer.

    Returns
    -------
    Dask data frame or structured array
        The ``label``, ``nearest`` and ``p_value`` of each row. A LatentClassifier gives ``code`` in place of
        ``p_value``.
    """
    return _map(
        model, X, "recognize", "label", "nearest", "p_value" if isinstance(model, RamModel) else "code"
    )


def _partitions(model: RamModel, X: Any, y: Any, groups: Any) -> list[Delayed]:
    mergeable(model)
    if is_classifier(model) == (y is None):
        raise ValueError(f"{type(model).__name__} {'needs' if y is None else 'takes no'} labels y")
    if groups is not None:
        taking_groups(model)
    return _split(X, y, groups)


def _count_all(partitions: list[Delayed], client: Any, model: RamModelT) -> RamModelT:
    blank, count = broadcast(model.blank()), dask.delayed(_count, pure=False)
    return cast(RamModelT, merge_counts([count(blank, rows) for rows in partitions], client))


def _count(blank: RamModel, rows: Labelled) -> RamModel:
    model = blank.blank()
    if rows.X.shape[0]:
        learn(model, rows)
    return model


def _split(X: Any, y: Any, groups: Any) -> list[Delayed]:
    """Split the data into delayed `Labelled` partitions. ``y`` and ``groups`` may name columns of ``X``."""
    X, beside = _whole_rows(X), {"y": y, "groups": groups}
    named = {role: name for role, name in beside.items() if isinstance(name, str)}
    for role, name in named.items():
        if name not in getattr(X, "columns", ()):
            raise ValueError(f"{role}={name!r} is not a column of X")
        beside[role] = X[name]
    blocks = _blocks(X.drop(columns=list(named.values())) if named else X)
    columns = [
        [None] * len(blocks) if values is None else _blocks_beside(X, values, role)
        for role, values in beside.items()
    ]
    return list(map(dask.delayed(_labelled, pure=False), blocks, *columns))


def _blocks(collection: Any) -> list[Delayed]:
    # If a frame and one of its columns are optimised separately, their partitions may no longer match.
    blocks = collection.to_delayed(optimize_graph=False)
    return blocks.ravel().tolist() if isinstance(blocks, np.ndarray) else blocks


def _blocks_beside(X: Any, values: Any, role: str) -> list[Delayed]:
    """Split the labels or groups into partitions that match those of ``X``."""
    if not isinstance(values, dd.Series | da.Array) or values.ndim != 1:
        raise ValueError(
            f"{role} must be a Dask series, a 1-D Dask array or a column's name, got {type(values).__name__}"
        )
    if isinstance(X, da.Array) and isinstance(values, da.Array) and X.shape[0] == values.shape[0]:
        values = values.rechunk(X.chunks[:1])
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {role} has {values.npartitions}; cut them at the same rows"
        )
    return _blocks(values)


def _labelled(X: Any, y: Any, groups: Any) -> Labelled:
    for role, values in (("y", y), ("groups", groups)):
        if values is None:
            continue
        indexed = isinstance(X, pd.DataFrame) and isinstance(values, pd.Series)
        if len(values) != X.shape[0] or (indexed and not X.index.equals(values.index)):
            raise ValueError(f"a partition of X and its {role} hold different rows; take both from one frame")
    return Labelled(X, *(None if values is None else np.asarray(values) for values in (y, groups)))


def _whole_rows(X: Any) -> Any:
    """Rechunk ``X``, if needed, so that each partition has every column."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise ValueError(f"X must be a Dask data frame or a 2-D Dask array, got {type(X).__name__}")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


class _PartitionSampler(HashSampler[Labelled]):
    """The sampler of one partition. The rows keep their container and types."""

    def __init__(self, rows: Labelled) -> None:
        n_rows, n_columns = rows.X.shape
        super().__init__(range(n_columns), max(n_columns, 1))
        if n_rows:
            if rows.y is not None and pd.isna(check_labels(rows.y, n_rows)).any():
                raise ValueError("a row has no label: y holds a missing value")
            column = open_input(rows.X).column
            self._offer(rows, n_rows, lambda position: _as_arrow(column(position)), rows.y)

    def sample(self) -> Labelled:
        """The sample, in the order of the partitions."""
        return self._in_order()[0]

    def _take(self, rows: Labelled, chosen: np.ndarray) -> Labelled:
        X: Any = rows.X
        X = (
            X.iloc[chosen]
            if isinstance(X, pd.DataFrame)
            else (X.tocsr() if sparse.issparse(X) else X)[chosen]
        )
        return Labelled(X, *(None if values is None else values[chosen] for values in rows[1:]))

    def _join(self, pieces: list[Labelled]) -> Labelled:
        tables, *beside = zip(*pieces, strict=True)
        X: Any
        if isinstance(tables[0], pd.DataFrame):
            X = pd.concat(tables, ignore_index=True)
            # Pandas forgets that a column is categorical when the partitions' categories differ.
            X = X.astype(dict.fromkeys(tables[0].select_dtypes("category"), "category"))
        elif sparse.issparse(tables[0]):
            X = sparse.vstack(tables)
        else:
            X = (np.ma if any(map(np.ma.isMaskedArray, tables)) else np).concatenate(tables)
        return Labelled(X, *(None if values[0] is None else np.concatenate(values) for values in beside))


def _as_arrow(column: Any) -> pa.Array:
    return column if isinstance(column, pa.Array) else pa.array(column.astype(np.float64))


def _map(model: Model, X: Any, name: str, *fields: str) -> Any:
    """Apply the model to each partition, and keep these fields of its decision."""
    X, nothing = _whole_rows(X), _as_array(empty_decision(model), fields)
    answer = partial(_answer, name=name, fields=fields, nothing=nothing)
    if isinstance(X, da.Array):
        return da.blockwise(answer, "i", X, "ij", broadcast(model), None, concatenate=True, meta=nothing)
    meta = answer(pd.DataFrame(index=X._meta.index), model)
    return X.map_partitions(answer, broadcast(model), meta=meta, enforce_metadata=False)


def _answer(X: Any, model: Model, *, name: str, fields: tuple[str, ...], nothing: np.ndarray) -> Any:
    values = _as_array(model.decide(X), fields) if X.shape[0] else nothing
    if not isinstance(X, pd.DataFrame):
        return values
    if values.dtype.names:
        return pd.DataFrame({field: _as_series(values[field]) for field in fields}).set_axis(X.index)
    return _as_series(values).rename(name).set_axis(X.index)


def _probabilities(X: Any, model: OpenSetClassifier) -> Any:
    values = model.predict_proba(X) if X.shape[0] else np.empty((0, len(model.classes_)))
    return pd.DataFrame(values, X.index, model.classes_) if isinstance(X, pd.DataFrame) else values


def _as_series(values: np.ndarray) -> pd.Series:
    """Make a series with a fixed dtype. For text, Pandas would infer another in an empty partition."""
    return pd.Series(values, dtype=object if values.dtype.kind in "OUT" else values.dtype)


def _as_array(decision: Decision, fields: tuple[str, ...]) -> np.ndarray:
    """Return a single field as it is, and several fields as one structured array."""
    arrays = [getattr(decision, name) for name in fields]
    types = [(name, array.dtype, array.shape[1:]) for name, array in zip(fields, arrays, strict=True)]
    return arrays[0] if len(arrays) == 1 else np.asarray(np.rec.fromarrays(arrays, dtype=types))
