"""twisard fit"""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_model_output,
    connected,
    is_bounded,
    open_changeable,
    open_rejecting,
    open_table,
    open_table_for,
    parse_class_rates,
    save_model,
    set_class_rates,
    updating,
)
from twisard.cli.notes import note_non_targeted
from twisard.cli.options import option
from twisard.cli.terminal import progress, say
from twisard.io.rates import Rates
from twisard.parameters import check_error_rate, check_rate, check_size, count

if TYPE_CHECKING:
    from twisard.estimators.base import Model


class Method(StrEnum):
    OPEN_SET = "open-set"
    TWISARD = "twisard"
    WISARD = "wisard"
    LATENT = "latent"


_MEMORY = {
    "--n-rams": "n_rams",
    "--address-bits": "address_bits",
    "--resolution": "resolution",
    "--feature-range": "feature_range",
}
_RATES = {"--false-reject-rate": "false_reject_rate", "--max-error-rate": "max_error_rate"}
_METHODS = {
    Method.OPEN_SET: (
        "OpenSetClassifier",
        {**_RATES, "--max-size": "max_size", "--embedder": "embedder", "--window": "window"},
    ),
    Method.TWISARD: ("TWiSARD", {**_MEMORY, "--percentile": "threshold", "--optimal": "threshold"}),
    Method.WISARD: ("WiSARD", {**_MEMORY, "--no-bleaching": "bleaching"}),
    Method.LATENT: (
        "LatentClassifier",
        {"--projection": "projection", "--decision": "decision", "--n-directions": "n_directions"},
    ),
}
"""For each method, its estimator and the parameter that each of its options sets."""


def fit(
    table: options.TableArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    label: options.Label = None,
    false_reject_rate: options.FalseRejectRate = None,
    class_rate: options.ClassRate = None,
    max_error_rate: options.MaxErrorRate = None,
    max_size: options.MaxSize = None,
    group: options.Group = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    images: options.Images = None,
    signals: options.Signals = None,
    window: options.Window = None,
    exact_labels: options.ExactLabels = False,
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL", help="Use this model's encoding and settings, so that the two can be merged."
        ),
    ] = None,
    keep_taught: Annotated[
        bool | None,
        typer.Option(
            "--keep-taught/--drop-taught",
            help="If -o replaces a model in which people have labelled rows, keep or drop those "
            "rows. By default, the command stops.",
            show_default=False,
        ),
    ] = None,
    method: Annotated[
        Method | None, option("NAME", "open-set (the default), twisard, wisard (never rejects) or latent.")
    ] = None,
    n_rams: Annotated[
        int | None,
        option("N", "For the methods twisard and wisard: the number of RAMs for each class (delta)."),
    ] = None,
    address_bits: Annotated[
        int | None,
        option("N", "For the methods twisard and wisard: the number of bits in an address (beta)."),
    ] = None,
    resolution: Annotated[
        int | None,
        option("N", "For the methods twisard and wisard: the number of cuts in each column (gamma)."),
    ] = None,
    feature_range: Annotated[
        tuple[float, float] | None,
        option("LOW HIGH", "For the methods twisard and wisard: one range of values for every column."),
    ] = None,
    percentile: Annotated[
        float | None, option("ALPHA", "For the method twisard: set the thresholds at this percentile.")
    ] = None,
    optimal: Annotated[
        float | None, option("BETA", "For the method twisard: set the thresholds that maximise F-beta.")
    ] = None,
    no_bleaching: Annotated[
        bool, typer.Option("--no-bleaching", help="For the method wisard: do not break ties between classes.")
    ] = False,
    projection: Annotated[
        str | None, option("NAME", "For the method latent: fisher, perceptron or kernel.")
    ] = None,
    decision: Annotated[str | None, option("NAME", "For the method latent: round or cuts.")] = None,
    n_directions: Annotated[
        int | None, option("N", "For the method latent: the number of directions to project on.")
    ] = None,
    seed: Annotated[int | None, options.SEED] = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    *,
    reading: options.Reading,
) -> None:
    """Learn the classes of a table. Without --label, learn what its rows are like."""
    settings: dict[str, Any] = {
        "--false-reject-rate": false_reject_rate and check_rate(false_reject_rate),
        "--max-error-rate": check_error_rate(max_error_rate),
        "--max-size": check_size(max_size),
        "--window": window,
        "--n-rams": n_rams,
        "--address-bits": address_bits,
        "--resolution": resolution,
        "--feature-range": feature_range,
        "--percentile": percentile,
        "--optimal": optimal,
        "--no-bleaching": False if no_bleaching else None,
        "--projection": projection,
        "--decision": decision,
        "--n-directions": n_directions,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    check_model_output(output, [table] if like is None else [table, like])
    if group is not None and method not in (None, Method.OPEN_SET):
        raise ValueError(f"--group does not apply to --method {method}")
    if parse_class_rates(class_rate) and method not in (None, Method.OPEN_SET):
        raise ValueError(f"--class-rate does not apply to --method {method}")
    for name, is_given in {
        "--like": like,
        "--method latent": method == Method.LATENT,
        "--window": window,
    }.items():
        if scheduler is not None and is_given:
            raise ValueError(f"--scheduler cannot be combined with {name}")

    with progress("Fitting") as report, updating(output, output):
        from twisard.io.frames import Roles, TrainingColumns
        from twisard.io.named_groups import for_first_fit
        from twisard.storage.pair import check_taught_are_kept, taught_in
        from twisard.streaming import fit_table, learn_table

        if keep_taught is None:
            check_taught_are_kept(output, (), advice="pass --keep-taught or --drop-taught")
        roles = Roles(
            label,
            group,
            ignore or (),
            keep or (),
            categorical or (),
            exact_labels,
            text or (),
            images or (),
            signals or (),
        )
        if like is None:
            opened, roles = for_first_fit(open_table(table, reading, roles.mentioned, report), roles)
            labelled = TrainingColumns(opened, roles).label is not None
            if reading.embedder:
                settings["--embedder"] = reading.embedder_parameter
            model = _new_model(method or Method.OPEN_SET, labelled, settings)
            model.set_params(random_state=seed or 0, n_jobs=jobs)
            if scheduler is None:
                n_rows = fit_table(model, opened, roles)
            else:
                with connected(scheduler) as client:
                    from twisard import distributed

                    n_rows = distributed.fit_table(model, opened, roles, client=client)
        else:
            fixed = {"--method": method, "--keep": keep, "--categorical": categorical, "--seed": seed}
            fixed |= {"--text": text, "--images": images, "--signals": signals}
            for name, value in (fixed | settings).items():
                if value is not None and name not in _RATES:
                    raise ValueError(f"{name} cannot be combined with --like, which takes it from {like}")
            rates = Rates(false_reject_rate, max_error_rate)
            model = open_changeable(like, "be merged", jobs, rates, is_bounded).blank()
            opened = open_table_for(model, table, reading, report)
            n_rows = learn_table(model, opened, roles).n_rows
        n_kept = _keep_taught(model, output, jobs) if keep_taught and taught_in(output) else 0
        set_class_rates(model, class_rate)
        wrote = save_model(model, output, drop_taught=keep_taught is False)
    if n_kept:
        say(f"Kept {count(n_kept, 'taught example')}.")
    _report(model, n_rows, wrote)


def _new_model(method: Method, labelled: bool, settings: dict[str, Any]) -> Model:
    import twisard

    name, accepted = _METHODS[method]
    for given in settings:
        if given not in accepted:
            owners = " or ".join(other for other, (_, known) in _METHODS.items() if given in known)
            raise ValueError(f"{given} needs --method {owners}")
    if not labelled and method != Method.OPEN_SET:
        raise ValueError(f"--method {method} needs --label")
    if not labelled and "--max-error-rate" in settings:
        raise ValueError("--max-error-rate needs --label: a novelty detector has no classes to confuse")
    if "--percentile" in settings and "--optimal" in settings:
        raise ValueError("give either --percentile or --optimal")
    parameters = {accepted[given]: value for given, value in settings.items()}
    if "threshold" in parameters:
        from twisard.thresholds import Optimal, Percentile

        value = parameters["threshold"]
        parameters["threshold"] = Optimal(beta=value) if "--optimal" in settings else Percentile(value)
    return getattr(twisard, name if labelled else "NoveltyDetector")(**parameters)


def _keep_taught(model: Model, earlier: Path, jobs: int) -> int:
    """Teach a new model what people taught the ``earlier`` one, and return how many examples that is."""
    from twisard.estimators.examples import ExampleModel, inherit_taught

    if not isinstance(model, ExampleModel):
        raise ValueError(f"--keep-taught does not apply to a {type(model).__name__}, which keeps no examples")
    return inherit_taught(model, open_rejecting(earlier, "have taught examples", jobs, state=True))


def _report(model: Model, n_rows: int, wrote: str) -> None:
    from sklearn.base import is_classifier

    from twisard.estimators.default import DefaultModel
    from twisard.estimators.examples import ExampleModel
    from twisard.estimators.ram_model import fitted_model, require_state
    from twisard.model.default.notes import describe_columns, describe_scoring

    schema = model.schema_
    for note in describe_columns(schema, with_moving=False):  # The fit has warned of moving columns.
        say(note)
    if isinstance(model, ExampleModel):  # Empty rows were skipped, and taught ones may have been added.
        n_rows = require_state(model, "report").n_rows
    if isinstance(model, DefaultModel):
        for note in describe_scoring(fitted_model(model).describe_scoring()):
            say(note)
    rows = f"{count(n_rows, 'row')} and {count(len(schema.columns), 'column')}"
    if schema.log is not None:
        rows = f"{count(n_rows, 'window')} of {schema.log.window:,} samples"
    if is_classifier(model):
        note_non_targeted(n_rows - int(model.class_counts_.sum()))
        say(f"Learned {count(len(model.classes_), 'class', 'classes')} from {rows}. {wrote}")
    else:
        say(f"With no --label, learned {rows} as one class: a novelty detector. {wrote}")
