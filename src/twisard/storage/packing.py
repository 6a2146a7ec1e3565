"""Compressing the long arrays of whole numbers, which are most of a file."""

import re
import zlib

import numpy as np

_SHORTEST = 256
"""A shorter array would gain too little."""
_PACKED = re.compile(r"(.*):(u?int(?:16|32|64)):([\d,]*)")


def pack(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Turn each into bytes named ``name:type:shape``: all first bytes, then all second bytes, ..., deflated.

    Arrays of uint64 hold sorted hashes, and are first replaced by their differences.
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
        packed[name] = array
    return packed


def unpack(packed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of :func:`pack`."""
    arrays = {}
    for name, array in packed.items():
        if found := _PACKED.fullmatch(name):
            name, dtype = found[1], np.dtype(found[2])
            planes = np.frombuffer(zlib.decompress(array.tobytes()), np.uint8).reshape(dtype.itemsize, -1)
            values = np.column_stack(list(planes)).view(dtype).ravel()
            array = (np.cumsum(values, out=values) if dtype == np.uint64 else values).reshape(
                [*map(int, found[3].split(","))]
            )
        arrays[name] = array
    return arrays
