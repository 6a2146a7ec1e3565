"""Choosing the encoding again: as a stream grows, and by ``refit``."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, load
from twisard.model.kept_rows import KeptRows

X, y = make_blobs(900, 4, centers=5, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(kind=[f"k{n % 3}" for n in y])
LABELS = np.where(y == 4, "unknown", np.char.add("c", y.astype(str)))


def saved(model, folder):
    model.save(folder / "model")
    return (folder / "model").read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_that_starts_with_one_row_ends_as_good_as_one_fit(seed):
    rows, model = np.random.default_rng(seed).normal(1000, 50, (1400, 4)), NoveltyDetector()
    for row in rows[:400]:
        model.partial_fit(row[None])
    assert (model.predict(rows[400:]) == -1).mean() < 0.09
    assert (model.predict(rows[400:] + np.array([300, 0, 0, 0])) == -1).mean() > 0.9
    assert model.summary()["rows"] == 400 and not model.summary()["encoding_outgrown"]


@pytest.mark.parametrize("groups", [None, np.arange(900) % 7])
def test_a_large_second_batch_gives_the_answers_of_one_fit_across_a_save(groups, tmp_path):
    first = np.r_[np.flatnonzero(y == 0)[:3], np.flatnonzero(y == 0)[:3]]
    both = np.r_[first, np.arange(900)]

    def rows(part):
        return {"X": FRAME.iloc[part], "y": LABELS[part], "groups": None if groups is None else groups[part]}

    OpenSetClassifier().partial_fit(**rows(first)).save(tmp_path / "m")
    grown = load(tmp_path / "m").partial_fit(**rows(np.arange(900)))
    whole = OpenSetClassifier().fit(**rows(both))
    assert grown.explain(FRAME[:50]) == whole.explain(FRAME[:50]) and grown.summary() == whole.summary()
    assert grown.forget(**rows(both)).summary()["rows"] == 0


@pytest.mark.parametrize(
    "begin", [OpenSetClassifier.fit, OpenSetClassifier.fit_encoding, OpenSetClassifier.partial_fit]
)
def test_a_model_keeps_its_encoding_once_another_may_share_it(begin):
    model = begin(OpenSetClassifier(), FRAME[:30], LABELS[:30])
    other = model.blank().partial_fit(FRAME[:10], LABELS[:10]).partial_fit(FRAME[10:], LABELS[10:])
    assert model.partial_fit(FRAME, LABELS).merge(other).summary()["encoding_outgrown"]


def test_a_stream_keeps_its_encoding_once_it_lacks_some_rows(monkeypatch):
    monkeypatch.setattr(KeptRows, "budget", 300)
    model = NoveltyDetector()
    for part in np.array_split(X, 18):
        model.partial_fit(part)
    summary = model.summary()
    assert summary["rows"] == 900 and 240 <= summary["encoding_chosen_for_rows"] <= 350


def test_a_bad_batch_is_named_by_its_own_rows_and_changes_nothing(tmp_path):
    model, bad = NoveltyDetector().partial_fit(X[:10]), X.copy()
    before, bad[700, 2] = saved(model, tmp_path), np.inf
    with pytest.raises(ValueError, match="infinity in row 700 "):
        model.partial_fit(bad)
    assert saved(model, tmp_path) == before


@pytest.mark.parametrize("model", [OpenSetClassifier(), NoveltyDetector(), TWiSARD()], ids=repr)
def test_refit_is_a_fresh_fit_on_the_rows_that_remain(model, tmp_path):
    grown = clone(model).fit(FRAME[:40], LABELS[:40]).partial_fit(FRAME, LABELS).forget(FRAME[:9], LABELS[:9])
    remaining = np.r_[9:40, 0:900]
    assert grown.refit() is grown
    fresh = clone(model).fit(FRAME.iloc[remaining], LABELS[remaining])
    assert grown.summary() == fresh.summary() and grown.explain(FRAME[:60]) == fresh.explain(FRAME[:60])


def test_refit_loses_rows_only_when_asked(monkeypatch, tmp_path):
    monkeypatch.setattr(KeptRows, "budget", 500)
    model = OpenSetClassifier().fit(FRAME, LABELS)
    before = saved(model, tmp_path)
    with pytest.raises(ValueError, match=r"holds 500 of the model's 900 rows.*drop_rows=True"):
        model.refit()
    assert saved(model, tmp_path) == before
    assert model.refit(drop_rows=True).summary()["rows"] == 500 and model.score(FRAME, LABELS) > 0.85
