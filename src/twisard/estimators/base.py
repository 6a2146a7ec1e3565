"""What all the estimators have in common: their columns, and saving and restoring them."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from twisard.embedding.columns import ColumnEmbedder, with_sources
from twisard.latent.fitting import Parts
from twisard.model.decision import Decision
from twisard.model.state import ModelState
from twisard.parameters import option_name
from twisard.storage.files import SavedModel, estimator_name
from twisard.table.media import IMAGE, TEXT
from twisard.table.schema import Schema


class Model(BaseEstimator):
    """An estimator that reads tables through a schema, and can be saved."""

    n_jobs: int | None
    schema_: Schema
    metadata_: dict[str, Any]
    n_features_in_: int
    feature_names_in_: np.ndarray

    if TYPE_CHECKING:  # Some subclasses hold these, and others work them out.

        @property
        def classes_(self) -> np.ndarray: ...

        @property
        def class_counts_(self) -> np.ndarray: ...

    def fit(self, X: Any, y: Any) -> Any:
        raise NotImplementedError

    def decide(self, X: Any) -> Decision:
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str], *, drop_taught: bool = False) -> None:
        raise NotImplementedError

    def _empty_decision(self) -> Decision:
        raise NotImplementedError

    def _restore(self, saved: SavedModel) -> None:
        raise NotImplementedError

    def _set_schema(self, schema: Schema, metadata: dict[str, Any]) -> None:
        inputs = schema if schema.log is None else schema.log.table
        self.schema_, self.metadata_, self.n_features_in_ = schema, metadata, inputs.n_inputs
        if inputs.names is not None:
            self.feature_names_in_ = np.array(inputs.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _as_saved(
        self, schema: Schema, metadata: dict[str, Any], classes: np.ndarray, learned: ModelState | Parts
    ) -> SavedModel:
        """What the files of a model with these parameters and these parts would hold."""
        parameters = self.get_params(deep=False) | {"n_jobs": None}
        if "embedder" in parameters:  # The schema names it, in a way that holds in any folder.
            parameters["embedder"] = None
        return SavedModel(estimator_name(type(self)), parameters, schema, metadata, classes, learned)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


ModelT = TypeVar("ModelT", bound=Model)


def from_saved(kind: type[ModelT], saved: SavedModel) -> ModelT:
    """An estimator of this kind, from the contents of its files."""
    model = kind(**saved.parameters)
    model._restore(saved)
    return model


def empty_decision(model: Model) -> Decision:
    """A decision on no rows, which shows its types. This calibrates the model, so its copies need not."""
    return model._empty_decision()


def use_embedder(model: Model, embedder: Any) -> None:
    """Give a fitted model its embedder under another name, after checking that it is the same."""
    if not {TEXT, IMAGE} & {*model.schema_.kinds}:
        raise ValueError(f"the model has no text or photos, so it takes no {option_name('embedder')}")
    vectorizers = with_sources(cast(dict[str, ColumnEmbedder], model.schema_.vectorizers), embedder)
    model.schema_ = replace(model.schema_, vectorizers=vectorizers)
