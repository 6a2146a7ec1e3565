"""A fitted model as far as answering goes."""

import weakref
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twisard.model.class_index import ClassIndex
from twisard.model.decision import Decision, Scores
from twisard.model.scorer import Scorer
from twisard.model.state import ModelState
from twisard.model.walking import map_blocks
from twisard.table.labels import ClosedLabels, OpenLabels
from twisard.table.schema import Schema

# Kept apart from the model, which predicting must not change.
_answers: "weakref.WeakKeyDictionary[ClassIndex, tuple[Any, np.ndarray]]" = weakref.WeakKeyDictionary()


class Predictor(NamedTuple):
    """Estimators answer through this. A command can too, and so never import scikit-learn."""

    schema_: Schema
    metadata_: dict[str, Any]
    state: ModelState
    scorer: Scorer[Any]
    calibration: Any
    labels: ClosedLabels | OpenLabels
    threads: int = 1
    embedder: Any = None

    def judge(self, X: Any) -> Scores:
        rows = self.schema_.bind(X, self.threads, self.embedder)
        work = partial(self.scorer.judge, self.calibration, self.state)
        return Scores(*map_blocks(self.state, rows, self.schema_.sources, work, self.threads))

    def decide(self, X: Any) -> Decision:
        return self.judge(X).labelled(self.state.class_index.classes, self.answers)

    def prepare(self) -> Decision:
        """A decision on no rows, which shows its types."""
        nothing = Scores(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0, bool))
        return nothing.labelled(self.state.class_index.classes, self.answers)

    @property
    def answers(self) -> np.ndarray:
        """The answer for each class, and then that for a rejected row."""
        index, setting = self.state.class_index, repr(self.labels)
        if (latest := _answers.get(index)) is None or latest[0] != setting:
            latest = _answers[index] = setting, self.labels.answers(index.classes)
        return latest[1]
