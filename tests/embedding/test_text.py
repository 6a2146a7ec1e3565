import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twisard import OpenSetClassifier
from twisard.embedding import TextCutWarning, UnreadableTextWarning, caching_vectors, open_embedder
from twisard.embedding.flaws import is_placeholder
from twisard.table.cells import CellError

UNREADABLE = [
    "😀😀😀",
    "🎉!",
    "\u200b",
    "Где мой заказ?",
    "Я забыл пароль",
    "我的订单在哪里",
    "パスワードを忘れました",
    "비밀번호를 잊어버렸어요",
    "أين طلبي",
    "मेरा ऑर्डर कहाँ है",
    "พัสดุของฉันอยู่ที่ไหน",
]


def one_by_one(embedder, messages):
    texts = messages["text"].tolist()[:60]
    return texts, np.concatenate([embedder.embed([text], "text", 1) for text in texts])


@pytest.fixture(scope="module")
def alone(exported, messages):
    return one_by_one(exported, messages)


@pytest.fixture(scope="module", params=["sentences", "exported"])
def either(request, messages):
    embedder = request.getfixturevalue(request.param)
    return embedder, *one_by_one(embedder, messages)


@settings(max_examples=10)
@given(rows=st.lists(st.integers(0, 59), min_size=8, max_size=60), threads=st.integers(1, 3))
def test_a_vector_has_the_same_bits_in_any_batch_on_any_threads(either, rows, threads):
    embedder, texts, vectors = either
    assert embedder.embed([texts[row] for row in rows], "text", threads).tobytes() == vectors[rows].tobytes()


def test_vectors_are_those_of_the_shared_file(exported, data_dir):
    texts = pd.read_csv(data_dir / "intents" / "banking_train.csv.gz")["text"][::300]
    expected = np.load(data_dir / "banking77_minilm.npz")["x_train"][::300]
    assert exported.embed(texts, "text", 1) == pytest.approx(expected, abs=2e-3)


def test_vectors_are_those_of_sentence_transformers(exported, first_version, alone):
    library = pytest.importorskip("sentence_transformers", reason="a benchmark-only dependency")
    texts = [*alone[0][:8], "Où est ma commande ? 😀", "my card was lost and found " * 100]
    with pytest.warns(TextCutWarning, match="1 text was cut"):
        vectors = first_version("text", exported).embed(texts, "text", 1)
    assert vectors[:8].tobytes() == alone[1][:8].tobytes()
    expected = library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
    assert vectors.dtype == np.float32 and vectors == pytest.approx(expected, abs=1e-5)


def test_safetensors_give_the_vectors_of_onnx_whatever_the_batch(pytorch, alone):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["*.json", "model.s*"]
    )
    embedder, texts = open_embedder("text", folder), alone[0][:8]
    vectors = embedder.embed(texts, "text", 1)
    assert vectors == pytest.approx(alone[1][:8], abs=1e-5)
    assert embedder.embed(texts[::-1], "text", 2)[::-1].tobytes() == vectors.tobytes()


def test_gaps_are_nan_and_numbers_are_text(sentences):
    vectors = sentences.embed([None, "", " \n", np.nan, pd.NA, 404, "404", " 404 ", b"404"], "text", 1)
    assert np.isnan(vectors[:5]).all() and (vectors[5:] == vectors[5]).all()
    assert np.linalg.norm(vectors[5]) == pytest.approx(1) and sentences.embed([], "text", 1).shape == (0, 384)


@pytest.mark.parametrize("bad", [["a", "list"], b"\xff", "\udcff"])
def test_a_bad_cell_is_named(sentences, bad):
    with pytest.raises(CellError, match="column 'message', row 1"):
        sentences.embed(["fine", bad], "message", 1)


def test_a_very_long_text_is_read_as_its_beginning(sentences):
    with pytest.warns(TextCutWarning, match="2 texts were cut"):
        vectors = sentences.embed(["lost card " * 1100, "lost card " * 2_000_000], "text", 1)
    assert (vectors[0] == vectors[1]).all()


@pytest.mark.filterwarnings("error")
def test_a_long_text_is_the_mean_of_its_windows_in_any_batch(sentences):
    halves = ["lost card " * 100, "late train " * 100]
    *parts, whole = sentences.embed([*halves, "".join(halves)], "text", 2)
    assert whole == pytest.approx(sum(parts) / np.linalg.norm(sum(parts)), abs=1e-6)
    assert sentences.embed(["".join(halves)], "text", 1).tobytes() == whole.tobytes()


def test_only_new_models_pass_over_a_signature(exported, first_version):
    texts = ["lost card", "lost card\n-- \nAlex Example"]
    new, old = (each.embed(texts, "text", 1) for each in (exported, first_version("text", exported)))
    assert (new == old[0]).all() and old[0] @ old[1] < 0.9


@pytest.mark.filterwarnings("ignore::twisard.UnreadableTextWarning")
def test_other_languages_are_unreadable_but_names_and_jargon_are_not(sentences):
    foreign = [  # These sentences are model-labelled.
        "Wo bleibt mein Paket?",
        "no puedo entrar en mi cuenta",
        "Je n'ai pas reçu ma commande",
        "Ho dimenticato la mia password",
        "Não consigo entrar na minha conta",
        "Ik ben mijn wachtwoord vergeten",
        "Gdzie jest moja paczka?",
        "Siparişim hâlâ gelmedi, nerede?",
        "Saya tidak bisa masuk ke akun",
    ]
    english = [
        "José García Muñoz",
        "flight Los Angeles Las Vegas",
        "what does dónde está el baño mean",
        "amoxicillin dosage otitis paediatric",
        "NullPointerException org.hibernate.cfg de_DE",
        "crème brûlée recipe",
    ]
    vectors = sentences.embed(foreign + english, "text", 1)
    assert is_placeholder(vectors).tolist() == [True] * len(foreign) + [False] * len(english)
    assert len(np.unique(vectors, axis=0)) == len(vectors)


def test_unreadable_texts_are_marked_far_from_everything_and_unknown(sentences, messages):
    train = messages[messages["split"] == "train"]
    with caching_vectors() as cache:
        x, new = (sentences.embed(texts, "text", 1) for texts in (train["text"], UNREADABLE))
    assert is_placeholder(new).all() and not is_placeholder(x).any()
    assert np.abs(new @ x.T).max() < 0.25 and new @ new.T == pytest.approx(np.eye(len(new)), abs=0.25)
    assert set(OpenSetClassifier().fit(x, train["intent"]).predict(new)) == {"unknown"}
    [note] = cache.notes()
    assert note.startswith(f"{len(UNREADABLE)} texts") and "multilingual" in note


def test_only_unreadable_texts_are_warned_of(sentences):
    with warnings.catch_warnings(action="error"):
        sentences.embed(
            ["thanks 😀😀😀😀😀😀😀😀", "Größe ändern", "???", "a parcel for 王伟", "a\nb"], "text", 1
        )
    with pytest.warns(UnreadableTextWarning, match="1 text was"):
        sentences.embed(["😀", "😀"], "text", 1)


def with_settings(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return open_embedder("text", folder)


def test_a_models_prefix_and_length_are_used(exported, first_version, model_copy):
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    embedder = with_settings(
        model_copy,
        {"config_sentence_transformers.json": prompts, "sentence_bert_config.json": {"max_seq_length": 6}},
    )
    with pytest.warns(TextCutWarning):
        vector = first_version("text", embedder).embed(["lost card in the park"], "text", 1)
    assert (vector == exported.embed(["query: lost card"], "text", 1)).all()
    both = exported.embed(["query: lost card", "query: late train"], "text", 1).sum(axis=0)
    assert embedder.embed(["lost card late train"], "text", 1)[0] == pytest.approx(
        both / np.linalg.norm(both), abs=1e-6
    )


@pytest.mark.filterwarnings("ignore::twisard.TextCutWarning")
@pytest.mark.parametrize("in_files", [True, False], ids=["in its files", "after its name"])
def test_a_width_and_a_side_are_heeded_and_recorded(exported, model_copy, in_files):
    if in_files:
        (model_copy / "tokenizer_config.json").unlink()
        files = {"config_sentence_transformers.json": {"truncate_dim": 64}}
        embedder = with_settings(model_copy, files | {"tokenizer_config.json": {"truncation_side": "left"}})
    else:
        embedder = open_embedder("text", f"{model_copy}?truncate_dim=64&truncation_side=left")
    again = open_embedder("text", None, embedder.identity)
    short, long = again.embed(["lost card " * 127, "late train " * 9 + "lost card " * 1024], "text", 1)
    start = exported.embed(["lost card " * 127], "text", 1)[0, :64]
    assert short == pytest.approx(start / np.linalg.norm(start), abs=1e-6)
    assert (long == again.embed(["lost card " * 1024], "text", 1)).all()


def test_a_prefix_can_be_given_and_e5_gets_its_own(exported, model_copy):
    expected = exported.embed(["query: lost card"], "text", 1)
    e5 = model_copy.rename(model_copy.with_name("e5-small-v2"))
    for source in (e5, f"{exported.identity.name}?prefix=query: "):
        identity = open_embedder("text", source).identity
        assert (open_embedder("text", None, identity).embed(["lost card"], "text", 1) == expected).all()
        assert not identity.matches(exported.identity)
    for query, message in (("prefx=a", "not 'prefx'"), ("truncate_dim=0", "whole number")):
        with pytest.raises(ValueError, match=message):
            open_embedder("text", f"{e5}?{query}")


def test_a_models_pooling_is_used(exported, model_copy):
    embedder = with_settings(model_copy, {"1_Pooling/config.json": {"pooling_mode_cls_token": True}})
    by_token, by_mean = (each.embed(["lost card"], "text", 1)[0] for each in (embedder, exported))
    assert 0.2 < by_token @ by_mean < 0.95


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "a Dense step"),
        ({"1_Pooling/config.json": {"pooling_mode": "weightedmean"}}, "pooling"),
        ({"modules.json": 3}, "cannot be used"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(model_copy, files, message):
    with pytest.raises(ValueError, match=message):
        with_settings(model_copy, files)


def test_the_demos_messages_are_routed(sentences, messages):
    x, y = sentences.embed(messages["text"], "text", 1), messages["intent"].to_numpy(str)
    train = (messages["split"] == "train").to_numpy()
    answers, taught = (
        OpenSetClassifier().fit(x[train], y[train]).predict(x[~train]),
        np.isin(y[~train], y[train]),
    )
    assert (
        np.mean(answers[taught] == y[~train][taught]) > 0.75 and np.mean(answers[~taught] == "unknown") > 0.5
    )
