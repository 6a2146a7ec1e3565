"""The model that is being served, and its replacement when the file changes."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from PIL import Image

from twisard.estimators.base import Model, empty_decision, use_embedder
from twisard.estimators.default import DefaultModel
from twisard.estimators.loading import load
from twisard.estimators.ram_model import fitted_model
from twisard.estimators.rejecting import RejectingModel
from twisard.io.rates import Rates
from twisard.model.decision import Decision
from twisard.model.default.rates import require_confidence
from twisard.monitoring.monitor import Monitor
from twisard.native.simd import LANES
from twisard.native.threads import count_threads
from twisard.server.answers import Extras, to_answers
from twisard.server.protocol import Columns, Row, log, log_failure
from twisard.server.settings import Settings
from twisard.storage.container import read_stamp
from twisard.storage.pair import state_path
from twisard.table.kinds import CATEGORY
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

    def new_monitor(self) -> Monitor | None:
        """Make a drift monitor, or return None if the model is of the wrong kind or has too few rows."""
        with suppress(ValueError):
            return Monitor(self.model) if isinstance(self.model, DefaultModel) else None
        return None


class ScoredRows(NamedTuple):
    """A batch of rows with the model's decision on them, waiting to be recorded."""

    served: ServedModel
    bound: Bound
    decision: Decision
    row: Callable[[int], Row]
    """Returns the cells of the row at a position. It is a function because few rows are ever needed."""
    source: Callable[[int], str] | None = None
    """Returns where the row at a position came from, such as a file's name."""
    is_repeat: bool = False
    """Whether these very rows were reviewed before, so that they must not count twice."""


class ModelFile:
    """Loads the model, and reloads it when its file changes.

    ``served`` is the last version that loaded. If a later version failed to load, ``problem`` says why.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self.path, self._seen = settings.model, _signature(settings.model)
        self.served = self.read()
        self.set_rates(self.served.model)
        self.problem: str | None = None
        self.n_reloads = 0

    def read(self) -> ServedModel:
        """Load a new copy of the model from its file, with the server's threads and embedder."""
        settings = self._settings
        while True:  # The version must be that of the bytes that were loaded.
            stamp, model = read_stamp(self.path), load(self.path, state=settings.queue is not None)
            if stamp == read_stamp(self.path):
                break
        if settings.queue is not None and not isinstance(model, RejectingModel):
            raise ValueError(
                f"{self.path} holds a {type(model).__name__}, which has no unknown rows to review"
            )
        empty_decision(model)  # Calibrates, if the file has no calibration.
        model.n_jobs = count_threads(settings.jobs)
        if settings.embedder:
            use_embedder(model, settings.embedder)
        version = stamp[0][:_VERSION_DIGITS] if stamp else ""
        return ServedModel(model, version, Columns(model.schema_, model.n_jobs))

    def set_rates(self, model: Model) -> None:
        """Set the server's rates on a model. `read` doesn't, as they must never be saved."""
        rates = Rates(self._settings.false_reject_rate, self._settings.max_error_rate)
        rates.set_on(model, self.path)
        if rates.max_error_rate is not None:
            require_confidence(fitted_model(cast(DefaultModel, model)).calibration, "--max-error-rate")

    def warm(self, served: ServedModel) -> None:
        """Compile the kernels and open the embedders, so that no request waits for them."""
        model, monitor, photo = served.model, served.new_monitor(), io.BytesIO()
        Image.new("RGB", (8, 8)).save(photo, "PNG")
        samples: dict[str, Any] = {CATEGORY: "a", TEXT: "two words", IMAGE: photo.getvalue()}
        kinds = model.schema_.fields.items()
        filled = [{name: samples.get(kind, number) for name, kind in kinds} for number in (0.0, *_FAR_VALUES)]
        rows = served.columns.check([*filled, dict.fromkeys(model.schema_.columns)])
        for batch in (rows * LANES, *([row] for row in rows)):
            bound = served.columns.bind(batch)
            decision = model.decide(bound)
            to_answers(model, bound, decision, Extras.offered(model) if len(batch) == 1 else Extras())
            if monitor:
                monitor.update(bound, decision=decision)

    def refresh(self) -> None:
        """Reload the file if it has changed. If it doesn't load, keep serving the current model."""
        with self._lock:
            if (signature := _signature(self.path)) == self._seen:
                return
            self._seen = signature
            try:
                self.set_rates((served := self.read()).model)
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


def _signature(path: Path) -> list[tuple[int, ...] | None]:
    """File metadata that changes when the model or its state is written, replaced or made readable.

    Polling this works on any file system, which change notifications don't.
    """

    def of(file: Path) -> tuple[int, ...] | None:
        try:
            found = file.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    return [of(path), of(state_path(path))]
