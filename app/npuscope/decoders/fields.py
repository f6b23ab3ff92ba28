"""The vendor's ways of writing task fields, the same in its databases and CSV files, turned into ours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Mask, first_known, matches, numbers, relabel, text, within
from npuscope.schema.tables import TENSOR_COLUMNS
from npuscope.schema.vocabulary import Listing

NO_ID = 0xFFFF_FFFF
LATEST_NS = 1 << 62
"""Times and durations stay below this, so that their sums cannot overflow."""

UNNAMED = "(unnamed)"

TEXT_FIELDS = ("task_type", "op_type", "op_state", "hf32_eligible", "attr_info", *TENSOR_COLUMNS)

TRANSFER_ARGS = {
    "operation": "task type", "plane": "plane id", "source": "src rank", "peer": "dst rank",
    "bytes": "size(Byte)", "transport": "transport type", "link": "link type",
}  # fmt: skip
"""The columns of `TRANSFERS`, and the keys that the vendor's traces give them in `args`."""
_UNKNOWN = pa.array(["", "N/A", "n/a", "NULL"])


def known(labels: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(labels, _UNKNOWN), None, labels)


def named(column: pa.Array) -> pa.Array:
    return first_known(column, text(np.zeros(len(column), np.int32), [UNNAMED])) if column.null_count else column


def valid_id(ids: pa.Array) -> pa.Array:
    return within(np.where((values := numbers(ids)) == NO_ID, -1, values), stop=LATEST_NS)


def device_ids(ids: pa.Array) -> pa.Array:
    return within(ids, stop=1 << 31).cast(pa.int32())


def listed(rows: Mask, listing: Listing) -> pa.Array:
    """The `listed_as` column of a file that lists the other rows as neither kernels nor collectives."""
    return text(rows.astype(np.int32), [Listing.NEITHER, listing])


def signed_dimensions(shapes: pa.Array) -> pa.Array:
    """Dimensions are recorded as unsigned 32-bit numbers. -1 is an unknown size, and -2 an unknown rank.

    Other numbers above 2^31 are kept, because a flat buffer of parameters can be that long.
    """
    for negative in (-1, -2):
        if pc.any(pc.match_substring(shapes, unsigned := str(negative % (1 << 32)))).as_py():
            shapes = pc.replace_substring_regex(shapes, rf"\b{unsigned}\b", str(negative))
    return shapes


def kernel_details(texts: Mapping[str, pa.Array], blocks: pa.Array, mixed_blocks: pa.Array) -> dict[str, Any]:
    """TASKS columns from the TEXT_FIELDS as exported. Level 0 writes a block count of 0 for unknown."""
    columns, without_prefix = (
        dict(texts),
        partial(pc.replace_substring_regex, pattern="(^|;)FORMAT_", replacement=r"\1"),
    )
    for side in ("input", "output"):
        columns[f"{side}_shapes"] = relabel(
            texts[f"{side}_shapes"], lambda shapes: signed_dimensions(pc.utf8_trim(shapes, '"'))
        )
        columns[f"{side}_formats"] = relabel(texts[f"{side}_formats"], without_prefix)
    hf32 = texts["hf32_eligible"]
    columns["hf32_eligible"] = pa.array(matches(hf32, "(?i)^YES$"), mask=~matches(hf32, "(?i)^(YES|NO)$"))
    counted = pa.array(numbers(blocks) > 0)
    columns["block_num"] = pc.if_else(counted, blocks, None)
    columns["mix_block_dim"] = pc.if_else(counted, mixed_blocks, None)
    return columns
