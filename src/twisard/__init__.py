"""Open set recognition: name the classes you know, answer "unknown" for the rest, and learn them later."""

from typing import TYPE_CHECKING

from twisard.lazy import on_first_use

if TYPE_CHECKING:
    from twisard.discovery.description import Contrast, Group, WordContrast
    from twisard.discovery.unlabelled import discover
    from twisard.embedding.flaws import (
        DamagedPhotoWarning,
        DamagedSoundWarning,
        TextCutWarning,
        UnreadableTextWarning,
    )
    from twisard.estimators.latent import LatentClassifier, LatentRecognition
    from twisard.estimators.loading import load
    from twisard.estimators.novelty import NoveltyDetector
    from twisard.estimators.open_set import OpenSetClassifier
    from twisard.estimators.twisard import TWiSARD
    from twisard.estimators.wisard import WiSARD
    from twisard.explanation.known_rows import Similar
    from twisard.explanation.results import Explanation, Explanations, MediaReason, Reason, SignalReason
    from twisard.explanation.usual import Usual
    from twisard.model.alarms import UnknownShare
    from twisard.model.calibration.figures import PoorFitWarning
    from twisard.model.decision import Candidates, Decision, Recognition
    from twisard.model.default.rates import ClassRateWarning
    from twisard.monitoring.event_results import Event, Events
    from twisard.monitoring.event_stream import EventStream, events
    from twisard.monitoring.monitor import Monitor
    from twisard.signals.advice import RawSamplesWarning
    from twisard.storage.privacy import PrivateFileWarning
    from twisard.table.columns import ColumnsLeftOutWarning
    from twisard.table.schema import Schema

# Imported on first use: scikit-learn and Numba take seconds, and `twisard --help` needs neither.
_MODULES = {
    "estimators.open_set": ["OpenSetClassifier"],
    "estimators.novelty": ["NoveltyDetector"],
    "estimators.wisard": ["WiSARD"],
    "estimators.twisard": ["TWiSARD"],
    "estimators.latent": ["LatentClassifier", "LatentRecognition"],
    "estimators.loading": ["load"],
    "model.default.rates": ["ClassRateWarning"],
    "model.calibration.figures": ["PoorFitWarning"],
    "model.alarms": ["UnknownShare"],
    "model.decision": ["Decision", "Recognition", "Candidates"],
    "explanation.results": ["Explanations", "Explanation", "Reason", "MediaReason", "SignalReason"],
    "explanation.known_rows": ["Similar"],
    "embedding.flaws": [
        "DamagedPhotoWarning",
        "DamagedSoundWarning",
        "TextCutWarning",
        "UnreadableTextWarning",
    ],
    "monitoring.monitor": ["Monitor"],
    "monitoring.event_stream": ["events", "EventStream"],
    "monitoring.event_results": ["Events", "Event"],
    "explanation.usual": ["Usual"],
    "discovery.description": ["Group", "Contrast", "WordContrast"],
    "discovery.unlabelled": ["discover"],
    "signals.advice": ["RawSamplesWarning"],
    "storage.privacy": ["PrivateFileWarning"],
    "table.schema": ["Schema"],
    "table.columns": ["ColumnsLeftOutWarning"],
}
__all__, __getattr__, __dir__ = on_first_use(__name__, _MODULES)
