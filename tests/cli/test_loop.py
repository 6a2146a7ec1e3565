import pandas as pd
import pytest


def read(path):
    if path.endswith("xlsx"):
        return pd.read_excel(path, engine="openpyxl", dtype=str, keep_default_na=False)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("groups_file", ["groups.csv", "groups.xlsx"])
def test_fit_predict_discover_name_learn_predict_forget(run, model, animals, groups_file):
    seen = pd.concat([animals("cat dog", seed=2), animals("emu", 50, seed=3), animals("fox", 30, seed=4)])
    seen.drop(columns="kind").to_csv("seen.csv", index=False)
    animals("cat dog emu fox", seed=5).to_csv("later.csv", index=False)

    def answered(path):
        table = run(f"predict {path} later.csv").table
        return table, pd.crosstab(table["kind"], table["prediction"], normalize="index")

    before, shares = answered("m")
    assert shares.loc[["emu", "fox"], "unknown"].tolist() == [1, 1]

    result = run(f"discover m seen.csv -o {groups_file}")
    groups = read(groups_file)
    assert list(groups) == ["length", "weight", "colour", "group", "name"] and set(groups["name"]) == {""}
    assert groups["group"].tolist() == [""] * 80 + ["0"] * 50 + ["1"] * 30
    assert "group 0: 50 rows, nearest to " in result.out and "colour is 'grey', usually " in result.out
    assert result.out.count("seen.csv, line ") == 6 and "Found 2 groups, with 80 of 160 rows" in result.err

    groups.loc[100, "name"] = "emu"
    (groups.to_excel if groups_file.endswith("xlsx") else groups.to_csv)(groups_file, index=False)
    assert "New class: 'emu'" in run(f"learn m {groups_file} -o grown").err
    _, shares = answered("grown")
    assert min(shares.loc[kind, kind] for kind in ("cat", "dog", "emu")) >= 0.8
    assert shares.loc["fox", "unknown"] == 1

    for command in ("forget grown --class emu -o back", f"forget grown {groups_file} -o back"):
        run(command)
        pd.testing.assert_frame_equal(answered("back")[0], before)


def test_discover_leaves_standard_output_to_the_data_and_clobbers_nothing(run, model):
    table = read("new.csv").assign(group="mine", name="=1+1")
    result = run("discover m -", stdin=table.to_csv(index=False).encode())
    assert list(result.table) == [*table, "group_2", "name_2"]
    assert result.table["group_2"].tolist() == [""] * 80 + ["0"] * 40
    assert "group 0: 40 rows" in result.err
    run("discover m new.csv -o new.csv", fails="new.csv")
    assert "Found no group" in run("discover m train.csv").err


def test_explain_names_the_columns_of_unknown_rows(run, model):
    rows = "length,weight,colour\n2,1000,red\n2,1800,red\n8,3000,\x1b[31mblue\n"
    result = run("explain m -", stdin=rows.encode())
    lines = result.out.splitlines()
    assert lines[0].startswith("row 2: unknown, nearest to 'cat' (p-value ")
    assert lines[1].startswith("  weight is 1800, usually 8")
    assert lines[-1] == "  colour is '\\x1b[31mblue', usually 'cr\u00e8me'"
    assert result.err == "Found 2 rows of no known class.\n"
    assert run("explain m - --row 1", stdin=rows.encode()).out.startswith("row 1: recognised as 'cat'")
    run("explain m - --row 4", stdin=rows.encode(), fails="has 3 rows, so there is no row 4")

    table = run("explain m - -o - --top 2", stdin=rows.encode()).table
    assert list(table) == ["length", "weight", "colour", "nearest", "p_value", "why_1", "why_2"]
    assert table["why_1"].str[:6].tolist() == ["", "weight", "colour"]
    assert table["p_value"].tolist() == run("predict m -", stdin=rows.encode()).table["p_value"].tolist()


@pytest.mark.parametrize("command", ["discover", "explain"])
def test_other_models_and_bad_tables(run, model, command):
    run(f"{command} m -", stdin=b"length,weight,colour\n", fails="no rows")
    run(f"{command} m -", stdin=b"length,colour\n1,red\n", fails="weight")
    run("fit train.csv --ignore kind -o detector")
    assert "colour is 'grey'" in "".join(run(f"{command} detector new.csv")[1:])
    run("fit train.csv --label kind --method latent -o latent")
    run(f"{command} latent new.csv", fails=f"cannot {command}")
