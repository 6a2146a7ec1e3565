"""Signals that are given as numbers, and the copies of them that a model's state keeps."""

import json
import struct
from typing import Any

import numpy as np

from twisard.limits import MAX_CHANNELS, MAX_SAMPLES
from twisard.parameters import option_name
from twisard.table.media import is_written_signal

MAX_COPY_BYTES = 2**21
"""A longer signal is kept only as its features and its path. This is 24 seconds of sound at 44.1 kHz."""

_COPY = struct.Struct("<8sHc")
"""A copy begins with a mark, its number of channels, and the letter of its NumPy type."""
_MARK = b"\x89SIGNAL\n"


def read_numbers(item: Any) -> np.ndarray | None:
    """An array, nested lists, JSON or a copy, with the shape (channels, samples). None for a sound file."""
    if isinstance(item, bytes):
        return _read_copy(item) if item.startswith(_MARK) else None
    if is_written_signal(item):
        try:
            item = json.loads(item)
        except (ValueError, RecursionError):
            raise ValueError(f"{item[:40]!r} is not a list of numbers") from None
    if isinstance(item, str) or hasattr(item, "__fspath__"):
        return None
    try:
        # A frame has a row for each sample, and Arrow gives nested lists as an array of arrays.
        samples = np.asarray(item).T if hasattr(item, "columns") else np.asarray(item)
        if samples.dtype.kind == "O":
            samples = np.array(samples.tolist(), np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("a signal must be numbers, with as many in each channel") from None
    if samples.dtype.kind not in "biuf" or samples.ndim not in (1, 2):
        raise ValueError(
            f"a signal must be numbers of shape (channels, samples), got {samples.dtype} of {samples.shape}"
        )
    return np.atleast_2d(samples)


def check_length(n_values: int) -> None:
    """Refuse a signal that is too long to be described at once."""
    if n_values > MAX_SAMPLES:
        raise ValueError(
            f"the signal has more than {MAX_SAMPLES:,} samples, which is the limit. A model that is fitted "
            f"with {option_name('window')} takes recordings of any length"
        )


def write_copy(samples: np.ndarray, is_sound: bool) -> bytes | None:
    """A signal as bytes, or None if it is too long. Only a sound loses precision, and too little to hear."""
    with np.errstate(over="ignore"):
        narrow = samples.astype("<f2" if is_sound else "<f4")
    exact = is_sound or np.array_equal(narrow, samples, equal_nan=True)
    values = narrow if exact else samples.astype("<f8")
    if values.nbytes > MAX_COPY_BYTES:
        return None
    return _COPY.pack(_MARK, len(values), values.dtype.char.encode()) + values.tobytes()


def _read_copy(copy: bytes) -> np.ndarray:
    _, n_channels, letter = _COPY.unpack_from(copy.ljust(_COPY.size, b"\0"))
    if letter not in b"efd" or not 0 < n_channels <= MAX_CHANNELS:
        raise ValueError("the copy of a signal is damaged")
    return np.frombuffer(copy, f"<{letter.decode()}", offset=_COPY.size).reshape(n_channels, -1)
