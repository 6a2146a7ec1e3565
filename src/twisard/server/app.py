"""The routes that every server has, and running them on a port."""

import logging
import socket
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from importlib.resources import files
from typing import Protocol

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from twisard.server import openapi
from twisard.server.answers import Extras
from twisard.server.guard import Guard
from twisard.server.model_file import ModelFile
from twisard.server.protocol import Json, Refusal, log_failure, read_rows, refuse, refusing_bad_input
from twisard.server.recordings import read_recordings
from twisard.server.review.routes import review_routes
from twisard.server.service import Recognizer, Service
from twisard.server.settings import Settings

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
"""The types of the static files. Python would ask the system, and Windows may call a script plain text."""
_CLIENT_LEFT = 499
"""Nginx's status for a request whose sender hung up."""
GRACE_SECONDS = 25
"""How long running requests may take to finish at shutdown. Kubernetes kills a process after 30 seconds."""


def create_app(service: Service) -> ASGIApp:
    """Build the ASGI application, wrapped in the `Guard` that checks every request."""
    return guarded(create_routes(service), service.settings)


def create_routes(service: Service) -> ASGIApp:
    """Build the application that answers the requests which have passed the guard."""
    settings, file = service.settings, service.file
    # FastAPI's own /docs loads its scripts from the internet.
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.get("/health")
    async def health() -> Response:
        service.require_ready()
        return Json({"status": "ready", "model": file.served.version, "stale": file.problem is not None})

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json")
    def description() -> Response:
        return Json(openapi.describe(file.served, settings))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return refuse(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return refuse(Refusal(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}"))

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Response:
        return _failed(error)

    if service.review is not None:
        app.include_router(review_routes(service, service.review))
    for path, name in _pages(settings).items():
        app.add_route(path, _static(name))

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        # /recognize bypasses FastAPI, whose layers cost as much as answering a row and read the body whole.
        if scope["path"] == "/recognize":
            parts = settings, file, service.recognizer, service.metrics, service.require_ready
            await (await recognize(Request(scope, receive), *parts))(scope, receive, send)
        else:
            # FastAPI raises an error again after `failed` has logged it, and Uvicorn would log its message.
            with suppress(Exception):
                await app(scope, receive, send)

    return route


def guarded(routes: ASGIApp, settings: Settings) -> ASGIApp:
    """Put the `Guard` before some routes, and let the allowed sites call /recognize."""
    guard = Guard(routes, settings, public={"/health", *_pages(settings)})
    if not settings.allowed_sites:
        return guard
    shared = CORSMiddleware(
        guard, settings.allowed_sites, ["POST"], ["Authorization"], expose_headers=["twisard-model"]
    )

    async def with_sharing(scope: Scope, receive: Receive, send: Send) -> None:
        await (shared if scope["path"] == "/recognize" else guard)(scope, receive, send)

    return with_sharing


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket. Port 0 takes any free port."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise ValueError(f"cannot listen on {host}, port {port}: {reason}. See --host and --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each reply's body waits 40 ms.
    return listener


def address(listener: socket.socket) -> str:
    """The URL of a listening socket."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp) -> uvicorn.Server:
    """Configure a Uvicorn server that logs no requests."""
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes bytes of malformed bodies.
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)


def run(
    service: Service,
    listener: socket.socket,
    on_ready: Callable[[], None],
    on_stop: Callable[[], None] = lambda: None,
) -> None:
    """Serve until stopped. /health answers during the warm-up, and an error in the warm-up is raised here.

    ``on_stop`` is called when the server begins to shut down, before it waits for the running requests.
    """
    server = make_server(create_app(service))
    shut_down = server.shutdown

    async def shutdown(sockets: list[socket.socket] | None = None) -> None:
        on_stop()
        await shut_down(sockets)

    server.shutdown = shutdown  # type: ignore[method-assign]

    def start() -> None:
        try:
            service.start()
        except BaseException:
            server.should_exit = True
            raise
        on_ready()

    with ThreadPoolExecutor(1) as thread:
        starting = thread.submit(copy_context().run, start)
        server.run([listener])
        starting.result()


class Timer(Protocol):
    """Takes the status and the duration of each request to /recognize."""

    def observe(self, status: int, seconds: float) -> None: ...


async def recognize(
    request: Request,
    settings: Settings,
    file: ModelFile,
    recognizer: Recognizer,
    timer: Timer,
    require_ready: Callable[[], None] = lambda: None,
) -> Response:
    """Answer a request to /recognize."""
    start = time.perf_counter()
    response: Response
    try:
        if request.method != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        require_ready()
        with refusing_bad_input():
            sent = await read_rows(request, settings, file.served.columns)
            served = file.served
            options = request.query_params if request.scope["query_string"] else {}
            extras = Extras.asked(options, served.model)
            sent = await read_recordings(served, sent, settings, extras)
            answers = sent.spread(await recognizer.answer(served, sent, extras))
        response = Json({"answers": answers}, headers={"twisard-model": served.version})
    except HTTPException as error:
        response = refuse(error)
    except Exception as error:
        response = _failed(error)
    timer.observe(response.status_code, time.perf_counter() - start)
    return response


def _failed(error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_CLIENT_LEFT)
    log_failure("A request", error)
    return refuse(Refusal(500, "the server failed; its log tells where"))


def _pages(settings: Settings) -> dict[str, str]:
    """The name of the static file at each path."""
    names = [entry.name for entry in files("twisard.server").joinpath("static").iterdir()]
    home = "docs.html" if settings.queue is None else "review.html"
    return {f"/static/{name}": name for name in names} | {"/docs": "docs.html", "/": home}


def _static(name: str) -> Callable[[Request], Awaitable[Response]]:
    content = files("twisard.server").joinpath("static", name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    return send
