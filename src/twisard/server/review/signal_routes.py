"""The routes by which the review page opens one signal, or plays it."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from twisard.model.lessons import Lesson
from twisard.server.protocol import Json, Refusal
from twisard.server.review.catalogue import Catalogues
from twisard.server.review.changes import Review
from twisard.server.review.signals import Gallery, beginnings
from twisard.storage.queue import compatible, to_lesson
from twisard.table.media import SIGNAL


class _Cell(BaseModel):
    id: int | str
    """A row of the queue, or an example."""
    column: str


def signal_routes(review: Review, catalogues: Catalogues) -> APIRouter:
    """Build the routes, to be included in the page's."""
    router = APIRouter()

    def gallery(cell: _Cell) -> Gallery:
        schema = (served := review.file.served).columns.schema
        if schema.fields.get(cell.column) != SIGNAL:
            raise Refusal(422, "the model has no such column of signals")
        if isinstance(cell.id, str):
            if (key := catalogues.of(served).keys.get(cell.id)) is not None:
                return Gallery(served, Lesson.of_held(served.state, [key]))
        elif entries := compatible(review.queue.untaught([cell.id]), schema):
            return Gallery(served, to_lesson(entries, schema), [beginnings(entries[0])])
        raise Refusal(409, "that row is gone: another reviewer or a command took it")

    @router.post("/review/signal")
    def signal(cell: _Cell) -> Response:
        return Json(gallery(cell).detail(0, cell.column))

    @router.post("/review/sound")
    def sound(cell: _Cell) -> Response:
        if (content := gallery(cell).sound(0, cell.column)) is None:
            raise Refusal(404, "there is no sound to play")
        return Response(content, media_type="audio/wav")

    return router
