"""The quick mode of each reproduction, held against what the papers print or claim."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from reproductions import dga, har, idea, iris, lbp88, toy, wals

OPTIMAL, PERCENTILE = "tWiSARD, optimal", "tWiSARD, percentile"


@pytest.fixture
def quick(tmp_path):
    def run(experiment, *arguments):
        results = experiment.main(["--quick", "--out", str(tmp_path), *map(str, arguments)])
        (folder,) = tmp_path.glob("*-quick")
        for name in results.figures:
            assert imread(folder / f"{name}.png").std() > 0.02
        for name, table in results.tables.items():
            assert len(pd.read_csv(folder / f"{name}.csv")) == len(table)
        return results.tables

    return run


def test_toy_wisard_is_local_where_mahalanobis_and_naive_bayes_are_not(quick):
    areas = quick(toy)["auroc"]
    assert areas["gaussian blob"].min() > 0.8
    for shape in ("two circles", "two moons"):
        assert areas.loc["WiSARD", shape] > areas.loc[["Mahalanobis", "naive Bayes"], shape].max() + 0.08


def test_the_readmes_picture_shows_what_happens(quick):
    rejected = quick(idea)["new_rows"]["rejected"]
    assert rejected.to_dict() == {"LogisticRegression": 0, "OpenSetClassifier": 1}


def test_iris(quick):
    tables = quick(iris)
    weights, codes, decisions = tables["weights"], tables["codes_of_means"], tables["decisions"]
    np.testing.assert_allclose(weights.loc["Fisher's contrast"].iloc[:4], iris.PRINTED_WEIGHTS, atol=1e-4)
    assert weights.loc["LatentClassifier", "cosine to printed"] > 0.97
    assert codes.loc[iris.CORRECTED].tolist() == [-2, 1, 3, 0]
    assert codes.loc["round(y/10 + 0.6), as printed"].tolist()[:3] == [0, 3, 4]
    assert decisions.loc[iris.EQUATION_2].tolist()[:2] == [148, 0]
    assert decisions.loc[[iris.CORRECTED, "learned rounding"], "new species told apart"].min() > 0.85


def test_wals_rounding_gives_hundreds_of_codes_and_so_does_chance(quick, data_dir):
    tables = quick(wals, "--data", data_dir)
    codes = tables["codes"]
    assert set(wals.NAMED) < set(tables["training_languages"].index)
    assert codes.loc[[wals.CUTS, wals.ROUNDING], "codes of the 23"].tolist() == [23, 23]
    assert codes.loc[wals.CUTS, "codes of all"] == 23
    assert codes.loc[[wals.ROUNDING, "random projection, same span"], "codes of all"].min() > 100


def test_dga(quick, data_dir):
    tables = quick(dga, "--data", data_dir)
    full = dga.table_2(repeats=100)
    assert full["splits"].tolist() == [4500, 25_200, 4500, 5000]
    assert full["coverage %"].tolist() == [43, 56, 67, 100]
    lowest_coverage = tables["f1"]["log, s=2"]
    closed_set = ["5-NN", "Gaussian naive Bayes", "SVM", "WiSARD"]
    assert lowest_coverage[[OPTIMAL, PERCENTILE]].min() > lowest_coverage[closed_set].max()
    assert lowest_coverage["always faulty"] > 0.9


def test_har_rejecting_pays_most_where_laying_is_new(quick, data_dir):
    tables = quick(har, "--data", data_dir)
    recall = tables["table3"].loc["recall"].xs("ours", level=1)
    assert recall.loc[PERCENTILE].idxmax() == "Laying"
    assert recall.loc[PERCENTILE, "Laying"] > recall.loc[[OPTIMAL, "P_I-SVM"], "Laying"].max() + 0.5
    assert tables["macro_f1"].loc[PERCENTILE, "Laying"] > tables["macro_f1"].loc["WiSARD", "Laying"] + 0.1


def test_har_reproduces_both_twisard_recall_columns_of_table_3(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    arguments = ["--data", str(data_dir), "--out", str(tmp_path), "--repeats", "2"]
    recall = har.main([*arguments, "--only", "optimal", "percentile"]).tables["table3"].loc["recall"]
    printed = {
        OPTIMAL: [0.004, 0.153, 0.406, 0.030, 0.094, 0.062, 0.125],
        PERCENTILE: [0.111, 0.479, 0.672, 0.279, 0.173, 0.999, 0.452],
    }
    for method, column in printed.items():
        np.testing.assert_allclose(recall.loc[method].loc["ours"], column, rtol=0, atol=0.04)


def test_lbp88_splits_are_those_of_section_4_3():
    y = np.repeat(np.arange(95), 100)
    splits = list(lbp88.splits(y, 0))
    assert len({target for target, _, _ in splits}) == 88
    for target, train, test in splits:
        assert len({*train, *test}) == 140 + 465
        assert sorted(np.unique(y[train], return_counts=True)[1]) == [14] * 5 + [70]
        assert sorted(np.unique(y[test], return_counts=True)[1]) == [5] * 87 + [30]
        assert (np.sum(y[train] == target), np.sum(y[test] == target)) == (70, 30)


def test_lbp88_stand_in_is_called_one_and_alpha_50_accepts_about_half(quick, data_dir):
    means = quick(lbp88, "--data", data_dir)["means"]
    assert "stand-in" in means.index.name
    assert means.loc[PERCENTILE, "recall"] == pytest.approx(0.5, abs=0.15)


def test_lbp88_on_a_users_table_and_a_method_run_again_alone(quick, tmp_path):
    random = np.random.default_rng(0)
    counts = np.concatenate(
        [random.multinomial(900, shares, 100) for shares in random.dirichlet([2] * 12, 88)]
    )
    path = tmp_path / "own.csv"
    pd.DataFrame(counts).assign(label=np.repeat(np.arange(88), 100)).to_csv(path, index=False)
    first = quick(lbp88, "--table", path, "--only", "knn", "percentile")["means"]
    assert first.loc[PERCENTILE, "precision"] > 0.9 > first.loc["5-NN", "precision"]
    pd.testing.assert_frame_equal(quick(lbp88, "--table", path, "--only", "knn")["means"], first)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("a,b\n1,2\n", "needs a column 'label'"),
        ("label,b\nx,-2\n", "none negative"),
        ("label,b\nx,2\n", "needs 88 classes"),
    ],
)
def test_a_bad_table_gets_one_line(content, message, quick, tmp_path, capsys):
    if content:
        (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(SystemExit, match="1"):
        quick(lbp88, "--table", tmp_path / "bad.csv")
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
