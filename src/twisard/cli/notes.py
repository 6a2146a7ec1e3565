"""The notes that commands print about a model's threshold, bound, encoding, rejections and alarms."""

from collections import Counter
from typing import Any

from twisard.cli.terminal import say
from twisard.parameters import count

_EXCESS = 3, 0.15
"""A share of rejections is far above the rate if it exceeds it both by this factor and by this margin."""
_MIN_ROWS = 20
"""The fewest rows for a note on rejections. In fewer, a high share can be due to chance."""
_MAX_BLAMED, _MIN_BLAME = 3, 0.1
"""A note names at most this many columns, each the least familiar in at least this share of rows."""


def note_outgrown(summary: dict[str, Any]) -> None:
    """Advise refitting if the model has learned far more rows than its encoding was chosen for."""
    if summary.get("encoding_outgrown"):
        chosen_for, rows = summary["encoding_chosen_for_rows"], summary["rows"]
        say(
            f"The model has outgrown its encoding, which was chosen for {chosen_for:,} of its {rows:,} rows. "
            "The encoding is how it scales and compares the columns, and a new one may be more accurate. Run "
            "`twisard refit` to choose it again."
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
        f"classes, or the known ones have changed.{blame} `twisard explain` says what is unusual "
        "about them, and `twisard discover` groups them."
    )


def note_alarms(n_alarms: int, fewest: int, share: float, low: float, high: float) -> None:
    """Say how many alarms were raised, and what share of the rows is estimated to be new."""
    say(
        f"Raised {count(n_alarms, 'alarm')}. An estimated {share:.1%} of the rows are new (95% interval "
        f"{low:.1%} to {high:.1%}), and more if some new rows look familiar."
    )
    if not n_alarms and fewest > 1:
        say(
            f"A batch of this size needs at least {fewest:,} very unfamiliar rows before any can be told "
            "from chance. Use smaller batches, a higher rate, or a model with more training rows."
        )


def note_non_targeted(n_rows: int) -> None:
    """Say that rows labelled unknown, if there were any, did not become a class."""
    if n_rows:
        say(f"Took {count(n_rows, 'row')} labelled 'unknown' as examples of what to reject.")


def class_names(model: Any) -> list[Any]:
    """A classifier's classes. A novelty detector has none."""
    from sklearn.base import is_classifier

    return model.classes_.tolist() if is_classifier(model) else []


def describe_class_changes(before: list[Any], model: Any) -> str:
    """Sentences on the classes that are new and those that are gone, each after a space."""
    from twisard.table.names import list_names

    after = class_names(model)
    changes = {"New": sorted({*after} - {*before}), "Removed": sorted({*before} - {*after})}
    return "".join(
        f" {word} class{'es' * (len(names) > 1)}: {list_names(names)}."
        for word, names in changes.items()
        if names
    )
