"""The OpenAPI description of one model's routes, with its own columns and classes."""

from typing import Any, cast

from twisard.explanation.signals import channel_names
from twisard.parameters import count
from twisard.server.answers import MAX_EXTRAS, Extras, answer_fields
from twisard.server.model_file import ServedModel
from twisard.server.protocol import Limits, takes_files
from twisard.server.settings import Settings
from twisard.server.sounds import example_signal
from twisard.signals.column import SignalColumn
from twisard.signals.log import Log, rows_per_answer
from twisard.table.kinds import CATEGORY, NUMBER, TIME
from twisard.table.media import IMAGE, SIGNAL, TEXT
from twisard.table.names import list_names
from twisard.table.schema import Schema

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
_FILE: Part = {"type": "string", "contentMediaType": "application/octet-stream"}
_SIGNAL_REASON: dict[str, Part] = {
    "channel": _STRING,
    "feature": _STRING | {"description": "The property of the channel, in words."},
    "band": {
        "type": ["array", "null"],
        "items": {"type": "number"},
        "description": "Its lowest and highest frequency, in Hz or, with no known rate, cycles per sample.",
    },
}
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
    "413": "The body is too large, or has too many rows, values, pixels or samples.",
    "415": "The body is of another type.",
    "422": "A row or an option is bad.",
    "503": "The server is warming up.",
}


def describe(served: ServedModel, settings: Settings) -> Part:
    """Build the document that /openapi.json returns."""
    model, schema = served.model, served.columns.schema
    offered = [name for name, has in Extras.offered(model)._asdict().items() if has]
    limits, log = Limits.of(settings, schema), cast(Log | None, schema.log)
    cells = {name: _CELLS.get(kind) or _signal(schema, name) for name, kind in schema.fields.items()}
    schemas, only_cell = {"Row": _object(cells)}, list(cells.values()) if len(cells) == 1 else []
    rows = _list({"anyOf": [_reference("Row"), *only_cell]}) | {"maxItems": limits.rows}
    words = f"At most {limits.rows:,} rows and {settings.max_megabytes} MB in one request."
    if log is not None:
        schemas["Sample"] = _sample(log)
        least = -(-rows_per_answer(schema) // 2)
        samples = _list({"anyOf": [_reference("Sample"), *[_NUMBER] * (len(log.table.columns) == 1)]})
        rows = {"anyOf": [rows, samples | {"minItems": least, "maxItems": limits.log_rows}]}
        words += (
            f" The rows may instead be those of a log, in time order, from {least:,} to {limits.log_rows:,} "
            f"of them. Each gets the answer of its window of {log.window:,} samples."
        )
    files = _files(schema)
    bodies = _content(_object({"rows": rows})) | _form(files)
    bodies |= {"text/csv": {"schema": _STRING}} if log is not None else {}
    number = {"type": "integer", "minimum": 0, "maximum": MAX_EXTRAS, "default": 0}
    answers = _content(_object({"answers": _list(_reference("Answer"))}))
    recognize = {
        "operationId": "recognize",
        "summary": "Give each row a known class, or unknown.",
        "description": words,
        "parameters": [
            {"name": name, "in": "query", "description": _EXTRAS[name], "schema": number} for name in offered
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
            **({"/feedback": {"post": _feedback(rows, files)}} if settings.queue else {}),
            "/health": {"get": health},
            "/metrics": {"get": metrics},
        },
        "security": [{"token": []}] if settings.token else [],
        "components": {
            "schemas": schemas | {"Answer": _answer(served, offered), "Error": error},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _signal(schema: Schema, name: str) -> Part:
    column, channel = cast(SignalColumn, schema.vectorizers[name]), _list(_NUMBER)
    n_channels, rate = column.n_channels, column.rate
    named = f" ({list_names(channel_names(schema, name))})" * (n_channels > 1)
    words = f"A list of samples for each of {count(n_channels, 'channel')}{named}"
    words = words if n_channels > 1 else "A list of samples"
    words += f", usually {column.features.length:,} long" + (f", at {rate:,} Hz." if rate else ".")
    words += " Or a WAV, FLAC, OGG or MP3 file" + (" of at least that rate" if rate else "")
    channels = _list(channel) | {"minItems": n_channels, "maxItems": n_channels}
    return {
        "anyOf": [channels, *[channel] * (n_channels == 1), {"type": ["string", "null"]}],
        "description": f"{words}, in base64 or as a data: URL.",
        "examples": [example_signal(column).tolist()],
    }


def _sample(log: Log) -> Part:
    """One row of a log."""
    channel = _CELLS[NUMBER] | {"description": "A sample."}
    optional = {
        name: {"type": _CELLS[CATEGORY]["type"], "description": "Optional. No window spans a change in it."}
        for name in log.marks
    }
    if log.time is not None:
        words = "Optional. The time, as in the training log. No window spans a break in it."
        optional[log.time] = {"type": _CELLS[TIME]["type"], "description": words}
    sample = _object(dict.fromkeys(log.table.columns, channel))
    return sample | {"properties": sample["properties"] | optional}


def _files(schema: Schema) -> Part:
    """The field of a form that holds the files, if the model takes any."""
    if not takes_files(schema):
        return {}
    if schema.kinds == (IMAGE,):
        return {"photos": _list(_FILE) | {"title": "Photos"}}
    return {"files": _list(_FILE) | {"title": "Sounds" if schema.log is None else "Logs in CSV, or sounds"}}


def _form(files: Part, **more: Part) -> Part:
    return {"multipart/form-data": {"schema": _object(files | more)}} if files else {}


def _feedback(rows: Part, files: Part) -> Part:
    labels = _list(_STRING) | {"description": "One for each file, or one for all."}
    ids = _list({"type": ["string", "null"], "description": "Null for a row that is empty or unreadable."})
    taught = _content(_object({"ids": ids, "new_classes": _list(_LABEL), "model": _STRING}))
    errors = _ERRORS | {"409": "A command changed the model meanwhile: send the rows again."}
    return {
        "operationId": "feedback",
        "summary": "Teach rows their right labels, in place of any that they had.",
        "security": [{"token": []}],
        "requestBody": {
            "required": True,
            "content": _content(_object({"rows": rows, "labels": _list(_LABEL)}))
            | _form(files, labels=labels),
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
        more = {"words": _list(_STRING)} | (_SIGNAL_REASON if SIGNAL in served.columns.schema.kinds else {})
        extras["reasons"] = _list(_object(reason, value={}, usual={}, expected={}, **more))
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
