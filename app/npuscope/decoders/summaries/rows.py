"""The rows of summary files in the vendor's units, and their tables in ours.

Each rank's files are small and there can be thousands, so the rows of all are collected and converted once.
"""

import re
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import null_where, numbers, relabel, within
from npuscope.schema import tables
from npuscope.schema.collectives import MOST_RANKS, Summaries, SummarisedRank

TOTAL = "Total Op Info"
NOT_A_TOTAL = re.compile(rf"^{TOTAL}|-(?:top|middle|bottom)\d*(?:@|$)")
"""Besides each type's total, a matrix has samples of it."""
_MILLION, _LARGEST = 1e6, 2.0**53
_LATEST_US = 4e15


class Call(NamedTuple):
    rank: int | None
    """Only a cluster's files state it."""
    step: str | None
    key: str
    """`name@hash`"""
    start_us: float | None
    elapse_ms: float | None
    transit_ms: float | None
    size_mb: float
    link_ms: float
    rdma_mb: float
    rdma_ms: float
    transfer_count: float


class Link(NamedTuple):
    rank: int | None
    key: str
    source: int
    target: int
    transport: str | None
    size_mb: float | None
    link_ms: float | None


class Step(NamedTuple):
    rank: int | None
    step: str | None
    device_id: float | None
    computing_us: float | None
    communication_us: float | None
    overlap_us: float | None
    free_us: float | None
    preparing_us: float | None


class FileRows(NamedTuple):
    """In the order of the fields above. They are plain tuples, which are several times quicker to make."""

    calls: Sequence[tuple[Any, ...]] = ()
    links: Sequence[tuple[Any, ...]] = ()
    steps: Sequence[tuple[Any, ...]] = ()


def rank_number(written: object) -> int | None:
    match = re.fullmatch(r"\s*([0-9]{1,7})(?:\.0*)?\s*", str(written))
    return int(match[1]) if match and int(match[1]) < MOST_RANKS else None


def summaries_of(ranks: Sequence[tuple[SummarisedRank, FileRows]]) -> tuple[Summaries, int]:
    """Also gives the number of collectives that were left out for lack of a usable time."""
    calls, links, steps = (
        _columns(row_type, [rows[place] for _, rows in ranks]) for place, row_type in enumerate((Call, Link, Step))
    )
    starts = _reals(calls["start_us"])
    durations = _scaled(calls["elapse_ms"], _MILLION)
    is_timed = (starts > 0) & (starts < _LATEST_US) & numbers(durations.is_valid())
    fractions, whole = np.modf(np.where(is_timed, starts, 0))
    call_columns = {
        "owner": calls["owner"],
        "step": _steps(calls["step"]),
        **_names_and_hashes(calls["key"]),
        "start_ns": whole.astype(np.int64) * 1000 + np.rint(fractions * 1000).astype(np.int64),
        "duration_ns": durations.fill_null(0),
        "summary_bytes": _scaled(calls["size_mb"], _MILLION),
        "summary_link_ns": _scaled(calls["link_ms"], _MILLION),
        "summary_transit_ns": _scaled(calls["transit_ms"], _MILLION),
        "summary_rdma_bytes": _scaled(calls["rdma_mb"], _MILLION),
        "summary_rdma_ns": _scaled(calls["rdma_ms"], _MILLION),
        "summary_transfer_count": _scaled(calls["transfer_count"], 1),
    }
    link_columns = {
        "owner": links["owner"],
        **_names_and_hashes(links["key"]),
        **{name: links[name] for name in ("source", "target", "transport")},
        "is_global": [rank is not None for rank in links["rank"]],
        "bytes": _scaled(links["size_mb"], _MILLION).fill_null(0),
        "transfer_ns": _scaled(links["link_ms"], _MILLION).fill_null(0),
    }
    parts = ("computing", "communication", "overlap", "free", "preparing")
    step_columns = {
        "owner": steps["owner"],
        "step": _steps(steps["step"]),
        "device_id": within(_scaled(steps["device_id"], 1), stop=1 << 31),
        **{f"{part}_ns": _scaled(steps[f"{part}_us"], 1000) for part in parts},
    }
    summaries = Summaries(
        [rank for rank, _ in ranks],
        tables.build(tables.SUMMARY_CALLS, call_columns).filter(is_timed),
        tables.build(tables.SUMMARY_LINKS, link_columns),
        tables.build(tables.SUMMARY_STEPS, step_columns),
    )
    return summaries, int(np.count_nonzero(~is_timed))


def _columns(row_type: Any, by_owner: list[Sequence[tuple[Any, ...]]]) -> dict[str, Any]:
    rows = [row for own in by_owner for row in own]
    columns: dict[str, Any] = {name: list(map(itemgetter(at), rows)) for at, name in enumerate(row_type._fields)}
    return columns | {"owner": np.repeat(np.arange(len(by_owner)), list(map(len, by_owner)))}


def _reals(values: Iterable[float | None]) -> Any:
    return np.array(values, np.float64)


def _scaled(values: Iterable[float | None], factor: float) -> pa.Array:
    reals = _reals(values)
    is_usable = (reals > -1e-6) & (reals < _LARGEST / factor)
    return null_where(np.rint(np.where(is_usable, reals, 0) * factor).astype(np.int64).clip(0), ~is_usable)


def _steps(written: list[str | None]) -> pa.Array:
    """`step13` and `13` are step 13, and a bare `step` is none."""
    texts = pa.array(written, pa.string()).dictionary_encode()
    found = pc.extract_regex(texts.dictionary, r"(?i)^\s*(?:step)?(?P<step>[0-9]{1,15})(?:\.0*)?\s*$")
    return pc.struct_field(found, 0).cast(tables.INT).take(texts.indices)


def _names_and_hashes(keys: list[str]) -> dict[str, pa.Array]:
    texts = pa.array(keys, pa.string()).dictionary_encode()
    hashes = relabel(texts, lambda labels: pc.struct_field(pc.extract_regex(labels, "@(?P<hash>[0-9]{1,20})$"), 0))
    names = relabel(texts, lambda labels: pc.replace_substring_regex(labels, "@[^@]*$", ""))
    # A matrix calls reduceScatter `reduce`.
    names = relabel(names, lambda labels: pc.replace_substring_regex(labels, "^reduce-", "reducescatter-"))
    return {"name": names, "group_hash": hashes}
