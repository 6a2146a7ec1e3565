"""What the header holds, and what it builds into."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from benchmarks.compiled import run as execute
from tests.export.building import CORTEX_M4, SANITIZED, STRICT, mixed, need
from tests.test_docs import FENCE, ROOT
from twisard import NoveltyDetector, OpenSetClassifier, load

CALLER = """#include "model.h"
twisard_answer ask(const double *numbers, const char *const *texts) {
    return twisard_recognize(numbers, texts);
}
int follow(twisard_events *events, const twisard_answer *answer) {
    return twisard_events_update(events, answer);
}
const char *name(int number) { return twisard_classes[number]; }
"""
HOSTILE = [
    '"};int x;/*',
    "*/ #error",
    "a\\",
    "??/",
    "a\nb",
    "%s%n",
    "twisard_x",
    "\u00e91\U0001f600",
    "z" * 5000,
]


def output_of(program, folder, build=SANITIZED):
    need("gcc")
    (folder / "main.c").write_text(program)
    execute([*build.split(), folder / "main.c", "-o", folder / "main", "-lm"])
    return execute([folder / "main"]).decode()


@pytest.mark.parametrize(
    ("compiler", "tools"), [(CORTEX_M4, "arm-none-eabi-"), ("gcc -fno-pie", "")], ids=["Cortex-M4", "host"]
)
@pytest.mark.parametrize(
    ("kind", "n_numbers", "n_categories"),
    [
        (OpenSetClassifier, 5, 0),
        (OpenSetClassifier, 5, 2),
        (NoveltyDetector, 60, 0),
        (NoveltyDetector, 60, 2),
    ],
)
def test_it_is_within_its_size_and_has_no_variables_and_no_heap(
    compiler, tools, kind, n_numbers, n_categories, tmp_path
):
    need(f"{tools}gcc")
    model = kind(max_size="40KiB").fit(*mixed(3000, 8, n_numbers, n_categories))
    promised, built = model.export(tmp_path / "model.h"), tmp_path / "caller.o"
    (tmp_path / "caller.c").write_text(CALLER)
    execute([*f"{compiler} -std=c99 -Os {STRICT} -fstack-usage -c -o".split(), built, tmp_path / "caller.c"])
    constant, variable, zeroed = map(int, execute([f"{tools}size", built]).splitlines()[1].split()[:3])
    assert 0.8 * promised < constant <= promised <= 40 * 1024 and variable == zeroed == 0
    needed = set(execute([f"{tools}nm", "-uj", built]).decode().split())
    assert all(
        re.fullmatch(r"__aeabi_\w+|mem\w+|str(len|chr)|floor|log1p|sqrtf?|fmaf", name) for name in needed
    ), needed
    frames = [line.split("\t")[1:] for line in built.with_suffix(".su").read_text().splitlines()]
    assert {kind for _, kind in frames} == {"static"} and sum(int(size) for size, _ in frames) < 6000


def test_it_links_into_a_cortex_m4_program(tmp_path):
    need("arm-none-eabi-gcc")
    OpenSetClassifier(max_size="32KiB").fit(*mixed()).export(tmp_path / "model.h")
    (tmp_path / "main.c").write_text(
        CALLER + "double row[5];\nconst char *texts[2];\nint main(void) { return ask(row, texts).known; }\n"
    )
    execute(
        [
            *f"{CORTEX_M4} -Os {STRICT} -nostartfiles -e main -o".split(),
            tmp_path / "main",
            tmp_path / "main.c",
            "-lm",
        ]
    )
    assert b"malloc" not in execute(["arm-none-eabi-nm", tmp_path / "main"])


def test_labels_and_column_names_stay_data(tmp_path):
    y = np.arange(90) % len(HOSTILE)
    X = pd.DataFrame(np.random.default_rng(0).normal(y[:, None], 0.1, (90, len(HOSTILE))), columns=HOSTILE)
    OpenSetClassifier().fit(X, np.array(HOSTILE)[y]).export(tmp_path / "model.h", name="other")
    program = """#include <stdio.h>
#include "model.h"
int main(void) {
    int at;
    for (at = 0; at < OTHER_N_CLASSES; at++)
        printf("%s%c%s%c", other_classes[at], 0, other_number_columns[at], 0);
    return 0;
}
"""
    *texts, _ = output_of(program, tmp_path).split("\0")
    assert texts[::2] == sorted(HOSTILE) and texts[1::2] == HOSTILE


def test_two_models_share_a_program_and_take_any_bytes(run, tmp_path):
    X, y = mixed(n_numbers=1, n_categories=1, gaps=0)
    X.assign(kind=np.array(["ash", "elm", "fir", "oak"])[y]).to_csv("trees.csv", index=False)
    run("fit trees.csv --label kind -o trees")
    run("fit trees.csv --ignore kind -o normal")
    assert "at most" in run("export trees -o trees.h --name tree --false-reject-rate 0.01").err
    run("export normal -o normal.h")
    number, category, label = X["n0"][y == 0].median(), "tcp", "ash"
    program = f"""#include <stdio.h>
#include "trees.h"
#include "normal.h"
#include "normal.h"
int main(void) {{
    const double number = {number}, infinity = HUGE_VAL;
    const char *text = "{category}", *broken = "\\xff\\xc3(\\xf0\\x9f";
    const tree_answer answer = tree_recognize(&number, &text);
    printf("%s %d ", tree_classes[answer.nearest], answer.known);
    printf("%.17g %g ", answer.p_value, TREE_FALSE_REJECT_RATE);
    printf("%d %d", twisard_recognize(&number, &text).known, twisard_recognize(&infinity, &broken).known);
    return 0;
}}
"""
    p_value = load("trees").decide({"n0": number, "c0": category}).p_value[0]
    assert output_of(program, tmp_path) == f"{label} 1 {p_value:.17g} 0.01 1 0"


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caller")
    OpenSetClassifier(max_size="20KiB").fit(*mixed(n_categories=0)).export(folder / "model.h")
    (folder / "caller.c").write_text(CALLER)
    return folder / "caller.c"


FAST = "fast math would change"
REGROUPING = "-fassociative-math -fno-signed-zeros -fno-trapping-math"
OLD_GCC = "gcc -U__ASSOCIATIVE_MATH__ -U__RECIPROCAL_MATH__"  # These macros came with version 12.


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        ("gcc -Ofast", FAST),
        ("gcc -ffinite-math-only", FAST),
        ("g++ -x c++ -funsafe-math-optimizations", FAST),
        (f"{OLD_GCC} -O1 {REGROUPING}", FAST),
        (f"{OLD_GCC} -O1 -freciprocal-math", FAST),
        ("clang -ffast-math", FAST),
        (f"clang -O1 {REGROUPING}", FAST),
        ("clang -O1 -x c++ -freciprocal-math", FAST),
        ("clang -O1 -fno-honor-nans", FAST),
        ("clang -O1 -x c++ -fno-honor-infinities", FAST),
        ("gcc -fsingle-precision-constant", "add -fno-single-precision-constant"),
        (f"{CORTEX_M4} -x c++ -fsingle-precision-constant", "add -fno-single-precision-constant"),
        ("g++ -x c++ -std=c++98 -fsingle-precision-constant", "needs_fno_single_precision_constant"),
        ("clang --target=avr -mmcu=atmega328p -ffreestanding", "an 8-bit Arduino's has 32 bits"),
        ("clang --target=msp430 -ffreestanding", "needs a 32-bit int"),
    ],
)
def test_a_build_that_would_give_other_answers_stops_with_the_reason(caller, build, reason):
    need(build.split()[0])
    with pytest.raises(RuntimeError) as stopped:
        execute([*build.split(), "-c", caller, "-o", caller.with_suffix(".o")])
    assert reason in re.search("error: .*", str(stopped.value))[0]


def test_the_command_refuses_what_it_cannot_do(run, tmp_path):
    X, y = mixed()
    X.assign(kind=y).to_csv("rows.csv", index=False)
    run("fit rows.csv --label kind -o model.h")
    run("fit rows.csv --label kind --method twisard -o paper")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run("export paper -o paper.h", fails="holds a TWiSARD, which cannot be exported")
    run("export model.h -o model.h", fails="model.h")
    for output in ("rows.csv", "paper", "model.h.state"):
        run(f"export model.h -o {output}", fails="such as model.h")
    for name in ("9lives", "a-b", "x;y", "\u00e9"):
        run("export model.h -o new.h --name", name, fails="--name takes")
    run("export model.h -o new.h --class-rate 7=0.1", fails="7")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_manuals_program_prints_what_the_manual_says(tmp_path):
    page = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    program = "".join(code for language, code in FENCE.findall(page) if language == "c")
    iris = load_iris()
    OpenSetClassifier(max_size="16KiB").fit(iris.data, iris.target_names[iris.target]).export(
        tmp_path / "model.h"
    )
    assert output_of(program, tmp_path, "gcc -O2") == "setosa\n"
