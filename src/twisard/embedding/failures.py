"""Other libraries' errors, which are of many types and lines, as the one-line ValueErrors of this package."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_REASON_CHARACTERS = 200


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Raise any error of the block as a ValueError: ``message``, then the first line of the error's own."""
    try:
        yield
    except Exception as error:
        lines = (getattr(error, "strerror", None) or str(error)).strip().splitlines()
        reason = lines[0][:MAX_REASON_CHARACTERS] if lines else type(error).__name__
        raise ValueError(f"{message}: {reason}") from error
