"""What the names of collectives and groups say, and what a run states about the job that it was part of."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from npuscope.columns.arrays import first_known, relabel

ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL = "allReduce", "allGather", "reduceScatter", "allToAll"
SEND, RECEIVE, BATCH, SEND_OR_RECEIVE = POINT_TO_POINT = ("send", "receive", "batchSendRecv", "sendRecv")
"""The last is NCCL's kernel for sends, receives and all-to-all alike, where the trace does not say which."""
LEFT_APART = ("broadcast", "reduce", "scatter", "gather")
"""Ranks leave these collectives at different times."""
PIPELINE_ROLE = "pp"
MOST_RANKS = 1 << 20

_OPERATIONS = {
    "batchi?sendi?recv": BATCH,
    "sendrecv": SEND_OR_RECEIVE,
    "allreduce": ALL_REDUCE,
    "allgather": ALL_GATHER,
    "reducescatter": REDUCE_SCATTER,
    "alltoall": ALL_TO_ALL,
    **{name: name for name in (*LEFT_APART, "barrier", SEND)},
    "recv|receive": RECEIVE,
}
_NUMBERED = r"^(.*?)(?:__(\d{1,3})_\d+(?:_\d+)?|_(\d{3})_\d+_\d+)$"
"""hcom_allReduce__586_2_1 is number 2 in the group whose hash ends in 586."""


class StatedGroup(Struct, frozen=True):
    key: str
    """HCCL's hash of the name, or NCCL's name."""
    name: str | None
    role: str | None
    ranks: tuple[int, ...]


class Job(Struct, frozen=True):
    world_size: int | None = None
    stages: int | None = None
    groups: tuple[StatedGroup, ...] = ()


class SummarisedRank(Struct):
    name: str
    files: list[str]
    rank: int | None = None
    level: int | None = None
    job: Job | None = None
    is_from_cluster: bool = False
    """It comes from `cluster_analysis_output`, which repeats the ranks' own files."""


class Summaries(Struct):
    """What summary files say of some ranks. Each table's `owner` is a place in `ranks`."""

    ranks: list[SummarisedRank]
    calls: pa.Table
    links: pa.Table
    steps: pa.Table


def group_hash(name: str) -> str:
    if name.isascii() and name.isdigit():
        return name
    high = low = 0
    for byte in name.encode(errors="replace"):
        high, low = (29 * high + byte) % 2**32, (131 * low + byte) % 2**32
    return str(high << 32 | low)


def operations(names: pa.Array) -> pa.Array:
    """The type of each collective, in one spelling for all formats. An unknown type is its name without numbers."""

    def of_labels(labels: pa.Array) -> pa.Array:
        stems = pc.replace_substring_regex(labels, _NUMBERED, r"\1")
        return relabel(stems, lambda few: pa.array(map(_operation, few.to_pylist()), pa.string())).dictionary_decode()

    return relabel(names, of_labels)


@lru_cache(maxsize=1024)
def _operation(stem: str) -> str:
    letters = re.sub("[^a-z]", "", stem.partition("(")[0].lower())
    return next((name for pattern, name in _OPERATIONS.items() if re.search(pattern, letters)), stem)


def hash_digits(names: pa.Array, hashes: pa.Array) -> pa.Array:
    """The last three digits of each collective's group hash, which every HCCL format has."""

    def in_names(labels: pa.Array) -> pa.Array:
        digits = pc.utf8_lpad(pc.replace_substring_regex(labels, _NUMBERED, r"\2\3"), 3, "0")
        return pc.if_else(pc.match_substring_regex(labels, _NUMBERED), digits, None)

    def in_hashes(labels: pa.Array) -> pa.Array:
        return pc.if_else(pc.greater(pc.binary_length(labels), 3), pc.utf8_slice_codeunits(labels, -3), None)

    return first_known(relabel(names, in_names), relabel(hashes, in_hashes))
