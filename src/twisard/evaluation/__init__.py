"""Measure open set recognition: metrics, splitters, scorers, baselines, and a whole evaluation of a table."""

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
from twisard.evaluation.splitters import ClassKFold, ClassShuffleSplit, ClusterHoldout

__all__ = [
    "ClassKFold",
    "ClassShuffleSplit",
    "ClusterHoldout",
    "OSCRCurve",
    "coverage",
    "false_rejection_rate",
    "known_accuracy",
    "open_set_auroc",
    "open_set_confusion",
    "open_set_f1",
    "openness",
    "oscr",
    "oscr_curve",
    "rejection_precision",
    "rejection_recall",
]
