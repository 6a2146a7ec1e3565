"""The header describes raw samples as Python does."""

import re

import numpy as np
import pandas as pd
import pytest
import soundfile

from benchmarks.compiled import run as execute
from tests.export.building import CORTEX_M4, SANITIZED, STRICT, assert_same, need
from tests.signals.making import KNOWN, TONES, hum, log, windows
from twisard import NoveltyDetector, OpenSetClassifier


def awkward(signals, seed=0):
    """The signals, and then some of other lengths, with gaps, silence, wild values or nothing at all."""
    random, first = np.random.default_rng(seed), signals[0]
    lengths = [first[:, :length] for length in (0, 1, 2, 5, 9, 63, 64, 65)] + [np.hstack(signals[:5])]
    gaps = [np.where(random.random(first.shape) < share, np.nan, first) for share in (0.02, 0.2, 0.3, 1)]
    ends = [np.pad(first, ((0, 0), (7, 11)), constant_values=value) for value in (0, np.nan, np.inf)]
    scaled = [first * factor for factor in (0, 1e-300, 1e-17, 1e9, 1e100, 1e300)] + [
        first + 1e9,
        0 * first + 0.1,
    ]
    spike, ragged = first.copy(), first.copy()
    spike[0, 3], ragged[0, :3], ragged[-1, -2:] = 1e6, np.nan, np.nan
    return [*signals, *lengths, *gaps, *ends, *scaled, spike, ragged]


@pytest.mark.parametrize(
    ("model", "n_channels", "build", "runner"),
    [
        (OpenSetClassifier(), 4, SANITIZED, ()),
        (NoveltyDetector(max_size="48KiB"), 1, f"clang++ -x c++ -O2 {STRICT}", ()),
        (OpenSetClassifier(max_size="48KiB"), 2, "aarch64-linux-gnu-gcc -O3 -static", ("qemu-aarch64",)),
    ],
)
def test_raw_samples_get_pythons_answers(model, n_channels, build, runner, tmp_path):
    model.fit(*windows(n_channels=n_channels))
    signals = awkward(list(windows(list(TONES), 5, n_channels=n_channels, seed=1)[0]))
    decision = assert_same(model, signals, tmp_path, build, runner)
    assert 10 <= decision.accepted.sum() <= len(signals) - 10


def test_a_sound_loses_its_silence_in_c_too(tmp_path):
    random, y = np.random.default_rng(0), np.tile(KNOWN, 10)
    for number, state in enumerate(y):
        soundfile.write(tmp_path / f"{number}.wav", hum(state, 900, random)[0] / 8, 8000)
    model = OpenSetClassifier().fit([tmp_path / f"{number}.wav" for number in range(len(y))], y)
    sounds = awkward([hum(state, 900, random) / 8 for state in TONES])
    decision = assert_same(model, sounds, tmp_path)
    padded = next(at for at, sound in enumerate(sounds) if sound.shape[1] == 918)
    assert decision.score[padded] == decision.score[0]


def test_a_window_of_a_log_gets_the_answer_of_its_rows(tmp_path):
    model = OpenSetClassifier(window=200, max_size="64KiB").fit(*log())
    X = log(list(TONES), 1000, seed=1)[0]
    cut = list(X[["x", "y"]].to_numpy().reshape(-1, 200, 2).transpose(0, 2, 1))
    decision = assert_same(model, [*cut, cut[0][:, :100], cut[0][:, :99]], tmp_path)
    np.testing.assert_array_equal(decision.p_value[:-2].repeat(200), model.decide(X).p_value)
    assert decision.p_value[-1] == 0


def test_signals_of_whole_numbers_stand_beside_other_columns(tmp_path):
    need("gcc")
    (first, y), second = windows(each=12), windows(each=12, n_samples=40, n_channels=2, seed=1)[0]
    first, second = ((100 * each).round() / 4 for each in (first, second))
    X = pd.DataFrame(
        {"a": list(first), "load": np.arange(36) % 7 / 2, "site": list("pq") * 18, "b": list(second)}
    )
    model = OpenSetClassifier(signals=["a", "b"]).fit(X[1:], y[1:])
    model.export(tmp_path / "model.h")
    a, b = (",".join(map(str, (4 * each[0].T).astype(int).ravel())) for each in (first, second))
    (tmp_path / "main.c").write_text(f"""#include <stdio.h>
#define TWISARD_SAMPLE int16_t
#define TWISARD_SAMPLE_SCALE 0.25
#include "model.h"
int main(void) {{
    const int16_t a[] = {{{a}}}, b[] = {{{b}}};
    const char *site = "p";
    double numbers[TWISARD_N_NUMBERS] = {{0}};
    int32_t work[TWISARD_WORK(128)];
    twisard_describe(0, a, 128, work, numbers);
    twisard_describe(1, b, 40, work, numbers);
    printf("%.17g", twisard_recognize(numbers, &site).score);
    return 0;
}}
""")
    execute([*SANITIZED.split(), tmp_path / "main.c", "-o", tmp_path / "main", "-lm"])
    assert float(execute([tmp_path / "main"])) == pytest.approx(model.score_samples(X[:1])[0], abs=1e-12)


@pytest.mark.parametrize(("compiler", "tools"), [(CORTEX_M4, "arm-none-eabi-"), ("gcc -fno-pie", "")])
def test_it_is_within_its_size_and_has_no_variables_and_no_heap(compiler, tools, tmp_path):
    need(f"{tools}gcc")
    promised = OpenSetClassifier(window=512, max_size="48KiB").fit(*log()).export(tmp_path / "model.h")
    (tmp_path / "caller.c").write_text(
        '#include "model.h"\n'
        "int ask(const double *samples, size_t count, int32_t *work, twisard_events *events) {\n"
        "    const twisard_answer answer = twisard_recognize_signal(samples, count, work);\n"
        "    return twisard_events_update(events, &answer);\n}\n"
    )
    built = tmp_path / "caller.o"
    execute([*f"{compiler} -std=c99 -Os {STRICT} -fstack-usage -c -o".split(), built, tmp_path / "caller.c"])
    constant, variable, zeroed = map(int, execute([f"{tools}size", built]).splitlines()[1].split()[:3])
    assert 0.8 * promised < constant <= promised <= 48 * 1024 and variable == zeroed == 0
    needed = set(execute([f"{tools}nm", "-uj", built]).decode().split())
    assert all(re.fullmatch(r"__aeabi_\w+|mem\w+|floor|log1p|sqrtf?|fmaf", name) for name in needed), needed
    frames = [line.split("\t")[1:] for line in built.with_suffix(".su").read_text().splitlines()]
    assert {kind for _, kind in frames} == {"static"} and sum(int(size) for size, _ in frames) < 16_000
