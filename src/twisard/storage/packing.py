"""Making a file's arrays small, with no loss."""

import re
import zlib

import numpy as np
import safetensors.numpy

from twisard.encoding.rounding import smallest_exact

_SHORTEST = 256
"""A shorter array would gain too little."""
_LARGEST_NARROWED = 2**22
"""Bytes. A larger array is of rows, which have their smallest type already."""
_PACKED = re.compile(r"(.*):(u?int(?:16|32|64)):([\d,]*)")
_NARROWED = re.compile(r"(.*):(float(?:16|32|64)):(-?\d{1,3})")
_BUNDLE, _LARGEST_BUNDLED = "bundle", 4096
"""Arrays of up to so many bytes are deflated together, with the list of their names, which outweighs many."""


def pack(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Long arrays of whole numbers become ``name:type:shape``: all first bytes, all second, ..., deflated.

    Those of uint64 hold sorted hashes, and are first replaced by their differences. Floats that a smaller
    type holds, times a power of two, become ``name:type:power``. Short arrays go into one inner container.
    """
    packed = {}
    for name, array in arrays.items():
        array = np.asarray(array, order="C")  # safetensors copies a buffer as it lies, whatever its strides.
        if array.dtype.kind in "iu" and array.itemsize > 1 and array.size >= _SHORTEST:
            name += f":{array.dtype.name}:{','.join(map(str, array.shape))}"
            values = (
                np.diff(array.ravel(), prepend=np.uint64(0)) if array.dtype == np.uint64 else array.ravel()
            )
            deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
            planes = values.view(np.uint8).reshape(-1, array.itemsize).T
            # Each plane gets codes of its own.
            parts = [deflate.compress(plane.tobytes()) + deflate.flush(zlib.Z_BLOCK) for plane in planes]
            array = np.frombuffer(b"".join([*parts, deflate.flush()]), np.uint8)
        elif array.dtype.kind == "f" and _SHORTEST <= array.nbytes <= _LARGEST_NARROWED:
            narrow, exponent = smallest_exact(array)
            if narrow.itemsize < array.itemsize:
                name, array = f"{name}:{array.dtype.name}:{exponent}", narrow
        packed[name] = array
    small = {name: packed.pop(name) for name in list(packed) if packed[name].nbytes <= _LARGEST_BUNDLED}
    return packed | {_BUNDLE: np.frombuffer(zlib.compress(safetensors.numpy.save(small), 9), np.uint8)}


def unpack(packed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of :func:`pack`."""
    arrays, packed = {}, dict(packed)
    if _BUNDLE in packed:
        packed |= safetensors.numpy.load(zlib.decompress(packed.pop(_BUNDLE).tobytes()))
    for name, array in packed.items():
        if found := _NARROWED.fullmatch(name):
            name, array = found[1], np.ldexp(array.astype(np.float64), int(found[3])).astype(found[2])
        elif found := _PACKED.fullmatch(name):
            name, dtype = found[1], np.dtype(found[2])
            planes = np.frombuffer(zlib.decompress(array.tobytes()), np.uint8).reshape(dtype.itemsize, -1)
            values = np.column_stack(list(planes)).view(dtype).ravel()
            array = (np.cumsum(values, out=values) if dtype == np.uint64 else values).reshape(
                [*map(int, found[3].split(","))]
            )
        arrays[name] = array
    return arrays
