"""A classifier's thresholds for its rates, worked out once for each calibration and setting."""

import warnings
import weakref
from typing import Any

import numpy as np

from twisard.model.calibration.class_rates import class_thresholds, expected_rates, rates_of
from twisard.model.calibration.error_rate import UNREACHABLE, least_confidence
from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.p_values import KnownScores
from twisard.model.score.evidence import RULED_OUT
from twisard.parameters import option_name
from twisard.table.names import list_names

# Kept apart from the model, which predicting must not change.
_latest: "weakref.WeakKeyDictionary[KnownScores, tuple[Any, np.ndarray]]" = weakref.WeakKeyDictionary()
_latest_confidence: "weakref.WeakKeyDictionary[KnownScores, tuple[np.ndarray, float, float]]" = (
    weakref.WeakKeyDictionary()
)


class ClassRateWarning(UserWarning):
    """A class can't be held to its rate, or does not exist."""


def thresholds_for(
    calibration: Calibration, classes: np.ndarray, class_rates: Any, rate: float
) -> np.ndarray:
    """The least accepted score in each nearest class. Warns, once, of rates that can't be kept."""
    known, named = calibration.known, {} if isinstance(class_rates, str) else dict(class_rates or {})
    setting = rate, named or class_rates or None
    if (latest := _latest.get(known)) is not None and latest[0] == setting:
        return latest[1]
    rates = rates_of(class_rates, classes, rate)
    thresholds = class_thresholds(known, rates, calibration.reference.least_accepted(rate), RULED_OUT)
    if absent := [label for label in named if label not in set(classes.tolist())]:
        warnings.warn(
            f"A rate is set for {list_names(absent)}, but there is no such class.",
            ClassRateWarning,
            stacklevel=2,
        )
    expected, sizes = expected_rates(known, thresholds, rates, rate)
    if len(missed := np.flatnonzero(expected > rates + 1e-6)):
        worst = missed[sizes[missed].argmax()]
        warnings.warn(
            f"The rate that was asked for can't be kept for {list_names(classes[missed].tolist())}. There "
            "are too few rows to set it by, or too many that look like a larger class. "
            f"{classes.tolist()[worst]!r} gets about {100 * expected[worst]:.2g}% from {sizes[worst]:,.0f} "
            "rows, "
            f"not {100 * rates[worst]:g}%. Learn more rows of it, or ask for a higher rate.",
            ClassRateWarning,
            stacklevel=2,
        )
    _latest[known] = setting, thresholds
    return thresholds


def require_confidence(calibration: Calibration, job: str) -> None:
    """Raise a ValueError that names the ``job`` if the calibration has no probabilities."""
    if not calibration.has_confidence:
        raise ValueError(
            f"{job} needs probabilities, which a model from before version 0.3.0 doesn't have: "
            f"{option_name('refit()', '`twisard refit`')} gives it them"
        )


def confidence_for(known: KnownScores, thresholds: np.ndarray, bound: float) -> float:
    """The confidence that holds wrong answers to the ``bound``. Warns once if the rows show none."""
    if (
        (latest := _latest_confidence.get(known)) is not None
        and latest[0] is thresholds
        and latest[1] == bound
    ):
        return latest[2]
    least, name = least_confidence(known, thresholds, bound), option_name("max_error_rate")
    if least is None:
        least = 1 - bound
        warnings.warn(
            f"There are too few calibration rows to check a {name} of {bound:g}. Rows get a class only at a "
            f"confidence of {least:g} or more, so the bound is an estimate. Learn more rows to make it hold.",
            stacklevel=2,
        )
    elif least == UNREACHABLE:
        warnings.warn(
            f"Even the model's surest answers are wrong more often than a {name} of {bound:g} allows, so no "
            "row gets a class. Raise it, or learn more rows.",
            stacklevel=2,
        )
    _latest_confidence[known] = thresholds, bound, least
    return least


def describe_rates(
    calibration: Calibration, classes: np.ndarray, class_rates: Any, rate: float
) -> dict[Any, dict[str, Any]]:
    """For each class: its own rate if it has one, the rate to expect, and the rows which that rests on."""
    rates = rates_of(class_rates, classes, rate)
    thresholds = thresholds_for(calibration, classes, class_rates, rate)
    expected, sizes = expected_rates(calibration.known, thresholds, rates, rate)
    columns = (each.tolist() for each in (classes, rates, expected, sizes))
    return {
        label: {"asked": None if np.isnan(asked) else asked, "expected": got if n else None, "rows": int(n)}
        for label, asked, got, n in zip(*columns, strict=True)
    }
