import gzip
import hashlib
import pickle
import zlib

import numpy as np
import pytest
import safetensors.numpy

from twisard.storage import container
from twisard.storage.container import read_model, write_model

HEADER = {"name": 'caf\u00e9 "x"', "sizes": [1, 2.5, None]}
ARRAYS = {
    "strided": np.arange(6).reshape(2, 3).T,
    "empty": np.zeros((0, 2)),
    "flags": np.array([True, False]),
}


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "model", HEADER, ARRAYS)
    return tmp_path / "model"


def test_round_trip(path):
    _, header, arrays, _ = read_model(path)
    assert header == HEADER and arrays.keys() == ARRAYS.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.writeable and array.flags.aligned


def test_the_bytes_do_not_depend_on_insertion_order(path):
    write_model(path.with_name("again"), dict(reversed(HEADER.items())), dict(reversed(ARRAYS.items())))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_other_programs_can_read_it_and_check_it(path):
    bundled = safetensors.numpy.load(zlib.decompress(safetensors.numpy.load_file(path)["bundle"]))
    assert bundled["strided"].tolist() == [[0, 3], [1, 4], [2, 5]]
    with safetensors.safe_open(path, "numpy") as file:
        version, checksum, _ = file.metadata()["twisard"].split(" ", 2)
    assert version == "3"
    assert hashlib.sha256(path.read_bytes().replace(checksum.encode(), b"0" * 64)).hexdigest() == checksum


def test_every_truncation_is_named(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            read_model(path)


def test_a_flipped_bit_in_any_byte_is_named(path):
    content = path.read_bytes()
    for position in range(len(content)):
        for bit in (0, position % 7 + 1):
            flipped = bytearray(content)
            flipped[position] ^= 1 << bit
            path.write_bytes(flipped)
            with pytest.raises(ValueError, match="damaged"):
                read_model(path)


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n",
        b"a,b\n" + b"1,2\n" * 99,
        pickle.dumps(ARRAYS),
        gzip.compress(b"x" * 999, mtime=0),
        safetensors.numpy.save({"weights": np.ones(9)}, metadata={"format": "pt"}),
    ],
)
def test_foreign_files(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="is not a twisard model file"):
        read_model(path)


def test_a_newer_file(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        write_model(path, HEADER, ARRAYS)
    with pytest.raises(ValueError, match="newer twisard"):
        read_model(path)
