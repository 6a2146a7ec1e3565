"""The kinds of model that callers take. Each works in ``isinstance`` too."""

from twisard.estimators.base import RamModel
from twisard.estimators.latent import LatentClassifier
from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.twisard import TWiSARD

Model = RamModel | LatentClassifier
DefaultModel = OpenSetClassifier | NoveltyDetector
"""These have a false rejection rate, and take groups."""
RejectingModel = DefaultModel | TWiSARD
"""These explain and discover."""
