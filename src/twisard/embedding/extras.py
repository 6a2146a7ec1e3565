"""Importing the libraries that only an extra installs."""

import importlib
from types import ModuleType

PURPOSES = {"text": "embedding text", "images": "working with photos"}


def require(module: str, extra: str, purpose: str | None = None) -> ModuleType:
    """Import ``module``, or raise a ValueError that says which extra has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        needed = module.partition(".")[0]
        raise ValueError(
            f"{purpose or PURPOSES[extra]} needs {needed}: pip install 'twisard[{extra}]'"
        ) from error
