import pytest

from benchmarks import discovery, explanations, growth
from benchmarks.datasets import load


@pytest.mark.parametrize("name", ["har46", "letter"])
def test_a_planted_change_ranks_first(data_dir, name):
    assert explanations.measure(load(name, data_dir), seed=0, n_rows=600)["first"] >= 0.9


def test_a_grown_model_is_as_good_as_a_fresh_one_and_keeps_its_rate(data_dir):
    figures = growth.measure(load("letter", data_dir), seed=0)
    gaps = figures.loc["fresh"] - figures.loc["grown"]
    assert gaps["accuracy"] <= 0.02 and gaps["accuracy of the nearest class"] <= 0.02
    assert 0.035 <= figures.loc["grown", "rejected"] <= 0.06


def test_discover_groups_unseen_letters_better_than_hdbscan(data_dir):
    scores = discovery.compare(discovery.training_part(load("letter", data_dir)), seed=0)
    assert scores[discovery.OURS] >= 0.05 + max(scores[name] for name in discovery.RIVALS)


def test_the_timed_job_finds_its_classes():
    assert "20 groups for 20 classes" in discovery.time_many(1500)
