import numpy as np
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


@pytest.mark.parametrize("n_intents", [12, 30])
def test_with_no_labels_discover_finds_as_many_intents_as_hdbscan_at_a_higher_score(data_dir, n_intents):
    figures = discovery.compare_unlabelled(load("banking77_minilm", data_dir), n_intents, 0, "train")
    lead = figures.loc[discovery.OURS] - figures.loc["HDBSCAN"]
    assert lead["intents found"] >= 0 and lead["AMI"] >= 0.1


def test_a_class_is_found_by_a_group_that_is_mostly_that_class_and_holds_a_quarter_of_it():
    truth = np.repeat(list("abcde"), 8)
    # a is whole, b and c share a group, d has a quarter in its own group, and e has only one row in one.
    groups = np.repeat([0, 1, 2, -1, 3, -1], [8, 16, 2, 6, 1, 7])
    assert discovery.count_found(truth, groups) == 2


@pytest.mark.parametrize("with_model", [True, False])
def test_the_timed_job_finds_its_classes(with_model):
    assert "20 groups for 20 classes" in discovery.time_many(1500, with_model=with_model)
