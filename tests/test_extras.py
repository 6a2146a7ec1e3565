"""The base install does without the libraries of the extras, and names the extra that a job needs."""

import subprocess
import sys

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["PIL", "matplotlib", "jinja2"]))  # Importing one of these now fails.
from twisard import OpenSetClassifier
from twisard.cli import main

def embed(items):
    return [[len(item), item.count("a"), 1] for item in items]

texts = [" ".join(["a" * n, "word"]) for n in range(1, 13)]
OpenSetClassifier(embedder=embed).fit(texts, [0, 1] * 6).refit(embedder=embed).examples()
assert main(["evaluate", "absent.csv", "--report", "report.html"]) == 1
try:
    OpenSetClassifier(images=0, embedder=embed).fit([b"one", b"two"], [0, 1])
except ValueError as error:
    print(error, file=sys.stderr)
"""


def test_text_needs_no_pillow_and_reports_and_photos_name_their_extras(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.splitlines()[-2:] == [
        "twisard: a plot or a report needs matplotlib: pip install 'twisard[report]'",
        "working with photos needs PIL: pip install 'twisard[images]'",
    ]
