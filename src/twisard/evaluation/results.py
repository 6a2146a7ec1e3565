"""The figures that an evaluation yields."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from twisard.evaluation.metrics import OSCRCurve, share, sweep_threshold
from twisard.evaluation.rounds import NON_TARGETED, Answers, pool_answers
from twisard.model.decision import is_accepted

_OTHER_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)
"""Common false rejection rates, which are reported beside the chosen one."""


class _Outcomes(NamedTuple):
    """What became of some rows. Each row is in exactly one of these masks."""

    named: np.ndarray
    doubtful: np.ndarray
    rejected: np.ndarray


@dataclass(frozen=True)
class Ranking:
    """How well a method's scores put known rows above unseen ones, averaged over the rounds.

    Attributes
    ----------
    oscr, auroc : float
        The areas under the OSCR curve and under the ROC curve.
    unseen_caught : float
        The share of unseen rows below the threshold that rejects exactly the chosen share of known test rows.
    curve : OSCRCurve
        The mean of the rounds' OSCR curves.
    """

    oscr: float
    auroc: float
    unseen_caught: float
    curve: OSCRCurve

    @classmethod
    def of(cls, rounds: list[Answers], rate: float) -> "Ranking | None":
        """Average over the rounds that have both known and unseen test rows; None if none has."""
        rounds = [answers.where(answers.truth != NON_TARGETED) for answers in rounds]
        rounds = [answers for answers in rounds if answers.known.any() and not answers.known.all()]
        if not rounds:
            return None
        curves = [sweep_threshold(each.known, each.truth == each.nearest, each.score) for each in rounds]
        rocs = [sweep_threshold(each.known, each.known, each.score) for each in rounds]
        grid = np.linspace(0, 1, 401)
        return cls(
            oscr=float(np.mean([curve.area for curve in curves])),
            auroc=float(np.mean([roc.area for roc in rocs])),
            unseen_caught=float(np.mean([1 - np.interp(1 - rate, roc[1], roc[0]) for roc in rocs])),
            curve=OSCRCurve(grid, np.mean([np.interp(grid, *curve) for curve in curves], axis=0)),
        )


@dataclass(frozen=True)
class Evaluation:
    """What :func:`twisard.evaluation.evaluate` found.

    Attributes
    ----------
    method : str
        The model's name.
    classes : array
        The labels, in the order of the class numbers in the answers.
    class_counts : array of shape (classes,)
        Rows of each class in the whole table.
    false_reject_rate : float
        The share of known rows that the model was allowed to reject.
    class_rates : array of shape (classes,)
        The rate that each class was held to, or NaN.
    max_error_rate : float or None
        The bound on wrong answers that the model was held to.
    bounds : list of float
        The bounds on wrong answers that were tried, falling. Only an ``OpenSetClassifier`` has any.
    n_rows, n_rows_used, n_rows_compared : int
        Rows in the table, in the sample that was evaluated, and in the one on which methods were compared.
    n_copies : int
        Rows of the sample that repeat another, and were dropped.
    held_out : str
        What was held out whole: "rows", "groups", "near copies" or "stretches of time".
    n_groups : int or None
        The number of groups in the sample, or None if no groups were given.
    left_out : dict
        The reason for each column that was not used.
    moving : list of str
        The columns whose values may only ever advance, such as dates or counters. The model treats a value
        beyond their training range as missing.
    full_rounds, hiding_rounds : list of Answers
        The rounds with every class in training, and those with some hidden.
    comparison : dict of method to Ranking
        Empty unless a comparison was asked for and there were classes to hide.
    """

    method: str
    classes: np.ndarray
    class_counts: np.ndarray
    false_reject_rate: float
    class_rates: np.ndarray
    max_error_rate: float | None
    bounds: list[float]
    n_rows: int
    n_rows_used: int
    n_rows_compared: int
    n_copies: int
    held_out: str
    n_groups: int | None
    left_out: dict[str, str]
    moving: list[str]
    full_rounds: list[Answers]
    hiding_rounds: list[Answers]
    comparison: dict[str, Ranking]

    @cached_property
    def known(self) -> Answers:
        """Test rows of known classes, from the rounds with every class in training."""
        answers = pool_answers(self.full_rounds)
        return answers.where(answers.known)

    @cached_property
    def unseen(self) -> Answers:
        """Test rows of each class, from the round in which it was hidden."""
        answers = pool_answers(self.hiding_rounds or self.full_rounds)
        return answers.where(~answers.known & (answers.truth != NON_TARGETED))

    @cached_property
    def ranking(self) -> Ranking | None:
        """OSCR and AUROC; None where no class could be hidden."""
        return Ranking.of(self.hiding_rounds, self.false_reject_rate)

    def at_rate(self, rate: float) -> dict[str, float]:
        """Compute the shares of rows that are recognised and rejected at a false rejection rate.

        Parameters
        ----------
        rate : float
            The false rejection rate. The classes' own rates apply only if it equals ``false_reject_rate``.
            A ``max_error_rate`` applies at every rate, by the confidence that it needs at that one.

        Returns
        -------
        dict of str to float
            ``false_reject_rate``, ``known_recognised``, ``known_misnamed``, ``known_rejected``,
            ``known_doubtful``, ``unseen_caught``, ``unseen_doubtful`` and ``non_targeted_rejected``, as in
            :meth:`to_json`. A share with no rows to count is NaN.
        """
        full, right = pool_answers(self.full_rounds), self.known.nearest == self.known.truth
        known, unseen, non_targeted = (
            self._outcomes(answers, rate, self.max_error_rate)
            for answers in (self.known, self.unseen, full.where(full.truth == NON_TARGETED))
        )
        return {
            "false_reject_rate": rate,
            "known_recognised": share(known.named & right),
            "known_misnamed": share(known.named & ~right),
            "known_rejected": share(known.rejected),
            "known_doubtful": share(known.doubtful),
            "unseen_caught": share(~unseen.named),
            "unseen_doubtful": share(unseen.doubtful),
            "non_targeted_rejected": share(~non_targeted.named),
        }

    def other_rates(self) -> list[dict[str, float]]:
        """Compute the shares at the chosen false rejection rate, and at 1%, 2%, 5%, 10% and 20%.

        Returns
        -------
        list of dict
            The result of :meth:`at_rate` for each rate, in rising order.
        """
        return [self.at_rate(rate) for rate in sorted({*_OTHER_RATES, self.false_reject_rate})]

    def error_bounds(self) -> list[dict[str, Any]]:
        """Compute what each bound on wrong answers costs and gains, at the chosen false rejection rate.

        Each round's model chose its confidence from its training rows, so the test rows can exceed a bound.

        Returns
        -------
        list of dict
            First for no bound, and then for each of ``bounds``: the ``max_error_rate``, the shares of known
            rows that get a class (``known_answered``) and that are doubtful (``known_doubtful``), the share
            of the former that is wrong (``answers_wrong``), and the share of unseen rows that get no class
            (``unseen_caught``). The list is empty if no bound was tried.
        """
        wrong, figures = self.known.nearest != self.known.truth, []
        for bound in [None, *self.bounds] if self.bounds else []:
            known, unseen = (
                self._outcomes(answers, self.false_reject_rate, bound)
                for answers in (self.known, self.unseen)
            )
            figures.append(
                {
                    "max_error_rate": bound,
                    "known_answered": share(known.named),
                    "known_doubtful": share(known.doubtful),
                    "answers_wrong": share(wrong[known.named]),
                    "unseen_caught": share(~unseen.named),
                }
            )
        return figures

    def _outcomes(self, answers: Answers, rate: float, bound: float | None) -> _Outcomes:
        familiar = answers.accepted if rate == self.false_reject_rate else is_accepted(answers.p_value, rate)
        unsure = np.zeros_like(familiar) if bound is None else answers.unsure[:, self.bounds.index(bound)]
        return _Outcomes(familiar & ~unsure, familiar & unsure, ~familiar)

    def _confusion(self, answers: Answers, rows: np.ndarray) -> coo_array:
        size = len(self.classes) + 1
        named = self._outcomes(answers, self.false_reject_rate, self.max_error_rate).named
        columns = np.where(named, answers.nearest, size - 1)
        return coo_array((np.ones(len(rows), dtype=np.int64), (rows, columns)), shape=(size, size))

    def confusion(self) -> coo_array:
        """Count the test rows by true class and predicted class.

        Returns
        -------
        coo_array of shape (classes + 1, classes + 1)
            True classes are rows and predictions are columns. The last of each stands for "unknown",
            which is also the prediction for a doubtful row.
        """
        last = np.full(len(self.unseen.truth), len(self.classes))
        return (self._confusion(self.known, self.known.truth) + self._confusion(self.unseen, last)).tocoo()

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """One row for each class: what became of its rows while it was known, and while it was hidden."""
        known = self._confusion(self.known, self.known.truth).tocsr()[:-1]
        hidden = self._confusion(self.unseen, self.unseen.truth).tocsr()[:-1]
        n_known, n_hidden = (pd.Series(counts.sum(axis=1)).replace(0, np.nan) for counts in (known, hidden))
        outcomes = self._outcomes(self.known, self.false_reject_rate, self.max_error_rate)
        rejected, doubtful = (
            np.bincount(self.known.truth[rows], minlength=len(self.classes))
            for rows in (outcomes.rejected, outcomes.doubtful)
        )
        accepted = hidden[:, :-1]
        most = accepted.max(axis=1).toarray().ravel()
        passes_for = self.classes.astype(object)[np.ravel(accepted.argmax(axis=1))]
        return pd.DataFrame(
            {
                "label": pd.Series(self.classes.tolist(), dtype=object),
                "rows": self.class_counts,
                "recognised": known.diagonal() / n_known,
                "rejected": rejected / n_known,
                "own_rate": self.class_rates,
                "caught_when_hidden": hidden[:, [-1]].toarray().ravel() / n_hidden,
                "passes_for": pd.Series(np.where(most > 0, passes_for, np.array(None)), dtype=object),
                "passes_for_share": most / n_hidden,
                "doubtful": doubtful / n_known,
            }
        )

    def to_json(self) -> dict[str, Any]:
        """Give every figure as plain JSON values, under the following keys.

        method, rows, rows_used, copies_dropped, held_out, groups, columns_left_out
            What was evaluated.
        known_recognised, known_misnamed, known_rejected, known_doubtful
            Shares of known rows at ``false_reject_rate`` and ``max_error_rate``. They add up to 1.
        unseen_caught, non_targeted_rejected
            The shares of hidden classes' rows, and of rows labelled "unknown", that get no class.
        unseen_doubtful
            The share of hidden classes' rows that are caught only because they are doubtful.
        oscr, auroc
            Means over the rounds that hide classes.
        rates
            The same shares at other rates, without the classes' own.
        error_bounds
            What :meth:`error_bounds` gives.
        classes
            For each: label, rows, recognised, rejected, own_rate, caught_when_hidden, passes_for,
            passes_for_share and doubtful.
        comparison, rows_compared
            For each method: oscr, auroc and unseen_caught, as in :class:`Ranking`.

        Returns
        -------
        dict
            The figures. Shares run from 0 to 1, and one that was not measured is None.
        """
        figures = {
            "method": self.method,
            "rows": self.n_rows,
            "rows_used": self.n_rows_used,
            "copies_dropped": self.n_copies,
            "held_out": self.held_out,
            "groups": self.n_groups,
            "columns_left_out": self.left_out,
            **self.at_rate(self.false_reject_rate),
            "max_error_rate": self.max_error_rate,
            "oscr": self.ranking and self.ranking.oscr,
            "auroc": self.ranking and self.ranking.auroc,
            "rates": self.other_rates(),
            "error_bounds": self.error_bounds(),
            "classes": self.by_class.to_dict("records"),
            "rows_compared": self.n_rows_compared,
            "comparison": [
                {"method": name, "oscr": each.oscr, "auroc": each.auroc, "unseen_caught": each.unseen_caught}
                for name, each in self.comparison.items()
            ],
        }
        return _without_nan(figures)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
