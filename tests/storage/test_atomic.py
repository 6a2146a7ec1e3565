import errno
import os

import pytest

from twisard.storage.atomic import atomic_write, check_output


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"earlier")
    return path


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_file_and_no_draft(earlier, failure):
    with pytest.raises(type(failure)), atomic_write(earlier) as stream:
        stream.write(b"half")
        stream.flush()
        assert earlier.read_bytes() == b"earlier"  # what a kill at this moment would leave
        raise failure
    assert earlier.read_bytes() == b"earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_links_and_permissions_survive(earlier):
    earlier.chmod(0o640)
    link = earlier.with_name("link")
    link.symlink_to(earlier)
    with atomic_write(link) as stream:
        stream.write(b"new")
    assert link.is_symlink() and earlier.read_bytes() == b"new"
    assert earlier.stat().st_mode & 0o777 == 0o640


def test_a_new_file_gets_the_usual_permissions(earlier):
    with atomic_write(earlier.with_name("new")):
        pass
    assert earlier.with_name("new").stat().st_mode == earlier.stat().st_mode


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_recognised_under_another_name(earlier, link):
    link(earlier, earlier.with_name("alias"))
    with pytest.raises(ValueError, match="would replace the input"):
        check_output(earlier.with_name("alias"), [earlier])


def test_outputs_that_cannot_work(tmp_path):
    with pytest.raises(ValueError, match="inside the input folder"):
        check_output(tmp_path / "out.csv", [tmp_path])
    with pytest.raises(ValueError, match="does not exist"):
        check_output(tmp_path / "missing" / "out.csv", [])
    with pytest.raises(ValueError, match="is a folder"):
        check_output(tmp_path, [])
