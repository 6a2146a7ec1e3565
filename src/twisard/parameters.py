"""Parameters: checking them, and naming them in messages as their user knows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real

from twisard.limits import check_limit

on_command_line = ContextVar("on_command_line", default=False)


@contextmanager
def naming_options(wanted: bool = True) -> Iterator[None]:
    """Within this block, messages name the command line's options in place of Python's parameters."""
    token = on_command_line.set(wanted)
    try:
        yield
    finally:
        on_command_line.reset(token)


def spelled(parameter: str, option: str | None = None) -> str:
    """``parameter`` in Python. On the command line ``option``, by default the same name with dashes."""
    if not on_command_line.get():
        return parameter
    return option or "--" + parameter.replace("_", "-")


def check_count(name: str, value: object, limit: int) -> int:
    """``value`` as an int, if it is a whole number from 1 to ``limit``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{spelled(name)} must be a whole number of at least 1, got {value!r}")
    check_limit(spelled(name), int(value), limit)
    return int(value)


def check_rate(value: object) -> float:
    """``false_reject_rate`` as a float, if it is a share and not, say, 5 for 5%."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)) or not 0 <= float(value) < 1:
        name = spelled("false_reject_rate")
        raise ValueError(f"{name} must be a share from 0 to below 1, such as 0.05, got {value!r}")
    return float(value)
