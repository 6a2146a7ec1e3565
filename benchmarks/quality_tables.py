"""The Markdown that ``benchmarks.quality`` prints.

Each function takes a frame with one row for each table, seed and method, and one column for each figure.
"""

import pandas as pd

from benchmarks.printing import markdown
from benchmarks.quality_runs import CLASSIFIER, DETECTOR, RATE
from twisard.evaluation.baselines import METHODS


def _title(method: str) -> str:
    return METHODS[method].title if method in METHODS else method


def verdict(claim: str, holds: bool) -> str:
    return f"- {claim}: **{'met' if holds else 'missed'}**."


def _by_table(runs: pd.DataFrame, figure: str) -> pd.DataFrame:
    return runs.pivot_table(figure, index="table", columns="method", sort=False)


def comparison(means: pd.DataFrame, ours: str) -> str:
    """Tables by methods, the best of each row in bold, with our lead over each table's best baseline."""
    baselines = means.drop(columns=ours, errors="ignore")
    best, compared = baselines.max(axis=1), ours in means and not baselines.empty
    means, best = pd.concat([means, means.mean().to_frame("mean").T]), [*best, best.mean()]
    rows = []
    for (table, values), top in zip(means.iterrows(), best, strict=True):
        cells = [f"**{value:.3f}**" if value == values.max() else f"{value:.3f}" for value in values]
        rows.append([table, *cells, *([f"{top:.3f}", f"{values[ours] - top:+.3f}"] if compared else [])])
    extra = ["best baseline, in hindsight", "difference"] if compared else []
    return markdown(["table", *map(_title, means.columns), *extra], rows)


def _lead(means: pd.DataFrame, ours: str, wanted: float) -> str:
    overall = means.drop(columns=ours).mean()
    lead = means[ours].mean() - overall.max()
    claim = f"Mean against the best single baseline, {_title(overall.idxmax())}: {lead:+.3f}"
    return verdict(f"{claim}. Target, {wanted:+.2f} or more", lead >= wanted)


def open_set(runs: pd.DataFrame) -> str:
    """OSCR for each table and method, and the rejection rates of twisard's model."""
    means = _by_table(runs, "oscr")
    parts = ["## Open set recognition: OSCR", comparison(means, CLASSIFIER)]
    if CLASSIFIER in means and means.shape[1] > 1:
        gaps = means[CLASSIFIER] - means.drop(columns=CLASSIFIER).max(axis=1)
        worst = f"Worst table against its own best baseline, {gaps.idxmin()}: {gaps.min():+.3f}"
        hindsight = f"Mean against each table's best baseline, picked in hindsight: {gaps.mean():+.3f}"
        verdicts = [
            verdict(f"Mean: {means[CLASSIFIER].mean():.4f}. Target, 0.91", means[CLASSIFIER].mean() >= 0.91),
            _lead(means, CLASSIFIER, 0.02),
            verdict(f"{worst}. Target, -0.04 or more", gaps.min() >= -0.04),
            verdict(f"{hindsight}. Aim, above 0", gaps.mean() > 0),
            f"- Behind the best baseline on: {', '.join(gaps.index[gaps < 0]) or 'no table'}.",
        ]
        parts.append("\n".join(verdicts))
    if CLASSIFIER in means:
        parts += _rejections(runs[runs["method"] == CLASSIFIER])
    return "\n\n".join(parts)


def everyday(runs: pd.DataFrame) -> str:
    """The same on small, mixed and lopsided tables."""
    means = _by_table(runs, "oscr")
    parts = ["## Everyday tables: OSCR", comparison(means, CLASSIFIER)]
    if CLASSIFIER in means and means.shape[1] > 1:
        gap = (means[CLASSIFIER] - means.drop(columns=CLASSIFIER).max(axis=1)).mean()
        parts.append(
            verdict(f"Mean against each table's best baseline: {gap:+.3f}. Target, -0.01", gap >= -0.01)
        )
    if CLASSIFIER in means:
        parts += _rejections(runs[runs["method"] == CLASSIFIER])
    return "\n\n".join(parts)


def _rejections(runs: pd.DataFrame) -> list[str]:
    rates = runs.groupby("table", sort=False).agg(
        known=("known_rejected", "mean"),
        highest=("known_rejected", "max"),
        unknown=("unknown_rejected", "mean"),
    )
    known = rates["known"]
    rows = [[table, *(f"{share:.1%}" for share in shares)] for table, shares in rates.iterrows()]
    rows.append(["mean", f"{known.mean():.1%}", "", f"{rates['unknown'].mean():.1%}"])
    verdicts = [
        verdict(f"Known rows rejected on average: {known.mean():.2%}. Limit, 5.5%", known.mean() <= 0.055),
        verdict(f"On the worst table, {known.idxmax()}: {known.max():.2%}. Limit, 7%", known.max() <= 0.07),
    ]
    return [
        f"## {CLASSIFIER} at a false rejection rate of {RATE:.0%}",
        markdown(["table", "known rows rejected", "in the worst seed", "unknown rows rejected"], rows),
        "\n".join(verdicts),
    ]


def one_class(runs: pd.DataFrame) -> str:
    """AUROC for each table and detector."""
    means = _by_table(runs, "auroc")
    parts = ["## One class against the rest: AUROC", comparison(means, DETECTOR)]
    if DETECTOR in means and means.shape[1] > 1:
        parts.append(_lead(means, DETECTOR, 0))
    return "\n\n".join(parts)


def intrusions(runs: pd.DataFrame) -> str:
    """Alarms on NSL-KDD's test connections, with and without rejection."""
    columns = {
        "unseen_rejected": "unseen attacks rejected",
        "unseen_alarm": "rejected or called an attack",
        "type_alarm": "the same, each type weighing alike",
        "seen_alarm": "seen attacks with an alarm",
        "normal_alarm": "normal traffic with an alarm",
    }
    rows = [
        [f"{_title(method)}, {manner}", *(f"{figures[prefix + name].mean():.1%}" for name in columns)]
        for method, figures in runs.groupby("method", sort=False)
        for prefix, manner in (("", f"rate {RATE:.0%}"), ("closed_", "never rejecting"))
    ]
    first = runs.iloc[0]
    heading = f"## NSL-KDD: {first['unseen_types']} unseen attack types, {first['unseen_rows']:,} rows"
    return f"{heading}\n\n{markdown(['method', *columns.values()], rows)}"


def mixed(runs: pd.DataFrame) -> str:
    """OSCR on business and survey tables, and the share of known rows whose nearest class is right."""
    means, named = _by_table(runs, "oscr"), _by_table(runs, "named").mean()
    parts = ["## Business and survey tables: OSCR", comparison(means, CLASSIFIER)]
    rows = [[_title(method), f"{share:.2%}"] for method, share in named.items()]
    parts.append(markdown(["method", "known rows named rightly"], rows))
    if {CLASSIFIER, "random_forest"} <= {*means}:
        gap = (means[CLASSIFIER] - means.drop(columns=CLASSIFIER).max(axis=1)).mean()
        lead = named[CLASSIFIER] - named["random_forest"]
        verdicts = [
            verdict(f"Mean against each table's best baseline: {gap:+.3f}. Target, -0.01", gap >= -0.01),
            verdict(f"Rows named rightly, against the forest: {lead:+.2%}. Target, 0", lead >= 0),
        ]
        parts.append("\n".join(verdicts))
    if CLASSIFIER in means:
        parts += _rejections(runs[runs["method"] == CLASSIFIER])
    return "\n\n".join(parts)
