"""twisard examples, rename, relabel and erase, and fitting over a model that was taught."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.server.parts import belt
from tests.traces import traces
from twisard import load
from twisard.model import kept_rows

OLD = Path(__file__).parents[1] / "estimators" / "format_2"


@pytest.fixture
def listed(run):
    """The examples of a model called m, in the folder that commands run in."""
    table = belt(bolt=60, nut=60, washer=30)
    table.loc[0, "part"], table.loc[1, "finish"] = "nut", "=Quackenbush()"
    table.to_csv("parts.csv", index=False)
    run("fit parts.csv --label part -o m")
    assert "holds 150 examples" in run("examples m -o labels.csv").err
    return pd.read_csv("labels.csv")


def counts(path="m"):
    return load(path).summary()["classes"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_table_of_examples_goes_back_in_unchanged_and_makes_the_same_model(run, listed, suffix):
    run(f"examples m -o labels.{suffix}")
    assert "Relabelled 0 of 150 examples. Nothing was written" in run(f"relabel m labels.{suffix}").err
    run(f"fit labels.{suffix} --label label -o again")
    pd.testing.assert_frame_equal(load("again").examples(), load("m").examples())


def test_doubted_labels_are_corrected(run, listed):
    doubted = run("examples m --doubted").table
    assert doubted[["label", "suggested"]].to_numpy().tolist() == [["nut", "bolt"]]
    pd.DataFrame(
        {"Label": ["bolt", "bolts", "Unknown"], "ID": [*doubted["id"], *listed["id"][:2].str.upper()]}
    ).to_csv("fixed.csv", sep=";", index=False)
    said = run("relabel m fixed.csv -o other").err
    assert "Relabelled 3 of 3" in said and "'bolts' is nearly 'bolt'" in said and counts()["nut"] == 61
    assert counts("other") == {"bolt": 58, "bolts": 1, "nut": 60, "washer": 30}
    for table, message in [
        ("id,label\nnothing,nut", "no example with the ID"),
        ("id\nx", "label"),
        (f"id,label\n{listed['id'][0]},NUT", "spell them alike"),
    ]:
        run("relabel m -", stdin=table.encode(), fails=message)


def test_rows_that_a_command_learned_are_not_sampled_away_later(run, listed, monkeypatch):
    belt(2, nut=20).assign(finish="blue").to_csv("few.csv", index=False)
    belt(3, nut=3000).to_csv("many.csv", index=False)
    run("learn m few.csv -o m")
    monkeypatch.setattr(kept_rows, "_FEWEST_ROWS", 200)
    monkeypatch.setattr(kept_rows, "_MOST_ROWS", 200)
    run("learn m many.csv -o m")
    result = run("examples m")
    assert (result.table["finish"] == "blue").sum() == 20 and "keeps only a sample" in result.err


def test_renaming_and_joining(run, listed):
    assert "Renamed 'bolt' to 'Bolt'" in run("rename m bolt Bolt").err
    assert "Joined 'washer' to 'nut'" in run("rename m WASHER nut").err and counts() == {
        "Bolt": 59,
        "nut": 91,
    }
    for names, message in [
        ("nuts x", "did you mean 'nut'"),
        ("nut bolt", "spell them alike"),
        ("nut unknown", "rejected rows"),
        ("nut \u200b", "a name"),
    ]:
        run(f"rename m {names}", fails=message)


def test_erasing_by_text_and_by_id_leaves_no_trace(run, listed):
    Path("parts.csv").unlink(), Path("labels.csv").unlink()
    shutil.copy("m.state", ".m.state.new.0123abcd.tmp")  # As a kill leaves it.
    assert "m and its files still have them" in run("erase m --containing quackenbush -o other").err
    assert traces(Path(), "quackenbush") == [".m.state.new.0123abcd.tmp", "m.state"]
    for options, message in [
        ("", "say what to erase"),
        ("--containing 4", "no example"),
        ("--id nothing --containing zinc", "no example with the ID"),
    ]:
        run(f"erase m {options}", fails=message)
    assert "Erased 2 examples" in run(f"erase m --containing QUACKENBUSH --id {listed['id'].iloc[-1]}").err
    assert not traces(Path(), "quackenbush") and sum(counts().values()) == 148


def test_fit_stops_at_taught_examples_or_keeps_them(run, listed):
    taught = listed[listed["doubted"] | (listed["label"] == "washer")].replace(
        {"label": {"nut": "bolt", "washer": "shim"}}
    )
    taught.to_csv("fixed.csv", index=False)
    run("relabel m fixed.csv")
    pd.read_csv("parts.csv")[:120].to_csv("fewer.csv", index=False)
    run("fit fewer.csv --label part -o m", fails="holds 31 taught examples")
    run("fit fewer.csv --label part -o other")
    run("refit other -o m", fails="holds 31 taught examples")
    run("fit fewer.csv --keep-taught -o m --ignore part", fails="a classifier and a novelty detector")
    assert (
        "Kept 31 taught examples" in run("fit fewer.csv --label part --ignore weight --keep-taught -o m").err
    )
    assert counts() == {"bolt": 60, "nut": 60, "shim": 30}
    assert {*load("m").examples().query("origin == 'taught'")["id"]} == {*taught["id"]}
    run("fit fewer.csv --label part --drop-taught -o m")
    assert counts() == {"bolt": 59, "nut": 61}


def test_the_commands_find_what_was_taught_in_version_0_2_0(run):
    for path in OLD.glob("reviewed.*"):
        shutil.copy(path, ".")
    belt(bolt=30, nut=30).to_csv("parts.csv", index=False)
    run("fit parts.csv --label part -o reviewed.twisard", fails="taught on the review page")
    taught = run("examples reviewed.twisard").table.query("origin == 'taught'")
    assert taught["label"].value_counts().to_dict() == {"washer": 30, "unknown": 6}
    row = taught.iloc[0]
    cells = f'"length": {row["length"]}, "width": {row["width"]}, "weight": {row["weight"]}'
    assert traces(Path(), cells) == ["reviewed.twisard.review"]
    run(f"erase reviewed.twisard --id {row['id']}")
    assert (
        not traces(Path(), cells)
        and (run("examples reviewed.twisard").table["origin"] == "taught").sum() == 35
    )


def test_inspect_checks_the_state_too(run, listed):
    state = Path("m.state").read_bytes()
    Path("m.state").write_bytes(state[:-9] + bytes([state[-9] ^ 1]) + state[-8:])
    run("inspect m", fails="m.state is damaged")
    Path("m.state").unlink()
    assert "lacks its state" in run("inspect m").err


def test_a_model_without_a_state_leaves_no_older_rows_beside_it(run, listed):
    run("fit parts.csv --label part -o other --seed 1")
    load("other", state=False).save("m")
    run("fit parts.csv --label part --method latent -o other")
    assert not list(Path().glob("*.state"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_saving_as_root_keeps_the_owner(run, listed):
    for name in ("m", "m.state"):
        os.chown(name, 1234, 4321)
    run("rename m bolt screw")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in Path().glob("m*")} == {(1234, 4321)}
