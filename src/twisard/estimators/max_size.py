"""Keeping a default model within its ``max_size``.

The state keeps all that was learned. Each calibration chooses how much of it to answer with, so the bound
holds however the model grows, and growing, forgetting and merging stay exact.
"""

import json
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np

from twisard.export.constants import constants_of
from twisard.export.rams import Layout
from twisard.model.calibration.fitted import Calibration
from twisard.model.default.scorer import PValueScorer
from twisard.model.default.shrinking import FEWEST_SCORES, recipe_within, scores_within, thinned
from twisard.model.planning.budget import RAM_SHARE
from twisard.model.state import ModelState
from twisard.parameters import option_name
from twisard.storage.files import SavedModel, least_file_bytes

_SPARE = 256
"""Bytes of the file that are reserved for parameters and metadata that are set later. The least size that an
error names has the same margin, since the plan for that size can take a few bytes more than the smallest."""
_SLACK = 0.01
"""If no more than this share of ``max_size`` is unused, filling it is not worth another calibration."""
_DETECTOR_RAM_SHARE = 0.8
"""The RAMs' share of the byte budget in a detector, whose score is mostly its matching."""
_FOREST_SHARE = 0.25
"""The forest's share of what the RAMs leave, if a forest of that size helps. The head has the rest."""
_SCORE_BYTES, _RAM_BYTES, _THRESHOLD_BYTES = 8, 8, 4
"""The exported bytes of a score with its p-value, of a RAM's offsets, and of a class's own threshold."""


class TooSmallError(ValueError):
    """Raised if even the smallest model is larger than ``max_size``.

    Its arguments are the parameter's name and value, the job that failed, and the smallest model's bytes when
    exported and when saved.
    """

    def __str__(self) -> str:
        name, max_size, job, exported, in_file = self.args
        least = max(exported, in_file) + _SPARE
        return (
            f"{name} is {max_size:,} bytes, too small {job}: the least that would do is "
            f"{least:,} bytes, or {-(-least // 1024)}KiB"
        )

    def count_metadata(self, metadata: dict[str, Any]) -> None:
        """Add the bytes of the metadata that the model would have been given after its fit."""
        self.args = (*self.args[:-1], self.args[-1] + len(json.dumps(json.dumps(metadata))))


class _Attempt(NamedTuple):
    """A trial calibration, its size in bytes, and the byte budget and number of RAMs that gave it."""

    calibration: Calibration
    size: int
    budget: float
    n_rams: int


def calibrate_within(
    max_size: int, model: SavedModel, calibrate: Callable[[ModelState], Calibration]
) -> Calibration:
    """The best calibration that fits or, if none does, the smallest."""
    state = cast(ModelState, model.learned)
    if not state.plan.recipe.compact:
        whole = calibrate(state)._replace(max_size=max_size)
        if not excess(model, whole):
            return whole
    costs, ram_share = _ram_costs(state), 0.0

    def rams_within(budget: float) -> int:
        return int(np.flatnonzero(costs <= budget)[-1]) + 1

    @cache
    def attempt(budget: float, n_rams: int, forest_share: float) -> _Attempt:
        """Calibrate within a byte budget. RAMs beyond their share of the budget come on top of it."""
        n_scores = scores_within(budget)
        taken = costs[rams_within(ram_share * budget) - 1] + _SCORE_BYTES * (n_scores - FEWEST_SCORES)
        found = calibrate(
            state.first(n_rams, recipe_within(state, n_rams, max(budget - taken, 0), forest_share))
        )
        found = thinned(found, n_scores)._replace(max_size=max_size, n_rams=n_rams)
        return _Attempt(found, _size(model, found, _SPARE), budget, n_rams)

    def filled(start: _Attempt, grown: Callable[[float], _Attempt]) -> _Attempt:
        """Grow ``start`` by all the unused bytes, and retry with fewer while the result is too large."""
        extra, slack = float(max_size - start.size), _SLACK * max_size
        for turn in count(1):
            if extra <= slack or (found := grown(extra)).size <= max_size:
                break
            extra -= turn * (found.size - max_size) + slack
        return found if extra > slack else start

    def with_more_rams(start: _Attempt, extra: float) -> _Attempt:
        return attempt(start.budget, rams_within(costs[start.n_rams - 1] + extra), forest_share)

    def with_budget(budget: float) -> _Attempt:
        return attempt(budget, rams_within(ram_share * budget), forest_share)

    best, forest_share = attempt(0, 1, 0.0), _FOREST_SHARE
    classifier = best.calibration.classifier
    ram_share = _DETECTOR_RAM_SHARE if classifier is None else RAM_SHARE if classifier.head else 0.5
    if classifier is not None and best.size < max_size:
        trial = with_budget(float(max_size - best.size)).calibration.classifier
        forest_share *= trial is not None and trial.forest is not None
    best = filled(best, with_budget)
    # The head gains more from each byte, but can use only so many. The rest go to the RAMs.
    return filled(best, partial(with_more_rams, best)).calibration


def thinned_within(model: SavedModel, calibration: Calibration) -> Calibration:
    """Thin the scores of a calibration that was given new ones, until the model fits."""
    found, n_scores = calibration, 2 * scores_within(calibration.max_size or 0)
    while excess(model, found) and n_scores > FEWEST_SCORES // 4:
        found = thinned(calibration, n_scores := 3 * n_scores // 4)
    return found


def excess(model: SavedModel, calibration: Calibration) -> int:
    """By how many bytes the model would be too large with that calibration."""
    if calibration.max_size is None:
        return 0
    return max(_size(model, calibration) - calibration.max_size, 0)


def check_fits(model: SavedModel, calibration: Calibration, job: str) -> None:
    """Raise a TooSmallError that names ``job`` if the model is too large with that calibration."""
    if excess(model, calibration):
        raise TooSmallError(option_name("max_size"), calibration.max_size, job, *_sizes(model, calibration))


def _size(model: SavedModel, calibration: Calibration, spare: int = 0) -> int:
    exported, in_file = _sizes(model, calibration)
    return max(exported, in_file + spare)


def _sizes(model: SavedModel, calibration: Calibration) -> tuple[int, int]:
    """The model's bytes when it is exported and compiled, and its bytes in its file."""
    # Bytes for class rates are always reserved, so that the rates can be set later.
    model = model._replace(calibration=calibration)
    exported = constants_of(model.fitted()._replace(scorer=PValueScorer(0.0))).nbytes
    return exported + _THRESHOLD_BYTES * len(model.classes), least_file_bytes(model)


def _ram_costs(state: ModelState) -> np.ndarray:
    """The exported bytes of the first 1, 2, ... RAMs, less those of the first RAM."""
    wiring, sizes = state.plan.wiring, np.diff(state.memory.entries().starts)
    n_ids = int(np.count_nonzero(state.class_index.counts))
    wire_bytes = 1 + np.min_scalar_type(state.plan.encoder.n_features - 1).itemsize
    tables = [
        Layout.smallest(sizes[: count + 1], wiring.key_bits, n_ids).nbytes for count in range(len(sizes))
    ]
    costs = np.array(tables) + wire_bytes * wiring.starts[1:] + _RAM_BYTES * np.arange(len(sizes))
    return costs - costs[0]
