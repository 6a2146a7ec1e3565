"""twisard discover"""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisard.cli import options
from twisard.cli.arguments import check_table_output, names_a_file, open_rejecting, open_table_for
from twisard.cli.terminal import progress, say, show
from twisard.io.rates import Rates
from twisard.parameters import count

if TYPE_CHECKING:
    import numpy as np

    from twisard.discovery.description import Group
    from twisard.io.frames import ModelColumns
    from twisard.io.parts import Chunk

_MAX_DESCRIBED = 30
_MAX_CELLS = 6
_MAX_CELL_LENGTH, _MAX_TEXT_LENGTH = 40, 160
_MAX_THUMBNAILS = 16


def discover(
    model: options.ModelArgument,
    table: options.TableArgument,
    output: options.TableOutput = None,
    false_reject_rate: options.FalseRejectRate = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Group the unknown rows into candidate classes.

    Describes each group, and writes the input columns, then group and an empty name. Type a name on any row
    of a group, and give the table to `twisard learn`. For photos, OUTPUT.png shows each group.
    """
    check_table_output(output, [model, table])
    with progress("Grouping") as report:
        import numpy as np
        import pyarrow as pa

        from twisard.io.frames import ModelColumns
        from twisard.io.named_groups import GROUP_COLUMN, NAME_COLUMN
        from twisard.io.writers import add_columns, write_table

        fitted = open_rejecting(model, "discover", jobs, Rates(false_reject_rate), state=True)
        opened = open_table_for(fitted, table, reading, report, single_pass=True)
        columns, chunk = ModelColumns(opened, fitted), opened.read()
        X = columns.frame(chunk)
        decision = fitted.decide(X)
        groups = fitted.discover(X, decision=decision)
        described = fitted.describe_groups(
            X, np.where(groups < _MAX_DESCRIBED, groups, -1), decision=decision
        )
    added = {
        GROUP_COLUMN: pa.array(groups, mask=groups < 0),
        NAME_COLUMN: pa.nulls(len(groups), pa.large_string()),
    }
    write_table(output, [add_columns(columns.passed_through(chunk), added)], columns.number_positions)

    to_file = names_a_file(output)
    photos = [name for name, kind in fitted.schema_.fields.items() if kind == "image"]
    if photos and to_file and described:
        _write_sheet(Path(f"{output}.png"), described, groups, X[photos[0]].tolist())
    with redirect_stdout(sys.stdout if to_file else sys.stderr):
        for group in described:
            _show_group(group, columns, chunk)
    n_groups, n_grouped = int(groups.max()) + 1, int(np.count_nonzero(groups >= 0))
    found = f"Found {count(n_groups, 'group')}, with {n_grouped:,} of {count(len(groups), 'row')}"
    if n_groups > len(described):
        found += f"; the largest {len(described)} are shown"
    if not n_groups:
        found = "Found no group: the rows are of known classes, or too few and scattered"
    say(f"{found}." + f" Wrote {output}." * to_file)
    if n_groups and to_file:
        say("Type a name on any row of each group to learn, then run `twisard learn`.")


def _write_sheet(path: Path, described: list[Group], groups: np.ndarray, photos: list[Any]) -> None:
    """Write a contact sheet with some photos of each group, the typical ones first."""
    from twisard.report.contact_sheet import contact_sheet
    from twisard.storage.atomic import atomic_write

    def shown(group: Group) -> list[Any]:
        rows = dict.fromkeys([*group.typical_rows, *(groups == group.number).nonzero()[0].tolist()])
        return [photos[row] for row in list(rows)[:_MAX_THUMBNAILS]]

    with atomic_write(path) as stream:
        contact_sheet([(group.lines()[0], shown(group)) for group in described], stream)
    say(f"Wrote {path}, with photos of each group.")


def _show_group(group: Group, columns: ModelColumns, chunk: Chunk) -> None:
    """Print a group's description and its typical rows.

    Only a few cells of a row fit. The columns that set the group apart are chosen first, and then those that
    the model doesn't use, such as IDs.
    """
    positions, names = {field.name: field.position for field in columns.fields}, columns.table.names
    unused = sorted({*range(len(names))} - {*positions.values()})
    telling = [positions[contrast.column] for contrast in group.contrasts]
    shown = sorted(list(dict.fromkeys([*telling, *unused, *positions.values()]))[:_MAX_CELLS])
    long = {field.position for field in columns.fields if field.kind in ("text", "image")}
    for line in group.lines():
        show(line)
    show("  typical rows:")
    for row in group.typical_rows:
        cells = (
            f"{names[position]} {_cell(chunk.cells[position][row].as_py(), position in long)}"
            for position in shown
        )
        show(f"    {chunk.where(row)}" + f": {', '.join(cells)}" * (not columns.table.is_photos))
    show()


def _cell(value: Any, is_long: bool) -> str:
    text = "(empty)" if value is None or value == "" else str(value)
    longest = _MAX_TEXT_LENGTH if is_long else _MAX_CELL_LENGTH
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
