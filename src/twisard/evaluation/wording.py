"""An evaluation in plain words and small tables, the same for the terminal and for the HTML page.

Everything here is plain text. Whoever shows it does the escaping.
"""

import math
from typing import Any, NamedTuple

from twisard.evaluation.results import Evaluation
from twisard.evaluation.rounds import MOST_HIDING_ROUNDS, TEST_SIZE
from twisard.model.calibration.rows import Basis
from twisard.table.columns import describe_left_out
from twisard.table.names import list_names


class TextTable(NamedTuple):
    """A table of text cells. The first ``n_word_columns`` columns hold words, and the others hold figures."""

    header: list[str]
    rows: list[list[str]]
    n_word_columns: int = 1


def answer(result: Evaluation) -> list[str]:
    """State the main findings, in one paragraph each."""
    shares = result.at_rate(result.false_reject_rate)
    recognised, misnamed, rejected = (
        percent(shares[f"known_{outcome}"]) for outcome in ("recognised", "misnamed", "rejected")
    )
    called_unknown = (
        f"{rejected} are called unknown, where you allowed {rate_text(result.false_reject_rate)}."
    )
    if len(result.classes) == 1:
        paragraphs = [f"{recognised} of new rows like these are accepted. {called_unknown}"]
    else:
        paragraphs = [
            f"{recognised} of rows of known classes are recognised. "
            f"{misnamed} get the wrong class, and {called_unknown}"
        ]
    if (bound := result.max_error_rate) is not None:
        wrong = next(each for each in result.error_bounds() if each["max_error_rate"] == bound)[
            "answers_wrong"
        ]
        outcome = (
            "No known row gets a class"
            if math.isnan(wrong)
            else f"Of the known rows that get a class, {percent(wrong)} get the wrong one"
        )
        paragraphs.append(
            f"Another {percent(shares['known_doubtful'])} are doubtful: familiar, but too close to call. "
            f"{outcome}, where you allowed {rate_text(bound)} of wrong answers."
        )
    if not math.isnan(shares["non_targeted_rejected"]):
        paragraphs.append(
            f'{percent(shares["non_targeted_rejected"])} of rows labelled "unknown" are rejected.'
        )
    if math.isnan(shares["unseen_caught"]):
        cause = (
            "With one class there is none to hide" if len(result.classes) == 1 else "No hidden row was tested"
        )
        return [
            *paragraphs,
            f"{cause}, so how many rows of a new kind would be caught is not measured. "
            "To measure it, add some such rows under a label of their own.",
        ]
    caught = f"{percent(shares['unseen_caught'])} of rows of a class never seen are caught as unknown."
    if doubtful := shares["unseen_doubtful"]:
        caught = f"{caught[:-1]}, including {percent(doubtful)} that are only doubtful."
    each_class = result.by_class["caught_when_hidden"].mean()
    if abs(each_class - shares["unseen_caught"]) >= 0.02:
        caught += f" With every class weighing alike, it is {percent(each_class)}."
    if not doubtful and (least := result.unseen.p_value.min()) > result.false_reject_rate:
        caught += (
            f" Their lowest p-value was {least:.3g}, so only a higher rate would catch any:"
            " there may be too few rows or groups for this one."
        )
    return [*paragraphs, caught, _worst_confusions(result), *_against_best_baseline(result)]


def procedure(result: Evaluation) -> list[str]:
    """Describe how the figures were measured, and their limits."""
    held_out = "rows" if result.n_groups is None else f"{result.n_groups:,} groups, held out whole"
    held_out += {
        Basis.NEAR_COPIES: ", held out with their near copies",
        Basis.SERIES: ", held out in stretches, since each row is much like the last",
    }.get(Basis(result.held_out), "")
    sentences = [
        f"Known rows were scored in {len(result.full_rounds)} rounds with every class in training. "
        f"Each round tested on about {TEST_SIZE:.0%} of the {held_out}."
    ]
    if result.hiding_rounds:
        manner = "singly" if len(result.classes) <= MOST_HIDING_ROUNDS else "several at a time"
        sentences.append(
            f"In further rounds the {len(result.classes):,} classes were hidden from training, {manner}. "
            "A really new class may be easier or harder to catch than these."
        )
    if result.n_rows_used < result.n_rows:
        sentences.append(f"A random sample of {result.n_rows_used:,} of the {result.n_rows:,} rows was used.")
    if result.n_copies:
        sentences.append(f"Rows that repeat another, and were counted once: {result.n_copies:,}.")
    if result.comparison and result.n_rows_compared < result.n_rows_used - result.n_copies:
        sentences.append(f"The methods were compared on the same {result.n_rows_compared:,} rows.")
    if untested := int(result.by_class["recognised"].isna().sum()):
        sentences.append(f"Classes with no row to test while they were known: {untested:,}.")
    if len(result.classes) > 1 and (untested := int(result.by_class["caught_when_hidden"].isna().sum())):
        sentences.append(f"Classes that the groups did not allow to be tested while hidden: {untested:,}.")
    if result.left_out:
        sentences.append(f"Columns left out: {describe_left_out(result.left_out)}.")
    if result.moving:
        sentences.append(
            f"The values of {list_names(result.moving)} keep changing in one direction. They helped the rows "
            "that were tested here, and won't help later rows, whose values are new."
        )
    if result.n_groups is None:
        sentences.append(
            "If rows come in groups, such as people or devices, and new rows will come from new groups, "
            "these figures are too hopeful: name the group column."
        )
    return sentences


def rates_table(result: Evaluation) -> TextTable:
    """Tabulate the results at other false rejection rates."""
    columns = {"known_rejected": "known rejected", "known_recognised": "known recognised"}
    if result.max_error_rate is not None:
        columns["known_doubtful"] = "known doubtful"
    if len(result.unseen.truth):
        columns["unseen_caught"] = "unseen caught"
    rows = []
    for shares in result.other_rates():
        rate = shares["false_reject_rate"]
        name = rate_text(rate) + (" (chosen)" if rate == result.false_reject_rate else "")
        rows.append([name, *(percent(shares[key]) for key in columns)])
    return TextTable(["false rejection rate", *columns.values()], rows)


def bounds_table(result: Evaluation) -> TextTable:
    """Tabulate what each bound on wrong answers costs and gains. It has no rows if none was tried."""
    columns = {"known_answered": "known given a class", "answers_wrong": "wrong among those"}
    if len(result.unseen.truth):
        columns["unseen_caught"] = "unseen caught"
    rows = []
    for shares in result.error_bounds():
        bound = shares["max_error_rate"]
        name = "none" if bound is None else rate_text(bound)
        name += " (chosen)" if bound == result.max_error_rate else ""
        rows.append([name, *(percent(shares[key]) for key in columns)])
    return TextTable(["max error rate", *columns.values()], rows)


def classes_table(result: Evaluation) -> TextTable:
    """Tabulate the classes, beginning with the one that is least often rejected while it is hidden."""
    ordered = result.by_class.sort_values(["caught_when_hidden", "passes_for_share"], ascending=[True, False])
    has_bound = result.max_error_rate is not None
    rows = [
        [
            str(row.label),
            "" if row.passes_for is None else f"{row.passes_for} ({percent(row.passes_for_share)})",
            percent(row.caught_when_hidden),
            percent(row.recognised),
            percent(row.rejected) + ("" if math.isnan(row.own_rate) else f" (of {rate_text(row.own_rate)})"),
            *[percent(row.doubtful)] * has_bound,
            f"{row.rows:,}",
        ]
        for row in ordered.itertuples()
    ]
    header = ["class", "passes for", "caught when hidden", "recognised when known", "rejected"]
    return TextTable([*header, *["doubtful"] * has_bound, "rows"], rows, 2)


def comparison_table(result: Evaluation) -> TextTable:
    """Tabulate the compared methods, beginning with the best OSCR."""
    ranked = sorted(result.comparison.items(), key=lambda item: -item[1].oscr)
    rows = [
        [name, f"{each.oscr:.3f}", f"{each.auroc:.3f}", percent(each.unseen_caught)] for name, each in ranked
    ]
    caught = f"unseen caught at {rate_text(result.false_reject_rate)} of known rejected"
    return TextTable(["method", "OSCR", "AUROC", caught], rows)


def percent(value: float) -> str:
    """Format a share in percent. It is shown as 0% or 100% only if it is exactly that."""
    if math.isnan(value):
        return "-"
    if value in (0, 1):
        return f"{value:.0%}"
    return f"{min(max(value, 0.001), 0.999):.1%}"


def rate_text(rate: float) -> str:
    """A chosen rate in percent, with the digits that it was given with."""
    return f"{100 * rate:g}%"


def _quoted(label: Any) -> str:
    return f'"{label}"'


def _worst_confusions(result: Evaluation) -> str:
    """Name the three hidden classes that were most often accepted as a known class."""
    passing = result.by_class[result.by_class["passes_for_share"] > 0]
    worst = passing.sort_values("passes_for_share", ascending=False, kind="stable").head(3)
    if worst.empty:
        return "No hidden class passed for a known one."
    pairs = [
        f"{_quoted(row.label)} for {_quoted(row.passes_for)} ({percent(row.passes_for_share)}{unit})"
        for row, unit in zip(worst.itertuples(), (" of its rows", "", ""), strict=False)
    ]
    return f"While hidden, these passed most often for a known class: {', '.join(pairs)}."


def _against_best_baseline(result: Evaluation) -> list[str]:
    """Compare the model's OSCR with that of the best baseline, if there was a comparison."""
    others = {name: each.oscr for name, each in result.comparison.items() if name != result.method}
    if not others:
        return []
    best, ours = max(others, key=lambda name: others[name]), result.comparison[result.method].oscr
    if abs(ours - others[best]) < 0.01:
        verdict = f"{result.method} is level with the best classic method, {best}"
    elif ours > others[best]:
        verdict = f"{result.method} is ahead of the best classic method, {best}"
    else:
        verdict = f"{result.method} is behind the best classic method, {best}"
    return [f"On this table {verdict}: an OSCR of {ours:.3f} against {others[best]:.3f}."]
