"""Listing, renaming, relabelling and erasing examples, and what keeps them."""

import copy
import io
import pickle
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.server.parts import belt
from tests.traces import traces
from twisard import LatentClassifier, NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, load
from twisard.model import examples as examples_module
from twisard.model import kept_rows

pytestmark = pytest.mark.filterwarnings("ignore::twisard.PrivateFileWarning")

TABLE = belt(bolt=80, nut=80, washer=60, spring=40).drop_duplicates(["length", "width", "weight"])
X, Y = TABLE.drop(columns="part"), TABLE["part"]
TOPICS = {"bill": "invoice charge refund", "ship": "parcel courier late", "login": "password account locked"}


def words(texts, width=48):
    """An embedder that counts words."""
    counts = np.zeros((len(texts), width))
    for row, text in enumerate(texts):
        np.add.at(counts[row], [zlib.crc32(word.encode()) % width for word in text.split()], 1)
    return counts


def more_words(texts):
    return words(texts, 96)


def sentences(n_each, seed=0):
    random = np.random.default_rng(seed)
    texts = [
        " ".join([*random.choice(own.split(), 5), *(f"w{each}" for each in random.integers(999, size=3))])
        for own in TOPICS.values()
        for _ in range(n_each)
    ]
    return texts, np.repeat(list(TOPICS), n_each)


def listed(model):
    frame = model.examples()
    return sorted(map(tuple, frame[[*model.schema_.columns, "label"]].to_numpy().tolist()))


def id_of(model, row):
    frame = model.examples()
    return frame[(frame[list(row.index)] == row).all(axis=1)]["id"].item()


@pytest.fixture
def small_sample(monkeypatch):
    """A model then holds only 150 of its training rows, and a few more of each class."""
    monkeypatch.setattr(kept_rows, "_FEWEST_ROWS", 150)
    monkeypatch.setattr(kept_rows, "_MOST_ROWS", 150)


@pytest.fixture(scope="module")
def fitted():
    return OpenSetClassifier().fit(X, Y)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize("kind", [OpenSetClassifier, TWiSARD])
def test_the_examples_are_the_rows_as_they_were_given(kind, tmp_path):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).permutation(len(X)), "h")
    table = X.assign(at=times, id=(Y == "nut").map({True: "n", False: "o"}))
    table.iloc[0, 0] = table.iloc[1, 3] = None
    kind(keep=["at"]).fit(pd.concat([table, table[:3]]), pd.concat([Y, Y[:3]])).save(tmp_path / "m")
    frame = load(tmp_path / "m").examples()
    assert frame["id"].is_unique and frame["id"].str.fullmatch("[a-z]{12}").all()
    frame = frame.set_index("at").loc[times]
    pd.testing.assert_frame_equal(
        frame[list(X)],
        table.set_index("at")[list(X)],
        check_dtype=False,
        check_index_type=False,
        check_names=False,
    )
    assert frame["label"].tolist() == Y.tolist() and frame["given_id"].tolist() == table["id"].tolist()
    assert frame["copies"].tolist() == [2] * 3 + [1] * (len(X) - 3) and set(frame["origin"]) == {"learned"}


@pytest.mark.parametrize("kind", [OpenSetClassifier, TWiSARD])
def test_wrong_labels_are_doubted_and_right_ones_are_not(kind):
    wrong = Y.copy()
    wrong.iloc[[3, 90, 170]] = "spring", "washer", "bolt"
    frame = kind().fit(X, wrong).examples().merge(TABLE)
    assert (frame["label"] != frame["part"])[frame["doubted"]].sum() == 3
    assert frame["doubted"].sum() <= 5 and (frame["suggested"].notna() == frame["doubted"]).all()
    assert (frame["suggested"] == frame["part"])[frame["label"] != frame["part"]].all()


@pytest.mark.parametrize("kind", [WiSARD, TWiSARD, OpenSetClassifier])
@pytest.mark.parametrize(
    "names",
    [
        {"bolt": "zed"},
        {"nut": "washer"},
        {"bolt": "nut", "nut": "bolt"},
        {"bolt": "x", "nut": "x", "spring": "x"},
    ],
    ids=str,
)
def test_renaming_gives_the_model_that_those_names_would_have(kind, names):
    blank = kind().fit(X, Y).blank()
    renamed, expected = blank.blank().partial_fit(X, Y).rename(names), blank.partial_fit(X, Y.replace(names))
    assert renamed.classes_.tolist() == expected.classes_.tolist()
    assert np.array_equal(renamed.matching(X * 1), expected.matching(X))
    new = belt(5, bolt=30, washer=30, locknut=30).drop(columns="part")
    assert np.array_equal(renamed.decide(new).score, expected.decide(new).score)
    assert renamed.forget(X, Y.replace(names)).class_counts_.sum() == 0


def test_renaming_takes_rates_and_ids_along_and_refuses_what_it_cannot_do(model):
    ids = set(model.set_params(class_rates={"bolt": 0.2, "nut": 0.1}).examples()["id"])
    for names, message in [
        ({"bolts": "a"}, "can't rename 'bolts'"),
        ({"bolt": 3}, "all text or all numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.rename(names)
    assert model.rename({"bolt": "b", "nut": "b", "spring": "unknown"}).class_rates == {"b": 0.1}
    assert (
        model.summary()["non_targeted_rows"] == (Y == "spring").sum() and set(model.examples()["id"]) == ids
    )
    assert model.rename({"unknown": "coil"}).classes_.tolist() == ["b", "coil", "washer"]


@pytest.mark.parametrize("grouped", [False, True])
def test_relabelling_gives_the_counts_of_the_right_labels(grouped):
    groups = {"groups": np.arange(len(X)) % 7} if grouped else {}
    model, right = OpenSetClassifier().fit(X, Y, **groups), Y.copy()
    right.iloc[:3] = "nut", "screw", "unknown"
    expected = model.blank().partial_fit(X, right, **groups)
    ids = [id_of(model, X.iloc[row]) for row in range(4)]
    model.relabel(ids, right[:4])
    assert np.array_equal(model.decide(X).score, expected.decide(X).score) and listed(model) == listed(
        expected
    )
    assert model.examples().set_index("id").loc[ids, "origin"].tolist() == ["taught"] * 3 + ["learned"]
    assert model.forget(X, right, **groups).examples().empty


def test_bad_relabelling_changes_nothing(model):
    before, ids = model.examples(), model.examples()["id"][:2].tolist()
    for given, labels, message in [
        ([*ids, "nothing"], "nut", "no example with the ID 'nothing'"),
        (ids, ["nut"] * 3, "one for each"),
        (ids, ["nut", 7], "all text or all numbers"),
        (ids, 7, "all text or all numbers"),
        (ids[:1] * 2, ["nut", "washer"], "labelled both"),
        (ids, [None, "nut"], "label"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.relabel(given, labels)
    with pytest.raises(ValueError, match="no example"):
        model.erase([ids[0], "nothing"])
    pd.testing.assert_frame_equal(model.examples(), before)


def test_numeric_labels_keep_their_type_and_minus_one_is_junk():
    model = OpenSetClassifier().fit(X, pd.factorize(Y)[0])
    ids = model.examples()["id"][:4]
    model.relabel(ids, [7, -1, -1, -1]).rename({1: 5})
    assert model.classes_.tolist() == [0, 2, 3, 5, 7] and model.classes_.dtype.kind == "i"
    assert model.examples().set_index("id").loc[ids, "label"].tolist() == [7, -1, -1, -1]


def test_learning_a_row_under_another_label_corrects_it(model):
    id = id_of(model, X.iloc[0])
    with pytest.warns(UserWarning, match="replaces the old one for 1 example"):
        model.partial_fit(X[:2], ["nut", "bolt"])
    assert model.examples().set_index("id").loc[[id]][["label", "copies"]].to_numpy().tolist() == [["nut", 1]]
    with pytest.warns(UserWarning, match="Both labels are kept for 1 example"):
        model.partial_fit(X[1:2], ["nut"])
    assert model.class_counts_.sum() == len(X) + 2


def test_where_equal_rows_have_different_labels_another_label_is_no_correction():
    random = np.random.default_rng(0)
    rows, labels = random.integers(6, size=(600, 3)), random.integers(3, size=600)
    with warnings.catch_warnings(action="ignore"):
        model = OpenSetClassifier().fit(rows[:400], labels[:400])
    assert model.partial_fit(rows[400:], labels[400:]).class_counts_.tolist() == np.bincount(labels).tolist()


def test_later_rows_are_never_sampled_away(small_sample, tmp_path):
    first, later, bulk = (belt(seed, bolt=n, nut=n) for seed, n in ((1, 50), (2, 20), (3, 3000)))
    later["finish"] = [f"rare {number}" for number in range(len(later))]
    model = OpenSetClassifier().fit(first.drop(columns="part"), first["part"])
    corrected = model.examples()["id"][:5].tolist()
    model.relabel(corrected, "nut").partial_fit(later.drop(columns="part"), later["part"])
    model.partial_fit(bulk.drop(columns="part"), bulk["part"]).save(tmp_path / "m")
    for model in (load(tmp_path / "m"), load(tmp_path / "m").refit(drop_rows=True)):
        frame = model.examples()
        assert (
            len(frame) < 400 and len(frame.merge(later, left_on=[*X, "label"], right_on=[*X, "part"])) == 40
        )
        assert frame.set_index("id").loc[corrected, "label"].tolist() == ["nut"] * 5
    model = load(tmp_path / "m")
    ids = model.examples().query("finish != 'zinc'")["id"]
    assert model.relabel(ids, "odd").class_counts_.tolist()[-1] == 40
    assert "odd" not in model.forget(later.drop(columns="part"), ["odd"] * 40).examples()["label"].tolist()
    with pytest.warns(UserWarning, match="no room for more"):
        model.partial_fit(bulk.drop(columns="part")[:149].assign(weight=1.5), bulk["part"][:149])


def test_teaching_past_the_limits_is_refused(model, monkeypatch):
    ids = model.examples().query("label == 'bolt'")["id"]
    monkeypatch.setattr(examples_module, "MAX_TAUGHT", 5)
    before = listed(model.relabel(ids[:5], "nut"))
    with pytest.raises(ValueError, match="at most 5 taught examples"):
        model.relabel(ids[5:6], "nut")
    assert listed(model) == before and model.relabel(ids[:5], "washer")


@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector, TWiSARD])
def test_an_erased_row_leaves_the_files_of_a_model_that_never_had_it(kind, tmp_path):
    secret = pd.DataFrame([[9876.5, 1.0, 1.0, "Secret"], [1.0, 2.0, 3.0, "secret"]], columns=list(X))
    model = kind().fit(pd.concat([X, secret]), [*Y, "bolt", "nut"])
    ids = [id_of(model, secret.iloc[row]) for row in range(2)]
    others = set(model.examples()["id"]) - {*ids}
    model.erase(ids).save(tmp_path / "m")
    assert set(load(tmp_path / "m").examples()["id"]) == others and not traces(tmp_path, "secret")
    assert b"ecret" not in pickle.dumps(model) and not model.schema_.cased
    new = belt(5, bolt=30, locknut=30).drop(columns="part")
    assert np.array_equal(model.decide(new).score, kind().fit(X, Y).decide(new).score)


def test_erasing_from_a_sampled_model_keeps_its_other_rows_and_says_what_stays(small_sample):
    table = belt(1, bolt=500, nut=500)
    model = OpenSetClassifier().fit(table.drop(columns="part"), table["part"])
    id = model.examples().query("copies == 1")["id"].iloc[0]
    with pytest.warns(UserWarning, match="its encoding can't be chosen again"):
        model.erase(id)
    assert model.class_counts_.sum() == 999 and id not in model.examples()["id"].tolist()


def test_erasing_everything_leaves_a_model_that_can_begin_again(model, tmp_path):
    model.erase(model.examples()["id"]).save(tmp_path / "m")
    assert not traces(tmp_path, "zinc") and not traces(tmp_path, "bolt")
    assert (load(tmp_path / "m").partial_fit(X, Y).predict(X) == Y).mean() > 0.95


def test_rows_that_only_recalibrate_can_be_found_and_erased(tmp_path):
    (texts, labels), (recent, _) = sentences(20), sentences(10, 1)
    recent[0] += " zebra"
    model = OpenSetClassifier(embedder=words).fit(texts, labels).recalibrate(recent, learn=False)
    model.save(tmp_path / "m")
    found = model.examples().query("origin == 'recalibrated'")
    assert sorted(found["x0"]) == sorted(recent) and traces(tmp_path, "zebra")
    model.refit(embedder=more_words).erase(found[found["x0"] == recent[0]]["id"]).save(tmp_path / "m")
    assert model.summary()["recalibrated"] and model.summary()["calibration_rows"] == 29
    assert not traces(tmp_path, "zebra")


def test_another_embedder_gives_the_model_of_a_fit_with_it(tmp_path):
    texts, labels = sentences(20)
    texts[0] += "\n\n" + "and so on " * 500
    table = pd.DataFrame({"text": texts, "size": np.random.default_rng(0).normal(size=60)})
    OpenSetClassifier(text=["text"], embedder=words).fit(table, labels).save(tmp_path / "m")
    model = load(tmp_path / "m")  # It can't find its old embedder.
    before = model.examples()
    assert sorted(before["text"]) == sorted(texts)
    model.refit(embedder=more_words).save(tmp_path / "m")
    model, expected = (
        load(tmp_path / "m", embedder=more_words),
        OpenSetClassifier(text=["text"], embedder=more_words),
    )
    new = table.assign(text=sentences(20, 1)[0])
    assert np.array_equal(model.decide(new).score, expected.fit(table, labels).decide(new).score)
    pd.testing.assert_frame_equal(model.examples().iloc[:, :4], before.iloc[:, :4])
    assert model.forget(table, labels).examples().empty


def test_a_refit_that_fails_changes_nothing(model):
    with pytest.raises(ValueError, match="no text or photos"):
        model.refit(embedder=words)
    texts, labels = sentences(10)
    model = OpenSetClassifier(embedder=words).fit(texts, labels)
    with pytest.raises(ValueError, match="NaN"):
        model.refit(
            embedder=lambda texts: words(texts) * [[np.nan if "w" in text[-4:] else 1] for text in texts]
        )
    assert model.embedder is words and model.predict(texts).tolist() == labels.tolist()


def colours(pictures, side=2):
    return np.array([np.ravel(picture.resize((side, side))) / 255 for picture in pictures])


def test_photos_are_embedded_again_from_their_files_or_else_from_their_copies(tmp_path):
    random, photos, labels = np.random.default_rng(0), [], ["red", "blue"] * 10
    for number, label in enumerate(labels):
        colour = random.integers(0, 60, 3) + ([190, 0, 0] if label == "red" else [0, 0, 190])
        Image.new("RGB", (900, 600), tuple(colour.tolist())).save(path := tmp_path / f"{number}.png")
        photos.append(path.read_bytes() if number < 4 else str(path))
    OpenSetClassifier(embedder=colours).fit(photos, labels).save(tmp_path / "m")
    (tmp_path / "4.png").unlink()
    Image.new("RGB", (900, 600), "green").save(tmp_path / "5.png")
    model = load(tmp_path / "m").refit(embedder=lambda pictures: colours(pictures, 3))
    assert model.predict(photos[:4] + photos[6:]).tolist() == labels[:4] + labels[6:]
    assert model.predict(photos[5:6]).tolist() == ["unknown"]
    left = model.forget(photos[6:], labels[6:]).examples()["x0"]
    assert len(left) == 6 and {
        Image.open(io.BytesIO(each)).size for each in left if isinstance(each, bytes)
    } == {(448, 299)}


def test_nothing_is_saved_over_taught_examples_unasked(model, tmp_path):
    model.save(path := tmp_path / "m")
    stale = load(path)
    model.relabel(model.examples()["id"][:2], "nut").save(path)
    model.save(tmp_path / "copy")
    files = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for other in (stale, WiSARD().fit(X, Y), LatentClassifier().fit(X, Y)):
        with pytest.raises(ValueError, match="holds 2 taught examples"):
            other.save(path)
    assert files == {each: each.read_bytes() for each in tmp_path.iterdir()}
    load(path, state=False).save(path)
    later = load(path)
    later.erase(later.examples().query("origin == 'taught'")["id"].iloc[0]).refit().save(tmp_path / "copy")
    LatentClassifier().fit(X, Y).save(path, drop_taught=True)
    assert not (tmp_path / "m.state").exists()
