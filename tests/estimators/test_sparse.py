"""The default models on wide sparse matrices."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, homogeneity_score, roc_auc_score
from sklearn.preprocessing import normalize

import twisard
from twisard import NoveltyDetector, OpenSetClassifier, WiSARD
from twisard.cli import main
from twisard.evaluation import evaluate
from twisard.model.planning import sparse as planning
from twisard.storage.container import Contents
from twisard.storage.pair import read_pair, write_pair
from twisard.table.sparse import SparseSchema

WIDTH, TOPIC_WORDS, FIRST_RARE, FIRST_UNSEEN = 6000, 20, 1000, 5000
KNOWN = (0, 1, 2, 3)


def documents(topics, n_each, seed, n_common=4, n_rare=3, width=WIDTH):
    """Each row has five words of its topic, some that all topics use, and some rare ones.

    The common words are the first 50 columns, and topic t has the 20 from 100 + 20 t.
    """
    random, y = np.random.default_rng(seed), np.tile(topics, n_each)
    columns = np.column_stack(
        [
            100 + TOPIC_WORDS * y[:, None] + random.integers(0, TOPIC_WORDS, (len(y), 5)),
            random.integers(0, 50, (len(y), n_common)),
            random.integers(FIRST_RARE, FIRST_UNSEEN, (len(y), n_rare)),
        ]
    )
    rows = np.repeat(np.arange(len(y)), columns.shape[1])
    values = random.uniform(0.5, 1.5, columns.size)
    return normalize(sparse.csr_array((values, (rows, columns.ravel())), (len(y), width))), y


def unseen_words(n_rows):
    columns = np.random.default_rng(9).integers(FIRST_UNSEEN, WIDTH, 6 * n_rows)
    cells = np.repeat(np.arange(n_rows), 6), columns
    return normalize(sparse.csr_array((np.ones(len(columns)), cells), (n_rows, WIDTH)))


@pytest.fixture(scope="module")
def known():
    return documents(KNOWN, 100, 0)


@pytest.fixture(scope="module")
def fitted(known):
    return OpenSetClassifier(random_state=0).fit(*known)


@pytest.fixture(scope="module")
def detector(known):
    return NoveltyDetector(random_state=0).fit(known[0])


@pytest.fixture
def narrow(monkeypatch):
    """A short sketch and few folds, which are quicker, for tests that don't depend on their noise."""
    monkeypatch.setattr(planning, "_SKETCH", 128)
    monkeypatch.setattr(planning, "_SKETCH_ALONE", 128)
    monkeypatch.setattr(planning, "_MOST_FOLDS", 5)


@pytest.fixture
def model(known, narrow):
    return OpenSetClassifier(random_state=0).fit(*known)


def test_the_rate_holds_and_unknown_topics_rank_as_with_logistic_regression(fitted, known):
    X, y = documents(range(8), 250, 1)
    decision, is_known = fitted.decide(X), np.isin(y, KNOWN)
    assert 0.01 < 1 - decision.accepted[is_known].mean() < 0.08
    assert (decision.nearest == y)[is_known].mean() > 0.99 and decision.accepted[~is_known].mean() < 0.02
    rival = LogisticRegression(C=30).fit(*known).predict_proba(X).max(axis=1)
    assert roc_auc_score(is_known, decision.score) > roc_auc_score(is_known, rival) - 0.005
    assert (fitted.predict(known[0]) == known[1]).mean() > 0.95


def test_labels_that_mean_nothing_are_not_taken_for_learned(narrow):
    """The regression fits them well, so its own rows must be learned with held-out probabilities."""
    X, y = documents([0], 300, 0, n_common=12)[0], np.arange(300) % 3
    assert OpenSetClassifier(random_state=0).fit(X, y).summary()["held_out_accuracy"] < 0.45


@pytest.mark.parametrize("with_groups", [False, True])
def test_near_copies_leave_the_rate_as_it_is(with_groups, narrow):
    X, y = documents(KNOWN, 25, 0, n_rare=10)
    copies = sparse.vstack([X] * 4, format="csr")
    copies.data *= np.random.default_rng(0).uniform(0.95, 1.05, copies.nnz)
    groups = np.tile(np.arange(100), 4) if with_groups else None
    model = OpenSetClassifier(random_state=0).fit(normalize(copies), np.tile(y, 4), groups)
    assert model.decide(documents(KNOWN, 150, 1, n_rare=10)[0]).accepted.mean() > 0.88


def test_the_detector_keeps_its_rate_and_catches_other_topics(detector):
    assert 0.9 < (detector.predict(documents(KNOWN, 150, 1)[0]) == 1).mean() < 0.99
    assert (detector.predict(documents([5, 6], 100, 1)[0]) == -1).mean() > 0.6


def test_unseen_words_zeros_and_other_lengths_are_unknown(fitted, detector, known):
    rows = sparse.vstack([unseen_words(100), sparse.csr_array((1, WIDTH)), known[0][:5] * 1000])
    assert (fitted.predict(rows) == -1).all() and (detector.predict(rows) == -1).all()


def test_rows_of_zeros_are_passed_over_unless_they_are_common(known, narrow):
    (X, y), zeros = known, sparse.csr_array((60, WIDTH))
    with pytest.warns(UserWarning, match="3 rows were passed over"):
        model = OpenSetClassifier().fit(sparse.vstack([X[:100], zeros[:3]]), y[:103])
    assert model.predict(zeros[:1]) == -1
    model.fit(sparse.vstack([X[:100], zeros]), [*y[:100], *[7] * 60])
    assert model.predict(zeros[:1]) == 7


@pytest.mark.parametrize("n_common", [0, 4])
def test_a_later_class_of_words_that_the_fit_never_saw_is_learned(fitted, n_common):
    (X, y), new = (documents([9], 60, seed, n_common, n_rare=0) for seed in (2, 3))
    old, others = documents(KNOWN, 100, 4), documents([6, 7], 50, 5)[0]
    model = copy.deepcopy(fitted)
    assert (model.predict(new[0]) == -1).all()
    model.partial_fit(X, y)
    assert (model.predict(new[0]) == 9).mean() > 0.85 and (model.predict(old[0]) == old[1]).mean() > 0.9
    assert (model.predict(others) == -1).mean() > 0.9 and (model.predict(unseen_words(100)) == -1).all()


def test_the_first_rows_can_be_forgotten_and_parts_merge_after_saving(model, known, tmp_path):
    (X, y), new, later = known, documents(range(6), 10, 1)[0], documents([9], 20, 2)
    expected = model.score_samples(new)
    np.testing.assert_allclose(
        model.partial_fit(*later).forget(*later).score_samples(new), expected, atol=1e-4
    )
    model.save(tmp_path / "model")
    loaded = twisard.load(tmp_path / "model")
    first, second = (loaded.blank().partial_fit(X[part], y[part]) for part in (slice(150), slice(150, None)))
    np.testing.assert_allclose(first.merge(second).score_samples(new), expected, atol=1e-4)
    assert loaded.forget(X[:40].toarray(), y[:40]).class_counts_.tolist() == [90] * 4
    with pytest.raises(ValueError, match="learned"):
        loaded.forget(X[:40], y[:40])
    assert (loaded.forget_class(3).refit().predict(X[y == 3]) == -1).mean() > 0.9


def test_a_row_gets_the_same_answer_in_any_form_and_batch(fitted, tmp_path):
    X = documents(range(6), 3, 1)[0]
    expected, dense = fitted.score_samples(X), X.toarray()
    halves = sparse.coo_array(X / 2)
    twice = sparse.coo_array((np.tile(halves.data, 2), np.tile(halves.coords, 2)), X.shape)
    gaps = np.where(np.arange(WIDTH) == WIDTH - 1, np.nan, dense)
    forms = (
        dense,
        gaps,
        pd.DataFrame(dense),
        dense.tolist(),
        X.astype(np.float32),
        sparse.csc_matrix(X),
        twice,
    )
    for form in forms:
        assert np.array_equal(fitted.score_samples(form), expected)
    assert [fitted.score_samples(X[[row]])[0] for row in range(X.shape[0])] == expected.tolist()
    fitted.save(tmp_path / "model")
    (tmp_path / "model.state").unlink()
    for other in (twisard.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(other.score_samples(X), expected)
    np.savetxt(tmp_path / "new.csv", dense, "%.17g", ",")
    assert main(["predict", f"{tmp_path}/model", f"{tmp_path}/new.csv", "-o", f"{tmp_path}/out.csv"]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == fitted.predict(X).tolist()


def test_the_sketch_keeps_inner_products():
    X = documents(KNOWN, 25, 1)[0]
    sketch = planning.label_free_schema(X).bind(X).block(0, 100)[:, :-1]
    assert np.std(sketch @ sketch.T - (X @ X.T).toarray()) < 1.2 / np.sqrt(sketch.shape[1])


def test_the_model_file_has_only_columns_that_three_distinct_rows_share(tmp_path, narrow):
    X, y = documents(KNOWN, 30, 0)
    OpenSetClassifier().fit(sparse.vstack([X] * 3), np.tile(y, 3)).save(tmp_path / "model")
    arrays = read_pair(tmp_path / "model", False)[0].arrays
    assert arrays["sparse.shared"].tolist() == np.flatnonzero((X != 0).sum(axis=0) >= 3).tolist()
    assert not [name for name in arrays if "held_out." in name]


@pytest.mark.parametrize("name", ["sparse.shared", "sparse.weights"])
def test_a_damaged_map_is_refused(fitted, tmp_path, name):
    fitted.save(tmp_path / "model")
    version, header, arrays, *_ = read_pair(tmp_path / "model", False)[0]
    damaged = Contents(version, header, arrays | {name: arrays[name][:0:-1]})
    write_pair(tmp_path / "damaged", damaged, None, False, None)
    with pytest.raises(ValueError, match="damaged: its contents"):
        twisard.load(tmp_path / "damaged")


def test_explanations_name_the_column_that_was_added(fitted, detector, known):
    X = known[0][:20].tolil()
    X[:, 5500] = 0.9
    for model in (fitted, detector):
        explanations = model.explain(X)
        assert (explanations.columns[:, 0] == "x5500").mean() >= 0.9
    assert "x5500 is 0.9, and the row would be more familiar without it" in repr(explanations)
    assert len(explanations.to_frame()) == 60
    short = sparse.csr_array(([1.0], ([1], [1])), (2, WIDTH))
    assert fitted.explain(short).columns.tolist() == [["x0", "x1", "x2"], ["x1", "x0", "x2"]]
    assert "like every other column" in str(fitted.explain(short[:1])[0])


def test_new_topics_are_discovered_and_described_by_their_words(fitted):
    X, y = documents(range(6), 50, 1)
    groups = fitted.discover(X)
    assert homogeneity_score(y[y > 3], groups[y > 3]) > 0.8 and (groups[y > 3] >= 0).mean() > 0.8
    for group in fitted.describe_groups(X, groups)[:2]:
        topics = {(int(each.column[1:]) - 100) // TOPIC_WORDS for each in group.contrasts}
        assert topics == {y[group.typical_rows[0]]}
    assert adjusted_rand_score(y, twisard.discover(X)) > 0.8
    assert (fitted.discover(X[y < 5])[y[y < 5] == 4] == 0).mean() > 0.8
    unrelated = documents(range(10, 40), 1, 1)[0]
    assert (twisard.discover(unrelated) == -1).all()


def test_examples_neighbours_and_the_monitor_work_on_vectors(model, known):
    examples = model.examples()
    assert len(examples) == 400 and examples.shape[1] < 10
    with pytest.warns(UserWarning, match="may still reflect the erased rows"):
        assert model.erase(examples["id"][:2]).class_counts_.sum() == 398
    assert model.similar(known[0][:8], 1).classes[:, 0].tolist() == known[1][:8].tolist()
    monitor = twisard.Monitor(model.recalibrate(*documents(KNOWN, 40, 7)))
    assert not monitor.update(documents(KNOWN, 50, 1)[0]).drifted
    assert monitor.update(documents([7], 100, 1)[0]).drifted


def test_evaluation_fits_a_map_in_each_round(narrow):
    readings = []

    class Watched(OpenSetClassifier):
        def decide(self, X):
            readings.append(self.schema_.column_map.n_readings)
            return super().decide(X)

    assert evaluate(*documents([0, 1], 25, 0), model=Watched()).n_rows_used == 50
    assert readings == [2, 2, 2, 0, 0]  # A round that hides one of two classes has nothing to regress.


def test_bad_input_and_export_are_refused(fitted, known, tmp_path):
    X = known[0][:3].tolil()
    X[2, 17] = np.inf
    for form in (X, X.toarray()):
        with pytest.raises(ValueError, match="'x17' holds an infinity in row 2"):
            fitted.predict(form)
    with pytest.raises(ValueError, match="X has 5999 features"):
        fitted.predict(known[0][:, 1:])
    with pytest.raises(ValueError, match="past the limit of 1,048,576"):
        NoveltyDetector().fit(sparse.csr_array((2, 2**20 + 1)))
    with pytest.raises(ValueError, match="can't be exported"):
        fitted.export(tmp_path / "model.h")
    assert not list(tmp_path.iterdir())


def test_memory_follows_the_values_and_not_the_cells(narrow):
    X, y = documents(KNOWN, 50, 0, width=200_000)
    tracemalloc.start()
    try:
        OpenSetClassifier().fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1] * 8 / 4


def test_a_size_bound_holds_with_the_map(narrow, tmp_path):
    model = OpenSetClassifier(max_size=60_000).fit(*documents([0, 1], 30, 0))
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= 60_000 and model.score(*documents([0, 1], 30, 1)) > 0.8


def test_tables_in_sparse_form_keep_their_columns():
    X, y = documents([0, 1], 15, 0)
    measured = sparse.hstack([np.random.default_rng(0).normal(5e4, 1e4, (30, 1)), X[:, :1100]])
    for model, rows in (
        (OpenSetClassifier(), X[:, :500]),
        (OpenSetClassifier(), measured),
        (WiSARD(), X[:, :1100]),
    ):
        assert not isinstance(model.fit_encoding(rows, y).schema_, SparseSchema)


def test_a_large_measurement_does_not_drown_a_very_wide_matrix(narrow):
    def with_income(X, y):
        return sparse.hstack([np.random.default_rng(len(y)).normal(5e4, 1e4, (len(y), 1)), X]), y

    model = OpenSetClassifier().fit(*with_income(*documents(KNOWN, 30, 0, width=20_000)))
    assert model.score(*with_income(*documents(range(6), 40, 1, width=20_000))) > 0.9
