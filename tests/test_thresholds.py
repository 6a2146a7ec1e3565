import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twisard.model.calibration.p_values import ReferenceScores
from twisard.thresholds import Percentile


@given(st.lists(st.integers(0, 20), min_size=1), st.floats(0, 100))
def test_percentile_of_a_histogram_is_numpys_percentile(hits, alpha):
    own = np.bincount(hits, minlength=21)
    assert Percentile(alpha).threshold(own, own * 0) == pytest.approx(np.percentile(hits, alpha), abs=1e-6)


@given(st.lists(st.integers(0, 9)), st.integers(-1, 10))
def test_p_values_are_conformal_ranks(known, score):
    reference = ReferenceScores.of(np.array(known, float), np.full(len(known), 3.0))
    rank = (1 + sum(other <= score for other in known)) / (1 + len(known))
    assert reference.p_values(np.array([score]))[0] == pytest.approx(rank)
    assert (score >= reference.least_accepted(0.25)) == (rank > 0.25)
