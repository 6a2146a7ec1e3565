"""twisard inspect"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from twisard.cli import options
from twisard.cli.terminal import show, show_table

_MOST_SHOWN = 30


def inspect(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """Show a model's classes, columns and settings."""
    from twisard import load

    fitted = load(model)
    summary = {**fitted.summary(), "file_bytes": model.stat().st_size}
    summary |= {
        f"{role}_column": fitted.metadata_[role] for role in ("label", "group") if fitted.metadata_.get(role)
    }
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    tables = {key: value for key, value in summary.items() if _is_table(value)}
    for line in _outline({key: value for key, value in summary.items() if key not in tables}):
        show(line)
    for key, rows in tables.items():
        show()
        show(f"{_title(key)}:")
        show_table(
            [_title(name) for name in rows[0]], [map(_brief, row.values()) for row in rows[:_MOST_SHOWN]]
        )
        if len(rows) > _MOST_SHOWN:
            show(f"and {len(rows) - _MOST_SHOWN:,} more, which --json lists")


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _outline(summary: dict[str, Any]) -> Iterator[str]:
    width = max(map(len, summary)) + 2
    for key, value in summary.items():
        yield f"{_title(key) + ':':{width}}{_brief(value)}"


def _title(key: str) -> str:
    return key.removeprefix("n_").replace("_", " ")


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {_brief(item)}" for key, item in value.items()]
    if isinstance(value, list):
        more = f" and {len(value) - _MOST_SHOWN:,} more" if len(value) > _MOST_SHOWN else ""
        return ", ".join(map(_brief, value[:_MOST_SHOWN])) + more if value else "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
