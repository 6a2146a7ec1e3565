"""A server's parts, and the work that goes on behind its requests."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Self

from threadpoolctl import threadpool_limits

from twisard.server.model_file import ModelFile
from twisard.server.recognizer import Recognizer
from twisard.server.replies import Refusal
from twisard.server.review.changes import Review
from twisard.server.review.queue import Queue
from twisard.server.settings import Settings
from twisard.server.traffic import Metrics, Traffic

_THREADS = 4
"""So that a long request doesn't hold up all others. More would only share the same cores."""
_FLUSH_SECONDS, _POLL_SECONDS = 0.25, 1.0
"""How far the queue may lag behind the answers, and the model behind its file."""


class Service:
    """Loads the model and opens the queue. A context manager, which finishes all recording at its end."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.file = settings, ModelFile(settings)
        self._ready, self._stopping = threading.Event(), threading.Event()
        with ExitStack() as stack:
            # The library sets this limit for a while and then restores it, which threads do out of turn.
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            queue = None
            if settings.queue is not None:
                queue = stack.enter_context(closing(Queue(settings.queue, settings.queue_rows)))
            self.traffic = Traffic(queue)
            stack.callback(self.traffic.flush)
            self.review = None if queue is None else Review(self.file, queue)
            self.metrics = Metrics(self.file, self.traffic, queue)
            self.recognizer = Recognizer(self.traffic, stack.enter_context(ThreadPoolExecutor(_THREADS)))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._stack.close()

    def start(self) -> None:
        """Warm the model up, and from then on answer requests, record them, and follow the file."""
        self.file.warm(self.file.served)
        self._repeat(self.traffic.flush, _FLUSH_SECONDS)
        self._repeat(self.file.refresh, _POLL_SECONDS)
        self._ready.set()

    def require_ready(self) -> None:
        if not self._ready.is_set():
            raise Refusal(503, "the server is warming up")

    def _repeat(self, work: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            while not self._stopping.wait(seconds):
                work()

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        self._stack.callback(thread.join)
