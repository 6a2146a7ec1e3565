"""The evaluation of open set recognition on a table, by hiding its classes from training in turn."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state, check_scalar

from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.evaluation.baselines import METHODS, Baseline, methods_for
from twisard.evaluation.results import Evaluation, Ranking
from twisard.evaluation.rounds import (
    NON_TARGETED,
    Answers,
    Method,
    Subset,
    choose_rows,
    full_splits,
    hiding_splits,
    number_groups,
    run_round,
)
from twisard.evaluation.splitters import Split
from twisard.limits import check_limit
from twisard.model.batch import Batch, learnable, with_overlap_groups
from twisard.model.calibration.class_rates import check_class_rates, rates_of
from twisard.model.calibration.rows import Basis
from twisard.model.planning.sparse import label_free_schema
from twisard.native.threads import count_threads
from twisard.parameters import check_error_rate, check_rate, option_name
from twisard.signals.choices import Choices
from twisard.signals.log import to_learn
from twisard.table.labels import check_labels, non_targeted_label, number_labels
from twisard.table.media import SIGNAL
from twisard.table.names import list_names
from twisard.table.rows import Labelled, check_finite, take_rows
from twisard.table.sparse import tidy

_MOST_ROWS = 50_000
"""The default size of the sample, which bounds the time that an evaluation takes."""
_MOST_CELLS = 20_000_000
"""The default sample of a wide table is cut to about this many cells."""
MOST_ROWS_COMPARED = 6_000
"""The sample size for a comparison. Most baselines take time, and some memory, quadratic in the rows."""
_MOST_CLASSES_COMPARED = 1_000
_FEWEST_ROWS = 10
_OTHER_BOUNDS = (0.1, 0.05, 0.02, 0.01)
"""Common bounds on wrong answers, which are reported beside the chosen one."""


def evaluate(
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    false_reject_rate: float = 0.05,
    class_rates: Any = None,
    max_error_rate: float | None = None,
    compare: bool = False,
    model: Method | None = None,
    categorical: Any = None,
    keep: Any = None,
    max_rows: int | None = None,
    random_state: Any = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Measure how many known rows are recognised, and how many rows of an unseen class are caught.

    Three rounds train on every class and test on held-out rows. Up to ten more hide each class once. The time
    is therefore bounded, however many rows and classes the table has. A sample is in proportion to the
    classes, with up to ten rows of each reserved.

    A class of one row or one group is not tested while it is known, and a round that leaves no class with two
    groups is skipped. With two classes, each is the only known class in turn, and the comparison is with
    the one-class methods.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
        The table. It may have categories and empty cells.
    y : array of shape (rows,), optional
        Labels. Rows labelled "unknown" are non-targeted. Without labels all rows are one class, and only the
        false rejection rate can be measured.
    groups : array of shape (rows,), optional
        No group is both trained and tested on, and the model calibrates on whole groups.
    false_reject_rate : float, default=0.05
        The share of known rows that the model may reject.
    class_rates : dict or "each", optional
        As for ``OpenSetClassifier``, and by default the model's.
    max_error_rate : float, optional
        As for ``OpenSetClassifier``, and by default the model's. The cost of a few common bounds is measured
        in any case.
    compare : bool, default=False
        Also rank the classic methods, on a sample of at most 6,000 rows.
    model : estimator, optional
        By default an ``OpenSetClassifier``, or without labels a ``NoveltyDetector``. Pass one of these to set
        its ``n_jobs``, ``window``, ``embedder`` or embedded columns, or a
        :class:`~twisard.evaluation.Baseline`. Its ``false_reject_rate``, ``categorical`` and ``keep`` are
        replaced by those given here.
    categorical, keep : names or positions, optional
        Columns to treat as categories, and columns to use although they look like IDs.
    max_rows : int, optional
        A larger table is sampled. By default 50,000, and fewer past 400 columns.
    random_state : int, RandomState or None, default=0
        Seeds the sample and the splits.
    progress : callable, optional
        Called after each fit with the number of fits done and the number in all.

    Returns
    -------
    Evaluation
        The shares of rows that were recognised and rejected, in all and for each class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from twisard.evaluation import evaluate
    >>> result = evaluate(*load_iris(return_X_y=True))
    >>> result.by_class["rows"].tolist()
    [50, 50, 50]
    >>> result.ranking.auroc > 0.8
    True
    """
    check_rate(false_reject_rate)
    bound = check_error_rate(max_error_rate)
    if model is None:
        model = NoveltyDetector() if y is None else OpenSetClassifier()
    embedding = OpenSetClassifier() if isinstance(model, Baseline) else model
    choices = Choices.of(embedding)._replace(categorical=categorical, keep=keep)
    sparse, threads = label_free_schema(X, categorical), count_threads(embedding.n_jobs)
    schema = sparse or choices.schema_of(X, None if isinstance(model, NoveltyDetector) else y)
    X, y, groups = to_learn(schema, Labelled(X, y, groups), threads)
    rows = schema.bind(X, threads, embedding.embedder)
    if max_rows is None:  # The baselines make sparse rows dense.
        n_cells = schema.n_inputs if sparse and (compare or model is not embedding) else len(schema.sources)
        max_rows = min(_MOST_ROWS, max(1_000, _MOST_CELLS // n_cells))
    check_scalar(max_rows, "max_rows", Integral, min_val=_FEWEST_ROWS)
    classes, codes = _number_classes(
        y, len(rows), "auto" if isinstance(model, NoveltyDetector) else model.unknown_label
    )
    if compare:
        check_limit("the number of classes for a comparison", len(classes), _MOST_CLASSES_COMPARED)
    if groups is None and SIGNAL in schema.kinds:  # Windows that overlap are not tested on each other.
        groups = with_overlap_groups(Batch(rows, schema, classes, codes - codes.min(), None)).groups
    group_numbers = number_groups(groups, len(rows))

    # The whole table is checked here, because the models see only the sampled rows.
    check_finite(rows, schema.sources)
    schema, rows = schema.without_moving(rows, codes, keep)
    rng = check_random_state(random_state)
    usable = learnable(schema, rows) if schema.widths else np.arange(len(rows))
    chosen = usable[choose_rows(codes[usable], max_rows, rng)]
    chosen_groups = None if group_numbers is None else group_numbers[chosen]
    matrix = tidy(X)[chosen] if sparse else None
    sample = Subset(take_rows(rows, chosen), schema, codes[chosen], chosen_groups, matrix=matrix)
    sample = sample.with_dependent_rows()
    if np.bincount(sample.codes[sample.codes != NON_TARGETED]).max() < 2:
        raise ValueError("the rows of each class are all copies of one row, so none can be tested on")
    model = clone(model).set_params(false_reject_rate=false_reject_rate, keep=None)
    rates, bounds = np.full(len(classes), np.nan), []
    if isinstance(model, OpenSetClassifier):
        rates = _class_rates(
            model.class_rates if class_rates is None else class_rates, classes, false_reject_rate
        )
        model.class_rates = {code: rate for code, rate in enumerate(rates.tolist()) if not np.isnan(rate)}
        # The rounds apply every bound themselves, so that one fit serves them all.
        bound, model.max_error_rate = bound or check_error_rate(model.max_error_rate), None
        others = _OTHER_BOUNDS if len(classes) > 1 else ()
        bounds = sorted({*others, bound} if bound else others, reverse=True)
    elif class_rates is not None or bound is not None:
        given = option_name("max_error_rate") if bound else option_name("class_rates", "--class-rate")
        raise ValueError(f"{given} needs labels and an OpenSetClassifier")
    name = METHODS[model.method].title if isinstance(model, Baseline) else type(model).__name__

    full, hiding = full_splits(sample, rng), hiding_splits(sample, len(classes), rng)
    jobs = [(model, sample, full), (model, sample, hiding)]
    rivals: dict[str, Method] = {}
    small, small_hiding = sample, hiding
    if compare and hiding:
        keys = methods_for(len(classes) - 1)
        rivals = {METHODS[key].title: Baseline(key, false_reject_rate=None) for key in keys}
        rivals.pop(name, None)
        if len(sample) > MOST_ROWS_COMPARED:
            small = sample.take(choose_rows(sample.codes, MOST_ROWS_COMPARED, rng))
            small_hiding, rivals = hiding_splits(small, len(classes), rng), {name: model} | rivals
        jobs += [(rival, small, small_hiding) for rival in rivals.values()]
    full_rounds, hiding_rounds, *rival_rounds = _run_rounds(jobs, bounds, progress)

    compared = {name: hiding_rounds} | dict(zip(rivals, rival_rounds, strict=True)) if rivals else {}
    rankings = {title: Ranking.of(rounds, false_reject_rate) for title, rounds in compared.items()}
    return Evaluation(
        method=name,
        classes=classes,
        class_counts=np.bincount(codes[codes != NON_TARGETED]),
        false_reject_rate=float(false_reject_rate),
        class_rates=rates,
        max_error_rate=bound,
        bounds=bounds,
        n_rows=len(usable),
        n_rows_used=len(chosen),
        n_copies=len(chosen) - len(sample),
        held_out=str(Basis.of(sample.dependent, groups is not None)),
        n_rows_compared=len(small) if rivals else 0,
        n_groups=None if chosen_groups is None else len(np.unique(chosen_groups)),
        left_out=dict(schema.left_out),
        moving=list(schema.usable),
        full_rounds=full_rounds,
        hiding_rounds=hiding_rounds,
        comparison={title: ranking for title, ranking in rankings.items() if ranking is not None},
    )


def _class_rates(class_rates: Any, classes: np.ndarray, general: float) -> np.ndarray:
    """Give each class's own false rejection rate, or NaN for a class that has none."""
    check_class_rates(class_rates)
    if isinstance(class_rates, Mapping) and (absent := set(class_rates) - set(classes.tolist())):
        raise ValueError(
            f"a rate is set for {list_names(sorted(absent, key=str))}, but there is no such class"
        )
    return rates_of(class_rates, classes, general)


def _number_classes(y: Any, n_rows: int, unknown_label: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's class number."""
    if y is None:
        classes, codes = np.array(["all rows"]), np.zeros(n_rows, dtype=np.int64)
    else:
        classes, codes = number_labels(check_labels(y, n_rows), non_targeted_label(unknown_label))
    counts = np.bincount(codes)[: len(classes)]
    if counts.sum() < _FEWEST_ROWS:
        raise ValueError(
            f"an evaluation takes at least {_FEWEST_ROWS} rows of known classes, got {counts.sum()}"
        )
    if 2 * (alone := np.count_nonzero(counts == 1)) > counts.sum():
        raise ValueError(
            f"{alone:,} of {counts.sum():,} rows are the only row of their class, and cannot be both trained "
            "and tested on: are the labels IDs or measurements?"
        )
    return classes, np.where(codes < len(classes), codes, NON_TARGETED)


def _run_rounds(
    jobs: list[tuple[Method, Subset, list[Split]]],
    bounds: list[float],
    progress: Callable[[int, int], None] | None,
) -> list[list[Answers]]:
    """Run each job's model on each of its splits, and report progress after every fit."""
    total, done = sum(len(splits) for _, _, splits in jobs), 0
    results: list[list[Answers]] = []
    for model, sample, splits in jobs:
        results.append([])
        for split in splits:
            results[-1].append(run_round(model, sample, split, bounds))
            done += 1
            if progress is not None:
                progress(done, total)
    return results
