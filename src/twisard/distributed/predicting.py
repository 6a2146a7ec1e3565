"""Lazy answers for Dask data frames and arrays, partitioned and indexed as their rows are."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from twisard.distributed.partitions import whole_rows
from twisard.distributed.tasks import ship


def predict(model: Any, X: Any) -> Any:
    """``model.predict``: a Dask series for a data frame, and a Dask array for an array."""
    return _map(model, "predict", X)


def score_samples(model: Any, X: Any) -> Any:
    """``model.score_samples``, in the form that `predict` gives."""
    return _map(model, "score_samples", X)


def p_values(model: Any, X: Any) -> Any:
    """A novelty detector's ``p_values``, in the form that `predict` gives."""
    return _map(model, "p_values", X)


def recognize(model: Any, X: Any) -> Any:
    """``model.recognize``, with its fields as the columns of a Dask data frame, or of a structured array."""
    return _map(model, "recognize", X)


def _map(model: Any, method: str, X: Any) -> Any:
    check_is_fitted(model)
    X = whole_rows(X)
    # One row shows the answers' types, and calibrates the model here instead of on every worker.
    nothing = _as_array(getattr(model, method)(np.zeros((1, model.n_features_in_))))[:0]
    answer = partial(_answer, method=method, nothing=nothing)
    if isinstance(X, da.Array):
        return da.blockwise(answer, "i", X, "ij", ship(model), None, concatenate=True, meta=nothing)
    meta = answer(pd.DataFrame(index=X._meta.index), None)
    return X.map_partitions(answer, ship(model), meta=meta, enforce_metadata=False)


def _answer(X: Any, model: Any, *, method: str, nothing: np.ndarray) -> Any:
    values = _as_array(getattr(model, method)(X)) if X.shape[0] else nothing
    if not isinstance(X, pd.DataFrame):
        return values
    if values.dtype.names:
        return pd.DataFrame({name: _as_series(values[name]) for name in values.dtype.names}).set_axis(X.index)
    return _as_series(values).rename(method).set_axis(X.index)


def _as_series(values: np.ndarray) -> pd.Series:
    """Pandas would choose a type for text from the values, and so another for an empty partition."""
    return pd.Series(values, dtype=object if values.dtype.kind in "OUT" else values.dtype)


def _as_array(result: Any) -> np.ndarray:
    """An array as it is, and a named tuple of arrays as one structured array."""
    if isinstance(result, np.ndarray):
        return result
    fields = [(name, values.dtype, values.shape[1:]) for name, values in result._asdict().items()]
    return np.asarray(np.rec.fromarrays(result, dtype=fields))
