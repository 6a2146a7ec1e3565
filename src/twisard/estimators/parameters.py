"""Checks on constructor parameters."""

import numbers
from typing import Any

import numpy as np

from twisard.limits import check_limit


def check_count(name: str, value: Any, limit: int) -> int:
    """``value`` as an int, if it is a whole number from 1 to ``limit``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}")
    check_limit(name, int(value), limit)
    return int(value)


def check_rate(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise ValueError(f"false_reject_rate must be a share from 0 up to 1, such as 0.05, got {value!r}")
    return float(value)


def make_generator(random_state: Any) -> np.random.Generator:
    """A generator from any ``random_state`` that scikit-learn takes, or from a generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be a non-negative whole number or None, got {random_state!r}"
        ) from None
