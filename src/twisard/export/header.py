"""Writing the header: the runtime's files around a model's constants."""

import os
import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain

import numpy as np

from twisard.export.constants import Constants
from twisard.parameters import option_name
from twisard.storage.atomic import atomic_write

_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-+.,:;=()[]<>%&#!|'")
"""Bytes that have no special meaning in a C string and can't end a comment. Others get an octal escape."""
_LONGEST_LITERAL = 4095
"""The longest string literal that C99 guarantees. A longer text is written as an array of characters."""
_IN_A_LINE = 12
"""The number of an array's elements on each line of the header."""


def write_header(
    constants: Constants, path: str | os.PathLike[str], name: str, private: bool = False
) -> None:
    """Write the C header. Every name in it begins with ``name``, and every macro with that in capitals.

    A ``private`` header is its owner's alone.
    """
    check_name(name)
    categories = ["hash", "categories"] if constants.numbers["n_categories"] else []
    signals, evidence = ["signal"] * ("n_signals" in constants.numbers), ["matching_alone"]
    if "n_trees" in constants.numbers:
        evidence = [*["head"] * bool(constants.numbers["n_landmarks"]), "layer"]
    parts = [
        "arithmetic",
        *categories,
        *signals,
        "encoding",
        "matching",
        *evidence,
        "penalties",
        "deciding",
        "events",
    ]
    with atomic_write(path, private=private) as stream:
        for text in chain(
            [_runtime("opening", name)], _constants(constants, name), (_runtime(part, name) for part in parts)
        ):
            stream.write(f"{text}\n".encode("ascii"))


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,31}", name, re.ASCII):
        raise ValueError(
            f"{option_name('name')} takes up to 32 letters, digits and _, a letter first, got {name!r}"
        )


def _runtime(part: str, name: str) -> str:
    """The code of one of the runtime's files, with ``name`` as the prefix of its names."""
    code = files("twisard.export").joinpath("runtime", f"{part}.h").read_text("ascii")
    return re.sub(r"\b(?:(twisard)|TWISARD)_", lambda found: f"{name if found[1] else name.upper()}_", code)


def _constants(constants: Constants, name: str) -> Iterator[str]:
    data = f"{name.upper()}_DATA"
    yield "/* ---- The model ---- */\n"
    for key, number in constants.numbers.items():
        yield f"#define {name.upper()}_{key.upper()} {number if number >= 0 else f'({number})'}"
    yield ""
    for key, texts in constants.texts.items():
        items: list[str] = []
        for text in texts:
            if len(text) > _LONGEST_LITERAL:
                items.append(f"{name}_{key}_{len(items)}")
                yield from _array(f"{data} char {items[-1]}", [f"'\\{byte:o}'" for byte in text + b"\0"])
            else:
                items.append(
                    '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in text) + '"'
                )
        yield from _array(f"{data} char *const {name}_{key}", items or ["NULL"])
    for key, array in constants.arrays.items():
        if key in constants.units:
            yield f"#define {name}_{key}_unit {constants.units[key]!r}"
        kind = {"float32": "float", "float64": "double"}.get(array.dtype.name, f"{array.dtype.name}_t")
        yield from _array(f"{data} {kind} {name}_{key}", _literals(array) or ["0"])  # C has no empty arrays.
    yield ""


def _literals(array: np.ndarray) -> list[str]:
    if array.dtype.kind != "f":
        return (
            [f"{number}u" for number in array.tolist()]
            if array.dtype == np.uint64
            else [*map(str, array.tolist())]
        )
    # Both forms have enough digits to be read back as the same float.
    form = "{:.8e}f" if array.dtype == np.float32 else "{!r}"
    return [form.format(number) for number in array.tolist()]


def _array(declaration: str, items: list[str]) -> Iterator[str]:
    yield f"{declaration}[{len(items)}] = {{"
    for start in range(0, len(items), _IN_A_LINE):
        yield ",".join(items[start : start + _IN_A_LINE]) + ","
    yield "};"
