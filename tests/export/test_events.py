"""The header's events are Python's."""

import numpy as np
import pytest

from benchmarks.compiled import run as execute
from tests.export.building import SANITIZED, need
from tests.logs import COLUMNS, classifier, detector, restless
from twisard import events

PROGRAM = """#include <stdio.h>
#include "model.h"
int main(int argc, char **argv) {
    static pump_events events;
    double row[PUMP_N_NUMBERS];
    FILE *file = fopen(argv[argc - 1], "rb");
    while (fread(row, sizeof row, 1, file)) {
        const pump_answer answer = pump_recognize(row, NULL);
        const int changes = pump_events_update(&events, &answer);
        if (changes & PUMP_ENDED)
            printf("%d %u %u\\n", events.ended.label, events.ended.start, events.current.start);
        if (changes & PUMP_RAISED)
            printf("%u ", events.n_rows - 1);
    }
    if (events.is_ongoing)
        printf("%d %u %u\\n", events.current.label, events.current.start, events.n_rows);
    return fclose(file);
}
"""


@pytest.mark.parametrize(("make", "rarity"), [(classifier, 1e9), (detector, 10_000)])
def test_the_header_raises_the_same_events(make, rarity, tmp_path):
    need("gcc")
    model, log = make(), restless(6000)[COLUMNS]
    model.export(tmp_path / "model.h", name="pump", rows_per_false_event=rarity)
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "rows").write_bytes(np.ascontiguousarray(log).tobytes())
    execute([*SANITIZED.replace("-O1", "-O0").split(), tmp_path / "main.c", "-o", tmp_path / "main", "-lm"])
    lines = execute([tmp_path / "main", tmp_path / "rows"]).decode().splitlines()
    labels = [*model.classes_.tolist(), "unknown"]
    expected = [
        f"{event.raised} {labels.index(event.label)} {event.start} {event.end}"
        for event in events(model, log, rarity)
    ]
    assert lines == expected and len(lines) > 10


def test_the_command_takes_the_rarity(run, tmp_path):
    detector().save(tmp_path / "m")
    run("export m -o command.h --rows-per-false-event 1e9")
    detector().export(tmp_path / "rare.h", rows_per_false_event=1e9)
    detector().export(tmp_path / "usual.h")
    command, rare, usual = ((tmp_path / f"{name}.h").read_text() for name in ("command", "rare", "usual"))
    assert command == rare != usual
    run("export m -o command.h --rows-per-false-event 0", fails="--rows-per-false-event must be")
