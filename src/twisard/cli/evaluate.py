"""twisard evaluate: how well open set recognition works on the user's own table."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twisard.cli import options
from twisard.cli.arguments import check_report_output, open_table, parse_class_rates
from twisard.cli.evaluate_models import Labelling, evaluate_models, show_paragraph
from twisard.cli.terminal import progress, say, show, show_table
from twisard.io.rates import Rates
from twisard.parameters import check_error_rate, check_rate

if TYPE_CHECKING:
    from twisard.evaluation import Evaluation

_MAX_CLASSES_SHOWN = 10

Models = Annotated[
    list[Path] | None,
    typer.Option(
        "--model", metavar="MODEL", help="Score this saved model. Give an old and a new one to compare."
    ),
]
Differences = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="With --model: write the rows that it gets wrong, or with two those whose answers differ.",
    ),
]
Known = Annotated[
    list[str] | None, options.option("LABEL", "With a novelty detector as --model: a label of normal rows.")
]
Compare = Annotated[bool, typer.Option("--compare", help="Also rank the classic methods. This takes longer.")]
MaxRows = Annotated[
    int | None,
    typer.Option(
        "--max-rows",
        metavar="N",
        min=10,
        help="Sample a larger table. Default: 50,000, and fewer if it is wide.",
    ),
]


def evaluate(
    table: options.TableArgument,
    models: Models = None,
    output: Differences = None,
    known: Known = None,
    label: options.Label = None,
    group: options.Group = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    images: options.Images = None,
    signals: options.Signals = None,
    window: options.Window = None,
    exact_labels: options.ExactLabels = False,
    false_reject_rate: options.FalseRejectRate = None,
    class_rate: options.ClassRate = None,
    max_error_rate: options.MaxErrorRate = None,
    compare: Compare = False,
    report: options.Report = None,
    as_json: options.Json = False,
    max_rows: MaxRows = None,
    seed: Annotated[int | None, options.SEED] = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Hide each class in turn, and tell how well known rows are recognised and unseen ones caught.

    With --model, nothing is fitted: a saved model is scored on the table, or two are compared.
    """
    if models:
        for_fitting: dict[str, object] = {
            "--group": group,
            "--ignore": ignore,
            "--keep": keep,
            "--categorical": categorical,
        }
        for_fitting |= {"--text": text, "--images": images, "--signals": signals, "--window": window}
        others = {"--compare": compare or None, "--report": report, "--max-rows": max_rows, "--seed": seed}
        for name, value in (for_fitting | others).items():
            if value is not None:
                raise ValueError(
                    f"{name} cannot be combined with --model, which scores a saved model as it is"
                )
        rates, reader = Rates(false_reject_rate, max_error_rate), Labelling(label, exact_labels, known or ())
        evaluate_models(table, models, output, reader, rates, class_rate, as_json, jobs, reading)
        return
    if output is not None or known:
        raise ValueError(f"{'--known' if known else '--output'} needs --model")
    from twisard.io.frames import Roles, TrainingColumns

    seed = seed or 0
    rate = check_rate(0.05 if false_reject_rate is None else false_reject_rate)
    check_error_rate(max_error_rate)
    check_report_output(report, [table])
    parse_class_rates(class_rate)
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
    source = open_table(table, reading, expected=roles.mentioned, single_pass=True)
    columns = TrainingColumns(source, roles)
    with progress("Evaluating") as advance:
        from twisard import NoveltyDetector, OpenSetClassifier, evaluation

        X, y, groups = columns.parse(source.read(), is_log=window is not None)
        model = NoveltyDetector if y is None else OpenSetClassifier
        result = evaluation.evaluate(
            X,
            y,
            groups=groups,
            false_reject_rate=rate,
            class_rates=parse_class_rates(
                class_rate, None if y is None else sorted(set(y.tolist()) - {None})
            ),
            max_error_rate=max_error_rate,
            compare=compare,
            model=model(
                text=columns.text,
                images=columns.images,
                signals=columns.signals,
                window=window,
                embedder=reading.embedder_parameter,
                random_state=seed,
                n_jobs=jobs,
            ),
            categorical=columns.categorical,
            keep=columns.keep,
            max_rows=max_rows,
            random_state=seed,
            progress=lambda done, total: advance(len(X), done / total),
        )
    if y is None:
        say("Without --label, all rows are taken as one class.")
    if compare and not result.comparison:
        say("No methods were compared, since no class could be hidden.")
    # The report is written before anything is printed, since a closed pipe would end the command.
    if report is not None:
        from twisard.report.page import write_report

        write_report(result, report, title=Path(source.name).name)
        say(f"Wrote {report}")
    if as_json:
        print(json.dumps(result.to_json(), indent=2, allow_nan=False))
    else:
        _show(result)


def _show(result: Evaluation) -> None:
    from twisard.evaluation import wording

    for paragraph in wording.answer(result):
        show_paragraph(paragraph)
    if len(result.classes) > 1:
        classes = wording.classes_table(result)
        show()
        show_table(classes.header, classes.rows[:_MAX_CLASSES_SHOWN], classes.n_word_columns)
        if len(classes.rows) > _MAX_CLASSES_SHOWN:
            show(f"These are the hardest to catch; --json and --report give all {len(classes.rows):,}.")
    for table in (
        wording.rates_table(result),
        wording.bounds_table(result),
        wording.comparison_table(result),
    ):
        if table.rows:
            show()
            show_table(table.header, table.rows)
    show()
    show_paragraph(" ".join(wording.procedure(result)))
