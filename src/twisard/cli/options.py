"""The arguments and options that several commands share. Nothing heavy is imported here."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

TableArgument = Annotated[
    str,
    typer.Argument(
        metavar="TABLE", help="A CSV, TSV, xlsx or Parquet file, a folder of parts, or - for standard input."
    ),
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="A .csv, .tsv, .gz, .xlsx or .parquet file. Default: CSV on standard output."
    ),
]
UpdatedModel = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="MODEL", help="The model file to write. It may be MODEL itself."),
]

Label = Annotated[
    str | None,
    typer.Option("--label", metavar="COLUMN", help="The column of classes, by name or by number from 1."),
]
Group = Annotated[
    str | None,
    typer.Option(
        "--group",
        metavar="COLUMN",
        help="Who or what each row came from, if new rows will come from new ones.",
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="Do not learn from it. Repeatable."),
]
Keep = Annotated[
    list[str] | None,
    typer.Option(
        "--keep",
        metavar="COLUMN",
        help="Use it although it looks like an ID, a timestamp or free text. Repeatable.",
    ),
]
Categorical = Annotated[
    list[str] | None,
    typer.Option("--categorical", metavar="COLUMN", help="Its values are categories. Repeatable."),
]
ExactLabels = Annotated[
    bool,
    typer.Option("--exact-labels", help="Labels that differ only by case are different classes."),
]

Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether a row names the columns.", show_default=False),
]
Sheet = Annotated[
    str | None,
    typer.Option("--sheet", metavar="NAME", help="The sheet of a workbook."),
]
Delimiter = Annotated[
    str | None,
    typer.Option("--delimiter", metavar="CHAR", help="One character, or 'tab'."),
]
Decimal = Annotated[
    str | None,
    typer.Option("--decimal", metavar="CHAR", help="The decimal mark: . or ,"),
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="Such as cp1251 or shift_jis."),
]

FalseRejectRate = Annotated[
    float | None,
    typer.Option(
        "--false-reject-rate",
        metavar="RATE",
        help="The share of known rows that may be called unknown: 0.05 unless the model has its own.",
    ),
]
SEED = typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
Seed = Annotated[int, SEED]
Jobs = Annotated[int, typer.Option("--jobs", "-j", metavar="N", help="Threads; -1 uses every core.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Share a folder's parts among the workers of this Dask scheduler.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
