"""twisard learn, forget, merge, refit and recalibrate"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_model_output,
    open_changeable,
    open_default,
    open_rejecting,
    open_table_for,
    save_model,
    updating,
)
from twisard.cli.notes import class_names, describe_class_changes, note_non_targeted, note_outgrown
from twisard.cli.terminal import progress, say
from twisard.parameters import check_size, count

if TYPE_CHECKING:
    from twisard.streaming import Update


def learn(
    model: options.ModelArgument,
    table: options.TableArgument,
    output: options.UpdatedModel,
    label: options.Label = None,
    group: options.Group = None,
    exact_labels: options.ExactLabels = False,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Add rows and new classes to a model.

    TABLE is labelled like the training table, or is the output of `twisard discover` with a name typed on any
    row of each group to learn.
    """
    check_model_output(output, [table])
    with progress("Learning") as report, updating(model, output):
        from twisard.estimators.ram_model import fitted_model, require_state
        from twisard.io.frames import Roles
        from twisard.streaming import learn_table

        fitted = open_changeable(model, "learn", jobs)
        before = class_names(fitted)
        opened = open_table_for(fitted, table, reading, report)
        update = learn_table(fitted, opened, Roles(label, group, exact_labels=exact_labels))
        wrote = save_model(fitted, output)
    note_non_targeted(update.n_non_targeted)
    say(f"Learned {_rows(update)}.{describe_class_changes(before, fitted)} {wrote}")
    for name, (earlier, now) in update.worse.items():
        say(
            f"Class {name!r} got worse: {now:.0%} of its rows are named rightly, down from {earlier:.0%}. "
            "The new rows may be of that class under another name. If so, `twisard rename` joins the two."
        )
    note_outgrown({"rows": require_state(fitted, "learn").n_rows, **fitted_model(fitted).describe_scoring()})


def forget(
    model: options.ModelArgument,
    output: options.UpdatedModel,
    table: Annotated[
        str | None, typer.Argument(metavar="[TABLE]", help="The rows to forget, as they were learned.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="LABEL", help="Forget this whole class. Repeatable."),
    ] = None,
    label: options.Label = None,
    group: options.Group = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Remove rows or whole classes from a model."""
    if (table is None) == (not classes):
        raise ValueError("give either a table of rows to forget or --class LABEL")
    check_model_output(output, [] if table is None else [table])
    with progress("Forgetting") as report, updating(model, output):
        from twisard.estimators.ram_model import RamClassifier
        from twisard.io.frames import Roles
        from twisard.io.labels import find_class
        from twisard.streaming import forget_table

        fitted = open_changeable(model, "forget", jobs)
        before = class_names(fitted)
        if table is None:
            for name in dict.fromkeys(find_class(text, before) for text in classes or ()):
                cast(RamClassifier, fitted).forget_class(name)
            done = ""
        else:
            opened = open_table_for(fitted, table, reading, report)
            done = f"Forgot {_rows(forget_table(fitted, opened, Roles(label, group)))}."
        wrote = save_model(fitted, output)
    say(f"{done}{describe_class_changes(before, fitted)} {wrote}".lstrip())


def merge(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Two or more model files.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    exact_labels: options.ExactLabels = False,
    jobs: options.Jobs = -1,
) -> None:
    """Combine models that share an encoding: see `fit --like`."""
    if len(models) < 2:
        raise ValueError("give at least two models to merge")
    check_model_output(output, models)
    for index, path in enumerate(models):
        if any(path.samefile(earlier) for earlier in models[:index]):
            raise ValueError(f"{path} is given twice, and its rows would count twice")
    with progress("Merging"):
        from twisard.io.labels import Labels

        merged = open_changeable(models[0], "merge", jobs)
        before = class_names(merged)
        for path in models[1:]:
            other = open_changeable(path, "merge", jobs)
            try:
                spellings = Labels(class_names(merged), exact=exact_labels)
                for name in class_names(other):
                    spellings.resolve(str(name))
                merged.merge(other)
            except ValueError as error:
                raise ValueError(f"cannot merge {path} into {models[0]}: {error}") from None
        wrote = save_model(merged, output)
    say(f"Merged {len(models)} models.{describe_class_changes(before, merged)} {wrote}")


def refit(
    model: options.ModelArgument,
    output: options.UpdatedModel,
    drop_rows: Annotated[
        bool, typer.Option("--drop-rows", help="Go ahead although the state holds only some of the rows.")
    ] = False,
    max_size: options.MaxSize = None,
    embedder: Annotated[
        list[str] | None,
        options.option("NAME", "Embed the examples again with this model or folder. Also COLUMN=NAME."),
    ] = None,
    jobs: options.Jobs = -1,
) -> None:
    """Choose a model's encoding again from its examples, with another embedder if one is named."""
    size = check_size(max_size)
    check_model_output(output, [])
    with progress("Refitting"), updating(model, output):
        from twisard.estimators.ram_model import require_state

        fitted = open_rejecting(model, "be refitted", jobs, state=True)
        if size is not None:
            if "max_size" not in fitted.get_params():
                raise ValueError(f"--max-size does not apply to a {type(fitted).__name__}")
            fitted.set_params(max_size=size)
        before, n_before = class_names(fitted), require_state(fitted, "refit").n_rows
        fitted.refit(drop_rows=drop_rows, embedder=options.Reading(embedder=embedder).embedder_parameter)
        n_rows = require_state(fitted, "refit").n_rows
        wrote = save_model(fitted, output)
    dropped = f", and dropped {n_before - n_rows:,}" * (n_rows < n_before)
    say(f"Refitted on {count(n_rows, 'row')}{dropped}.{describe_class_changes(before, fitted)} {wrote}")


def recalibrate(
    model: options.ModelArgument,
    table: options.TableArgument,
    output: options.UpdatedModel,
    label: options.Label = None,
    group: options.Group = None,
    no_learn: Annotated[
        bool, typer.Option("--no-learn", help="Only move the thresholds. This needs no state file.")
    ] = False,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Restore the false rejection rate after drift, from recent rows of the known classes.

    The rows are learned by their labels. If TABLE has none, the more familiar rows are learned as their
    nearest classes. The recalibration lasts until the next one.
    """
    check_model_output(output, [table])
    with progress("Recalibrating") as report, updating(model, output):
        from twisard.estimators.ram_model import fitted_model
        from twisard.io.frames import Roles
        from twisard.model.default.notes import describe_scoring
        from twisard.streaming.updating import recalibrate_table

        fitted = open_default(model, "be recalibrated", jobs, state=True)
        opened = open_table_for(fitted, table, reading, report, single_pass=True)
        n_before = fitted.class_counts_.sum()
        n_rows, labelled = recalibrate_table(fitted, opened, Roles(label, group), learn=not no_learn)
        wrote = save_model(fitted, output)
    if class_names(fitted) and not labelled:
        say("With no labels, each row was taken to be of its nearest class.")
    for note in describe_scoring(fitted_model(fitted).describe_scoring()):
        say(note)
    n_learned = fitted.class_counts_.sum() - n_before
    learned = (
        "" if no_learn else f", and learned {'them' if n_learned == n_rows else f'{n_learned:,} of them'}"
    )
    say(f"Recalibrated on {count(n_rows, 'row')}{learned}. {wrote}")


def _rows(update: Update) -> str:
    rows = count(update.n_rows, "window" if update.are_windows else "row")
    if update.names_column is None:
        return rows
    skipped = f", and skipped {update.n_skipped:,} with no name" * (not update.are_windows)
    return f"{rows} by the names in {update.names_column!r}{skipped}"
