from collections.abc import Iterator

import numpy as np

from npuscope.advice.communication import call_cases, per_step, shortened, with_transfers
from npuscope.advice.measuring import LEAST_SHARE
from npuscope.advice.rule import Evidence, Finding, Rule
from npuscope.advice.wording import duration, percent, plural, size
from npuscope.columns.arrays import numbers
from npuscope.services.communication.blame import blame_of
from npuscope.services.communication.pieces import by_row
from npuscope.services.links import LEAST_JUDGED_BYTES
from npuscope.storage.profile import Profile

LEAST_CALLS_A_STEP = 10


def _inspect(profile: Profile) -> Iterator[Finding]:
    analysis, windows = with_transfers(profile), blame_of(profile).windows
    members, arrivals = analysis.matches.collectives, analysis.arrivals
    counts = np.bincount(analysis.pieces.transfers.call, minlength=len(analysis.calls))
    counts = members.sums(np.maximum(counts, profile.numbers("communication_calls", "summary_transfer_count")))
    moved = numbers(analysis.collectives["bytes"], 0)
    # Where the last rank is unknown, the remaining time may still be a wait.
    is_timed = (counts > 0) & (arrivals.last >= 0) & (members.sums(analysis.is_pair) == 0)
    is_small = is_timed & (moved < LEAST_JUDGED_BYTES * counts)
    times, ranks = (
        (arrivals.remaining * is_small)[members.of_row],
        by_row(analysis.layout.party_of_call, len(windows.total)),
    )
    share, calls = (
        times.sum() / max(windows.total.sum(), 1),
        per_step(profile, is_small[members.of_row].astype(np.int64)),
    )
    if share < LEAST_SHARE or calls < LEAST_CALLS_A_STEP:
        return
    each_rank, is_large = moved / members.sizes, is_timed & ~is_small
    pace = arrivals.remaining[is_large].sum() / each_rank[is_large].sum() if is_large.any() else 0
    gains = ((arrivals.remaining - each_rank * pace) * is_small).clip(0).astype(np.int64)
    saving, basis = shortened(profile, analysis, gains)
    yield Finding(
        message=f"{plural(calls, 'small collective')} a step take {duration(per_step(profile, times))} "
        f"({percent(share)} of it), besides their waits. Their transfers move "
        f"{size(moved[is_small].sum() / counts[is_small].sum())} each on average, so latency sets their time.",
        saving_ns=saving,
        saving_basis=basis if is_large.any() else "upper_bound",
        evidence=Evidence(
            measured_ns=per_step(profile, times),
            share=float(share),
            count=int(is_small.sum()),
            ranks=sorted(set(analysis.layout.of_parties("rank")[np.flatnonzero(ranks.sums(times))].tolist()) - {-1}),
            cases=call_cases(analysis, times, "After the last rank arrived"),
        ),
    )


RULE = Rule(
    code="small-packets",
    topic="communication",
    title="Many collectives move little data",
    trigger="Ten or more collectives a step move under 1 MB in a mean transfer, and take 3% of the step without their "
    "waits.",
    saving="Their bytes move at the bandwidth of the run's large collectives. If it has none, they take no time.",
    remedy="Join them into fewer, larger ones: raise the gradient bucket size, as with DDP's `bucket_cap_mb`, and "
    "reduce scalars together in one tensor. In tensor parallelism, use a larger micro-batch or a smaller group.",
    fired_on_real_files=False,
    inspect=_inspect,
)
