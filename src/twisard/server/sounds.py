"""Signals that the server makes itself: WAV files to play, and made-up ones to warm up and document it."""

import io
import wave
from importlib.util import find_spec
from typing import Any

import numpy as np

from twisard.signals.column import SignalColumn
from twisard.table.schema import Schema

_MOST_EXAMPLE_VALUES = 4096
"""An example has the model's usual length if it then has no more values than this, which a page can show."""
_FEWEST_EXAMPLE_SAMPLES = 16
_FULL_SCALE = 2**15


def signal_columns(schema: Schema) -> dict[str, SignalColumn]:
    """The columns of signals and sounds, by name."""
    return {name: each for name, each in schema.vectorizers.items() if isinstance(each, SignalColumn)}


def to_wav(samples: np.ndarray, rate: int) -> bytes:
    """Samples of shape (channels, samples) in 16 bits. Gaps are silent. What would clip is scaled."""
    samples = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
    levels = np.round(samples / np.abs(samples).max(initial=1) * _FULL_SCALE).clip(max=_FULL_SCALE - 1)
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((len(samples), 2, rate, 0, "NONE", ""))
        file.writeframes(levels.T.astype(np.int16).tobytes())
    return content.getvalue()


def example_signal(column: SignalColumn) -> np.ndarray:
    """A tone in each channel, short enough to be shown."""
    most = max(_MOST_EXAMPLE_VALUES // column.n_channels, _FEWEST_EXAMPLE_SAMPLES)
    return _tones(column.n_channels, min(column.features.length, most))


def trial_signals(schema: Schema) -> list[dict[str, Any]]:
    """Cells for the columns of signals that take every path: numbers, and a sound that must be converted."""
    columns = signal_columns(schema)
    numbers = {
        name: _tones(each.n_channels, each.window) if each.window else example_signal(each)
        for name, each in columns.items()
    }
    sounds = {
        name: to_wav(numbers[name].repeat(2, axis=1), 2 * each.rate)
        for name, each in columns.items()
        if each.rate and each.n_channels == 1 and find_spec("soundfile")
    }
    return [numbers, numbers | sounds]


def _tones(n_channels: int, length: int) -> np.ndarray:
    return np.asarray(np.sin(np.outer(np.arange(n_channels) + 1, np.arange(length)) / 3).round(2))
