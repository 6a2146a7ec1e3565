import io
import json
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image

from twisard.embedding import caching_vectors, open_embedder
from twisard.embedding.photos import thumbnail, upright
from twisard.report.contact_sheet import contact_sheet
from twisard.table.cells import CellError

PHOTO = Image.fromarray(load_sample_image("china.jpg")).reduce(2)
GREY = PHOTO.convert("L")


def saved(image, kind="PNG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def png_header(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIB4x", width, height, 8)) + chunk(b"IDAT")


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(PHOTO.rotate(90, expand=True), exif=exif)


def mean_colours(pictures):
    return [np.asarray(picture).mean(axis=(0, 1)) for picture in pictures]


@pytest.mark.parametrize(
    ("item", "expected", "error"),
    [
        (saved(GREY), GREY, 0),
        (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY, 0),
        (saved(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY, 0),
        (saved(PHOTO.convert("CMYK"), "JPEG", quality=95), PHOTO, 3),
        (saved(PHOTO.quantize()), PHOTO, 5),
        (saved(PHOTO, save_all=True, append_images=[PHOTO.rotate(180)]), PHOTO, 0),
        (turned(), PHOTO, 0),
        (Image.open(io.BytesIO(turned())), PHOTO, 0),
        (saved(Image.new("RGBA", (2, 2), (255, 0, 0, 128))), Image.new("RGB", (2, 2), (255, 127, 127)), 0),
        (saved(Image.new("LA", (2, 2))), Image.new("RGB", (2, 2), "white"), 0),
        (saved(Image.new("P", (2, 2)), "GIF", transparency=0), Image.new("RGB", (2, 2), "white"), 0),
    ],
    ids="grey 16-bit float cmyk palette animated exif exif-pil half-clear clear clear-gif".split(),  # noqa: SIM905
)
def test_a_photo_is_read_as_a_viewer_shows_it(item, expected, error):
    picture = upright(item)
    assert picture.mode == "RGB"
    assert np.abs(np.asarray(picture, int) - np.asarray(expected.convert("RGB"))).mean() <= error


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not one of JPEG"),
        (saved(PHOTO, "JPEG")[:5000], "truncated"),
        (saved(PHOTO)[:5000], "truncated"),
        (png_header(10_000, 10_000), "10,000 by 10,000 pixels.*80,000,000"),
        (png_header(60_000, 60_000), "80,000,000"),
        (saved(Image.new("F", (2, 2), 7.5), "TIFF"), "grey levels"),
        (None, "No such file"),
    ],
    ids=["empty", "postscript", "cut-jpeg", "cut-png", "huge", "vast", "floats", "absent"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(CellError, match=rf"'photo', row 1 .*bad\.jpg cannot be read: .*{message}"):
        open_embedder("image", mean_colours).embed([PHOTO, tmp_path / "bad.jpg"], "photo", 1)


def test_a_pipe_and_a_number_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for item, message in ((tmp_path / "pipe.jpg", "not a file"), (3, "got int")):
        with pytest.raises(CellError, match=message):
            open_embedder("image", mean_colours).embed([item], "photo", 1)


def test_a_file_that_changes_is_read_again(tmp_path):
    embedder, path = open_embedder("image", mean_colours), tmp_path / "camera.bmp"
    with caching_vectors():
        for side, colour in ((4, (1, 2, 3)), (8, (4, 5, 6))):
            Image.new("RGB", (side, side), colour).save(path)
            assert embedder.embed([path], "photo", 1).tolist() == [list(colour)]


@pytest.fixture(scope="module")
def alone(vision):
    pictures = [PHOTO, Image.new("RGB", (1, 1), "red"), GREY.resize((200_000, 1))]
    return pictures, np.concatenate([vision.embed([picture], "photo", 1) for picture in pictures])


@settings(max_examples=3)
@given(rows=st.permutations(range(3)), threads=st.integers(2, 3))
def test_a_vector_has_the_same_bits_in_any_batch_on_any_threads(vision, alone, rows, threads):
    pictures, vectors = alone
    assert (
        vision.embed([pictures[row] for row in rows], "photo", threads).tobytes() == vectors[rows].tobytes()
    )
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)


def test_a_path_and_bytes_give_the_images_vector(vision, alone, tmp_path):
    PHOTO.save(tmp_path / "photo.png")
    vectors = vision.embed([str(tmp_path / "photo.png"), turned(), None], "photo", 1)
    assert (vectors[:2] == alone[1][0]).all() and np.isnan(vectors[2]).all()


def test_the_vector_is_that_of_transformers(vision, alone):
    import transformers

    name = vision.identity.name
    inputs = transformers.BitImageProcessorPil.from_pretrained(name)(PHOTO, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output[0].detach().numpy()
    assert alone[1][0] == pytest.approx(expected / np.linalg.norm(expected), abs=1e-3)


@pytest.fixture
def small_resnet(pytorch, tmp_path):
    import transformers

    transformers.set_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.875).save_pretrained(
        tmp_path
    )
    return tmp_path


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_folders_code_is_not_run_and_nothing_is_printed(small_resnet, capfd):
    (small_resnet / "own.py").write_text("raise SystemExit('the code ran')")
    edit_config(small_resnet, auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    capfd.readouterr()
    assert open_embedder("image", small_resnet).embed([PHOTO], "photo", 1).shape == (1, 8)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"model_type": "own"}, "its type is 'own'"), ({"depths": [2]}, "lacks the weights")],
)
def test_a_network_that_is_not_all_there_is_refused(small_resnet, changes, message):
    edit_config(small_resnet, **changes)
    with pytest.raises(ValueError, match=message):
        open_embedder("image", small_resnet)


def test_a_thumbnail_is_upright_and_leaves_its_photo_alone():
    assert thumbnail(turned(), 64).size == thumbnail(PHOTO, 64).size == (64, 43) and PHOTO.width == 320


def test_a_sheet_shows_every_photo_below_its_title():
    red, blue = (Image.new("RGB", (200, 200), colour) for colour in ("red", "blue"))
    contact_sheet([("group 0", [red] * 9), ("группа 1", [blue, None]), ("empty", [])], stream := io.BytesIO())
    pixels = np.asarray(Image.open(stream))
    reds, blues = (np.nonzero((pixels == colour).all(axis=2))[0] for colour in ((255, 0, 0), (0, 0, 255)))
    assert (len(reds), len(blues)) == (9 * 128**2, 128**2)
    assert pixels[: reds.min()].min() < 50 and pixels[reds.max() + 1 : blues.min()].min() < 50
