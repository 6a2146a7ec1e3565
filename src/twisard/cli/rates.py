"""The option --class-rate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twisard.estimators.types import Model


def parse_class_rates(entries: list[str] | None, classes: Sequence[Any] | None = None) -> Any:
    """The parameter ``class_rates``. Without ``classes``, only the form is checked and labels stay text."""
    if not entries:
        return None
    from twisard.io.labels import find_class
    from twisard.model.class_rates import EACH, check_class_rates

    if entries == [EACH]:
        return EACH
    rates: dict[Any, float] = {}
    for entry in entries:
        text, _, number = entry.rpartition("=")
        try:
            rate = float(number if text else "")
        except ValueError:
            raise ValueError(
                f"--class-rate takes LABEL=RATE, such as normal=0.01, or `each` alone, got {entry!r}"
            ) from None
        label = text if classes is None else find_class(text, classes)
        if rates.setdefault(label, rate) != rate:
            raise ValueError(f"--class-rate gives {label!r} two rates")
    check_class_rates(rates)
    return rates


def set_class_rates(model: Model, entries: list[str] | None) -> None:
    """Replace a fitted model's class rates, if any are given, and tell of those that can't be kept."""
    from twisard import OpenSetClassifier

    if entries:
        if not isinstance(model, OpenSetClassifier):
            raise ValueError(f"--class-rate does not apply to a {type(model).__name__}")
        model.class_rates = parse_class_rates(entries, model.classes_.tolist())
        model.class_thresholds()
