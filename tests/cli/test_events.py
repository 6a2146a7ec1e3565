import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pytest

from tests.logs import COLUMNS, STORY, classifier, log_of
from twisard import NoveltyDetector, WiSARD, events
from twisard.cli import main
from twisard.streaming import events as streaming

COMMAND = "events m log.csv --time stamp --normal ok"


@pytest.fixture
def log(run):
    classifier().save("m")
    (log := log_of(STORY)).to_csv("log.csv", index=False)
    return log


def records(result):
    return [json.loads(line) for line in result.out.splitlines()]


def ended(found):
    return [record for record in found if not record["ongoing"]]


def test_lines_json_and_tables_have_pythons_events_with_rows_from_1(run, log):
    expected = events(classifier(), log, time="stamp", normal="ok")
    result = run(COMMAND)
    assert result.out.splitlines()[1] == (
        "unknown: rows 301 to 360 (2024-03-01 08:05:00 to 2024-03-01 08:05:59), "
        "raised at row 303; see 'noise'"
    )
    assert "still going on" in result.out.splitlines()[3] and "4 events in 700 rows" in result.err
    found = records(run(f"{COMMAND} --json"))
    assert [(each["label"], each["start"] - 1, each["end"]) for each in found] == [
        each[:3] for each in expected
    ]
    assert run(f"{COMMAND} -o events.parquet --plot events.png").out == ""
    assert pd.read_parquet("events.parquet")["raised"].tolist() == [each.raised + 1 for each in expected]
    assert Path("events.png").read_bytes().startswith(b"\x89PNG")
    assert run("events m log.csv --class HOT -o -").table["label"].tolist() == ["unknown", "hot", "unknown"]


def test_files_as_people_save_them_and_pipes_give_the_same_events(run, log):
    expected, text = records(run(f"{COMMAND} --json")), Path("log.csv").read_bytes()
    log.to_csv("german.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    log.to_parquet("log.parquet")
    for name in ("german.csv", "log.parquet"):
        assert records(run(f"{COMMAND} --json".replace("log.csv", name))) == expected
    for piped in (
        text,
        text.rstrip(),
        gzip.compress(text),
        text.decode().encode("utf-16"),
        Path("german.csv").read_bytes(),
    ):
        found = records(run(f"{COMMAND} --json".replace("log.csv", "-"), stdin=piped))
        assert ended(found) == ended(expected) and found[-1]["start"] == expected[-1]["start"]


def test_a_model_without_column_names_skips_the_time_column(run, log):
    NoveltyDetector().fit(log[COLUMNS][:200].to_numpy()).save("plain")
    assert records(run("events plain log.csv --time stamp --json"))[0]["start_time"] == "2024-03-01 08:03:20"


def test_a_state_goes_on_with_new_files_and_with_a_file_that_has_grown(run, log):
    expected = ended(records(run(f"{COMMAND} --json")))
    for state, starts in (("parts", (0, 330, 550)), ("grown", (0, 0, 0))):
        found = []
        for start, stop in zip(starts, (330, 550, 700), strict=True):
            log[start:stop].to_csv("log.csv", index=False)
            found += records(result := run(f"{COMMAND} --json --state {state}"))
        assert ended(found) == expected and ("Passed over 550 rows" in result.err) == (state == "grown")
    assert "in 0 rows" in run("events m log.csv --time stamp --state grown").err
    run("events m log.csv --time stamp --state grown --normal hot", fails="this --normal: pass --restart")
    run("events m log.csv --time stamp --state grown --rows-per-false-event 99", fails="pass --restart")
    assert "in 700 rows" in run("events m log.csv --state grown --normal hot --restart").err


def test_a_growing_file_is_followed_until_the_interrupt(run, log, monkeypatch, capsys):
    expected, text = records(run(f"{COMMAND} --json")), Path("log.csv").read_bytes()
    Path("log.csv").write_bytes(text[:3000])
    pieces, printed = [text[at : at + 2500] for at in range(3000, len(text), 2500)], []

    def write_more(_):
        printed.append(capsys.readouterr().out)
        if not pieces:
            raise KeyboardInterrupt
        with Path("log.csv").open("ab") as file:
            file.write(pieces.pop(0))  # It stops in the middle of a line.

    monkeypatch.setattr(streaming.time, "sleep", write_more)
    assert main(f"{COMMAND} --json --follow --state s -o events.csv".split()) == 0
    found = [json.loads(line) for line in "".join(printed).splitlines()]
    assert ended(found) == ended(expected) and len(found) == 7 and sum(map(bool, printed)) > 3
    assert pd.read_csv("events.csv")["end"].tolist() == [each["end"] for each in expected]
    assert "in 0 rows" in run(f"{COMMAND} --state s").err
    monkeypatch.setattr(streaming.time, "sleep", lambda _: Path("log.csv").write_text(""))
    run(f"{COMMAND} --follow", fails="cut short or replaced")


def test_a_pipe_gives_its_lines_as_they_come(log, monkeypatch):
    class Slow(io.RawIOBase):
        lines = Path("log.csv").read_bytes().splitlines(True)

        def readable(self):
            return True

        def readinto(self, buffer):
            line = self.lines.pop(0)
            buffer[: len(line)] = line
            return len(line)

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Slow())))
    chunks = streaming.LiveTable("-", single_pass=True).chunks()
    assert [len(next(chunks)) for _ in range(3)] == [20, 1, 1] and len(Slow.lines) == 678


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--time nothing", "nothing"),
        ("--time flow", "column 'flow': time goes back"),
        ("--time-per-false-event 30d", "give --time"),
        ("--time stamp --time-per-false-event 1d --rows-per-false-event 10000", "not both"),
        ("--normal okay", "did you mean 'ok'"),
        ("--plot p.html", "a picture"),
        ("--state m", "m"),
        ("--state a.png --plot a.png", "different files"),
        ("-o log.csv", "log.csv"),
        ("--json -o -", "both write"),
    ],
)
def test_bad_options_are_named(run, log, more, words):
    run(f"events m log.csv {more}", fails=words)


def test_bad_files_are_named(run, log):
    WiSARD().fit(log[COLUMNS], log.index // 400).save("closed")
    run("events closed log.csv", fails="holds a WiSARD, which cannot raise events")
    log.assign(stamp=log["stamp"].dt.strftime("%d.%m.%Y %H:%M")).to_csv("days.csv.gz", index=False)
    run("events m days.csv.gz --time stamp", fails="line 2, column 'stamp': '01.03.2024 08:00' is not a time")
    run("events m days.csv.gz --follow", fails="--follow takes CSV or TSV")
    run("events m log.csv --state days.csv.gz", fails="not an event stream's file")
    log[:0].to_csv("log.csv", index=False)
    run("events m log.csv", fails="has no rows")
