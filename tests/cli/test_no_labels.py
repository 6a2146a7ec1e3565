"""From a table with no labels to a first model."""

import numpy as np
import pandas as pd
import pytest

import twisard
from twisard.streaming import fitting


@pytest.fixture
def groups(run, animals):
    """What `discover` wrote for 50 cats, 40 dogs and 30 emus, which have a column of row numbers."""
    table = pd.concat([animals("cat", 50), animals("dog", 40, 1), animals("emu", 30, 2)], ignore_index=True)
    table = table.sample(frac=1, random_state=0).assign(n=range(120))
    table.to_csv("all.csv", index=False)
    result = run("discover all.csv --ignore kind -o groups.csv")
    assert "group 2: 30 rows\n" in result.out and "colour is 'grey'" in result.out
    assert "twisard fit groups.csv --ignore kind -o MODEL" in result.err
    return pd.read_csv("groups.csv", dtype=str)


def name(groups, **numbers):
    for label, number in numbers.items():
        groups.loc[groups["group"].eq(str(number)).idxmax(), "name"] = label
    groups.to_csv("groups.csv", index=False)


@pytest.mark.parametrize(("option", "cells"), [("", 2**24), ("--label name", 2**24), ("--label -1", 50)])
def test_named_groups_make_a_first_model(run, groups, monkeypatch, option, cells):
    monkeypatch.setattr(fitting, "IN_MEMORY_CELLS", cells)
    assert (groups["group"] == groups["kind"].map({"cat": "0", "dog": "1", "emu": "2"})).all()
    run(f"fit groups.csv --ignore kind -o m {option}", fails="no group has a name yet")
    name(groups, cat=0, emu=2)
    assert "skipping 40 rows with no name" in run(f"fit groups.csv --ignore kind -o m {option}").err
    model = twisard.load("m")
    assert dict(zip(model.classes_, model.class_counts_, strict=True)) == {"cat": 50, "emu": 30}
    assert model.schema_.columns == ("length", "weight", "colour")

    run("discover m all.csv -o groups.csv")
    name(pd.read_csv("groups.csv", dtype=str), dog=0)
    run("learn m groups.csv -o m")
    assert twisard.load("m").class_counts_.tolist() == [50, 40, 30]


def test_names_may_be_filled_in_down_the_rows_but_a_group_has_one_name(run, groups):
    groups.assign(name=groups["kind"]).drop(columns="kind").to_csv("filled.csv", index=False)
    run("fit filled.csv -o m")
    assert "group" not in twisard.load("m").schema_.names and len(twisard.load("m").classes_) == 3
    groups.loc[groups.index[groups["group"] == "0"][:2], "name"] = ["cat", "lion"]
    name(groups)
    run("fit groups.csv -o m2", fails="group 0 is named")


def test_a_table_with_its_own_group_and_name_is_fitted_as_any_other(run, animals):
    table = animals().rename(columns={"kind": "name"})
    table.insert(3, "group", np.arange(80) % 4)
    table.to_csv("own.csv", index=False)
    assert "a novelty detector" in run("fit own.csv -o m").err
    run("fit own.csv --label name -o m")
    assert "group" in twisard.load("m").schema_.columns


def test_options_that_do_not_apply_are_refused(run, model):
    run("discover new.csv --false-reject-rate 0.1", fails="needs a model")
    run("discover m new.csv --ignore kind", fails="--ignore does not apply with a model")
    run("discover m m new.csv", fails="not 3 arguments")
    run("discover m", fails="is a model file")


def test_a_tiny_table_has_no_group(run):
    result = run("discover -", stdin=b"a,b\n1,2\n3,5\n")
    assert result.table["group"].tolist() == ["", ""] and "Found no group" in result.err
