"""A plan as named arrays, and the check that two models have the same plan."""

import json
from dataclasses import asdict

import numpy as np

from twisard.encoding.affine import WIDTH, Affine
from twisard.encoding.channels import MOST_CENTROIDS, Channels
from twisard.encoding.encoder import Encoder, Views
from twisard.encoding.scaler import Scaler
from twisard.encoding.thermometer import Thermometer
from twisard.limits import MAX_RAMS, MAX_RESOLUTION
from twisard.memory.wiring import Wiring
from twisard.model.plan import Plan
from twisard.model.recipe import Recipe
from twisard.parameters import option_name
from twisard.storage.arrays import NARROW, CheckedArrays, narrowest, require, section
from twisard.storage.header import identities
from twisard.table.sampling import ALL
from twisard.table.schema import Schema

_WIDEST_MAP = 1024
"""The most outputs that a saved affine map may have."""
_RECIPE_SLACK = 16
"""A saved constant of over this many times its default counts as damage, as it could cause unbounded work."""


def export_plan(plan: Plan) -> dict[str, np.ndarray]:
    channels, views, cuts = plan.encoder.channels, plan.encoder.views, plan.encoder.thermometer
    arrays = section(
        "encoding.channels",
        {
            "flagged": channels.flagged,
            "profiles": narrowest(channels.centroids),
            "most_gaps": channels.most_gaps,
        },
    )
    if channels.from_few_rows:
        arrays["encoding.channels.from_few_rows"] = np.array(True)
    arrays |= section("encoding.cuts", {"low": cuts.low, "span": cuts.span, "resolution": cuts.resolution})
    if views is not None:
        arrays |= section("encoding.views.warp", views.scaler._asdict())
        for name in ("linear", "landmarks", "mixing"):
            arrays |= section(f"encoding.views.{name}", getattr(views, name)._asdict())
    return (
        arrays
        | section("wiring", plan.wiring._asdict())
        | {
            "held_out": np.array(plan.held_out_below, np.int64),
            "chosen_for": np.array([plan.n_rows, plan.n_classes], np.int64),
        }
    )


def restore_plan(stored: CheckedArrays, schema: Schema) -> Plan:
    """The inverse of :func:`export_plan`. Raises a ValueError unless the parts agree."""
    channels, views = _restore_channels(stored.section("encoding.channels"), schema), None
    size = len(channels.columns)
    if maps := stored.section("encoding.views"):
        scaler = restore_scaler(maps.section("warp"), size)
        linear = _restore_affine(maps.section("linear"), size)
        landmarks = _restore_affine(maps.section("landmarks"), len(linear.bias))
        views = Views(scaler, linear, landmarks, _restore_affine(maps.section("mixing"), len(landmarks.bias)))
        size = sum(views.widths)
    cuts, wires = stored.section("encoding.cuts"), stored.section("wiring")
    low, span = cuts.take("low", np.float64, size), cuts.take("span", np.float64, size, low=1e-300)
    thermometer = Thermometer(low, span, int(cuts.take("resolution", np.int64, low=1, high=MAX_RESOLUTION)))
    starts = wires.take("starts", np.int64, None, low=0)
    require(2 <= len(starts) <= MAX_RAMS + 1, "the number of RAMs is out of range")
    key_bits = int(wires.take("key_bits", np.int64, low=8, high=64))
    wiring = Wiring(
        starts, wires.take("channels", np.int32, None), wires.take("cuts", np.int32, None), key_bits
    )
    wiring.check(size, thermometer.resolution)
    chosen_for = stored.take("chosen_for", np.int64, 2, low=0)
    held_out = int(stored.take("held_out", np.int64, low=1, high=ALL))
    return Plan(
        Encoder(channels, views, thermometer), wiring, held_out, _restore_recipe(stored), *chosen_for.tolist()
    )


def export_recipe(recipe: Recipe) -> dict[str, np.ndarray]:
    """The constants that differ from the defaults, as JSON. Arrays are compressed, and the header is not."""
    usual = asdict(Recipe())
    fields = {name: value for name, value in asdict(recipe).items() if value != usual[name]}
    return {"recipe": np.frombuffer(json.dumps(fields, separators=(",", ":")).encode(), np.uint8)}


def restore_scaler(stored: CheckedArrays, n_channels: int) -> Scaler:
    return Scaler(*(stored.take(name, np.float64, n_channels) for name in Scaler._fields))


def check_same_encoding(schema: Schema, plan: Plan, other_schema: Schema, other_plan: Plan) -> None:
    """Raise a ValueError unless two models read and encode rows alike, so that they can be merged."""
    for ours, theirs in zip(identities(schema).values(), identities(other_schema).values(), strict=False):
        if not ours.matches(theirs):
            raise ValueError(f"can't merge models with different embedders: {ours} and {theirs}")
    first, second = ((each.columns, each.kinds, each.usable) for each in (schema, other_schema))
    if reason := _plan_difference(plan, other_plan) if first == second else "their columns differ":
        advice = option_name("on blank() of one model", "with --like and one model")
        raise ValueError(f"can't merge models with different encodings: {reason}. Train each part {advice}")


def _restore_recipe(stored: CheckedArrays) -> Recipe:
    fields, usual = json.loads(stored.take("recipe", np.uint8, None).tobytes()), asdict(Recipe())
    require(fields.keys() <= usual.keys(), "the recipe has the wrong fields")
    for name, value in fields.items():
        in_range = type(value) is type(usual[name]) and 0 <= value <= _RECIPE_SLACK * max(usual[name], 1)
        require(
            in_range and (value or isinstance(value, float | bool)), f"the recipe's {name} is out of range"
        )
    return Recipe(**fields)


def _restore_affine(stored: CheckedArrays, n_inputs: int) -> Affine:
    weights = stored.take("weights", np.float32, n_inputs, None)
    require(weights.shape[1] % WIDTH == 0 and weights.shape[1] <= _WIDEST_MAP, "a map has the wrong width")
    return Affine(weights, stored.take("bias", np.float32, weights.shape[1]))


def _restore_channels(stored: CheckedArrays, schema: Schema) -> Channels:
    categorical = schema.categorical
    flagged = stored.take("flagged", np.int64, None, low=0, high=len(categorical) - 1)
    most_gaps = stored.take("most_gaps", np.int64, low=0)
    n_channels = len(Channels(categorical, flagged, np.empty((0, 0)), most_gaps).columns)
    centroids = stored.take("profiles", NARROW, None, n_channels).astype(np.float64)
    require(0 < len(centroids) <= MOST_CENTROIDS, "the number of imputation centroids is out of range")
    from_few_rows = "from_few_rows" in stored and bool(stored.take("from_few_rows", np.bool_))
    return Channels(categorical, flagged, centroids, most_gaps, schema.widths, from_few_rows)


def _plan_difference(first: Plan, second: Plan) -> str | None:
    """How two plans differ in what is saved of them, in words, or None if they don't."""
    if first is second:
        return None
    ours, theirs = export_plan(first), export_plan(second)
    differing = {
        name for name in ours | theirs if not np.array_equal(ours.get(name, ()), theirs.get(name, [0]))
    } - {"encoding.channels.from_few_rows"}  # It changes no row's bits, and an older file may lack it.
    if "encoding.cuts.resolution" in differing:
        return "their resolutions differ"
    if any(not name.startswith("wiring") for name in differing):
        return "their ranges and scales were fitted to different rows"
    causes = (
        f"{option_name('n_rams')}, {option_name('address_bits')} or {option_name('random_state', '--seed')}"
    )
    return f"their wirings differ ({causes})" if differing else None
