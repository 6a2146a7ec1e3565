import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from twisard.storage.container import pack, unpack


@given(
    arrays(
        st.sampled_from(["u1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]),
        st.sampled_from([(), (0, 3), (300,), (9, 40)]),
    )
)
def test_any_array_comes_back(array):
    np.testing.assert_array_equal(unpack(pack({"a.b": array.T}))["a.b"], array.T, strict=True)


def test_sorted_keys_take_little_more_than_their_entropy():
    keys = np.sort(np.random.default_rng(0).integers(2**32, size=2**13, dtype=np.uint64)) << np.uint64(32)
    packed = max(pack({"keys": keys}).values(), key=len)
    assert packed.nbytes * 8 / len(keys) < 32 - 13 + np.log2(np.e) + 1


def test_floats_on_a_grid_take_a_byte_each():
    weights = np.random.default_rng(0).integers(-127, 128, 10_000) / 1024
    packed = pack({"weights": weights})
    assert sum(array.nbytes for array in packed.values()) < 10_100
    np.testing.assert_array_equal(unpack(packed)["weights"], weights, strict=True)
