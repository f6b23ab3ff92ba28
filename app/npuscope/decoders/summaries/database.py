"""The summaries that are SQLite: a rank's analysis.db, and msprof-analyze's cluster_analysis.db."""

import re
from collections import Counter
from typing import Any

from npuscope.decoders.database.sqlite import DAMAGED, Columns, Kind, open_database
from npuscope.decoders.summaries.identify import CLUSTER
from npuscope.decoders.summaries.rows import NOT_A_TOTAL, TOTAL, FileRows, rank_number
from npuscope.decoders.summaries.text import cluster_groups
from npuscope.errors import BadInput
from npuscope.schema.collectives import StatedGroup
from npuscope.schema.upload import DecodeContext, UploadedFile


def _typed(kind: Kind, names: str) -> Columns:
    return dict.fromkeys(names.split(), kind)


def _tables(is_cluster: bool) -> dict[str, Columns]:
    prefix, elapsed, band = (
        ("CLUSTERCOMMUNICATION", "elapsed_time", "band_type")
        if is_cluster
        else ("COMMANALYZER", "elapse_time", "transport_type")
    )
    call = {**_typed("integer", "rank_id"), **_typed("text", "step hccl_op_name group_name")}
    return {
        f"{prefix}TIME": {**call, **_typed("real", f"start_timestamp {elapsed} transit_time")},
        f"{prefix}BANDWIDTH": {**call, band: "text", **_typed("real", "transit_size transit_time count")},
        f"{prefix}MATRIX": {
            **_typed("text", "hccl_op_name group_name src_rank dst_rank transport_type"),
            **_typed("real", "transit_size transit_time"),
        },
        "CLUSTERSTEPTRACETIME" if is_cluster else "STEPTRACETIME": {
            **_typed("text", "type index step"),
            **_typed("real", "deviceId computing communication overlapped free preparing"),
        },
        "COMMUNICATIONGROUPMAPPING": _typed("text", "group_name group_id pg_name rank_set"),
    }


def read_database(file: UploadedFile, context: DecodeContext) -> tuple[FileRows, list[StatedGroup]]:
    is_cluster = file.kind.startswith(CLUSTER)
    with open_database(file, context) as database:
        database.prefetch(wanted := _tables(is_cluster))
        times, traffic, matrix, steps, groups = (
            list(zip(*(column.to_pylist() for column in database.read(table).values()), strict=True))
            for table in wanted
        )
    if database.damaged:
        raise BadInput(DAMAGED)
    links = [
        (source if is_cluster else None, f"{name}@{group}", source, target, *moved)
        for name, group, written_source, written_target, *moved in matrix
        if name and not NOT_A_TOTAL.search(name)
        if (source := rank_number(written_source)) is not None and (target := rank_number(written_target)) is not None
    ]
    step_rows = [(rank_number(index), *rest) for kind, index, *rest in steps if kind in (None, "rank")]
    members = [(*facts, list(map(int, re.findall("[0-9]{1,9}", ranks or "")))) for *facts, ranks in groups]
    return FileRows(_calls(times, traffic, is_cluster), links, step_rows), cluster_groups(members)


def _calls(times: list[Any], traffic: list[Any], is_cluster: bool) -> list[tuple[Any, ...]]:
    """`traffic` has a row for each packet size, and each repeats the totals of its transport."""
    totals = {row[:5]: (row[5] or 0.0, row[6] or 0.0) for row in traffic}
    counts: Counter[Any] = Counter()
    for row in traffic:
        counts[row[:4]] += row[7] or 0
    calls = []
    for row in times:
        rank, step, name, group = call = row[:4]
        if name and not name.startswith(TOTAL):
            sdma, rdma = (totals.get((*call, transport), (0.0, 0.0)) for transport in ("SDMA", "RDMA"))
            moved = sdma[0] + rdma[0], sdma[1] + rdma[1], *rdma, counts[call]
            calls.append((rank_number(rank) if is_cluster else None, step, f"{name}@{group}", *row[4:], *moved))
    return calls
