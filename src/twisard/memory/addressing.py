"""Turning levels into addresses: the function ``addressing`` of Cardoso et al., for 64 rows at a time.

An address is held as a 64-bit key. Up to 64 bits, with values in range, the key is a one-to-one scramble of
the address. Otherwise it is a hash, and two given addresses share a key with a chance of about 2**-64.
A wiring may keep only the key's leading bits.
"""

from typing import Any

import numpy as np

from twisard.encoding.thermometer import Levels
from twisard.memory.wiring import Wiring
from twisard.native.hashing import mix
from twisard.native.jit import inline, kernel
from twisard.native.simd import LANES, join, lesser, load, peek, poke, prefetch, shift_in, store, zeros

_CACHED_LEVELS = 2**21
"""A block of more levels than this doesn't fit in cache. Wires read it in an order that the processor can't
predict, so it is prefetched."""

_Wires = tuple[np.ndarray, np.ndarray, np.ndarray, int]
"""Where each RAM's wires start, each wire's channel and cut, and how many low bits of a key are zeroed."""


def key_width(n_rows: int) -> int:
    """The length of a RAM's row of keys: whole tiles, plus a cache line to spread RAMs over the cache."""
    return 1 if n_rows == 1 else -(-n_rows // LANES) * LANES + 8


def compute_keys(levels: Levels, wiring: Wiring, first: int, keys: np.ndarray) -> None:
    """Write each row's key in the RAMs from ``first`` on to ``keys``: uint64, (RAMs, key_width)."""
    wires = wiring.starts[first:], wiring.channels, wiring.cuts, 64 - wiring.key_bits
    (_key_row if levels.n_rows == 1 else _key_tiles)(levels.tiles, wires, keys)
    if len(levels.outside):
        _continue_cuts(levels.outside_starts, levels.outside, wires, keys)


@kernel
def salt_keys(keys: np.ndarray, salts: np.ndarray) -> None:
    """Hash each row's salt into its keys, so that only rows with the same salt can share a key."""
    for ram in range(len(keys)):
        for row in range(len(salts)):
            keys[ram, row] = mix(keys[ram, row] ^ salts[row])


@kernel
def _key_tiles(tiles: np.ndarray, wires: _Wires, keys: np.ndarray) -> None:
    """Compute the keys of 64 rows at a time."""
    starts, channels, cuts, dropped = wires
    mask, step = ~np.uint64(0) << np.uint64(dropped), tiles.shape[1] * LANES
    for number in range(len(tiles)):  # All the RAMs read a tile while it is in the nearest cache.
        tile = number * step
        for ram in range(len(keys)):
            start, end = peek(starts, ram), peek(starts, ram + 1)
            if tiles.size > _CACHED_LEVELS:
                for wire in range(start, end):
                    prefetch(tiles, tile + 2 * step + peek(channels, wire) * LANES)
            key = zeros(np.uint64, LANES)
            for wire in range(start, end, 64):
                low = _read_half(tiles, tile, channels, cuts, wire, end)
                high = _read_half(tiles, tile, channels, cuts, wire + 32, end)
                key = mix(key ^ join(low, high))
            store(keys, ram * keys.shape[1] + number * LANES, key & mask)


@kernel
def _key_row(tiles: np.ndarray, wires: _Wires, keys: np.ndarray) -> None:
    """Compute the keys of a single row, for which :func:`_key_tiles` would do the work of a whole tile."""
    starts, channels, cuts, dropped = wires
    for ram in range(len(keys)):
        key, end = np.uint64(0), peek(starts, ram + 1)
        for wire in range(peek(starts, ram), end, 64):
            bits = 0
            for at in range(lesser(wire + 64, end) - 1, wire - 1, -1):
                bits = 2 * bits + (peek(tiles, peek(channels, at) * LANES) >= peek(cuts, at))
            key = mix(key ^ np.uint64(bits))
        poke(keys, ram, key >> np.uint64(dropped) << np.uint64(dropped))


@kernel
def _continue_cuts(outside_starts: np.ndarray, outside: np.ndarray, wires: _Wires, keys: np.ndarray) -> None:
    """Correct the keys of rows with a level out of range.

    A wire tells apart the cells ``floor((level - cut) / resolution)``. Cells -1 and 0 are the paper's bit,
    which the key has already; any further cell is hashed into it.
    """
    starts, channels, cuts, dropped = wires
    mask = ~np.uint64(0) << np.uint64(dropped)
    for ram in range(len(keys)):
        for wire in range(peek(starts, ram), peek(starts, ram + 1)):
            channel, cut = peek(channels, wire), peek(cuts, wire)
            for at in range(peek(outside_starts, channel), peek(outside_starts, channel + 1)):
                cell = peek(outside, 3 * at + 1) - (peek(outside, 3 * at + 2) < cut)
                place, beyond = ram * keys.shape[1] + peek(outside, 3 * at), np.uint64(cell + (cell < 0))
                key, step = peek(keys, place), mix(np.uint64(wire + 1)) | np.uint64(1)
                poke(keys, place, mix(key + beyond * step) & mask if beyond else key)


@inline
def _read_byte(
    tiles: np.ndarray, tile: int, channels: np.ndarray, cuts: np.ndarray, wire: int, end: int
) -> Any:
    """Up to eight wires from ``wire`` on, as one byte for each row of the tile at element ``tile``."""
    byte = zeros(np.uint8, LANES)
    if wire + 8 <= end:  # A loop of fixed length is unrolled.
        for bit in range(8):
            at = wire + 7 - bit
            byte = shift_in(byte, load(tiles, tile + peek(channels, at) * LANES, LANES), peek(cuts, at))
    else:
        for at in range(end - 1, wire - 1, -1):
            byte = shift_in(byte, load(tiles, tile + peek(channels, at) * LANES, LANES), peek(cuts, at))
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
