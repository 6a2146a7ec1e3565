"""Between estimators and what their files hold."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import twisard
from twisard.embedding.columns import ColumnEmbedder, with_sources
from twisard.explanation.summaries import Summaries
from twisard.latent.parts import Parts
from twisard.model.default.calibration import Familiarity
from twisard.model.default.scorer import PValueScorer
from twisard.model.predictor import Predictor
from twisard.model.state import ModelState
from twisard.parameters import spelled
from twisard.storage import files
from twisard.storage.arrays import require
from twisard.table.labels import NoLabels, OpenLabels

if TYPE_CHECKING:
    from twisard.estimators.types import Model

_ESTIMATORS = ("LatentClassifier", "NoveltyDetector", "OpenSetClassifier", "TWiSARD", "WiSARD")


def as_saved(
    model: "Model",
    learned: ModelState | Parts,
    calibration: object = None,
    summaries: Summaries | None = None,
) -> files.SavedModel:
    """What the files of ``model`` hold."""
    name = estimator_name(model)
    parameters = model.get_params(deep=False) | {"n_jobs": None}
    if "embedder" in parameters:  # The schema names it, in a way that holds in any folder.
        parameters["embedder"] = None
    return files.SavedModel(
        name, parameters, model.schema_, model.metadata_, model.classes_, learned, calibration, summaries
    )


def restore_predictor(
    saved: files.SavedModel, path: str | os.PathLike[str], threads: int
) -> Predictor | None:
    """What answers as a default model would, with no estimator. None unless it is one, and calibrated."""
    if not isinstance(saved.calibration, Familiarity):
        return None
    with files.checking(path):
        given = saved.parameters
        scorer = PValueScorer.checked(given["false_reject_rate"], given.get("class_rates"))
        labels = NoLabels() if saved.estimator == "NoveltyDetector" else OpenLabels(given["unknown_label"])
    state = saved.calibration.answering(cast(ModelState, saved.learned))
    return Predictor(saved.schema, saved.metadata, state, scorer, saved.calibration, labels, threads)


def estimator_name(model: "Model | Predictor") -> str:
    """The nearest of twisard's own classes, as the model may be of a user's subclass."""
    if isinstance(model, Predictor):
        return "NoveltyDetector" if isinstance(model.labels, NoLabels) else "OpenSetClassifier"
    return next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _ESTIMATORS)


def use_embedder(model: "Model", embedder: Any) -> None:
    """Give a fitted model its embedder under another name, after checking that it is the same."""
    if not model.schema_.vectorizers:
        raise ValueError(f"the model has no text or photos, so it takes no {spelled('embedder')}")
    vectorizers = with_sources(cast(dict[str, ColumnEmbedder], model.schema_.vectorizers), embedder)
    model.schema_ = replace(model.schema_, vectorizers=vectorizers)


def load(path: str | os.PathLike[str], *, state: bool = True, embedder: Any = None) -> Any:
    """Read a model that ``save`` wrote. No code from the file is run.

    The state file is read too if it lies beside the model file, unless ``state`` is false. Without its state
    a model gives the same answers, but can't be changed.

    A model of text or photos finds its embedder by name. Pass ``embedder`` if that was a callable, or a
    folder that has moved. One that gives other vectors is refused.

    The number of threads belongs to the machine and is not saved: use ``set_params(n_jobs=...)``.

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged, inconsistent or from a newer twisard.
    """
    return restore(files.read(path, state), path, embedder)


def restore(saved: files.SavedModel, path: str | os.PathLike[str], embedder: Any = None) -> Any:
    """The estimator that was read from ``path``."""
    with files.checking(path):
        require(saved.estimator in _ESTIMATORS, f"it holds an unknown kind of model, {saved.estimator!r}")
        model: Model = getattr(twisard, saved.estimator)(**saved.parameters)
        model._restore(saved)
    if embedder is not None:
        use_embedder(model, embedder)
    return model
