"""Applying a reviewer's decisions to the model, and undoing them.

The queue and the model file can't be written atomically together, so the model file is the record of what has
happened: its metadata lists the changes that it holds. A change is first written to the queue, and then saved
in the model. If the file doesn't list a change, its rows go back to waiting, whether the cause is a kill, a
full disk, an undo or another model.
"""

import secrets
import threading
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Literal, cast

import numpy as np

from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.rejecting import RejectingClassifier, RejectingModel
from twisard.io.labels import Labels
from twisard.server.model_file import ModelFile, ServedModel
from twisard.server.protocol import Columns, Refusal
from twisard.server.review.queue import MAX_CHANGES, Entry, GoneError, Queue, compatible_entries, to_bound
from twisard.storage.pair import updating
from twisard.streaming.predicting import is_unknown
from twisard.streaming.updating import class_recalls, is_clearly_worse
from twisard.table.labels import non_targeted_label

Action = Literal["learn", "reject", "discard"]

_CHANGES_KEY = "reviewed"
"""The entry of a model's metadata that lists its changes."""
_GONE = "some of these rows no longer wait: another reviewer took them, or newer rows pushed them out"
_CHANGED = "the model has changed since you looked, by another reviewer or command"


class Review:
    """Makes changes one at a time. Each is made on a copy of the model, which is served once it is saved."""

    def __init__(self, file: ModelFile, queue: Queue) -> None:
        self.file, self.queue, self._lock = file, queue, threading.Lock()
        self._synchronize()

    def current(self) -> ServedModel:
        """Return the latest model, after bringing the queue in step with it."""
        with self._locked() as served:
            return served

    def preview(self, action: Action, name: str, ids: Collection[int]) -> dict[str, Any]:
        """Report what a change would do, without keeping it."""
        with self._locked() as served:
            entries, label = self._chosen(ids, served), _label(served, action, name)
            facts = {"version": served.version, "label": label, "n_rows": len(entries), "classes": []}
            if not _is_learned(served, action):
                return facts
            self.file.set_rates(model := _learned(self._copy(served.version), entries, label))
            before, after = class_recalls(cast(RejectingModel, served.model)), class_recalls(model)
            waiting = compatible_entries(self.queue.waiting(), served)
            others = [entry for entry in waiting if entry.id not in ids]
            n_others = 0
            if others:
                was_unknown = is_unknown(served.model.decide(to_bound(others, served)))
                # A model that is still growing may have chosen its columns again.
                grown = served._replace(model=model, columns=Columns(model.schema_, 1))
                n_others = int(np.sum(model.decide(to_bound(others, grown)).accepted & was_unknown))
            old = served.model.classes_.tolist()
            return facts | {
                "is_new": action == "learn" and len(model.classes_) > len(old),
                "n_others_recognised": n_others,
                "own_recall": after.get(label, (None,))[0],
                "classes": [_compare(each, before[each], after[each]) for each in before if each in after],
            }

    def apply(self, action: Action, name: str, ids: Collection[int], version: str) -> dict[str, Any]:
        """Make a change, if the model is still at ``version`` and the rows still wait."""
        with self._locked(version) as served:
            entries, label = self._chosen(ids, served), _label(served, action, name)
            change, is_learned = secrets.token_hex(8), _is_learned(served, action)
            try:
                self.queue.take(change, action, label, is_learned, ids)
            except GoneError:
                raise Refusal(409, _GONE) from None
            if is_learned:
                with self._saving(version) as copy:
                    model = _learned(copy, entries, label)
                    model.metadata_[_CHANGES_KEY] = [*_saved_changes(copy), change][-2 * MAX_CHANGES :]
            self.queue.forget_old_changes()
            return {"change": change, "version": self.file.served.version}

    def undo(self, change: str, version: str) -> dict[str, Any]:
        """Take a change's rows out of the model, and let them wait again."""
        with self._locked(version):
            found = next((each for each in self.queue.changes() if each.id == change), None)
            if found is None:
                raise Refusal(409, "that change was undone already, or is too old to be")
            if found.in_model:
                with self._saving(version) as copy:
                    rows = to_bound(self.queue.taken([change]), copy)
                    model = cast(RejectingModel, copy.model)
                    model.forget(rows, np.array([found.label] * found.n_rows, object))
                    model.metadata_[_CHANGES_KEY] = [each for each in _saved_changes(copy) if each != change]
            self.queue.release(change)
            return {"version": self.file.served.version}

    @contextmanager
    def _locked(self, version: str | None = None) -> Iterator[ServedModel]:
        """Hold the lock and yield the latest model. Refuse if ``version`` is given and is out of date."""
        with self._lock:
            self._synchronize()
            served = self.file.served
            if version not in (None, served.version):
                raise Refusal(409, _CHANGED)
            yield served

    def _synchronize(self) -> None:
        """Reload the model if needed, and release the changes that its file doesn't list."""
        self.file.refresh()
        if self.file.problem is None:  # Otherwise there is no telling what the file holds.
            held = _saved_changes(self.file.served)
            for change in self.queue.changes():
                if change.in_model and change.id not in held:
                    self.queue.release(change.id)

    def _chosen(self, ids: Collection[int], served: ServedModel) -> list[Entry]:
        if len(entries := compatible_entries(self.queue.waiting(ids), served)) != len(ids):
            raise Refusal(409, _GONE)
        return entries

    def _copy(self, version: str) -> ServedModel:
        if (copy := self.file.read()).version != version:
            raise Refusal(409, _CHANGED)
        return copy

    @contextmanager
    def _saving(self, version: str) -> Iterator[ServedModel]:
        """Yield a copy of the model to be changed, and then save and serve it."""
        try:
            with updating(self.file.path, self.file.path):
                yield (copy := self._copy(version))
                copy.model.save(self.file.path)
        except OSError as error:
            raise Refusal(500, f"the model could not be saved: {error.strerror}") from None
        except ValueError:
            self.file.refresh()
            if self.file.served.version != version:
                raise Refusal(409, _CHANGED) from None
            raise
        finally:
            self._synchronize()


def _saved_changes(served: ServedModel) -> list[str]:
    held = served.model.metadata_.get(_CHANGES_KEY)
    return held if isinstance(held, list) else []


def _is_learned(served: ServedModel, action: Action) -> bool:
    """Whether the action changes the model. A novelty detector takes no examples of what to reject."""
    return action == "learn" or (action == "reject" and not isinstance(served.model, NoveltyDetector))


def _label(served: ServedModel, action: Action, name: str) -> Any:
    """The label that the rows are learned with, or None if they are discarded or the model has no classes."""
    model = served.model
    if action == "discard" or not isinstance(model, RejectingClassifier):
        return None
    if action == "reject":
        return non_targeted_label(model.unknown_label)
    name = unicodedata.normalize("NFC", name).strip()
    if not name or any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise ValueError("give the class a name, on one line")
    try:
        label = Labels(model.classes_, model.unknown_label_).resolve(name)
    except ValueError as error:  # Drop the message's advice to pass an option, which the page lacks.
        raise ValueError(str(error).rpartition(", or pass ")[0] or str(error)) from None
    if label == model.unknown_label_:
        raise ValueError(f"{name!r} is the model's answer for rejected rows, so no class can have that name")
    return label


def _learned(copy: ServedModel, entries: list[Entry], label: Any) -> RejectingModel:
    model = cast(RejectingModel, copy.model)
    return model.partial_fit(to_bound(entries, copy), np.array([label] * len(entries), object))


def _compare(label: Any, before: tuple[float, int], after: tuple[float, int]) -> dict[str, Any]:
    return {
        "label": label,
        "before": before[0],
        "after": after[0],
        "is_worse": is_clearly_worse(before, after),
    }
