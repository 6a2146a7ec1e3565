"""Constructor parameters as JSON."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from twisard.thresholds import Optimal, Percentile


@dataclass(frozen=True)
class UnsavedMetric:
    """Stands for the user's own metric in a loaded model, whose thresholds were saved without it."""

    name: str

    def __call__(self, *_: np.ndarray) -> float:
        raise ValueError(
            f"a model file holds no code, so the metric {self.name} was not saved: "
            "call set_params(threshold=Optimal(metric=...)) before changing this model"
        )


def export_parameter(value: Any, name: str) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, numbers.Real | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Percentile):
        return {"percentile": export_parameter(value.alpha, name)}
    if isinstance(value, Optimal):
        metric = value.metric and getattr(value.metric, "name", getattr(value.metric, "__name__", "function"))
        return {"optimal": export_parameter(value.beta, name), "metric": metric and str(metric)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # What it drew is saved.
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": value.tolist()}
    if isinstance(value, Mapping):  # As pairs, since JSON would turn a numeric label into text.
        return {"pairs": [[export_parameter(part, name) for part in pair] for pair in value.items()]}
    if np.iterable(value) and not isinstance(value, bytes):
        items = [
            export_parameter(item, name)
            for item in (sorted(value, key=str) if isinstance(value, set) else value)
        ]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise ValueError(f"{name}={value!r} can't be saved: a model file holds data, and no code")


def restore_parameter(value: Any) -> Any:
    match value:
        case {"percentile": alpha}:
            return Percentile(alpha)
        case {"optimal": beta, "metric": metric}:
            return Optimal(beta, UnsavedMetric(str(metric)) if metric else None)
        case {"array": items}:
            return np.array(items)
        case {"pairs": pairs}:
            return dict(map(restore_parameter, pairs))
        case {"tuple": items}:
            return tuple(map(restore_parameter, items))
        case list():
            return list(map(restore_parameter, value))
    return value
