"""The model that is being served, and its replacement when the file changes."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from PIL import Image

from twisard.estimators.base import Model, empty_decision, use_embedder
from twisard.estimators.default import DefaultModel, without_backlog
from twisard.estimators.loading import restore
from twisard.estimators.ram_model import answering_model, fitted_state
from twisard.estimators.rejecting import RejectingModel
from twisard.io.rates import Rates
from twisard.model.calibration.fitted import Calibration
from twisard.model.decision import Decision
from twisard.model.default.rates import require_confidence
from twisard.model.lessons import Lesson
from twisard.model.state import ModelState
from twisard.monitoring.monitor import Monitor
from twisard.native.simd import LANES
from twisard.native.threads import count_threads
from twisard.server.answers import Extras, to_answers
from twisard.server.protocol import Columns, Row, log, log_failure
from twisard.server.settings import Settings
from twisard.server.sounds import trial_signals
from twisard.storage import files
from twisard.storage.container import read_stamp
from twisard.storage.pair import BEHIND, signature
from twisard.table.kinds import CATEGORY
from twisard.table.labels import UNKNOWN
from twisard.table.media import IMAGE, TEXT
from twisard.table.schema import Bound

_VERSION_DIGITS = 16
"""A version is this many digits of the file's checksum: too many for two versions to share by chance."""
_FAR_VALUES = (-1e30, 1e30)
"""Values outside any training range. Rows with such values use kernels of their own, which need warming too.
"""


class ServedModel(NamedTuple):
    """One version of the model. It is never changed, so a request can finish on it after a reload."""

    model: Model
    version: str
    columns: Columns
    path: Path
    is_behind: bool = False
    """Whether its file was saved ahead of the refresh of its calibration."""
    is_warm: bool = False
    """Whether it was warmed before it was saved. One that is behind runs the kernels of the one before."""
    refreshes: str | None = None
    """The version of which it is merely the refresh."""

    @property
    def revision(self) -> str:
        """The version as a reviewer sees it, which a refresh doesn't change."""
        return self.refreshes or self.version

    @property
    def learner(self) -> RejectingModel[Any]:
        """The model, on a server with the review page."""
        return cast(RejectingModel[Any], self.model)

    @property
    def state(self) -> ModelState:
        return fitted_state(self.learner)

    @property
    def has_classes(self) -> bool:
        """A model that `twisard review --new` began has no class until one is named."""
        return bool(len(self.model.classes_))

    def decide(self, rows: Bound) -> Decision:
        """The model's decision. One that has no classes rejects every row, and has no nearest class."""
        return self.model.decide(rows) if self.has_classes else _all_rejected(len(rows.rows))

    def decide_lesson(self, lesson: Lesson) -> Decision:
        return self.decide(Bound(self.columns.schema, lesson.rows))

    def empty_decision(self) -> Decision:
        return empty_decision(self.model) if self.has_classes else _all_rejected(0)

    def as_it_is_now(self) -> "ServedModel":
        """For a copy that was changed, and may have chosen its columns again."""
        return self._replace(columns=Columns(self.model.schema_, 1))

    def new_monitor(self) -> Monitor | None:
        """Make a drift monitor, or return None if the model is of the wrong kind or has too few rows."""
        with suppress(ValueError):
            return Monitor(without_backlog(self.model)) if isinstance(self.model, DefaultModel) else None
        return None


def _all_rejected(n_rows: int) -> Decision:
    return Decision(
        np.full(n_rows, UNKNOWN), np.full(n_rows, None), *np.zeros((2, n_rows)), np.zeros(n_rows, bool)
    )


class ScoredRows(NamedTuple):
    """A batch of rows with the model's decision on them, waiting to be recorded."""

    served: ServedModel
    bound: Bound
    decision: Decision
    row: Callable[[int], Row]
    """Returns the cells of the row at a position. It is a function because few rows are ever needed."""
    others: Callable[[int], dict[str, Any]]
    """Returns its cells that the model doesn't use."""
    source: Callable[[int], str] | None = None
    """Returns where the row at a position came from, such as a file's name."""
    is_repeat: bool = False
    """Whether these very rows were reviewed before, so that they must not count twice."""


class ModelFile:
    """Loads the model, and reloads it when its file changes.

    ``served`` is the last version that loaded. If a later version failed to load, ``problem`` says why.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.RLock()
        self.path, self._seen = settings.model, signature(settings.model)
        self.served = self.read()
        self.set_rates(self.served.model)
        self.problem: str | None = None
        self.n_reloads = 0

    def read(self, to_change: bool = False) -> ServedModel:
        """Load a new copy of the model from its file, with the server's threads and embedder.

        If it is read ``to_change`` it, a refresh that is due can wait.
        """
        settings = self._settings
        while True:  # The version must be that of the bytes that were loaded.
            stamp = read_stamp(self.path)
            model = restore(files.read(self.path, settings.queue is not None, settings.queue), self.path)
            if stamp == read_stamp(self.path):
                break
        if settings.queue is not None and not isinstance(model, RejectingModel):
            raise ValueError(
                f"{self.path} holds a {type(model).__name__}, which has no unknown rows to review"
            )
        is_behind = stamp is not None and BEHIND in stamp[1]
        if (settings.queue is None or len(model.classes_)) and not (to_change and is_behind):
            empty_decision(model)  # Calibrates, if the file has no calibration.
        model.n_jobs = count_threads(settings.jobs)
        if settings.embedder:
            use_embedder(model, settings.embedder)
        version = stamp[0][:_VERSION_DIGITS] if stamp else ""
        return ServedModel(model, version, self._columns(model), self.path, is_behind)

    def is_at(self, version: str) -> bool:
        """Whether the file is at this version now."""
        return (stamp := read_stamp(self.path)) is not None and stamp[0][:_VERSION_DIGITS] == version

    def _columns(self, model: Model) -> Columns:
        return Columns(model.schema_, count_threads(model.n_jobs), self._settings.max_megapixels)

    def save(self, copy: ServedModel, saved: files.SavedModel) -> None:
        """Write what is to be ``saved`` of a changed copy, and serve that copy without reading it back."""
        with self._lock:
            version = files.write(self.path, saved)[:_VERSION_DIGITS]
            examples = copy.state.examples
            examples.removed, examples.adopted = set(), frozenset()  # The files now agree on these.
            is_behind = isinstance(saved.calibration, Calibration) and saved.calibration.n_behind > 0
            self.refresh(
                copy._replace(version=version, columns=self._columns(copy.model), is_behind=is_behind)
            )

    def set_rates(self, model: Model) -> None:
        """Set the server's rates on a model. `read` doesn't, as they must never be saved."""
        rates = Rates(self._settings.false_reject_rate, self._settings.max_error_rate)
        rates.set_on(model, self.path)
        if rates.max_error_rate is not None and len(model.classes_):
            require_confidence(answering_model(cast(DefaultModel, model)).calibration, "--max-error-rate")

    def warm(self, served: ServedModel) -> None:
        """Compile the kernels and open the embedders, so that no request waits for them."""
        model, monitor, photo = served.model, served.new_monitor(), io.BytesIO()
        Image.new("RGB", (8, 8)).save(photo, "PNG")
        samples: dict[str, Any] = {CATEGORY: "a", TEXT: "two words", IMAGE: photo.getvalue()}
        kinds = model.schema_.fields.items()
        filled = [{name: samples.get(kind, number) for name, kind in kinds} for number in (0.0, *_FAR_VALUES)]
        filled = [row | signals for row, signals in zip(filled, cycle(trial_signals(model.schema_)))]
        rows = served.columns.check([*filled, dict.fromkeys(model.schema_.columns)])
        for batch in (rows * LANES, *([row] for row in rows)):
            bound = served.columns.bind(batch)
            decision = served.decide(bound)
            to_answers(model, bound, decision, Extras.offered(model) if len(batch) == 1 else Extras())
            if monitor:
                monitor.update(bound, decision=decision)

    def refresh(self, written: ServedModel | None = None) -> None:
        """Reload the file if it has changed. If it doesn't load, keep serving the current model.

        A model that was just ``written`` need not be read, unless the file has been replaced again.
        """
        with self._lock:
            if (now := signature(self.path)) == self._seen:
                return
            self._seen = now
            try:
                served = written if written and self.is_at(written.version) else self.read()
                self.set_rates(served.model)
                if not (served is written and (written.is_behind or written.is_warm)):
                    self.warm(served)
            except (ValueError, OSError) as error:
                self.problem = str(error)
                log.warning("Still serving version %s: %s", self.served.version, error)
            except Exception as error:
                self.problem = f"loading {self.path} failed with {type(error).__name__}"
                log_failure("Loading the model", error)
            else:
                self.served, self.problem, self.n_reloads = served, None, self.n_reloads + 1
                log.info("Serving version %s of %s.", served.version, self.path)
