"""Bringing the contents of older files up to the current format."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from twisard.model.recipe import Recipe
from twisard.storage.container import FORMAT_VERSION, Contents
from twisard.storage.plan import export_recipe

_FORMAT_1_RECIPE = replace(
    Recipe(),
    key_bits=64,
    closeness_weight=0.0,
    ridge_weight=0.0,
    invariant_penalty=0.0,
    marginal_weight=0.0,
    centre_weight=0.0,
    most_calibration_rows=2**18,
    class_weight=0.25,
    worst_class_rate=0.2,
    fewest_to_lift=9,
    tail_prior=0.0,
    strangers_rejected=0.0,
    kin_doubt=0.0,
)
"""Format 1 was scored by matching alone, with these constants. Its files don't hold them."""


def migrate(contents: Contents) -> Contents:
    for version in range(contents.version, FORMAT_VERSION):
        contents = _STEPS[version](contents)
    return contents


def _from_format_1(contents: Contents) -> Contents:
    """Format 1 has model and state in one file. It has no row hashes, and no calibration but tWiSARD's."""
    header, arrays = dict(contents.header), dict(contents.arrays)
    fields = header.pop("state")
    header["classes"] = fields["classes"]
    header["schema"] = header["schema"] | {
        "numbered": False,
        "cased": None,
        "infinite": [],
        "usable": {},
        "embedders": {},
    }
    if header["estimator"] != "LatentClassifier":
        header["kept_categories"] = fields.get("categories", {})
        labels, counts, sums = fields["classes"]["values"], arrays["counts"], arrays["level_sums"]
        planned = "encoding.views.warp.low" in arrays  # The rows that it was chosen for are not recorded.
        arrays |= export_recipe(_FORMAT_1_RECIPE) | {
            "wiring.key_bits": np.array(64, np.int64),
            "chosen_for": np.array([counts.sum(), len(labels)], np.int64) * planned,
            "grouped": np.array("by_group.keys" in arrays),
            "declared": np.array(
                [label for label in labels if not isinstance(label, str) and label < 0], float
            ),
            "level_sums": sums[: len(labels)],
            "non_targeted_sums": sums[len(labels) :],
            "ledger": np.empty(0, np.uint64),
            "provisional": np.array(False),
            "sample.places": np.full(len(arrays.get("sample.hashes", ())), -1),
        }
    return Contents(2, header, arrays)


_STEPS: dict[int, Callable[[Contents], Contents]] = {1: _from_format_1}
"""For each earlier format, the step to the next."""
