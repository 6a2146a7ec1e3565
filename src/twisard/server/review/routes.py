"""What the review page calls. These routes are not part of the public API."""

from typing import Annotated, Any, cast

import numpy as np
from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, Field

from twisard.estimators.default import DefaultModel
from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.rejecting import RejectingModel
from twisard.server.model_file import ServedModel
from twisard.server.protocol import Json, refusing_bad_input
from twisard.server.review.changes import Action, Review
from twisard.server.review.display import find_groups, show_rows, why_unchangeable
from twisard.server.review.queue import compatible_entries
from twisard.server.service import Service
from twisard.streaming.predicting import confidence_fields

_MAX_SHOWN = 100
"""The most rows in one reply, which is more than a screenful."""
_MAX_NAME_LENGTH = 200
_MAX_BARS = 60
_BAR_MINUTES = (1, 5, 15, 60, 6 * 60, 24 * 60)
"""The possible widths of the chart's bars. The narrowest that fits the whole history is used."""


class _RowIds(BaseModel):
    ids: Annotated[list[int], Field(max_length=_MAX_SHOWN)]


class _Proposal(BaseModel):
    action: Action
    name: Annotated[str, Field(max_length=_MAX_NAME_LENGTH)] = ""
    ids: Annotated[set[int], Field(min_length=1)]


class _Versioned(BaseModel):
    version: str
    """The version of the model that the reviewer saw."""


class _Confirmation(_Proposal, _Versioned):
    """A proposal whose preview the reviewer has seen."""


def review_routes(service: Service, review: Review) -> APIRouter:
    """Build the page's routes. FastAPI runs each on a thread, so none holds up /recognize."""
    router = APIRouter(prefix="/review", dependencies=[Depends(service.require_ready)])
    queue, traffic = review.queue, service.traffic

    def state(served: ServedModel) -> dict[str, Any]:
        model = cast(RejectingModel, served.model)
        counts = zip(model.classes_.tolist(), model.class_counts_.tolist(), strict=True)
        return {
            "model": service.settings.model.name,
            "version": served.version,
            "columns": [{"name": name, "kind": kind} for name, kind in served.columns.schema.fields.items()],
            "classes": [{"label": label, "n_rows": count} for label, count in counts],
            "is_detector": isinstance(model, NoveltyDetector),
            "cannot_learn": review.file.problem or why_unchangeable(model),
            "most_waiting": queue.max_rows,
        }

    @router.get("/status")
    def status() -> Response:
        version = review.file.served.version
        return Json({"version": version, "n_waiting": queue.count(), "last_row": queue.last_id()})

    @router.get("/groups")
    def groups() -> Response:
        traffic.flush()
        served = review.current()
        return Json(state(served) | {"last_row": queue.last_id()} | find_groups(served, queue))

    @router.post("/rows")
    def rows(shown: _RowIds) -> Response:
        entries = compatible_entries(queue.waiting(shown.ids), served := review.file.served)
        return Json({"rows": show_rows(served, sorted(entries, key=lambda each: shown.ids.index(each.id)))})

    @router.post("/preview")
    def preview(proposal: _Proposal) -> Response:
        with refusing_bad_input():
            return Json(review.preview(proposal.action, proposal.name, proposal.ids))

    @router.post("/changes")
    def change(confirmed: _Confirmation) -> Response:
        with refusing_bad_input():
            return Json(review.apply(confirmed.action, confirmed.name, confirmed.ids, confirmed.version))

    @router.get("/changes")
    def changes() -> Response:
        return Json(state(review.current()) | {"changes": [each._asdict() for each in queue.changes()]})

    @router.post("/changes/{change}/undo")
    def undo(change: str, seen: _Versioned) -> Response:
        with refusing_bad_input():
            return Json(review.undo(change, seen.version))

    @router.get("/overview")
    def overview() -> Response:
        traffic.flush()
        served = review.file.served
        rate = served.model.false_reject_rate if isinstance(served.model, DefaultModel) else None
        figures = {"rate": rate, "n_waiting": queue.count(), "drift": traffic.drift(served)}
        if "doubtful" in confidence_fields(served.model):
            figures["doubtful"] = {"n_rows": traffic.n_doubtful, "of_rows": traffic.n_rows}
        return Json(state(served) | figures | _history(queue.minutes()))

    return router


def _history(minutes: list[tuple[int, int, int]]) -> dict[str, Any]:
    """Sum the counts for each minute into bars of equal width, from the first row to the last."""
    if not minutes:
        return {"bars": []}
    times, n_rows, n_rejected = np.array(minutes).T
    step = next((step for step in _BAR_MINUTES if np.ptp(times // step) < _MAX_BARS), _BAR_MINUTES[-1])
    first = int(times[0] // step)
    sums = (np.bincount(times // step - first, each).astype(int).tolist() for each in (n_rows, n_rejected))
    bars = [
        {"time": (first + place) * step * 60, "n_rows": rows, "n_rejected": rejected}
        for place, (rows, rejected) in enumerate(zip(*sums, strict=True))
    ]
    return {"bars": bars, "bar_minutes": step}
