"""Turning a command's arguments into the tables, models, output files, class rates and cluster they name."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from twisard.cli.options import Reading
from twisard.cli.terminal import Progress, say
from twisard.io.rates import OWN_RATES, Rates

if TYPE_CHECKING:
    from twisard.estimators.base import Model
    from twisard.estimators.default import DefaultModel
    from twisard.estimators.ram_model import RamModel
    from twisard.estimators.rejecting import RejectingModel
    from twisard.io.tables import Table
    from twisard.model.fitted import FittedModel
    from twisard.storage.files import Outline, SavedModel

    WithState = bool | Callable[[Outline], bool]
    """Whether to read the state file too, where it is at hand, or how to tell that from the model file."""


def open_table(
    path: str,
    reading: Reading,
    expected: Collection[str],
    on_progress: Progress | None = None,
    single_pass: bool = False,
    text_column: str | None = None,
    kind: type[Table] | None = None,
) -> Table:
    """Open a table with the reading options, and tell the user what was skipped or chosen."""
    from twisard.io.parts import LINE_END, ReadOptions
    from twisard.io.tables import Table

    named: dict[str | None, str] = {"tab": "\t", "\\t": "\t", "space": " ", "none": LINE_END}
    settings: dict[str, Any] = reading._asdict() | {"missing": reading.missing or ()}
    settings["delimiter"] = named.get(reading.delimiter, reading.delimiter)
    del settings["embedder"]
    options = ReadOptions(**settings)
    table = (kind or Table)(
        path, options, expected=expected, single_pass=single_pass, text_column=text_column
    )
    said: list[str] = []

    def report(n_rows: int, done: float | None) -> None:
        for note in table.notes[len(said) :]:
            said.append(note)
            say(note)
        if on_progress is not None and n_rows:
            on_progress(n_rows, done)

    table.on_progress = report
    report(0, None)
    return table


def open_table_for(
    model: Model | FittedModel,
    path: str,
    reading: Reading,
    on_progress: Progress,
    single_pass: bool = False,
    kind: type[Table] | None = None,
) -> Table:
    """`open_table` for a fitted model, whose column names help to find the header and the sheet."""
    from twisard.io.frames import ModelColumns

    if reading.embedder:
        from twisard.estimators.base import use_embedder

        use_embedder(cast("Model", model), reading.embedder_parameter)
    reading = reading._replace(missing=[*(reading.missing or ()), *ModelColumns.missing(model)])
    expected, text_column = ModelColumns.expected(model), ModelColumns.text_column(model)
    return open_table(path, reading, expected, on_progress, single_pass, text_column, kind)


def open_model(
    path: Path, jobs: int = -1, rates: Rates = OWN_RATES, state: WithState = False, queue: Path | None = None
) -> Model:
    """Load a model, and set the command's threads and rates on it.

    ``state`` says whether to read the state file too. If it is a function, that decides from the model file's
    outline.
    """
    from twisard.storage import files

    saved = files.read(path, state(files.outline(path)) if callable(state) else state, queue)
    return as_estimator(saved, path, jobs, rates)


def as_estimator(saved: SavedModel, path: Path, jobs: int, rates: Rates = OWN_RATES) -> Model:
    """Build the estimator from a model file that has been read already."""
    from twisard.estimators.loading import restore

    model = restore(saved, path)
    model.n_jobs = jobs
    rates.set_on(model, path)
    return model


def open_changeable(
    path: Path, job: str, jobs: int, rates: Rates = OWN_RATES, state: WithState = True
) -> RamModel:
    """Load a model that counts rows in RAMs, by default with its state. Errors name the ``job``."""
    from twisard.estimators.ram_model import RamModel, require_state

    if not isinstance(model := open_model(path, jobs, rates, state), RamModel):
        raise _wrong_kind(path, model, job)
    if state is True:
        require_state(model, job)
    return model


def open_rejecting(
    path: Path,
    job: str,
    jobs: int,
    rates: Rates = OWN_RATES,
    state: WithState = False,
    queue: Path | None = None,
) -> RejectingModel:
    """Load a model that rejects rows by how well they match. Errors name the ``job``."""
    from twisard.estimators.rejecting import RejectingModel

    if not isinstance(model := open_model(path, jobs, rates, state, queue), RejectingModel):
        raise _wrong_kind(path, model, job)
    return model


def open_default(
    path: Path, job: str, jobs: int, state: WithState = False, rates: Rates = OWN_RATES
) -> DefaultModel:
    """Load an OpenSetClassifier or a NoveltyDetector, which have p-values. Errors name the ``job``."""
    from twisard.estimators.default import DefaultModel

    if not isinstance(model := open_model(path, jobs, rates, state), DefaultModel):
        raise _wrong_kind(path, model, job)
    return model


def _wrong_kind(path: Path, model: Model, job: str) -> ValueError:
    return ValueError(f"{path} holds a {type(model).__name__}, which cannot {job}")


def is_bounded(model: Outline) -> bool:
    """Whether the model has a `max_size`, in which case some of its parts may be only in the state file."""
    return model.has_max_size


def lacks_summaries(model: Outline) -> bool:
    """Whether the model file has no class summaries, which must then be computed from the state."""
    return not model.has_summaries


def explains_from_state(model: Outline) -> bool:
    """Whether explaining needs the state, for examples of text and photos or to compute the summaries."""
    return model.has_media or not model.has_summaries


def check_report_output(report: Path | None, inputs: Iterable[str | Path]) -> None:
    """Refuse, before the work, a report that cannot be written or would replace an input."""
    from twisard.storage.atomic import check_output

    if report is not None:
        check_output(report, with_standard_input(inputs))
        if report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"the report is a web page, so give it a name such as report.html, not {report}")
        import twisard.report  # noqa: F401  # It says so if its extra is missing.


def names_a_file(output: Path | None) -> bool:
    """Whether an output goes to a file, and not to standard output."""
    return output is not None and str(output) != "-"


def check_table_output(output: Path | None, inputs: Iterable[str | Path]) -> None:
    """Refuse, before the work, a table that cannot be written or would replace an input or a model."""
    from twisard.io.writers import output_format
    from twisard.storage.atomic import check_output
    from twisard.storage.container import is_model_file

    if output is None or not names_a_file(output):
        if sys.stdout is sys.__stdout__ and Path("/dev/stdout").is_file():
            check_output("/dev/stdout", with_standard_input(inputs))  # Appending to an input never ends.
    else:
        output_format(output)
        check_output(output, with_standard_input(inputs))
        if is_model_file(output):
            raise ValueError(f"{output} is a model file, which a table would replace; choose another name")


def check_model_output(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse, before the work, a model that cannot be written or would replace a table."""
    from twisard.storage.atomic import check_output
    from twisard.storage.pair import check_state_path

    check_output(output, with_standard_input(inputs))
    check_state_path(output)
    if str(output) == "-" or output.suffix.lower() in (".csv", ".tsv", ".gz", ".xlsx", ".parquet"):
        raise ValueError(f"the output is a model file, so give it a name such as model.twisard, not {output}")


def updating(model: Path, output: Path) -> AbstractContextManager[None]:
    """Guard a change to a model against another process's, as :func:`twisard.storage.pair.updating` does."""
    from twisard.storage import pair

    return pair.updating(model, output)


def save_model(model: Model, output: Path, drop_taught: bool = False) -> str:
    """Save the model, and return a sentence that names the files that were written."""
    from twisard.storage.pair import find_state

    model.save(output, drop_taught=drop_taught)
    if not output.is_file() or (state := find_state(output)) is None:
        return f"Wrote {output}."
    return f"Wrote {output}, the model to ship, and {state}, which is private and is needed to change it."


def with_standard_input(inputs: Iterable[str | Path]) -> list[str | Path]:
    """Replace "-" with /dev/stdin, which may be redirected from the very file that is to be written."""
    return ["/dev/stdin" if str(path) == "-" and sys.stdin is sys.__stdin__ else path for path in inputs]


def parse_class_rates(entries: list[str] | None, classes: Sequence[Any] | None = None) -> Any:
    """Turn ``--class-rate`` entries into the parameter ``class_rates``.

    Without ``classes``, only the form is checked, and the labels stay text.
    """
    if not entries:
        return None
    from twisard.io.labels import find_class
    from twisard.model.calibration.class_rates import EACH, check_class_rates

    if entries == [EACH]:
        return EACH
    rates: dict[Any, float] = {}
    for entry in entries:
        text, _, number = entry.rpartition("=")
        try:
            rate = float(number if text else "")
        except ValueError:
            raise ValueError(
                f"--class-rate takes LABEL=RATE, such as normal=0.01, or `each` alone, got {entry!r}"
            ) from None
        label = text if classes is None else find_class(text, classes)
        if rates.setdefault(label, rate) != rate:
            raise ValueError(f"--class-rate gives {label!r} two rates")
    check_class_rates(rates)
    return rates


def set_class_rates(model: Model, entries: list[str] | None) -> None:
    """Replace a fitted model's class rates, if any are given, and warn of those that can't be met."""
    from twisard import OpenSetClassifier

    if entries:
        if not isinstance(model, OpenSetClassifier):
            raise ValueError(f"--class-rate does not apply to a {type(model).__name__}")
        model.class_rates = parse_class_rates(entries, model.classes_.tolist())
        model.class_rates_  # noqa: B018 (working them out gives the warnings)


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """Connect to a Dask scheduler, and turn the cluster's failures into ValueErrors."""
    try:
        import twisard.distributed  # noqa: F401
    except ImportError as error:
        raise ValueError(f"--scheduler: {error}") from None
    from dask.distributed import Client, KilledWorker

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {scheduler!r} ({error})") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # That is the model, which is sent once.
        if not client.nthreads():
            say(f"Waiting for a worker to join {scheduler}.")
        try:
            yield client
        except KilledWorker:
            raise ValueError("one task killed several workers in turn; they may need more memory") from None
        except CancelledError as error:
            raise ValueError(f"the scheduler at {scheduler} gave up the work ({error})") from None
