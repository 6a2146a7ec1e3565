import os
import pickle
import signal
import socket
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

pytest.importorskip("dask.distributed")

import dask
import dask.array as da
import dask.dataframe as dd
from dask.distributed import Client, LocalCluster

from twisard import LatentClassifier, NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, distributed, load
from twisard.cli import main
from twisard.io import sample

pytestmark = pytest.mark.filterwarnings("ignore:Left out")

FEATURES = ["n", "a", "b", "c", "colour"]


@pytest.fixture(scope="module")
def client():
    """Two worker processes. Tests that do not pass it on run on Dask's threads."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def saved(tmp_path):
    def saved(model):
        model.save(tmp_path / "compared.twisard")
        return (tmp_path / "compared.twisard").read_bytes()

    return saved


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(command.split()), capsys.readouterr().err)


def table(n_each=200, seed=0):
    """Sorted by class, with each class in a range of its own and the non-targeted rows first."""
    random, kinds = np.random.default_rng(seed), np.repeat(np.arange(4), n_each)
    frame = pd.DataFrame(
        (random.normal(size=(len(kinds), 3)) + 6 * kinds[:, None]).round(4), columns=[*"abc"]
    )
    frame.insert(0, "n", np.arange(len(frame)))
    return frame.assign(
        colour=random.choice(["red", "green"], len(frame)),
        site=random.choice([*"uvwxyz"], len(frame)),
        label=np.array(["unknown", "emu", "cat", "dog"])[kinds],
    )


def pieces(frame):
    """Some are empty, one has non-targeted rows only, one a single row, and most a single class."""
    edges = (np.array([0, 0, 2, 3, 4, 4, 5, 7, 8]) * len(frame) // 8).tolist()
    edges.insert(-1, len(frame) - 1)
    return [frame[start:stop] for start, stop in pairwise(edges)]


def partitioned(frame):
    return dd.from_delayed([dask.delayed(piece) for piece in pieces(frame)], meta=frame[:0])


def test_a_cluster_gives_the_one_process_model_and_answers(client, saved):
    frame, fresh = table(2500), table(seed=1)  # more rows than a model keeps for calibration
    model = distributed.fit(
        OpenSetClassifier(), partitioned(frame[[*FEATURES, "label"]]), "label", client=client
    )
    assert model.class_counts_.tolist() == [2500] * 3 and model.schema_.left_out == {"n": "row number"}
    assert saved(model) == saved(OpenSetClassifier().fit(frame[FEATURES], frame["label"]))

    answers = distributed.recognize(model, partitioned(fresh)).compute(scheduler=client)
    assert answers.index.equals(fresh.index)
    for name, expected in model.recognize(fresh)._asdict().items():
        assert answers[name].tolist() == expected.tolist()
    assert (answers["label"] == fresh["label"]).mean() > 0.9


@pytest.mark.parametrize("model", [OpenSetClassifier(), NoveltyDetector()], ids=repr)
def test_groups_may_span_partitions(client, saved, model):
    frame = table()
    parts, labelled = partitioned(frame), isinstance(model, OpenSetClassifier)
    distributed.fit(
        model, parts[FEATURES], parts["label"] if labelled else None, parts["site"], client=client
    )
    assert model.summary()["calibrated_on"] == "groups"
    assert saved(model) == saved(type(model)().fit(frame[FEATURES], frame["label"], groups=frame["site"]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("estimator", [TWiSARD, WiSARD])
def test_arrays_may_be_cut_anywhere(saved, estimator, container):
    X, y = table()[[*"abc"]].to_numpy(), np.repeat([7, 3, 5, 1], 200)
    blocks = da.from_array(X, chunks=((300, 0, 499, 1), (2, 1) if container is np.asarray else 3))
    blocks = blocks.map_blocks(container)
    model = distributed.fit(estimator(n_rams=20), blocks, da.from_array(y, chunks=170))
    assert saved(model) == saved(model.blank().partial_fit(X, y))
    np.testing.assert_array_equal(model.matching(X + 0.1), estimator(n_rams=20).fit(X, y).matching(X + 0.1))
    answers = distributed.predict(model, blocks)
    assert answers.chunks == blocks.chunks[:1] and answers.compute().tolist() == model.predict(X).tolist()


def test_the_sample_covers_all_partitions_however_they_are_cut(saved, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 500)
    frame = table(600)[[*FEATURES, "label"]]
    model = distributed.fit(OpenSetClassifier(), partitioned(frame), "label")
    shuffled = dd.from_pandas(frame.sample(frac=1, random_state=0), npartitions=3, sort=False)
    assert saved(model) == saved(distributed.fit(OpenSetClassifier(), shuffled, "label"))
    assert saved(model) == saved(model.blank().partial_fit(frame, frame["label"]))
    assert model.schema_.left_out == {"n": "row number"}
    fresh = table(seed=1)
    assert (model.predict(fresh) == fresh["label"]).mean() > 0.9


def test_row_numbers_that_are_kept_keep_their_values(saved):
    frame = table()[["n", "a"]] + [5000, 0]
    model = distributed.fit(NoveltyDetector(keep=["n"]), partitioned(frame))
    assert saved(model) == saved(NoveltyDetector(keep=["n"]).fit(frame))


def test_columns_keep_their_kinds_where_partitions_differ(saved):
    frame = table().assign(pen=np.arange(800) // 100, flag=np.arange(800) % 3 == 0)
    frame = frame.assign(when=pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["n"], unit="h"))
    frame.loc[:250, ["a", "colour"]] = None
    categories = {"pen": "category", "label": "category"}
    model = distributed.fit(OpenSetClassifier(), partitioned(frame).astype(categories), "label")
    whole = frame.astype(categories)
    assert saved(model) == saved(OpenSetClassifier().fit(whole.drop(columns="label"), whole["label"]))


def test_labels_stay_with_their_rows_in_a_parquet_folder(saved, tmp_path):
    frame = table()
    dd.from_pandas(frame, npartitions=9).to_parquet(tmp_path / "parts")
    parts = dd.read_parquet(tmp_path / "parts")
    model = distributed.fit(TWiSARD(n_rams=20), parts[["a", "b"]], parts["label"])
    assert saved(model) == saved(model.blank().partial_fit(frame, frame["label"]))


def test_partial_fit_adds_rows_and_earlier_lazy_answers_stay(saved):
    frame, more = table()[FEATURES], table(seed=1)[FEATURES]
    model = NoveltyDetector().fit(frame)
    twin = pickle.loads(pickle.dumps(model))
    p_values, scores = (
        lazy(model, partitioned(more)) for lazy in (distributed.p_values, distributed.score_samples)
    )
    distributed.partial_fit(model, partitioned(more))
    assert p_values.compute().tolist() == twin.p_values(more).tolist()
    assert scores.compute().tolist() == twin.score_samples(more).tolist()
    assert saved(model) == saved(twin.partial_fit(more))


def test_running_every_task_twice_on_the_same_inputs_changes_nothing(saved):
    class Twice:
        _max_workers = 1

        def submit(self, function, *arguments):
            function(*arguments)
            return dask.local.synchronous_executor.submit(function, *arguments)

    def twice(graph, keys, **_):
        return dask.threaded.get(graph, keys, pool=Twice())

    frame = table()[[*FEATURES, "label"]]
    model = distributed.fit(OpenSetClassifier(), partitioned(frame), "label", client=twice)
    assert saved(model) == saved(OpenSetClassifier().fit(frame[FEATURES], frame["label"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda parts: (parts, "species"), "'species' is not a column"),
        (lambda parts: (parts,), "needs labels"),
        (lambda parts: (table(), "label"), "must be a Dask data frame"),
        (lambda parts: (parts, table()["label"]), "must be a Dask series"),
        (lambda parts: (parts, parts["label"].repartition(npartitions=2)), "cut them at the same rows"),
        (lambda parts: (parts, parts["label"].map_partitions(lambda y: y[::-1])), "different rows"),
        (lambda parts: (parts, parts["label"].where(parts["n"] != 500)), "no label"),
        (lambda parts: (parts[parts["n"] < 0], "label"), "no rows"),
        (lambda parts: (parts.assign(site="u"), "label", "site"), "at least 2 groups"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(saved, arguments, message):
    model = OpenSetClassifier().fit([[0.0], [1.0]], ["low", "high"])
    before = saved(model)
    with pytest.raises(ValueError, match=message):
        distributed.fit(model, *arguments(partitioned(table())))
    assert saved(model) == before


def test_a_model_without_merge_is_refused():
    with pytest.raises(ValueError, match="has no merge"):
        distributed.fit(LatentClassifier(), partitioned(table()), "label")


def write_folder(frame, suffix="csv"):
    Path("parts").mkdir()
    for index, piece in enumerate(pieces(frame)):
        if suffix == "csv":
            piece.to_csv(f"parts/{index}.csv", index=False, sep=";", decimal=",")
        else:
            piece.to_parquet(f"parts/{index}.parquet", index=False)


@pytest.mark.parametrize(
    ("suffix", "roles"), [("csv", "--label label --group site"), ("parquet", "--ignore label site")]
)
def test_the_command_line_writes_the_same_files_with_a_scheduler(client, run, suffix, roles):
    write_folder(table(), suffix)
    for name, option in (("here", ""), ("there", f"--scheduler {client.scheduler.address}")):
        for command in (f"fit parts {roles} -o {name}", f"predict {name} parts -o {name}.csv"):
            status, said = run(f"{command} {option}")
            assert status == 0 and "800 rows" in said, said
    assert load("there").summary()["rows"] == 800
    assert Path("there").read_bytes() == Path("here").read_bytes()
    assert Path("there.csv").read_bytes() == Path("here.csv").read_bytes()


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("b", "oops", "8.csv, line 2, column 'b': 'oops'"), ("label", "Dog", "differ only by case")],
)
def test_a_fault_in_one_part_is_one_line(client, run, column, cell, message):
    frame = table().astype({column: object})
    frame.loc[799, column] = cell
    write_folder(frame)
    status, said = run(f"fit parts --label label -o model --scheduler {client.scheduler.address}")
    assert status == 1 and message in said.splitlines()[-1] and not Path("model").exists()


def test_a_scheduler_that_does_not_answer(run):
    write_folder(table())
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        status, said = run(f"fit parts -o model --scheduler 127.0.0.1:{closed.getsockname()[1]}")
    assert status == 1 and "no Dask scheduler answers" in said


def test_without_dask_the_message_names_the_extra(run, monkeypatch):
    write_folder(table())
    monkeypatch.delitem(sys.modules, "twisard.distributed")
    monkeypatch.setitem(sys.modules, "dask.distributed", None)
    status, said = run("fit parts -o model --scheduler unused")
    assert status == 1 and "pip install 'twisard[dask]'" in said


@pytest.mark.parametrize("fatal_step", ["counting", "merging"])
def test_a_worker_killed_mid_fit_loses_no_row_and_counts_none_twice(fatal_step, client, saved, tmp_path):
    victim, log = tmp_path / "victim", tmp_path / "counted"

    class Mortal(OpenSetClassifier):
        """The first worker to be halfway through that step dies, with the counts that it holds."""

        def partial_fit(self, X, y):
            with log.open("a") as stream:
                print(len(X), file=stream)
            return super().partial_fit(X, y).survive("counting")

        def merge(self, other):
            return super().merge(other).survive("merging")

        def survive(self, step):
            if step == fatal_step and len(self.classes_):
                try:
                    victim.symlink_to(str(os.getpid()))
                except FileExistsError:
                    return self
                os.kill(os.getpid(), signal.SIGKILL)
            return self

    client.wait_for_workers(2, timeout=60)
    frame, workers = table()[[*FEATURES, "label"]], set(client.run(os.getpid).values())
    model = distributed.fit(Mortal(), partitioned(frame), "label", client=client)
    assert int(victim.readlink().name) in workers - set(client.run(os.getpid, on_error="ignore").values())
    if fatal_step == "counting":  # What a merge loses, the other worker may hold too.
        assert sum(map(int, log.read_text().split())) > len(frame)
    assert saved(model) == saved(OpenSetClassifier().fit(frame[FEATURES], frame["label"]))


def test_a_max_size_gives_the_file_of_one_process(saved):
    frame = table()[[*FEATURES, "label"]]
    model = distributed.fit(OpenSetClassifier(max_size="24KiB"), partitioned(frame), "label")
    assert saved(model) == saved(OpenSetClassifier(max_size="24KiB").fit(frame[FEATURES], frame["label"]))


def test_probabilities_are_those_of_one_process():
    frame = table()
    X, rows = frame[[*"abc"]], frame[[*"abc"]].to_numpy()
    model = OpenSetClassifier().fit(X, frame["label"])
    expected = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    pd.testing.assert_frame_equal(distributed.predict_proba(model, partitioned(X)).compute(), expected)
    lazy = distributed.predict_proba(model.fit(rows, frame["label"]), da.from_array(rows, (300, 2)))
    assert lazy.shape == (800, 3) and np.array_equal(lazy.compute(), model.predict_proba(rows))
    with pytest.raises(ValueError, match="needs an OpenSetClassifier"):
        distributed.predict_proba(NoveltyDetector().fit(X), partitioned(X))


def test_a_bound_gives_the_same_file_and_counts_on_a_cluster(client, run):
    frame = table()[[*"abc", "label"]]
    frame.loc[400:599:2, "label"] = "lynx"
    Path("parts").mkdir()
    for number in range(2):
        frame[number * 400 : (number + 1) * 400].to_csv(f"parts/{number}.csv", index=False)
    assert run("fit parts --label label -o m")[0] == 0
    command = "predict m parts --max-error-rate 0.05 -o out.csv"
    alone, written = run(command), Path("out.csv").read_bytes()
    assert run(f"{command} --scheduler {client.scheduler.address}") == alone and "are doubtful" in alone[1]
    assert Path("out.csv").read_bytes() == written
