"""Replies as JSON, refusals, and the log of failures."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from twisard.table.cells import CellError

log = logging.getLogger("twisard.server")


class Json(Response):
    """Floats keep all their digits, and NaN becomes null."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


class Refusal(HTTPException):
    """A request that is not served, with the words for its sender."""

    def __init__(self, status: int, message: str, **place: Any) -> None:
        super().__init__(status, message)
        self.place = place


def refuse(error: HTTPException) -> Json:
    """The one form of every error: ``error``, and ``row`` and ``column`` where one is to blame."""
    place = error.place if isinstance(error, Refusal) else {}
    asked = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status_code)
    return Json({"error": error.detail, **place}, error.status_code, error.headers or asked)


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """The library raises a ValueError for bad input, in words that are meant for its user."""
    try:
        yield
    except CellError as error:
        raise Refusal(422, str(error), row=int(error.row), column=error.column) from None
    except ValueError as error:
        raise Refusal(422, str(error)) from None


def log_failure(job: str, error: BaseException) -> None:
    """Log an error's type and place. Its message is left out, since it may quote a row."""
    cause = getattr(error, "sqlite_errorname", None) or getattr(error, "strerror", None)
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    log.error("%s failed with %s%s\n%s", job, type(error).__name__, f" ({cause})" if cause else "", frames)
