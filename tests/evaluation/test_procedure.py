import copy
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from twisard import ColumnsLeftOutWarning, OpenSetClassifier
from twisard.evaluation import Baseline, evaluate, procedure, wording
from twisard.evaluation.rounds import choose_rows


def table(centres, size=100):
    """Round classes along a line, so that it is known beforehand which can be told apart."""
    rows = np.repeat(list(centres.values()), size)[:, None]
    return rows + np.random.default_rng(0).normal(size=(len(rows), 3)), np.repeat(list(centres), size)


def quick(*arguments, **options):
    return evaluate(*arguments, model=Baseline(), **options)


def test_twins_pass_for_each_other_and_a_distant_class_is_caught():
    result = evaluate(*table({"twin 1": 0, "twin 2": 0, "far": 30}, 200))
    figures = json.loads(json.dumps(result.to_json(), allow_nan=False))
    far, first, second = figures["classes"]
    assert (far["caught_when_hidden"], far["passes_for"]) == (1, None)
    assert (first["passes_for"], second["passes_for"]) == ("twin 2", "twin 1")
    assert min(first["passes_for_share"], second["passes_for_share"], far["recognised"]) > 0.8
    assert figures["known_rejected"] == pytest.approx(0.05, abs=0.04)
    assert figures["known_misnamed"] == pytest.approx(0.95 / 3, abs=0.08)
    assert figures["unseen_caught"] == pytest.approx(1 / 3 + 0.05 * 2 / 3, abs=0.07)
    counts = result.confusion().toarray()
    assert counts.sum(axis=1).tolist() == [180, 180, 180, 600]
    assert counts[3, 3] / 600 == figures["unseen_caught"]
    assert counts[:3, :3].trace() / 540 == figures["known_recognised"]


def test_areas_average_a_perfect_round_and_two_of_chance():
    result = quick(*table({"twin 1": 0, "twin 2": 0, "far": 30}, 400))
    # With "far" hidden, only half the known twins get their own name.
    assert (result.ranking.auroc, result.ranking.oscr) == pytest.approx((2 / 3, 1 / 2), abs=0.04)
    assert result.ranking.curve.area == pytest.approx(result.ranking.oscr, abs=0.005)


def test_too_few_rows_to_reject_any_are_named_as_the_cause():
    few, many = (" ".join(wording.answer(quick(*table({"a": 0, "b": 50}, size)))) for size in (10, 200))
    assert "too few rows" in few
    assert "too few rows" not in many


def test_another_rate_in_the_table_equals_an_evaluation_at_that_rate():
    X, y = table({"a": 0, "b": 2, "c": 4})
    assert quick(X, y, false_reject_rate=0.2).to_json()["rates"] == quick(X, y).to_json()["rates"]


def test_groups_expose_a_model_that_only_remembers_people():
    rng = np.random.default_rng(0)
    people = rng.permutation(np.repeat(np.arange(24), 20))  # Each has too many rows to be near copies.
    X, y = rng.normal(size=(24, 4))[people] + rng.normal(0, 0.01, (480, 4)), people % 3
    assert quick(X, y).at_rate(0.05)["known_recognised"] > 0.85
    grouped = quick(X, y, groups=people).at_rate(0.05)
    assert grouped["known_recognised"] < 0.5
    assert grouped["known_rejected"] < 0.4


def test_a_class_from_one_group_is_hidden_but_is_never_the_only_one_to_learn_from():
    X, y = table({"normal": 0, "rare": 30})
    result = evaluate(X, y, groups=np.r_[np.arange(100) // 10, [10] * 100])
    assert [row["caught_when_hidden"] for row in result.to_json()["classes"]] == [None, 1]
    assert "Classes that the groups did not allow to be tested while hidden: 1." in wording.procedure(result)


def test_many_classes_and_rows_take_13_fits_on_a_sample_and_every_class_is_hidden():
    calls = []
    X, y = table({index: 10 * index for index in range(150)}, 200)
    result = quick(X, y, max_rows=1500, progress=lambda *call: calls.append(call))
    assert calls == [(done, 13) for done in range(1, 14)]
    assert (result.n_rows, result.n_rows_used) == (30_000, 1500)
    assert result.by_class["caught_when_hidden"].min() == 1
    assert "A random sample of 1,500 of the 30,000 rows was used." in wording.procedure(result)


def test_a_sample_keeps_proportions_and_small_classes():
    codes = np.repeat([-1, 0, 1, 2], [3, 90_000, 10_000, 12])
    counts = np.bincount(codes[choose_rows(codes, 1000, np.random.RandomState(0))] + 1)
    assert counts.sum() <= 1000
    assert counts.tolist() == pytest.approx([3, 880, 107, 10], abs=2)


def test_without_labels_only_the_false_rejection_rate_is_claimed():
    result = evaluate(table({"a": 0}, 600)[0], compare=True)
    figures = result.to_json()
    assert figures["known_rejected"] == pytest.approx(0.05, abs=0.04)
    assert (figures["unseen_caught"], figures["oscr"], figures["comparison"]) == (None, None, [])
    assert "not measured" in wording.answer(result)[-1]


def test_two_classes_are_compared_with_the_one_class_methods():
    result = evaluate(*table({"a": 0, "b": 20}), compare=True)
    assert [*result.comparison] == [
        "OpenSetClassifier",
        "nearest neighbour",
        "one-class SVM",
        "Isolation Forest",
        "LOF",
        "5-NN distance",
    ]
    assert result.at_rate(0.05)["unseen_caught"] == 1
    assert (result.comparison["LOF"].oscr, result.comparison["LOF"].unseen_caught) == pytest.approx((1, 1))


def test_every_method_is_compared_on_the_same_smaller_sample(monkeypatch):
    monkeypatch.setattr(procedure, "MOST_ROWS_COMPARED", 60)
    X, y = table({"a": 0, "b": 2, "c": 4})
    first, second = (evaluate(X, y, compare=True, model=Baseline(method)) for method in ("osnn", "evm"))
    assert (first.n_rows_used, first.n_rows_compared, len(first.comparison)) == (300, 60, 8)
    assert first.comparison["OSNN"].oscr == second.comparison["OSNN"].oscr != first.ranking.oscr


def test_non_targeted_rows_are_no_class_and_are_counted_apart():
    figures = quick(*table({"a": 0, "b": 0, "unknown": 40})).to_json()
    assert [row["label"] for row in figures["classes"]] == ["a", "b"]
    assert figures["non_targeted_rejected"] == 1
    assert figures["unseen_caught"] < 0.2


def test_a_class_of_one_row_is_hidden_but_not_claimed_to_be_recognised():
    X, y = table({"a": 0, "b": 10})
    lonely = quick(np.r_[X, [[50, 50, 50]]], [*y, "c"]).to_json()["classes"][2]
    assert (lonely["recognised"], lonely["caught_when_hidden"]) == (None, 1)


def test_a_sparse_table_and_a_frame_with_an_id_give_the_arrays_figures():
    X, y = table({"a": 0, "b": 2, "c": 4})
    expected = quick(X, y).to_json()
    assert quick(sparse.csr_array(X), y).to_json() == expected
    with pytest.warns(ColumnsLeftOutWarning) as caught:
        figures = quick(pd.DataFrame(X, columns=list("uvw")).assign(id=range(300)), y).to_json()
    assert len(caught) == 1
    assert list(figures["columns_left_out"]) == ["id"]
    assert figures | {"columns_left_out": {}} == expected


def test_a_text_column_is_used_as_categories():
    X, y = table({"a": 0, "b": 0, "c": 0})
    shares = evaluate(pd.DataFrame({"noise": X[:, 0], "kind": y}), y).at_rate(0.05)
    assert shares["known_misnamed"] == 0
    assert shares["unseen_caught"] > 0.9


ROWS, LABELS = table({"a": 0, "b": 5}, 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": ROWS[8:12], "y": LABELS[8:12]}, "at least 10 rows"),
        ({"y": np.arange(20)}, "IDs or measurements"),
        ({"y": ["unknown"] * 20}, "rows of known classes, got 0"),
        ({"groups": np.arange(20) % 2}, "3 groups"),
        ({"groups": np.repeat([0, 1, 2], [5, 5, 10])}, "some class needs rows in 3 groups"),
        ({"groups": [None, *range(19)]}, "have no group"),
        ({"groups": [1, 2, 3]}, "one value for each"),
        ({"false_reject_rate": 5}, "false_reject_rate"),
        ({"X": np.where(np.arange(20)[:, None] == 17, np.inf, ROWS)}, "17"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"X": ROWS, "y": LABELS} | arguments)


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1e-5, "0.1%"), (0.5, "50.0%"), (0.99999, "99.9%"), (1, "100%"), (np.nan, "-")],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert wording.percent(share) == text


@pytest.mark.filterwarnings("ignore:Even the model")
def test_each_bound_gives_what_a_model_with_that_bound_answers(monkeypatch):
    X, y = table({"a": 0, "b": 1, "c": 30}, 400)
    decisions, decide = {bound: [] for bound in (None, 0.1, 0.05, 0.02, 0.01)}, OpenSetClassifier.decide

    def decide_under_each_bound(model, rows):
        for bound, made in decisions.items():
            made.append(decide(copy.copy(model).set_params(max_error_rate=bound), rows).label)
        return decide(model, rows)

    monkeypatch.setattr(OpenSetClassifier, "decide", decide_under_each_bound)
    result = evaluate(X, y)
    truth = np.concatenate([each.truth for each in result.full_rounds])
    hidden = np.concatenate([~each.known for each in result.hiding_rounds])
    for figures, (bound, labels) in zip(result.error_bounds(), decisions.items(), strict=True):
        known, unseen = np.concatenate(labels[:3]), np.concatenate(labels[3:])[hidden]
        assert figures["max_error_rate"] == bound
        assert figures["known_answered"] == np.mean(known >= 0)
        assert figures["answers_wrong"] == np.mean((known != truth)[known >= 0]) < (bound or 1) + 0.02
        assert figures["unseen_caught"] == np.mean(unseen < 0)


def test_a_models_own_bound_adds_no_false_rejections():
    X, y = table({"a": 0, "b": 1, "c": 30}, 400)
    plain, strict = (evaluate(X, y, model=OpenSetClassifier(max_error_rate=bound)) for bound in (None, 0.05))
    before, after, row = plain.to_json(), strict.to_json(), plain.error_bounds()[2]
    assert after["known_rejected"] == before["known_rejected"]
    assert strict.by_class["rejected"].equals(plain.by_class["rejected"])
    assert after["known_doubtful"] == row["known_doubtful"] > 0.1 and before["known_doubtful"] == 0
    assert after["known_recognised"] + after["known_misnamed"] == pytest.approx(row["known_answered"])
    assert after["unseen_caught"] == pytest.approx(before["unseen_caught"] + after["unseen_doubtful"])
    assert (strict.by_class["doubtful"] > 0.1).tolist() == [True, True, False]


def test_only_an_open_set_classifier_is_tried_with_bounds():
    X, y = table({"a": 0, "b": 5})
    assert quick(X, y).error_bounds() == []
    assert len(evaluate(X, y).error_bounds()) == 5
    with pytest.raises(ValueError, match="max_error_rate needs labels and an OpenSetClassifier"):
        quick(X, y, max_error_rate=0.1)
