"""The encoding and wiring of Cardoso et al., section 2.2, from the user's delta, beta and gamma."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from twisard.encoding.channels import CATEGORY_CHANNELS, Channels
from twisard.encoding.encoder import Encoder
from twisard.encoding.scaler import usable_spans
from twisard.encoding.thermometer import Thermometer
from twisard.limits import MAX_ADDRESS_BITS, MAX_RAMS, MAX_RESOLUTION, MAX_WIRES, check_limit
from twisard.memory.wiring import Wiring, draw_bits
from twisard.model.batch import Batch
from twisard.model.plan import Plan
from twisard.native.jit import kernel
from twisard.native.threads import in_threads, spans
from twisard.parameters import check_count, option_name
from twisard.table.rows import finite_block, take_rows
from twisard.table.sampling import as_kernel_input

_PROFILE_ROWS = 512
"""Enough to place the class means that fill gaps, and few beside the cost of a fit."""


class PaperSettings(Protocol):
    """The parameters of ``WiSARD`` and ``TWiSARD`` that shape the plan."""

    n_rams: int
    address_bits: int | None
    resolution: int
    feature_range: Any


def paper_plan(batch: Batch, settings: PaperSettings, random: np.random.Generator, threads: int) -> Plan:
    """Thermometers over each column's range, and a random mapping of their bits to RAMs."""
    categorical, feature_range = batch.schema.categorical, settings.feature_range
    n_rams = check_count("n_rams", settings.n_rams, MAX_RAMS)
    bits = min(max(4 * len(categorical), 12), 28) if settings.address_bits is None else settings.address_bits
    address_bits = check_count("address_bits", bits, MAX_ADDRESS_BITS)
    check_limit(
        f"{option_name('n_rams')} times {option_name('address_bits')}", n_rams * address_bits, MAX_WIRES
    )
    resolution = check_count("resolution", settings.resolution, MAX_RESOLUTION)
    if feature_range is None:
        low, high = (bound[~categorical] for bound in _training_range(batch, threads))
        with np.errstate(over="ignore"):
            span = usable_spans(high - low, most=1)
        chosen = np.linspace(0, len(batch.rows) - 1, min(len(batch.rows), _PROFILE_ROWS)).astype(np.int64)
        channels = Channels.fit(take_rows(batch.rows, chosen), batch.class_numbers[chosen], categorical)
    else:
        # Nothing is taken from the rows, so models fitted apart with one range and seed can be merged.
        low, span = _given_range(feature_range, categorical)
        middle = np.full((1, len(categorical)), np.nan)
        middle[0, ~categorical] = low + span / 2
        channels = Channels.fit(middle, np.zeros(1, np.int64), categorical)
        channels = replace(channels, most_gaps=np.array(len(categorical) - 1, np.int64))
    rest = len(channels.columns) - len(low)
    thermometer = Thermometer(np.append(low, np.zeros(rest)), np.append(span, np.ones(rest)), resolution)

    # A numeric column or flag has one bit for each cut. A category's bits are dealt out over its channels.
    per_category = max(3 * resolution, CATEGORY_CHANNELS)
    sizes = np.where(channels.of_category, -(-per_category // CATEGORY_CHANNELS), resolution)
    ends = np.cumsum(sizes)
    drawn = draw_bits(int(ends[-1]), n_rams * address_bits, random)
    # A table of which channel has each bit is quicker than a search, but may not grow past the wiring.
    few = ends[-1] <= len(drawn)
    wired = (
        np.repeat(np.arange(len(sizes)), sizes)[drawn] if few else np.searchsorted(ends, drawn, side="right")
    )
    cuts = ((drawn - (ends - sizes)[wired] + 0.5) * resolution / sizes[wired]).astype(np.int64) + 1
    wiring = Wiring.from_lengths(np.full(n_rams, address_bits), wired, cuts)
    return Plan(Encoder(channels, None, thermometer), wiring)


def _given_range(feature_range: Any, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = (
            np.broadcast_to(np.asarray(x, float), len(categorical))[~categorical] for x in feature_range
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"feature_range must be (low, high), each a number or one for each of the {len(categorical)} "
            f"columns in use, got {feature_range!r}"
        ) from None
    if not (
        np.isfinite(low).all()
        and np.isfinite(high).all()
        and (low <= high).all()
        and (low < high).any() == bool(len(low))
    ):
        raise ValueError(
            f"{option_name('feature_range')} must be finite, with low below high, got {feature_range!r}"
        )
    return low, usable_spans(high - low, most=1)


def _training_range(batch: Batch, threads: int) -> tuple[np.ndarray, np.ndarray]:
    def block_range(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        block = as_kernel_input(batch.rows.block(*span))
        start, end = (255, 0) if block.dtype == np.uint8 else (np.inf, -np.inf)
        low, high = np.full((2, block.shape[1]), [[start], [end]], block.dtype)
        _widen(block, low, high)
        if (low == -np.inf).any() or (high == np.inf).any():
            finite_block(batch.rows, batch.schema.columns, *span)
        return low, high

    pieces = spans(len(batch.rows), max(2**22 // len(batch.schema.columns), 64))
    lows, highs = np.array(in_threads(block_range, pieces, threads), np.float64).transpose(1, 0, 2)
    low, high = lows.min(axis=0), highs.max(axis=0)
    return np.where(low <= high, low, 0), np.where(low <= high, high, 0)


@kernel
def _widen(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Stretch ``low`` and ``high`` over the block's values. NaN compares false, and so is skipped."""
    for row in range(len(block)):
        values = block[row]
        for column in range(len(values)):
            value = values[column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
