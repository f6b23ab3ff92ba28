"""Which collectives of different devices can be the same call."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, contiguous, equals, matches, numbers, relabel
from npuscope.columns.joins import key
from npuscope.schema.vocabulary import COMMUNICATION

_SEQUENCE_NUMBER = r"^(.*__\d+)_\d+(?:_\d+)?$"
"""hcom_allReduce__586_2_1 is number 2 in the group whose hash ends in 586."""
_POINT_TO_POINT = "(?i)send|recv|receive"


def collective_series(tasks: pa.Table) -> tuple[Ints, Ints]:
    """The collectives that a whole group calls, and for each a key of its type, group and step."""
    rows = np.flatnonzero(equals(tasks["kind"], COMMUNICATION))
    names = contiguous(tasks["name"]).take(rows)
    kinds = relabel(names, lambda labels: pc.replace_substring_regex(labels, _SEQUENCE_NUMBER, r"\1"))
    series = key(numbers(kinds), *(numbers(tasks[name])[rows] for name in ("step", "group")))
    is_shared = ~matches(names, _POINT_TO_POINT)
    return rows[is_shared], series[is_shared]
