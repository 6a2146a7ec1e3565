"""The summaries behind explanations, as named arrays."""

from typing import Any

import numpy as np

from twisard.explanation.summaries import Summaries, withholding
from twisard.limits import MAX_ROWS
from twisard.model.state import ModelState
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.storage.plan import restore_scaler


def export_summaries(summaries: Summaries, state: ModelState) -> dict[str, np.ndarray]:
    """The summaries' arrays. The names of categories are left out, and go in the header."""
    arrays = {name: array for name, array in summaries._asdict().items() if isinstance(array, np.ndarray)}
    del arrays["withheld"]  # It follows from the centres and the small classes.
    symbols, arrays["centre_symbols"] = np.unique(summaries.centre_symbols, return_inverse=True)
    own_scaler = {} if state.plan.encoder.views else section("scaler", summaries.scaler._asdict())
    return arrays | own_scaler | {"symbols": symbols}


def restore_summaries(stored: CheckedArrays, state: ModelState, names: Any) -> Summaries:
    channels, views, take = state.plan.encoder.channels, state.plan.encoder.views, stored.take
    n_classes, n_columns, n_numeric = (
        len(state.class_index.classes),
        len(channels.categorical),
        channels.n_numeric,
    )
    centres, symbols = (
        take("centres", np.float16, None, n_numeric),
        take("symbols", np.float64, None, gaps=True),
    )
    n_symbols = n_columns - n_numeric + len(channels.flagged)
    tallies = take("tallies", np.int64, None, 4, low=-1)
    require(((tallies[:, 3] > 0) & (tallies[:, 3] <= MAX_ROWS)).all(), "a tally is out of range")
    summaries = Summaries(
        views.scaler if views else restore_scaler(stored.section("scaler"), len(channels.columns)),
        centres,
        symbols[take("centre_symbols", np.int64, len(centres), n_symbols, low=0, high=len(symbols) - 1)],
        take("centre_classes", np.int64, len(centres), low=0, high=n_classes - 1),
        take("noise", np.float64, n_numeric, low=0, high=4),
        take("ranges", np.float64, n_classes, 2, n_numeric, gaps=True),
        take("empty", np.float32, n_classes, n_columns, low=0, high=1),
        tallies,
        restore_names(names),
    )
    return withholding(summaries, state)


def restore_names(names: Any) -> dict[int, str]:
    """The text of each category code, from JSON."""
    require(all(isinstance(text, str) for text in names.values()), "a category's name is not text")
    return {int(code): text for code, text in names.items()}
