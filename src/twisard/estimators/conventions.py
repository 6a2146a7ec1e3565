"""What scikit-learn expects of any estimator."""

from typing import TYPE_CHECKING, Any

import numpy as np

from twisard.table.schema import Schema

if TYPE_CHECKING:
    from twisard.estimators.types import Model


def set_schema(model: "Model", schema: Schema, metadata: dict[str, Any]) -> None:
    """Give a newly fitted or loaded model the attributes that describe its input."""
    model.schema_, model.metadata_, model.n_features_in_ = schema, metadata, schema.n_inputs
    if schema.names is not None:
        model.feature_names_in_ = np.array(schema.names, dtype=object)
    elif hasattr(model, "feature_names_in_"):
        del model.feature_names_in_


def make_generator(random_state: Any) -> np.random.Generator:
    """A generator from any ``random_state`` that scikit-learn takes, or from a generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be a non-negative whole number or None, got {random_state!r}"
        ) from None
