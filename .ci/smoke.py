"""Use each dependency once, through an installed twisard. Writes to the working directory.

With --extras, `report` and `dask` are installed. Without it, only the base is.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from twisard import OpenSetClassifier, load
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
evaluate = "evaluate answers.csv.gz --label label --ignore prediction nearest p_value"
run(evaluate)
run("export pets.twisard -o pets.h")
assert "twisard_recognize" in Path("pets.h").read_text()

words = np.column_stack([dog, random.integers(2, 2000, (300, 3))])
counts = sparse.csr_array((np.ones(words.size), (np.arange(words.size) // 4, words.ravel())), (300, 2000))
router = OpenSetClassifier().fit(counts, y)
assert router.score(counts, y) > 0.8 and len(router.explain(counts[:2])) == 2
router.describe_groups(counts, np.where(dog, 0, -1))

if "--extras" in sys.argv:
    import dask.dataframe as dd

    from twisard import distributed

    run(f"{evaluate} --report report.html")
    assert list(distributed.predict(model, dd.from_pandas(X, npartitions=3)).compute()) == expected
else:
    run(f"{evaluate} --report report.html", status=1)
