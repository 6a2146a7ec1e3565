"""twisard inspect"""

import json
from contextlib import suppress
from typing import Any

from twisard.cli import options
from twisard.cli.arguments import open_model
from twisard.cli.notes import note_outgrown
from twisard.cli.terminal import say, show, show_table

_MAX_SHOWN = 30
_TABLES: dict[str, tuple[tuple[str, ...], int]] = {
    "classes": (("class", "rows"), 1),
    "columns": (("column", "kind"), 2),
    "embedders": (("column", "embedder"), 2),
    "left_out": (("left out", "reason"), 2),
}
"""For each entry of a summary that is shown as a table: its header, and how many columns hold text."""


def inspect(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """Show a model's classes, columns and settings, after checking both of its files."""
    from sklearn.base import is_classifier

    from twisard.estimators.ram_model import RamModel, fitted_state
    from twisard.storage.container import read_model
    from twisard.storage.pair import state_path

    fitted = open_model(model, state=True)
    if isinstance(fitted, RamModel) and (missing := fitted_state(fitted).missing_state):
        with suppress(OSError):  # A state that is absent, or private to another user, is no fault.
            read_model(state_path(model))
        say(f"The model can answer but not change, since it lacks its state: {missing.reason}.")
    summary = {**fitted.summary(), "file_bytes": model.stat().st_size}
    summary |= {
        f"{role}_column": fitted.metadata_[role] for role in ("label", "group") if fitted.metadata_.get(role)
    }
    note_outgrown(summary)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    if not is_classifier(fitted):
        summary.pop("classes")
    rates, notes = summary.pop("class_rates", None), summary.pop("notes", [])
    tables = {key: summary.pop(key) for key in _TABLES if isinstance(summary.get(key), dict)}
    width = max(map(len, summary)) + 2
    for key, value in summary.items():
        show(f"{_title(key) + ':':{width}}{_brief(value)}")
    for note in [""] * bool(notes) + notes:
        show(note)
    for key, entries in tables.items():
        if entries:
            header, n_texts = _TABLES[key]
            lines: list[tuple[str, ...]] = [(name, _brief(value)) for name, value in entries.items()]
            if key == "classes" and rates:
                header += ("own rate", "expected rate", "from rows")
                lines = [(*line, *_rate_cells(**rates[line[0]])) for line in lines]
            show()
            show_table(header, lines[:_MAX_SHOWN], n_texts)
        if len(entries) > _MAX_SHOWN:
            show(f"and {len(entries) - _MAX_SHOWN:,} more, which --json lists")


def _rate_cells(asked: float | None, expected: float | None, rows: int) -> tuple[str, ...]:
    return (
        "" if asked is None else f"{100 * asked:g}%",
        "" if expected is None else f"{expected:.2%}",
        f"{rows:,}",
    )


def _title(key: str) -> str:
    return key.removeprefix("n_").replace("_", " ").replace("rams", "RAMs")


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {_brief(item)}" for key, item in value.items()]
    if isinstance(value, list):
        more = f" and {len(value) - _MAX_SHOWN:,} more" if len(value) > _MAX_SHOWN else ""
        return ", ".join(map(_brief, value[:_MAX_SHOWN])) + more if value else "none"
    if type(value) is int:
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
