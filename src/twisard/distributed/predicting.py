"""Lazy answers for Dask data frames and arrays, partitioned and indexed as their rows are."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from twisard.distributed.partitions import whole_rows
from twisard.distributed.tasks import ship
from twisard.estimators.base import RamModel
from twisard.estimators.types import Model
from twisard.model.decision import Decision


def predict(model: Model, X: Any) -> Any:
    """``model.predict``: a Dask series for a data frame, and a Dask array for an array."""
    return _map(model, X, "predict", "label")


def score_samples(model: Model, X: Any) -> Any:
    """``model.score_samples``, in the form that `predict` gives."""
    return _map(model, X, "score_samples", "score")


def p_values(model: Model, X: Any) -> Any:
    """A novelty detector's ``p_values``, in the form that `predict` gives."""
    return _map(model, X, "p_values", "p_value")


def recognize(model: Model, X: Any) -> Any:
    """``model.recognize``, with its fields as the columns of a Dask data frame, or of a structured array."""
    return _map(
        model, X, "recognize", "label", "nearest", "p_value" if isinstance(model, RamModel) else "code"
    )


def _map(model: Model, X: Any, name: str, *fields: str) -> Any:
    """Some fields of the decision on each row."""
    X, nothing = whole_rows(X), _as_array(model.prepare(), fields)
    answer = partial(_answer, name=name, fields=fields, nothing=nothing)
    if isinstance(X, da.Array):
        return da.blockwise(answer, "i", X, "ij", ship(model), None, concatenate=True, meta=nothing)
    meta = answer(pd.DataFrame(index=X._meta.index), model)
    return X.map_partitions(answer, ship(model), meta=meta, enforce_metadata=False)


def _answer(X: Any, model: Model, *, name: str, fields: tuple[str, ...], nothing: np.ndarray) -> Any:
    values = _as_array(model.decide(X), fields) if X.shape[0] else nothing
    if not isinstance(X, pd.DataFrame):
        return values
    if values.dtype.names:
        return pd.DataFrame({field: _as_series(values[field]) for field in fields}).set_axis(X.index)
    return _as_series(values).rename(name).set_axis(X.index)


def _as_series(values: np.ndarray) -> pd.Series:
    """Pandas would choose a type for text from the values, and so another for an empty partition."""
    return pd.Series(values, dtype=object if values.dtype.kind in "OUT" else values.dtype)


def _as_array(decision: Decision, fields: tuple[str, ...]) -> np.ndarray:
    """One field as it is, and several as one structured array."""
    arrays = [getattr(decision, name) for name in fields]
    types = [(name, array.dtype, array.shape[1:]) for name, array in zip(fields, arrays, strict=True)]
    return arrays[0] if len(arrays) == 1 else np.asarray(np.rec.fromarrays(arrays, dtype=types))
