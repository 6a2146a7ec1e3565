"""The default models' promises, by simulation."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from twisard import NoveltyDetector, OpenSetClassifier


def simulate(random, n_rows, n_classes=4, n_columns=8, noise="standard_normal", gap=4):
    centres = gap * random.standard_normal((n_classes, n_columns))
    labels = np.arange(n_rows) % n_classes
    return centres[labels] + getattr(random, noise)(size=(n_rows, n_columns)), labels


@pytest.mark.parametrize(
    ("n_train", "settings"),
    [
        (60, {}),
        (120, {"n_columns": 200, "gap": 0.5}),
        (150, {"n_columns": 40, "noise": "standard_cauchy"}),
        (210, {"n_columns": 30, "gap": 0.5}),
        (400, {"n_columns": 100, "gap": 0.3}),
        (400, {"n_classes": 100, "gap": 2}),
        (600, {"noise": "lognormal"}),
        (500, {"n_classes": 1}),
    ],
)
def test_p_values_of_new_known_rows_are_uniform(n_train, settings):
    p_values = []
    for seed in range(14):
        X, y = simulate(np.random.default_rng(seed), n_train + 400, **settings)
        p_values.append(OpenSetClassifier().fit(X[:n_train], y[:n_train]).recognize(X[n_train:]).p_value)
    for rate in (0.05, 0.2, 0.5):
        shares = (np.array(p_values) <= rate).mean(axis=1)
        error = 3 * shares.std(ddof=1) / np.sqrt(len(shares))
        assert 0.6 * rate - error < shares.mean() < rate + error


@pytest.mark.parametrize("model", [OpenSetClassifier(), NoveltyDetector()], ids=repr)
def test_rows_that_tie_at_a_perfect_match_are_accepted(model):
    y = np.arange(3000) % 3
    X = np.random.default_rng(0).normal(np.array([0, 20, 45])[y])[:, None]
    assert (model.fit(X[:600], y[:600]).predict(X[600:]) == -1).mean() < 0.07
    assert (model.predict([[10.0], [33.0]]) == -1).all()


def test_the_rate_changes_without_a_refit():
    X, y = simulate(np.random.default_rng(0), 6000)
    model = OpenSetClassifier().fit(X[:4000], y[:4000])
    p_values = model.recognize(X[4000:]).p_value
    assert (np.diff(p_values[np.argsort(model.score_samples(X[4000:]))]) >= 0).all()
    for rate in (0.01, 0.3):
        rejected = model.set_params(false_reject_rate=rate).predict(X[4000:]) == -1
        assert (rejected == (p_values <= rate)).all()
        assert rejected.mean() == pytest.approx(rate, abs=0.005 + rate / 7)


def people(random, n_people=60, rows_each=40):
    X, y = simulate(random, n_people * rows_each, n_columns=10)
    groups = np.repeat(np.arange(n_people), rows_each)
    return X / 2 + random.standard_normal((n_people, 10))[groups], y, groups


def test_groups_keep_the_rate_for_new_people():
    with_groups, without, in_order = [], [], []
    for seed in range(8):
        X, y, groups = people(np.random.default_rng(seed))
        old, shuffled = groups < 30, np.random.default_rng(seed).permutation(1200)
        with_groups.append(
            (OpenSetClassifier().fit(X[old], y[old], groups[old]).predict(X[~old]) == -1).mean()
        )
        without.append((OpenSetClassifier().fit(X[shuffled], y[shuffled]).predict(X[~old]) == -1).mean())
        in_order.append((OpenSetClassifier().fit(X[old], y[old]).predict(X[~old]) == -1).mean())
    assert 0.01 < np.mean(with_groups) < 0.08
    assert np.mean(without) > 0.2
    assert np.mean(in_order) < 0.08  # Each person's rows are a stretch of time.


def test_groups_may_be_spread_over_updates():
    X, y, groups = people(np.random.default_rng(0), 12)
    whole = OpenSetClassifier().fit(X, y, groups)
    parts = whole.blank().partial_fit(X[::2], y[::2], groups=groups[::2])
    parts.merge(whole.blank().partial_fit(X[1::2], y[1::2], groups=groups[1::2].astype(str)))
    parts.partial_fit(X[:50] + 1, y[:50], groups=groups[:50])
    with pytest.raises(ValueError, match="without the groups"):
        parts.forget(X[:50] + 1, y[:50])
    parts.forget(X[:50] + 1, y[:50], groups[:50])
    assert (parts.recognize(X + 0.5).p_value == whole.recognize(X + 0.5).p_value).all()
    with pytest.raises(ValueError, match="at least 2 groups"):
        OpenSetClassifier().fit(X, y, groups * 0)


def one_wild_value(X, y):
    X[5, 2] = 1e12
    return X, y


SPOILERS = {
    "one wild value": one_wild_value,
    "each row three times": lambda X, y: (np.tile(X, (3, 1)), np.tile(y, 3)),
    "one row a thousand times": lambda X, y: (np.vstack([X, X[[0] * 1000]]), np.append(y, [y[0]] * 1000)),
    "classes of one row": lambda X, y: (np.vstack([X, X[:60] * -3]), np.append(y, np.arange(60) + 100)),
}
CHANGES = {
    "large offset": lambda X: X + 1e12,
    "tiny units": lambda X: X * 1e-200,
    "heavy tails": lambda X: np.exp(X),
    "heavy tails on both sides": lambda X: np.sinh(X),
    "constant columns": lambda X: np.pad(X, ((0, 0), (0, 200)), constant_values=7),
}


@pytest.mark.parametrize("name", [*SPOILERS, *CHANGES])
@pytest.mark.parametrize("n_rows", [200, 1500])
def test_awkward_tables_do_not_spoil_it(name, n_rows):
    X, y = simulate(np.random.default_rng(1), n_rows + 2000, n_classes=6, gap=3)
    X = CHANGES.get(name, np.asarray)(X)
    train = (np.arange(len(X)) < n_rows) & (y < 4)
    model = OpenSetClassifier().fit(*SPOILERS.get(name, lambda *both: both)(X[train], y[train]))
    answers, truth = model.predict(X[n_rows:]), y[n_rows:]
    assert (answers == truth)[truth < 4].mean() > 0.89
    assert (answers == -1)[truth >= 4].mean() > (0.7 if n_rows == 200 and "tails" in name else 0.85)


def test_discrete_rows_that_recur_are_known_and_a_new_mixture_is_not():
    random = np.random.default_rng(0)
    patterns = random.integers(2, size=(9, 10))
    chosen = random.integers(8, size=2000)
    model = OpenSetClassifier().fit(patterns[chosen], chosen % 2)
    assert model.predict(patterns).tolist() == [0, 1] * 4 + [-1]


@pytest.mark.parametrize("model", [OpenSetClassifier(), OpenSetClassifier(0), NoveltyDetector()], ids=repr)
def test_one_absurd_value_among_561_makes_a_row_unknown(model):
    X, y = simulate(np.random.default_rng(0), 600, n_columns=561)
    X[:, 7], X[3, 8] = 0, 1e15
    model.fit(X, y)
    assert model.predict(X[:1])[0] != -1
    for value in (1e4, -1e9):
        assert (model.predict(X[0] + value * np.eye(561)) == -1).all()


def test_non_targeted_rows_help_to_reject_their_like():
    random = np.random.default_rng(0)
    y = np.arange(4000) % 4
    X = random.standard_normal((4000, 12)) + np.array([[0, 0], [9, 0], [0, 9], [3, 3]])[y] @ np.eye(2, 12)
    train, test = np.arange(4000) < 2000, np.arange(4000) >= 2000
    plain = OpenSetClassifier().fit(X[train & (y < 3)], y[train & (y < 3)])
    warned = OpenSetClassifier(unknown_label=3).fit(X[train], y[train])
    assert warned.classes_.tolist() == [0, 1, 2]
    missed = [(model.predict(X[test & (y == 3)]) != model.unknown_label_).mean() for model in (warned, plain)]
    assert missed[0] < missed[1] / 2
    assert (warned.predict(X[test & (y < 3)]) == 3).mean() < 0.08


def test_a_small_loose_class_learned_later_is_named():
    random = np.random.default_rng(0)
    X, y = simulate(random, 8000)
    rare = random.normal(12, 3, (560, 8))
    model = OpenSetClassifier().fit(X[:6000], y[:6000]).partial_fit(rare[:60], [9] * 60)
    assert (model.predict(rare[60:]) == 9).mean() > 0.65
    assert (model.predict(X[6000:]) == -1).mean() < 0.065
    assert (model.predict(-rare) == -1).mean() > 0.95


def test_the_order_of_training_rows_has_no_effect():
    X, y = simulate(np.random.default_rng(0), 900)
    scores = [OpenSetClassifier().fit(X[::step], y[::step]).score_samples(X + 0.5) for step in (1, -1)]
    assert (scores[0] == scores[1]).all()


def test_prototypes_come_back_in_the_original_units():
    X, y = simulate(np.random.default_rng(0), 2000)
    X = X * 100 + 5000
    means = np.array([X[y == label].mean(axis=0) for label in range(4)])
    assert OpenSetClassifier().fit(X, y).prototypes() == pytest.approx(means, abs=40)


def test_rows_that_never_vary_make_any_change_novel():
    assert NoveltyDetector().fit(np.ones((500, 3))).predict([[1, 1, 1], [1, 2, 1]]).tolist() == [1, -1]


def test_the_detector_follows_the_outlier_api():
    X, y = simulate(np.random.default_rng(0), 4000, n_classes=2, gap=2)
    normal = X[y == 0][:1500]
    model = NoveltyDetector(0.1)
    assert (model.fit_predict(normal) == -1).mean() == pytest.approx(0.1, abs=0.03)
    new, truth = np.vstack([X[3000:], X[:1] * 1e9]), np.append(y[3000:], 1)
    assert roc_auc_score(truth == 0, model.score_samples(new)) > 0.99
    assert (model.decision_function(new) == model.score_samples(new) - model.offset_).all()
    for rate in (0, 0.001, 0.1):
        flagged = model.set_params(false_reject_rate=rate).predict(new) == -1
        assert (flagged == (model.decision_function(new) < 0)).all()
        assert (flagged == (model.p_values(new) <= rate)).all()
