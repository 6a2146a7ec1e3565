"""From sentences to answers, timed beside sentence-transformers, which only embeds them.

    python -m benchmarks.sentences --data DIR [--threads 1 2]

Both sides run all-MiniLM-L6-v2 on the same distinct sentences of BANKING77's dev part, with the same number
of threads. sentence-transformers has its default backend and batch size. No vector is kept between calls.
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.printing import print_table
from benchmarks.quality_tables import verdict
from benchmarks.timing import machine, side_by_side
from benchmarks.vectors import read_items
from twisard import OpenSetClassifier

RIVAL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
"""The default embedder is this model's export to ONNX."""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--training", type=int, default=2_000, help="about how many sentences to learn")
    parser.add_argument("--sentences", type=int, default=1_000, help="the most sentences to time")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)

    import torch
    from sentence_transformers import SentenceTransformer

    texts, labels = read_items(options.data, "banking", "train")
    step = max(1, len(texts) // options.training)
    model = OpenSetClassifier().fit(texts[::step], labels[::step])
    rival = SentenceTransformer(RIVAL_MODEL, device="cpu")
    sentences = list(dict.fromkeys(read_items(options.data, "banking", "dev")[0]))[: options.sentences]
    rows, ratios = [], []
    for threads in options.threads:
        torch.set_num_threads(threads)
        jobs = [partial(job, sentences) for job in (model.set_params(n_jobs=threads).predict, rival.encode)]
        for job in jobs:
            job()
        ours, theirs = (len(sentences) / seconds for seconds in side_by_side(*jobs, rounds=options.rounds))
        ratios.append(ours / theirs)
        rows.append([threads, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ratios[-1]:.2f}"])
    print(f"Sentences a second, of {len(sentences):,}. {machine()}")
    print_table(["threads", "twisard, to answers", "sentence-transformers, to vectors", "ratio"], rows)
    print("\n" + verdict(f"The least ratio: {min(ratios):.2f}. Target, 1", min(ratios) >= 1))


if __name__ == "__main__":
    main()
