"""The sentences and photos of the benchmarks, and their vectors from the default embedders, computed once."""

import argparse
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from twisard.embedding import Identity, caching_vectors, open_embedder
from twisard.embedding.columns import ColumnEmbedder
from twisard.embedding.preparation import INT8, VERSION
from twisard.native.threads import count_threads
from twisard.table.rows import ArrayRows
from twisard.table.schema import Bound, Schema

INTENTS = ("banking", "oos", "stackoverflow")
PHOTOS = "grocery"
CACHE = Path(f"results/vectors/preparation-{VERSION}-{INT8}")


class Part(NamedTuple):
    """The vectors and labels of a data set's train, dev or test part, in its file's order."""

    x: np.ndarray
    y: np.ndarray


def embedded(vectors: np.ndarray) -> Bound:
    """Vectors from the cache, which a model then takes just as it would the items that they came from."""
    embedder = ColumnEmbedder("text", Identity("cached", "", vectors.shape[1]))
    return Bound(Schema(None, 1, ("x0",), ("text",), vectorizers={"x0": embedder}), ArrayRows(vectors))


def make_parser(description: str, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--cache", type=Path, default=CACHE, help="where to keep vectors between runs")
    parser.add_argument("--seeds", type=int, default=seeds, help=f"how many, from 0 (default: {seeds})")
    return parser


def read_items(data: Path, name: str, part: str) -> tuple[list, np.ndarray]:
    """Sentences, or the bytes of photos, and their labels."""
    if name != PHOTOS:
        table = pd.read_csv(data / "intents" / f"{name}_{part}.csv.gz", keep_default_na=False, dtype=str)
        return table["text"].tolist(), table["label"].to_numpy(str)
    with zipfile.ZipFile(data / "grocery_photos.zip") as archive:
        files = [file for file in archive.namelist() if file.startswith(f"{part}/") and file.endswith(".jpg")]
        return [archive.read(file) for file in files], np.array([PurePosixPath(f).parent.name for f in files])


def load_part(data: Path, cache: Path, name: str, part: str, n_jobs: int = -1) -> Part:
    path = cache / f"{name}_{part}.npz"
    if not path.is_file():
        items, labels = read_items(data, name, part)
        with caching_vectors():
            embedder = open_embedder("image" if name == PHOTOS else "text")
            vectors = embedder.embed(items, name, count_threads(n_jobs))
        cache.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft.npz")
        np.savez(draft, x=vectors, y=labels)
        draft.replace(path)
    with np.load(path) as arrays:
        return Part(arrays["x"], arrays["y"])
