"""Use each dependency once, through an installed twisard. Writes to the working directory."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

from twisard import distributed, load
from twisard.cli import main
from twisard.io.tables import Table


def run(command: str, status: int = 0) -> None:
    assert main(command.split()) == status, command


random = np.random.default_rng(0)
dog = random.random(300) < 0.5
X = pd.DataFrame({"weight": random.normal(8 + 6 * dog).round(3), "yard": random.choice(["a", "b"], 300)})
y = np.where(dog, "dog", "cat")
attributes = "@attribute weight real\n@attribute yard {a,b}\n@attribute label {cat,dog}\n"
rows = X.assign(label=y).to_csv(index=False, header=False)
Path("pets.arff").write_text(f"@relation pets\n{attributes}@data\n{rows}")

run("fit --help")
run("fit --no-such-option", status=2)
run("fit pets.arff --label label -o pets.twisard")
model = load("pets.twisard")
expected = model.predict(X).tolist()
assert np.mean(y == expected) > 0.85

for name in ("answers.xlsx", "answers.parquet", "answers.csv.gz"):
    run(f"predict pets.twisard pets.arff -o {name}")
    assert Table(name).read().cells["prediction"].to_pylist() == expected, name
run("evaluate answers.csv.gz --label label --ignore prediction nearest p_value --report report.html")
run("export pets.twisard -o pets.h")
assert "twisard_recognize" in Path("pets.h").read_text()
assert list(distributed.predict(model, dd.from_pandas(X, npartitions=3)).compute()) == expected
