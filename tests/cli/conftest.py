import numpy as np
import pandas as pd
import pytest

CENTRES = {
    "cat": (2, 1000, "red"),
    "dog": (8, 3000, "cr\u00e8me"),
    "emu": (20, 9000, "grey"),
    "fox": (-9, 6000, "NA"),
}


@pytest.fixture(scope="session")
def animals():
    """Makes a table of well separated classes: two measurements, a category and the label."""

    def animals(kinds="cat dog", n_each=40, seed=0):
        random = np.random.default_rng(seed)
        rows = [
            (round(random.normal(length, 0.5), 2), int(random.normal(weight, 80)), colour, kind)
            for kind in kinds.split()
            for length, weight, colour in [CENTRES[kind]] * n_each
        ]
        return pd.DataFrame(rows, columns=["length", "weight", "colour", "kind"])

    return animals


@pytest.fixture
def model(run, animals):
    """train.csv of cats and dogs, its model in the file m, and new.csv with emus as well."""
    animals().to_csv("train.csv", index=False)
    animals("cat dog emu", seed=1).to_csv("new.csv", index=False)
    run("fit train.csv --label kind -o m")
    return "m"
