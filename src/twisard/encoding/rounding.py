"""Storing floats in few bytes: rounding them, and finding the smallest type that holds them exactly."""

import numpy as np

_EXPONENTS = 100
"""The limit on the binary exponent of a grid's step, in either direction, so that float32 can hold
the step."""


def to_grid(values: np.ndarray) -> np.ndarray:
    """Round each value to an int8 times a power of two. All the values share that power."""
    step, most = grid_step(values), np.iinfo(np.int8).max
    return (np.round(values.astype(np.float64) / step).clip(-most, most) * step).astype(values.dtype)


def grid_step(values: np.ndarray) -> float:
    """The power of two whose multiples :func:`to_grid` rounds these values to."""
    return 2.0 ** _grid_exponent(values, np.int8)


def to_single(values: np.ndarray, tolerance: np.ndarray | None = None) -> np.ndarray:
    """Round doubles to float32 where that moves them by under ``tolerance``, by default a millionth part."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
    return np.where(
        np.abs(rounded - values) < (1e-6 * np.abs(values) if tolerance is None else tolerance),
        rounded,
        values,
    )


def smallest_exact(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Find the array of the smallest type, and an exponent, such that ``array * 2**exponent == values``."""
    with np.errstate(all="ignore"):
        for dtype in (np.int8, np.int16):
            exponent = _grid_exponent(values, dtype)
            whole = np.ldexp(values.astype(np.float64), -exponent).astype(dtype)
            if np.array_equal(np.ldexp(whole.astype(np.float64), exponent), values):
                return whole, exponent
        single = values.astype(np.float32)
        return single if np.array_equal(single, values, equal_nan=True) else values, 0


def _grid_exponent(values: np.ndarray, dtype: type) -> int:
    largest = np.frexp(np.abs(values).max(initial=0))[1]
    return int(np.clip(largest - np.iinfo(dtype).bits + 1, -_EXPONENTS, _EXPONENTS))
