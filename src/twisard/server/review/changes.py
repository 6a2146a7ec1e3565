"""Making and undoing a reviewer's changes, one at a time, and keeping the queue in step with the model.

The state file holds what was taught and its history, so a change happens when the model is saved, and not
before. The queue follows: a row that is a taught example doesn't wait. So rows leave the queue after a save,
and go back into it before one, and a kill between the two loses nothing.

Calibrating takes most of a fit, and a change is acknowledged without it where it can be. One that was
previewed saves the preview's copy. In a large model any other is saved with the calibration that it had, and
the refresh follows in the background.
"""

import copy as copying
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from twisard.estimators.default import DefaultModel, saved_without_refresh
from twisard.estimators.ram_model import saved_model
from twisard.io.labels import doubts_about_name
from twisard.model.examples import Change
from twisard.server.model_file import ModelFile, ServedModel
from twisard.server.protocol import Refusal, log
from twisard.server.review import edits
from twisard.server.review.arrivals import embedded_again
from twisard.server.review.edits import Edit
from twisard.storage.examples import current_history
from twisard.storage.files import SavedModel
from twisard.storage.header import export_schema
from twisard.storage.pair import updating
from twisard.storage.queue import (
    Entry,
    GoneError,
    Queue,
    compatible,
    fingerprints_of,
    matching,
    queue_path,
    to_entries,
)

Plan = Callable[[ServedModel], Edit]
"""Makes an edit for the latest version of the model, or refuses."""

_GONE = "some of these rows no longer wait: another reviewer took them, or newer rows pushed them out"
_CHANGED = "the model has changed since you looked, by another reviewer or command"
_FEWEST_TO_PUT_OFF = 2000
"""A model that keeps fewer rows calibrates about as quickly as it could be saved a second time."""
_QUIET_SECONDS, _MOST_SECONDS_BEHIND = 1.0, 30.0
"""A refresh waits for a pause in the changes, since the next one would waste it. Once it has waited for the
second time, the next change doesn't put it off."""


class _Preview(NamedTuple):
    """An edit that was tried, the calibrated copy that came of it, and its entry for the history."""

    edit: Edit
    copy: ServedModel
    change: Change


class Review:
    """Makes each change on a copy of the model, which is served once it is saved."""

    def __init__(self, file: ModelFile, queue: Queue) -> None:
        self.file, self.queue, self._lock = file, queue, threading.Lock()
        self._in_step: tuple[Any, ...] = ()
        self._fingerprints: tuple[Any, dict[int, int]] = None, {}
        """A schema, and under it the fingerprint of each queued row that has been read, by ID."""
        self._preview: _Preview | None = None
        self._behind_since, self._refresh_at = -math.inf, -math.inf

    def current(self) -> ServedModel:
        """Return the latest model, after bringing the queue in step with it."""
        with self._locked() as served:
            return served

    def waiting(self, ids: Collection[int], served: ServedModel) -> list[Entry]:
        """The waiting rows with these IDs, in that order. Refuses if any has gone."""
        found = {each.id: each for each in compatible(self.queue.waiting(ids), served.columns.schema)}
        if not found.keys() >= {*ids}:
            raise Refusal(409, _GONE)
        return [found[id] for id in ids]

    def history(self, served: ServedModel) -> list[Change]:
        """The changes in the model's history and the discards, the latest first."""
        discards = [change for change in self.queue.changes() if change.action == "discard"]
        return sorted([*current_history(served.state), *discards], key=lambda change: change.time)[::-1]

    def preview(self, plan: Plan, ids: Collection[int]) -> dict[str, Any]:
        """Report what a change that takes the rows ``ids`` would do, without keeping it."""
        with self._locked() as served:
            edit, classes, copy = plan(served), served.model.classes_.tolist(), self._copy(served.version)
            change = edits.make(copy, edit, "")
            saved_model(copy.learner)
            tried = _Preview(edit, copy._replace(is_warm=True), change)
            # The server's rates must not be saved.
            copy = copy._replace(model=copying.copy(copy.model)).as_it_is_now()
            self.file.set_rates(copy.model)
            self.file.warm(copy)
            self._preview = tried
            others = [
                entry for entry in self.queue.waiting() if entry.id not in ids and not entry.is_accepted
            ]
            new = [label for label in copy.model.classes_.tolist() if label not in classes]
            known = [label for label in classes if label != edit.old]
            return (
                describe(change)
                | edits.effects(served, copy, others)
                | {
                    "version": served.revision,
                    "n_skipped": len(ids) - change.n_rows if ids else 0,
                    "can_be_undone": change.action == "rename" or bool(change.steps),
                    "new": [{"label": label, **doubts_about_name(label, known)} for label in new],
                }
            )

    def apply(self, plan: Plan, id: str, version: str | None) -> dict[str, Any]:
        """Make a change, if the model is still at ``version``, unless one with this ``id`` was made."""
        with self._locked() as served:
            if (change := self._made(id, served)) is None:
                edit, tried, self._preview = plan(self._at(version)), self._preview, None
                tried = tried if tried and tried.copy.version == served.version else None
                tried = tried if tried and tried.edit.is_same(edit) else None
                with self._saving(served.version, tried and tried.copy) as copy:
                    change = tried.change if tried else edits.make(copy, edit, id)
                    change = change._replace(id=id, time=time.time())
                    copy.state.examples.record(change)
                    if removed := copy.state.examples.removed:
                        self.queue.erase(matching(self.queue.everything(), served.columns.schema, removed))
                        if self.queue.path.resolve() == queue_path(self.file.path).resolve():
                            removed.clear()  # Saving would search that queue again.
            return self._done(change)

    def discard(self, ids: Collection[int], id: str) -> dict[str, Any]:
        """Set waiting rows aside, unless the change with this ``id`` has done so already."""
        with self._locked() as served:
            try:
                if self._made(id, served) is None:
                    self.queue.discard(id, ids)
            except GoneError:
                raise Refusal(409, _GONE) from None
            return self._done(next(each for each in self.queue.changes() if each.id == id))

    def undo(self, id: str, version: str) -> dict[str, Any]:
        """Take a change back. Rows that it taught or discarded wait again."""
        with self._locked() as served:
            if (change := self._made(id, served)) is None:
                raise Refusal(409, "that change was undone already, or is too old to be")
            if change.action == "discard":
                n_rows = self.queue.n_taken().get(id, 0)
                self.queue.release(id)
                return {"version": served.revision, "n_waiting_again": n_rows}
            with self._saving(self._at(version).version) as copy:
                lesson = edits.take_back(copy, change)
                examples = copy.state.examples
                examples.history = tuple(each for each in examples.history if each.id != id)
                self.queue.put_back(to_entries(lesson, copy.columns.schema))
            return {"version": self.file.served.version, "n_waiting_again": len(lesson.rows)}

    def refresh(self, at_once: bool = False) -> None:
        """Calibrate and save a model that was saved without that, once the changes pause or ``at_once``."""
        served = self.file.served
        if not served.is_behind or served.state.missing_state or self.file.problem is not None:
            return
        if time.monotonic() < self._refresh_at and not at_once:
            return
        try:
            saved_model((copy := self._copy(served.version)).learner)  # Changes go on meanwhile.
            with self._locked(), self._saving(served.version, copy._replace(refreshes=served.version)):
                pass
        except (Refusal, ValueError, OSError) as error:
            if self.file.served is served and getattr(error, "status_code", None) != 409:
                self._refresh_at = time.monotonic() + _MOST_SECONDS_BEHIND
                log.warning("The refreshed model could not be saved: %s", error)

    def _made(self, id: str, served: ServedModel) -> Change | None:
        return next((change for change in self.history(served) if change.id == id), None)

    def _done(self, change: Change) -> dict[str, Any]:
        return describe(change) | {
            "change": change.id,
            "version": self.file.served.revision,
            "examples": [step.id for step in change.steps],
        }

    def _at(self, version: str | None) -> ServedModel:
        """The served model. Refuses if ``version`` is given and is out of date."""
        if version not in (None, self.file.served.version, self.file.served.revision):
            raise Refusal(409, _CHANGED)
        return self.file.served

    @contextmanager
    def _locked(self) -> Iterator[ServedModel]:
        """Hold the lock and yield the latest model."""
        with self._lock:
            self._synchronize()
            yield self.file.served

    def _synchronize(self) -> None:
        """Reload the model if needed, and take the rows that it has been taught out of the queue."""
        self.file.refresh()
        served, queue = self.file.served, self.queue
        if self._preview and self._preview.copy.version != served.version:
            self._preview = None
        now = served.version, queue.last_id(), queue.count(accepted=True)
        # If the file didn't load whole, there is no telling what it holds.
        if now == self._in_step or self.file.problem is not None or served.state.missing_state:
            return
        examples = served.state.examples
        for change in queue.changes():
            if change.action != "discard" and change.id not in examples.adopted:
                queue.release(change.id)
        queue.delete([id for id, key in self._queued(served).items() if key in examples.pins])
        if examples.removed:
            queue.delete(matching(queue.untaught(), served.columns.schema, examples.removed))
        self._in_step = now

    def _queued(self, served: ServedModel) -> dict[int, int]:
        """The fingerprint of each untaught row that the model can read. Only new rows are read for this."""
        queue, schema, ids = self.queue, served.columns.schema, self.queue.untaught_ids()
        described, known = self._fingerprints
        if described != (described := export_schema(schema)):
            known = {}
        unread = ids - known.keys()
        entries = queue.untaught(unread if known else None)  # All rows together come without their photos.
        found = {id: known[id] for id in ids & known.keys()} | fingerprints_of(entries, schema)
        if stale := {entry.id for entry in entries} - found.keys():
            queue.renew(embedded_again(queue.untaught(stale), served))
            found |= fingerprints_of(queue.untaught(stale), schema)
        self._fingerprints = described, found
        return found

    def _copy(self, version: str) -> ServedModel:
        if (copy := self.file.read(to_change=True)).version != version:
            raise Refusal(409, _CHANGED)
        return copy

    @contextmanager
    def _saving(self, version: str, copy: ServedModel | None = None) -> Iterator[ServedModel]:
        """Yield a copy of the model at ``version`` to be changed, and then save and serve it."""
        try:
            with updating(self.file.path, self.file.path):
                if copy is not None and not self.file.is_at(version):
                    raise Refusal(409, _CHANGED)
                yield (copy := copy or self._copy(version))
                self.file.save(copy, self._without_refresh(copy) or saved_model(copy.learner))
        except OSError as error:
            raise Refusal(500, f"the model could not be saved: {error.strerror}") from None
        except ValueError:
            self.file.refresh()
            self._at(version)
            raise
        finally:
            self._in_step = ()
            self._synchronize()

    def _without_refresh(self, copy: ServedModel) -> SavedModel | None:
        """What to save of a changed copy whose refresh can be put off, and otherwise None."""
        served, now = self.file.served, time.monotonic()
        self._behind_since, self._refresh_at = (
            self._behind_since if served.is_behind else now,
            now + _QUIET_SECONDS,
        )
        if now > self._behind_since + _MOST_SECONDS_BEHIND or copy.state.n_kept_rows < _FEWEST_TO_PUT_OFF:
            return None
        if isinstance(copy.model, DefaultModel) and isinstance(served.model, DefaultModel):
            return saved_without_refresh(copy.model, served.model)
        return None


def describe(change: Change) -> dict[str, Any]:
    """A change as the page shows it."""
    return {name: value for name, value in change._asdict().items() if name != "steps"}
