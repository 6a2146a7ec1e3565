"""twisard discover"""

from __future__ import annotations

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from twisard.cli import options
from twisard.cli.arguments import check_table_output, names_a_file, open_rejecting, open_table, open_table_for
from twisard.cli.terminal import Progress, progress, say, shortened, show
from twisard.io.rates import Rates
from twisard.parameters import count

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from twisard.discovery.description import Group
    from twisard.io.frames import Field
    from twisard.io.parts import Chunk
    from twisard.io.tables import Table

_MAX_DESCRIBED = 30
_MAX_CELLS = 6
_MAX_CELL_LENGTH, _MAX_TEXT_LENGTH = 40, 160
_MAX_THUMBNAILS = 16


class _Found(NamedTuple):
    """The groups of a table, and the columns that they were found in."""

    table: Table
    chunk: Chunk
    fields: list[Field]
    frame: pd.DataFrame
    groups: np.ndarray
    described: list[Group]


def discover(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] TABLE",
            help="A model file, if there is one, then a table or a folder, or - for stdin.",
        ),
    ],
    output: options.TableOutput = None,
    false_reject_rate: options.FalseRejectRate = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    images: options.Images = None,
    signals: options.Signals = None,
    window: options.Window = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Group rows into candidate classes: a model's unknown rows, or with no model all the rows.

    Describes each group, and writes the input columns, then group and an empty name. Type a name on any row
    of a group, and give the table to `twisard learn`, or to `twisard fit` for a first model. For photos,
    OUTPUT.png shows each group.
    """
    chosen = {"ignore": ignore, "keep": keep, "categorical": categorical, "text": text, "images": images}
    chosen["signals"] = signals
    columns = {role: names for role, names in chosen.items() if names}
    *model, table = paths
    if len(model) > 1:
        raise typer.BadParameter(f"give TABLE, or MODEL and TABLE, and not {len(paths)} arguments")
    given = columns | ({} if window is None else {"window": [str(window)]})
    if model and given:
        raise ValueError(f"--{next(iter(given))} does not apply with a model, which knows its columns")
    if not model and false_reject_rate is not None:
        raise ValueError("--false-reject-rate needs a model: without one, no row is rejected")
    check_table_output(output, paths)
    with progress("Grouping") as report:
        if model:
            found = _with_model(Path(model[0]), table, Rates(false_reject_rate), jobs, reading, report)
        else:
            found = _without_model(table, columns, window, jobs, reading, report)
    _write_groups(found, output, bool(model))

    groups, described, to_file = found.groups, found.described, names_a_file(output)
    photos = [field.name for field in found.fields if field.kind == "image"]
    if photos and to_file and described:
        _write_sheet(Path(f"{output}.png"), described, groups, found.frame[photos[0]].tolist())
    with redirect_stdout(sys.stdout if to_file else sys.stderr):
        for group in described:
            _show_group(group, found)
    n_groups, n_grouped = int(groups.max()) + 1, int((groups >= 0).sum())
    summary = f"Found {count(n_groups, 'group')}, with {n_grouped:,} of {count(len(groups), 'row')}"
    if n_groups > len(described):
        summary += f"; the largest {len(described)} are shown"
    if not n_groups:
        why = "of known classes" if model else "all of one kind"
        summary = f"Found no group: the rows are {why}, or too few and scattered"
    say(f"{summary}." + f" Wrote {output}." * to_file)
    if n_groups and to_file:
        command = (
            "learn"
            if model
            else shlex.join(["fit", str(output), *_as_options(given, reading), "-o", "MODEL"])
        )
        say(f"Type a name on any row of each group to learn, then run `twisard {command}`.")


def _with_model(
    model: Path, table: str, rates: Rates, jobs: int, reading: options.Reading, report: Progress
) -> _Found:
    from twisard.io.frames import ModelColumns

    fitted = open_rejecting(model, "discover", jobs, rates, state=True)
    opened = open_table_for(fitted, table, reading, report, single_pass=True)
    columns, chunk = ModelColumns(opened, fitted), opened.read()
    X = columns.frame(chunk)
    decision = fitted.decide(X)
    groups = fitted.discover(X, decision=decision)
    described = fitted.describe_groups(X, _largest(groups), decision=decision)
    return _Found(opened, chunk, columns.fields, X, groups, described)


def _without_model(
    table: str,
    chosen: dict[str, Any],
    window: int | None,
    jobs: int,
    reading: options.Reading,
    report: Progress,
) -> _Found:
    from twisard.discovery.unlabelled import Unlabelled, bind
    from twisard.io.frames import Roles, TrainingColumns
    from twisard.signals.choices import Choices

    roles = Roles(**chosen)
    opened = open_table(table, reading, roles.mentioned, report, single_pass=True)
    columns, chunk = TrainingColumns(opened, roles), opened.read()
    fields = columns.infer_fields(chunk)
    X = columns.frame(chunk, fields, is_log=window is not None)
    named = columns.categorical, columns.keep, columns.text, columns.images, columns.signals
    schema, rows = bind(X, Choices(*named, window, reading.embedder_parameter), jobs)
    groups = (unlabelled := Unlabelled(schema, rows)).groups()
    kinds = schema.fields | (schema.log.table.fields if schema.log else {})
    used = [field._replace(kind=kinds[field.name]) for field in fields if field.name in kinds]
    return _Found(opened, chunk, used, X, groups, unlabelled.describe(_largest(groups)))


def _largest(groups: np.ndarray) -> np.ndarray:
    """The groups that are described. The others get -1."""
    import numpy as np

    return np.where(groups < _MAX_DESCRIBED, groups, -1)


def _write_groups(found: _Found, output: Path | None, has_model: bool) -> None:
    import pyarrow as pa

    from twisard.io.frames import with_plain_numbers
    from twisard.io.named_groups import GROUP_COLUMN, NAME_COLUMN
    from twisard.io.writers import add_columns, write_table

    table, groups = found.table, found.groups
    cells = with_plain_numbers(table, found.chunk, found.fields)
    numbers = [field.position for field in found.fields if field.kind == "number"]
    if table.medium and not has_model:  # `fit` would learn from the subfolders' names, and not the photos.
        cells = cells.select([0])
    added = {
        GROUP_COLUMN: pa.array(groups, mask=groups < 0),
        NAME_COLUMN: pa.nulls(len(groups), pa.large_string()),
    }
    write_table(output, [add_columns(cells, added)], numbers)


def _as_options(columns: dict[str, list[str]], reading: options.Reading) -> list[str]:
    """The options that make `fit` use the same columns and embedder."""
    given = columns | {"embedder": reading.embedder or []}
    return [word for option, values in given.items() for value in values for word in (f"--{option}", value)]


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


def _show_group(group: Group, found: _Found) -> None:
    """Print a group's description and its typical rows.

    Only a few cells of a row fit. The columns that set the group apart are chosen first, and then those that
    are not used, such as IDs.
    """
    chunk, names = found.chunk, found.table.names
    positions = {field.name: field.position for field in found.fields}
    unused = sorted({*range(len(names))} - {*positions.values()})
    telling = [positions[each.column] for each in group.contrasts if each.column in positions]
    shown = sorted(list(dict.fromkeys([*telling, *unused, *positions.values()]))[:_MAX_CELLS])
    long = {field.position for field in found.fields if field.kind in ("text", "image")}
    for line in group.lines():
        show(line)
    show("  typical rows:")
    for row in group.typical_rows:
        cells = (
            f"{names[position]} {_cell(chunk.cells[position][row].as_py(), position in long)}"
            for position in shown
        )
        show(f"    {chunk.where(row)}" + f": {', '.join(cells)}" * (not found.table.medium))
    show()


def _cell(value: Any, is_long: bool) -> str:
    text = "(empty)" if value is None or value == "" else str(value)
    return shortened(text, _MAX_TEXT_LENGTH if is_long else _MAX_CELL_LENGTH)
