"""All that the C runtime needs to know of one model, under the names that it uses."""

import unicodedata
from dataclasses import dataclass, field
from functools import cache
from typing import Any, cast

import numpy as np

from twisard.encoding.affine import Affine
from twisard.encoding.channels import CATEGORY_CHANNELS
from twisard.encoding.encoder import Encoder
from twisard.encoding.rounding import smallest_exact
from twisard.export.rams import class_bits, ram_arrays
from twisard.memory.rams import Memory
from twisard.model.calibration.fitted import Calibration
from twisard.model.default.scorer import PValueScorer
from twisard.model.fitted import FittedModel
from twisard.model.paper_scorers import FARTHEST
from twisard.model.plan import Plan
from twisard.model.score import invariants, mahalanobis, marginals
from twisard.model.score.evidence import HIGHEST, LEAD_WEIGHT, RULED_OUT
from twisard.model.score.head import CANDIDATES, NEAR, SHARPNESS, Head
from twisard.model.score.layer import LOWEST_LOGIT
from twisard.model.score.penalties import Penalties
from twisard.model.score.suspects import Suspects
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState
from twisard.table.cells import cell_text
from twisard.table.kinds import CATEGORY
from twisard.table.rows import FAR
from twisard.table.schema import Schema

_LETTERS_END = 0x20000
"""No character from this code point on has a case, or is a space."""
_LONGEST_RUN = 255
"""The most code points that a run of letters may span, so that its length fits in a byte."""
_CODE_BYTES = 4096
_CODE_BYTES_OF = {"n_categories": 3072, "n_directions": 896, "has_probabilities": 448, "n_trees": 448}
"""The bytes allowed for the runtime's code, and for the parts of it that only some models have. Tests check
-Os builds against them."""
_POINTER_BYTES = 8


@dataclass
class Constants:
    """A model's constants, by their names in C.

    ``numbers`` become macros. An array of floats must be multiplied by its power of two in ``units``.
    """

    numbers: dict[str, float] = field(default_factory=dict)
    texts: dict[str, list[bytes]] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, float] = field(default_factory=dict)

    def add(self, **values: Any) -> None:
        """Add numbers and arrays by name. Each array is stored in the smallest type that holds it exactly."""
        for name, value in values.items():
            if not isinstance(value, np.ndarray):
                self.numbers[name] = float(value) if isinstance(value, float | np.floating) else int(value)
            elif value.dtype.kind == "f":
                self.arrays[name], exponent = smallest_exact(value.ravel().astype(np.float64))
                self.units[name] = 2.0**exponent
            else:
                low, high = int(value.min(initial=0)), int(value.max(initial=0))
                self.arrays[name] = value.ravel().astype(
                    np.min_scalar_type(min(low, -high - 1) if low else high)
                )

    def add_map(self, name: str, affine: Affine) -> None:
        self.add(**{name: affine.weights, f"{name}_bias": affine.bias})

    @property
    def nbytes(self) -> int:
        """The model's bytes once it is compiled for size, including the runtime's code."""
        texts = sum(len(text) + 1 + _POINTER_BYTES for each in self.texts.values() for text in each)
        code = _CODE_BYTES + sum(size for name, size in _CODE_BYTES_OF.items() if self.numbers.get(name))
        return code + texts + sum(array.nbytes for array in self.arrays.values())


def constants_of(model: FittedModel) -> Constants:
    """Collect the constants of a default model."""
    found, state, calibration = Constants(), model.answering, cast(Calibration, model.calibration)
    labels = map(cell_text, state.class_index.classes.tolist())
    found.texts["classes"] = [_utf8(label) for label in labels]
    cells = _add_columns(found, model.schema_)
    _add_encoder(found, state.plan.encoder, cells)
    _add_rams(found, state, calibration.suspects)
    if calibration.classifier is not None:
        _add_classifier(found, calibration.classifier, state)
    elif len(state.class_index.classes) > 1:
        index = state.class_index
        found.add(
            level_sums=state.level_sums[index.ids[:-1]],
            class_rows=index.counts[:-1],
            farthest_from_mean=FARTHEST,
        )
    _add_penalties(found, calibration.penalties, state.plan, cells)
    _add_decision(found, calibration, cast(PValueScorer, model.scorer), state)
    return found


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _add_columns(found: Constants, schema: Schema) -> np.ndarray:
    """Add the schema. Returns the index of each bound column among C's cells, where categories come last."""
    categorical, categories = (
        schema.categorical,
        [name for name in schema.plain if schema.fields[name] == CATEGORY],
    )
    numbers, infinite = (
        [name for name in schema.plain if schema.fields[name] != CATEGORY],
        set(schema.infinite),
    )
    for kind, names in (("number", numbers), ("category", categories), ("vector", schema.vectorizers)):
        found.texts[f"{kind}_columns"] = [_utf8(name) for name in names]
    cells = np.argsort(np.argsort(categorical, kind="stable"))
    largest = np.finfo(np.float64).max
    usable = [
        np.repeat(values, 2) if name in categories else np.array([-largest, *values, largest])
        for name, values in schema.usable.items()
    ]
    found.add(
        n_numbers=len(cells) - len(categories),
        n_categories=len(categories),
        n_vectors=len(schema.widths),
        n_plain_numbers=len(numbers),
        n_cells=len(cells),
        vector_lengths=np.array(schema.widths, np.int64),
        infinity_is_gap=np.array([name in infinite for name in schema.sources])[~categorical],
        far=FAR,
        n_moving=len(usable),
        moving=cells[[schema.plain.index(name) for name in schema.usable]],
        usable_starts=np.cumsum([0, *map(len, usable)]),
        usable=np.concatenate([np.empty(0), *usable]),
    )
    if categories:
        cased = [sorted((schema.cased or {}).get(name, ())) for name in categories]
        found.add(
            as_typed=schema.cased is None,
            category_channels=CATEGORY_CHANNELS,
            category_seeds=np.flatnonzero(categorical),
            cased_starts=np.cumsum([0, *map(len, cased)]),
            cased=np.concatenate(cased, dtype=np.float64),
            **_unicode_tables(),
        )
    return cells


def _add_encoder(found: Constants, encoder: Encoder, cells: np.ndarray) -> None:
    channels, views, thermometer = encoder.channels, encoder.views, encoder.thermometer
    assert views is not None
    n_channels, n_linear, n_kernel = views.widths
    found.add(
        n_channels=n_channels,
        n_linear=n_linear,
        n_kernel=n_kernel,
        n_features=encoder.n_features,
        flagged=cells[channels.flagged],
        n_centroids=len(channels.centroids),
        centroids=channels.centroids,
        distance_weights=channels.distance_weights,
        most_gaps=int(channels.most_gaps),
        resolution=thermometer.resolution,
        **views.scaler._asdict(),
    )
    if n_linear:
        found.add_map("linear", views.linear)
        found.add(mapped_low=thermometer.low[n_channels:], mapped_span=thermometer.span[n_channels:])
    if n_kernel:
        found.add(n_points=len(views.landmarks.bias))
        found.add_map("points", views.landmarks)
        found.add_map("mixing", views.mixing)


def _add_rams(found: Constants, state: ModelState, suspects: Suspects | None) -> None:
    wiring, index = state.plan.wiring, state.class_index
    n_ids, entries = int(np.count_nonzero(index.counts)), state.memory.entries(index.number_of_id)
    if suspects is not None:  # Their addresses are listed again, as those of a second class.
        both, n_ids = Memory.from_entries(wiring, entries), 2
        both.add(suspects.addresses.entries(np.array([1])))
        entries = both.entries()
    found.add(
        n_classes=len(index.classes),
        has_rival=index.counts[-1] > 0,
        n_rams=wiring.n_rams,
        suspects_cap=suspects.cap if suspects else 0,
        dropped_bits=64 - wiring.key_bits,
        class_bits=class_bits(n_ids),
        wire_starts=wiring.starts,
        wire_features=wiring.channels,
        wire_cuts=wiring.cuts,
        **ram_arrays(entries, wiring.key_bits, n_ids),
    )


def _add_classifier(found: Constants, classifier: Classifier, state: ModelState) -> None:
    head, forest, layer = classifier
    found.add(
        n_landmarks=0 if head is None else len(head.landmarks),
        n_trees=0 if forest is None else len(forest.roots),
        logit_weights=layer.logit_weights,
        class_biases=layer.class_biases,
        score_weights=layer.score_weights,
        confidence_weight=layer.confidence_weight,
        has_probabilities=layer.has_probabilities,
        lowest_logit=LOWEST_LOGIT,
        rival_has_landmark=classifier.rival(state) > 1,
    )
    if head is not None:
        _add_head(found, head)
    if forest is not None:
        found.add(**{f"tree_{name}": nodes for name, nodes in forest._asdict().items()})


def _add_head(found: Constants, head: Head) -> None:
    found.add_map("metric", head.metric)
    found.add_map("landmarks", head.distances)
    found.add(
        n_directions=head.landmarks.shape[1],
        n_candidates=min(CANDIDATES, len(head.weights)),
        landmark_starts=head.starts,
        weights=head.weights,
        near=NEAR,
        sharpness=SHARPNESS,
    )


def _add_penalties(found: Constants, penalties: Penalties, plan: Plan, cells: np.ndarray) -> None:
    constant, bins, distance, means = penalties
    found.add(
        rounding=invariants.ROUNDING,
        shortest=constant.lengths[0],
        longest=constant.lengths[1],
        length_penalty=constant.length_penalty,
        change_penalty=constant.change_penalty,
        n_constants=len(constant.columns),
        constant_cells=cells[constant.columns],
        constant_values=constant.values,
        n_bins=marginals.BINS if bins else 0,
        n_components=distance.components.shape[1] if distance else 0,
        n_centres=means.means.shape[1] if means else 0,
    )
    if bins:
        found.add(
            used_bins=bins.used,
            bin_scales=bins.scales,
            farthest_bin=marginals.FARTHEST,
            marginal_weight=bins.weight,
            usual_marginal=marginals.NOISE * len(bins.scales),
        )
    if distance:
        found.add(
            column_means=distance.means,
            column_scales=distance.scales,
            components=distance.components,
            precisions=distance.precisions,
            farthest_deviation=mahalanobis.FARTHEST,
            mahalanobis_weight=distance.weight,
        )
    if means:
        found.add(
            centres=means.means.T,
            centre_first=means.features_of(plan).start,
            centre_width=len(means.means),
            centre_weight=means.weight,
            usual_centre=means.usual,
        )


def _add_decision(
    found: Constants, calibration: Calibration, scorer: PValueScorer, state: ModelState
) -> None:
    numeric = ~state.plan.encoder.channels.categorical
    found.add(
        bound_low=calibration.bound.low[numeric],
        bound_high=calibration.bound.high[numeric],
        offsets=calibration.offsets,
        lead_weight=LEAD_WEIGHT,
        lead_cap=calibration.lead_cap,
        lowest=RULED_OUT,
        highest=HIGHEST,
        n_scores=len(calibration.reference.scores),
        false_reject_rate=scorer.false_reject_rate,
        least_confidence=scorer.least_confidence(calibration, state),
        has_class_rates=bool(scorer.class_rates),
        **calibration.reference._asdict(),
    )
    if scorer.class_rates:
        found.add(thresholds=scorer.thresholds(calibration, state))


@cache
def _unicode_tables() -> dict[str, np.ndarray]:
    """The tables with which the runtime strips spaces from a category and folds its case, as Python does."""
    runs: list[list[int]] = []
    long_folds: list[int] = []
    for point in range(_LETTERS_END):
        if (letter := chr(point)) == letter.casefold():
            continue
        folded = [*map(ord, unicodedata.normalize("NFC", letter.casefold()))]
        if len(folded) > 1:
            long_folds += [point, *folded, 0][:4]
        elif shift := folded[0] - point:
            _extend(runs, point, shift)
    firsts, lasts, steps, shifts = np.transpose(runs)
    return {
        "spaces": np.array([point for point in range(_LETTERS_END) if chr(point).isspace()]),
        "long_folds": np.array(long_folds),
        "fold_firsts": firsts,
        "fold_lasts": lasts,
        "fold_steps": steps,
        "fold_shifts": shifts,
    }


def _extend(runs: list[list[int]], point: int, shift: int) -> None:
    """Add a letter to the last run of letters that fold alike, or start a new run.

    A run is its first letter, the distance to its last, the step between its letters, and the shift that
    folds them.
    """
    first, last, step, its_shift = runs[-1] if runs else (0, 0, 1, 0)
    gap = point - first - last
    if shift == its_shift and point - first <= _LONGEST_RUN and (gap == step or not last):
        runs[-1][1:3] = point - first, gap
    else:
        runs.append([point, 0, 1, shift])
