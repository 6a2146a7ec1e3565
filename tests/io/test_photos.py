import pytest

from twisard.io.folders import list_files, list_parts, medium_of
from twisard.io.tables import Table


def holds_photos(path):
    return medium_of(path) == "image"


def list_photos(path):
    return list_files(path, "image")


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def test_photos_get_their_first_subfolder_as_class_and_strays_are_listed(tmp_path):
    photos = ["cafe\u0301/1.HEIC", "loose.png", "pear/a.JPG", "pear/ripe/b.webp"]
    strays = [".cache", "__MACOSX", "labels.csv", "pear/._a.JPG", "pear/Thumbs.db"]
    found = list_photos(make(tmp_path, *photos[::-1], ".cache/c.jpg", "__MACOSX/d.jpg", *strays[2:]))
    assert found.paths == [tmp_path / name for name in photos]
    assert found.classes == ["caf\u00e9", None, "pear", "pear"]
    assert found.strays == [tmp_path / name for name in strays]


def test_links_are_followed_but_not_in_loops(tmp_path):
    root = make(tmp_path, "shelf/pear/a.jpg", "elsewhere/b.jpg") / "shelf"
    for link, target in (("shelf/plum", "elsewhere"), ("elsewhere/back", "shelf"), ("shelf/up", ".")):
        (tmp_path / link).symlink_to(tmp_path / target)
    (root / "self").symlink_to(root / "self")
    found = list_photos(root)
    assert found.classes == ["pear", "plum"]
    assert found.strays == [root / "plum/back", root / "self", root / "up"]


def test_a_folder_without_photos_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no photos"):
        list_photos(make(tmp_path, "notes.txt"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/1.jpg", "b/1.jpg", "labels.csv"], True),
        (["day=1/part-0.csv.gz", "plot.png"], False),
        ([".hidden/1.jpg"], False),
    ],
)
def test_photos_are_told_from_the_parts_of_a_table(tmp_path, names, expected):
    assert holds_photos(make(tmp_path, *names)) is expected
    assert holds_photos(tmp_path / names[0]) is names[0].endswith(".jpg")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".arff", ".ARFF", ".arff.gz", ".parquet", ".part"])
def test_a_folder_is_a_table_unless_its_photos_outnumber_its_tables(tmp_path, suffix):
    (tmp_path / f"rows{suffix}").write_text("a,b\n1,2\n")
    assert not holds_photos(make(tmp_path, "plot.png"))
    assert list_parts(tmp_path, lambda path: ())[0] == [tmp_path / f"rows{suffix}"]
    assert holds_photos(make(tmp_path, "another.png"))


def test_a_data_url_stays_as_it_is(tmp_path):
    (make(tmp_path, "data:,a", "b.jpg") / "t.csv").write_text("photo\nb.jpg\n")
    locate = Table(tmp_path / "t.csv").locate
    assert locate("b.jpg") == str(tmp_path / "b.jpg")
    for url in ("data:,a", "DATA:image/png;base64," + "AA//" * 9999 + "\n"):
        assert locate(url) == url
