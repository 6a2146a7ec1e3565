"""``candidates`` and ``similar`` on tables."""

import numpy as np
import pandas as pd
import pytest

from twisard import OpenSetClassifier, load

RANDOM = np.random.default_rng(0)
Y = np.arange(600) % 6
X = pd.DataFrame({"place": 4 * Y + RANDOM.normal(size=600), "noise": RANDOM.normal(size=600), "kind": "same"})


@pytest.mark.parametrize("discrete", [False, True])
def test_candidates_begin_with_the_nearest_class_and_go_on_by_distance(discrete):
    rows = pd.DataFrame({"place": 4 * Y, "noise": np.arange(600) // 6 % 2, "kind": "same"}) if discrete else X
    model = OpenSetClassifier().fit(rows, Y)
    new = X[:3].assign(place=[0, 9, 20], noise=0)
    classes, p_values = model.candidates(new, 3)
    assert classes.tolist() == [[0, 1, 2], [2, 3, 1], [5, 4, 3]]
    assert np.array_equal(p_values[:, 0], model.recognize(new).p_value)
    assert p_values[0, 0] > 0.05 > p_values[0, 1] >= p_values[0, 2]
    assert np.array_equal(np.sort(model.candidates(X, 99).classes), np.tile(np.arange(6), (600, 1)))
    with pytest.raises(ValueError, match="k must be"):
        model.candidates(new, 0)


def test_similar_rows_are_the_nearest_that_were_learned(tmp_path):
    model = OpenSetClassifier().fit(X, Y)
    classes, distances, rows = model.similar(X[:20].assign(place=X.place + 1e-4), 2)
    assert [found[0] for found in rows] == X[:20].to_dict("records")
    assert classes[:, 0].tolist() == Y[:20].tolist()
    assert (distances[:, 0] < distances[:, 1]).all()
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="without the model's state"):
        load(tmp_path / "model", state=False).similar(X)
