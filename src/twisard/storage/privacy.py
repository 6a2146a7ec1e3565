"""Which files come close to single training rows, and the warning that goes with writing one."""

import inspect
import os
import warnings
from pathlib import Path

import numpy as np

from twisard.latent.fitting import Parts
from twisard.model.state import ModelState
from twisard.parameters import option_name
from twisard.storage.atomic import is_stream

_MOST_NAMED = 3
"""The most classes that a warning names."""


class PrivateFileWarning(UserWarning):
    """A model file or C header comes close to single training rows, so only its owner may read it."""


def reasons_for_privacy(learned: ModelState | Parts, classes: np.ndarray) -> list[str]:
    """Why a file that answers as this model does must be private, as clauses. Usually there are none."""
    if isinstance(learned, Parts):
        return _of_classes(classes[learned.classes.small > 0], "fewer than three distinct rows")
    small, encoder = learned.small_classes(), learned.plan.encoder
    reasons = _of_classes(classes[small[:-1]], "fewer than three distinct rows")
    reasons += _of_classes(classes[learned.thinly_kept()], "fewer than three kept rows left")
    if small[-1]:
        reasons.append("fewer than three distinct rows are labelled as unknown")
    if encoder.channels.from_few_rows:
        reasons.append("the encoding was chosen from fewer than three distinct rows")
    if encoder.views is not None and encoder.views.widths[2]:
        advice = option_name("refit()", "`twisard refit`")
        reasons.append(f"the encoding is from format 1, and may hold training rows ({advice} replaces it)")
    return reasons


def warn_if_private(path: str | os.PathLike[str], reasons: list[str]) -> None:
    """Say why the file that was just written is private, if there are ``reasons``."""
    if not reasons:
        return
    # The permissions of a pipe or a device are not ours to set.
    outcome = "Keep it private" if is_stream(Path(path)) else "Only its owner can read it"
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("twisard."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{path} can give training rows away, because {', and '.join(reasons)}. {outcome}.",
        PrivateFileWarning,
        stacklevel=level,
    )


def _of_classes(classes: np.ndarray, what: str) -> list[str]:
    """A clause that says ``what`` these classes have, or none if there are no classes."""
    names = [repr(label) for label in classes[:_MOST_NAMED].tolist()]
    if len(classes) <= 1:
        return [f"the class {name} has {what}" for name in names]
    last = f"{len(classes) - _MOST_NAMED:,} more" if len(classes) > _MOST_NAMED else names.pop()
    return [f"the classes {', '.join(names)} and {last} each have {what}"]
