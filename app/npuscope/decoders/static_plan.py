"""Groups the rows of `static_op_mem`, raw or exported, into one pool per compiled plan."""

from collections import Counter

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import TEXT, Ints, Mask, as_column, contiguous, null_where, numbers
from npuscope.schema import tables
from npuscope.schema.part import Pool
from npuscope.schema.rows import PoolInfo

OPEN_ENDED = 0xFFFF_FFFE
"""Node indexes from here up are sentinels: "never assigned" and "until the graph ends"."""


def static_plan_pools(
    names: pa.Array | pa.ChunkedArray,
    parent_operators: pa.Array | pa.ChunkedArray,
    graph_ids: Ints,
    starts: Ints,
    ends: Ints,
    sizes: Ints,
    is_total: Mask,
) -> list[Pool]:
    """Pools from rows in file order. Sizes are bytes, sentinels are as written, and a root graph's parent is null.

    A buffer after a TOTAL row of its graph begins a new plan, because the graph was compiled again.
    """
    if not len(sizes):
        return []
    names, parents = as_column(contiguous(names), TEXT), as_column(contiguous(parent_operators), TEXT)
    parent_codes = numbers(parents)
    order = np.lexsort((parent_codes, graph_ids))
    totals = is_total[order]
    begins_plan = (np.diff(graph_ids[order]) != 0) | (np.diff(parent_codes[order]) != 0) | (totals[:-1] & ~totals[1:])
    plans = sorted(np.split(order, np.flatnonzero(begins_plan) + 1), key=lambda rows: int(rows[0]))

    # A start is a sentinel only for the output of a partitioned call, which the caller holds from the beginning.
    first_nodes = np.where(starts >= OPEN_ENDED, 0, starts)
    last_nodes = null_where(ends, ends >= OPEN_ENDED)
    lifetimes = tables.build(
        tables.LIFETIMES, {"name": names, "size_bytes": sizes, "start": first_nodes, "end": last_nodes}
    )
    compilations: Counter[str] = Counter()
    pools = []
    for rows in plans:
        graph_id, parent = int(graph_ids[rows[0]]), parents[int(rows[0])].as_py()
        name = f"Graph {graph_id}" if parent is None else f"Graph {graph_id} in {parent}"
        compilations[name] += 1
        total_sizes = sizes[rows[is_total[rows]]]
        info = PoolInfo(
            name=name if compilations[name] == 1 else f"{name}, compilation {compilations[name]}",
            kind="static_plan",
            graph_id=graph_id,
            parent_operator=parent,
            total_bytes=sum(total_sizes.tolist()) if len(total_sizes) else None,
        )
        pools.append(Pool(info, lifetimes.take(rows[~is_total[rows]])))
    return pools
