"""Time every public feature through each interface that has it, beside a peer or a floor, on one thread.

    python -m benchmarks.features --data DIR [PATTERN ...]

A pattern is a regular expression, and chooses the rows that have it in "FEATURE INTERFACE", such as
"predict.*HTTP", or "target" for the second table. The exit status is 1 if a row failed.

Both inputs are from letter, with 20 of its 26 classes known. The small one learns 300 rows and has 40 new
ones; the large one learns 12,000 and has 4,000. A third of the learned rows are forgotten or evaluated.
The inputs have 5 and 401 sentences, 1 and 6 photos, and simulated logs with 64 samples for each row.
A time is the median of the calls that fit in a tenth of a second, and for a command that of one run.
A change to a model is timed up to the end of the next prediction, so that no work is put off.
"""

import argparse
import compileall
import gc
import io
import os
import pickle
import re
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import twisard
from benchmarks.datasets import load
from benchmarks.printing import duration, markdown, ratio
from benchmarks.targets import TARGETS, Target, elsewhere, sentence_transformer
from benchmarks.timing import machine
from benchmarks.workloads import (
    LARGE,
    ONE_THREAD,
    SMALL,
    WINDOW,
    Peer,
    Row,
    Workload,
    call,
    change,
    command,
    http,
    in_c,
    method,
    windows,
)
from twisard import evaluation, streaming
from twisard.io.frames import Roles
from twisard.io.tables import Table
from twisard.warming import compile_kernels

SIZES = {SMALL: (300, 40), LARGE: (12_000, 4_000)}
"""How many rows are learned, and how many are new."""
KNOWN_CLASSES = 20


@cache
def _learned(estimator: type, work: Workload) -> Any:
    return estimator().fit(work.X, work.y)


@cache
def _pickled_forest(work: Workload) -> bytes:
    return pickle.dumps(work.forest)


@cache
def _photo_pipeline() -> Callable[..., object]:
    from transformers import pipeline

    return pipeline("image-feature-extraction", "facebook/dinov2-small", device="cpu")


def _embed_photos(work: Workload) -> object:
    from PIL import Image

    return _photo_pipeline()([Image.open(io.BytesIO(each)) for each in work.photos], return_tensors=True)


def _spectra(log: pd.DataFrame) -> np.ndarray:
    return np.abs(np.fft.rfft(windows(log)[:, 0]))


def _fit_spectra(work: Workload) -> RandomForestClassifier:
    return RandomForestClassifier(random_state=0).fit(_spectra(work.log), work.log["label"][::WINDOW])


_forest_of_spectra = cache(_fit_spectra)


def _draw_plots(work: Workload) -> None:
    from matplotlib.figure import Figure

    for _ in range(3):
        (figure := Figure()).subplots().plot([0, 1])
        figure.savefig(io.BytesIO(), format="svg")


def _write_report(work: Workload) -> None:
    from twisard.report.page import write_report

    write_report(work.evaluation, work.path("out.html"))


def _on_dask(work: Workload, name: str) -> Any:
    import dask
    import dask.dataframe as dd

    from twisard import distributed

    with dask.config.set(scheduler="synchronous"):
        if name == "fit":
            rows = dd.from_pandas(work.X.assign(label=work.y), npartitions=4)
            return distributed.fit(twisard.OpenSetClassifier(), rows, "label")
        return distributed.predict(work.model, dd.from_pandas(work.new, npartitions=4)).compute()


def _feedback(work: Workload) -> dict[str, Any]:
    """Rows that the server has not seen, since it would have nothing to do for the others."""
    rows = work.new[: len(work.edits)]
    rows = rows + np.random.default_rng().random(rows.shape)
    return {"rows": rows.to_dict("records"), "labels": work.new_y[: len(rows)].tolist()}


FIT = Peer("forest's fit", lambda w: RandomForestClassifier(random_state=0).fit(w.X, w.y))
PREDICT = Peer("forest's predict", lambda w: w.forest.predict(w.new))
SAVE = Peer("pickling the forest", lambda w: w.path("forest").write_bytes(pickle.dumps(w.forest)))
LOAD = Peer("unpickling the forest", lambda w: pickle.loads(_pickled_forest(w)))
ISOLATE = Peer("Isolation Forest's fit", lambda w: IsolationForest().fit(w.X))
ISOLATED = Peer("Isolation Forest's predict", lambda w: _learned(IsolationForest, w).predict(w.new))
LDA_FIT = Peer("LDA's fit", lambda w: LinearDiscriminantAnalysis().fit(w.X, w.y))
LDA = Peer("LDA's predict", lambda w: _learned(LinearDiscriminantAnalysis, w).predict(w.new))
NEIGHBOURS = Peer("3 nearest neighbours", lambda w: _learned(NearestNeighbors, w).kneighbors(w.new, 3))
CLUSTER = Peer("HDBSCAN", lambda w: HDBSCAN(copy=True).fit(w.new))
MEANS = Peer("pandas' class means", lambda w: w.X.groupby(w.y).mean())
DESCRIBE = Peer("pandas' describe", lambda w: w.X.describe())
EMBED = Peer("sentence-transformers", lambda w: sentence_transformer().encode(w.sentences))
FIT_SPECTRA = Peer("FFT and forest's fit", _fit_spectra)
SPECTRA = Peer("FFT and forest's predict", lambda w: _forest_of_spectra(w).predict(_spectra(w.new_log)))
# Floors, for the jobs that have no peer.
OUR_FIT = Peer("our fit", lambda w: twisard.OpenSetClassifier().fit(w.X, w.y))
OUR_PREDICT = Peer("our predict", lambda w: w.model.predict(w.new))
EACH_COLUMN = Peer("our predict for each column", lambda w: [w.model.predict(w.new) for _ in w.new])
ROUNDS = Peer("our fit for each of 13 rounds", lambda w: twisard.OpenSetClassifier().fit(*w.part), times=13)

ROWS = [
    # Fitting.
    change("fit", FIT),
    command("fit {train.csv} --label label -o {out}", FIT),
    call(
        "`streaming.fit_table`",
        FIT,
        lambda w: streaming.fit_table(
            twisard.OpenSetClassifier(), Table(w.path("train.csv")), Roles("label")
        ),
    ),
    call("`distributed.fit`", OUR_FIT, lambda w: _on_dask(w, "fit")),
    call("`fit_encoding`", OUR_FIT, lambda w: twisard.OpenSetClassifier().fit_encoding(w.X, w.y)),
    # Answering.
    method("predict", PREDICT),
    command("predict {model} {new.csv}", PREDICT),
    http("/recognize", PREDICT, lambda w: w.rows),
    in_c("`predict`", PREDICT),
    call(
        "`streaming.predict_table`",
        PREDICT,
        lambda w: streaming.predict_table(w.model, Table(w.path("new.csv")), w.path("out.csv")),
    ),
    call("`distributed.predict`", OUR_PREDICT, lambda w: _on_dask(w, "predict")),
    *(
        method(name, PREDICT)
        for name in ("decide", "recognize", "predict_proba", "score_samples", "matching")
    ),
    method("score", PREDICT, lambda w: (w.new, w.new_y)),
    method("candidates", PREDICT),
    http("/recognize?candidates=3", PREDICT, lambda w: w.rows),
    method("alarms", OUR_PREDICT),
    method("unknown_share", OUR_PREDICT),
    call("`predict`, sentences", EMBED, lambda w: w.router.predict(w.sentences)),
    command("predict {router} {sentences.csv} (sentences)", EMBED),
    call(
        "`predict`, photos",
        Peer("transformers, one view of our two", _embed_photos),
        lambda w: w.sorter.predict(w.photos),
    ),
    # Signals.
    call(
        "`fit`, a log",
        FIT_SPECTRA,
        lambda w: twisard.OpenSetClassifier(window=WINDOW).fit(w.log[["vibration"]], w.log["label"]),
    ),
    command(f"fit {{log.csv}} --label label --window {WINDOW} -o {{out}} (a log)", FIT_SPECTRA),
    call("`predict`, a log", SPECTRA, lambda w: w.motor.predict(w.new_log)),
    command("predict {motor} {new_log.csv} (a log)", SPECTRA),
    in_c("`predict`, a log", SPECTRA, lambda w: (w.motor, windows(w.new_log))),
    call("`twisard.events`, a log", SPECTRA, lambda w: twisard.events(w.motor, w.new_log)),
    command("events {motor} {new_log.csv} (a log)", SPECTRA),
    # Explaining and discovering.
    method("explain", EACH_COLUMN),
    command("explain {model} {new.csv}", EACH_COLUMN),
    http("/recognize?explain=3", EACH_COLUMN, lambda w: w.rows),
    method("similar", NEIGHBOURS),
    method("prototypes", MEANS, lambda w: ()),
    method("discover", CLUSTER),
    command("discover {model} {new.csv}", CLUSTER),
    http("/review/groups", CLUSTER),
    method("describe_groups", DESCRIBE, lambda w: (w.new, w.groups)),
    call("`twisard.discover`", CLUSTER, lambda w: twisard.discover(w.new)),
    command("discover {new.csv} (no model)", CLUSTER),
    # Changing a model. A forest would have to be fitted again.
    change("partial_fit", FIT, lambda w: (w.new, w.new_y)),
    command("learn {model} {new.csv} --label label -o {out}", FIT),
    http("/feedback", FIT, _feedback),
    Row(
        "a change on the review page",
        "HTTP",
        "our fit, of 20,000 rows",
        lambda w: elsewhere("learning", "page_change")(w.data),
        (LARGE,),
    ),
    change("forget", FIT, lambda w: w.part),
    command("forget {model} {part.csv} --label label -o {out}", FIT),
    change("forget_class", FIT, lambda w: (w.y[0],)),
    method("blank", OUR_FIT, lambda w: ()),
    change("merge", FIT, lambda w: (w.other,)),
    command("merge {model} {other} -o {out}", FIT),
    change("refit", FIT, lambda w: ()),
    command("refit {model} -o {out}", FIT),
    change("recalibrate", FIT, lambda w: w.recent),
    command("recalibrate {model} {recent.csv} --label label -o {out}", FIT),
    # Examples.
    method("examples", OUR_FIT, lambda w: ()),
    command("examples {model}", OUR_FIT),
    http("/review/search", DESCRIBE, lambda w: {"words": "7"}),
    change("rename", FIT, lambda w: ({w.y[0]: "renamed"},)),
    command("rename {model} {label} {name} -o {out}", FIT),
    change("relabel", FIT, lambda w: (w.edits["id"], w.edits["label"])),
    command("relabel {model} {edits.csv} -o {out}", FIT),
    change("erase", FIT, lambda w: (w.edits["id"],)),
    command("erase {model} --id {id} -o {out}", FIT),
    # Evaluating and monitoring.
    call("`evaluate`", ROUNDS, lambda w: evaluation.evaluate(*w.part)),
    command("evaluate {part.csv} --label label", ROUNDS),
    command("evaluate {new.csv} --label label --model {model} (a saved model)", PREDICT),
    call("`write_report`", Peer("three empty plots", _draw_plots), _write_report),
    call("`Monitor.update`", OUR_PREDICT, lambda w: twisard.Monitor(w.model).update(w.new)),
    command("monitor {model} {new.csv}", PREDICT),
    call("`twisard.events`", OUR_PREDICT, lambda w: twisard.events(w.model, w.new)),
    command("events {model} {new.csv}", PREDICT),
    http("/review/overview", OUR_PREDICT),
    http("/health"),
    *(method(f"Monitor.{name}", OUR_PREDICT, lambda w: ()) for name in ("history", "summary")),
    method("Monitor.save", OUR_PREDICT, lambda w: (w.path("watched"),)),
    call("`Monitor.load`", OUR_PREDICT, lambda w: twisard.Monitor.load(w.path("Monitor"), w.model)),
    call("`EventStream.update`", OUR_PREDICT, lambda w: twisard.EventStream(w.model).update(w.new)),
    method("EventStream.save", OUR_PREDICT, lambda w: (w.path("stream"),)),
    call(
        "`EventStream.load`", OUR_PREDICT, lambda w: twisard.EventStream.load(w.path("EventStream"), w.model)
    ),
    # Files, and starting.
    method("save", SAVE, lambda w: (w.path("saved"),)),
    call("`twisard.load`", LOAD, lambda w: twisard.load(w.path("model"))),
    method("summary", DESCRIBE, lambda w: ()),
    command("inspect {model}", LOAD),
    method("export", SAVE, lambda w: (w.path("out.h"),)),
    command("export {model} -o {out.h}", SAVE),
    command("serve {model}", LOAD),
    command("review {model} {new.csv}", PREDICT),
    command("demo", sizes=(SMALL,)),
    command("warm-up (compiled)", sizes=(SMALL,)),
    # The other estimators.
    change("NoveltyDetector.fit", ISOLATE),
    change("NoveltyDetector.fit_predict", ISOLATE),
    *(method(f"NoveltyDetector.{name}", ISOLATED) for name in ("predict", "p_values", "decision_function")),
    method("NoveltyDetector.leave_one_out_scores", ISOLATE, lambda w: (w.X,)),
    change("WiSARD.fit", FIT),
    method("WiSARD.predict", PREDICT),
    change("TWiSARD.fit", FIT),
    method("TWiSARD.predict", PREDICT),
    method("TWiSARD.leave_one_out_matching", FIT, lambda w: (w.X, w.y)),
    change("LatentClassifier.fit", LDA_FIT),
    *(method(f"LatentClassifier.{name}", LDA) for name in ("predict", "project", "codes")),
]


def make_workload(
    X: pd.DataFrame, y: np.ndarray, size: tuple[int, int], folder: Path, **options: Any
) -> Workload:
    """Learn the first rows of the known classes. The table's last rows, of every class, are new."""
    n_learned, n_new = size
    learned = np.flatnonzero(np.isin(y[:-n_new], np.unique(y)[:KNOWN_CLASSES]))[:n_learned]
    folder.mkdir()
    return Workload(X.iloc[learned], y[learned], X[-n_new:].astype(float), y[-n_new:], folder, **options)


def _cells(measure: Callable[[], Sequence[str]], failures: list[str]) -> Sequence[str]:
    """Two cells of a row. A failure is shown in them and on standard error, and loses no other row."""
    try:
        return measure()
    except Exception as error:
        traceback.print_exc()
        failures.append(type(error).__name__)
        return ["failed", failures[-1]]


def _print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_features(rows: Sequence[Row], workloads: dict[str, Workload], failures: list[str]) -> None:
    def timed(row: Row, size: str) -> list[str]:
        ours, theirs = row.measure(workloads[size])
        return [duration(ours), ratio(theirs / ours)]

    header = [cell for size in workloads for cell in (size, "times as fast")]
    print("\n" + markdown(["feature", "through", "against", *header], [], n_left=3), flush=True)
    try:
        for row in rows:
            parts = [
                _cells(partial(timed, row, size), failures) if size in row.sizes else ["", ""]
                for size in workloads
            ]
            _print_line([row.feature, row.interface, row.against, *(cell for part in parts for cell in part)])
    finally:
        for work in workloads.values():
            work.servers.close()


def print_targets(targets: Sequence[Target], data: Path | None, failures: list[str]) -> None:
    def judged(target: Target) -> list[str]:
        figures, is_met = target.judge(*target.measure(data))
        return [figures, "yes" if is_met else "no"]

    print(
        "\n" + markdown(["job, on one thread", "against", "target", "measured", "met"], [], n_left=5),
        flush=True,
    )
    for target in targets:
        _print_line([target.job, target.against, target.goal, *_cells(partial(judged, target), failures)])


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", type=re.compile, help="default: every row")
    parser.add_argument("--data", type=Path, help="the folder of data sets that docs/data.md describes")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options, failures = parser.parse_args(arguments), []

    def is_chosen(name: str) -> bool:
        return not options.patterns or any(each.search(name.replace("`", "")) for each in options.patterns)

    rows = [row for row in ROWS if is_chosen(f"{row.feature} {row.interface}")]
    targets = [target for target in TARGETS if is_chosen(f"target {target.job}")]
    if not rows and not targets:
        parser.error("no row has any of these patterns")
    print(machine())
    os.environ.update(ONE_THREAD)
    # A command is timed as it is installed: with its bytecode and its kernels compiled.
    compileall.compile_dir(Path(twisard.__file__).parent, quiet=1)
    compile_kernels()
    gc.freeze()
    with (
        tempfile.TemporaryDirectory() as folder,
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):
        if rows:
            letter = load("letter", options.data)
            workloads = {
                size: make_workload(letter.X, letter.y, SIZES[size], Path(folder, size), data=options.data)
                for size in options.sizes
            }
            print_features(rows, workloads, failures)
        if targets:
            print_targets(targets, options.data, failures)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
