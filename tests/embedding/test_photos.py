import base64
import io
import json
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image
from sklearn.preprocessing import normalize

from twisard import OpenSetClassifier
from twisard.embedding import DamagedPhotoWarning, caching_vectors, open_embedder
from twisard.embedding.photos import pixel_count, thumbnail, upright
from twisard.report.contact_sheet import contact_sheet
from twisard.table.cells import CellError
from twisard.table.media import display_text

PHOTO = Image.fromarray(load_sample_image("china.jpg")).reduce(2)
GREY = PHOTO.convert("L")


def saved(image, kind="PNG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def png_header(width, height, depth=8, colour_type=0, pixels=b""):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBB3x", width, height, depth, colour_type))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + pixels)


def deep_colour(levels):
    """A PNG of 16 bits a channel, which Pillow can't write."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    return png_header(levels.shape[1], len(levels), 16, 2, zlib.compress(rows))


def deep_tiff(levels, order, is_packed):
    content = levels.astype(f"{order}u2").tobytes()
    content, (height, width, _) = zlib.compress(content) if is_packed else content, levels.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if is_packed else 1, 262: 2, 273: 110, 277: 3}
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    entries.append(struct.pack(f"{order}HHII", 279, 4, 1, len(content)))
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(entries))
    return start + b"".join(entries) + bytes(4) + content


def white_is_zero(levels):
    content = saved(Image.fromarray(levels), "TIFF")
    return content.replace(struct.pack("<HHIH", 262, 3, 1, 1), struct.pack("<HHIH", 262, 3, 1, 0))


def with_strays(levels):
    levels[0, :2] = 0, 65535
    return levels


def data_url(content):
    return "data:image/png;base64," + base64.b64encode(content).decode()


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


LEVELS, COLOURS = np.asarray(GREY).astype(np.uint16), np.asarray(PHOTO)
FORMS = {
    "mode I": (GREY.convert("I"), GREY, 0),
    "10 bits": (saved(Image.fromarray(LEVELS * 4)), GREY, 1),
    "12 bits": (saved(Image.fromarray(LEVELS * 16), "TIFF"), GREY, 1),
    "narrow band": (saved(Image.fromarray(29_500 + LEVELS * 2)), GREY, 3),
    "dead and hot pixels": (saved(Image.fromarray(with_strays(29_500 + LEVELS * 2))), GREY, 3),
    "signed": (Image.fromarray(LEVELS.astype(np.int32) * 8 - 1000), GREY, 3),
    "degrees": (np.where(LEVELS > 0, 20 + LEVELS / 17, np.nan), GREY, 3),
    "white is zero": (white_is_zero(65535 - LEVELS * 257), GREY, 0),
    "white is zero, 8 bits": (white_is_zero(255 - np.asarray(GREY)), GREY, 0),
    "12-bit colour": (deep_colour(COLOURS.astype(np.uint16) * 16), PHOTO, 1),
    "16-bit colour": (deep_colour(COLOURS.astype(np.uint16) * 257), PHOTO, 0),
    "12-bit colour TIFF": (deep_tiff(COLOURS.astype(np.uint16) * 16, "<", False), PHOTO, 1),
    "packed colour TIFF": (deep_tiff(COLOURS.astype(np.uint16) * 16, ">", True), PHOTO, 1),
    "array": (COLOURS, PHOTO, 0),
    "array of floats": (COLOURS / 255, PHOTO, 0),
    "array of int64": (COLOURS.astype(np.int64), PHOTO, 0),
    "channels first": (COLOURS.transpose(2, 0, 1), PHOTO, 0),
    "one channel": (np.asarray(GREY)[:, :, None], GREY, 0),
    "data URL": (data_url(turned()), PHOTO, 0),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_depth_and_form_gives_the_same_picture(form):
    item, expected, error = FORMS[form]
    assert np.abs(np.asarray(upright(item), int) - np.asarray(expected.convert("RGB"))).mean() <= error
    assert thumbnail(item, 64).size == (64, 43) and display_text(item) is None


def test_a_blank_frame_is_not_stretched_into_noise():
    frame = np.random.default_rng(0).integers(30_000, 30_003, (32, 32), np.uint16)
    assert np.ptp(np.asarray(upright(frame))) < 10


def test_a_model_of_format_2_keeps_its_levels():
    new, photo = open_embedder("image", mean_colours), Image.new("I", (2, 2), 200)
    old = open_embedder("image", mean_colours, new.identity._replace(preparation=""))
    assert [each.embed([photo], "photo", 1)[0, 0] for each in (new, old)] == [200, 1]
    fields = f"name={new.identity.name!r}, revision={new.identity.revision!r}, width=3"
    assert repr(old.identity) == f"Identity({fields})"  # A review queue has a hash of this.


def test_a_large_photo_is_shrunk_in_strips_as_it_would_be_whole():
    large = PHOTO.resize((1501, 1000))
    assert upright(saved(large, "BMP"), 400).tobytes() == large.reduce(3).tobytes()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_a_photo_takes_little_more_memory_than_its_pixels(tmp_path):
    Image.new("RGBA", (4000, 4000)).save(tmp_path / "large.png", compress_level=1)
    script = """
import re, sys
from twisard.embedding.photos import upright
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
before = peak()
upright(sys.argv[1], 1024)
print(peak() - before)
"""
    added = 1024 * int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "large.png"]))
    assert added < 1.5 * 4 * 4000**2


@pytest.mark.filterwarnings("error")
def test_pixels_are_counted_from_the_header_alone():
    assert pixel_count(png_header(8900, 8900)) == 8900**2
    for format, options, cost in [("JPEG", {}, 1), ("JPEG", {"progressive": True}, 4), ("WEBP", {}, 4)]:
        Image.new("RGB", (30, 20)).save(saved := io.BytesIO(), format, **options)
        assert pixel_count(saved.getvalue()) == 600 * cost
    for content in (b"not a photo", png_header(60_000, 60_000), png_header(1, 70_000_000)):
        with pytest.raises(ValueError, match="the photo cannot be read"):
            pixel_count(content)


def frames(shades, random):
    return [random.normal(40 + 60 * shade, 9, (8, 8, 3)).astype(np.uint8) for shade in shades]


def test_arrays_and_data_urls_are_photos_alone_in_a_list_or_stacked():
    y = [0, 1, 2] * 10
    photos = frames(y, np.random.default_rng(0))
    model = OpenSetClassifier(embedder=mean_colours).fit(np.stack(photos), y)
    urls = [data_url(saved(Image.fromarray(photo))) for photo in photos]
    expected = model.score_samples(list(map(Image.fromarray, photos)))
    for X in (photos, urls, pd.DataFrame({"photo": photos})):
        assert np.array_equal(OpenSetClassifier(embedder=mean_colours).fit(X, y).score_samples(X), expected)
    for one in (photos[0], urls[0], Image.fromarray(photos[0])):
        assert model.score_samples(one).tolist() == [expected[0]]


@pytest.mark.parametrize("n_each", [1, 30])
def test_a_damaged_photo_is_unknown_whatever_its_other_columns_say(n_each):
    random, y = np.random.default_rng(0), np.arange(3 * n_each) % 3
    X = pd.DataFrame({"photo": frames(y, random), "weight": random.normal(9.0 * y)})
    model = OpenSetClassifier(images="photo", embedder=mean_colours, false_reject_rate=1e-6).fit(X, y)
    new = X[:3].assign(photo=[saved(PHOTO)[:5000], X.photo[1], "gone.jpg"])
    with pytest.warns(DamagedPhotoWarning) as caught:
        assert model.predict(new).tolist() == [-1, 1, -1]
    assert len(caught) == 2 and any("gone.jpg" in str(warning.message) for warning in caught)
    with pytest.raises(CellError, match="cannot be read"):
        model.partial_fit(new, y[:3])
    with pytest.raises(CellError, match=r"expected a photo, but notes\.txt"):
        model.predict(new.assign(photo="notes.txt"))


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


def test_the_vector_is_that_of_transformers(vision, first_version, alone):
    import transformers

    name, squeezed = vision.identity.name, {"do_center_crop": False, "size": {"height": 224, "width": 224}}
    processor = transformers.BitImageProcessorPil.from_pretrained(name)
    network = transformers.AutoModel.from_pretrained(name).requires_grad_(False)
    views = (
        processor(PHOTO, return_tensors="pt", **changes)
        for changes in ({}, squeezed, {"size": {"shortest_edge": 320}})
    )
    centre, whole, close = normalize([network(**view).pooler_output[0].numpy() for view in views])
    assert first_version("image", vision).embed([PHOTO], "photo", 1)[0] == pytest.approx(centre, abs=1e-3)
    assert alone[1][0] == pytest.approx(normalize([whole + close * 214 / 320])[0], abs=1e-3)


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
