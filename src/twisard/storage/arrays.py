"""Checked access to the arrays of a model file, since kernels don't check bounds."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

NARROW = (np.uint8, np.float32, np.float64)
"""The types in which :func:`narrowest` gives rows."""


class CheckedArrays:
    """Named arrays from a file, which are checked as they are taken, since they may be damaged or crafted."""

    def __init__(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def section(self, name: str) -> "CheckedArrays":
        """The arrays whose names start with ``name`` and a dot."""
        return CheckedArrays(self._arrays, f"{self._prefix}{name}.")

    def __bool__(self) -> bool:
        return any(name.startswith(self._prefix) for name in self._arrays)

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def take(
        self,
        name: str,
        dtype: type | tuple[type, ...],
        *shape: int | None,
        low: float = -np.inf,
        high: float = np.inf,
        gaps: bool = False,
    ) -> np.ndarray:
        """The array ``name``, if it has this type and shape (None for any length) and is finite and in range.

        ``gaps`` allows NaN. Anything else raises a ValueError.
        """
        name = self._prefix + name
        array = self._arrays.get(name)
        require(array is not None, f"the array {name} is missing")
        assert array is not None
        require(
            array.dtype in (dtype if isinstance(dtype, tuple) else (dtype,)), f"{name} has the wrong type"
        )
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        require(fits, f"{name} has the wrong shape")
        values = array[~np.isnan(array)] if gaps else array
        if values.size:
            least, most = values.min().item(), values.max().item()
            require(
                -np.inf < least and low <= least and most <= high and most < np.inf, f"{name} is out of range"
            )
        return array


def require(condition: object, complaint: str) -> None:
    """Raise a ValueError unless a model file meets ``condition``."""
    if not condition:
        raise ValueError(complaint)


def section(name: str, arrays: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Name arrays so that :meth:`CheckedArrays.section` finds them."""
    return {f"{name}.{key}": np.asarray(array) for key, array in arrays.items()}


def narrowest(rows: np.ndarray) -> np.ndarray:
    """The rows in the smallest type that holds them exactly."""
    with np.errstate(all="ignore"):
        narrow = (rows.astype(dtype) for dtype in NARROW)
        return next((each for each in narrow if np.array_equal(each, rows, equal_nan=True)), rows)
