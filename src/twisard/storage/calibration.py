"""Each scorer's calibration, as named arrays."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from twisard.encoding.affine import Affine
from twisard.limits import MAX_ROWS
from twisard.memory.entries import Entries, is_canonical
from twisard.memory.rams import Memory
from twisard.model.calibration.figures import Figures
from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.p_values import KnownScores, ReferenceScores
from twisard.model.calibration.persistence import Persistence
from twisard.model.calibration.rows import Basis
from twisard.model.paper_scorers import Thresholds
from twisard.model.score.forest import Forest
from twisard.model.score.head import Head
from twisard.model.score.invariants import Invariants
from twisard.model.score.layer import N_TERMS, Layer
from twisard.model.score.mahalanobis import Mahalanobis
from twisard.model.score.marginals import BINS, Marginals
from twisard.model.score.outer_bound import OuterBound
from twisard.model.score.penalties import Centres, Penalties
from twisard.model.score.suspects import Suspects
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState
from twisard.storage.arrays import CheckedArrays, require, section

_LARGEST_WEIGHT = 1e6
"""A weight of the layer past this is damage, and could overflow a logit."""


def export_calibration(calibration: object) -> dict[str, np.ndarray]:
    """The arrays of a calibration of either kind. WiSARD has no calibration, and gives none."""
    if isinstance(calibration, Thresholds):
        return section("thresholds", calibration._asdict())
    if not isinstance(calibration, Calibration):
        return {}
    arrays = {
        "offsets": calibration.offsets,
        "lead_cap": np.array(calibration.lead_cap),
        "ranks": np.array([calibration.n_rows, calibration.least_rank], np.float64),
        "basis": np.array(list(Basis).index(calibration.basis), np.int64),
    }
    if calibration.max_size is not None:
        arrays["size"] = np.array([calibration.max_size, calibration.n_rams or 0], np.int64)
    if calibration.persistence is not None:
        arrays["persistence"] = np.array(calibration.persistence, np.float64)
    if calibration.n_behind:
        arrays["n_behind"] = np.array(calibration.n_behind, np.int64)
    arrays |= section("bound", calibration.bound._asdict()) | section(
        "reference", calibration.reference._asdict()
    )
    if calibration.figures.most_copies:
        arrays |= section("figures", calibration.figures._asdict())
    known = _fields(calibration.known)
    # The flags are saved as int16, because only arrays of wider whole numbers are packed.
    arrays |= section("known", known | {"pooled": known["pooled"].astype(np.int16)})
    if (classifier := calibration.classifier) is not None:
        head, forest, layer = classifier
        arrays |= section("layer", _fields(layer)) | section("forest", forest._asdict() if forest else {})
        if head is not None:
            parts = _fields(head)
            arrays |= section("head", section("metric", parts.pop("metric")._asdict()) | parts)
    if (suspects := calibration.suspects) is not None:
        starts, keys, *_ = suspects.addresses.entries()
        arrays |= section(
            "suspects", {"starts": starts, "keys": keys, "cap": suspects.cap, "n_rows": suspects.n_rows}
        )
    for name, penalty in calibration.penalties._asdict().items():
        arrays |= section(name, _fields(penalty) if penalty else {})
    return section("calibration", arrays)


def _fields(part: Any) -> dict[str, Any]:
    """The fields of a named tuple or a data class."""
    names = [each.name for each in fields(part)] if is_dataclass(part) else part._fields
    return {name: getattr(part, name) for name in names}


def restore_thresholds(stored: CheckedArrays, state: ModelState) -> Thresholds:
    n_classes, n_rams = len(state.class_index.classes), state.plan.wiring.n_rams
    least_hits = stored.take("least_hits", np.float64, n_classes, low=0, high=n_rams)
    return Thresholds(least_hits, stored.take("reached", np.int64, n_classes, n_rams + 1, low=0, high=2**31))


def restore_calibration(stored: CheckedArrays, state: ModelState) -> Calibration:
    n_classes, n_columns = len(state.class_index.classes), len(state.plan.encoder.channels.categorical)
    require(state.plan.encoder.views is not None, "the encoding has no views")
    scores = stored.take("reference.scores", np.float64, None)
    shares = stored.take("reference.shares", np.float64, len(scores) + 1, low=0, high=1)
    require((np.diff(scores) >= 0).all() and (np.diff(shares) >= 0).all(), "the calibration is out of order")
    n_rows, least_rank = stored.take("ranks", np.float64, 2, low=0, high=MAX_ROWS).tolist()
    basis = list(Basis)[int(stored.take("basis", np.int64, low=0, high=len(Basis) - 1))]
    return Calibration(
        _restore_classifier(stored, state) if stored.section("layer") else None,
        _restore_suspects(suspects, state) if (suspects := stored.section("suspects")) else None,
        _restore_penalties(stored, state),
        OuterBound(*(stored.take(f"bound.{name}", np.float64, n_columns) for name in OuterBound._fields)),
        stored.take("offsets", np.float64, n_classes),
        float(stored.take("lead_cap", np.float64, low=0)),
        ReferenceScores(scores, shares),
        int(n_rows),
        least_rank,
        basis,
        _restore_known(stored.section("known"), n_classes),
        _restore_figures(figures) if (figures := stored.section("figures")) else Figures(),
        *_restore_size(stored, state),
        _restore_persistence(stored) if "persistence" in stored else None,
        int(stored.take("n_behind", np.int64, low=0, high=MAX_ROWS)) if "n_behind" in stored else 0,
    )


def _restore_persistence(stored: CheckedArrays) -> Persistence:
    share, rows = stored.take("persistence", np.float64, 2, low=0, high=2**52).tolist()
    require(share <= 1 and rows > 0, "the persistence of the scores is out of range")
    return Persistence(share, rows)


def _restore_figures(stored: CheckedArrays) -> Figures:
    return Figures(
        stored.take("unknown_p_values", np.float32, None, low=0, high=1),
        float(stored.take("full_matches", np.float64, low=0, high=1)),
        int(stored.take("most_copies", np.int64, low=0, high=MAX_ROWS)),
        int(stored.take("n_unfair", np.int64, low=0, high=MAX_ROWS)),
    )


def _restore_size(stored: CheckedArrays, state: ModelState) -> tuple[int | None, int | None]:
    max_size, n_rams = stored.take("size", np.int64, 2, low=0).tolist() if "size" in stored else (0, 0)
    require(n_rams <= state.plan.wiring.n_rams, "the calibration is for more RAMs than there are")
    return max_size or None, n_rams or None


def _restore_known(stored: CheckedArrays, n_classes: int) -> KnownScores:
    size = len(scores := stored.take("scores", np.float32, None))
    return KnownScores(
        scores,
        stored.take("confidences", np.float32, size, low=0, high=1),
        stored.take("classes", np.int64, size, low=0, high=n_classes - 1),
        stored.take("nearest", np.int64, size, low=0, high=n_classes - 1),
        stored.take("repeats", np.int64, size, low=1, high=MAX_ROWS),
        stored.take("pooled", np.int16, size, low=0, high=1).astype(bool),
        stored.take("weights", np.float64, n_classes, low=1e-100, high=1),
        float(stored.take("least_p", np.float64, low=0, high=0.5)),
        int(stored.take("autocorrelation_length", np.int64, low=0, high=2**52)),
        bool(stored.take("recent", np.bool_)),
        float(stored.take("stride", np.float64, low=1)),
    )


def _restore_classifier(stored: CheckedArrays, state: ModelState) -> Classifier:
    take, n_classes = stored.section("layer").take, len(state.class_index.classes)
    layer = Layer(
        take("logit_weights", np.float64, N_TERMS, low=0, high=_LARGEST_WEIGHT),
        take("class_biases", np.float64, n_classes, low=-_LARGEST_WEIGHT, high=_LARGEST_WEIGHT),
        take("score_weights", np.float64, N_TERMS, low=0, high=_LARGEST_WEIGHT),
        float(take("confidence_weight", np.float64, low=0, high=_LARGEST_WEIGHT)),
        bool(take("has_probabilities", np.bool_)),
    )
    return Classifier(
        _restore_head(head, state) if (head := stored.section("head")) else None,
        _restore_forest(forest, state) if (forest := stored.section("forest")) else None,
        layer,
    )


def _restore_forest(stored: CheckedArrays, state: ModelState) -> Forest:
    size = len(children := stored.take("children", np.int32, None, low=0))
    roots, channels = (
        stored.take("roots", np.int32, None, low=0, high=size - 1),
        stored.take("channels", np.int32, size, low=0),
    )
    values, is_leaf = stored.take("values", np.float32, size), children == 0
    # A child comes after its parent, so every walk ends at a leaf.
    require(len(roots) and (np.arange(size) + children + ~is_leaf < size).all(), "a tree leaves the forest")
    limits = np.where(is_leaf, len(state.class_index.classes) + 1, len(state.plan.encoder.channels.columns))
    require((channels < limits).all() and (abs(values[is_leaf]) <= 1).all(), "a node is out of range")
    return Forest(roots, children, channels, values)


def _restore_suspects(stored: CheckedArrays, state: ModelState) -> Suspects:
    wiring, starts = state.plan.wiring, stored.take("starts", np.int64, None, low=0)
    require(2 <= len(starts) <= wiring.n_rams + 1, "the suspects are for more RAMs than there are")
    keys = stored.take("keys", np.uint64, int(starts[-1]))
    entries = Entries(starts, keys, np.zeros(len(keys), np.uint16), np.ones(len(keys), np.uint32))
    require(
        starts[0] == 0 and (np.diff(starts) >= 0).all() and is_canonical(entries),
        "the suspects are out of order",
    )
    return Suspects(
        Memory.from_entries(wiring.first(len(starts) - 1), entries),
        int(stored.take("cap", np.int64, low=1, high=wiring.n_rams)),
        int(stored.take("n_rows", np.int64, low=0)),
    )


def _restore_head(stored: CheckedArrays, state: ModelState) -> Head:
    n_classes, n_channels = len(state.class_index.classes), len(state.plan.encoder.channels.columns)
    landmarks, starts = (
        stored.take("landmarks", np.float16, None, None),
        stored.take("starts", np.int64, n_classes + 2),
    )
    count, width = landmarks.shape
    require(n_classes and count and width, "the head is empty")
    require(
        starts[0] == 0 and starts[-1] == count and (starts[1:] >= starts[:-1]).all(),
        "the landmarks are out of order",
    )
    weights = stored.take("weights", np.float32, None, count + width)
    require(len(weights) in (0, n_classes), "the regression is for other classes")
    return Head(
        Affine(
            stored.take("metric.weights", np.float32, n_channels, width),
            stored.take("metric.bias", np.float32, width),
        ),
        landmarks,
        starts,
        weights,
    )


def _restore_penalties(stored: CheckedArrays, state: ModelState) -> Penalties:
    channels, take, marginals, centres = state.plan.encoder.channels, stored.take, None, None
    mahalanobis = None
    columns = take("invariants.columns", np.int64, None, low=0, high=len(channels.categorical) - 1)
    invariants = Invariants(
        columns,
        take("invariants.values", np.float64, len(columns)),
        float(take("invariants.change_penalty", np.float64)),
        take("invariants.lengths", np.float64, 2),
        float(take("invariants.length_penalty", np.float64)),
    )
    if stored.section("marginals"):
        used = take("marginals.used", np.uint8, channels.n_numeric, BINS // 8)
        marginals = Marginals(
            used,
            take("marginals.scales", np.float32, channels.n_numeric, low=0),
            float(take("marginals.weight", np.float64)),
        )
    if stored.section("mahalanobis"):
        components = take("mahalanobis.components", np.float32, channels.n_numeric, None, low=-2, high=2)
        mahalanobis = Mahalanobis(
            take("mahalanobis.means", np.float64, channels.n_numeric),
            take("mahalanobis.scales", np.float64, channels.n_numeric, low=0),
            components,
            take("mahalanobis.precisions", np.float64, components.shape[1] + 1, low=0),
            float(take("mahalanobis.weight", np.float64)),
        )
    if stored.section("centres"):
        features = Centres.features_of(state.plan)
        means = take("centres.means", np.float16, features.stop - features.start, None)
        require(means.size, "there are no centres")
        centres = Centres(
            means,
            float(take("centres.usual", np.float64, low=1e-300)),
            float(take("centres.weight", np.float64)),
        )
    return Penalties(invariants, marginals, mahalanobis, centres)
