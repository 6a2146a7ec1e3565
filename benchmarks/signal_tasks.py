"""The eight tasks of the signals benchmark. docs/data.md credits their data.

signals/bearings.npz       One recording at 12 kHz for each of ten states. Its first 60% is for training.
signals/spoken_digits.zip  PART/SPEAKER/DIGIT_TAKE.wav, for train and test. The class is the speaker in one
                           task, and the digit in another.
signals/NAME.npz           x_train, y_train, x_test and y_test from the UCR and UEA archives, as (rows,
                           channels, samples). A shorter series ends in NaN.
"""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.trials import KNOWN_SHARE

ARCHIVED = ("ACSF1", "BasicMotions", "JapaneseVowels", "OSULeaf", "PickupGestureWiimoteZ")
TASKS = ("bearings", "speakers", "spoken digits", *ARCHIVED)
BEARINGS_WINDOW = 1024
_BEARINGS_TRAINING_SHARE = 0.6


class Signals(NamedTuple):
    """Arrays of shape (channels, samples), and the class of each."""

    X: list[np.ndarray]
    y: np.ndarray

    def where(self, chosen: np.ndarray) -> "Signals":
        return Signals([self.X[at] for at in np.flatnonzero(chosen)], self.y[chosen])


def load_task(name: str, data: Path) -> tuple[Signals, Signals]:
    """A task's training and test signals."""
    if name == "bearings":
        return tuple(map(_windows, bearing_recordings(data)))
    if name in ARCHIVED:
        arrays = np.load(data / "signals" / f"{name}.npz")
        return tuple(
            Signals([each[:, ~np.isnan(each[0])] for each in arrays[f"x_{part}"]], arrays[f"y_{part}"])
            for part in ("train", "test")
        )
    with zipfile.ZipFile(data / "signals" / "spoken_digits.zip") as archive:
        return tuple(_spoken(archive, part, name == "speakers") for part in ("train", "test"))


def bearing_recordings(data: Path) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The training part and the test part of each state's recording."""
    whole = {state: each.astype(float) for state, each in np.load(data / "signals" / "bearings.npz").items()}
    ends = {state: int(_BEARINGS_TRAINING_SHARE * len(each)) for state, each in whole.items()}
    return tuple(
        {state: np.split(each, [ends[state]])[part] for state, each in whole.items()} for part in (0, 1)
    )


def draw_known(labels: np.ndarray, seed: int) -> np.ndarray:
    """The classes that a trial trains on."""
    classes = np.unique(labels)
    return np.random.default_rng(seed).permutation(classes)[: round(KNOWN_SHARE * len(classes))]


def _windows(recordings: dict[str, np.ndarray]) -> Signals:
    found = [
        (each[None, start : start + BEARINGS_WINDOW], state)
        for state, each in recordings.items()
        for start in range(0, len(each) - BEARINGS_WINDOW + 1, BEARINGS_WINDOW)
    ]
    return Signals([window for window, _ in found], np.array([state for _, state in found]))


def _spoken(archive: zipfile.ZipFile, part: str, by_speaker: bool) -> Signals:
    paths = [Path(name) for name in sorted(archive.namelist()) if name.startswith(part)]
    sounds = [soundfile.read(io.BytesIO(archive.read(path.as_posix())))[0][None] for path in paths]
    return Signals(sounds, np.array([path.parent.name if by_speaker else path.name[0] for path in paths]))
