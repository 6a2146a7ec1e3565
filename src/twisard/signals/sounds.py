"""Reading sound files a block at a time, at the rate that a model wants."""

import base64
import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

from twisard.embedding.flaws import DamagedFileError
from twisard.embedding.libraries import require
from twisard.table.media import is_data_url

_BLOCK = 2**18
"""About so many samples are read at a time."""
_STEREO = 2
"""Up to so many channels are mixed into one, since a sound is the same in stereo. More are sensors."""
_ZERO_CROSSINGS, _KAISER_BETA = 64, 8.0
"""The filter that converts a rate. SciPy's default is far shorter, and would dull the highest band."""
_FINEST_RATIO = 1000
"""The ratio of two rates is rounded to a fraction with at most this below the line, to bound the filter."""


def shape_and_rate(sound: Any) -> tuple[int, int, int]:
    """The channels, samples and rate of a sound, from its header."""
    with _opened(sound) as file:
        return file.channels if file.channels > _STEREO else 1, file.frames, file.samplerate


def sound_blocks(sound: Any, rate: int) -> Iterator[np.ndarray]:
    """The samples of a path, bytes or a data URL at ``rate``, in blocks of shape (channels, samples)."""
    with _opened(sound) as file:
        if file.samplerate < rate:
            raise ValueError(
                f"{_name(sound)} has a sample rate of {file.samplerate:,} Hz, and lacks the high tones of "
                f"the model's {rate:,} Hz. Record at that rate, or fit again with some sounds like this one"
            )
        blocks = _mixed_blocks(file)
        ratio = Fraction(rate, file.samplerate).limit_denominator(_FINEST_RATIO)
        if not ratio:
            raise ValueError(f"{_name(sound)} has a sample rate of {file.samplerate:,} Hz, which is too high")
        yield from blocks if ratio == 1 else _converted(blocks, *ratio.as_integer_ratio())


@contextmanager
def _opened(sound: Any) -> Iterator[Any]:
    soundfile = require("soundfile", "audio")
    try:
        if is_data_url(sound):
            source: Any = io.BytesIO(base64.b64decode(sound.partition(",")[2]))
        elif isinstance(sound, bytes):
            source = io.BytesIO(sound)
        elif not os.path.isfile(source := os.fspath(sound).strip()):  # noqa: PTH113 (it takes any text)
            raise DamagedFileError(f"there is no sound at {source:.300}")
        with soundfile.SoundFile(source) as file:
            if not file.frames:
                raise DamagedFileError(f"{_name(sound)} has no samples")
            yield file
    except soundfile.LibsndfileError as error:
        problem = (
            f"{_name(sound)} is damaged, or is no WAV, FLAC, OGG or MP3 ({error.error_string.strip('.')})"
        )
        raise DamagedFileError(problem) from None


def _name(sound: Any) -> str:
    return "the sound" if isinstance(sound, bytes) or is_data_url(sound) else f"the sound {os.fspath(sound)}"


def _mixed_blocks(file: Any) -> Iterator[np.ndarray]:
    while len(block := file.read(max(_BLOCK // file.channels, 1), always_2d=True)):
        yield block.T if file.channels > _STEREO else block.mean(axis=1)[None]


def _converted(blocks: Iterator[np.ndarray], up: int, down: int) -> Iterator[np.ndarray]:
    """Resample by ``up / down``. Each stretch is filtered with a margin, so the seams don't show."""
    margin = down * math.ceil(_ZERO_CROSSINGS / up)

    def convert(samples: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.signal.resample_poly(samples, up, down, axis=1, window=_low_pass(down)))

    held, n_done = None, 0
    for block in blocks:
        held = block if held is None else np.hstack([held, block])
        if (stop := (held.shape[1] - margin) // down * down) > max(n_done, _BLOCK // 2, margin):
            yield convert(held)[:, n_done * up // down : stop * up // down]
            held, n_done = held[:, stop - margin :], margin
    if held is not None:
        yield convert(held)[:, n_done * up // down :]


@lru_cache(maxsize=8)
def _low_pass(down: int) -> np.ndarray:
    taps = scipy.signal.firwin(2 * _ZERO_CROSSINGS * down + 1, 1 / down, window=("kaiser", _KAISER_BETA))
    return np.asarray(taps)
