"""The features, against NumPy's and SciPy's own arithmetic."""

import numpy as np
import pytest
import scipy

from twisard.signals import features
from twisard.signals.features import Features

LOG_ERROR = 0.011


def describe(samples, layout=None, is_sound=False):
    layout = layout or Features.for_signals(*samples.shape, is_sound)
    layout.describe(samples, vector := np.empty(layout.width))
    return vector


@pytest.mark.parametrize(("n_channels", "length"), [(1, 1000), (3, 100), (4, 13), (1, 5000)])
def test_they_match_their_definitions(n_channels, length):
    random = np.random.default_rng(length)
    samples = 100 + random.exponential(3, (n_channels, length)) + random.normal(size=length).cumsum() / 9
    layout = Features.for_signals(n_channels, length, False)
    vector, standard = describe(samples), scipy.stats.zscore(samples, axis=1)
    own = vector[: n_channels * layout.per_channel].reshape(n_channels, -1)
    moments = (
        samples.mean(axis=1),
        np.log2(samples.std(axis=1) * features.FINEST),
        standard.min(axis=1),
        standard.max(axis=1),
        scipy.stats.skew(samples, axis=1),
        np.log2(1 + scipy.stats.kurtosis(samples, axis=1, fisher=False)),
    )
    np.testing.assert_allclose(own[:, :6], np.transpose(moments), atol=LOG_ERROR)
    outline = np.add.reduceat(samples, edges := np.arange(8) * length // 8, axis=1) / np.diff(
        edges, append=length
    )
    np.testing.assert_allclose(own[:, 6:14], outline, atol=1e-3)

    size, spare = layout.frame, length - layout.frame
    n_frames = (2 * spare // size + 3) // 3 * 3
    starts = np.arange(n_frames) * spare // (n_frames - 1)
    frames = standard[:, starts[:, None] + np.arange(size)]
    energy = (
        scipy.signal.periodogram(frames, window="hann", detrend=False, return_onesided=False)[1] * 2 / size
    )
    levels = np.log2(
        1 + features.FAINTEST_BAND * np.add.reduceat(energy[..., : size // 2 + 1], layout.edges[:-1], 2)
    )
    thirds = levels.reshape(n_channels, 3, -1, layout.n_bands).mean(axis=2) - levels.mean(
        axis=1, keepdims=True
    )
    bands = np.stack([levels.mean(axis=1), levels.std(axis=1), *thirds.transpose(1, 0, 2)], axis=2)
    np.testing.assert_allclose(
        own[:, 14 : layout.first_pattern], bands.reshape(n_channels, -1), atol=2 * LOG_ERROR
    )

    shares = []
    for number, (dilation, *taps, threshold) in enumerate(layout.patterns):
        weights = np.zeros(8 * dilation + 1)
        weights[::dilation], weights[np.array(taps) * dilation] = -1, 2
        output = scipy.ndimage.correlate1d(standard[number // layout.n_patterns], weights, mode="constant")
        shares.append(np.mean(output > threshold / 256 * np.abs(output).mean()))
    np.testing.assert_allclose(own[:, layout.first_pattern :].ravel(), shares, atol=1.01 / length)
    correlations = [np.corrcoef(samples[one], samples[other])[0, 1] for one, other in layout.links]
    np.testing.assert_allclose(vector[own.size :], correlations, atol=1e-3)


def test_every_shape_has_bands_that_cover_the_spectrum_and_fits_its_bound():
    for length in (4, 5, 8, 31, 100, 513, 4096, 100_000):
        for n_channels, most in ((1, None), (3, None), (52, None), (1, 150), (3, 300)):
            layout = Features.for_signals(n_channels, length, False, most)
            assert layout.edges[0] == 1 and layout.edges[-1] == layout.frame // 2 + 1
            assert np.diff(layout.edges).min() >= 1 and layout.width <= (most or 3000)


def test_a_gap_is_bridged_by_a_line_and_padding_is_dropped():
    samples = np.sin(np.arange(400) / 9)[None]
    layout, holed = Features.for_signals(1, 400, False), samples.copy()
    padded = np.pad(samples, ((0, 0), (3, 90)), constant_values=np.nan)
    np.testing.assert_array_equal(describe(padded, layout), describe(samples))
    holed[0, 200:205] = np.nan
    samples[0, 199:206] = np.linspace(samples[0, 199], samples[0, 205], 7)
    np.testing.assert_allclose(describe(holed)[2:], describe(samples)[2:], atol=0.1)


@pytest.mark.parametrize(
    "spoil", [lambda x: x[:, :0], lambda x: x * np.nan, lambda x: x * 1e300, lambda x: x / 0]
)
def test_a_signal_with_nothing_to_describe_is_missing(spoil):
    with np.errstate(divide="ignore"):
        spoiled = spoil(np.random.default_rng(0).normal(size=(2, 50)))
    assert np.isnan(describe(spoiled, Features.for_signals(2, 50, False))).all()


def test_loudness_changes_one_feature_of_a_sound():
    sound = np.random.default_rng(0).normal(size=(1, 2000))
    changed = describe(sound, is_sound=True) != describe(sound / 8, is_sound=True)
    assert np.flatnonzero(changed).tolist() == [features.DEVIATION]
