"""Listening on a port until the process is told to stop."""

import logging
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import uvicorn
from starlette.types import ASGIApp

from twisard.server.app import create_app
from twisard.server.service import Service

_GRACE_SECONDS = 25
"""For requests under way at a stop. Kubernetes kills after 30."""


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise ValueError(f"cannot listen on {host}, port {port}: {reason}. See --host and --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms
    return listener


def address(listener: socket.socket) -> str:
    """Where a browser finds it."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp) -> uvicorn.Server:
    """Uvicorn, with no log of requests."""
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes bytes of malformed bodies.
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)


def run(service: Service, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve. /health answers from the start, and if the model can't be warmed up, that error is raised."""
    server = make_server(create_app(service))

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
