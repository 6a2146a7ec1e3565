"""Which columns are taken for text and photos, and the errors for what is neither."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from twisard import OpenSetClassifier, Schema
from twisard.table.media import Media

pytestmark = pytest.mark.filterwarnings("ignore:Left out")

UNNAMED = Media(None, None, None, lambda *_: {})
Y = np.arange(120) % 3


def sentences(topics, random, joint=" "):
    letters = np.array(
        [chr(0x4E00 + n) for n in range(90)] if not joint else [f"word{n}x" for n in range(90)]
    )
    return [joint.join(random.choice(letters[30 * topic : 30 * topic + 30], 6)) for topic in topics]


@pytest.mark.parametrize("seed", range(3))
def test_text_is_used_where_it_adds_to_the_other_columns(seed):
    random = np.random.default_rng(seed)
    channel, telling = random.choice(["mail", "chat"], 120), random.normal(9 * Y)
    text, remarks = sentences(Y, random), sentences(random.permutation(Y), random)

    def used(rows=120, **columns):
        schema = Schema.infer(pd.DataFrame(columns)[:rows], y=Y[:rows], media=UNNAMED)
        return [name for name, kind in schema.fields.items() if kind == "text"]

    assert used(remarks=remarks, text=text, channel=channel) == ["text"]
    assert used(text=sentences(Y, random, ""), channel=channel) == ["text"]
    assert used(text=text, hint=np.where(random.random(120) < 0.5, "none", Y.astype(str))) == ["text"]
    assert used(6, text=text, channel=np.resize(["mail", "chat"], 120)) == ["text"]
    assert used(remarks=remarks, size=telling) == used(text=text, size=telling) == []
    assert used(answer=np.array(text)[Y], channel=channel) == []  # Three sentences are three categories.


@pytest.mark.parametrize(
    "y",
    [
        [["a"], ["a", "b"], ["b"]],
        pd.Series([{"a"}, {"a", "b"}, set()]),
        pl.Series([["a"], ["a", "b"], ["b"]]),
        np.eye(3, dtype=int),
        ["a", "['a', 'b']", "b"],
        pd.Series(['["a"]', '["a","b"]', '["b"]']),
    ],
    ids=["lists", "sets", "polars", "matrix", "as pandas writes", "as JSON"],
)
def test_several_labels_for_a_row_are_refused(y):
    with pytest.raises(ValueError, match="each row takes one label"):
        OpenSetClassifier().fit([[0.5], [1.5], [2.5]], y)


def test_paths_are_photos_or_an_error_but_never_sentences(tmp_path):
    notes, photos = ([tmp_path / f"{kind} {n}" for n in range(12)] for kind in ("note", "photo"))
    for note, photo in zip(notes, photos, strict=True):
        note.write_text("where is my parcel")
        Image.new("RGB", (2, 2)).save(photo, "PNG")
    absent = [f"mail/{n}.pdf" for n in range(12)]
    for paths in (notes, list(map(str, notes)), absent, pd.DataFrame({"file": absent})):
        with pytest.raises(ValueError, match=r"paths of files that are not photos.*give the text"):
            Schema.infer(paths, media=UNNAMED)
    for paths in (photos, pd.DataFrame({"file": list(map(str, photos))})):
        assert Schema.infer(paths, media=UNNAMED).kinds == ("image",)
    assert Schema.infer(absent, media=UNNAMED._replace(text=0)).kinds == ("text",)
    assert Schema.infer([f"I can't open invoice{n}.pdf" for n in range(12)], media=UNNAMED).kinds == ("text",)
