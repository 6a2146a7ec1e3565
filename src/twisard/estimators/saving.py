"""Between estimators and what their files hold."""

import os
from typing import TYPE_CHECKING, Any

import twisard
from twisard.explanation.summaries import Summaries
from twisard.latent.parts import Parts
from twisard.model.state import ModelState
from twisard.storage import files
from twisard.storage.arrays import require

if TYPE_CHECKING:
    from twisard.estimators.types import Model

_ESTIMATORS = ("LatentClassifier", "NoveltyDetector", "OpenSetClassifier", "TWiSARD", "WiSARD")


def save(
    model: "Model",
    path: str | os.PathLike[str],
    learned: ModelState | Parts,
    calibration: object = None,
    summaries: Summaries | None = None,
) -> None:
    """Write ``model``, as the nearest of twisard's own classes if it is of a user's subclass."""
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _ESTIMATORS)
    parameters = model.get_params(deep=False) | {"n_jobs": None}
    saved = files.SavedModel(
        name, parameters, model.schema_, model.metadata_, model.classes_, learned, calibration, summaries
    )
    files.write(path, saved)


def load(path: str | os.PathLike[str], *, state: bool = True) -> Any:
    """Read a model that ``save`` wrote. No code from the file is run.

    The state file is read too if it lies beside the model file, unless ``state`` is false. Without its state
    a model gives the same answers, but can't be changed.

    The number of threads belongs to the machine and is not saved: use ``set_params(n_jobs=...)``.

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged, inconsistent or from a newer twisard.
    """
    saved = files.read(path, state)
    with files.checking(path):
        require(saved.estimator in _ESTIMATORS, f"it holds an unknown kind of model, {saved.estimator!r}")
        model: Model = getattr(twisard, saved.estimator)(**saved.parameters)
        model._restore(saved)
    return model
