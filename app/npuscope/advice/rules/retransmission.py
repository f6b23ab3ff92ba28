from collections.abc import Iterator

import numpy as np

from npuscope.advice.communication import call_cases, per_step, shortened, with_collectives, with_transfers
from npuscope.advice.rule import Evidence, Finding, Rule
from npuscope.advice.wording import duration, plural
from npuscope.columns.arrays import equals, numbers
from npuscope.columns.groups import group_by
from npuscope.services.communication.pieces import RDMA, by_row
from npuscope.services.communication.reporting import some_ranks
from npuscope.storage.profile import Profile

TIMEOUT_NS = 4 * 10**9
"""By default, RDMA sends a lost packet again after about this long."""
SLOWEST_NS_A_BYTE = 1


def _inspect(profile: Profile) -> Iterator[Finding]:
    analysis = with_collectives(profile)
    calls, pieces, members = analysis.calls, analysis.pieces, analysis.matches.collectives
    if not (is_retried := numbers(calls["retry"], False)).any():
        with_transfers(profile)
    times = pieces.transfers.end - pieces.transfers.start - pieces.transfer_bytes * SLOWEST_NS_A_BYTE
    stated_times, stated_bytes = (
        profile.numbers("communication_calls", f"summary_rdma_{one}") for one in ("ns", "bytes")
    )
    stalls = np.maximum(
        by_row(pieces.transfers.call, len(calls)).maxima(times * equals(pieces.transports, RDMA)),
        np.minimum(stated_times - stated_bytes * SLOWEST_NS_A_BYTE, numbers(calls["duration_ns"])),
    )
    stalls = np.where(stalls >= TIMEOUT_NS, stalls, 0)
    if not (is_hit := is_retried | (stalls > 0)).any():
        return
    kinds = (numbers(analysis.collectives[name]) for name in ("group", "operation", "bytes"))
    alike, remaining = group_by(*kinds), analysis.arrivals.remaining
    beyond_usual = (remaining - alike.minima(remaining)[alike.of_row]) * (members.sums(is_hit) > 0)
    gains = np.maximum(beyond_usual, members.maxima(stalls))
    saving, basis = shortened(profile, analysis, gains) if gains.any() else (None, None)
    ranks, count = calls["rank"].filter(is_hit).to_pylist(), int(np.count_nonzero(members.sums(is_hit)))
    what = (
        f"stalled for up to {duration(int(stalls.max()))} in an RDMA transfer, as when a lost packet is sent again"
        if stalls.any()
        else "failed and ran again"
    )
    yield Finding(
        message=f"{plural(count, 'collective')} on {some_ranks(ranks)} {what}.",
        saving_ns=saving,
        saving_basis=basis,
        evidence=Evidence(
            measured_ns=per_step(profile, gains[members.of_row]) or None,
            count=count,
            ranks=sorted(set(ranks) - {None}),
            cases=call_cases(analysis, numbers(calls["duration_ns"]) * is_hit, "Stalled or ran again"),
        ),
    )


RULE = Rule(
    code="retransmission",
    topic="communication",
    title="The network lost data, which was sent again",
    trigger="A collective has the `retry` flag, or an RDMA transfer takes 4 s longer than it would at 1 GB/s.",
    saving="Those collectives take as long as the quickest of their group, type and size, or lose their stall.",
    remedy="Read the ports' error and drop counters with `hccn_tool`. Check that `HCCL_RDMA_TC` and `HCCL_RDMA_SL` "
    "match the switch's priority flow control, and replace a cable or an optical module that keeps failing.",
    fired_on_real_files=False,
    inspect=_inspect,
)
