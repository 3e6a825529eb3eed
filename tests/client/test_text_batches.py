import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from potstill.inputs.text import like_lengths


@given(st.lists(st.integers(1, 300), min_size=1), st.integers(1, 1000), st.integers(0, 100))
def test_every_row_is_in_one_batch_that_keeps_to_both_limits(lengths, tokens, padding):
    lengths = np.array(lengths)
    groups = list(like_lengths(lengths, tokens, padding))
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    for group in groups:
        padded = len(group) * lengths[group].max()
        assert padded <= tokens or len(group) == 1
        assert padded - lengths[group].sum() <= padding


def test_a_long_row_does_not_pad_many_short_ones():
    groups = like_lengths(np.array([5, 60, *[6] * 20]), tokens=4096, padding=48)
    assert [len(group) for group in groups] == [21, 1]
