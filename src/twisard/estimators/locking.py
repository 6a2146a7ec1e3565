"""Many threads may use a model at once, but none while one changes it.

The locks are kept apart from the models, which must stay easy to copy and pickle.
"""

import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class _Lock:
    """Shared or exclusive, and re-entrant. A waiting writer goes before new readers, or it might starve."""

    def __init__(self) -> None:
        self._queue, self._changed = threading.Lock(), threading.Condition(threading.Lock())
        self._holders: set[int] = set()

    def run(self, exclusive: bool, work: Callable[[], Any]) -> Any:
        if (thread := threading.get_ident()) in self._holders:
            return work()
        try:
            with self._queue:
                with self._changed:
                    self._changed.wait_for(lambda: not (exclusive and self._holders))
                    self._holders.add(thread)
                if exclusive:
                    return work()
            return work()
        finally:
            with self._changed:
                self._holders.discard(thread)
                self._changed.notify_all()


_locks: "weakref.WeakKeyDictionary[Any, _Lock]" = weakref.WeakKeyDictionary()


def holding(model: Any, exclusive: bool, work: Callable[[], Any]) -> Any:
    """Do the work while no other thread changes the model or, if ``exclusive``, uses it."""
    return (_locks.get(model) or _locks.setdefault(model, _Lock())).run(exclusive, work)


def _guarded(method: Method, exclusive: bool) -> Method:
    @wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return holding(self, exclusive, lambda: method(self, *arguments, **keywords))

    return cast(Method, guarded)


def reads(method: Method) -> Method:
    """Marks a method that uses the model. It must not call one that changes it."""
    return _guarded(method, exclusive=False)


def writes(method: Method) -> Method:
    """Marks a method that changes the model."""
    return _guarded(method, exclusive=True)
