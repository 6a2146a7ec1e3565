"""twisard examples, rename, relabel and erase"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_model_output,
    check_table_output,
    names_a_file,
    open_changeable,
    open_rejecting,
    open_table,
    save_model,
    updating,
)
from twisard.cli.notes import class_names, describe_class_changes
from twisard.cli.terminal import progress, say
from twisard.parameters import count

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from twisard.estimators.ram_model import RamClassifier, RamModel
    from twisard.estimators.rejecting import RejectingModel
    from twisard.storage.queue import Entry

InPlace = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="MODEL", help="The model file to write. Default: MODEL itself."),
]


def examples(
    model: options.ModelArgument,
    output: options.TableOutput = None,
    doubted: Annotated[
        bool, typer.Option("--doubted", help="List only the examples whose label the model doubts.")
    ] = False,
    jobs: options.Jobs = -1,
) -> None:
    """Write a model's examples as a table, with their IDs and labels.

    Correct any labels in it, and give it to `twisard relabel`. It can also be given to `twisard fit`.
    """
    check_table_output(output, [model])
    with progress("Listing"):
        from twisard.estimators.ram_model import require_state
        from twisard.io.writers import write_table

        fitted = open_rejecting(model, "list examples", jobs, state=True)
        frame = fitted.examples()
    write_table(output, [_as_table(frame[frame["doubted"]] if doubted else frame)])
    n_taught, n_doubted = (frame["origin"] == "taught").sum(), frame["doubted"].sum()
    say(
        f"The model holds {count(len(frame), 'example')}. People labelled {n_taught:,} of them after it was "
        f"fitted, and {n_doubted:,} may have a wrong label." + f" Wrote {output}." * names_a_file(output)
    )
    if n_only_counted := require_state(fitted, "list examples").n_rows - frame["copies"].sum():
        say(
            f"Another {count(n_only_counted, 'row')} of its training table can't be listed, since a large "
            "model keeps only a sample of its rows. They still count in its answers."
        )


def rename(
    model: options.ModelArgument,
    old: Annotated[str, typer.Argument(metavar="OLD", help="A class of the model.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    output: InPlace = None,
    exact_labels: options.ExactLabels = False,
    jobs: options.Jobs = -1,
) -> None:
    """Give a class another name. A name that another class has joins the two."""
    check_model_output(output := output or model, [])
    with progress("Renaming"), updating(model, output):
        from twisard.io.labels import find_class, read_new_name

        fitted = open_changeable(model, "rename a class", jobs)
        before = _require_classes(fitted, model)
        label = find_class(old, before)
        name = read_new_name(new, label, before, getattr(fitted, "unknown_label_", None), exact_labels)
        cast("RamClassifier", fitted).rename({label: name})
        wrote = save_model(fitted, output)
    say(
        f"Joined {label!r} to {name!r}. {wrote}"
        if name in before
        else f"Renamed {label!r} to {name!r}. {wrote}"
    )
    _question_names([name], [each for each in before if each != label])


def relabel(
    model: options.ModelArgument,
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE", help="A table with the columns id and label, such as `twisard examples` writes."
        ),
    ],
    output: InPlace = None,
    exact_labels: options.ExactLabels = False,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Correct the labels of examples. Those that the table doesn't list stay as they are."""
    check_model_output(output := output or model, [table])
    with progress("Relabelling") as report, updating(model, output):
        from twisard.estimators.examples import junk_label
        from twisard.estimators.examples import relabel as relabel_examples
        from twisard.io.labels import Labels, read_texts

        fitted = open_rejecting(model, "relabel examples", jobs, state=True)
        before, unknown = _require_classes(fitted, model), getattr(fitted, "unknown_label_", None)
        opened = open_table(table, reading, ["id", "label"], report, single_pass=True)
        (id_column, label_column), chunk = opened.find(["id", "label"]), opened.read()
        labels = Labels(before, unknown, exact_labels).read(chunk, label_column).tolist()
        labels = [junk_label(fitted) if label == unknown else label for label in labels]
        steps = relabel_examples(fitted, read_texts(chunk, id_column, "ID").tolist(), labels)
        wrote = save_model(fitted, output) if steps or output != model else "Nothing was written."
    changes = describe_class_changes(before, fitted)
    say(f"Relabelled {len(steps):,} of {count(len(labels), 'example')}.{changes} {wrote}")
    _question_names(class_names(fitted), before)


def erase(
    model: options.ModelArgument,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="Erase the row with this ID. Repeatable.")
    ] = None,
    containing: Annotated[
        list[str] | None,
        options.option(
            "TEXT", "Erase every row that has this text in a cell, in any letter case. Repeatable."
        ),
    ] = None,
    output: InPlace = None,
    queue: options.QueueFile = None,
    jobs: options.Jobs = -1,
) -> None:
    """Take rows out of a model, its state and its review queue, and leave no trace of them."""
    if not (ids or containing) or not all(text.strip() for text in containing or ()):
        raise ValueError("say what to erase, with --id ID or --containing TEXT")
    check_model_output(output := output or model, [])
    with progress("Erasing"), updating(model, output):
        from twisard.storage.atomic import locked
        from twisard.storage.pair import tidy
        from twisard.storage.queue import queue_path

        if queue is not None and not queue.is_file():
            raise ValueError(f"there is no queue at {queue}")
        with locked(output):
            tidy(output)
        fitted = open_rejecting(model, "erase examples", jobs, state=True, queue=queue)
        before, wanted = class_names(fitted), {each.strip().lower() for each in ids or ()}
        n_examples, n_waiting = _erase(fitted, queue or queue_path(output), wanted, containing or [])
        if not n_examples + n_waiting:
            raise ValueError(f"no example or waiting row of {model} has that text. Nothing was changed")
        wrote = save_model(fitted, output) if n_examples or output != model else ""
    erased = f"Erased {count(n_examples, 'example')} and {count(n_waiting, 'row')} of the review queue."
    say(f"{erased}{describe_class_changes(before, fitted)} {wrote}".strip())
    if output.resolve() != model.resolve():
        say(f"{model} and its files still have them.")


def _erase(model: RejectingModel[Any], queue: Path, ids: set[str], texts: list[str]) -> tuple[int, int]:
    """Erase the examples and the rows of the queue that have these IDs or texts, and count each."""
    from twisard.estimators.ram_model import require_state
    from twisard.model.held_rows import find_ids
    from twisard.model.lessons import Lesson, contains
    from twisard.storage.queue import compatible, erase_from, matching, to_lesson

    state, schema = require_state(model, "erase"), model.schema_
    held = Lesson.of_held(state, state.held_fingerprints())
    chosen = [
        content.id
        for content, cells in zip(held.contents, held.cells(schema), strict=True)
        if content.id in ids or any(contains(cells, text) for text in texts)
    ]

    def erase_both(entries: list[Entry]) -> set[int]:
        readable = compatible(entries, schema)
        named = list(zip(to_lesson(readable, schema).ids_in(state), readable, strict=True))
        find_ids(state, sorted(ids - {id for id, _ in named}))
        model.erase(chosen)
        found = {entry.id for id, entry in named if id in ids}
        found |= {each.id for each in entries if any(contains(each.cells, text) for text in texts)}
        return found | matching(entries, schema, require_state(model, "erase").examples.removed)

    return len(chosen), erase_from(queue, erase_both) if queue.is_file() else len(erase_both([]))


def _require_classes(model: RamModel, path: Path) -> list[Any]:
    if not (classes := class_names(model)):
        raise ValueError(
            f"{path} has no classes: `twisard erase` takes wrong examples out of a novelty detector"
        )
    return classes


def _question_names(labels: list[Any], before: list[Any]) -> None:
    """Point out each new class whose name may be a slip."""
    from twisard.io.labels import doubts_about_name

    for label in (each for each in labels if each not in before):
        doubts = doubts_about_name(label, before)
        if doubts["alike"]:
            say(
                f"The name {label!r} is nearly {doubts['alike'][0]!r}. If that was meant, `twisard rename` "
                "joins them."
            )
        elif doubts["has_invisible"]:
            say(f"The name {label!a} has invisible characters. `twisard rename` can give it another.")


def _as_table(frame: pd.DataFrame) -> pa.Table:
    """The examples as a file can hold them. With no path, a photo becomes a data URL and a signal JSON."""
    import pyarrow as pa

    from twisard.storage.queue import data_url

    def text(cell: Any) -> str | None:
        if len(getattr(cell, "shape", ())):
            return json.dumps(cell.tolist())
        return (
            data_url(cell) if isinstance(cell, bytes) else None if cell is None or cell != cell else str(cell)
        )

    return pa.table(
        {
            str(name): pa.array(map(text, cells), pa.large_string())
            if cells.dtype.kind in "OT"
            else pa.array(cells, from_pandas=True)
            for name, cells in frame.items()
        }
    )
