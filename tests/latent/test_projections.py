import numpy as np
from scipy.stats import zscore
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from twisard.latent.features import learn_features
from twisard.latent.projections import fisher_weights, kernel_projection, perceptron_weights


def test_fisher_weights_point_along_scikit_learns_discriminants():
    X, y = load_iris(return_X_y=True)
    expected = LinearDiscriminantAnalysis().fit(zscore(X), y).scalings_.T
    for ours, theirs in zip(fisher_weights(zscore(X), y, 2), expected, strict=True):
        assert abs(ours @ theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.999


def test_fisher_weights_find_the_signal_with_more_columns_than_rows():
    y = np.arange(240) % 2
    values = np.random.default_rng(0).normal(size=(240, 2000))
    values[:, :200] += y[:, None]
    projected = values[40:] @ fisher_weights(values[:40], y[:40], 1)[0]
    assert projected[y[40:] == 0].max() < projected[y[40:] == 1].min()


def test_the_perceptron_parts_classes_that_the_means_alone_would_mix():
    random = np.random.default_rng(0)
    y = np.arange(300) % 3
    along = random.normal(scale=5, size=300)
    values = zscore(np.c_[along + 2 * y + random.uniform(-0.5, 0.5, 300), along])
    projected = values @ perceptron_weights(values, y, 1, np.random.default_rng(0))[0]
    assert np.all(np.diff(y[np.argsort(projected)]) >= 0)


def test_the_kernel_form_is_the_sum_of_equation_1():
    X, y = load_iris(return_X_y=True)
    features = learn_features(X, np.zeros(4, dtype=bool))
    projection = kernel_projection(zscore(X), y, 1, 0.3, np.random.default_rng(0))
    terms = list(zip(projection.weights[0], projection.anchors, strict=True))
    assert len(terms) == len(np.unique(X, axis=0)) // 3
    expected = [
        sum(alpha * np.exp(-0.3 * ((x_i - x) ** 2).sum()) for alpha, x_i in terms) + projection.bias[0]
        for x in zscore(X)[::15]
    ]
    np.testing.assert_allclose(projection.of(X[::15], features)[:, 0], expected)
