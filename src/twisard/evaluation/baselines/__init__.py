"""Classic open set and one-class methods, to compare with."""

from twisard.evaluation.baselines.estimator import CLASSIFIERS, DETECTORS, METHODS, Baseline, methods_for

__all__ = ["CLASSIFIERS", "DETECTORS", "METHODS", "Baseline", "methods_for"]
