"""A model's decisions, reasons and candidate classes as JSON values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from twisard.estimators.base import Model
from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.rejecting import RejectingModel, can_explain
from twisard.estimators.wisard import WiSARD
from twisard.explanation.results import AnyReason, MediaReason
from twisard.model.decision import Decision
from twisard.streaming.predicting import KNOWN, UNKNOWN, confidence_fields
from twisard.table.schema import Bound

MAX_EXTRAS = 100
"""The most reasons or candidates for one row. This bounds the size of a reply."""


class Extras(NamedTuple):
    """How many reasons and candidate classes to give with each answer."""

    explain: int = 0
    candidates: int = 0

    @classmethod
    def offered(cls, model: Model) -> "Extras":
        """Return 1 for each extra that the model can give, and 0 for the others."""
        if not len(model.classes_):
            return cls()
        explains = isinstance(model, RejectingModel) and can_explain(model)
        return cls(int(explains), int(isinstance(model, OpenSetClassifier)))

    @classmethod
    def asked(cls, options: Mapping[str, str], model: Model) -> "Extras":
        """Parse a request's query parameters. Raises a ValueError for one that the model doesn't support."""
        for name, value in options.items():
            if name not in cls._fields:
                raise ValueError(f"there is no option {name!r}, only {' and '.join(cls._fields)}")
            if not value.isdecimal() or int(value) > MAX_EXTRAS:
                raise ValueError(f"{name} must be a whole number from 0 to {MAX_EXTRAS}, such as {name}=3")
            if int(value) and not getattr(cls.offered(model), name):
                raise ValueError(f"this {type(model).__name__} has no option {name}")
        return cls(**{name: int(value) for name, value in options.items()})


def answer_fields(model: Model, decision: Decision) -> dict[str, list[Any]]:
    """The fields that every answer of this kind of model has, as lists. Labels keep their type."""
    if isinstance(model, NoveltyDetector):
        words = [KNOWN if accepted else UNKNOWN for accepted in decision.accepted.tolist()]
        return {"prediction": words, "p_value": decision.p_value.tolist()}
    fields = {"prediction": decision.label}
    if not isinstance(model, WiSARD):
        fields["nearest"] = decision.nearest
        fields |= {"p_value": decision.p_value} if decision.code is None else {"code": decision.code}
    fields |= {name: getattr(decision, name) for name in confidence_fields(model)}
    return {name: values.tolist() for name, values in fields.items()}


def to_answers(model: Model, rows: Bound, decision: Decision, extras: Extras) -> list[dict[str, Any]]:
    """Build the JSON object for each row, with the extras that were asked for."""
    columns = answer_fields(model, decision)
    if extras.explain and isinstance(model, RejectingModel):
        explained = model.explain(rows, extras.explain, decision=decision)
        columns["reasons"] = [list(map(_reason, each.reasons)) for each in explained]
    if extras.candidates and isinstance(model, OpenSetClassifier):
        classes, p_values = (part.tolist() for part in model.candidates(rows, extras.candidates))
        columns["candidates"] = [
            [{"class": label, "p_value": p_value} for label, p_value in zip(*row, strict=True)]
            for row in zip(classes, p_values, strict=True)
        ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _reason(reason: AnyReason) -> dict[str, Any]:
    if isinstance(reason, MediaReason):  # Whoever may ask for answers may not read the examples.
        reason = reason._replace(usual=reason.usual._replace(categories=()))
    common = {"column": reason.column, "score": reason.score, "text": str(reason)}
    if isinstance(reason, MediaReason):
        return common | {"words": reason.words}
    return common | {"value": reason.value, "usual": reason.usual._asdict(), "expected": reason.expected}
