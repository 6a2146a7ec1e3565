"""A readers-writer lock for each model: many threads may use it at once, but none while one changes it.

The locks are kept apart from the models, which must stay easy to copy and pickle.
"""

import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def reads(method: Method) -> Method:
    """Marks a method that uses the model. It must not call one that changes it."""
    return _guarded(method, exclusive=False)


def writes(method: Method) -> Method:
    """Marks a method that changes the model."""
    return _guarded(method, exclusive=True)


def holding(model: Any, exclusive: bool, work: Callable[[], Any]) -> Any:
    """Do the work while no other thread changes the model or, if ``exclusive``, uses it."""
    return _lock_of(model).run(exclusive, work, (), {})


class _Lock:
    """A re-entrant readers-writer lock. A waiting writer goes before new readers, so that it can't starve."""

    def __init__(self) -> None:
        self._queue, self._changed = threading.Lock(), threading.Condition(threading.Lock())
        self._holders: set[int] = set()
        self._is_awaited = False

    def run(self, exclusive: bool, work: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        if (thread := threading.get_ident()) in self._holders:
            return work(*arguments, **keywords)
        try:
            with self._queue:
                if exclusive:
                    self._wait_for_readers()
                self._holders.add(thread)
                if exclusive:
                    return work(*arguments, **keywords)
            return work(*arguments, **keywords)
        finally:
            self._holders.discard(thread)
            # The condition costs more than all the rest, so it is used only if a writer is waiting.
            if self._is_awaited:
                with self._changed:
                    self._changed.notify_all()

    def _wait_for_readers(self) -> None:
        with self._changed:
            self._is_awaited = True
            self._changed.wait_for(lambda: not self._holders)
            self._is_awaited = False


_locks: "weakref.WeakKeyDictionary[Any, _Lock]" = weakref.WeakKeyDictionary()


def _lock_of(model: Any) -> _Lock:
    return _locks.get(model) or _locks.setdefault(model, _Lock())


def _guarded(method: Method, exclusive: bool) -> Method:
    @wraps(method)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        return _lock_of(arguments[0]).run(exclusive, method, arguments, keywords)

    return cast(Method, guarded)
