"""Opening a saved model as the estimator that it was."""

import os
from typing import Any

from twisard.estimators.base import Model, from_saved, use_embedder
from twisard.estimators.latent import LatentClassifier
from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.twisard import TWiSARD
from twisard.estimators.wisard import WiSARD
from twisard.storage import files
from twisard.storage.arrays import require

_KINDS: dict[str, type[Model]] = {
    kind.__name__: kind for kind in (LatentClassifier, NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD)
}


def load(path: str | os.PathLike[str], *, state: bool = True, embedder: Any = None) -> Any:
    """Read a model that ``save`` wrote. No code from the file is run.

    The number of threads belongs to the machine and is not saved: use ``set_params(n_jobs=...)``.

    Parameters
    ----------
    path : str or path
        The model file.
    state : bool, default=True
        Whether to read the state file too, if it lies beside the model file. Without its state a model gives
        the same answers, but can't be changed.
    embedder : str, path, callable or dict, optional
        A model of text or photos finds its embedder by name. Pass it here if it was a callable, or a folder
        that has moved. An embedder that gives other vectors than before is refused.

    Returns
    -------
    estimator
        A fitted model of the class that was saved.

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged, inconsistent or from a newer twisard.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     WiSARD().fit([[0.0], [1.0]], ["low", "high"]).save(f"{folder}/model.twisard")
    ...     load(f"{folder}/model.twisard").predict([[1.0]]).tolist()
    ['high']
    """
    model = restore(files.read(path, state), path)
    if embedder is not None:
        use_embedder(model, embedder)
    return model


def restore(saved: files.SavedModel, path: str | os.PathLike[str]) -> Model:
    """The estimator that was read from ``path``."""
    with files.checking(path):
        require(saved.estimator in _KINDS, f"it holds an unknown kind of model, {saved.estimator!r}")
        return from_saved(_KINDS[saved.estimator], saved)
