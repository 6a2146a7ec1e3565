"""The routes that every server has."""

import time
from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from twisard.server import openapi
from twisard.server.answers import Extras
from twisard.server.bodies import read_rows
from twisard.server.guard import Guard
from twisard.server.replies import Json, Refusal, refuse, refusing_bad_input
from twisard.server.review.routes import review_routes
from twisard.server.service import Service
from twisard.table.media import IMAGE

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
"""Stated, since Python asks the system, and on Windows may be told that a script is plain text."""
_CLIENT_LEFT = 499
"""Nginx's status for a request whose sender hung up."""


def create_app(service: Service) -> ASGIApp:
    """The whole application, behind its guard."""
    settings, file = service.settings, service.file
    # FastAPI's own /docs loads its scripts from the internet.
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    async def recognize(request: Request) -> Response:
        start, status = time.perf_counter(), 500
        try:
            service.require_ready()
            with refusing_bad_input():
                sent, served = await read_rows(request, settings.max_rows), file.served
                if sent.names is not None and served.columns.schema.kinds != (IMAGE,):
                    raise Refusal(415, "a form suits only a model of photos alone; send JSON")
                options = request.query_params if request.scope["query_string"] else {}
                answers = await service.recognizer.answer(served, sent, Extras.asked(options, served.model))
            status = 200
            return Json({"answers": answers}, headers={"twisard-model": served.version})
        except (HTTPException, ClientDisconnect) as error:
            status = getattr(error, "status_code", _CLIENT_LEFT)
            raise
        finally:
            service.metrics.observe(status, time.perf_counter() - start)

    # A plain route: its body is read as it streams, and has the model's columns, not a fixed type's.
    app.add_route("/recognize", recognize, methods=["POST"])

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
    async def failed(_: Request, __: Exception) -> Response:
        return refuse(Refusal(500, "the server failed; its log tells where"))

    if service.review is not None:
        app.include_router(review_routes(service, service.review))
    pages = {
        f"/static/{entry.name}": entry.name for entry in files("twisard.server").joinpath("static").iterdir()
    }
    pages |= {"/docs": "docs.html", "/": "docs.html" if service.review is None else "review.html"}
    for path, name in pages.items():
        app.add_route(path, _static(name))
    return Guard(app, settings, public={"/health", *pages})


def _static(name: str) -> Callable[[Request], Awaitable[Response]]:
    content = files("twisard.server").joinpath("static", name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    return send
