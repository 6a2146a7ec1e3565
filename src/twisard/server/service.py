"""The running service: its parts, its background threads, and the batching of small requests."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, Self

from threadpoolctl import threadpool_limits

from twisard.server.answers import Extras, to_answers
from twisard.server.model_file import ModelFile, ScoredRows, ServedModel
from twisard.server.protocol import Refusal, RequestRows, Row
from twisard.server.review.changes import Review
from twisard.server.settings import Settings
from twisard.server.traffic import Metrics, Traffic
from twisard.storage.atomic import locked
from twisard.storage.queue import Queue
from twisard.table.sparse import SparseSchema

THREADS = 4
"""The number of threads for large requests. With several, a long request doesn't hold up the others, and more
would only share the same cores.
"""
FLUSH_SECONDS, POLL_SECONDS = 0.25, 1.0
"""How often answered rows are recorded, and how often the model file is checked for changes."""
_MAX_INLINE_CELLS = 2048
"""Requests of up to this many cells are answered on the event loop. Handing one to a thread would cost about
as much as answering it.
"""
_MAX_BATCH_REQUESTS = 64
"""A batch closes at this many requests. A larger one saves little more, and delays its first request."""
Answers = list[dict[str, Any]]


class Service:
    """Loads the model and opens the queue. As a context manager, it finishes all recording when it exits."""

    def __init__(self, settings: Settings, file: ModelFile | None = None) -> None:
        self.settings, self.file = settings, file or ModelFile(settings)
        if settings.queue is not None and isinstance(self.file.served.columns.schema, SparseSchema):
            raise ValueError("a model of a wide sparse matrix has no review page, which shows every column")
        self._ready, self._stopping = threading.Event(), threading.Event()
        with ExitStack() as stack:
            # The library sets and restores this limit, and threads would race to do so. Hold it throughout.
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            queue = None
            if settings.queue is not None:
                try:
                    stack.enter_context(locked(settings.queue, wait=False, private=True))
                except TimeoutError:
                    raise ValueError(
                        f"another server is using the queue {settings.queue}. See --queue"
                    ) from None
                queue = stack.enter_context(closing(Queue(settings.queue, settings.queue_rows)))
            self.traffic = Traffic(queue, settings.check_share)
            stack.callback(self.traffic.flush)
            self.review = None if queue is None else Review(self.file, queue)
            self.metrics = Metrics(self.file, self.traffic, queue)
            self._threads = stack.enter_context(ThreadPoolExecutor(THREADS))
            self.recognizer = self.new_recognizer()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._stack.close()

    def start(self) -> None:
        """Warm the model up, and then start answering requests, recording them and polling the file."""
        self.file.warm(self.file.served)
        if self.review is not None:
            self.review.current()
            self._stack.callback(self.review.refresh, at_once=True)
            self._repeat(self.review.refresh, FLUSH_SECONDS)
        self._repeat(self.traffic.flush, FLUSH_SECONDS)
        self._repeat(self.file.refresh, POLL_SECONDS)
        self._ready.set()

    def new_recognizer(self) -> "Recognizer":
        """Each event loop needs its own."""
        return Recognizer(self.traffic, self._threads)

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


class Recorder(Protocol):
    """Takes answered rows: the traffic or, in a worker, what hands them to the main process."""

    def note(self, scored: ScoredRows) -> None: ...

    def flush(self) -> None: ...


class _PendingRequest(NamedTuple):
    rows: list[Row]
    sent: list[Any]
    answers: "asyncio.Future[Answers]"


class Recognizer:
    """Answers requests: small ones in batches on the event loop, and the others on threads.

    A call to the model costs about the same for one row as for dozens, so small requests share one. A batch
    closes when a turn of the event loop brings no new request, so none waits on a timer.
    """

    def __init__(self, traffic: Recorder, threads: Executor) -> None:
        self._traffic, self._threads = traffic, threads
        self._batch: tuple[ServedModel, list[_PendingRequest]] | None = None

    async def answer(self, served: ServedModel, sent: RequestRows, extras: Extras) -> Answers:
        """Return the answer for each row. A bad row raises a CellError or a Refusal."""
        if not sent.rows:
            return []
        loop, columns = asyncio.get_running_loop(), served.columns
        if (
            any(extras)
            or columns.schema.vectorizers
            or len(sent.rows) * len(columns.names) > _MAX_INLINE_CELLS
        ):
            return await loop.run_in_executor(self._threads, self._answer_alone, served, sent, extras)
        waiting = _PendingRequest(columns.check(sent.rows), sent.rows, loop.create_future())
        if self._batch is None or self._batch[0] is not served:
            self._batch = served, []
            loop.call_soon(self._close_batch, *self._batch, 0)
        self._batch[1].append(waiting)
        return await waiting.answers

    def _answer_alone(self, served: ServedModel, sent: RequestRows, extras: Extras) -> Answers:
        answers = self._score(served, served.columns.check(sent.rows), sent, extras)
        self._traffic.flush()  # Flushing now keeps photos from piling up faster than they are recorded.
        return answers

    def _close_batch(self, served: ServedModel, batch: list[_PendingRequest], n_before: int) -> None:
        if n_before < len(batch) < _MAX_BATCH_REQUESTS:
            asyncio.get_running_loop().call_soon(self._close_batch, served, batch, len(batch))
        else:
            self._batch = None
            self._answer_together(served, [each for each in batch if not each.answers.cancelled()])

    def _answer_together(self, served: ServedModel, batch: list[_PendingRequest]) -> None:
        try:
            sent = RequestRows([row for waiting in batch for row in waiting.sent])
            answers = self._score(served, [row for waiting in batch for row in waiting.rows], sent, Extras())
        except Exception as error:
            for waiting in batch:  # Retry each alone, so that only the request at fault fails.
                if len(batch) == 1:
                    waiting.answers.set_exception(error)
                else:
                    self._answer_together(served, [waiting])
        else:
            for waiting, stop in zip(batch, accumulate(len(each.rows) for each in batch), strict=True):
                waiting.answers.set_result(answers[stop - len(waiting.rows) : stop])

    def _score(self, served: ServedModel, rows: list[Row], sent: RequestRows, extras: Extras) -> Answers:
        bound = served.columns.bind(rows)
        decision = served.decide(bound)
        answers = to_answers(served.model, bound, decision, extras)
        source, others = None if sent.names is None else sent.names.__getitem__, served.columns.others
        self._traffic.note(
            ScoredRows(served, bound, decision, rows.__getitem__, lambda at: others(sent.rows[at]), source)
        )
        return answers
