"""Estimators on text and photos."""

import pickle
import shutil
import zlib
from functools import partial

import numpy as np
import pandas as pd
import pytest

from twisard import Monitor, NoveltyDetector, OpenSetClassifier, TextCutWarning, TWiSARD, load
from twisard.embedding import open_embedder
from twisard.embedding.pretrained import from_hub
from twisard.embedding.text import INT8_LAYOUT
from twisard.evaluation import evaluate
from twisard.signals.choices import Choices

pytestmark = pytest.mark.filterwarnings("ignore::twisard.ColumnsLeftOutWarning")


def bag_of_words(texts, seed=0):
    """A stand-in embedder: the sum of a random vector for each word."""
    words = ([zlib.crc32(word.encode()) + seed for word in text.split()] for text in texts)
    sums = np.array([sum(np.random.default_rng(word).normal(size=256) for word in each) for each in words])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def phrases(topics, random):
    return [" ".join(f"{'abcdefgh'[topic]}{word}" for word in random.integers(8, size=6)) for topic in topics]


@pytest.fixture(scope="module")
def parts(messages):
    return messages[messages.split == "train"], messages[messages.split == "test"]


@pytest.fixture(scope="module")
def router(sentences, parts):
    return OpenSetClassifier().fit(parts[0].text.tolist(), parts[0].intent)


def test_sentences_are_named_or_unknown(router, parts):
    train, new = parts
    answers, known = router.predict(new.text.tolist()), new.intent.isin(train.intent)
    assert (answers == new.intent)[known].mean() > 0.9
    assert (answers == "unknown")[~known].mean() > 0.6


@pytest.mark.parametrize("form", [pd.Series, np.array, tuple, lambda texts: pd.DataFrame({"any": texts})])
def test_an_answer_depends_on_neither_container_nor_batch(router, parts, form):
    texts = parts[1].text.tolist()[:6]
    alone = [router.score_samples([text])[0] for text in texts]
    assert router.score_samples(form(texts)).tolist() == alone


def test_one_string_is_one_message(router):
    assert router.predict("I forgot my password again").tolist() == ["reset_password"]
    assert router.decide("").label.tolist() == ["unknown"]


def test_a_forms_words_are_passed_over_and_stay_so_in_a_saved_model(router, parts, tmp_path):
    def formed(texts):
        preamble = "Ticket {} came through the web form. The sender accepts the terms of our desk.\n"
        return [preamble.format(1000 + n) * 20 + text for n, text in enumerate(texts)]

    OpenSetClassifier().fit(formed(parts[0].text), parts[0].intent).save(tmp_path / "m")
    model, new = load(tmp_path / "m"), formed(parts[1].text)
    assert np.array_equal(model.score_samples(new), router.score_samples(parts[1].text))
    assert model.explain(formed(["I forgot my giraffe"]))[0].reasons[0].words[0] == "giraffe"
    assert b"web form" not in (tmp_path / "m").read_bytes()


SPANISH = ["¿Dónde está mi paquete?", "Mi pedido no ha llegado todavía", "Quiero saber cuándo llega el envío"]


def test_a_language_that_the_embedder_cannot_read_is_never_taught(router):
    model = pickle.loads(pickle.dumps(router))
    with pytest.warns(UserWarning, match="3 texts were in a language"):
        with pytest.raises(ValueError, match=r"3 of the 3 texts .*multilingual"):
            model.partial_fit(SPANISH, ["envío"] * 3)
        assert set(model.predict(SPANISH)) == {"unknown"}


@pytest.mark.parametrize(
    ("foreign", "labels", "given", "is_multilingual"),
    [
        (SPANISH, ["envío"] * 3, None, True),
        (["Где мой заказ?", "我的订单在哪里", *SPANISH], ["reset_password"] * 5, None, True),
        (SPANISH[:1], ["reset_password"], None, False),
        (["😀", "🎉", "📦", "👍"], ["junk"] * 4, None, False),
        (SPANISH, ["envío"] * 3, "sentence-transformers/all-MiniLM-L6-v2", False),
    ],
    ids=["a class", "a share", "a stray", "emoji", "named"],
)
def test_the_examples_choose_the_embedder(
    sentences, parts, monkeypatch, foreign, labels, given, is_multilingual
):
    monkeypatch.setattr("twisard.embedding.columns.MULTILINGUAL", "./absent")  # The real one takes 470 MB.
    infer = partial(
        Choices(embedder=given).schema_of, [*parts[0].text, *foreign], [*parts[0].intent, *labels]
    )
    if is_multilingual:
        with pytest.raises(
            ValueError,
            match=r"need a multilingual embedder, but .*absent.*set embedder to sentence",
        ):
            infer()
    else:
        assert infer().vectorizers["x0"].identity == open_embedder("text", given).identity


@pytest.mark.filterwarnings("ignore::twisard.UnreadableTextWarning")
def test_empty_and_unreadable_texts_are_unknown_and_never_learned(router, parts):
    odd = ["", None, "  ", "\U0001f600\U0001f4e6", "\u12a5\u1295\u12f0\u121d\u1295 \u12a0\u12f0\u1229"]
    assert set(router.predict(odd)) == {"unknown"} == set(router.predict([None]))
    with pytest.warns(UserWarning, match="5 rows were passed over"):
        spoilt = OpenSetClassifier().fit([*parts[0].text, *odd], [*parts[0].intent, *["junk"] * 5])
    assert np.array_equal(spoilt.score_samples(parts[1].text), router.score_samples(parts[1].text))
    with pytest.raises(ValueError, match="multilingual"):
        OpenSetClassifier().fit(odd[3:] * 5, ["a", "b"] * 5)
    with pytest.warns(TextCutWarning, match="1 text was cut"):
        scores = router.score_samples(["where is my parcel " * 5000])
    with pytest.warns(TextCutWarning):
        assert scores == router.score_samples(["where is my parcel " * 600])


def test_only_the_state_holds_sentences_and_forgetting_removes_them(router, parts, tmp_path):
    model, secret = pickle.loads(pickle.dumps(router)), ["my pin is 4711, keep it safe", "the pin of my card"]
    model.partial_fit(secret, ["pin", "pin"]).save(tmp_path / "m")
    assert b"4711, keep" not in (tmp_path / "m").read_bytes()
    assert load(tmp_path / "m").refit().similar(secret[:1], 1).rows == [[{"x0": secret[0]}]]
    for forget in (lambda m: m.forget(secret, ["pin", "pin"]), lambda m: m.forget_class("pin")):
        forget(load(tmp_path / "m")).save(tmp_path / "less")
        assert b"4711, keep" not in (tmp_path / "less.state").read_bytes()
        assert np.array_equal(load(tmp_path / "less").score_samples(secret), router.score_samples(secret))


def test_explanations_show_words_and_examples(router, parts, tmp_path):
    texts = ["I forgot my password again", "I forgot my giraffe"]
    known, unknown = (each.reasons[0] for each in router.explain(texts))
    assert known.words[0] == "password"
    assert set(known.examples) <= set(parts[0].text[parts[0].intent == "reset_password"])
    assert unknown.rejected and unknown.words[0] == "giraffe"
    router.save(tmp_path / "m")
    shipped = load(tmp_path / "m", state=False).explain(texts)
    assert (shipped[0].reasons[0].words, shipped[0].reasons[0].examples) == (known.words, ())
    assert shipped.to_frame()["value"].tolist() == texts


def test_groups_show_their_words():
    random = np.random.default_rng(0)
    model = OpenSetClassifier(embedder=bag_of_words).fit(phrases([0, 1, 2] * 20, random), [0, 1, 2] * 20)
    new = phrases([0, 1, 2] * 10 + [3] * 30 + [4] * 20, random)
    groups = model.describe_groups(new, model.discover(new))
    assert [{word[0] for word in group.contrasts[0].words} for group in groups[:2]] == [{"d"}, {"e"}]
    assert groups[0].contrasts[0].here.categories[0] in new[30:60]


@pytest.mark.parametrize("telling", ["message", "amount", "channel"])
def test_no_kind_of_column_drowns_the_rest(telling):
    random = np.random.default_rng(0)

    def table(y, **others):
        shown = {
            name: y if name == telling else random.integers(3, size=len(y))
            for name in ("message", "amount", "channel")
        }
        shown |= {name: np.full(len(y), value) for name, value in others.items()}
        cells = {"message": phrases(shown["message"], random), "amount": random.normal(10 * shown["amount"])}
        return pd.DataFrame(
            cells
            | {"channel": np.array(list("pqrstu"))[shown["channel"]], "size": random.normal(size=len(y))}
        )

    y = np.arange(450) % 3
    model = OpenSetClassifier(text="message", embedder=bag_of_words).fit(table(y), y)
    assert model.score(table(y), y) > 0.9
    assert (model.predict(table(y[:9]).assign(message="")) == -1).all()
    odd = table(y[:90], **{telling: 5})
    assert np.mean(model.predict(odd) == -1) > 0.9
    assert np.mean(model.explain(odd[:20]).columns[:, 0] == telling) > 0.8
    assert evaluate(table(y), y, model=model).at_rate(0.05)["known_recognised"] > 0.9


def test_free_text_beside_other_columns_is_used_if_it_tells_the_class(parts):
    random, y = np.random.default_rng(0), parts[0].intent
    X = parts[0][["text"]].assign(size=random.normal(size=60))
    assert OpenSetClassifier(embedder=bag_of_words).fit(X, y).schema_.kinds == ("text", "number")
    remarks = X.assign(text=random.permutation(X.text), size=random.normal(4 * pd.factorize(y)[0]))
    for model, table in ((OpenSetClassifier(), remarks), (NoveltyDetector(), X)):
        with pytest.warns(UserWarning, match=r"'text' \(free text\).*text=\[...\]"):
            assert model.fit(table, y).schema_.columns == ("size",)
    with pytest.raises(ValueError, match="default models learn from free text"):
        TWiSARD().fit(X[["text"]], parts[0].intent)
    idle = X.assign(size=np.nan, channel="email")
    assert OpenSetClassifier(embedder=bag_of_words).fit(idle, parts[0].intent).schema_.columns == ("text",)
    cities = pd.DataFrame({"city": ["New York", "Los Angeles"] * 10})
    assert OpenSetClassifier().fit(cities, [0, 1] * 10).schema_.kinds == ("category",)


def test_a_model_file_names_its_embedder_and_refuses_another(tmp_path):
    texts = phrases([0] * 40, np.random.default_rng(0))
    model = NoveltyDetector(embedder=bag_of_words)
    assert model.fit_predict([*texts, "x y z"])[-1] == -1
    model.save(tmp_path / "m")
    assert np.array_equal(load(tmp_path / "m", embedder=bag_of_words).p_values(texts), model.p_values(texts))
    with pytest.raises(ValueError, match="bag_of_words: pass that"):
        load(tmp_path / "m").predict(texts)
    with pytest.raises(ValueError, match="other vectors"):
        load(tmp_path / "m", embedder=lambda texts: bag_of_words(texts, 1))


def test_a_moved_folder_serves_for_the_same_embedder(router, sentences, parts, tmp_path):
    router.save(tmp_path / "m")
    files = from_hub(sentences.identity.name, sentences.identity.commit, INT8_LAYOUT)
    moved = load(tmp_path / "m", embedder=shutil.copytree(files.folder, tmp_path / "copy"))
    assert np.array_equal(moved.score_samples(parts[1].text), router.score_samples(parts[1].text))


def test_drift_in_text_is_noticed_and_mended():
    random, y = np.random.default_rng(0), np.arange(240) % 3
    model = OpenSetClassifier(embedder=bag_of_words).fit(phrases(y, random), y)
    drifted = [f"dear sir {text} kind regards" for text in phrases(y, random)]
    monitor = Monitor(model)
    monitor.update(phrases(y, random))
    assert not monitor.drifted
    monitor.update(drifted)
    assert monitor.drifted and set(monitor.columns) <= {"x0"}
    assert np.mean(model.recalibrate(drifted[:120]).predict(drifted[120:]) == y[120:]) > 0.88
    assert model.alarms([*drifted[120:140], *phrases([5] * 40, random)])[20:].mean() > 0.9
