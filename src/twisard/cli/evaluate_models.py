"""twisard evaluate --model: how saved models do on a labelled table, and where two of them differ."""

import json
import textwrap
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from twisard.cli.arguments import check_table_output, names_a_file, open_model, open_table, set_class_rates
from twisard.cli.options import Reading
from twisard.cli.terminal import progress, say, shortened, show, show_table
from twisard.io.rates import Rates
from twisard.parameters import count

_WEAKEST_SHOWN = 5
_MAX_TEXT_LENGTH = 60


class Labelling(NamedTuple):
    """The values of ``--label``, ``--exact-labels`` and ``--known``."""

    label: str | None
    exact: bool
    known: Sequence[str]


def evaluate_models(
    table: str,
    paths: list[Path],
    output: Path | None,
    labelling: Labelling,
    rates: Rates,
    class_rate: list[str] | None,
    as_json: bool,
    jobs: int,
    reading: Reading,
) -> None:
    """Score one or two saved models, and print the figures."""
    if len(paths) > 2:
        raise ValueError(
            f"give --model once, or twice to compare an old and a new one, not {len(paths)} times"
        )
    if output is not None:
        if not names_a_file(output):
            raise ValueError("the figures go to standard output, so --output must name a file")
        check_table_output(output, [table, *paths])
    with progress("Evaluating") as report:
        from twisard.estimators.base import use_embedder
        from twisard.evaluation.saved_models import Trial
        from twisard.io.frames import ModelColumns
        from twisard.io.writers import write_table

        models = [open_model(path, jobs, rates, state=True) for path in paths]
        for model in models:
            set_class_rates(model, class_rate)
            if reading.embedder:
                use_embedder(model, reading.embedder_parameter)
        expected = {name for model in models for name in ModelColumns.expected(model)}
        trial = Trial(models, open_table(table, reading, sorted(expected), report), *labelling)
        if output is None:
            deque(trial.run(), maxlen=0)
        else:
            write_table(output, trial.run(), trial.number_positions)
    figures = trial.figures()
    figures["models"] = [
        {"model": str(path)} | each for path, each in zip(paths, figures["models"], strict=True)
    ]
    if as_json:
        print(json.dumps(figures, indent=2, allow_nan=False))
    else:
        _show_scores(figures)
        if len(paths) > 1:
            _show_comparison(figures["comparison"], paths[0], paths[1], listed=output is not None)
    for note in _notes(figures):
        say(note)
    if output is not None:
        rows = "whose answers differ" if len(paths) > 1 else "that are not answered rightly"
        say(f"Wrote {output}, with the rows {rows}.")


def _show_scores(figures: dict[str, Any]) -> None:
    models, lines = figures["models"], []
    for part, title, outcomes in (
        ("known", "rows of known classes", ("right", "wrong", "rejected", "doubtful")),
        ("unseen", "rows of other classes", ("caught", "missed")),
    ):
        counts = [model[part] for model in models]
        lines.append([title, *(f"{each['rows']:,}" for each in counts)])
        for outcome in outcomes:
            if any(each[outcome if outcome == "doubtful" else "rows"] for each in counts):
                words = {"right": "named rightly", "wrong": "named wrongly", "missed": "taken for known"}
                cells = (_share(each[outcome], each["rows"]) for each in counts)
                lines.append([f"  {words.get(outcome, outcome)}", *cells])
    lines.append(
        [f"right, of all {count(figures['rows'], 'row')}", *(f"{each['accuracy']:.1%}" for each in models)]
    )
    show_table(["", *(model["model"] for model in models)], lines)
    for model in models:
        if weak := [each for each in model["classes"] if each["right"] < each["rows"]][:_WEAKEST_SHOWN]:
            show()
            show_table(
                [f"weakest in {model['model']}", "mostly taken for", "rows", "right"],
                (
                    [
                        each["label"] + " (not known)" * (not each["known"]),
                        (each["taken_for"] or "known")
                        if 2 * each["wrong"] >= each["rows"] - each["right"]
                        else "unknown",
                        f"{each['rows']:,}",
                        _share(each["right"], each["rows"]),
                    ]
                    for each in weak
                ),
                left=2,
            )


def _show_comparison(comparison: dict[str, Any], old: Path, new: Path, listed: bool) -> None:
    show()
    different, better, worse = (comparison[key] for key in ("different", "better", "worse"))
    if not different:
        show("The two models give the same answer for every row.")
        return
    neither = f", and {different - better - worse:,} from one wrong class to another" * (
        different > better + worse
    )
    chance = f"p = {comparison['p_value']:.2g}" if comparison["p_value"] >= 0.001 else "p < 0.001"
    if comparison["beyond_chance"]:
        verdict = (
            f"That is more than chance ({chance}): {new if better > worse else old} is better on these rows."
        )
    else:
        verdict = f"That could be chance ({chance}), so these rows don't tell which is better."
    show_paragraph(
        f"The answers differ on {count(different, 'row')}: from {old} to {new}, {better:,} got better and "
        f"{worse:,} got worse{neither}. {verdict}"
    )
    show()
    rows = comparison["first_rows"]
    show_table(
        ["row", "label", str(old), str(new), "change", "text" * any(row["text"] for row in rows)],
        (
            [
                *(row[key] for key in ("where", "label", "old_answer", "new_answer", "change")),
                shortened(row["text"] or "", _MAX_TEXT_LENGTH),
            ]
            for row in rows
        ),
        left=6,
    )
    if different > len(rows) and not listed:
        show(f"These are the first {len(rows)}; -o FILE writes all {different:,}.")


def _notes(figures: dict[str, Any]) -> list[str]:
    notes = []
    if skipped := figures["unlabelled_rows"]:
        notes.append(f"Skipped {count(skipped, 'row')} with no label.")
    for model in figures["models"]:
        if learned := model["learned_rows"]:
            rows = f"{learned:,} of the {count(figures['rows'], 'row')}"
            notes.append(f"{model['model']} has learned {rows}, so its figures are too hopeful.")
        if not model["known"]["rows"]:
            notes.append(f"No label in {figures['label']!r} is a class of {model['model']}.")
    return notes


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.1%})" if whole else "-"


def show_paragraph(text: str) -> None:
    """Print a paragraph of a command's result, wrapped to fit a terminal."""
    for line in textwrap.wrap(text, 100, break_long_words=False, break_on_hyphens=False):
        show(line)
