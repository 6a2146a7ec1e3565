"""Noticing that a table holds raw samples, of which a model without a window can make little."""

import warnings

import numpy as np

from twisard.parameters import option_name
from twisard.table.means import means_by
from twisard.table.rows import Rows

_CELLS = 2**17
"""So many cells from the start of the table are examined, which keeps the check cheap beside a fit."""
_FEWEST_SAMPLES, _MOST_CHANNELS = 1000, 16
"""A shorter log is too short to cut into windows, and a wider one is taken for a process's readings."""
_FEWEST_ACROSS, _FEWEST_ROWS = 64, 16
"""A table with a window in each row has at least so many columns, and needs so many rows to show it."""
_LONGEST_LAG, _SWING = 64, -0.25
"""A column oscillates if it is correlated with itself this negatively, within so many samples."""
_NEARLY_THE_SAME = 0.2
"""Samples look alike in every class: it explains less than this share of their variance."""


class RawSamplesWarning(UserWarning):
    """The training rows look like the raw samples of a signal, and the model was not told so.

    One sample says little about its signal, so such a model names few classes rightly and misses new ones.
    With ``window``, it describes each stretch of samples by its frequencies and patterns.
    """


def advise_window(rows: Rows, classes: np.ndarray, n_columns: int) -> None:
    """Warn if these rows of numbers, in their order, are samples of a signal or windows of one."""
    if n_columns >= _FEWEST_ACROSS and len(rows) >= _FEWEST_ROWS:
        block = rows.block(0, min(max(_CELLS // n_columns, _FEWEST_ROWS), len(rows)))
        if _are_windows(np.nan_to_num(block.astype(np.float64))):
            option = option_name(f"window={n_columns}", f"--window {n_columns}")
            warnings.warn(
                f"Each row looks like {n_columns:,} raw samples of a signal. As separate columns they say "
                "little, so many rows will be named wrongly and new classes missed. To describe each row by "
                f"its frequencies and patterns, pass {option}.",
                RawSamplesWarning,
                stacklevel=6,
            )
    elif n_columns <= _MOST_CHANNELS and len(rows) >= _FEWEST_SAMPLES and _are_samples(rows, classes):
        warnings.warn(
            "The rows look like raw samples of a signal, in time order. One sample says little, so many rows "
            "will be named wrongly and new classes missed. To judge stretches of samples, pass "
            f"{option_name('window=N', '--window N')}, where N samples span several of the signal's cycles.",
            RawSamplesWarning,
            stacklevel=6,
        )


@np.errstate(all="ignore")
def _are_samples(rows: Rows, classes: np.ndarray) -> bool:
    """Whether the classes come in long runs, which oscillate about the same level."""
    starts = np.append(0, np.flatnonzero(classes[1:] != classes[:-1]) + 1)
    if len(classes) < 2 * _LONGEST_LAG * len(starts):
        return False
    lengths = np.diff(starts, append=len(classes))
    longest = np.argsort(-lengths, kind="stable")[:_FEWEST_ROWS]
    runs = [rows.block(starts[at], starts[at] + min(lengths[at], _FEWEST_SAMPLES)) for at in longest]
    runs = [np.nan_to_num(run.astype(np.float64)) for run in runs]
    if np.mean([_oscillates(run.T) for run in runs]) <= 0.5:
        return False
    numbers, whole = np.repeat(np.arange(len(runs)), list(map(len, runs))), np.concatenate(runs)
    return bool(np.nanmedian(means_by(whole, numbers).var(axis=0) / whole.var(axis=0)) < _NEARLY_THE_SAME)


@np.errstate(all="ignore")
def _are_windows(block: np.ndarray) -> bool:
    """Whether all columns are alike, since a window may begin anywhere, and the rows oscillate."""
    spreads = block.var(axis=0)
    are_alike = block.mean(axis=0).var() < _NEARLY_THE_SAME * spreads.mean() and spreads.min() > 0
    return bool(are_alike and _oscillates(block[: _FEWEST_ROWS * 4]).mean() > 0.5)


def _oscillates(series: np.ndarray) -> np.ndarray:
    """Whether each row of ``series`` swings further than noise of its length would."""
    length = series.shape[1]
    spectra = np.fft.rfft(series - series.mean(axis=1, keepdims=True), 2 * length)
    products = np.fft.irfft(np.square(np.abs(spectra)))[:, : min(_LONGEST_LAG, length // 4) + 1]
    return np.asarray(products.min(axis=1) < min(_SWING, -4 / np.sqrt(length)) * products[:, 0])
