import pickle

import numpy as np
import pandas as pd
import pytest

from twisard.io import delimited
from twisard.io.frames import Roles, TrainingColumns
from twisard.io.sample import Sampler
from twisard.io.tables import Table

N = 6000


def table():
    return Table("t.csv")


@pytest.fixture
def sampler_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)

    def sampler_of(frame):
        frame.to_csv("t.csv", index=False)
        sampler = Sampler(TrainingColumns(table(), Roles("label")), size=300)
        for chunk in table().chunks():
            sampler.add(chunk)
        return sampler

    return sampler_of


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    labels = np.repeat(["common", "other", "rare"], [4000, 1997, 3])
    x = np.where(random.random(N) < 0.001, "NA", random.random(N).astype(str))
    return pd.DataFrame({"n": np.arange(N), "x": x, "count": random.integers(N, size=N), "label": labels})


def test_the_sample_is_fair_keeps_rare_classes_and_ignores_order(sampler_of, frame):
    sample = sampler_of(frame).sample(table()).cells.to_pandas()
    shuffled = sampler_of(frame.sample(frac=1, random_state=1)).sample(table()).cells.to_pandas()
    assert sample["n"].tolist() == sorted(shuffled["n"], key=int)  # Each keeps the order of its table.
    counts = sample["label"].value_counts()
    assert 300 <= len(sample) <= 303 and counts["rare"] == 3
    assert abs(counts["common"] - 200) < 33  # four standard deviations


def test_a_row_that_repeats_does_not_crowd_out_the_rest(sampler_of, frame):
    sample = sampler_of(frame).sample(table()).cells
    first = frame[frame["n"] == int(sample["n"][0].as_py())]
    assert sampler_of(pd.concat([first] * 400 + [frame])).sample(table()).cells.equals(sample)


def test_sampled_rows_know_their_lines(sampler_of, frame):
    sample = sampler_of(frame).sample(table())
    assert sample.where(7).endswith(f"t.csv, line {int(sample.cells['n'][7].as_py()) + 2}")


def test_row_numbers_are_told_from_a_count_with_the_same_range(sampler_of, frame):
    frame.loc[[0, 1], "count"] = [0, N - 1]
    assert sampler_of(frame.sample(frac=1, random_state=1)).row_number_columns() == [0]


def test_samplers_of_parts_merge_into_the_sample_of_the_whole(sampler_of, frame):
    first, *rest = (pickle.loads(pickle.dumps(sampler_of(frame[a : a + 2000]))) for a in (0, 2000, 4000))
    whole = sampler_of(frame).sample(table())
    merged = first.merge(rest[0].merge(rest[1]))
    assert merged.sample(table()).cells.equals(whole.cells) and merged.row_number_columns() == [0]
    assert merged.sample(table()).where(9) == whole.where(9)
