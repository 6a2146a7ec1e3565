import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from twisard import OpenSetClassifier, load
from twisard.thresholds import Optimal, Percentile


def test_the_command_gives_the_librarys_answers(run, model, animals):
    train, new = animals(), animals("cat dog emu", seed=1)
    expected = OpenSetClassifier().fit(train.drop(columns="kind"), train["kind"]).recognize(new)
    result = run("predict m new.csv")
    assert "of the rows are unknown" in result.err
    assert result.table["prediction"].tolist() == expected.label.tolist()
    assert result.table["p_value"].map(float).tolist() == expected.p_value.tolist()
    assert set(result.table["prediction"][80:]) == {"unknown"}


def test_the_bytes_depend_on_the_seed_and_not_on_the_threads(run, model):
    run("fit train.csv --label kind -o same --jobs 1")
    run("fit train.csv --label kind -o other --seed 1")
    assert Path("m").read_bytes() == Path("same").read_bytes() != Path("other").read_bytes()


def test_without_a_label_it_is_a_novelty_detector(run, model):
    assert "novelty detector" in run("fit train.csv --ignore kind -o detector").err
    table = run("predict detector new.csv").table
    assert (table["prediction"] == "known").tolist() == (
        load("detector").predict(pd.read_csv("new.csv")) == 1
    ).tolist()
    assert table.columns.tolist()[4:] == ["prediction", "p_value"]
    assert set(table["prediction"][80:]) == {"unknown"} and (table["prediction"][:80] == "known").mean() > 0.8


@pytest.mark.parametrize(
    ("options", "parameters", "added"),
    [
        ("twisard --address-bits 9 --percentile 2", {"address_bits": 9, "threshold": Percentile(2)}, 3),
        ("twisard --optimal 2.5 --n-rams 50", {"n_rams": 50, "threshold": Optimal(beta=2.5)}, 3),
        ("wisard --resolution 8 --no-bleaching", {"resolution": 8, "bleaching": False}, 1),
        ("latent --projection perceptron --n-directions 1", {"projection": "perceptron"}, 3),
    ],
)
def test_other_methods(run, model, options, parameters, added):
    run(f"fit train.csv --label kind -o other --method {options}")
    assert parameters.items() <= load("other").get_params().items()
    table = run("predict other new.csv").table
    assert table.shape[1] == 4 + added and (table["prediction"] == table["kind"])[:80].mean() > 0.7
    assert "dog" in run("inspect other").out
    run("predict other new.csv --false-reject-rate 0.1", fails="has no --false-reject-rate")


def test_column_options(run, animals):
    frame = animals().assign(id=range(500, 580), pen=[1, 2, 3, 4] * 20, keeper=list("abcdefgh") * 10, x=0.5)
    frame.to_csv("t.csv", index=False)
    said = run("fit t.csv --label KIND --categorical pen --group keeper --ignore x weight -o m").err
    assert "Left out 'id' (ID). Pass --keep COLUMN" in said and "Read as categories: 'colour', 'pen'" in said
    assert load("m").schema_.columns == ("length", "colour", "pen")
    assert "Left out" not in run("fit t.csv --label kind --keep id --ignore x,2 -o m").err
    assert load("m").schema_.columns == ("length", "colour", "id", "pen", "keeper")


def test_the_rate_can_be_overridden(run, model):
    table = run("predict m new.csv --false-reject-rate 0.5").table
    assert (table["prediction"] == "unknown").tolist() == (table["p_value"].map(float) <= 0.5).tolist()
    assert (table["prediction"][:80] == "unknown").sum() > 20


def test_a_fault_late_in_the_table_leaves_the_earlier_output(run, model):
    Path("out.csv").write_text("earlier")
    Path("new.csv").write_text(
        Path("new.csv").read_text(encoding="utf-8") + "tall,1,red,cat\n", encoding="utf-8"
    )
    run("predict m new.csv -o out.csv", fails="new.csv, line 122, column 'length': 'tall' is not a number")
    assert Path("out.csv").read_text() == "earlier"


def test_missing_columns_and_rows(run, model):
    run("predict m -", stdin=b"length,colour\n1,red\n", fails="no column named 'weight'")
    header = "length,weight,colour"
    assert (
        run("predict m -", stdin=header.encode()).out == f"{header},prediction,nearest,p_value,confidence\n"
    )


def test_a_model_that_was_fitted_on_arrays(run, animals):
    X = animals()[["length", "weight"]].to_numpy()
    fitted = OpenSetClassifier().fit(X, np.repeat([3, 5], 40))
    fitted.save("m")
    table = run("predict m -", stdin=pd.DataFrame(X, columns=["a", "b"]).to_csv(index=False).encode()).table
    assert table["prediction"].map(int).tolist() == fitted.predict(X).tolist()
    run("learn m - --label y -o m", stdin=b"y,a,b\n7,20,9000\n3.0,2,1000\n")
    run("learn m - -o m", stdin=b"a,b,group,name\n-9,6000,0,8\n")
    assert load("m").classes_.tolist() == [3, 5, 7, 8]


def test_inspect(run, model):
    summary = json.loads(run("inspect m --json").out)
    assert summary["label_column"] == "kind" and summary["file_bytes"] == Path("m").stat().st_size
    assert all(word in run("inspect m").out for word in ("OpenSetClassifier", "cat", "dog", "colour"))
