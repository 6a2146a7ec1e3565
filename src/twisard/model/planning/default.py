"""The encoding and wiring of the default models, chosen from the training rows alone."""

import numpy as np
from threadpoolctl import threadpool_limits

from twisard.encoding.channels import Channels, check_no_infinity
from twisard.encoding.encoder import Encoder
from twisard.encoding.thermometer import Thermometer
from twisard.encoding.views import Views
from twisard.encoding.warp import Warp
from twisard.memory.wiring import Wiring
from twisard.model.blocks import naming_infinities, take_rows
from twisard.model.planning.directions import cluster, columns_only, fit_views, tame
from twisard.model.planning.ladder import choose_ladder, draw_wiring
from twisard.model.state import Batch, Design
from twisard.native.threads import in_threads, spans
from twisard.table.fingerprints import ALL, fingerprints

N_RAMS = 512
RESOLUTION = 255
_MOST_ENTRIES = 12_000_000
"""About 0.4 GB of tables."""
_FEWEST_FOR_VIEWS = 200
_FEWEST_HELD_OUT = 200


def automatic_design(
    batch: Batch, categorical: np.ndarray, n_rows: int, random: np.random.Generator, threads: int
) -> Design:
    """Fit the views and address lengths, for ``n_rows`` rows in all. The order of the rows has no effect."""
    chosen, held_out = _choose_rows(batch, threads)
    sample = take_rows(batch.rows, chosen)
    classes = batch.places[chosen]
    # Linear algebra rounds differently on different numbers of threads.
    with threadpool_limits(1):
        channels, warp = _fit_columns(sample, classes, categorical)
        values = channels.expand(sample)[0]
        views = columns_only(warp)
        if held_out < ALL:
            # The kernel view learns the groups themselves, so held-out groups would not look new in it.
            views = fit_views(warp, values, classes, random, with_kernel=batch.groups is None)
    features = views.apply(values)
    thermometer, weights = _fit_cuts(features, views, channels)

    levels = thermometer.encode(features)
    groups = None if batch.groups is None else batch.groups[chosen]
    edges = np.cumsum([0, *views.widths])
    in_use = [view for view, width in enumerate(views.widths) if width]
    # One class has no rival to tell its useful columns by, and the whitened view serves it best.
    shares = np.array([1, 3 if len(batch.classes) == 1 else 1, 1])[in_use]
    most_entries = _MOST_ENTRIES / N_RAMS / (1 if groups is None else 3)

    def wire(job: tuple[int, int, np.random.Generator]) -> Wiring:
        view, n_rams, generator = job
        own = np.pad(weights[edges[view] : edges[view + 1]], (edges[view], edges[-1] - edges[view + 1]))
        lengths = choose_ladder(levels, classes, groups, own, n_rams, n_rows, most_entries, generator)
        return draw_wiring(own, lengths, RESOLUTION, generator)

    rams = np.diff(np.cumsum([0, *shares]) * N_RAMS // shares.sum())
    wirings = in_threads(wire, list(zip(in_use, rams, random.spawn(len(rams)), strict=True)), threads)
    lengths = np.concatenate([np.diff(wiring.starts) for wiring in wirings])
    _, wired, cuts = map(np.concatenate, zip(*wirings, strict=True))
    return Design(Encoder(channels, views, thermometer), Wiring.from_lengths(lengths, wired, cuts), held_out)


def _choose_rows(batch: Batch, threads: int) -> tuple[np.ndarray, int]:
    """Distinct rows to fit the encoding to, in random order, and the fingerprint below which none is.

    A third to a half of the rows are held out, to calibrate. A small table can't spare them, and gets an
    encoding that learns too little from its rows to flatter them.
    """

    def hash_block(span: tuple[int, int]) -> np.ndarray:
        block = batch.rows.block(*span)
        with naming_infinities(batch.columns, span[0]):
            check_no_infinity(block)
        return fingerprints(block)

    pieces = spans(len(batch.rows), max(2**19 // len(batch.columns), 64))
    hashes = np.concatenate(in_threads(hash_block, pieces, threads))
    targeted = np.flatnonzero(batch.places < len(batch.classes))
    hashes, firsts = np.unique(hashes[targeted], return_index=True)
    if len(hashes) < _FEWEST_FOR_VIEWS:
        return targeted[firsts], ALL
    held_out = max(ALL // 3, int(hashes[min(_FEWEST_HELD_OUT, len(hashes) // 2)]))
    most = int(np.clip(2**23 // len(batch.columns), 1000, 12_000))
    chosen = targeted[firsts[hashes >= held_out]][:most]
    return (chosen, held_out) if len(chosen) >= 50 else (targeted[firsts][:most], ALL)


def _fit_columns(sample: np.ndarray, classes: np.ndarray, categorical: np.ndarray) -> tuple[Channels, Warp]:
    """The channels, with profiles fine enough to fill a gap plausibly, and their warp."""
    channels = Channels.fit(sample, classes, categorical)
    spelt = channels.spell(sample)
    warp = Warp.fit(spelt, channels.n_numeric)
    tamed = np.clip(spelt[:4000], warp.low, warp.high)
    channels = channels.with_profiles(tamed, classes[:4000])
    warped = tame(columns_only(warp).apply(channels.expand(sample[:4000])[0]))
    return channels.with_profiles(tamed, cluster(warped, int(np.clip(len(warped) // 8, 1, 128)))), warp


def _fit_cuts(features: np.ndarray, views: Views, channels: Channels) -> tuple[Thermometer, np.ndarray]:
    """The range of each feature, and its claim to wires: its range, so that cuts are equally dense in all."""
    n_channels = views.widths[0]
    mapped = np.sort(features[:, n_channels:].T.copy())
    trim = min(1 + len(features) // 2000, len(features) - 1)
    low, high = mapped[:, trim].astype(np.float64), mapped[:, -1 - trim].astype(np.float64)
    span = np.maximum(high - low, 1e-9)
    # A constant column can only tell what is new, and a table of them mustn't starve the other columns.
    constant = np.ptp(features[:, :n_channels], axis=0) == 0
    weights = channels.shares * np.where(
        constant, min(1, 0.1 * max((~constant).sum(), 1) / max(constant.sum(), 1)), 1
    )
    thermometer = Thermometer(
        np.append(np.zeros(n_channels), low), np.append(np.ones(n_channels), span), RESOLUTION
    )
    return thermometer, np.append(weights, span)
