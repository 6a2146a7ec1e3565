import json
from pathlib import Path

import pytest

from twisard.evaluation import evaluate


def test_the_text_opens_with_the_answer_and_the_report_holds_the_baselines(run, animals):
    animals("cat dog emu").replace({"cat": "[red]<b>", "dog": "a\x1b[2Jb"}).to_csv("pets.csv", index=False)
    out = run("evaluate pets.csv --label kind --compare --report r.html").out
    assert "of rows of known classes are recognised" in out.splitlines()[0]
    assert "100% of rows of a class never seen are caught" in out
    assert "[red]<b>" in out
    assert "\x1b" not in out
    page = Path("r.html").read_text(encoding="utf-8")
    for method in ("OpenSetClassifier", "OSNN", "EVM", "random forest", "one-vs-rest SVM"):
        assert method in out
        assert f">{method}</td>" in page


def test_json_from_standard_input_equals_the_librarys_figures(run, animals):
    table = animals(n_each=60).assign(owner=[f"p{index % 12}" for index in range(120)], tag=range(120))
    command = "evaluate - --label kind --group owner --ignore tag --false-reject-rate 0.15 --json"
    figures = json.loads(run(command, stdin=table.to_csv(index=False, sep=";").encode()).out)
    X = table[["length", "weight", "colour"]]
    assert figures == evaluate(X, table["kind"], groups=table["owner"], false_reject_rate=0.15).to_json()
    assert figures["groups"] == 12


def test_one_class_is_told_what_could_not_be_measured(run, animals):
    animals("cat", 100).to_csv("cats.csv", index=False)
    result = run("evaluate cats.csv --label kind --compare")
    assert "none to hide" in result.out
    assert "No methods were compared" in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--label kind --report t.html", "would replace the input"),
        ("--label kind --report link.html", "would replace the input"),
        ("--label kind --report other.csv", "web page"),
        ("--label kind --report absent/r.html", "folder does not exist"),
        ("--label kind --false-reject-rate 5", "such as 0.05"),
        ("--label kidn", "kind"),
        ("--label weight", "IDs or measurements"),
        ("--label kind --group colour", "3 groups"),
    ],
)
def test_bad_requests_name_their_cause_and_leave_the_table_alone(run, animals, arguments, cause):
    text = animals().to_csv(index=False)
    Path("t.html").write_text(text, encoding="utf-8")
    Path("link.html").symlink_to("t.html")
    run(f"evaluate t.html {arguments}", fails=cause)
    assert Path("t.html").read_text(encoding="utf-8") == text
