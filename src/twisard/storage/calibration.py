"""Each scorer's calibration, as named arrays."""

from dataclasses import fields

import numpy as np

from twisard.encoding.affine import Affine
from twisard.limits import MAX_ROWS
from twisard.model.default.calibration import Calibration
from twisard.model.default.head.head import Head
from twisard.model.default.outer_bound import OuterBound
from twisard.model.default.penalties.centres import Centres, centre_features
from twisard.model.default.penalties.invariants import Invariants
from twisard.model.default.penalties.marginals import BINS, Marginals
from twisard.model.default.penalties.penalties import Penalties
from twisard.model.default.rows import Basis
from twisard.model.p_values import KnownScores, ReferenceScores
from twisard.model.paper_scorers import Thresholds
from twisard.model.state import ModelState
from twisard.storage.arrays import CheckedArrays, require, section


def export_calibration(calibration: object) -> dict[str, np.ndarray]:
    """The arrays of a calibration of either kind. WiSARD has no calibration, and gives none."""
    if isinstance(calibration, Thresholds):
        return section("thresholds", calibration._asdict())
    if not isinstance(calibration, Calibration):
        return {}
    arrays = {
        "offsets": calibration.offsets,
        "lead_cap": np.array(calibration.lead_cap),
        "named": calibration.named,
        "basis": np.array(list(Basis).index(calibration.basis), np.int64),
    }
    if calibration.max_size is not None:
        arrays["size"] = np.array([calibration.max_size, calibration.n_rams or 0], np.int64)
    arrays |= section("bound", calibration.bound._asdict()) | section(
        "reference", calibration.reference._asdict()
    )
    known = {field.name: getattr(calibration.known, field.name) for field in fields(KnownScores)}
    known["reach"] = known.pop("autocorrelation_length")
    # The flags are saved as int16, because only arrays of wider whole numbers are packed.
    arrays |= section("known", known | {"pooled": known["pooled"].astype(np.int16)})
    if (head := calibration.head) is not None:
        parts = {
            name: getattr(head, name) for name in ("landmarks", "starts", "weights", "handicaps", "per_hit")
        }
        arrays |= section("head", parts | section("metric", head.metric._asdict()))
    invariants, marginals, centres = calibration.penalties
    arrays |= section("invariants", invariants._asdict()) | section(
        "centres", centres._asdict() if centres else {}
    )
    arrays |= section("marginals", {"used": marginals.used, "scales": marginals.scales} if marginals else {})
    return section("calibration", arrays)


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
    named = stored.take("named", np.int64, None, low=-n_classes, high=n_classes - 1)
    require(len(named) <= len(scores), "the calibration has more rows than scores")
    basis = list(Basis)[int(stored.take("basis", np.int64, low=0, high=len(Basis) - 1))]
    return Calibration(
        _restore_head(head, state) if (head := stored.section("head")) else None,
        _restore_penalties(stored, state),
        OuterBound(*(stored.take(f"bound.{name}", np.float64, n_columns) for name in OuterBound._fields)),
        stored.take("offsets", np.float64, n_classes),
        float(stored.take("lead_cap", np.float64, low=0)),
        ReferenceScores(scores, shares),
        named,
        basis,
        _restore_known(stored.section("known"), n_classes),
        *_restore_size(stored, state),
    )


def _restore_size(stored: CheckedArrays, state: ModelState) -> tuple[int | None, int | None]:
    max_size, n_rams = stored.take("size", np.int64, 2, low=0).tolist() if "size" in stored else (0, 0)
    require(n_rams <= state.plan.wiring.n_rams, "the calibration is for more RAMs than there are")
    return max_size or None, n_rams or None


def _restore_known(stored: CheckedArrays, n_classes: int) -> KnownScores:
    size = len(scores := stored.take("scores", np.float32, None))
    return KnownScores(
        scores,
        stored.take("classes", np.int64, size, low=0, high=n_classes - 1),
        stored.take("nearest", np.int64, size, low=0, high=n_classes - 1),
        stored.take("repeats", np.int64, size, low=1, high=MAX_ROWS),
        stored.take("pooled", np.int16, size, low=0, high=1).astype(bool),
        stored.take("weights", np.float64, n_classes, low=1e-100, high=1),
        float(stored.take("least_p", np.float64, low=0, high=0.5)),
        int(stored.take("reach", np.int64, low=0, high=2**52)),
        bool(stored.take("recent", np.bool_)),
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
    return Head(
        Affine(
            stored.take("metric.weights", np.float32, n_channels, width),
            stored.take("metric.bias", np.float32, width),
        ),
        landmarks,
        starts,
        stored.take("weights", np.float32, n_classes, count + width),
        stored.take("handicaps", np.float64, n_classes),
        float(stored.take("per_hit", np.float64)),
        state.plan.recipe,
    )


def _restore_penalties(stored: CheckedArrays, state: ModelState) -> Penalties:
    channels, take, marginals, centres = state.plan.encoder.channels, stored.take, None, None
    columns = take("invariants.columns", np.int64, None, low=0, high=len(channels.categorical) - 1)
    invariants = Invariants(
        columns,
        take("invariants.values", np.float64, len(columns)),
        float(take("invariants.change_penalty", np.float64)),
        take("invariants.lengths", np.float64, 2),
    )
    if stored.section("marginals"):
        used = take("marginals.used", np.uint8, channels.n_numeric, BINS // 8)
        marginals = Marginals(used, take("marginals.scales", np.float32, channels.n_numeric, low=0))
    if stored.section("centres"):
        means = take("centres.means", np.float16, centre_features(state.plan)[1], None)
        require(means.size, "there are no centres")
        centres = Centres(means, float(take("centres.usual", np.float64, low=1e-300)))
    return Penalties(invariants, marginals, centres)
