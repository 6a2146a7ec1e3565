"""The notes that commands print about a model's threshold, bound, encoding, rejections and alarms."""

from collections import Counter
from typing import Any

from twisard.cli.terminal import count, say

_LEFT_OUT_WITH = {
    "groups": "its whole group",
    "near copies": "its near copies",
    "stretches of time": "its neighbours in time",
}
_EXCESS = 3, 0.15
"""A share of rejections is far above the rate if it exceeds it both by this factor and by this margin."""
_MIN_ROWS = 20
"""The fewest rows for a note on rejections. In fewer, a high share can be due to chance."""
_MAX_BLAMED, _MIN_BLAME = 3, 0.1
"""A note names at most this many columns, each the least familiar in at least this share of rows."""


def describe_scoring(summary: dict[str, Any]) -> list[str]:
    """Describe a default model's threshold, and its bound and suspect rows if it has any."""
    notes = [_describe_threshold(summary)]
    if "max_error_rate" in summary:
        notes.append(_describe_bound(summary))
    if n_suspects := summary.get("suspect_rows"):
        notes.append(
            f"Found {count(n_suspects, 'suspect training row')}. Such rows look like anomalies that resemble "
            "each other, so they are not taken as normal, and rows like them may be called unknown. To find "
            "them, look at the unknown rows from `twisard predict` on the training table. If they are "
            "normal, `twisard learn` more rows of their kind."
        )
    return notes


def _describe_bound(summary: dict[str, Any]) -> str:
    """Say what a bound on wrong answers costs."""
    bound, least = f"{100 * summary['max_error_rate']:g}%", summary["least_confidence"]
    if not least:
        return f"Wrong answers are within the bound of {bound} already, so it costs nothing."
    needs = f"To hold wrong answers to {bound}, a row needs a confidence of {least:.4g} to get a class."
    if (share := summary["expected_doubtful"]) is None:
        return f"{needs} There are too few rows to tell how many will fall short."
    return (
        f"{needs} About {share:.1%} of known rows will fall short. These doubtful rows are answered unknown "
        f"too, on top of the {100 * summary['false_reject_rate']:g}% that may look unfamiliar."
    )


def _describe_threshold(summary: dict[str, Any]) -> str:
    """Say what a default model's threshold was computed from, given the model's summary."""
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
    """Advise refitting if the model has learned far more rows than its encoding was chosen for."""
    if summary.get("encoding_outgrown"):
        chosen_for, rows = summary["encoding_chosen_for_rows"], summary["rows"]
        say(
            f"The model has outgrown its encoding, which was chosen for {chosen_for:,} of its {rows:,} rows. "
            "`twisard refit` chooses it again."
        )


def describe_counts(n_unknown: int, n_doubtful: int, n_rows: int) -> str:
    """Say how many rows got no class, with the doubtful ones apart."""
    return f"{n_unknown:,} of {count(n_rows, 'row')} are of no known class.{describe_doubtful(n_doubtful)}"


def describe_doubtful(n_rows: int) -> str:
    """A sentence to follow the count of unknown rows, or nothing if no row was doubtful."""
    are = "is" if n_rows == 1 else "are"
    return f" Another {n_rows:,} {are} doubtful: familiar, but too close to call." if n_rows else ""


def far_exceeds_rate(rate: float, n_unknown: int, n_rows: int) -> bool:
    """Whether far more rows were rejected than the false rejection rate would explain."""
    return n_rows >= _MIN_ROWS and n_unknown / n_rows > max(_EXCESS[0] * rate, rate + _EXCESS[1])


def note_rejections(rate: float, share: float, blamed: Counter[str] | None) -> None:
    """Say that many rows were rejected, and which columns caused it.

    ``blamed`` counts how often each column is the least familiar one in a sample of the unknown rows. It is
    None if the model can't single out a column.
    """
    counts = blamed or Counter()
    shares = [(name, rows / counts.total()) for name, rows in counts.most_common(_MAX_BLAMED)]
    named = ", ".join(f"{name!r} ({part:.0%} of them)" for name, part in shares if part >= _MIN_BLAME)
    blame = f" Most to blame: {named}." if named else " No one column is to blame." * (blamed is not None)
    say(
        f"{share:.0%} of the rows are unknown, where {100 * rate:g}% of known rows would be: there are new "
        f"classes, or the known ones have changed.{blame}"
    )


def note_alarms(n_alarms: int, fewest: int, share: float, low: float, high: float) -> None:
    """Say how many alarms were raised, and what share of the rows is estimated to be new."""
    say(
        f"Raised {count(n_alarms, 'alarm')}. An estimated {share:.1%} of the rows are new (95% interval "
        f"{low:.1%} to {high:.1%}), and more if some new rows look familiar."
    )
    if not n_alarms and fewest > 1:
        say(f"With this model and this many rows, it takes {fewest:,} strange rows to raise any.")


def note_non_targeted(n_rows: int) -> None:
    """Say that rows labelled unknown, if there were any, did not become a class."""
    if n_rows:
        say(f"Took {count(n_rows, 'row')} labelled 'unknown' as examples of what to reject.")
