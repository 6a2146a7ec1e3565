"""The overview's figures: the share rejected over time, drift, and what the spot checks show."""

from typing import Any

import numpy as np
from scipy.stats import binom, binomtest

from twisard.estimators.default import DefaultModel
from twisard.server.model_file import ServedModel
from twisard.server.review.catalogue import Catalogue
from twisard.server.traffic import LAST_DRIFT, Traffic
from twisard.storage.queue import Queue
from twisard.streaming.predicting import confidence_fields

_MAX_BARS = 60
_BAR_MINUTES = (1, 5, 15, 60, 6 * 60, 24 * 60)
"""The possible widths of the chart's bars. The narrowest that fits the whole history is used."""
_FEWEST_WATCHED = 200
"""In fewer rows, even a doubled share of rejections can't be told from chance."""
_SOME_EVIDENCE, _UNLIKELY = 0.5, 0.01
"""There are signs of drift at this share of the evidence for an alarm, or if so many rejections are this
unlikely at the model's rate."""
_LATEST_CHECKS = 500
"""How many checks the rates rest on. They give a rate to within two points, and still follow a change."""


def figures(served: ServedModel, traffic: Traffic, queue: Queue, catalogue: Catalogue) -> dict[str, Any]:
    rate = served.model.false_reject_rate if isinstance(served.model, DefaultModel) else None
    found = {"rate": rate, "checked": _checked(served, catalogue)} | _drift(
        traffic.drift(served), rate, queue
    )
    if "doubtful" in confidence_fields(served.model):
        found["doubtful"] = {"n_rows": traffic.n_doubtful, "of_rows": traffic.n_rows}
    return found | _bars(queue.minutes())


def _drift(watch: dict[str, Any] | None, rate: float | None, queue: Queue) -> dict[str, Any]:
    """The monitor's findings with a verdict, and the last alarm until later rows have shown it to be over."""
    if watch is None or rate is None:
        return {"drift": None, "earlier_drift": None}
    if watch["drifted"]:
        return {"drift": watch | {"verdict": "drift"}, "earlier_drift": None}
    if (
        watch["evidence"] >= _SOME_EVIDENCE
        or binom.sf(watch["unknown_rows"] - 1, watch["rows"], rate) < _UNLIKELY
    ):
        verdict = "signs"
    else:
        verdict = "too few rows" if watch["rows"] < _FEWEST_WATCHED else "none"
    if verdict == "none":
        queue.note_fact(LAST_DRIFT, None)
    return {"drift": watch | {"verdict": verdict}, "earlier_drift": queue.fact(LAST_DRIFT)}


def _checked(served: ServedModel, catalogue: Catalogue) -> dict[str, Any]:
    """Of the latest rows that were drawn and labelled: the wrong answers, and the known rows rejected."""
    pins = served.state.examples.pins
    checks = sorted(
        ((pin.check, key) for key, pin in pins.items() if pin.check), key=lambda each: each[0].time
    )
    latest = [(check, catalogue.labels[key]) for check, key in checks[-_LATEST_CHECKS:]]
    answered = [
        check.answer not in labels
        for check, labels in latest
        if check.answer is not None and not check.is_doubtful
    ]
    known = [
        check.answer is None for check, labels in latest if catalogue.junk not in labels and not check.is_new
    ]
    return {"wrong": _share(answered), "rejected": _share(known)}


def _share(outcomes: list[bool]) -> dict[str, Any] | None:
    if not outcomes:
        return None
    low, high = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return {"n_rows": sum(outcomes), "of_rows": len(outcomes), "low": float(low), "high": float(high)}


def _bars(minutes: list[tuple[int, int, int]]) -> dict[str, Any]:
    """Sum the counts for each minute into bars of equal width, from the first row to the last."""
    if not minutes:
        return {"bars": []}
    times, n_rows, n_rejected = np.array(minutes).T
    step = next((step for step in _BAR_MINUTES if np.ptp(times // step) < _MAX_BARS), _BAR_MINUTES[-1])
    first = int(times[0] // step)
    sums = (np.bincount(times // step - first, each).astype(int).tolist() for each in (n_rows, n_rejected))
    bars = [
        {"time": (first + place) * step * 60, "n_rows": rows, "n_rejected": rejected}
        for place, (rows, rejected) in enumerate(zip(*sums, strict=True))
    ]
    return {"bars": bars, "bar_minutes": step}
