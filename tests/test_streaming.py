from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, streaming
from twisard.io import delimited, sample, spool
from twisard.io.frames import Roles
from twisard.io.tables import Table
from twisard.streaming import fitting

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    """Thresholds so low that a few thousand rows are a large file."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 600)
    monkeypatch.setattr(fitting, "IN_MEMORY_CELLS", 5000)
    monkeypatch.setattr(fitting, "BATCH_CELLS", 5000)


def blobs(n_each, seed, classes=(0, 1, 2)):
    """Sorted by class, and each class in a range of its own."""
    labels = np.repeat(classes, n_each)
    X = np.random.default_rng(seed).normal(size=(len(labels), 4)) + 8 * labels[:, None]
    return pd.DataFrame(X.round(4), columns=list("abcd")).assign(label=[f"class {label}" for label in labels])


def fit(model, frame, path, roles=None):
    frame.to_csv(path, index=False)
    assert streaming.fit_table(model, Table(path), roles or Roles("label")) == len(frame)
    return model


@pytest.mark.parametrize("estimator", [OpenSetClassifier, TWiSARD])
def test_a_sorted_file_gives_the_same_model_as_a_shuffled_one(tmp_path, estimator):
    train, fresh = blobs(1500, seed=0).assign(n=range(4500)), blobs(1000, seed=1, classes=(0, 1, 2, 3))
    ordered = fit(estimator(), train, tmp_path / "t.csv")
    shuffled = fit(estimator(), train.sample(frac=1, random_state=0), tmp_path / "t.csv")
    assert ordered.class_counts_.tolist() == [1500] * 3 and ordered.schema_.left_out == {"n": "row number"}
    np.testing.assert_array_equal(ordered.matching(fresh), shuffled.matching(fresh))
    for model in (ordered, shuffled):
        answers = model.predict(fresh)
        assert 0.92 < (answers == fresh["label"])[:3000].mean() < 0.98
        assert set(answers[3000:]) == {"unknown"}


def test_a_detector_streams_too(tmp_path):
    detector = fit(NoveltyDetector(), blobs(1500, seed=0), tmp_path / "t.csv", Roles(ignore=["label"]))
    assert 0.02 < (detector.predict(blobs(1000, seed=1)) == -1).mean() < 0.08


def test_a_stray_word_outside_the_sample_is_still_found(tmp_path):
    train = blobs(1500, seed=0).astype(str)
    train.loc[4321, "c"] = "oops"
    with pytest.raises(ValueError, match="line 4323, column 'c': 'oops'"):
        fit(OpenSetClassifier(), train, tmp_path / "t.csv")


def test_predict_holds_one_chunk_at_a_time_and_loses_no_row(tmp_path, monkeypatch):
    train = blobs(1500, seed=0)
    model = OpenSetClassifier().fit(train[::10].drop(columns="label"), train["label"][::10])
    train.to_csv(tmp_path / "t.csv", index=False)
    table, written = Table(tmp_path / "t.csv"), []
    table.on_progress = lambda n_rows, done: written.extend(
        path.stat().st_size for path in tmp_path.glob(".o*")
    )
    streaming.predict_table(model, table, tmp_path / "o.csv")
    assert len(set(written)) > 5 and written == sorted(written)
    assert pd.read_csv(tmp_path / "o.csv")["prediction"].tolist() == model.predict(train).tolist()


def with_one_cell(column, cell):
    return lambda rows: rows.assign(**{column: rows[column].astype(object).mask(rows.index == 4321, cell)})


CODES = np.array(["01", "02", "1.50", "1"])[np.arange(4500) % 4]


@pytest.mark.parametrize(
    ("change", "writing", "n_reads"),
    [
        (lambda rows: rows.assign(e=np.where(rows.a > 0.5, "yes", "no"), f=rows.b > 0), {}, 1),
        (lambda rows: rows.assign(b=rows.b.mask(rows.a > 16)), {"na_rep": "NA"}, 1),
        (with_one_cell("c", "1 234.5"), {}, 1),
        (lambda rows: rows, {"sep": ";", "decimal": ","}, 1),
        (lambda rows: rows.assign(e=np.where(rows.index < 1500, CODES, "A")), {}, 2),
        (lambda rows: rows.assign(e=["1.234", "2.500", "750"] * 1500), {"sep": ";", "decimal": ","}, 2),
    ],
    ids=["words", "gaps", "spaced thousands", "commas", "codes and then words", "points for thousands"],
)
def test_spooled_rows_give_the_model_of_a_second_reading(tmp_path, monkeypatch, change, writing, n_reads):
    change(blobs(1500, seed=0)).to_csv(tmp_path / "t.csv", index=False, **writing)

    def saved_and_reads():
        table, model, reads = Table(tmp_path / "t.csv"), TWiSARD(n_rams=10), []
        table.chunks = lambda: (reads.append(1), Table.chunks(table))[1]
        streaming.fit_table(model, table, Roles("label"))
        model.save(tmp_path / "m")
        return [(tmp_path / name).read_bytes() for name in ("m", "m.state")], len(reads)

    spooled, n_spooled = saved_and_reads()
    monkeypatch.setattr(spool, "MAX_BYTES", 50_000)  # It is full after a few chunks.
    assert saved_and_reads() == (spooled, 2) and n_spooled == n_reads
    monkeypatch.setattr(spool, "tempfile", Mock(gettempdir=Mock(side_effect=FileNotFoundError)))
    assert saved_and_reads() == (spooled, 2)
