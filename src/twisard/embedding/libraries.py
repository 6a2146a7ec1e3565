"""Import the optional libraries, reword their errors, and silence their output."""

import importlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_PURPOSES = {"text": "embedding text", "images": "working with photos", "audio": "reading sounds"}
_MAX_REASON_CHARACTERS = 200
"""Another library's error message is cut to this length, so that ours stays one readable line."""


def require(module: str, extra: str, purpose: str | None = None) -> ModuleType:
    """Import ``module``, or raise a ValueError that says which extra has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        needed = module.partition(".")[0]
        raise ValueError(
            f"{purpose or _PURPOSES[extra]} needs {needed}: pip install 'twisard[{extra}]'"
        ) from error


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Re-raise any error in the block as a ValueError of ``message`` and the original's first line."""
    try:
        yield
    except Exception as error:
        lines = (getattr(error, "strerror", None) or str(error)).strip().splitlines()
        reason = lines[0][:_MAX_REASON_CHARACTERS] if lines else type(error).__name__
        raise ValueError(f"{message}: {reason}") from error


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Silence a library's log, the warnings and the progress bars, and put them back as they were."""
    from huggingface_hub import utils

    logger = logging.getLogger(library)
    level, had_bars = logger.level, not utils.are_progress_bars_disabled()
    with warnings.catch_warnings(action="ignore"):
        logger.setLevel(logging.CRITICAL)
        utils.disable_progress_bars()
        try:
            yield
        finally:
            logger.setLevel(level)
            if had_bars:
                utils.enable_progress_bars()
