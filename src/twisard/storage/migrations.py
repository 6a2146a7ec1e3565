"""Bringing the contents of older files up to the current format."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.model.recipe import FOR_VECTORS, Recipe
from twisard.storage.arrays import section
from twisard.storage.container import FORMAT_VERSION, Contents
from twisard.storage.header import restore_schema
from twisard.storage.plan import export_recipe
from twisard.table.kinds import CATEGORY

_FORMAT_1_RECIPE = Recipe(
    matching_alone=True,
    invariant_penalty=0.0,
    marginal_weight=0.0,
    mahalanobis_weight=0.0,
    most_calibration_rows=2**18,
    class_weight=0.25,
    prior_rows=5,
    tail_prior=0.0,
    strangers_rejected=0.0,
    significance=0.0,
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
        arrays |= {
            "recipe": np.frombuffer(b'{"compact":false,"ridge_weight":0}', np.uint8),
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


def _from_format_2(contents: Contents) -> Contents:
    """Format 2 lists all the constants of its score, and has no layer, forest or probabilities.

    The weights that its calibration was made with move into that calibration, which answers as it did. The
    recipe becomes today's, so the next change to the model moves it to today's score.
    """
    arrays, schema = dict(contents.arrays), restore_schema(contents.header["schema"])
    # A number that moves on had its usable range. Now it has the range beyond, in which values are gaps.
    largest, usable = float(np.finfo(np.float64).max), dict(contents.header["schema"]["usable"])
    for name, (low, high) in (
        (name, ends) for name, ends in usable.items() if schema.fields[name] != CATEGORY
    ):
        usable[name] = [high, largest] if low == -largest else [-largest, low]
    contents = contents._replace(
        header=contents.header | {"schema": contents.header["schema"] | {"usable": usable}}
    )
    if "recipe" not in arrays:
        if "classes.counts" in arrays:  # A latent classifier's file can't tell which rows were copies.
            arrays["classes.small"] = (arrays["classes.counts"] < FEWEST_IN_MEAN).astype(np.int64)
        return Contents(3, contents.header, arrays)
    if 0 < arrays["chosen_for"][0] < FEWEST_IN_MEAN:
        arrays["encoding.channels.from_few_rows"] = np.array(True)
    old = json.loads(arrays["recipe"].tobytes())
    if not old["ridge_weight"]:
        recipe = _FORMAT_1_RECIPE
    else:
        recipe = FOR_VECTORS if old["relevance_floor"] == FOR_VECTORS.relevance_floor else Recipe()
    arrays |= export_recipe(replace(recipe, compact=old["compact"]))
    if "calibration.offsets" not in arrays:
        return Contents(3, contents.header, arrays)

    def take(name: str) -> np.ndarray:
        return arrays.pop(f"calibration.{name}")

    n_rows = len(take("named"))
    added = {
        "ranks": np.array([n_rows, arrays["calibration.reference.shares"][-1 - n_rows]], np.float64),
        "known.autocorrelation_length": take("known.reach"),
        "known.confidences": np.zeros_like(arrays["calibration.known.scores"]),
        "known.stride": 1.0,
        "invariants.length_penalty": old["invariant_penalty"],
    }
    if "calibration.head.landmarks" in arrays:
        weights = [take("head.per_hit"), old["closeness_weight"] * np.log(2) / 2, old["ridge_weight"], 0.0]
        layer: dict[str, Any] = {
            "logit_weights": weights,
            "class_biases": -take("head.handicaps"),
            "score_weights": weights,
        }
        added |= section("layer", layer | {"confidence_weight": 0.0, "has_probabilities": False})
    if "calibration.marginals.used" in arrays:
        added["marginals.weight"] = old["marginal_weight"]
    if "calibration.centres.means" in arrays:
        n_numeric = np.count_nonzero(~schema.categorical)
        added["centres.weight"] = old["centre_weight"] * (1 - old["narrow"] / n_numeric)
    return Contents(3, contents.header, arrays | section("calibration", added))


_STEPS: dict[int, Callable[[Contents], Contents]] = {1: _from_format_1, 2: _from_format_2}
"""For each earlier format, the step to the next."""
