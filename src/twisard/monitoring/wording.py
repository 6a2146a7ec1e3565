"""A monitor's findings in words, for the terminal and the report."""

from twisard.monitoring.diagnosis import MOVED, NEW_CLASS, UNCLEAR
from twisard.monitoring.monitor import Monitor

_MOST_COLUMNS = 5
_CAUSES = {
    NEW_CLASS: "It looks like a new class: the other rows are as familiar as ever. `twisard discover` groups "
    "the unknown rows.",
    MOVED: "It looks as if the known classes have moved, or their mix has, and there may be new ones too. "
    "`twisard recalibrate` restores the rate.",
    UNCLEAR: "Too few rows since then look familiar to tell a new class from known classes moving.",
}
_CAVEATS = {
    "groups": "The model was fitted with groups. A long run of rows from one group can raise the alarm.",
    "near copies": "The training rows had near copies. Copies in the stream make a false alarm likelier.",
    "stretches of time": "The training rows were a series, so each row counts for less, and the chance of a "
    "false alarm is only an estimate.",
}


def findings(monitor: Monitor) -> list[str]:
    """The verdict, and what goes with it."""
    found, chance = monitor.summary(), f"{100 * monitor.false_alarm_chance:g}%"
    seen = f"{found['unknown_rows']:,} of {found['rows']:,} rows are unknown."
    if found["drifted"]:
        began, alarm = found["began_row"], found["alarm_row"]
        sentences = [f"Drift began at about row {began:,}, and raised the alarm at row {alarm:,}. {seen}"]
        shares = list(found["columns"].items())[:_MOST_COLUMNS]
        named = ", ".join(f"{name!r} ({share:.0%})" for name, share in shares)
        if named:
            sentences.append(f"Most often unusual in the unfamiliar rows: {named}.")
        elif monitor.model.can_explain:
            sentences.append("No one column stands out.")
        else:
            sentences.append("A model this small needs its state file to tell which columns moved.")
        sentences.append(_CAUSES[found["cause"]])
    else:
        sentences = [f"No drift was found. {seen}"]
    sentences.append(f"With no drift, the chance of ever raising the alarm is at most about {chance}.")
    basis = monitor.model.describe_scoring()["calibrated_on"]
    return sentences + ([_CAVEATS[basis]] if basis in _CAVEATS else [])
