"""Sound files: their formats and rates, and what goes wrong with them."""

import base64
import sys

import numpy as np
import pytest
import scipy
import soundfile

from tests.signals.making import KNOWN, TONES, hum
from twisard import DamagedSoundWarning, OpenSetClassifier
from twisard.signals import sounds

RATE = 8000


def record(folder, states, n_samples=2000, seed=0):
    random, paths = np.random.default_rng(seed), [folder / f"{at}.wav" for at in range(len(states))]
    for path, state in zip(paths, states, strict=True):
        soundfile.write(path, hum(state, n_samples, random)[0] / random.uniform(8, 16), RATE)
    return paths


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    y = np.tile(KNOWN, 20)
    return OpenSetClassifier().fit(record(tmp_path_factory.mktemp("sounds"), y), y)


@pytest.mark.parametrize(
    ("suffix", "rate", "change"),
    [
        ("flac", RATE, lambda x: x),
        ("wav", RATE, lambda x: np.column_stack([x, x])),
        ("wav", RATE, lambda x: np.pad(x, 5000)),
        ("wav", RATE, lambda x: x / 2),
        ("wav", 16_000, lambda x: scipy.signal.resample(x, 4000)),
        ("ogg", 44_100, lambda x: scipy.signal.resample(x, 11_025)),
    ],
)
def test_the_same_sound_saved_otherwise_gets_the_same_answers(model, suffix, rate, change, tmp_path):
    y = np.tile(list(TONES), 10)
    paths = record(tmp_path, y, seed=1)
    for path in paths:
        soundfile.write(f"{path}.{suffix}", change(soundfile.read(path)[0]), rate)
    answers = model.predict([f"{path}.{suffix}" for path in paths])
    assert np.mean((answers == y)[y != "new"]) >= 0.85 and set(answers[y == "new"]) == {"unknown"}


def test_a_path_bytes_a_data_url_and_samples_are_one_sound(model, tmp_path):
    [path] = record(tmp_path, ["low"], seed=1)
    url = "data:audio/wav;base64," + base64.b64encode(path.read_bytes()).decode()
    forms = [
        path,
        str(path),
        path.read_bytes(),
        url,
        *(soundfile.read(path, dtype=kind)[0] for kind in ("int16", "float64")),
    ]
    assert len({*model.score_samples(forms), *model.score_samples(path)}) == 1


@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100, 48_000])
def test_converting_in_blocks_keeps_a_tone_and_drops_what_would_alias(rate, tmp_path, monkeypatch):
    monkeypatch.setattr(sounds, "_BLOCK", 4096)
    times = np.arange(rate) / rate
    soundfile.write(tmp_path / "a.wav", np.sin(2 * np.pi * np.outer(times, [3700, 4400])).mean(axis=1), rate)
    blocks = list(sounds.sound_blocks(tmp_path / "a.wav", RATE))
    expected = np.sin(2 * np.pi * 3700 * np.arange(RATE) / RATE) / 2
    assert len(blocks) > 2
    np.testing.assert_allclose(np.hstack(blocks)[0, 100:-100], expected[100:-100], atol=1e-3)


def test_a_lower_rate_is_refused_by_name_unless_the_model_learns_at_it(model, tmp_path):
    paths = record(tmp_path, y := np.tile(KNOWN, 3))
    soundfile.write(paths[0], soundfile.read(paths[0])[0][::2], 4000)
    with pytest.raises(ValueError, match=r"0\.wav has a sample rate of 4,000 Hz.*model's 8,000 Hz"):
        model.predict(paths)
    assert "at 4,000 Hz" in " ".join(OpenSetClassifier().fit(paths, y).summary()["notes"])


def test_a_damaged_file_is_named_and_is_unknown_or_stops_a_fit(model, tmp_path):
    paths = record(tmp_path, y := ["low"] * 7, seed=1)
    paths[0].write_bytes(b"")
    paths[1].write_bytes(paths[1].read_bytes()[:30])
    paths[2].unlink()
    soundfile.write(paths[3], np.empty(0), RATE)
    soundfile.write(paths[4], np.zeros(2000), RATE)
    paths[5].write_bytes(paths[5].read_bytes()[:100])
    with pytest.warns(DamagedSoundWarning) as warned:
        assert model.predict(paths).tolist() == ["unknown"] * 6 + ["low"]
    assert all(f"{at}.wav" in str(each.message) for at, each in enumerate(warned)) and len(warned) == 4
    with pytest.raises(ValueError, match=r"0\.wav is damaged"):
        OpenSetClassifier().fit(paths, y)


def test_long_recordings_are_cut_by_a_window(tmp_path):
    model = OpenSetClassifier(window=500).fit(record(tmp_path, KNOWN * 2, 6000), KNOWN * 2)
    assert model.class_counts_.tolist() == [46] * 3 and model.summary()["calibrated_on"] == "groups"
    paths = record(tmp_path, list(TONES), 20_000, seed=1)
    assert model.predict(paths).tolist() == [*KNOWN, "unknown"]
    assert np.mean(model.predict(soundfile.read(paths[0])[0]) == "low") > 0.8


def test_without_the_extra_the_message_names_it(model, tmp_path, monkeypatch):
    paths = record(tmp_path, KNOWN)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(ValueError, match=r"twisard\[audio\]"):
        OpenSetClassifier().fit(paths, KNOWN)
