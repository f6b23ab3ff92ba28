"""The traffic between each pair of ranks, and the links that are slower than others with similar traffic."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import (
    Ints,
    contiguous,
    equals,
    null_where,
    numbers,
    relabel,
    stacked,
    with_columns,
    within,
)
from npuscope.columns.groups import group_by
from npuscope.columns.sorting import sort_order
from npuscope.services.communication.analysis import Analysis, analysis_of
from npuscope.services.communication.pieces import by_row, wire_names
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, Page, Selection, Text
from npuscope.storage.profile import Profile

SLOW_FACTOR, LEAST_EXCESS_NS = 1.5, 100_000
LEAST_JUDGED_BYTES = 1_000_000
"""Below this, latency sets the time and bandwidth says little."""
LEAST_COMPARED_LINKS = 3
_LINK = ("source", "target_rank", "transport")


class LinkFilter(Filter):
    source_rank: Integer | None = None
    target_rank: Integer | None = None
    transport: Text | None = None
    slow: bool | None = None


class Link(BaseModel):
    id: int
    run: int
    source_rank: int | None = Field(description="The rank that ran the transfers. It may have read or written.")
    target_rank: int | None = Field(description="Null if the peer's position in its group cannot be mapped to a rank.")
    transport: str | None = Field(description="Such as `HCCS`, `PCIE`, `SIO` or `RDMA`.")
    bytes: int
    transfer_ns: int = Field(description="The summed time of its transfers.")
    bandwidth: float | None = Field(description="In GB/s.")
    usual_ns: int | None = Field(
        description="Its time at the median bandwidth of links with similar traffic. Null if there are too few."
    )
    slow: bool | None = Field(description=f"It took at least {SLOW_FACTOR} times `usual_ns`.")


@listing("/links", Page[Link], tag="communication")
def list_links(profile: Profile, query: LinkFilter) -> Selection:
    """Bytes and time between each pair of ranks, over all groups. Copies within a device are left out."""
    links = links_of(profile)
    return Selection(links, query.conditions(links))


def links_of(profile: Profile) -> pa.Table:
    return profile.remember("links", lambda: _links(analysis_of(profile), traffic_of(profile)))


def traffic_of(profile: Profile) -> pa.Table:
    """Each link's traffic by group and type of collective. `source` is a party, and `usual_ns` -1 if unknown."""
    return profile.remember("traffic", lambda: _traffic(profile, analysis_of(profile)))


def _traffic(profile: Profile, analysis: Analysis) -> pa.Table:
    layout, pieces, matrix = analysis.layout, analysis.pieces, profile.tables["summary_links"]
    calls, ranks = pieces.transfers.call, layout.of_parties("rank")
    measured = {
        "source": layout.party_of_call[calls],
        "target_rank": ranks[layout.party_at(layout.group_of_call[calls], pieces.transfers.peer)],
        "transport": pieces.transports,
        "peer": pieces.transfers.peer,
        "group": layout.group_of_call[calls],
        "operation": contiguous(analysis.calls["operation"]).take(calls),
        "bytes": pieces.transfer_bytes,
        "transfer_ns": pieces.transfers.end - pieces.transfers.start,
    }
    targets = numbers(matrix["target"])
    stated = {
        "source": layout.party_of_link,
        "target_rank": np.where(
            numbers(matrix["is_global"]), targets, ranks[layout.party_at(layout.group_of_link, targets)]
        ),
        "transport": relabel(contiguous(matrix["transport"]), wire_names),
        "peer": targets,
        "group": layout.group_of_link,
        **{name: matrix[name] for name in ("operation", "bytes", "transfer_ns")},
    }
    is_remote = (numbers(matrix["source"]) != targets) & ~equals(matrix["transport"], "LOCAL")
    rows = stacked([pa.table(measured), pa.table(stated).filter(is_remote)]).combine_chunks()
    cells = group_by(*(numbers(rows[name]) for name in (*_LINK, "peer", "group", "operation")))
    sizes, times = cells.sums(numbers(rows["bytes"])), cells.sums(numbers(rows["transfer_ns"]))
    traffic = with_columns(rows.take(cells.first_rows()), bytes=sizes, transfer_ns=times)
    return with_columns(traffic, usual_ns=_usual_times(traffic, layout.of_parties("capture")))


def _usual_times(traffic: pa.Table, captures: Ints) -> Ints:
    """Traffic is alike if it has one transport and type of collective, and about the same size."""
    sizes, times = numbers(traffic["bytes"]), numbers(traffic["transfer_ns"])
    rows = np.flatnonzero((sizes >= LEAST_JUDGED_BYTES) & (times > 0))
    kinds = [numbers(traffic[name])[rows] for name in ("transport", "operation")]
    alike = group_by(captures[numbers(traffic["source"])[rows]], *kinds, np.rint(np.log2(sizes[rows]) / 2).astype(int))
    paces = times[rows] / sizes[rows]
    ordered, firsts = paces[np.lexsort((paces, alike.of_row))], np.cumsum(alike.sizes) - alike.sizes
    medians = ordered[firsts + (alike.sizes - 1) // 2][alike.of_row]
    usual = np.full(len(traffic), -1)
    usual[rows] = np.where(alike.sizes[alike.of_row] >= LEAST_COMPARED_LINKS, np.rint(sizes[rows] * medians), -1)
    return usual


def _links(analysis: Analysis, traffic: pa.Table) -> pa.Table:
    keys = [numbers(traffic[name]) for name in _LINK]
    same = group_by(*keys)
    sources, targets, _ = (column[same.first_rows()] for column in keys)
    times, usual = numbers(traffic["transfer_ns"]), numbers(traffic["usual_ns"])
    judged = by_row(same.of_row[usual >= 0], len(same.sizes))
    sizes, total, excess = (
        same.sums(numbers(traffic["bytes"])),
        same.sums(times),
        judged.sums((times - usual)[usual >= 0]),
    )
    is_slow = (total >= SLOW_FACTOR * (total - excess)) & (excess >= LEAST_EXCESS_NS)
    ranks = analysis.layout.of_parties("rank")[sources]
    links = {
        "run": analysis.layout.of_parties("run")[sources],
        "source_rank": within(ranks),
        "target_rank": within(targets),
        "transport": traffic["transport"].take(same.first_rows()),
        "bytes": sizes,
        "transfer_ns": total,
        "bandwidth": null_where(sizes / np.maximum(total, 1), total == 0),
        "usual_ns": null_where(total - excess, judged.sizes == 0),
        "slow": null_where(is_slow, judged.sizes == 0),
    }
    return pa.table(links).take(sort_order(ranks, sources, targets))
