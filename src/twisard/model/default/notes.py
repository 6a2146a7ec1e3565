"""The sentences that describe a default model, for ``summary()`` and for the commands."""

from itertools import compress
from typing import Any, cast

from twisard.parameters import count, option_name
from twisard.signals.log import Log
from twisard.signals.log_columns import NOT_NUMBERS
from twisard.table.columns import describe_left_out, describe_moving
from twisard.table.media import SIGNAL, TEXT
from twisard.table.names import list_names
from twisard.table.schema import UNNAMED, Schema
from twisard.table.sparse import SparseSchema

_LEFT_OUT_WITH = {
    "groups": "its whole group",
    "near copies": "its near copies",
    "stretches of time": "its neighbours in time",
}
"""What a row is held out with, for each basis of calibration on which that is more than itself."""


def describe_columns(schema: Schema, with_moving: bool = True) -> list[str]:
    """Say how columns are read, where that is not as plain numbers."""
    notes = []
    if schema.categorical.any():
        notes.append(f"Read as categories: {list_names(list(compress(schema.sources, schema.categorical)))}.")
    if isinstance(schema, SparseSchema):
        notes.append(f"Read each sparse row as a vector of {schema.column_map.width:,} numbers.")
    for name, vectorizer in schema.vectorizers.items():
        if schema.log is not None:
            notes += _describe_log(cast(Log, schema.log))
        if schema.fields[name] == SIGNAL:
            notes.append(f"Described each {'window' if schema.log else 'signal'} by {vectorizer}.")
        else:
            items = "texts" if schema.fields[name] == TEXT else "photos"
            where = f" in the column {name!r}" * (name != UNNAMED)
            notes.append(f"Turned the {items}{where} into vectors with {vectorizer}.")
    return notes + [describe_moving(list(schema.usable))] * bool(with_moving and schema.usable)


def _describe_log(log: Log) -> list[str]:
    if log.across:
        return [f"Read each row as a window of {log.window:,} samples."]
    if log.table.names is None and not log.table.left_out:
        return []
    notes = [f"The channels of the log are {list_names(log.channels)}."]
    if unused := {name: reason for name, reason in log.table.left_out.items() if reason != NOT_NUMBERS}:
        notes.append(
            f"These columns are not channels: {describe_left_out(unused)}. If a numeric one is a "
            "measurement, "
            f"pass {option_name('keep=[...]', '--keep COLUMN')}."
        )
    return notes


def describe_scoring(summary: dict[str, Any]) -> list[str]:
    """Describe a default model's threshold and quality, and whatever else there is to say of its rows."""
    notes = [_describe_threshold(summary), *_describe_quality(summary)]
    if n_behind := summary["rows_since_refresh"]:
        notes.append(
            f"The threshold and these figures date from before the last {count(n_behind, 'row')} that the "
            "model learned or forgot. They are refreshed when it is saved with its state."
        )
    if n_unfair := summary.get("rows_learned_as_rejected"):
        notes.append(
            f"The threshold was set without {count(n_unfair, 'row')} that the model had called unknown "
            "before it learned them. Such rows are unusual, and would make it accept too much."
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
        rows += f", each held out with {_LEFT_OUT_WITH[summary['calibrated_on']]}"
    aim = f"The threshold is set to call about {rate} of known rows unknown."
    return {
        "ranks": f"{aim} It comes from the scores of {rows}.",
        "fitted tail": f"{aim} It is only an estimate, from a curve fitted to the scores of {rows}, which "
        "are too few to show that rate. More rows would make it surer.",
        "strangers": "Most classes have only one row, so nothing shows how much a class varies. The "
        "threshold is set to reject most rows of other classes, and it may reject many known ones too. Give "
        "each class several rows to get the rate that you asked for.",
        "outer bound": f"No threshold for {rate} can be set from {rows}, so only rows far outside those "
        "learned will be called unknown. Learn more rows to catch the others.",
        "nothing": "There is no threshold, since the model has no classes.",
    }[rests_on]


def _describe_quality(summary: dict[str, Any]) -> list[str]:
    """Say how often the model is right, and what it rejects of known and of unknown rows."""
    notes, catch = [], summary.get("expected_catch")
    if (accuracy := summary.get("held_out_accuracy")) is not None:
        notes.append(
            f"The best class is right for {accuracy:.1%} of held-out rows, which are scored as if new. "
            f"Always naming the largest class would get {summary['largest_class_share']:.1%}."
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
