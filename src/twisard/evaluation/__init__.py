"""Measure open set recognition: metrics, splitters, scorers, baselines, and a whole evaluation of a table."""

from twisard.evaluation.baselines import Baseline
from twisard.evaluation.metrics import (
    OSCRCurve,
    coverage,
    false_rejection_rate,
    known_accuracy,
    open_set_auroc,
    open_set_confusion,
    open_set_f1,
    openness,
    oscr,
    oscr_curve,
    rejection_precision,
    rejection_recall,
)
from twisard.evaluation.procedure import evaluate
from twisard.evaluation.results import Evaluation
from twisard.evaluation.scorers import (
    SCORERS,
    auroc_scorer,
    f1_scorer,
    known_accuracy_scorer,
    oscr_scorer,
    rejection_precision_scorer,
    rejection_recall_scorer,
)
from twisard.evaluation.splitters import ClassKFold, ClassShuffleSplit, ClusterHoldout

__all__ = [
    "SCORERS",
    "Baseline",
    "ClassKFold",
    "ClassShuffleSplit",
    "ClusterHoldout",
    "Evaluation",
    "OSCRCurve",
    "auroc_scorer",
    "coverage",
    "evaluate",
    "f1_scorer",
    "false_rejection_rate",
    "known_accuracy",
    "known_accuracy_scorer",
    "open_set_auroc",
    "open_set_confusion",
    "open_set_f1",
    "openness",
    "oscr",
    "oscr_curve",
    "oscr_scorer",
    "rejection_precision",
    "rejection_precision_scorer",
    "rejection_recall",
    "rejection_recall_scorer",
]
