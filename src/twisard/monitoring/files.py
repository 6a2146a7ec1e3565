"""What a monitor and an event stream share: the model that each is tied to, and the file of its state."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from twisard.estimators.default import DefaultModel
from twisard.estimators.ram_model import fitted_model
from twisard.model.alarms import known_scores
from twisard.model.calibration.p_values import KnownScores
from twisard.parameters import option_name
from twisard.storage.container import Contents, is_model_file, read_model, read_stamp, write_model
from twisard.storage.files import checking

Restored = TypeVar("Restored")


class Watcher(NamedTuple):
    """A kind of object that watches a stream with a model."""

    key: str
    """The entry of its file's header."""
    article: str
    noun: str
    class_name: str

    def scores_of(self, model: object) -> KnownScores:
        """The model's scores of known rows. Raises a ValueError if it has none."""
        if not isinstance(model, DefaultModel):
            raise ValueError(
                f"{self.article} {self.noun} needs an OpenSetClassifier or a NoveltyDetector, "
                f"not a {type(model).__name__}"
            )
        return known_scores(fitted_model(model))

    def unchanged(self, known: KnownScores, at_first: KnownScores) -> KnownScores:
        """The model's ``known`` scores, if they are those that it had at first."""
        if known is not at_first and _digest(known) != _digest(at_first):
            raise ValueError(
                f"the model has changed since this {self.noun} began: start a new {self.class_name}"
            )
        return known

    def is_saved_in(self, path: str | os.PathLike[str]) -> bool:
        """Whether there is such a file. Any other that is not empty is refused, as saving replaces it."""
        if not (Path(path).is_file() and Path(path).stat().st_size):
            return False
        if (stamp := read_stamp(Path(path))) is None or self.key not in stamp[1]:
            raise ValueError(f"{self._foreign(path)}, and would be replaced; choose another name")
        return True

    def write(
        self,
        path: str | os.PathLike[str],
        known: KnownScores,
        settings: dict[str, Any],
        arrays: dict[str, np.ndarray],
    ) -> None:
        self.is_saved_in(path)
        write_model(path, {self.key: settings | {"model": _digest(known)}}, arrays)

    def read(
        self,
        path: str | os.PathLike[str],
        model: object,
        restore: Callable[[dict[str, Any], Contents], Restored],
    ) -> Restored:
        """What ``restore`` makes of the file's settings and contents. Its errors count as damage."""
        is_other = Path(path).is_file() and not is_model_file(path)
        if is_other or self.key not in (contents := read_model(path)).header:
            raise ValueError(self._foreign(path))
        digest = _digest(self.scores_of(model))  # Inside `checking`, a wrong model would be a damaged file.
        with checking(path):
            if (settings := contents.header[self.key])["model"] == digest:
                return restore(settings, contents)
        raise ValueError(
            f"{path} watched another model, or this one before it was changed: "
            f"{option_name(f'start a new {self.class_name}', 'pass --restart')}"
        )

    def _foreign(self, path: str | os.PathLike[str]) -> str:
        return f"{path} is not {self.article} {self.noun}'s file"


MONITOR = Watcher("monitor", "a", "monitor", "Monitor")
EVENT_STREAM = Watcher("events", "an", "event stream", "EventStream")


def _digest(known: KnownScores) -> str:
    """A hash that identifies a model's calibration."""
    return hashlib.sha256(known.scores.tobytes() + known.weights.tobytes()).hexdigest()
