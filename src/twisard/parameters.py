"""Checks of parameters, and their names in messages: as in Python, or as options on the command line."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from twisard.limits import check_limit

if TYPE_CHECKING:
    import numpy as np

on_command_line = ContextVar("on_command_line", default=False)


@contextmanager
def naming_options(wanted: bool = True) -> Iterator[None]:
    """Within this block, messages name the command line's options in place of Python's parameters."""
    token = on_command_line.set(wanted)
    try:
        yield
    finally:
        on_command_line.reset(token)


def option_name(parameter: str, option: str | None = None) -> str:
    """The name to use for a parameter in a message.

    In Python this is ``parameter``. On the command line it is ``option``, which by default is the same name
    with dashes.
    """
    if not on_command_line.get():
        return parameter
    return option or "--" + parameter.replace("_", "-")


def check_count(name: str, value: object, limit: int) -> int:
    """``value`` as an int, if it is a whole number from 1 to ``limit``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{option_name(name)} must be a whole number of at least 1, got {value!r}")
    check_limit(option_name(name), int(value), limit)
    return int(value)


def check_rate(value: object) -> float:
    """``false_reject_rate`` as a float, if it is a share and not, say, 5 for 5%."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)) or not 0 <= float(value) < 1:
        name = option_name("false_reject_rate")
        raise ValueError(f"{name} must be a share from 0 to below 1, such as 0.05, got {value!r}")
    return float(value)


def check_error_rate(value: object) -> float | None:
    """``max_error_rate`` as a float, if it is a share, or None if there is no bound."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, (float, Real)) or not 0 < float(value) < 1:
        name = option_name("max_error_rate")
        raise ValueError(f"{name} must be a share above 0 and below 1, such as 0.02, got {value!r}")
    return float(value)


def check_size(value: object) -> int | None:
    """``max_size`` in bytes, from a number of them or a text such as "78KiB" or "1.5 MB"."""
    if value is None:
        return None
    size = _bytes_in(value) if isinstance(value, str) else value
    if isinstance(size, bool) or not isinstance(size, Real) or not 1 <= float(size) < math.inf:
        raise ValueError(
            f"{option_name('max_size')} must be bytes, or a size such as 78KiB or 2MB, got {value!r}"
        )
    return int(float(size))


@lru_cache
def _bytes_in(text: str) -> Fraction | None:
    """The number of bytes in a text such as "78KiB", or None if the text is not a size."""
    number = r"(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4})(?:\.\d{1,15})?"
    found = re.fullmatch(rf"\s*({number})\s*(?:([kmg])(i?))?(?:b|bytes)?\s*", text.lower())
    return found and Fraction(found[1].replace(",", "")) * (1024 if found[3] else 1000) ** " kmg".index(
        found[2] or " "
    )


def make_generator(random_state: Any) -> "np.random.Generator":
    """A generator from any ``random_state`` that scikit-learn takes, or from a generator."""
    import numpy as np  # The import is here, since `twisard --help` imports this module.

    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be a non-negative whole number or None, got {random_state!r}"
        ) from None


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Format a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
