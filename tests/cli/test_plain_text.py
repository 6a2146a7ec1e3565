"""Messages as plain text, through the commands."""

from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

from twisard import load

LINES = ["Hello, where is my card?", '"Pending is what the app says', 'It only shows "declined"']


def test_text_files_give_the_model_and_the_answers_of_a_table(run):
    pytest.importorskip("onnxruntime", reason="needs the extra `text`")
    rows = pd.read_csv(files("twisard") / "demo_messages.csv", usecols=[0, 1]).set_axis(
        ["body", "team"], axis=1
    )
    rows = rows[rows["team"].isin(rows["team"].unique()[:3])].groupby("team").head(6)
    rows.to_csv("rows.csv", index=False)
    Path("teams").mkdir()
    for team, bodies in rows.groupby("team")["body"]:
        Path("teams", f"{team}.txt").write_text("\n".join(bodies))
        Path("mail", team).mkdir(parents=True)
        for number, body in enumerate(bodies):
            Path("mail", team, f"{number}.txt").write_text(body)
    run("fit rows.csv --label team -o m")
    expected = run("predict m -", stdin=pd.DataFrame({"body": LINES}).to_csv(index=False).encode()).table
    assert expected["body"].tolist() == LINES
    assert run("predict m -", stdin="\n".join(LINES).encode()).table.equals(expected)
    for table in ("mail", "teams --label-from-files"):
        run(f"fit {table} -o other")
        answers = run("predict other -", stdin="\n".join(LINES).encode()).table
        assert answers.rename(columns={"text": "body"}).equals(expected)
        run(f"learn m {table} -o more")
        assert load("more").class_counts_.tolist() == [12] * 3
    assert run("discover m mail").table.columns.tolist() == ["path", "label", "body", "group", "name"]
