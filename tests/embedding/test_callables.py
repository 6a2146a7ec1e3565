from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from twisard.embedding import cache, caching_vectors, open_embedder
from twisard.table.cells import CellError


def lengths(texts):
    return [[len(text), text.count("e")] for text in texts]


class Spy:
    __hash__ = None

    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return lengths(texts)


@pytest.fixture
def spied():
    embedder = open_embedder("text", spy := Spy())
    spy.seen.clear()
    return embedder, spy.seen


def test_a_callable_gets_each_distinct_text_once(spied):
    embedder, seen = spied
    vectors = embedder.embed(["tree", None, "ox", "tree"], "text", 2)
    np.testing.assert_array_equal(vectors, [[4, 2], [np.nan, np.nan], [2, 0], [4, 2]])
    assert seen == ["tree", "ox"]


def test_a_callable_is_known_by_its_vectors():
    expected = open_embedder("text", lengths).identity
    assert expected.name.endswith(".lengths") and expected.width == 2
    assert (
        open_embedder("text", lambda texts: np.array(lengths(texts)) * 1.0001, expected).identity == expected
    )
    with pytest.raises(ValueError, match="other vectors"):
        open_embedder("text", lambda texts: np.fliplr(lengths(texts)), expected)
    with pytest.raises(ValueError, match=r"the callable .*lengths: pass that"):
        open_embedder("text", None, expected)


def test_a_callable_that_depends_on_its_batch_gets_one_item_at_a_time():
    embedder = open_embedder("text", lambda texts: np.array(lengths(texts)) + len(texts))
    assert embedder.embed(["a", "bb", "ccc"], "text", 1).tolist() == [[2, 1], [3, 1], [4, 1]]


def test_sparse_vectors_are_taken():
    hashing = HashingVectorizer(n_features=16).transform
    assert open_embedder("text", hashing).embed(["lost card"], "text", 1) == pytest.approx(
        hashing(["lost card"]).toarray()
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts: [1.0] * len(texts), "a vector for each item"),
        (lambda texts: [[1.0]], "a vector for each item"),
        (lambda texts: None, "a vector for each item"),
        (lambda texts: [[text] for text in texts], "must return numbers"),
        (lambda texts: np.ones((len(texts), len(texts))), "vectors of 3 numbers and then of 1"),
        (lambda texts: np.full((len(texts), 2), 1e300), "NaN or infinity"),
        (lambda texts: 1 / 0, "failed: division by zero"),
    ],
)
def test_bad_output_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        open_embedder("text", function)


def test_a_nan_is_blamed_on_its_row():
    embedder = open_embedder("text", lambda texts: [[np.nan if text == "odd" else 1] for text in texts])
    with pytest.raises(CellError, match=r"row 2 .*NaN"):
        embedder.embed(["a", "a", "odd"], "text", 1)


def test_a_block_remembers_across_calls_threads_and_inner_blocks(spied):
    (embedder, seen), reports = spied, []
    texts = [f"text {number}" for number in range(100)]
    with caching_vectors(lambda *report: reports.append(report)):
        first = embedder.embed(texts, "text", 1)
        with caching_vectors(), ThreadPoolExecutor(1) as pool:
            assert (pool.submit(embedder.embed, texts, "text", 1).result() == first).all()
        embedder.embed(texts, "text", 1)
    assert seen == texts and reports == [(0, 100), (64, 100), (100, 100)]
    embedder.embed(texts, "text", 1)
    assert seen == texts * 2


def test_embedders_do_not_share_vectors():
    with caching_vectors():
        one = open_embedder("text", lengths).embed(["tree"], "text", 1)
        other = open_embedder("text", lambda texts: -np.array(lengths(texts))).embed(["tree"], "text", 1)
    assert (one == -other).all()


def test_past_the_cap_vectors_are_computed_again_and_cut_texts_still_count_once(
    monkeypatch, spied, sentences
):
    monkeypatch.setattr(cache, "MAX_KEPT_BYTES", 8)
    embedder, seen = spied
    with caching_vectors() as kept:
        for _ in range(2):
            assert embedder.embed(["a", "bb"], "text", 1).tolist() == [[1, 0], [2, 0]]
            sentences.embed(["word " * 3000], "text", 1)
    assert seen == ["a", "bb", "bb"] and kept.notes() == [
        "1 text was cut to the length that the embedder reads"
    ]
