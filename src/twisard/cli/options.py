"""The arguments and options that several commands share. Nothing heavy is imported here."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer


def option(metavar: str, help: str) -> Any:
    """An option that takes a value, and is named after its parameter."""
    return typer.Option(metavar=metavar, help=help)


TableArgument = Annotated[
    str,
    typer.Argument(
        metavar="TABLE",
        help="A CSV, TSV, JSON, xlsx, Parquet, ARFF or text file, a folder of parts, texts, photos or "
        "sounds, or - for standard input.",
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

Label = Annotated[str | None, option("COLUMN", "The column of classes, by name or by number from 1.")]
Group = Annotated[
    str | None,
    option(
        "COLUMN",
        "The column that says which person or machine each row came from. Name it if new "
        "rows will come from others.",
    ),
]
Ignore = Annotated[list[str] | None, option("COLUMN", "Leave this column out. Repeatable.")]
Keep = Annotated[
    list[str] | None,
    option("COLUMN", "Use this column although it looks like an ID, a timestamp or free text. Repeatable."),
]
Categorical = Annotated[
    list[str] | None,
    option("COLUMN", "Treat this column's values as categories, even if they are numbers. Repeatable."),
]
Text = Annotated[
    list[str] | None, option("COLUMN", "Learn from the free text in this column, beside the other columns.")
]
Images = Annotated[list[str] | None, option("COLUMN", "This column holds the paths of photos.")]
Signals = Annotated[list[str] | None, option("COLUMN", "This column holds signals, or the paths of sounds.")]
Window = Annotated[
    int | None,
    option(
        "N", "The rows are samples in time order, to be judged N at a time. Sounds are cut in the same way."
    ),
]
ExactLabels = Annotated[
    bool, typer.Option("--exact-labels", help="Labels that differ only by case are different classes.")
]


FalseRejectRate = Annotated[
    float | None,
    option(
        "RATE", "The share of known rows that may be called unknown. It is 0.05 unless the model has its own."
    ),
]
ClassRate = Annotated[
    list[str] | None,
    option(
        "LABEL=RATE",
        "Give a class a false rejection rate of its own. Repeatable. `each` holds every "
        "class to --false-reject-rate.",
    ),
]
MaxErrorRate = Annotated[
    float | None,
    option("RATE", "The share of wrong answers to allow among known rows. Doubtful rows then get no class."),
]
MaxSize = Annotated[
    str | None,
    option("SIZE", "The largest size of the model file and of the exported model, such as 78KiB or 2MB."),
]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Also write a page with plots.")
]
SEED = typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
Seed = Annotated[int, SEED]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", metavar="N", help="The number of threads. -1 uses every core.")
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Share a folder's parts among the workers of this Dask scheduler.")
]
QueueFile = Annotated[
    Path | None, option("FILE", "The file in which unknown rows wait for review. Default: MODEL.review.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


class Reading(NamedTuple):
    """How to read a table. A command that takes this gets an option for each field."""

    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether a row names the columns.", show_default=False),
    ] = None
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None
    delimiter: Annotated[
        str | None,
        option("CHAR", "One character, 'tab', 'space' for any run of spaces, or 'none' for a text a line."),
    ] = None
    decimal: Annotated[str | None, option("CHAR", "The decimal mark: . or ,")] = None
    encoding: Annotated[
        str | None, option("NAME", "The file's text encoding, such as cp1251 or shift_jis.")
    ] = None
    missing: Annotated[
        list[str] | None,
        option(
            "MARK",
            "A mark that means a missing number, such as -999. Repeatable. A model remembers "
            "those given to `fit`.",
        ),
    ] = None
    label_from_files: Annotated[
        bool, typer.Option("--label-from-files", help="Each file holds one class, and is named after it.")
    ] = False
    embedder: Annotated[
        list[str] | None,
        option("NAME", "For text or photos: a model on the Hugging Face hub, or a folder. Also COLUMN=NAME."),
    ] = None

    @property
    def embedder_parameter(self) -> str | dict[str, str] | None:
        """The value of ``--embedder``, in the form that the estimators take."""
        given = self.embedder or []
        # The settings after a "?" have equals signs of their own.
        has_column = ["=" in entry.partition("?")[0] for entry in given]
        if len(given) <= 1 and (not any(has_column) or Path(given[0]).is_dir()):
            return given[0] if given else None
        if not all(has_column):
            raise ValueError("to name several embedders, give each as --embedder COLUMN=NAME")
        return dict(entry.split("=", 1) for entry in given)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command for Typer, replacing its parameter ``reading`` with an option for each field."""
    parameters = dict(inspect.signature(command, eval_str=True).parameters)
    if parameters.pop("reading", None) is None:
        return command

    def run(**values: Any) -> None:
        command(reading=Reading(*map(values.pop, Reading._fields)), **values)

    parameters |= inspect.signature(Reading).parameters
    vars(run)["__signature__"] = inspect.Signature(list(parameters.values()))
    return update_wrapper(run, command, assigned=("__name__", "__doc__"))
