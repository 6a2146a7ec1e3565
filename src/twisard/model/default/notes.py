"""The sentences that describe a default model, for ``summary()`` and for the commands."""

from itertools import compress
from typing import Any

from twisard.parameters import count, option_name
from twisard.table.columns import describe_moving
from twisard.table.names import list_names
from twisard.table.schema import Schema
from twisard.table.sparse import SparseSchema

_LEFT_OUT_WITH = {
    "groups": "its whole group",
    "near copies": "its near copies",
    "stretches of time": "its neighbours in time",
}


def describe_columns(schema: Schema, with_moving: bool = True) -> list[str]:
    """Say how columns are read, where that is not as plain numbers."""
    notes = []
    if schema.categorical.any():
        notes.append(f"Read as categories: {list_names(list(compress(schema.sources, schema.categorical)))}.")
    if isinstance(schema, SparseSchema):
        notes.append(f"Read each sparse row as a vector of {schema.column_map.width:,} numbers.")
    for name, vectorizer in schema.vectorizers.items():
        notes.append(f"Embedded the {schema.fields[name]} column {name!r} with {vectorizer}.")
    return notes + [describe_moving(list(schema.usable))] * bool(with_moving and schema.usable)


def describe_scoring(summary: dict[str, Any]) -> list[str]:
    """Describe a default model's threshold and quality, and whatever else there is to say of its rows."""
    notes = [_describe_threshold(summary), *_describe_quality(summary)]
    if n_unfair := summary.get("rows_learned_as_rejected"):
        notes.append(
            f"The threshold does not rest on {count(n_unfair, 'row')} that the model had rejected before it "
            "learned them, since those are no fair sample."
        )
    if "max_error_rate" in summary:
        notes.append(_describe_bound(summary))
    if n_suspects := summary.get("suspect_rows"):
        notes.append(
            f"Found {count(n_suspects, 'suspect training row')}. Such rows look like anomalies that resemble "
            "each other, so they are not taken as normal, and rows like them may be called unknown. To find "
            f"them, look at the unknown rows from {option_name('predict', '`twisard predict`')} on the "
            "training table. If they are normal, learn more rows of their kind."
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


def _describe_quality(summary: dict[str, Any]) -> list[str]:
    """Say how often the model is right, and what it rejects of known and of unknown rows."""
    notes, catch = [], summary.get("expected_catch")
    if (accuracy := summary.get("held_out_accuracy")) is not None:
        notes.append(
            f"The nearest class is right for {accuracy:.1%} of held-out rows. Always naming the largest "
            f"class would get {summary['largest_class_share']:.1%}."
        )
    if (rejected := summary.get("expected_false_rejections")) is not None:
        notes.append(f"Expect about {rejected:.1%} of known rows to be called unknown.")
    if catch is not None:
        of_what = (
            "random rows within the columns' ranges"
            if accuracy is None
            else "a new class that differs from the known ones as they do from each other"
        )
        notes.append(f"It would catch roughly {catch:.0%} of {of_what}.")
    return notes
