"""Saved models open whole, and no file can take a kernel outside its arrays."""

import copy
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import accuracy_score

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, load
from twisard.storage.container import Contents, read_model, write_model
from twisard.storage.pair import write_pair
from twisard.thresholds import Optimal, Percentile

FIXTURES = Path(__file__).parent / "format_1"
random = np.random.default_rng(0)
LABELS = np.array(["fir", "oak", "yew"])[np.arange(360) % 3]
FRAME = pd.DataFrame(random.normal(4 * (np.arange(360) % 3)[:, None], 1, (360, 2)), columns=["a", "b"])
FRAME["soil"] = random.choice(["clay", "sand"], 360)
MODELS = [
    WiSARD(9, 70, 300, feature_range=(np.zeros(3), np.ones(3) * 9)),
    TWiSARD(9, 12, threshold=Percentile(10), feature_range=(-3, 12)),
    TWiSARD(9, 12, threshold=Optimal(beta=2)),
    OpenSetClassifier(0.1, categorical=["soil"]),
    NoveltyDetector(),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@every_model
def test_a_loaded_model_is_the_same_model(model, tmp_path):
    model = clone(model).fit(FRAME, LABELS)
    model.metadata_["label"] = "tree"
    model.save(tmp_path / "first")
    twin = load(tmp_path / "first")
    assert repr(twin) == repr(model) and twin.metadata_ == {"label": "tree"}
    new = FRAME.assign(a=FRAME["a"] * 1.3)
    assert (twin.predict(new) == model.predict(new)).all()
    again = clone(model).set_params(n_jobs=2).fit(FRAME, LABELS)
    again.metadata_["label"] = "tree"
    for same in (twin, again):
        same.save(tmp_path / "second")
        assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_the_users_metric_is_not_saved_but_its_thresholds_are(tmp_path):
    model = TWiSARD(threshold=Optimal(metric=accuracy_score)).fit(FRAME, LABELS)
    model.save(tmp_path / "model")
    twin = load(tmp_path / "model")
    assert (twin.thresholds_ == model.thresholds_).all()
    with pytest.raises(ValueError, match="accuracy_score was not saved"):
        twin.partial_fit(FRAME, LABELS)
    twin.set_params(threshold=model.threshold).partial_fit(FRAME[:9], LABELS[:9])
    assert (twin.thresholds_ == model.partial_fit(FRAME[:9], LABELS[:9]).thresholds_).all()


@pytest.mark.parametrize("name", ["WiSARD", "TWiSARD", "OpenSetClassifier", "NoveltyDetector"])
def test_format_1_opens_whole(name):
    """The files were written once, by format 1, from ``learned``. They must never be written again."""
    record = json.loads((FIXTURES / "answers.json").read_text())
    learned, new = pd.DataFrame(record["learned"]), pd.DataFrame(record["new"])
    model = load(FIXTURES / f"{name}.twisard")
    assert model.matching(new).tolist() == record[name]["matching"]
    assert model.predict(new).tolist() == record[name]["predict"]
    assert model.forget(learned, learned["tree"]).summary()["rows"] == 0


@pytest.mark.parametrize("name", ["TWiSARD", "OpenSetClassifier", "NoveltyDetector", "LatentClassifier"])
def test_format_1_gives_the_scores_and_p_values_of_its_release(name):
    new = pd.DataFrame(json.loads((FIXTURES / "answers.json").read_text())["new"])
    decision = load(FIXTURES / f"{name}.twisard").decide(new)
    for field, values in json.loads((FIXTURES / "scores.json").read_text())[name].items():
        assert getattr(decision, field) == pytest.approx(values, rel=1e-12)


@pytest.mark.parametrize("name", ["WiSARD", "TWiSARD", "OpenSetClassifier", "NoveltyDetector"])
def test_format_1_is_saved_as_format_3_and_goes_on_learning(name, tmp_path):
    record = json.loads((FIXTURES / "answers.json").read_text())
    learned, new = pd.DataFrame(record["learned"]), pd.DataFrame(record["new"])
    old = load(FIXTURES / f"{name}.twisard")
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        old.save(tmp_path / "m")
    assert any("refit" in str(warning.message) for warning in said) == (name == "OpenSetClassifier")
    assert read_model(tmp_path / "m").version == 3 and "sample.rows" not in read_model(tmp_path / "m").arrays
    alone, model = load(tmp_path / "m", state=False), load(tmp_path / "m")
    assert alone.matching(new).tolist() == record[name]["matching"]
    np.testing.assert_array_equal(alone.decide(new).p_value, old.decide(new).p_value)
    model.partial_fit(new[:4], ["ash"] * 4)
    assert (model.matching(new[:4])[:, 0] == 1).all()
    with pytest.raises(ValueError, match="can't forget"):
        model.forget(new[4:5], ["ash"])
    assert model.forget(new[:4], ["ash"] * 4).matching(new).tolist() == record[name]["matching"]
    if name != "WiSARD":
        fresh = clone(model).fit(learned.drop(columns="tree"), learned["tree"])
        assert (model.refit().score_samples(new) == fresh.score_samples(new)).all()
    assert model.forget(learned, learned["tree"]).summary()["rows"] == 0


def test_format_1_opens_a_latent_classifier():
    record = json.loads((FIXTURES / "answers.json").read_text())
    model, new = load(FIXTURES / "LatentClassifier.twisard"), pd.DataFrame(record["new"])
    assert model.codes(new).tolist() == record["LatentClassifier"]["codes"]
    assert model.predict(new).tolist() == record["LatentClassifier"]["predict"]


def damage_array(array, random):
    array = array.copy()
    match random.integers(6):
        case 0 if array.ndim:
            return array[: random.integers(len(array) + 1)]
        case 1:
            return array.astype(random.choice(["f4", "f8", "i8", "u1", "i4"]))
        case 2:
            return array[..., None]
        case 3 if array.ndim:
            return random.permutation(array)
    if array.size:
        extremes = (
            [np.nan, np.inf, 0, -1, 3e38, -3e38, 1e-44]
            if array.dtype.kind == "f"
            else [0, 1, -1, 40, 2**15, 2**31 - 1, 2**62]
        )
        where = random.integers(array.size, size=random.choice([1, array.size]))
        array.reshape(-1)[where] = np.array(extremes[random.integers(7)]).astype(array.dtype)
    return array


def damage_header(node, random):
    key = list(node)[random.integers(len(node))] if isinstance(node, dict) else random.integers(len(node))
    if isinstance(node[key], dict | list) and node[key] and random.random() < 0.8:
        damage_header(node[key], random)
    elif random.random() < 0.3:
        del node[key]
    else:
        node[key] = [None, -1, 10**30, 0.5, "load", "WiSARD", "TWiSARD", [], {}, [[1]], True][
            random.integers(11)
        ]


@every_model
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_fuzzed_files_with_valid_checksums_are_refused_or_work(model, tmp_path):
    path, random, refused = tmp_path / "model", np.random.default_rng(0), 0
    groups = {"groups": np.arange(360) // 120} if isinstance(model, NoveltyDetector) else {}
    clone(model).fit(FRAME, LABELS, **groups).save(path)
    _, header, arrays, _ = read_model(path)
    state = read_model(f"{path}.state")
    arrays |= state.arrays
    for trial in range(3 * len(arrays)):
        bad_header, bad_arrays = copy.deepcopy(header), dict(arrays)
        if trial % 3:
            name = list(arrays)[trial // 3]
            bad_arrays[name] = damage_array(arrays[name], random)
        else:
            damage_header(bad_header, random)
        bad_state = state._replace(arrays={name: bad_arrays.pop(name) for name in state.arrays})
        write_pair(path, Contents(2, bad_header, bad_arrays), bad_state)
        try:
            loaded = load(path)
            assert len(loaded.predict(FRAME[:70])) == 70
            assert isinstance(loaded, WiSARD) or len(loaded.explain(FRAME[:2])) == 2
            loaded.partial_fit(FRAME[:5], LABELS[:5]).forget(
                FRAME[:5], LABELS[:5], **{k: [0] * 5 for k in groups}
            ).predict(FRAME[:1])
        except ValueError:
            refused += 1
    assert refused > len(arrays)


def test_keys_crafted_to_crowd_a_table_are_refused(tmp_path):
    rows = np.random.default_rng(0).random((5000, 9))
    WiSARD(1, 200, 255).fit(rows, np.zeros(5000)).save(tmp_path / "model")
    _, header, arrays, _ = read_model(tmp_path / "model")
    arrays["memory.keys"] = np.arange(len(arrays["memory.keys"]), dtype=np.uint64)
    write_model(tmp_path / "model", header, arrays)
    with pytest.raises(ValueError, match="not spread as hashes are"):
        load(tmp_path / "model")
