"""Grouping real sentences, from their stored vectors."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.vectors import embedded
from twisard import OpenSetClassifier, discover


@pytest.fixture(scope="module")
def clinc(data_dir):
    """The vectors of each intent in random order, and those of unrelated sentences."""
    with np.load(data_dir / "clinc150_minilm.npz") as arrays:
        x, y, unrelated = arrays["x_train"], arrays["y_train"], arrays["x_test"][arrays["y_test"] == "oos"]
    random = np.random.default_rng(7)
    intents = [random.permutation(x[y == each]) for each in random.permutation(np.unique(y))]
    return np.array(intents, np.float32), random.permutation(unrelated).astype(np.float32)


def router(intents, wrap=embedded):
    return OpenSetClassifier().fit(wrap(np.vstack(intents[:, :15])), np.repeat(range(len(intents)), 15))


@pytest.mark.parametrize("wrap", [embedded, np.asarray])
def test_unrelated_sentences_make_no_group_and_hide_no_new_intent(clinc, wrap):
    intents, unrelated = clinc
    model = router(intents[:10], wrap)
    for n_strays in (5, 10, 40):
        assert (model.discover(wrap(unrelated[:n_strays])) == -1).all()
        assert (discover(wrap(unrelated[:n_strays])) == -1).all()
    assert np.mean(model.discover(wrap(unrelated[:200])) >= 0) < 0.15
    assert (model.discover(wrap(intents[10, :6])) == 0).all()
    groups = model.discover(wrap(np.vstack([intents[10, :12], intents[11, :8], unrelated[:30]])))
    assert np.mean(groups == np.repeat([0, 1, -1], [12, 8, 30])) >= 0.9


@pytest.mark.parametrize("n_known", [1, 5])
def test_a_model_of_few_intents_groups_the_others_as_well_as_no_model_does(clinc, n_known):
    intents, _ = clinc
    X, y = np.vstack(intents[10:40, :15]), np.repeat(range(30), 15)
    model = router(intents[:n_known])
    rejected = ~model.decide(embedded(X)).accepted
    with_model, without = (
        adjusted_mutual_info_score(y[rejected], groups)
        for groups in (model.discover(embedded(X))[rejected], discover(embedded(X[rejected])))
    )
    assert without > 0.85 and with_model > without - 0.02
