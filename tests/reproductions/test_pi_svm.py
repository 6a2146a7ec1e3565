import numpy as np
import pytest
from scipy.stats import weibull_min
from sklearn.datasets import make_blobs

from reproductions.pi_svm import InclusionSVM, fit_tail, tail_size


@pytest.mark.parametrize(
    ("n_support", "n_rows", "size"), [(11, 100, 16), (2, 100, 2), (3, 100, 4), (10, 15, 10)]
)
def test_tail_size(n_support, n_rows, size):
    assert tail_size(n_support, n_rows) == size


def test_inclusion_is_the_survival_function_of_scipys_weibull_fit():
    values = np.random.default_rng(0).normal(1, 0.7, 200)
    lowest = np.sort(values)[:60]
    fitted = weibull_min(*weibull_min.fit(lowest.max() - lowest + 1, floc=0))
    line = np.linspace(-3, 3, 25)
    expected = fitted.sf(lowest.max() - line + 1)
    np.testing.assert_allclose(fit_tail(values, 40).inclusion(line), expected, atol=1e-3)


def test_a_tail_of_equal_values_becomes_a_step_at_the_margin():
    assert fit_tail(np.ones(5), 5).inclusion(np.array([0.99, 1.01])).tolist() == [0, 1]


def test_known_blobs_are_named_and_the_rest_is_unknown():
    centres = np.array([[0, 0], [8, 0], [0, 8]])
    X, y = make_blobs(300, centers=centres, random_state=0)
    model = InclusionSVM(gamma=0.05).fit(X, np.array(["a", "b", "unknown"])[y])
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict([*centres, [40, 40]]).tolist() == ["a", "b", "unknown", "unknown"]
