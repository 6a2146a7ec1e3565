"""What commands say of the threshold and of rejections, and two commands on one model."""

import pytest

import twisard.streaming
from twisard import load


@pytest.mark.parametrize(
    ("n_each", "words"),
    [
        (40, "comes from the scores of 120 rows"),
        (4, "a curve fitted to the scores of 12 rows"),
        (1, "Most classes have only one row"),
    ],
)
def test_fit_and_inspect_say_what_the_threshold_rests_on(run, animals, n_each, words):
    animals("cat dog emu", n_each).to_csv("train.csv", index=False)
    assert words in run("fit train.csv --label kind -o m").err
    assert words in run("inspect m").out


def test_predict_says_when_it_rejects_far_more_than_the_rate(run, model, animals):
    new = animals(seed=1)
    new.to_csv("same.csv", index=False)
    new.assign(weight=new.weight * 2.2).to_csv("pounds.csv", index=False)
    assert run("predict m same.csv").err == ""
    said = run("predict m pounds.csv").err
    assert "100% of the rows are unknown, where 5%" in said
    assert "Most to blame: 'weight'" in said


@pytest.mark.parametrize("command", ["learn m new.csv", "forget m train.csv"])
def test_an_update_never_undoes_another(run, model, animals, monkeypatch, command):
    name = f"{command.split()[0]}_table"
    update, foxes = getattr(twisard.streaming, name), animals("fox")

    def update_while_another_finishes(*arguments):
        other = load("m").partial_fit(foxes.drop(columns="kind"), foxes.kind)
        other.save("m")
        return update(*arguments)

    monkeypatch.setattr(twisard.streaming, name, update_while_another_finishes)
    run(f"{command} -o m", fails="changed by another command")
    assert load("m").classes_.tolist() == ["cat", "dog", "fox"]
