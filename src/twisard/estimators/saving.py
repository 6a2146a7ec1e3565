"""Saving estimators and loading them, without pickle."""

import numbers
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import twisard
from twisard.storage.arrays import require
from twisard.storage.container import read_model, write_model
from twisard.table.schema import Schema
from twisard.thresholds import Optimal, Percentile


class Saveable:
    """Gives an estimator ``save``. It keeps the parameters, ``schema_`` and ``metadata_`` itself."""

    schema_: Schema
    metadata_: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, atomically. :func:`twisard.load` reads it."""
        check_is_fitted(self)
        state, arrays = self._export()
        parameters = self.get_params(deep=False) | {"n_jobs": None}  # type: ignore[attr-defined]
        header = {
            "estimator": next(
                kind.__name__ for kind in type(self).__mro__ if kind.__name__ in twisard.__all__
            ),
            "parameters": {name: _to_json(value, name) for name, value in parameters.items()},
            "schema": self.schema_.to_json(),
            "metadata": self.metadata_,
            "state": state,
        }
        write_model(path, header, arrays)

    def _set_schema(self, schema: Schema) -> None:
        self.schema_, self.n_features_in_ = schema, schema.n_inputs
        if schema.names is None:
            vars(self).pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _export(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        raise NotImplementedError

    def _restore(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        raise NotImplementedError


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. No code from the file is run.

    The number of threads belongs to the machine and is not saved: use ``set_params(n_jobs=...)``.

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged, inconsistent or from a newer twisard.
    """
    header, arrays = read_model(path)
    try:
        name = header["estimator"]
        require(name in twisard.__all__ and name != "load", f"it holds an unknown kind of model, {name!r}")
        parameters = {name: _from_json(value) for name, value in header["parameters"].items()}
        model = getattr(twisard, name)(**parameters)
        model._set_schema(Schema.from_json(header["schema"]))
        model.metadata_ = header["metadata"]
        require(isinstance(model.metadata_, dict), "its metadata is not a JSON object")
        model._restore(header["state"], arrays)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: its contents are inconsistent ({reason})") from None
    return model


@dataclass(frozen=True)
class UnsavedMetric:
    """Stands for the user's own metric in a loaded model, whose thresholds were saved without it."""

    name: str

    def __call__(self, *_: np.ndarray) -> float:
        raise ValueError(
            f"a model file holds no code, so the metric {self.name} was not saved: "
            "call set_params(threshold=Optimal(metric=...)) before changing this model"
        )


def _to_json(value: Any, name: str) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, numbers.Real | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Percentile):
        return {"percentile": _to_json(value.alpha, name)}
    if isinstance(value, Optimal):
        metric = value.metric and getattr(value.metric, "name", getattr(value.metric, "__name__", "function"))
        return {"optimal": _to_json(value.beta, name), "metric": metric and str(metric)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # What it drew is saved.
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": value.tolist()}
    if np.iterable(value) and not isinstance(value, dict | bytes):
        items = [
            _to_json(item, name) for item in (sorted(value, key=str) if isinstance(value, set) else value)
        ]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise ValueError(f"{name}={value!r} can't be saved: a model file holds data, and no code")


def _from_json(value: Any) -> Any:
    match value:
        case {"percentile": alpha}:
            return Percentile(alpha)
        case {"optimal": beta, "metric": metric}:
            return Optimal(beta, UnsavedMetric(str(metric)) if metric else None)
        case {"array": items}:
            return np.array(items)
        case {"tuple": items}:
            return tuple(map(_from_json, items))
        case list():
            return list(map(_from_json, value))
    return value
