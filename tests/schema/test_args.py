import numpy as np
import pyarrow as pa

from npuscope.schema.args import BLOCK_ROWS, Args, pack_args


def test_rows_come_back_across_blocks_and_tables():
    objects = [f'{{"n":"{"算" * (row % 7)}{row}"}}' for row in range(2 * BLOCK_ROWS + 5)]
    column = pa.array(objects)
    args = Args(pa.concat_tables([pack_args(piece) for piece in (column[:3], column[:0], column[3:])]))
    assert list(args) == objects
    rows = np.random.default_rng(0).integers(-1, len(objects), 50_000)
    assert args.take(rows).to_pylist() == [[*objects[row : row + 1], "{}"][0] for row in rows]
