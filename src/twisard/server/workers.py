"""Serving from several processes, with one queue, one monitor and one set of metrics.

All the processes accept connections on one socket. The *main* process is a whole server, and alone keeps what
must not be split. A *worker* answers /recognize while it has the main process's version of the model, and
sends it the answered rows to be recorded. It relays every other request to the main process, and so a reply
is the same whichever process took the connection.
"""

import asyncio
import copy
import logging
import multiprocessing
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, groupby
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from twisard.model.decision import Decision
from twisard.server.app import GRACE_SECONDS, create_routes, guarded, make_server, recognize
from twisard.server.model_file import ModelFile, ScoredRows, ServedModel
from twisard.server.protocol import Refusal, Row, log, log_failure, refuse
from twisard.server.service import FLUSH_SECONDS, POLL_SECONDS, THREADS, Recognizer, Service
from twisard.server.settings import Settings
from twisard.server.traffic import joined
from twisard.table.rows import ArrayRows
from twisard.table.schema import Bound

_PROCESSES = multiprocessing.get_context("spawn")
"""A fork would copy the main process's locks, threads and open queue."""
_RESTART_SECONDS = 5.0
"""The wait before a worker that died is replaced, so that one that can't start doesn't take a whole core."""
_EXIT_SECONDS = 3.0
"""How long a worker may take to hand over its last rows and exit, once its requests have had their time."""
_VERSION_BYTES = 64
_RELAYED = ("type", "http_version", "method", "scheme", "path", "raw_path", "query_string", "headers")
"""The parts of a request's ASGI scope that the routes read."""


class SharedFile(ModelFile):
    """The main process's model. Its workers can see which version it serves, from the moment that it does."""

    def __init__(self, settings: Settings) -> None:
        self.version = _PROCESSES.RawArray("c", _VERSION_BYTES)
        super().__init__(settings)

    @property
    def served(self) -> ServedModel:
        return self._served

    @served.setter
    def served(self, served: ServedModel) -> None:
        self._served, self.version.value = served, served.version.encode()


class _Answered(NamedTuple):
    """Rows that a worker has answered with one version of the model."""

    version: str
    bound: ArrayRows
    decision: Decision
    rows: list[Row]
    others: list[dict[str, Any]]
    sources: list[str]
    """These two are empty on a server that has no queue."""

    @classmethod
    def of(cls, batches: list[ScoredRows], is_queued: bool) -> "_Answered":
        bound = [each.bound.rows for each in batches]
        block = np.concatenate([rows.block(0, len(rows)) for rows in bound])
        names = {code: name for rows in bound for code, name in rows.category_names().items()}
        places = [(each, at) for each in batches for at in range(len(each.bound.rows))]
        return cls(
            batches[0].served.version,
            ArrayRows(block, names),
            joined([each.decision for each in batches]),
            [each.row(at) for each, at in places],
            [each.others(at) for each, at in places if is_queued],
            [each.source(at) if each.source else "" for each, at in places if is_queued],
        )

    def scored_by(self, served: ServedModel) -> ScoredRows:
        """The rows as the main process records them: answered again, if the model has just changed."""
        bound, decision = Bound(served.columns.schema, self.bound), self.decision
        if served.version != self.version:
            decision = served.decide(bound := served.columns.bind(self.rows))
        cells = self.rows.__getitem__, self.others.__getitem__, self.sources.__getitem__
        return ScoredRows(served, bound, decision, *cells)


class Workers:
    """The main process's side. As a context manager, it waits for the workers' last rows when it exits."""

    def __init__(self, service: Service, listener: socket.socket) -> None:
        assert isinstance(service.file, SharedFile)
        self._service, self._stopping = service, threading.Event()
        self._shared = service.settings, listener, service.file.version
        service.settings.review_token  # noqa: B018  # It is drawn now, so that every worker gets the same.
        # Relayed requests have an event loop of their own, which goes on while the server's shuts down.
        self._loop, relaying = asyncio.new_event_loop(), copy.copy(service)
        relaying.recognizer = service.new_recognizer()
        self._routes, self._relaying = (
            create_routes(relaying),
            threading.Thread(target=self._loop.run_forever),
        )
        self._keepers: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._relaying.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for keeper in self._keepers:
            keeper.join()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._relaying.join()
        self._loop.close()

    def start(self) -> None:
        """Start the workers. Each accepts connections once it has warmed its model."""
        for _ in range(self._service.settings.workers - 1):
            (keeper := threading.Thread(target=self._keep_one)).start()
            self._keepers.append(keeper)

    def stop(self) -> None:
        """Tell the workers to finish their requests and exit."""
        self._stopping.set()

    def _keep_one(self) -> None:
        while not self._stopping.is_set():
            ours, theirs = _PROCESSES.Pipe()
            process = _PROCESSES.Process(target=_work, args=(*self._shared, theirs))
            with theirs:
                process.start()
            pipe = _Pipe(ours)
            (listening := threading.Thread(target=self._listen, args=(pipe, process.pid))).start()
            while listening.is_alive() and not self._stopping.wait(FLUSH_SECONDS):
                pass
            pipe.send("stop")
            process.join(GRACE_SECONDS + _EXIT_SECONDS if process.pid in self._service.metrics.workers else 0)
            process.kill()
            process.join()
            listening.join()
            ours.close()
            if not self._stopping.is_set():
                self._service.traffic.n_failures += 1  # It may have had rows that it had not handed over.
                log.warning("A worker ended with status %s, and is replaced.", process.exitcode)
                self._stopping.wait(_RESTART_SECONDS)

    def _listen(self, pipe: "_Pipe", pid: int) -> None:
        service = self._service
        while message := pipe.receive():
            match message:
                case ("ready",):
                    service.metrics.workers.add(pid)
                    pipe.send("accept")
                case ("answered", batches, timings):
                    self._record(batches, timings)
                case ("request", number, scope, body):
                    asyncio.run_coroutine_threadsafe(self._answer(pipe, number, scope, body), self._loop)
        service.metrics.workers.discard(pid)

    def _record(self, batches: list[_Answered], timings: list[tuple[int, float]]) -> None:
        service = self._service
        for timing in timings:
            service.metrics.observe(*timing)
        for answered in batches:
            try:
                service.traffic.note(answered.scored_by(service.file.served))
            except Exception as error:  # The new version may have other columns.
                service.traffic.n_failures += 1
                log_failure("Recording rows", error)
        service.traffic.flush()  # A worker must wait, rather than send rows faster than they are recorded.

    async def _answer(self, pipe: "_Pipe", number: int, scope: Scope, body: bytes) -> None:
        incoming, reply = asyncio.Queue[Message](), []
        incoming.put_nowait({"type": "http.request", "body": body})

        async def collect(message: Message) -> None:
            reply.append(message)

        try:
            await self._routes(scope, incoming.get, collect)
        finally:
            pipe.send("reply", number, reply)


class _Pipe:
    """One end of the pipe between the main process and a worker. Any thread may send."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def send(self, *message: Any) -> None:
        """Send a message, unless the other process has ended."""
        with self._lock, suppress(OSError):
            self._connection.send(message)

    def receive(self) -> tuple[Any, ...]:
        """The next message, which is empty if the other process has ended."""
        with suppress(EOFError, OSError):
            return tuple(self._connection.recv())
        return ()


class _Outbox:
    """What a worker has in place of the traffic and the metrics. It hands both to the main process."""

    def __init__(self, pipe: _Pipe, is_queued: bool) -> None:
        self._pipe, self._is_queued, self._lock = pipe, is_queued, threading.Lock()
        self._noted, self._timings = deque[ScoredRows](), deque[tuple[int, float]]()

    def note(self, scored: ScoredRows) -> None:
        self._noted.append(scored)

    def observe(self, status: int, seconds: float) -> None:
        self._timings.append((status, seconds))

    def flush(self) -> None:
        with self._lock:
            noted = [self._noted.popleft() for _ in range(len(self._noted))]
            timings = [self._timings.popleft() for _ in range(len(self._timings))]
            runs = groupby(noted, lambda scored: id(scored.served))
            if (batches := [_Answered.of(list(run), self._is_queued) for _, run in runs]) or timings:
                self._pipe.send("answered", batches, timings)


class _Worker:
    """A worker's side, which answers or relays each request that has passed the guard."""

    def __init__(self, settings: Settings, file: ModelFile, version: Any, pipe: _Pipe) -> None:
        self._settings, self._file, self._version, self._pipe = settings, file, version, pipe
        self.outbox = _Outbox(pipe, settings.queue is not None)
        self._recognizer = Recognizer(self.outbox, ThreadPoolExecutor(THREADS))
        self._numbers, self._replies = count(), dict[int, Future[list[Message]]]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, is_current = (
            Request(scope, receive),
            self._file.served.version.encode() == self._version.value,
        )
        # With the review page, the main process has the model's state, and its reasons draw on that.
        needs_state = self._settings.queue is not None and b"explain" in scope["query_string"]
        if scope["path"] == "/recognize" and is_current and not needs_state:
            response = await recognize(request, self._settings, self._file, self._recognizer, self.outbox)
            return await response(scope, receive, send)
        try:
            for message in await self._relay(scope, await request.body()):
                await send(message)
        except HTTPException as error:
            await refuse(error)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _relay(self, scope: Scope, body: bytes) -> list[Message]:
        reply = self._replies[number := next(self._numbers)] = Future()
        message = "request", number, {name: scope[name] for name in _RELAYED}, body
        await asyncio.to_thread(self.outbox.flush)  # A client sees its own rows in the metrics and the queue.
        await asyncio.to_thread(self._pipe.send, *message)
        if not (messages := await asyncio.wrap_future(reply)):
            raise Refusal(503, "the server is stopping")
        return messages

    def listen(self, accept: Callable[[], None], stop: Callable[[], None]) -> None:
        """Act on the main process's messages until it ends."""
        while message := self._pipe.receive():
            match message:
                case ("reply", number, messages):
                    self._settle(number, messages)
                case ("accept",):
                    accept()
                case ("stop",):
                    stop()
        stop()
        for number in list(self._replies):
            self._settle(number, [])

    def _settle(self, number: int, messages: list[Message]) -> None:
        if (reply := self._replies.pop(number)).set_running_or_notify_cancel():
            reply.set_result(messages)


def _work(settings: Settings, listener: socket.socket, version: Any, connection: Connection) -> None:
    """A worker's life. It ends when the main process says so, or has ended."""
    for number in (signal.SIGINT, signal.SIGTERM):  # A terminal or systemd sends these to every process.
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(format="%(message)s", level=logging.ERROR)  # The main process tells of reloads.
    threadpool_limits(1, user_api="blas")
    while (file := _warm_file(replace(settings, queue=None))) is None:
        if connection.poll(POLL_SECONDS):
            return
    worker = _Worker(settings, file, version, pipe := _Pipe(connection))
    server, stopped = make_server(guarded(worker, settings)), threading.Event()

    def serve() -> None:
        try:
            server.run([listener])
        finally:
            stopped.set()

    def stop() -> None:
        server.should_exit = True
        if serving.ident is None:
            stopped.set()

    def repeat(work: Callable[[], None], seconds: float) -> None:
        while not stopped.wait(seconds):
            work()

    serving = threading.Thread(target=serve, daemon=True)  # There, Uvicorn leaves signals alone.
    for job in (partial(worker.listen, serving.start, stop), partial(repeat, file.refresh, POLL_SECONDS)):
        threading.Thread(target=job, daemon=True).start()
    pipe.send("ready")
    repeat(worker.outbox.flush, FLUSH_SECONDS)
    worker.outbox.flush()


def _warm_file(settings: Settings) -> ModelFile | None:
    """The model without its state, or None while its file is damaged or has no classes."""
    with suppress(ValueError, OSError):
        (file := ModelFile(settings)).warm(file.served)
        return file
    return None
