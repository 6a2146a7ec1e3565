"""What commands tell of a model's threshold, and of answers that don't keep to it."""

from collections import Counter
from typing import Any

from twisard.cli.terminal import count, say

_LEFT_OUT_WITH = {
    "groups": "its whole group",
    "near copies": "its near copies",
    "stretches of time": "its neighbours in time",
}
_FAR_MORE = 3, 0.15
"""A share of rejections is far past the rate if it is so many times as high, and so much higher."""
_FEWEST_ROWS = 20
"""In fewer rows, that can be chance."""
_MOST_BLAMED, _LEAST_BLAME = 3, 0.1


def describe_threshold(summary: dict[str, Any]) -> str:
    """What a default model's threshold rests on, from its summary."""
    rests_on, rate = summary["threshold_rests_on"], f"{100 * summary['false_reject_rate']:g}%"
    rows = count(summary["calibration_rows"], "recent row" if summary["recalibrated"] else "row")
    if not summary["recalibrated"] and summary["calibrated_on"] in _LEFT_OUT_WITH:
        rows += f", each left out with {_LEFT_OUT_WITH[summary['calibrated_on']]}"
    return {
        "ranks": f"The threshold for {rate} rests on the scores of {rows}.",
        "fitted tail": f"The threshold for {rate} rests on a tail fitted to the scores of {rows}. "
        "They are too few to show that rate, so it is an estimate.",
        "strangers": "Too few classes have a second row to show how known rows score, so the threshold turns "
        "away most strangers and no rate is promised.",
        "outer bound": f"No threshold for {rate} can be set from {rows}, so only rows far outside those "
        "learned are unknown.",
        "nothing": "There is no threshold, since the model has no classes.",
    }[rests_on]


def note_outgrown(summary: dict[str, Any]) -> None:
    if summary.get("encoding_outgrown"):
        chosen_for, rows = summary["encoding_chosen_for_rows"], summary["rows"]
        say(
            f"The model has outgrown its encoding, which was chosen for {chosen_for:,} of its {rows:,} rows. "
            "`twisard refit` chooses it again."
        )


def is_far_past(rate: float, n_unknown: int, n_rows: int) -> bool:
    return n_rows >= _FEWEST_ROWS and n_unknown / n_rows > max(_FAR_MORE[0] * rate, rate + _FAR_MORE[1])


def note_rejections(rate: float, share: float, blamed: Counter[str] | None) -> None:
    """``blamed`` counts the least familiar column of some unknown rows. It is None if none can be."""
    counts = blamed or Counter()
    shares = [(name, rows / counts.total()) for name, rows in counts.most_common(_MOST_BLAMED)]
    named = ", ".join(f"{name!r} ({part:.0%} of them)" for name, part in shares if part >= _LEAST_BLAME)
    blame = f" Most to blame: {named}." if named else " No one column is to blame." * (blamed is not None)
    say(
        f"{share:.0%} of the rows are unknown, where {100 * rate:g}% of known rows would be: there are new "
        f"classes, or the known ones have changed.{blame}"
    )


def note_alarms(n_alarms: int, fewest: int, share: float, low: float, high: float) -> None:
    say(
        f"Raised {count(n_alarms, 'alarm')}. An estimated {share:.1%} of the rows are new (95% interval "
        f"{low:.1%} to {high:.1%}), and more if some new rows look familiar."
    )
    if not n_alarms and fewest > 1:
        say(f"With this model and this many rows, it takes {fewest:,} strange rows to raise any.")
