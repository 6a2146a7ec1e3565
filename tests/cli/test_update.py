from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from twisard import OpenSetClassifier, load
from twisard.model.kept_rows import KeptRows


def counts(path):
    model = load(path)
    return dict(zip(model.classes_.tolist(), model.class_counts_.tolist(), strict=True))


@pytest.fixture
def found(animals):
    """A table as `discover` writes it: ten known rows, then two groups of twenty."""
    frame = animals("cat emu fox", n_each=20, seed=2)[10:].drop(columns="kind").reset_index(drop=True)
    return frame.assign(group=[""] * 10 + ["0"] * 20 + ["1"] * 20, name="")


def test_learn_then_forget(run, model, animals):
    animals("emu", seed=2).to_csv("emus.csv", index=False)
    before = Path("m").read_bytes()
    assert "New class: 'emu'" in run("learn m emus.csv -o grown").err
    assert Path("m").read_bytes() == before
    assert (run("predict grown new.csv").table["prediction"][80:] == "emu").mean() > 0.8
    new = animals("cat dog emu", seed=1)
    for how in ("emus.csv", "--class EMU"):
        run(f"forget grown {how} -o shrunk")
        np.testing.assert_array_equal(load("shrunk").matching(new), load("m").matching(new))
        assert set(run("predict shrunk new.csv").table["prediction"][80:]) == {"unknown"}


def test_rows_that_were_never_learned_cannot_be_forgotten(run, model):
    before = Path("m").read_bytes()
    run("forget m new.csv -o m", fails="twisard:")
    assert Path("m").read_bytes() == before


def test_models_fitted_apart_merge_into_the_one_that_learned_everything(run, model, animals):
    animals("dog emu", seed=2).to_csv("more.csv", index=False)
    run("fit more.csv --like m -o apart")
    assert counts("apart") == {"dog": 40, "emu": 40}
    run("merge m apart -o merged")
    run("learn m more.csv -o learned")
    assert counts("merged") == {"cat": 40, "dog": 80, "emu": 40}
    assert run("predict merged new.csv").out == run("predict learned new.csv").out
    run("fit more.csv --label kind -o foreign")
    run("merge m foreign -o x", fails="cannot merge foreign into m")


def test_another_spelling_of_a_class_gets_a_message(run, model, animals):
    animals("cat").assign(kind="Cat").to_csv("more.csv", index=False)
    run("learn m more.csv -o x", fails="the labels 'Cat' and 'cat' differ only by case")
    run("fit more.csv --like m -o apart")
    run("merge m apart -o x", fails="the labels 'Cat' and 'cat'")
    run("learn m more.csv --exact-labels -o x")
    assert counts("x") == {"Cat": 40, "dog": 40}  # These are the very rows of "cat", so they are corrections.


@pytest.mark.parametrize(
    ("column", "rows"), [("name", [17]), ("name", [10, 29]), ("group", list(range(10, 30)))]
)
@pytest.mark.parametrize("path", ["found.csv", "found.xlsx"])
def test_a_named_group_is_learned_whole_and_the_rest_skipped(run, model, found, column, rows, path):
    found.loc[rows, column] = " emu"
    (found.to_csv if path.endswith("csv") else found.to_excel)(path, index=False)
    assert "skipped 30" in run("learn m -o m", path).err
    assert counts("m") == {"cat": 40, "dog": 40, "emu": 20}


def test_names_win_over_a_label_column_that_passed_through(run, model, found):
    found.insert(3, "kind", "dog")
    found.insert(0, "name", "Rex", allow_duplicates=True)
    found.columns = [*found.columns[:-1], "name_2"]
    found.loc[[0, 30], "name_2"] = ["cat", "fox"]
    found.to_csv("found.csv", index=False)
    run("learn m found.csv -o x")
    assert counts("x") == {"cat": 41, "dog": 40, "fox": 20}
    run("learn m found.csv --label kind -o x")
    assert counts("x") == {"cat": 40, "dog": 90}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({}, "no group has a name yet"),
        ({10: "emu", 12: "rhea"}, "line 14: group 0 is named 'rhea' here and 'emu' at found.csv, line 12"),
        ({10: "Dog"}, "line 12: the labels 'Dog' and 'dog'"),
    ],
)
def test_names_that_cannot_be_learned(run, model, found, names, message):
    found.assign(name=found.index.map(names)).to_csv("found.csv", index=False)
    run("learn m found.csv -o x", fails=message)


def test_an_unlabelled_table_is_refused(run, model, found):
    found.drop(columns=["group", "name"]).to_csv("t.csv", index=False)
    run("learn m t.csv -o x", fails="has no column 'kind'")


@pytest.mark.parametrize("order", ["name group kind", "group name kind", "kind group note name"])
def test_moved_names_beside_labels_are_never_passed_over(run, model, found, order):
    found.loc[30, "name"] = "fox"
    found.assign(kind="dog", note="")[["length", "weight", "colour", *order.split()]].to_csv(
        "t.csv", index=False
    )
    run("learn m t.csv -o x", fails="--label 'kind' or --label 'name'")
    run("learn m t.csv --label name -o x")
    assert counts("x") == {"cat": 40, "dog": 40, "fox": 20}
    run("learn m t.csv --label kind -o x")
    assert counts("x") == {"cat": 40, "dog": 90}


def test_a_labelled_table_may_have_a_name_and_a_group_of_its_own(run, model, animals):
    animals("emu").assign(name="Rex", group="A").iloc[:, ::-1].to_csv("t.csv", index=False)
    run("learn m t.csv -o x")
    assert counts("x") == {"cat": 40, "dog": 40, "emu": 40}


@pytest.mark.parametrize("header", [True, False])
def test_the_output_for_a_table_with_no_header_can_be_read_back(run, animals, header):
    """The label comes first and an ID last, so `column2` means another column in each table."""
    train = animals()[["kind", "length", "weight", "colour"]].assign(id=[f"a{n}" for n in range(80)])
    train.to_csv("train.csv", index=False, header=header)
    run("fit train.csv --label 1 -o m")
    new = animals("cat emu", seed=1).drop(columns="kind").assign(id=[f"b{n}" for n in range(80)])
    new.to_csv("new.csv", index=False, header=False)
    run("predict m new.csv -o answers.csv")
    again = run("predict m answers.csv").table
    assert again["prediction_2"].equals(again["prediction"]) and "cat" in set(again["prediction"])
    found = run("discover m new.csv").table
    found.loc[50, "name"] = "emu"
    found.to_csv("found.csv", index=False)
    run("learn m found.csv -o m")
    assert (run("predict m new.csv").table["prediction"][40:] == "emu").mean() > 0.8


@pytest.mark.parametrize("command", ["learn p t.csv", "forget p t.csv", "fit t.csv --like p"])
@pytest.mark.parametrize("method", ["twisard", "wisard"])
def test_groups_are_refused_by_models_that_take_none(run, model, animals, command, method):
    animals().assign(site="north").to_csv("t.csv", index=False)
    run(f"fit train.csv --label kind --method {method} -o p")
    run(f"{command} --group site -o x", fails="--group does not apply")


def test_roles_that_cannot_be_honoured_are_refused(run, model):
    run("fit new.csv --like m --ignore length -o x", fails="'length' is one of the model's inputs")
    run("learn m new.csv --group kind -o x", fails="both the label and the group")


def test_learn_says_that_unknown_rows_made_no_class(run, model, animals):
    animals("emu").assign(kind="Unknown").to_csv("t.csv", index=False)
    assert "Took 40 rows labelled 'unknown'" in run("learn m t.csv -o x").err
    assert counts("x") == {"cat": 40, "dog": 40}


def test_commands_say_which_file_is_which_and_need_the_state_only_to_change_a_model(run, model):
    said = run("learn m new.csv -o m").err
    assert "Wrote m, the model to ship, and m.state, which is private" in said
    reading = ["predict m new.csv", "explain m new.csv --row 3", "inspect m --json"]
    before = [run(command).out for command in reading]
    run("fit new.csv --like m -o other")
    Path("m.state").unlink()
    assert [run(command).out for command in reading] == before
    run("discover m new.csv")
    for command in (
        "learn m new.csv",
        "forget m new.csv",
        "forget m --class cat",
        "merge other m",
        "refit m",
    ):
        run(f"{command} -o x", fails="m.state is not there")
    run("predict other new.csv -o other.state", fails="is a model file")


def test_learn_and_inspect_say_when_to_refit(run, model, animals):
    assert "outgrown" not in run("learn m train.csv -o m").err + run("inspect m").err
    animals("cat dog emu", n_each=100, seed=2).to_csv("more.csv", index=False)
    for command in ("learn m more.csv -o m", "inspect m"):
        assert "outgrown its encoding, which was chosen for 80 of its 460 rows" in run(command).err
    assert "Refitted on 460 rows." in run("refit m -o m").err
    assert "outgrown" not in run("inspect m").err


def test_refit_asks_before_it_drops_rows(run, animals, monkeypatch):
    monkeypatch.setattr(KeptRows, "budget", 200)
    animals(n_each=150).to_csv("t.csv", index=False)
    run("fit t.csv --label kind -o m")
    run("refit m -o m", fails="pass --drop-rows")
    assert "and dropped" in run("refit m -o m --drop-rows").err


@pytest.mark.parametrize("method", ["open-set", "twisard"])
def test_learn_names_the_old_class_that_it_made_worse(run, animals, method):
    animals(n_each=100).to_csv("t.csv", index=False)
    run(f"fit t.csv --label kind --method {method} -o m")
    animals("emu", n_each=100).to_csv("far.csv", index=False)
    assert "got worse" not in run("learn m far.csv -o x").err
    animals("dog", n_each=400, seed=3).assign(kind="coyote").to_csv("alike.csv", index=False)
    said = run("learn m alike.csv -o x").err
    assert "Class 'dog' got worse" in said and "'cat'" not in said


def test_a_models_own_number_for_unknown_is_no_class_in_a_file(run):
    rows = pd.DataFrame({"a": [0.0, 0.1, 5.0, 5.1]})
    OpenSetClassifier().fit(rows, [0, 0, 1, 1]).save("m")
    (rows + 0.01).assign(kind=[0, -1, -1, 2]).to_csv("t.csv", index=False)
    assert "Took 2 rows" in run("learn m t.csv --label kind -o m").err
    assert load("m").classes_.tolist() == [0, 1, 2]
    assert "Forgot 4 rows" in run("forget m t.csv --label kind -o m").err
