"""twisard inspect"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from twisard.cli import options
from twisard.cli.arguments import open_model
from twisard.cli.evaluate_models import show_paragraph
from twisard.cli.notes import note_outgrown
from twisard.cli.terminal import say, show, show_table
from twisard.parameters import count

_MAX_SHOWN = 30
_JOBS = {
    "OpenSetClassifier": "It names the class of a row, or answers that the row is unknown.",
    "NoveltyDetector": "It tells whether a row is like those that it has learned.",
    "TWiSARD": "It is the open set recogniser of Cardoso, Gama and França.",
    "WiSARD": "It gives every row a known class, and never answers unknown.",
    "LatentClassifier": "It gives a row a known or a latent class, by Smith's decision function.",
}
_SETTINGS = {
    "false_reject_rate": "false rejection rate",
    "max_error_rate": "bound on wrong answers",
    "max_size": "max size",
    "label_column": "label column",
    "group_column": "group column",
    "file_bytes": "bytes in the model file",
    "training_rows_kept": "training rows kept",
}
"""The entries of a summary that are listed for any model, with their titles."""
_OF_PAPERS = {
    "n_rams": "RAMs for each class",
    "address_bits": "bits in an address",
    "resolution": "cuts in each column",
    "threshold": "threshold rule",
    "thresholds": "thresholds",
    "projection": "projection",
    "decision": "decision function",
    "n_directions": "directions",
    "known_codes": "codes of known classes",
}
"""Those that are listed only for the papers' models, whose users choose them."""
_KINDS = {"image": "photo", "signal": "signal or sound"}


def inspect(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """Tell what a model has learned and how good it is, after checking both of its files.

    With --json, the result also has the model's inner sizes, such as its RAMs and address bits.
    """
    from sklearn.base import is_classifier

    from twisard.estimators.ram_model import RamModel, fitted_state
    from twisard.storage.container import read_model
    from twisard.storage.pair import state_path

    fitted = open_model(model, state=True)
    if isinstance(fitted, RamModel) and (missing := fitted_state(fitted).missing_state):
        with suppress(OSError):  # A state that is absent, or private to another user, is no fault.
            read_model(state_path(model))
        say(
            f"The model can answer but not learn, since it lacks its state: {missing.reason}. To change it, "
            "put its .state file beside it."
        )
    summary = {**fitted.summary(), "file_bytes": model.stat().st_size}
    summary |= {
        f"{role}_column": fitted.metadata_[role] for role in ("label", "group") if fitted.metadata_.get(role)
    }
    note_outgrown(summary)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    has_classes, kind = is_classifier(fitted), summary["model"]
    learned = count(summary["rows"], "row" if fitted.schema_.log is None else "window")
    if has_classes:
        learned = f"{count(len(summary['classes']), 'class', 'classes')} from {learned}"
    article = "an" if kind[0] in "AEIOU" else "a"
    show_paragraph(f"{model} is {article} {kind}. {_JOBS[kind]} It has learned {learned}.")
    for note in [""] * ("notes" in summary) + summary.get("notes", []):
        show(note)
    for header, lines, n_texts in _tables(summary, has_classes):
        show()
        show_table(header, lines[:_MAX_SHOWN], n_texts)
        if len(lines) > _MAX_SHOWN:
            show(f"and {len(lines) - _MAX_SHOWN:,} more, which --json lists")
    titles = _SETTINGS | ({} if "notes" in summary else _OF_PAPERS)
    settings = {f"{title}:": _brief(summary[key]) for key, title in titles.items() if key in summary}
    show()
    for title, value in settings.items():
        show(f"{title:{max(map(len, settings)) + 1}}{value}")


def _tables(summary: dict[str, Any], has_classes: bool) -> Iterator[tuple[list[str], list[list[str]], int]]:
    """The header of each table, its lines, and how many of its columns hold words."""
    if has_classes and summary["classes"]:
        header, lines = ["class", "rows"], [[name, _brief(rows)] for name, rows in summary["classes"].items()]
        if rates := summary.get("class_rates"):
            is_asked = any(rate["asked"] is not None for rate in rates.values())
            header += ["expected to be called unknown", *["asked for"] * is_asked]
            for line in lines:
                asked, expected = rates[line[0]]["asked"], rates[line[0]]["expected"]
                line.append("" if expected is None else f"{expected:.1%}")
                line += ["" if asked is None else f"{100 * asked:g}%"] * is_asked
        yield header, lines, 1
    yield (
        ["column", "read as"],
        [[name, _KINDS.get(kind, kind)] for name, kind in summary["columns"].items()],
        2,
    )
    if summary["left_out"]:
        yield ["column left out", "reason"], list(map(list, summary["left_out"].items())), 2


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {_brief(item)}" for key, item in value.items()]
    if isinstance(value, list):
        more = f" and {len(value) - _MAX_SHOWN:,} more" if len(value) > _MAX_SHOWN else ""
        return ", ".join(map(_brief, value[:_MAX_SHOWN])) + more if value else "none"
    if type(value) is int:
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
