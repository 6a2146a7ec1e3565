"""What an ONNX file holds, found in its bytes: the package that parses them is large, and is not needed."""

import json
import mmap
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import numpy as np

_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])")
"""The protocol buffer of a tensor's ``external_data`` entry "location", up to the length of its value."""
_NOT_EXPORTED = re.compile(r"pooler|^cls\.|lm_head|classifier|vocab_|position|token_type|relative_attention")
"""Weights that an export of the tokens' states leaves out, or may fold into others."""
_SAMPLE_NUMBERS = 32
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def data_files(network: Path) -> list[Path]:
    """The files beside a network in which it keeps weights, such as ``model.onnx_data``."""
    with ExitStack() as opened:
        content = _mapped(network, opened)
        names = {content[at.end() : at.end() + at[1][0]] for at in _LOCATION.finditer(content)}
    paths = sorted(PurePosixPath(name.decode(errors="replace")) for name in names)
    if outside := [path for path in paths if path.is_absolute() or ".." in path.parts]:
        raise ValueError(f"{network} keeps weights outside its folder, in {outside[0]}")
    return [network.parent / path for path in paths]


def holds_weights(exported: Sequence[Path], safetensors: Path) -> bool:
    """Whether the files of an ONNX network hold a sample of each matrix that a safetensors file has."""
    with ExitStack() as opened:
        contents = [_mapped(path, opened) for path in exported]
        return all(
            any(content.find(sample) >= 0 for content in contents for sample in samples)
            for samples in _samples(safetensors)
        )


def _samples(safetensors: Path) -> Iterator[tuple[bytes, ...]]:
    """Yield for each matrix the start of a column and of a row, as float32. An export transposes most."""
    with safetensors.open("rb") as stream:  # The library's NumPy side cannot read bfloat16.
        header = json.loads(stream.read(length := int.from_bytes(stream.read(8), "little")))
    for name, entry in header.items():
        if len(entry.get("shape", ())) == 2 and entry["dtype"] in _TYPES and not _NOT_EXPORTED.search(name):
            start = 8 + length + entry["data_offsets"][0]
            matrix = np.memmap(safetensors, _TYPES[entry["dtype"]], "r", start, tuple(entry["shape"]))
            lines = matrix[:_SAMPLE_NUMBERS, -1], matrix[-1, :_SAMPLE_NUMBERS]
            if entry["dtype"] == "BF16":
                yield tuple((line.astype("<u4") << 16).tobytes() for line in lines)
            else:
                yield tuple(line.astype("<f4").tobytes() for line in lines)


def _mapped(path: Path, opened: ExitStack) -> mmap.mmap | bytes:
    if not path.stat().st_size:  # An empty file cannot be mapped.
        return b""
    with path.open("rb") as stream:
        return opened.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
