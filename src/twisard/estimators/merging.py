"""Which models can be merged."""

from typing import TYPE_CHECKING, Any

from twisard.parameters import spelled
from twisard.storage.plan import plan_difference
from twisard.storage.schema import identities

if TYPE_CHECKING:
    from twisard.estimators.base import RamModel


def check_mergeable(model: "RamModel[Any]", other: "RamModel[Any]") -> None:
    """Raise a ValueError unless ``other`` has its state, and reads and encodes rows as ``model`` does."""
    if type(other) is not type(model):
        raise ValueError(
            f"can't merge models of two kinds: {type(other).__name__} into {type(model).__name__}"
        )
    other._fitted().require_whole("merge")
    schemas = model.schema_, other.schema_
    for ours, theirs in zip(*(identities(schema).values() for schema in schemas), strict=False):
        if not ours.matches(theirs):
            raise ValueError(f"can't merge models with different embedders: {ours} and {theirs}")
    first, second = ((schema.columns, schema.kinds, schema.usable) for schema in schemas)
    plans = model._state.plan, other._state.plan
    if reason := plan_difference(*plans) if first == second else "their columns differ":
        advice = spelled("on blank() of one model", "with --like and one model")
        raise ValueError(f"can't merge models with different encodings: {reason}. Train each part {advice}")
