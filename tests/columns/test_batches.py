import numpy as np
import pyarrow as pa
import pytest

from npuscope.columns.batches import split_by_size, text_sizes


@pytest.mark.parametrize("seed", range(30))
def test_batches_cover_the_rows_in_order_and_are_bounded(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 7, 250], rng.integers(0, 60))
    batches = split_by_size(sizes, 100)
    assert [row for batch in batches for row in range(batch.start, batch.stop)] == list(range(len(sizes)))
    assert all(sizes[batch][:-1].sum() < 100 for batch in batches)
    assert len(batches) <= sizes.sum() // 100 + 1


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_text_sizes(kind):
    column = pa.array(["left out", "a", None, "算子", ""], kind)[1:]
    assert text_sizes(column, np.array([2, -1, 0, 1, 3, 2])).tolist() == [6, 0, 1, 0, 0, 6]
    assert text_sizes(column[:0], np.array([-1])).tolist() == [0]
