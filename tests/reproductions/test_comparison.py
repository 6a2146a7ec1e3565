import numpy as np
import pandas as pd
import pytest

from reproductions.comparison import wilcoxon_tests


def test_wilcoxon_tests_pair_splits_and_name_the_winner():
    ours = np.random.default_rng(0).random(12)
    gap = np.arange(1, 13) / 100
    methods = {"tWiSARD, optimal": ours, "SVM": ours - gap, "5-NN": (ours + gap)[:9], "WiSARD": ours}
    rows = [("task", *row, name) for name, values in methods.items() for row in enumerate(values)]
    scores = pd.DataFrame(rows, columns=["task", "split", "F1", "method"]).sample(frac=1, random_state=0)
    table = wilcoxon_tests(scores, "F1").loc["task"].loc["tWiSARD, optimal"]
    assert table["verdict"].to_dict() == {"5-NN": "worse", "SVM": "better", "WiSARD": "no difference"}
    # When one side wins all n pairs, the two-sided p-value is 2 / 2^n.
    assert table["p-value"].tolist() == pytest.approx([2 / 2**9, 2 / 2**12, 1])
