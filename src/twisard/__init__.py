"""Open set recognition: name the classes you know, answer "unknown" for the rest, and learn them later."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twisard.estimators.latent import LatentClassifier
    from twisard.estimators.novelty import NoveltyDetector
    from twisard.estimators.open_set import OpenSetClassifier
    from twisard.estimators.saving import load
    from twisard.estimators.twisard import TWiSARD
    from twisard.estimators.wisard import WiSARD

__all__ = ["LatentClassifier", "NoveltyDetector", "OpenSetClassifier", "TWiSARD", "WiSARD", "load"]

# Imported on first use: scikit-learn and Numba take seconds, and `twisard --help` needs neither.
_MODULES = {
    "LatentClassifier": "latent",
    "NoveltyDetector": "novelty",
    "OpenSetClassifier": "open_set",
    "TWiSARD": "twisard",
    "WiSARD": "wisard",
    "load": "saving",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'twisard' has no attribute {name!r}")
    return getattr(import_module(f"twisard.estimators.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
