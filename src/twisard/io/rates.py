"""The rates that a command sets in place of those in a model's file. Nothing heavy is imported here."""

from pathlib import Path
from typing import NamedTuple

from twisard.parameters import check_error_rate, check_rate

_OWNERS = {
    "false_reject_rate": ("OpenSetClassifier", "NoveltyDetector"),
    "max_error_rate": ("OpenSetClassifier",),
}
"""For each rate, the estimators that have it."""


class Rates(NamedTuple):
    """The values of ``--false-reject-rate`` and ``--max-error-rate``. None keeps the model's own."""

    false_reject_rate: float | None = None
    max_error_rate: float | None = None

    def parameters(self, estimator: str, path: Path) -> dict[str, float]:
        """The parameters to replace in the model at ``path``, whose class has the name ``estimator``."""
        given = {name: rate for name, rate in self._asdict().items() if rate is not None}
        for name in given:
            if estimator not in _OWNERS[name]:
                raise ValueError(f"{path} holds a {estimator}, which has no --{name.replace('_', '-')}")
        if self.false_reject_rate is not None:
            check_rate(self.false_reject_rate)
        check_error_rate(self.max_error_rate)
        return given

    def set_on(self, model: object, path: Path) -> None:
        """Give these rates to the estimator that was loaded from ``path``."""
        for name, rate in self.parameters(type(model).__name__, path).items():
            setattr(model, name, rate)


OWN_RATES = Rates()
"""The rates of a command that replaces none."""
