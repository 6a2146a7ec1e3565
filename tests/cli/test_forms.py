"""A table gives the same answers however it was saved, at fit and at predict."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from twisard import OpenSetClassifier, load

ANSWERS = ["prediction", "nearest", "p_value", "confidence"]


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def european(frame):
    return csv(
        frame.assign(weight=frame["weight"].map("{:_}".format).str.replace("_", ".")), sep=";", decimal=","
    )


def arff(frame):
    colours = ", ".join(frame["colour"].unique())
    types = ["REAL", "integer", f"{{{colours}}}", "string"]
    lines = [f"@attribute\t'{name}' {kind}" for name, kind in zip(frame.columns, types, strict=True)]
    return "\n".join(["% Animals, 2024", "@RELATION animals", *lines, "@data", csv(frame, header=False)])


TEXTS = {
    "tabs": lambda frame: csv(frame, sep="\t"),
    "semicolons": lambda frame: csv(frame, sep=";"),
    "bars": lambda frame: csv(frame, sep="|"),
    "decimal commas": lambda frame: csv(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: csv(frame, decimal=","),
    "thousands points": european,
    "thousands commas": lambda frame: csv(frame.assign(weight=frame["weight"].map("{:,}".format))),
    "gzip": lambda frame: gzip.compress(csv(frame).encode()),
    "BOM": lambda frame: csv(frame).encode("utf-8-sig"),
    "cp1252": lambda frame: csv(frame).encode("cp1252"),
    "UTF-16": lambda frame: csv(frame, sep="\t").encode("utf-16"),
    "UTF-16 big-endian": lambda frame: ("\ufeff" + csv(frame)).encode("utf-16-be"),
    "CRLF": lambda frame: csv(frame).replace("\n", "\r\n"),
    "CR": lambda frame: csv(frame).replace("\n", "\r"),
    "blank rows": lambda frame: "\n" + csv(frame).replace("\n", "\n\n  \n", 5) + ",,,\n\n",
    "title": lambda frame: "Animals, 2024\n\n" + csv(frame),
    "padded title": lambda frame: "Animals,,,\nExported by,Ann,,\n,,,\n" + csv(frame),
    "sep line": lambda frame: "sep=;\n" + csv(frame, sep=";"),
    "trailing separators": lambda frame: csv(frame).replace("\n", ",\n"),
    "trailing separators below the header": lambda frame: (
        csv(frame).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "trailing separator in the header": lambda frame: csv(frame).replace("\n", ",\n", 1),
    "headers with spaces and capitals": lambda frame: csv(
        frame.rename(columns=lambda name: f" {name.upper()} ")
    ),
    "spaces after commas": lambda frame: csv(frame, quoting=2).replace(",", ", "),
    "all quoted": lambda frame: csv(frame, quoting=1),
    "row numbers": lambda frame: frame.to_csv(),
    "row names from R": lambda frame: frame.set_axis(frame.index + 1).to_csv(index_label=False),
    "R's write.table": lambda frame: frame.rename(index="pet {}".format).to_csv(
        index_label=False, sep=" ", quoting=2
    ),
    "single spaces": lambda frame: csv(frame, sep=" "),
    "aligned": lambda frame: frame.to_string(index=False),
    "aligned, with a title and an index": lambda frame: f"Animals, 2024\n\n{frame.to_string()}  \r\n",
    "aligned decimal commas": lambda frame: frame.to_string(index=False, decimal=","),
    "spaces and tabs": lambda frame: csv(frame, sep="\t").replace("0\t", "0 \t\t").replace("1\t", "1  "),
    "JSON Lines": lambda frame: frame.to_json(orient="records", lines=True),
    "gzipped JSON list": lambda frame: gzip.compress(frame.to_json(orient="records", indent=2).encode()),
    "ARFF": arff,
    "gzipped ARFF": lambda frame: gzip.compress(arff(frame).encode()),
}


def titled_workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [["Animals"], [], list(frame.columns), [], *frame.to_numpy().tolist()]:
        book.active.append(row)
    book.save(path)


def parts(frame, path):
    Path(path).mkdir()
    frame[:25].to_csv(Path(path, "a.csv.gz"), index=False)
    frame[25:].to_parquet(Path(path, "b.parquet"), index=False)


FILES = {
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "titled.XLSX": titled_workbook,
    "t.parquet": lambda frame, path: frame.astype({"colour": "category"}).to_parquet(path),
    "parts": parts,
    "partitioned": lambda frame, path: frame.to_parquet(path, partition_cols=["kind"], index=False),
}


def save(form, frame, stem):
    if form in FILES:
        FILES[form](frame, f"{stem}-{form}")
        return f"{stem}-{form}"
    content = TEXTS[form](frame)
    Path(f"{stem}-form.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return f"{stem}-form.csv"


@pytest.fixture
def clean(run, model):
    answers = run("predict m new.csv").table[ANSWERS]
    assert set(answers["prediction"]) == {"cat", "dog", "unknown"}
    return answers


@pytest.mark.parametrize("form", [*TEXTS, *FILES])
def test_each_form_gives_the_clean_answer(run, animals, clean, form):
    new = save(form, animals("cat dog emu", seed=1), "new")
    assert run("predict m", new).table[ANSWERS].equals(clean)
    run("fit --label kind -o other", save(form, animals(), "train"))
    assert run("predict other new.csv").table[ANSWERS].equals(clean)


@pytest.mark.parametrize(
    "form",
    ["decimal commas", "gzip", "aligned", "JSON Lines", "gzipped JSON list", "ARFF", "t.xlsx", "t.parquet"],
)
def test_standard_input(run, animals, clean, form):
    run("fit - --label kind -o other", stdin=Path(save(form, animals(), "train")).read_bytes())
    new = Path(save(form, animals("cat dog emu", seed=1), "new")).read_bytes()
    assert run("predict other -", stdin=new).table[ANSWERS].equals(clean)


@pytest.mark.parametrize(("order", "label"), [([0, 1, 2, 3], "4"), ([0, 1, 2, 3], "-1"), ([3, 0, 1, 2], "1")])
def test_no_header(run, animals, clean, order, label):
    animals().iloc[:, order].to_csv("bare.csv", index=False, header=False)
    run("fit bare.csv -o other --label", label)
    new = animals("cat dog emu", seed=1).iloc[:, order]
    for frame in (new, new.drop(columns="kind")):
        for header in (False, True):
            assert (
                run("predict other -", stdin=csv(frame, header=header).encode()).table[ANSWERS].equals(clean)
            )


def test_columns_in_another_order_and_extra_ones(run, animals, clean):
    frame = animals("cat dog emu", seed=1).iloc[:, ::-1].assign(note="007", prediction="mine")
    table = run("predict m -", stdin=csv(frame).encode()).table
    assert table.columns.tolist() == [*frame.columns, "prediction_2", "nearest", "p_value", "confidence"]
    assert table.iloc[:, :6].equals(frame.astype(str))
    assert table["prediction_2"].tolist() == clean["prediction"].tolist()


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("o.csv.gz", lambda path: pd.read_csv(path)),
        ("o.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("o.xlsx", lambda path: pd.read_excel(path, engine="openpyxl")),
        ("o.parquet", lambda path: pd.read_parquet(path)),
    ],
)
def test_each_output_format(run, animals, clean, name, reader):
    new = animals("cat dog emu", seed=1)
    assert run("predict m", save("thousands points", new, "new"), "-o", name).out == ""
    expected = pd.concat([new, clean.astype({"p_value": float, "confidence": float})], axis=1)
    pd.testing.assert_frame_equal(reader(name), expected, check_dtype=False)


def test_a_note_names_an_encoding_other_than_utf8(run, model, animals):
    note = "Reading new-form.csv in the encoding cp1252; name another with --encoding."
    assert note in run("predict m", save("cp1252", animals(), "new")).err
    assert "encoding" not in run("predict m", save("BOM", animals(), "new")).err


def test_one_ambiguous_row_follows_the_training_table(run, animals):
    run("fit --label kind -o m", save("thousands points", animals(), "train"))
    table = run("predict m -", stdin=b"length;weight;colour\n2;1.000;red\n").table
    assert table.loc[0, ["weight", "prediction"]].tolist() == ["1000", "cat"]


@pytest.mark.parametrize("units", ["-,-,,", "---,---,---,---", "-,-,(name),"])
@pytest.mark.parametrize("command", ["predict m t.csv", "fit t.csv -o x", "learn m t.csv -o x"])
def test_a_row_of_units_is_not_an_example(run, model, units, command):
    header, rows = Path("new.csv").read_bytes().split(b"\n", 1)
    Path("t.csv").write_bytes(b"\n".join([header, units.encode(), rows]))
    run(command, fails="t.csv, line 2: the row holds only units or dashes")


def test_a_repeated_name_is_two_columns(run, animals, clean):
    for stem, frame in [("train", animals()), ("new", animals("cat dog emu", seed=1))]:
        frame.rename(columns={"weight": "length"}).to_csv(f"{stem}-twice.csv", index=False)
    run("fit train-twice.csv --label kind -o other")
    run("predict other new-twice.csv -o out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written.columns[:2].tolist() == ["length", "length.1"]
    assert written["prediction"].tolist() == clean["prediction"].tolist()
    assert run("predict other out.parquet").table["p_value_2"].tolist() == clean["p_value"].tolist()
    run("fit train-twice.csv --label kind --ignore length.1 -o fewer")
    assert load("fewer").schema_.columns == ("length", "colour")
    animals().iloc[:, [0, 0, 1, 2]].to_csv("t.csv", index=False)
    run("predict m t.csv", fails="2 columns are named 'length'")


@pytest.mark.parametrize("method", ["", "--method twisard", "--method latent"])
def test_an_infinity_is_unknown_unless_training_had_one(run, animals, method):
    train = animals().astype({"weight": float})
    train.loc[[3, 50], "weight"] = np.inf
    train.to_csv("t.csv", index=False)
    run(f"fit t.csv --label kind -o m {method}")
    new = b"length,weight,colour\n2,Infinity,red\n2,,red\n2,-inf,red\ninf,1000,red\n-1e999,1000,red\n"
    done = run("predict m -", stdin=new)
    rows = done.table.iloc[:, 3:].to_numpy().tolist()
    assert rows[0] == rows[1] == rows[2] and not {"cat", "dog"} & {row[0] for row in rows[3:]}
    assert run("predict m -", stdin=done.out.encode()).table["prediction_2"].tolist() == [
        row[0] for row in rows
    ]


def test_rows_with_infinities_are_explained_grouped_learned_and_forgotten(run, model, animals, clean):
    animals("cat", seed=2).assign(length=np.inf).to_csv("t.csv", index=False)
    assert "length" in run("explain m t.csv").out
    assert len(run("discover m t.csv").table) == 40
    run("learn m t.csv -o more")
    run("refit more -o refitted")
    assert (run("predict refitted train.csv").table.eval("kind == prediction")).mean() > 0.85
    run("forget more t.csv -o back")
    assert run("predict back new.csv").table[ANSWERS].equals(clean)


def test_a_model_of_numbered_columns_finds_them_in_a_file(run, animals):
    X = animals().drop(columns="kind").set_axis(range(3), axis=1)
    model = OpenSetClassifier().fit(X, animals()["kind"])
    model.save("m")
    X[[2, 1, 0]].to_csv("t.csv", index=False)
    assert run("predict m t.csv").table["prediction"].tolist() == model.predict(X).tolist()


def test_dashes_that_recur_are_values(run):
    Path("t.csv").write_text("a,b\n" + "-,-\n+,-\n-,+\n" * 10)
    assert "30 rows" in run("fit t.csv --header -o x").err


def test_boolean_classes_are_spelt_alike_in_both_columns(run, model, animals):
    train = animals()
    OpenSetClassifier().fit(train.drop(columns="kind"), train["kind"] == "dog").save("truth")
    answers = run("predict truth train.csv").table
    assert answers["nearest"].tolist() == ["0"] * 40 + ["1"] * 40
    assert set(answers["prediction"]) - {"-1"} == {"0", "1"}


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_durations_mean_the_same_once_written_as_text(run, animals, unit):
    frame = animals()
    seconds = frame["weight"].where(frame.index > 0)
    frame.assign(weight=pd.to_timedelta(seconds, "s").dt.as_unit(unit)).to_parquet("t.parquet")
    run("fit t.parquet --label kind -o m")
    run("predict m t.parquet -o answers.csv")
    assert pd.read_csv("answers.csv")["weight"].equals(seconds)
    again = run("predict m answers.csv").table
    assert again["p_value_2"].equals(again["p_value"])


def test_a_time_keeps_its_zone_in_a_workbook(run, model, animals):
    seen = pd.date_range("2024-03-30", periods=80, freq="h", tz="Europe/Paris")
    animals().assign(seen=seen).to_parquet("t.parquet")
    run("predict m t.parquet -o answers.xlsx")
    written = pd.read_excel("answers.xlsx", engine="openpyxl")
    assert pd.to_datetime(written["seen"], utc=True).tolist() == seen.tolist()


@pytest.mark.parametrize("header", [True, False])
def test_a_file_for_each_class(run, animals, clean, header):
    Path("pets").mkdir()
    for kind, rows in animals("cat dog emu").groupby("kind"):
        path = "emu.csv" if kind == "emu" else f"pets/{kind}.csv"
        rows.drop(columns="kind").to_csv(path, index=False, header=header)
    run("fit pets --label kind -o other", fails="pass --label-from-files")
    run("fit pets --label-from-files -o other")
    new = animals("cat dog emu", seed=1).drop(columns="kind")
    assert run("predict other -", stdin=csv(new).encode()).table[ANSWERS].equals(clean)
    for model in ("m", "other"):
        assert "New class: 'emu'" in run(f"learn {model} emu.csv --label-from-files -o more").err
    run("learn m - --label-from-files -o more", stdin=csv(new).encode(), fails="files with names")


def with_marks(frame, low, lost):
    frame = frame.astype({"length": object, "weight": float}).replace("red", "T")
    frame.loc[::3, "length"], frame.loc[1::7, "weight"] = low, lost
    return frame


@pytest.mark.parametrize("form", ["tabs", "decimal commas", "JSON Lines", "t.xlsx"])
def test_a_model_keeps_the_users_marks_for_a_missing_value(run, animals, form):
    train, new = animals(), animals("cat dog emu", seed=1)
    for name, frame in [("train", train), ("new", new)]:
        with_marks(frame, np.nan, np.nan).to_csv(f"{name}.csv", index=False)
    run("fit train.csv --label kind -o clean")
    marked = save(form, with_marks(train, "T", -999), "train")
    run("fit --label kind -o m", marked, fails="name it in --missing")
    run("fit --label kind -o m --missing T --missing <LOD --missing -999", marked)
    answers = run("predict m", save(form, with_marks(new, " <lod", -999), "new")).table
    assert answers[ANSWERS].equals(run("predict clean new.csv").table[ANSWERS])
    assert answers.loc[0, ["length", "colour"]].str.strip().tolist() == ["<lod", "T"]
    run("learn m -o more", marked)
    run("forget more -o back", marked)
    assert run("predict back new.csv").table[ANSWERS].equals(answers[ANSWERS])


def test_a_mark_in_the_first_row_makes_no_header(run):
    Path("t.csv").write_text("".join(f"{n % 7}.5,{n % 5 or 'T'}\n" for n in range(30)))
    assert "30 rows" in run("fit t.csv --missing T -o m").err
    assert len(run("predict m t.csv").table) == 30
