import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as reference

from twisard import evaluation

CLASSES = [0, 1, 2]
ROWS = st.lists(
    st.tuples(st.integers(0, 4), st.integers(-1, 2), st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0])),
    min_size=4,
    max_size=40,
)


@pytest.mark.parametrize(
    ("counts", "printed"), [((1, 3, 11), 0.43), ((1, 6, 11), 0.56), ((2, 2, 2), 1.0), ((5, 5, 6), 0.91)]
)
def test_coverage_gives_the_papers_figures(counts, printed):
    assert evaluation.coverage(*counts) == pytest.approx(printed, abs=0.005)


def test_openness():
    assert evaluation.openness(4, 4, 4) == 0
    assert evaluation.openness(1, 2, 15) == pytest.approx(0.5)


@pytest.mark.parametrize("counts", [(0, 1, 1), (3, 2, 5), (2, 6, 5)])
@pytest.mark.parametrize("measure", [evaluation.openness, evaluation.coverage])
def test_impossible_class_counts_are_refused(measure, counts):
    with pytest.raises(ValueError, match="n_targeted <= n_trained"):
        measure(*counts)


@given(ROWS)
def test_label_measures_equal_scikit_learns_once_unknowns_share_a_label(rows):
    truth, answers, _ = map(np.array, zip(*rows, strict=True))
    merged = np.where(truth > 2, -1, truth)
    assume((merged == -1).any() and (merged != -1).any())
    given_ = (truth, answers, CLASSES)
    confusion = reference.confusion_matrix(merged, answers, labels=[*CLASSES, -1])
    assert evaluation.open_set_confusion(*given_).tolist() == confusion.tolist()
    assert evaluation.open_set_f1(*given_) == pytest.approx(
        reference.f1_score(merged, answers, average="macro")
    )
    present = sorted({*merged, *answers} - {-1})
    assert evaluation.open_set_f1(*given_, include_unknown=False) == pytest.approx(
        reference.f1_score(merged, answers, labels=present, average="macro")
    )
    precision = reference.precision_score(merged == -1, answers == -1, zero_division=0)
    assert evaluation.rejection_precision(*given_) == pytest.approx(precision)
    assert evaluation.rejection_recall(*given_) == pytest.approx(confusion[3, 3] / confusion[3].sum())
    assert evaluation.false_rejection_rate(*given_) == pytest.approx(
        confusion[:3, 3].sum() / confusion[:3].sum()
    )
    assert evaluation.known_accuracy(*given_) == pytest.approx(
        confusion[:3, :3].trace() / confusion[:3].sum()
    )


@given(ROWS)
def test_areas_equal_a_count_over_all_pairs_of_a_known_and_an_unknown_row(rows):
    rows = [(truth, nearest % 3, score) for truth, nearest, score in rows]
    pairs = [
        (truth == nearest, 1 if score > other else 0.5 if score == other else 0)
        for truth, nearest, score in rows
        for other_truth, _, other in rows
        if truth <= 2 < other_truth
    ]
    assume(pairs)
    truth, nearest, scores = zip(*rows, strict=True)
    assert evaluation.oscr(truth, nearest, scores, CLASSES) == pytest.approx(
        np.mean([a * b for a, b in pairs])
    )
    assert evaluation.open_set_auroc(truth, scores, CLASSES) == pytest.approx(np.mean([b for _, b in pairs]))


def test_numbers_beside_a_text_unknown_keep_their_class():
    assert evaluation.known_accuracy([1, 2, 7], [1, "unknown", "unknown"], np.array([1, 2], np.uint8)) == 0.5


def test_a_share_of_no_rows_is_nan():
    assert np.isnan(evaluation.rejection_recall([0, 1], [0, -1], CLASSES))
    assert np.isnan(evaluation.false_rejection_rate([5, 6], [0, -1], CLASSES))


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        ([0, 1], [1, 2], "no unknown rows"),
        ([7, 8], [1, 2], "no known rows"),
        ([0, 7], [1, np.nan], "NaN"),
        ([0, 7], [1], "one score for each"),
    ],
)
def test_scores_that_make_no_curve_are_refused(truth, scores, message):
    with pytest.raises(ValueError, match=message):
        evaluation.oscr(truth, [0, 0], scores, CLASSES)
