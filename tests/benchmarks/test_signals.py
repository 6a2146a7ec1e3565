"""The signals benchmark on real data, without its rival and its timings."""

import numpy as np

from benchmarks.signal_tasks import TASKS, load_task
from benchmarks.signals import bearings_in_c, quality
from tests.export.building import need


def test_known_signals_are_named_and_new_ones_caught(data_dir):
    area, rejected, caught = np.mean([quality(*load_task(task, data_dir), seed=0) for task in TASKS], axis=0)
    assert area >= 0.89 and rejected <= 0.07 and caught >= 0.5


def test_a_small_model_in_c_tells_bearing_faults_from_raw_samples(data_dir):
    need("cc")
    found = bearings_in_c(data_dir, seed=0, seconds=0)
    assert (
        found.n_bytes <= 64 * 1024 and found.named >= 0.98 and found.caught >= 0.95 and found.rejected < 0.1
    )
