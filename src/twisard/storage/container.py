"""The model file: named arrays and one JSON header in a safetensors container, with a checksum.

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

from twisard.storage.atomic import atomic_write
from twisard.storage.packing import pack, unpack

FORMAT_VERSION = 2

BLANK_CHECKSUM = "0" * 64
_MAGIC = b'{"__metadata__":{"twisard":"'
_START = 8 + len(_MAGIC)  # the container opens with the length of its table of contents
_STAMP = re.compile(rb"(\d{1,9}) ([0-9a-f]{64}) ")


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


def write_model(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write one file atomically."""
    with atomic_write(path) as stream:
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
    """Whether a regular file opens as a model file does."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as stream:
        return stream.read(_START)[8:] == _MAGIC


def _check_opening(opening: bytes, path: str | os.PathLike[str]) -> None:
    """Turn a foreign file away before the rest of it is read."""
    if not opening:
        raise ValueError(f"{path} is empty: a truncated file, or not a twisard model file")
    wrong_bytes = sum(ours != theirs for ours, theirs in zip(_MAGIC, opening[8:], strict=False))
    if len(opening) < _START:
        if wrong_bytes == 0 and not any(opening[4:8]):
            raise ValueError(f"{path} is truncated, or not a twisard model file")
    elif wrong_bytes <= 1:  # one wrong byte is damage, which the checksum reports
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
