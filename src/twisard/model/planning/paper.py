"""The encoding and wiring of Cardoso et al., section 2.2, from the user's delta, beta and gamma."""

from dataclasses import replace
from typing import Any

import numpy as np

from twisard.encoding.channels import CATEGORY_CHANNELS, Channels, check_no_infinity
from twisard.encoding.encoder import Encoder
from twisard.encoding.thermometer import Thermometer
from twisard.encoding.warp import usable_spans
from twisard.memory.wiring import Wiring, draw_bits
from twisard.model.blocks import naming_infinities, take_rows
from twisard.model.state import Batch, Design
from twisard.native.jit import kernel
from twisard.native.threads import in_threads, spans
from twisard.table.fingerprints import as_kernel_input


def paper_design(
    batch: Batch,
    categorical: np.ndarray,
    shape: tuple[int, int, int],
    feature_range: Any,
    random: np.random.Generator,
    threads: int,
) -> Design:
    """``shape`` is (n_rams, address_bits, resolution)."""
    n_rams, address_bits, resolution = shape
    if feature_range is None:
        low, high = (bound[~categorical] for bound in _training_range(batch, threads))
        with np.errstate(over="ignore"):
            span = usable_spans(high - low, most=1)
        chosen = np.linspace(0, len(batch.rows) - 1, min(len(batch.rows), 512)).astype(np.int64)
        channels = Channels.fit(take_rows(batch.rows, chosen), batch.places[chosen], categorical)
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
    sizes = np.where(channels.shares < 1, -(-per_category // CATEGORY_CHANNELS), resolution)
    ends = np.cumsum(sizes)
    bits = draw_bits(int(ends[-1]), n_rams * address_bits, random)
    # A table of which channel has each bit is quicker than a search, but may not grow past the wiring.
    few = ends[-1] <= len(bits)
    wired = (
        np.repeat(np.arange(len(sizes)), sizes)[bits] if few else np.searchsorted(ends, bits, side="right")
    )
    cuts = ((bits - (ends - sizes)[wired] + 0.5) * resolution / sizes[wired]).astype(np.int64) + 1
    wiring = Wiring.from_lengths(np.full(n_rams, address_bits), wired, cuts)
    return Design(Encoder(channels, None, thermometer), wiring)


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
        raise ValueError(f"feature_range must be finite, with low below high, got {feature_range!r}")
    return low, usable_spans(high - low, most=1)


def _training_range(batch: Batch, threads: int) -> tuple[np.ndarray, np.ndarray]:
    def block_range(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        block = as_kernel_input(batch.rows.block(*span))
        start, end = (255, 0) if block.dtype == np.uint8 else (np.inf, -np.inf)
        low, high = np.full((2, block.shape[1]), [[start], [end]], block.dtype)
        _widen(block, low, high)
        if (low == -np.inf).any() or (high == np.inf).any():
            with naming_infinities(batch.columns, span[0]):
                check_no_infinity(block)
        return low, high

    pieces = spans(len(batch.rows), max(2**22 // len(batch.columns), 64))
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
