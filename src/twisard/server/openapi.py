"""The OpenAPI description of one model's routes, with its own columns and classes."""

from typing import Any

from twisard.server.answers import MAX_EXTRAS, Extras, answer_fields
from twisard.server.model_file import ServedModel
from twisard.server.settings import Settings
from twisard.table.kinds import CATEGORY, NUMBER, TIME
from twisard.table.media import IMAGE, TEXT

Part = dict[str, Any]

_CELLS: dict[str, Part] = {
    NUMBER: {"type": ["number", "null"], "description": "A number.", "examples": [0]},
    CATEGORY: {
        "type": ["string", "number", "boolean", "null"],
        "description": "A category.",
        "examples": [""],
    },
    TIME: {
        "type": ["string", "number", "null"],
        "description": "A time in ISO 8601, or seconds since 1970.",
        "examples": ["2024-01-31 12:00"],
    },
    TEXT: {"type": ["string", "null"], "description": "Free text.", "examples": ["Type a sentence here."]},
    IMAGE: {
        "type": ["string", "null"],
        "contentEncoding": "base64",
        "description": "A photo's bytes in base64.",
        "examples": [None],
    },
}
_LABEL: Part = {"type": ["string", "number", "boolean"]}
_NUMBER: Part = {"type": ["number", "null"]}
_STRING: Part = {"type": "string"}
_CONFIDENCE: dict[str, Part] = {
    "confidence": {
        "type": "number",
        "minimum": 0,
        "maximum": 1,
        "description": "The chance that nearest is right, if the row is of a known class.",
    },
    "doubtful": {
        "type": "boolean",
        "description": "Whether the row is familiar, but is answered unknown to bound the wrong answers.",
    },
}
_EXTRAS = {
    "explain": "How many reasons to give for each row.",
    "candidates": "How many best classes to give.",
}
_ERRORS = {
    "400": "The body is malformed.",
    "401": "The token is missing or wrong.",
    "403": "The request came from another site.",
    "413": "The body is too large, or has too many rows, values or pixels.",
    "415": "The body is of another type.",
    "422": "A row or an option is bad.",
    "503": "The server is warming up.",
}


def describe(served: ServedModel, settings: Settings) -> Part:
    """Build the document that /openapi.json returns."""
    model, schema = served.model, served.columns.schema
    offered = [name for name, has in Extras.offered(model)._asdict().items() if has]
    row = _object({name: _CELLS[kind] for name, kind in schema.fields.items()})
    only_cell = [_CELLS[schema.kinds[0]]] if len(schema.kinds) == 1 else []
    rows = _list({"anyOf": [_reference("Row"), *only_cell]}) | {"maxItems": settings.max_rows}
    bodies = _content(_object({"rows": rows}))
    if schema.kinds == (IMAGE,):
        photos = _list({"type": "string", "contentMediaType": "application/octet-stream"})
        bodies["multipart/form-data"] = {"schema": _object({"photos": photos})}
    count = {"type": "integer", "minimum": 0, "maximum": MAX_EXTRAS, "default": 0}
    answers = _content(_object({"answers": _list(_reference("Answer"))}))
    recognize = {
        "operationId": "recognize",
        "summary": "Give each row a known class, or unknown.",
        "description": f"At most {settings.max_rows:,} rows and {settings.max_megabytes} MB in one request.",
        "parameters": [
            {"name": name, "in": "query", "description": _EXTRAS[name], "schema": count} for name in offered
        ],
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": {"description": "An answer for each row, in order.", "content": answers}}
        | _error_responses(_ERRORS),
    }
    health = {
        "operationId": "health",
        "summary": "Whether the server is ready.",
        "security": [],
        "responses": {"200": {"description": "Ready."}, "503": {"description": _ERRORS["503"]}},
    }
    metrics = {
        "operationId": "metrics",
        "summary": "Counts, latencies, the share rejected and drift, for Prometheus.",
        "responses": {"200": {"description": "Prometheus's text format."}},
    }
    error = _object({"error": _STRING}, row={"type": "integer"}, column=_STRING)
    return {
        "openapi": "3.1.0",
        "info": {"title": settings.model.name, "version": served.version},
        "paths": {
            "/recognize": {"post": recognize},
            **({"/feedback": {"post": _feedback(rows)}} if settings.queue else {}),
            "/health": {"get": health},
            "/metrics": {"get": metrics},
        },
        "security": [{"token": []}] if settings.token else [],
        "components": {
            "schemas": {"Row": row, "Answer": _answer(served, offered), "Error": error},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _feedback(rows: Part) -> Part:
    ids = _list({"type": ["string", "null"], "description": "Null for a row that is empty or unreadable."})
    taught = _content(_object({"ids": ids, "new_classes": _list(_LABEL), "model": _STRING}))
    errors = _ERRORS | {"409": "A command changed the model meanwhile: send the rows again."}
    return {
        "operationId": "feedback",
        "summary": "Teach rows their right labels, in place of any that they had.",
        "security": [{"token": []}],
        "requestBody": {
            "required": True,
            "content": _content(_object({"rows": rows, "labels": _list(_LABEL)})),
        },
        "responses": {
            "200": {"description": "Learned and saved. Each row's ID, in order.", "content": taught}
        }
        | _error_responses(errors),
    }


def _error_responses(errors: dict[str, str]) -> Part:
    return {
        status: {"description": words, "content": _content(_reference("Error"))}
        for status, words in errors.items()
    }


def _answer(served: ServedModel, offered: list[str]) -> Part:
    classes = _LABEL | {"enum": served.model.classes_.tolist()} if served.has_classes else {"type": "null"}
    types = {"prediction": _LABEL, "nearest": classes, "p_value": _NUMBER, "code": _list(_NUMBER)}
    types |= _CONFIDENCE
    always = {name: types[name] for name in answer_fields(served.model, served.empty_decision())}
    extras = {}
    if "explain" in offered:
        reason = {"column": _STRING, "score": _NUMBER, "text": _STRING}
        extras["reasons"] = _list(_object(reason, value={}, usual={}, expected={}, words=_list(_STRING)))
    if "candidates" in offered:
        extras["candidates"] = _list(_object({"class": _LABEL, "p_value": _NUMBER}))
    return _object(always, **extras)


def _object(required: Part, **optional: Part) -> Part:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _list(item: Part) -> Part:
    return {"type": "array", "items": item}


def _reference(name: str) -> Part:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(schema: Part) -> Part:
    return {"application/json": {"schema": schema}}
