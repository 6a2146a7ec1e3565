"""What every reproduction's command shares: its options, and writing its tables and figures."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.datasets import DatasetUnavailableError

MOST_ROWS_SHOWN = 40


class InputError(ValueError):
    """The experiment can't run on what it was given."""


@dataclass(frozen=True)
class Results:
    """Tables and figures, each under the name of its file."""

    tables: dict[str, pd.DataFrame]
    figures: dict[str, Figure]


def make_parser(
    name: str, description: str, *, repeats: int = 1, repeat: str = ""
) -> argparse.ArgumentParser:
    """The options of the experiment ``name``, whose full protocol is ``repeats`` times one ``repeat``."""
    parser = argparse.ArgumentParser(f"python -m reproductions.{name}", description=description)
    parser.set_defaults(name=name, full_repeats=repeats, repeats=None)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of data sets (docs/data.md)")
    parser.add_argument("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    parser.add_argument("--quick", action="store_true", help="a small part of the protocol, in seconds")
    if repeat:
        parser.add_argument("--repeats", type=int, metavar="N", help=f"{repeat} (default: {repeats})")
    return parser


def execute(
    parser: argparse.ArgumentParser,
    run: Callable[[argparse.Namespace], Results],
    arguments: Sequence[str] | None,
) -> Results:
    """Parse the arguments, run the experiment, print its tables and write everything to its folder."""
    options = parser.parse_args(arguments)
    if options.repeats is None:
        options.repeats = 1 if options.quick else options.full_repeats
    if options.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {options.repeats}")
    # A quick run has a folder of its own, so that it never replaces hours of work.
    options.folder = options.out / (f"{options.name}-quick" if options.quick else options.name)
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        results = run(options)
    except (DatasetUnavailableError, InputError, OSError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    for name, table in results.tables.items():
        table.to_csv(options.folder / f"{name}.csv")
    for name, figure in results.figures.items():
        figure.savefig(options.folder / f"{name}.png", dpi=40 if options.quick else 110)
    for name, table in results.tables.items():
        shown = (
            table.round(3).to_string() if len(table) <= MOST_ROWS_SHOWN else f"{len(table)} rows, not shown"
        )
        print(f"{name}.csv\n{shown}\n")
    print(f"Written to {options.folder}")
    return results
