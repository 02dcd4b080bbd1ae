import weakref

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earmark.utils.blocks import iter_overlapping_blocks, tee_blocks

SIZES = st.integers(0, 9)


@given(st.lists(SIZES, max_size=12), st.integers(1, 9), SIZES, SIZES)
def test_blocks_cover_stream_with_all_available_context(
    chunk_sizes, block_size, left_context, right_context
):
    rows = np.arange(sum(chunk_sizes))
    chunks = np.split(rows, np.cumsum(chunk_sizes))
    blocks = list(iter_overlapping_blocks(chunks, block_size, left_context, right_context))
    assert [row for block in blocks for row in block.trim_context(block.padded)] == list(rows)
    for block in blocks:
        expected = rows[max(0, block.start - left_context) : block.stop + right_context]
        assert list(block.padded) == list(expected)


def test_tee_blocks_yields_all_blocks_twice_and_frees_used_ones():
    first, second = tee_blocks(np.full(1, value) for value in range(4))
    reference = weakref.ref(next(first))
    assert [next(first), next(second), next(second), next(second)] == [1, 0, 1, 2]
    assert reference() is None
    assert (list(first), list(second)) == ([2, 3], [3])
