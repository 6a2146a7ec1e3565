"""The route that takes corrections, and those that the review page calls, which are not public API."""

import secrets
from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from twisard.estimators.examples import junk_label
from twisard.estimators.novelty import NoveltyDetector
from twisard.server.model_file import ServedModel
from twisard.server.protocol import Json, Refusal, RequestRows, read_rows, refusing_bad_input
from twisard.server.recordings import read_recordings
from twisard.server.review import edits, overview
from twisard.server.review.arrivals import lesson_of
from twisard.server.review.catalogue import Catalogues
from twisard.server.review.changes import Review, describe
from twisard.server.review.display import show_waiting, why_unchangeable
from twisard.server.review.edits import Action, Edit
from twisard.server.review.groups import find_groups, split
from twisard.server.review.signal_routes import signal_routes
from twisard.server.service import Service
from twisard.storage.queue import to_lesson
from twisard.table.cells import cell_text

_MAX_SHOWN = 100
"""The most rows in one reply, which is more than a screenful."""
_Name = Annotated[str, Field(max_length=200)]


class _RowIds(BaseModel):
    ids: Annotated[list[int], Field(max_length=_MAX_SHOWN)]


class _ExampleIds(BaseModel):
    ids: Annotated[list[str], Field(max_length=_MAX_SHOWN)]


class _Search(BaseModel):
    label: str | None = None
    words: str = ""
    only_doubted: bool = False


class _Proposal(BaseModel):
    action: Action
    ids: list[int] = []
    """Rows of the queue."""
    examples: list[str] = []
    name: _Name = ""
    names: list[_Name] = []
    """For a spot check, one for each row."""
    old: str = ""
    """The class to rename."""


class _Versioned(BaseModel):
    version: str
    """The version of the model that the reviewer saw."""


class _Confirmation(_Proposal, _Versioned):
    """A proposal whose preview the reviewer has seen."""

    change: Annotated[str, Field(pattern="^[0-9a-f]{16}$", default_factory=partial(secrets.token_hex, 8))]
    """The page names the change, so that it can ask again if the reply is lost."""


def review_routes(service: Service, review: Review) -> APIRouter:
    """Build the routes. FastAPI runs each on a thread, so none holds up /recognize."""
    router = APIRouter(dependencies=[Depends(service.require_ready)])
    queue, traffic, catalogues = review.queue, service.traffic, Catalogues()
    router.include_router(signal_routes(review, catalogues))

    def counts() -> dict[str, int]:
        return {
            "n_waiting": queue.count(),
            "n_checks": queue.count_drawn(),
            "last_row": queue.last_id(),
        }

    def latest() -> ServedModel:
        traffic.flush()
        return review.current()

    def state(served: ServedModel) -> dict[str, Any]:
        classes = zip(served.model.classes_.tolist(), served.model.class_counts_.tolist(), strict=True)
        return counts() | {
            "model": service.settings.model.name,
            "version": served.revision,
            "columns": [{"name": name, "kind": kind} for name, kind in served.columns.schema.fields.items()],
            "classes": [{"label": label, "n_rows": count} for label, count in classes],
            "junk": junk_label(served.learner),
            "is_detector": isinstance(served.model, NoveltyDetector),
            "cannot_learn": review.file.problem or why_unchangeable(served),
            "most_waiting": queue.max_rows,
        }

    def label_of(name: str | None, served: ServedModel) -> Any:
        labels = [*served.model.classes_.tolist(), junk_label(served.learner)]
        return None if name is None else next((each for each in labels if str(each) == name), name)

    @router.get("/review/status")
    def status() -> Response:
        return Json({"version": review.file.served.revision} | counts())

    @router.get("/review/groups")
    def groups() -> Response:
        return Json(state(served := latest()) | find_groups(served, queue))

    @router.get("/review/checks")
    def checks() -> Response:
        served, share = latest(), service.settings.check_share
        return Json(
            state(served) | {"ids": [each.id for each in queue.waiting() if each.check], "share": share}
        )

    @router.post("/review/rows")
    def rows(shown: _RowIds) -> Response:
        entries = sorted(queue.untaught(shown.ids), key=lambda each: shown.ids.index(each.id))
        return Json({"rows": show_waiting(review.file.served, entries)})

    @router.get("/review/classes")
    def classes() -> Response:
        return Json(state(served := latest()) | {"listed": catalogues.of(served).classes()})

    @router.post("/review/search")
    def search(asked: _Search) -> Response:
        served = review.file.served
        return Json(
            {
                "ids": catalogues.of(served).search(
                    label_of(asked.label, served), asked.words, asked.only_doubted
                )
            }
        )

    @router.post("/review/examples")
    def examples(shown: _ExampleIds) -> Response:
        return Json({"rows": catalogues.of(review.file.served).show(shown.ids)})

    @router.post("/review/split")
    def parts(asked: _Search) -> Response:
        catalogue = catalogues.of(served := review.file.served)
        ids = catalogue.search(label_of(asked.label, served), "")
        return Json({"groups": split(served, [catalogue.keys[id] for id in ids]) if ids else []})

    @router.post("/review/preview")
    def preview(proposal: _Proposal) -> Response:
        with refusing_bad_input():
            if proposal.action == "discard":
                facts = {"action": "discard", "n_rows": len({*proposal.ids}), "can_be_undone": True}
                return Json(facts | {"version": review.current().revision})
            return Json(review.preview(partial(_plan, review, proposal), {*proposal.ids}))

    @router.post("/review/changes")
    def change(confirmed: _Confirmation) -> Response:
        with refusing_bad_input():
            if confirmed.action == "discard" and confirmed.ids:
                return Json(review.discard({*confirmed.ids}, confirmed.change))
            return Json(review.apply(partial(_plan, review, confirmed), confirmed.change, confirmed.version))

    @router.get("/review/changes")
    def changes() -> Response:
        served, n_discarded = latest(), queue.n_taken()
        listed = [
            describe(each)
            | {
                "n_left": (
                    n_left := n_discarded.get(each.id, 0) if each.action == "discard" else len(each.steps)
                ),
                "can_be_undone": bool(n_left) or edits.can_be_undone(each, served),
            }
            for each in review.history(served)
        ]
        n_older = served.state.examples.n_older_changes + queue.fact("n_older_changes", 0)
        return Json(state(served) | {"changes": listed, "n_older": n_older})

    @router.get("/review/changes/{change}")
    def changed_rows(change: str) -> Response:
        steps = [
            step.id for each in review.history(review.current()) if each.id == change for step in each.steps
        ]
        return Json({"ids": steps or [each.id for each in queue.taken(change)]})

    @router.post("/review/changes/{change}/undo")
    def undo(change: str, seen: _Versioned) -> Response:
        with refusing_bad_input():
            return Json(review.undo(change, seen.version))

    @router.get("/review/overview")
    def figures() -> Response:
        return Json(
            state(served := latest()) | overview.figures(served, traffic, queue, catalogues.of(served))
        )

    @router.post("/feedback")
    async def feedback(request: Request) -> Response:
        with refusing_bad_input():
            sent = await read_rows(request, service.settings, review.file.served.columns, with_labels=True)
            sent = await read_recordings(review.file.served, sent, service.settings)
            return Json(await run_in_threadpool(_take_feedback, review, sent))

    return router


def _plan(review: Review, proposal: _Proposal, served: ServedModel) -> Edit:
    """The edit that a proposal asks of this version of the model."""
    action, junk = proposal.action, junk_label(served.learner)
    if action == "rename" and not isinstance(served.model, NoveltyDetector):
        return edits.renaming(served, proposal.old, proposal.name)
    if action in ("erase", "relabel") and (examples := list(dict.fromkeys(proposal.examples))):
        edits.check_examples(served, examples)
        labels = edits.read_labels(served, [proposal.name]) * len(examples) if action == "relabel" else []
        return Edit(action, labels=labels, examples=examples)
    if action not in ("learn", "reject", "check") or not proposal.ids:
        raise Refusal(422, "choose some rows")
    lesson = to_lesson(review.waiting(proposal.ids, served), served.columns.schema)
    if action == "check" and len(proposal.names) != len(proposal.ids):
        raise Refusal(422, "give a name for each row")
    labels = [junk] if action == "reject" else edits.read_labels(served, proposal.names or [proposal.name])
    if action == "learn" and labels == [junk]:
        raise ValueError(
            f"{proposal.name!r} is the model's answer for rejected rows, so no class can have that name"
        )
    labels, classes = labels * (len(proposal.ids) // len(labels)), served.model.classes_.tolist()
    checks = [
        check and check._replace(is_new=label not in classes)
        for check, label in zip(lesson.checks, labels, strict=True)
    ]
    return Edit(action, lesson._replace(checks=checks), labels)


def _take_feedback(review: Review, sent: RequestRows) -> dict[str, Any]:
    """Teach rows their labels, and say what came of each."""
    if not sent.rows:
        return {"ids": [], "new_classes": [], "model": review.file.served.version}
    if not all(isinstance(label, str | int | float) for label in sent.labels):
        raise Refusal(422, "each label must be a string or a number")
    taught: dict[str, Any] = {}

    def plan(served: ServedModel) -> Edit:
        columns, labels = served.columns, edits.read_labels(served, list(map(cell_text, sent.labels)))
        rows = columns.check(sent.rows)
        given = list(zip(rows, map(columns.others, sent.rows), strict=True))
        lesson = lesson_of(
            columns.schema,
            columns.bind(rows).rows,
            np.arange(len(rows)),
            given,
            sent.names or [""] * len(rows),
        )
        taught.update(ids=lesson.ids_in(served.state), classes=served.model.classes_.tolist())
        return Edit("feedback", lesson, labels)

    done = review.apply(plan, secrets.token_hex(8), None)
    learned = {*done["examples"]}
    return {
        "ids": sent.spread([id if id in learned else None for id in taught["ids"]]),
        "new_classes": [
            each for each in review.file.served.model.classes_.tolist() if each not in taught["classes"]
        ],
        "model": done["version"],
    }
