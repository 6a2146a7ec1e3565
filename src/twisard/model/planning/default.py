"""The encoding and wiring of the default models, chosen from the training rows alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from twisard.encoding.channels import Channels
from twisard.encoding.encoder import Encoder, Views
from twisard.encoding.scaler import Scaler
from twisard.encoding.thermometer import Thermometer
from twisard.memory.wiring import Wiring
from twisard.model.batch import Batch
from twisard.model.calibration.discrete import are_discrete
from twisard.model.calibration.groups import find_groups
from twisard.model.plan import Plan
from twisard.model.planning.address_lengths import Trial, choose_ladder, draw_wiring
from twisard.model.planning.budget import Budget, in_order_of_need, rounded_columns
from twisard.model.planning.columns import fit_centroids, fit_scaler, winsorize
from twisard.model.planning.directions import category_weights, fit_linear_view
from twisard.model.recipe import FOR_SPARSE, FOR_VECTORS, Recipe
from twisard.native.threads import in_threads, spans
from twisard.table.media import SIGNAL
from twisard.table.rows import finite_block, take_rows
from twisard.table.sampling import ALL, fingerprints
from twisard.table.schema import Schema
from twisard.table.sparse import SparseSchema


class _Choice(NamedTuple):
    rows: np.ndarray
    """The distinct rows to plan from, in order of hash."""
    copies: np.ndarray
    held_out: int
    """Rows with a hash below this are kept for calibration."""
    n_distinct: int


def default_plan(
    batch: Batch,
    n_rows: int,
    random: np.random.Generator,
    threads: int,
    recipe: Recipe | None = None,
    max_size: int | None = None,
) -> Plan:
    """Fit the views and address lengths, for ``n_rows`` rows in all."""
    for_vectors = FOR_SPARSE if isinstance(batch.schema, SparseSchema) else FOR_VECTORS
    recipe = recipe or (Recipe() if batch.schema.plain or SIGNAL in batch.schema.kinds else for_vectors)
    if budget := Budget.of(max_size, batch, n_rows):
        recipe = budget.for_columns(recipe)
    chosen, copies, held_out, n_distinct = _choose_rows(batch, recipe, threads)
    sample, classes = take_rows(batch.rows, chosen), batch.class_numbers[chosen]
    # Linear algebra rounds differently on different numbers of threads.
    with threadpool_limits(1):
        channels, scaler = fit_columns(sample, classes, batch.schema, recipe)
        if budget:
            channels, scaler = rounded_columns(channels, scaler, recipe)
        channels = replace(channels, most_gaps=_most_gaps(channels, sample, len(batch.schema.usable)))
        values = channels.expand(sample)[0]
        scaled = winsorize(Views.of_columns(scaler).apply(values))
        emphasis, linear = np.ones(scaled.shape[1]), None
        groups = None if batch.groups is None else batch.groups[chosen]
        is_discrete = are_discrete(sample, copies * n_rows / len(batch.rows), channels.categorical, recipe)
        independent = is_discrete or groups is not None
        # The order of the rows is not looked at, so that it can't change how new rows rank.
        unplaced = np.full(len(sample), -1)
        if not independent and (found := find_groups(sample, scaled, classes, unplaced, channels, recipe)):
            values, scaled, classes = (each[found.originals] for each in (values, scaled, classes))
        # Where a few rows recur all the time, no category is noise: a new one makes a new row.
        if held_out < ALL or not is_discrete:
            emphasis = category_weights(scaled, classes, channels, recipe)
        if held_out < ALL and n_distinct >= recipe.fewest_for_views:
            linear = fit_linear_view(
                scaled,
                classes,
                emphasis * np.sqrt(np.where(channels.of_category, 1, channels.parts)),
                recipe,
                random,
            )
    if budget:
        has_head = len(batch.classes) > 1 and not is_discrete
        linear, recipe = budget.for_view(linear), budget.for_rams(recipe, has_head)
    views = Views.of_columns(scaler, linear)
    features = views.apply(values)
    thermometer, weights = _fit_cuts(features, views, channels, recipe)
    weights[: len(emphasis)] *= emphasis

    most_entries = recipe.most_entries / (1 if budget or batch.groups is None else recipe.group_cost)
    trial = Trial(thermometer.encode(features), classes, groups, n_rows, most_entries, recipe)
    edges = np.cumsum([0, *views.widths])
    in_use = [view for view, width in enumerate(views.widths) if width]
    n_rams = (recipe.one_class_rams if trial.is_one_class else recipe.n_rams) // len(in_use)

    def wire(job: tuple[int, np.random.Generator]) -> Wiring:
        view, generator = job
        own = np.pad(weights[edges[view] : edges[view + 1]], (edges[view], edges[-1] - edges[view + 1]))
        return draw_wiring(own, choose_ladder(trial, own, n_rams, generator), recipe.resolution, generator)

    wirings = in_threads(wire, list(zip(in_use, random.spawn(len(in_use)), strict=True)), threads)
    lengths = np.concatenate([np.diff(wiring.starts) for wiring in wirings])
    _, wired, cuts = map(np.concatenate, zip(*(wiring[:3] for wiring in wirings), strict=True))
    wiring = Wiring.from_lengths(lengths, wired, cuts, recipe.key_bits)
    return Plan(
        Encoder(channels, views, thermometer),
        in_order_of_need(wiring, len(in_use)) if budget else wiring,
        held_out,
        recipe,
        n_rows,
        len(batch.classes),
    )


def _choose_rows(batch: Batch, recipe: Recipe, threads: int) -> _Choice:
    """Hold out a third to a half of the rows, to calibrate.

    A small table can't spare them. It gets column scales only, which make its rows look hardly more familiar
    than new ones, unless it has many gaps: each column's scale and filling then come from very few rows.
    """
    rows, columns = batch.rows, batch.schema.sources
    pieces = spans(len(rows), max(2**19 // len(columns), 64))
    hashed = in_threads(lambda span: fingerprints(finite_block(rows, columns, *span)), pieces, threads)
    targeted = np.flatnonzero(batch.class_numbers < len(batch.classes))
    # A row that has several labels is planned with the first class, wherever its copies stand.
    targeted = targeted[np.argsort(batch.class_numbers[targeted], kind="stable")]
    hashes, firsts, copies = np.unique(
        np.concatenate(hashed)[targeted], return_index=True, return_counts=True
    )
    if len(hashes) < recipe.fewest_for_views:
        gaps = np.isnan(take_rows(rows, targeted[firsts]).astype(np.float64)).mean()
        half = len(hashes) // 2 * (gaps > recipe.many_gaps and len(hashes) * recipe.usual_rate >= 1)
        return _Choice(
            targeted[firsts[half:]], copies[half:], int(hashes[half]) if half else ALL, len(hashes)
        )
    held_out = max(ALL // 3, int(hashes[min(recipe.fewest_held_out, len(hashes) // 2)]))
    most = int(np.clip(2**23 // len(columns), 1000, recipe.most_planning_rows))
    if len(chosen := np.flatnonzero(hashes >= held_out)[:most]) < recipe.fewest_planning_rows:
        chosen, held_out = np.arange(len(hashes))[:most], ALL
    return _Choice(targeted[firsts[chosen]], copies[chosen], held_out, len(hashes))


def fit_columns(
    sample: np.ndarray, classes: np.ndarray, schema: Schema, recipe: Recipe
) -> tuple[Channels, Scaler]:
    """The channels of rows in random order, and their scales."""
    channels, first = (
        Channels.fit(sample, classes, schema.categorical, schema.widths),
        slice(recipe.centroid_rows),
    )
    scaler = fit_scaler(channels.unfilled(sample), channels.n_numeric, recipe)
    return fit_centroids(sample[first], classes[first], channels, scaler, recipe), scaler


def _most_gaps(channels: Channels, sample: np.ndarray, n_moving: int) -> np.ndarray:
    """Allow some more gaps than the sample shows, as long as one cell is left.

    Columns that move on can all be gaps. And where rows are mostly gaps, a new one may well have a few more.
    """
    counts = np.isnan(sample[:, channels.cells].astype(np.float64)).sum(axis=1)
    extra = n_moving + int(counts.std()) * (2 * counts.max() > len(channels.cells))
    return np.array(
        max(channels.most_gaps, min(channels.most_gaps + extra, len(channels.cells) - 1)), np.int64
    )


def _fit_cuts(
    features: np.ndarray, views: Views, channels: Channels, recipe: Recipe
) -> tuple[Thermometer, np.ndarray]:
    """The range of each feature, and its share of the wires, which makes cuts equally dense in all."""
    n_channels = views.widths[0]
    mapped = np.sort(features[:, n_channels:].T.copy())
    trim = min(1 + len(features) // recipe.outlier_one_in, len(features) - 1)
    low, high = mapped[:, trim].astype(np.float64), mapped[:, -1 - trim].astype(np.float64)
    span = np.maximum(high - low, 1e-9)
    constant = np.ptp(features[:, :n_channels], axis=0) == 0
    constant_weight = min(1, recipe.constant_share * max((~constant).sum(), 1) / max(constant.sum(), 1))
    lows, spans = np.append(np.zeros(n_channels), low), np.append(np.ones(n_channels), span)
    weights = np.append(channels.shares * np.where(constant, constant_weight, 1), span)
    return Thermometer(lows, spans, recipe.resolution), weights
