"""A recalibration lasts only as long as the scores that it ranks."""

import warnings
from functools import wraps
from typing import Any, cast

from twisard.estimators.locking import Method, writes
from twisard.model.default.calibration import Familiarity


def changes_scores(method: Method) -> Method:
    """Marks a method that changes what was learned. It warns if that ends a recalibration."""

    @wraps(method)
    def warning(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before = is_recalibrated(self)
        result = method(self, *arguments, **keywords)
        if before and not is_recalibrated(self):
            warn_of_ending()
        return result

    return writes(cast(Method, warning))


def warn_of_ending() -> None:
    warnings.warn(
        "The change ends the recalibration, and thresholds rest on all the learned rows again. "
        "Recalibrate again: the same rows will do.",
        stacklevel=3,
    )


def is_recalibrated(model: Any) -> bool:
    version, calibration = getattr(model, "_calibration", None) or (None, None)
    return (
        isinstance(calibration, Familiarity) and calibration.known.recent and version == model._state.version
    )
