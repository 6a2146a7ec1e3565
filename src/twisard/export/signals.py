"""The constants with which the C runtime describes raw signals."""

from typing import Any

import numpy as np

from twisard.limits import MAX_SAMPLES
from twisard.signals import features
from twisard.signals.column import LARGEST_FEATURE, SignalColumn
from twisard.table.schema import Schema

_SHARED = "N_MOMENTS N_SEGMENTS N_LINKS UNIT LOUDEST FINEST FAINTEST_BAND SILENCE GAPS_ONE_IN THRESHOLD_UNIT"
"""The constants of the features that C has under the same names."""


def signal_columns(schema: Schema) -> dict[str, SignalColumn]:
    return {name: each for name, each in schema.vectorizers.items() if isinstance(each, SignalColumn)}


def signal_constants(schema: Schema) -> dict[str, Any]:
    """By their names in C. Each array has a part for each column of signals."""
    columns = signal_columns(schema)
    layouts = [column.features for column in columns.values()]
    longest, patterns = (
        max(layouts, key=lambda each: each.frame),
        np.vstack([each.patterns for each in layouts]),
    )
    # A vector's place is among the numbers, and the categories are not.
    places = [schema.span(name).start - int(schema.categorical.sum()) for name in columns]
    window = schema.log.window if schema.log else 0
    return {
        "n_signals": len(columns),
        "is_signal": len(schema.columns) == 1,
        "window": window,
        "sample_rate": max(column.rate or 0 for column in columns.values()),
        "most_samples": window or MAX_SAMPLES,
        "most_signal_channels": max(each.n_channels for each in layouts),
        "signal_channels": np.array([each.n_channels for each in layouts]),
        "signal_places": np.array(places),
        "signal_widths": np.array([each.width for each in layouts]),
        "signal_frames": np.array([each.frame for each in layouts]),
        "signal_bands": np.array([each.n_bands for each in layouts]),
        "signal_patterns": np.array([each.n_patterns for each in layouts]),
        "is_sound": np.array([each.is_sound for each in layouts]),
        "longest_frame": longest.frame,
        "cosines": longest.cosines,
        "edges": np.concatenate([each.edges for each in layouts]),
        "edge_starts": np.cumsum([0, *(len(each.edges) for each in layouts)]),
        "pattern_starts": np.cumsum([0, *(len(each.patterns) for each in layouts)]),
        "dilations": patterns[:, 0],
        "taps": patterns[:, 1:4] @ [1, 9, 81],
        "pattern_thresholds": patterns[:, 4],
        "largest_feature": LARGEST_FEATURE,
    } | {name.lower(): getattr(features, name) for name in _SHARED.split()}
