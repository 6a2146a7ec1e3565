"""The container of every file: packed arrays and one JSON header in safetensors, with a checksum.

The container's one metadata entry, "twisard", is the text ``<version> <checksum> <JSON header>``. The
checksum is the SHA-256 of the whole file with the checksum's own 64 digits set to zero, so it covers every
byte. Later versions must keep those first two fields, which is how a newer file is told from a damaged one.
"""

import hashlib
import json
import math
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from twisard.encoding.rounding import smallest_exact
from twisard.storage.atomic import atomic_write

FORMAT_VERSION = 3
BLANK_CHECKSUM = "0" * 64
_MAGIC = b'{"__metadata__":{"twisard":"'
_START = 8 + len(_MAGIC)  # A safetensors file opens with the length of its table of contents.
_STAMP = re.compile(rb"(\d{1,9}) ([0-9a-f]{64}) ")

_SHORTEST = 256
"""The fewest whole numbers, or bytes of floats, that are packed. A shorter array would gain too little."""
_LARGEST_NARROWED = 2**22
"""The most bytes in an array of floats that is narrowed. A larger one holds rows, which are narrow already.
"""
_PACKED = re.compile(r"(.*):(u?int(?:16|32|64)):([\d,]*)")
_NARROWED = re.compile(r"(.*):(float(?:16|32|64)):(-?\d{1,3})")
_BUNDLE, _LARGEST_BUNDLED = "bundle", 4096
"""Arrays of up to this many bytes are deflated together with their names, which are often the larger part."""


class Contents(NamedTuple):
    """What a file holds, in the format ``version``."""

    version: int
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]
    checksum: str = ""


def serialize(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[bytearray, str]:
    """A file's bytes, and their checksum. The same header and arrays give the same bytes."""
    entry = f"{FORMAT_VERSION} {BLANK_CHECKSUM} {json.dumps(header, sort_keys=True, separators=(',', ':'))}"
    content = bytearray(safetensors.numpy.save(pack(arrays), metadata={"twisard": entry}))
    checksum = hashlib.sha256(content).hexdigest()
    start = content.index(BLANK_CHECKSUM.encode(), _START)
    content[start : start + len(BLANK_CHECKSUM)] = checksum.encode()
    return content, checksum


def write_model(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray], private: bool = False
) -> None:
    """Write one file atomically. A ``private`` one is its owner's alone."""
    with atomic_write(path, private=private) as stream:
        stream.write(serialize(header, arrays)[0])


def read_stamp(path: Path) -> tuple[str, dict[str, Any]] | None:
    """A file's stated checksum and its header, unchecked, or None. Its arrays are not read."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            _, checksum, header = file.metadata()["twisard"].split(" ", 2)
        return checksum, dict(json.loads(header))
    except (OSError, ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError):
        return None


def read_model(path: str | os.PathLike[str]) -> Contents:
    """Read the header and the arrays of a model file. No code is run.

    Raises
    ------
    ValueError
        If the file is not a model file, is truncated or damaged, or comes from a newer version.
    """
    with Path(path).open("rb") as stream:
        opening = stream.read(_START)
        _check_opening(opening, path)
        content = opening + stream.read()
    stamp = _STAMP.match(content, _START)
    if stamp is None or _checksum(content, *stamp.span(2)) != stamp[2].decode():
        if _is_cut_short(content):
            raise ValueError(f"{path} is truncated: the model file ends after {len(content):,} bytes")
        raise ValueError(f"{path} is damaged: its checksum does not match its contents")
    if int(stamp[1]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} was written by a newer twisard (format {int(stamp[1])}; this one reads format "
            f"{FORMAT_VERSION}): upgrade twisard"
        )
    try:
        header = json.loads(_contents(content)["__metadata__"]["twisard"].split(" ", 2)[2])
        arrays = unpack(safetensors.numpy.load(content))
    except (
        ValueError,
        KeyError,
        TypeError,
        RecursionError,
        zlib.error,
        safetensors.SafetensorError,
    ) as error:
        raise ValueError(f"{path} is damaged: its contents are inconsistent ({error})") from None
    if not isinstance(header, dict):
        raise ValueError(f"{path} is damaged: its header is not a JSON object")
    arrays = {name: np.require(arrays[name], requirements=["A", "W"]) for name in sorted(arrays)}
    return Contents(int(stamp[1]), header, arrays, stamp[2].decode())


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is a regular file that begins as a model file does."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as stream:
        return stream.read(_START)[8:] == _MAGIC


def pack(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Make arrays small for a file, without loss.

    A long array of whole numbers is renamed ``name:type:shape``, split into byte planes (all first bytes,
    then all second bytes, and so on) and deflated. Arrays of uint64 hold sorted hashes, and are first
    replaced by their differences. Floats that equal a smaller type times a power of two are stored in that
    type, as ``name:type:power``. Short arrays go into one inner container.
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
            # Ending the block gives each plane its own Huffman codes.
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


def _check_opening(opening: bytes, path: str | os.PathLike[str]) -> None:
    """Refuse a file of another kind before the rest of it is read."""
    if not opening:
        raise ValueError(f"{path} is empty: a truncated file, or not a twisard model file")
    wrong_bytes = sum(ours != theirs for ours, theirs in zip(_MAGIC, opening[8:], strict=False))
    if len(opening) < _START:
        if wrong_bytes == 0 and not any(opening[4:8]):
            raise ValueError(f"{path} is truncated, or not a twisard model file")
    elif wrong_bytes <= 1:  # One wrong byte is damage, which the checksum reports.
        return
    raise ValueError(f"{path} is not a twisard model file")


def _checksum(content: bytes, start: int, stop: int) -> str:
    digest = hashlib.sha256(content[:start] + BLANK_CHECKSUM.encode())
    digest.update(memoryview(content)[stop:])
    return digest.hexdigest()


def _contents(content: bytes) -> dict[str, Any]:
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])


def _is_cut_short(content: bytes) -> bool:
    """Whether the file is shorter than its own table of contents says."""
    data_start = 8 + int.from_bytes(content[:8], "little")
    if data_start > len(content):
        # A flipped bit in the length looks the same, but then the table of contents is all there.
        try:
            _, end = json.JSONDecoder().raw_decode(content[8 : 2**27].decode("latin-1"))
        except (ValueError, RecursionError):
            return True
        return len(content) - 8 - end < 8 and data_start - len(content) < 8
    try:
        tensors = [entry for name, entry in _contents(content).items() if name != "__metadata__"]
        # The size is stated twice, by offsets and by shapes, and a flipped bit changes only one of them.
        by_offsets = max((entry["data_offsets"][1] for entry in tensors), default=0)
        bits = [int(re.sub(r"\D", "", entry["dtype"]) or 8) for entry in tensors]
        by_shapes = sum(
            math.prod(map(int, entry["shape"])) * size // 8 for entry, size in zip(tensors, bits, strict=True)
        )
        return by_offsets == by_shapes > len(content) - data_start
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
