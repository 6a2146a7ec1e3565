"""Levels to addresses: the function ``addressing`` of Cardoso et al., for 64 rows at a time.

An address is held as a 64-bit key. Up to 64 bits, with values in range, the key is a one-to-one scramble of
the address. Otherwise it is a hash, and two given addresses share a key with a chance of about 2**-64.
A wiring may keep only the key's leading bits.
"""

from typing import Any

import numpy as np

from twisard.encoding.levels import Levels
from twisard.memory.wiring import Wiring
from twisard.native.hashing import mix
from twisard.native.jit import inline, kernel
from twisard.native.simd import LANES, join, load, peek, prefetch, set_where_at_least, store, zeros


@inline
def _read_byte(
    tiles: np.ndarray, tile: int, channels: np.ndarray, cuts: np.ndarray, wire: int, end: int
) -> Any:
    """Up to eight wires from ``wire`` on, as one byte for each row of the tile at element ``tile``."""
    byte = zeros(np.uint8, LANES)
    if wire + 8 <= end:  # A loop of fixed length is unrolled.
        for bit in range(8):
            levels = load(tiles, tile + peek(channels, wire + bit) * LANES, LANES)
            byte = set_where_at_least(byte, 1 << bit, levels, peek(cuts, wire + bit))
    else:
        for bit in range(end - wire):
            levels = load(tiles, tile + peek(channels, wire + bit) * LANES, LANES)
            byte = set_where_at_least(byte, 1 << bit, levels, peek(cuts, wire + bit))
    return byte


@inline
def _read_half(
    tiles: np.ndarray, tile: int, channels: np.ndarray, cuts: np.ndarray, wire: int, end: int
) -> Any:
    """Up to 32 wires from ``wire`` on, as one uint32 for each row of the tile."""
    first = _read_byte(tiles, tile, channels, cuts, wire, end)
    second = _read_byte(tiles, tile, channels, cuts, wire + 8, end)
    third = _read_byte(tiles, tile, channels, cuts, wire + 16, end)
    fourth = _read_byte(tiles, tile, channels, cuts, wire + 24, end)
    return join(join(first, second), join(third, fourth))


@inline
def _continue_cuts(levels: Levels, wiring: Wiring, ram: int, keys: np.ndarray, mask: np.uint64) -> None:
    """Correct the keys of rows with a level out of range.

    A wire tells apart the cells ``floor((level - cut) / resolution)``. Cells -1 and 0 are the paper's bit,
    which the key has already; any further cell is hashed into it.
    """
    for wire in range(wiring.starts[ram], wiring.starts[ram + 1]):
        channel, cut = wiring.channels[wire], wiring.cuts[wire]
        step = mix(np.uint64(wire + 1)) | np.uint64(1)
        for at in range(levels.outside_starts[channel], levels.outside_starts[channel + 1]):
            cell = peek(levels.outside, 3 * at + 1) - (peek(levels.outside, 3 * at + 2) < cut)
            row, beyond = np.uint64(peek(levels.outside, 3 * at)), np.uint64(cell + (cell < 0))
            keys[row] = mix(keys[row] + beyond * step) & mask if beyond else keys[row]


@kernel
def compute_keys(levels: Levels, wiring: Wiring, ram: int, keys: np.ndarray) -> None:
    """Write each row's key in one RAM to ``keys``: uint64, with room for whole tiles."""
    tiles, channels, cuts = levels.tiles, wiring.channels, wiring.cuts
    start, end = wiring.starts[ram], wiring.starts[ram + 1]
    mask = ~np.uint64(0) << np.uint64(64 - wiring.key_bits)
    scattered = tiles.nbytes > 2**21  # Past the cache, and in no order that the processor could foresee.
    for number in range(len(tiles)):
        tile = number * tiles.shape[1] * LANES
        if scattered:
            for wire in range(start, end):
                prefetch(tiles, tile + (2 * tiles.shape[1] + peek(channels, wire)) * LANES)
        key = zeros(np.uint64, LANES)
        for wire in range(start, end, 64):
            low = _read_half(tiles, tile, channels, cuts, wire, end)
            high = _read_half(tiles, tile, channels, cuts, wire + 32, end)
            key = mix(key ^ join(low, high))
        store(keys, number * LANES, key & mask)
    if len(levels.outside):
        _continue_cuts(levels, wiring, ram, keys, mask)


@inline
def salt_keys(keys: np.ndarray, salts: np.ndarray) -> None:
    """Move each row's key to a space that only rows with the same salt share. No salts, no change."""
    for row in range(len(salts)):
        keys[row] = mix(keys[row] ^ salts[row])
