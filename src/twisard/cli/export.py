"""twisard export and warm-up"""

from pathlib import Path
from typing import Annotated

import typer

from twisard.cli import options
from twisard.cli.arguments import open_default, set_class_rates
from twisard.cli.terminal import progress, say
from twisard.io.rates import Rates
from twisard.parameters import count

_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".c", ".cpp")


def export(
    model: options.ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.h", help="The header to write.")],
    name: Annotated[str, options.option("PREFIX", "What every name in the header begins with.")] = "twisard",
    false_reject_rate: options.FalseRejectRate = None,
    class_rate: options.ClassRate = None,
    max_error_rate: options.MaxErrorRate = None,
    rows_per_false_event: Annotated[
        float, options.option("ROWS", "Allow the header one false event in so many known rows.")
    ] = 10_000,
) -> None:
    """Write a model as one C header, which needs no Python."""
    with progress("Exporting"):
        from twisard.storage.atomic import check_output

        check_output(output, [model])
        if output.suffix.lower() not in _HEADER_SUFFIXES:
            raise ValueError(f"the output is a C header, so give it a name such as model.h, not {output}")
        fitted = open_default(model, "be exported", 1, rates=Rates(false_reject_rate, max_error_rate))
        set_class_rates(fitted, class_rate)
        n_bytes = fitted.export(output, name=name, rows_per_false_event=rows_per_false_event)
    schema = fitted.schema_
    for (column, vectorizer), width in zip(schema.vectorizers.items(), schema.widths, strict=True):
        if schema.fields[column] != "signal":
            say(f"The caller supplies {column!r} as a vector of {width:,} numbers, from {vectorizer}.")
    if "signal" in schema.kinds:
        function = f"{name}_recognize_signal" if len(schema.columns) == 1 else f"{name}_describe"
        say(f"The caller gives raw samples to {function}.")
    say(f"Wrote {output}. Compiled for size, it takes at most {count(n_bytes, 'byte')}.")


def warm_up() -> None:
    """Compile ahead, so that no later run waits for it. What it saves may then be made read-only."""
    with progress("Compiling"):
        from twisard.native.jit import writable_folder
        from twisard.warming import compile_kernels

        if (folder := writable_folder()) is None:
            raise ValueError(
                "there is no folder to save the kernels in: set NUMBA_CACHE_DIR to a writable one"
            )
        compile_kernels()
    say(f"The compiled kernels are in {folder}.")
