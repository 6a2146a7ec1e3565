"""Open set recognition: name the classes you know, answer "unknown" for the rest, and learn them later."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twisard.discovery.description import Contrast, Group, WordContrast
    from twisard.embedding.notes import TextCutWarning, UnreadableTextWarning
    from twisard.estimators.latent import LatentClassifier, LatentRecognition
    from twisard.estimators.novelty import NoveltyDetector
    from twisard.estimators.open_set import OpenSetClassifier
    from twisard.estimators.rates import ClassRateWarning
    from twisard.estimators.saving import load
    from twisard.estimators.twisard import TWiSARD
    from twisard.estimators.wisard import WiSARD
    from twisard.explanation.results import Explanation, Explanations, MediaReason, Reason
    from twisard.explanation.similar import Similar
    from twisard.explanation.usual import Usual
    from twisard.model.batches import UnknownShare
    from twisard.model.decision import Candidates, Decision, Recognition
    from twisard.monitoring.monitor import Monitor
    from twisard.table.choosing import ColumnsLeftOutWarning
    from twisard.table.schema import Schema

# Imported on first use: scikit-learn and Numba take seconds, and `twisard --help` needs neither.
_MODULES = {
    "estimators.open_set": ["OpenSetClassifier"],
    "estimators.novelty": ["NoveltyDetector"],
    "estimators.wisard": ["WiSARD"],
    "estimators.twisard": ["TWiSARD"],
    "estimators.latent": ["LatentClassifier", "LatentRecognition"],
    "estimators.saving": ["load"],
    "estimators.rates": ["ClassRateWarning"],
    "model.batches": ["UnknownShare"],
    "model.decision": ["Decision", "Recognition", "Candidates"],
    "explanation.results": ["Explanations", "Explanation", "Reason", "MediaReason"],
    "explanation.similar": ["Similar"],
    "embedding.notes": ["TextCutWarning", "UnreadableTextWarning"],
    "monitoring.monitor": ["Monitor"],
    "explanation.usual": ["Usual"],
    "discovery.description": ["Group", "Contrast", "WordContrast"],
    "table.schema": ["Schema"],
    "table.choosing": ["ColumnsLeftOutWarning"],
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"twisard.{module}"), name)
    raise AttributeError(f"module 'twisard' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
