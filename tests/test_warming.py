"""Kernels are compiled once, ahead if need be, and read from wherever they were saved."""

import os
import shutil
import subprocess
import sys

import pytest

COUNTING = """
import importlib, pkgutil, twisard
from numba.extending import is_jitted

def kernels():
    for module in pkgutil.walk_packages(twisard.__path__, "twisard."):
        if "native.jit import" in open(module.module_finder.find_spec(module.name).origin).read():
            found = vars(importlib.import_module(module.name)).values()
            jitted = filter(is_jitted, found)
            yield from (each for each in jitted if "forceinline" not in each.targetoptions)
"""
USING = """
from sklearn.datasets import load_digits, load_wine
from twisard.cli import main

load_wine(as_frame=True).frame.assign(cellar=["old", "new"] * 89).to_csv("wine.csv", index=False)
for command in ["fit wine.csv --label target -o m", "predict m wine.csv", "explain m wine.csv", "demo"]:
    assert main(command.split()) == 0
twisard.NoveltyDetector().fit_predict(load_digits().data)
print("compiled", [each.__name__ for each in kernels() if each.stats.cache_misses])
"""


def python(program, folder, before=(), **variables):
    command = [*before, sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.skipif(not shutil.which("setpriv"), reason="setpriv, of util-linux, is absent")
def test_after_warm_up_a_read_only_cache_serves_every_kernel(tmp_path):
    cache = tmp_path / "cache"
    warming = "from twisard.cli import main\nassert main(['warm-up']) == 0\n"
    unused = "print([each.__name__ for each in kernels() if not each.signatures])"
    assert python(COUNTING + warming + unused, tmp_path, NUMBA_CACHE_DIR=str(cache)) == "[]"
    subprocess.run(["chmod", "-R", "a-w", cache], check=True)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    is_locked = f"import os\nassert not os.access({str(cache)!r}, os.W_OK)\n"
    try:
        assert (
            python(is_locked + COUNTING + USING, tmp_path, as_a_user, NUMBA_CACHE_DIR=str(cache))
            == "compiled []"
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", cache], check=True)


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # There is no folder for code that has no file, exactly as when no folder is writable.
    program = "from twisard.native.jit import kernel\nexec('def f(x): return x + 1')\nprint(kernel(f)(1))"
    assert python(program, tmp_path) == "2"


ADDING = """
from twisard.native.jit import inline, kernel

@inline
def twice(x):
    return 2 * x

@kernel
def add(values):
    return twice(values[0]) + values[1]
"""
ASKING = """
import importlib, pathlib, warnings
import numba, numpy as np
import adding

def ask():
    add = importlib.reload(adding).add
    assert add(np.array([20, 2])) == 42
    return "compiled" if add.stats.cache_misses else "loaded"
"""


def with_a_kernel(program, folder):
    (folder / "adding.py").write_text(ADDING)
    return python(ASKING + program, folder, NUMBA_CACHE_DIR=str(folder / "cache"))


def test_a_damaged_kernel_is_compiled_again_and_replaced(tmp_path):
    program = """
warnings.simplefilter("error")
assert [ask(), ask()] == ["compiled", "loaded"]
(path,) = pathlib.Path("cache").iterdir()
good, outcomes = path.read_bytes(), set()
middle = len(good) // 2
flipped = good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]
for damaged in (b"", good[:middle], bytes(len(good)), flipped):
    path.write_bytes(damaged)
    outcomes.add((ask(), ask()))
print(outcomes)
"""
    assert with_a_kernel(program, tmp_path) == "{('compiled', 'loaded')}"


def test_kernels_run_whatever_becomes_of_numbas_private_names(tmp_path):
    program = """
import sys
from unittest import mock
from numba.core import caching, compiler, cpu, dispatcher

class Renamed(caching.NullCache):
    def __getattribute__(self, name):
        if name.endswith("_overload") and "jit.py" in sys._getframe(1).f_code.co_filename:
            raise AttributeError(name)
        return super().__getattribute__(name)

class NoOptions:
    pass

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    outcomes = []
    for change in (
        mock.patch.object(compiler.CompileResult, "_reduce", None),
        mock.patch.object(dispatcher, "NullCache", Renamed),
        mock.patch.object(cpu, "CPUTargetOptions", NoOptions),
        mock.patch.object(compiler.CompileResult, "_rebuild", lambda: None),
    ):
        with change:
            outcomes.append((ask(), ask(), "_nrt" in adding.add.targetoptions))
assert [str(each.message)[:32] for each in caught] == ["twisard cannot cache its kernels"]
print(outcomes)
"""
    uncached = ("compiled", "compiled", True)
    assert with_a_kernel(program, tmp_path) == str(
        [uncached, uncached, ("compiled", "loaded", False), uncached]
    )


def test_warm_up_refuses_to_work_for_nothing(run, monkeypatch):
    monkeypatch.setattr("twisard.native.jit.writable_folder", lambda: None)
    run("warm-up", fails="set NUMBA_CACHE_DIR")


def test_predict_starts_without_scikit_learn(run, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "size,kind\n" + "".join(f"{n % 7},a\n{50 + n % 9},b\n" for n in range(40))
    )
    run("fit rows.csv --label kind -o m")
    predicting = "import sys\nfrom twisard.cli import main\nassert main('predict m rows.csv'.split()) == 0\n"
    assert python(predicting + "print('sklearn' in sys.modules)", tmp_path) == "False"


@pytest.mark.parametrize(("features", "lanes"), [("", "16"), ("+avx2,+fma", "16"), ("+avx512f", "32")])
def test_kernels_for_a_chosen_processor_are_laid_out_alike_on_any_host(features, lanes, tmp_path):
    program = "from twisard.native.simd import FLOAT_LANES\nprint(FLOAT_LANES)"
    assert python(program, tmp_path, NUMBA_CPU_FEATURES=features) == lanes
