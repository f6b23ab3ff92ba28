from collections.abc import Iterator

import numpy as np

from npuscope.advice.communication import per_step, shortened, with_transfers
from npuscope.advice.rule import SHOWN_CASES, Case, Evidence, Finding, NotRun, Rule
from npuscope.advice.wording import plural
from npuscope.columns.arrays import Ints, numbers, stacked
from npuscope.columns.groups import group_by
from npuscope.columns.joins import find
from npuscope.schema.json_values import Row
from npuscope.services.communication.analysis import Analysis
from npuscope.services.links import SLOW_FACTOR, links_of, traffic_of
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    analysis, links = with_transfers(profile), links_of(profile)
    if len(links) and links["slow"].null_count == len(links):
        raise NotRun(
            "Too few links carried similar traffic, so they cannot be compared.", "Upload more of the job's ranks."
        )
    slow = sorted(links.filter(links["slow"]).to_pylist(), key=lambda link: link["usual_ns"] - link["transfer_ns"])
    if not slow:
        return
    gains, worst = _gains(profile, analysis), slow[0]
    saving, basis = shortened(profile, analysis, gains)
    more = f" {plural(len(slow) - 1, 'other link is', 'other links are')} slow too." * (len(slow) > 1)
    yield Finding(
        message=f"The {_title(worst)} takes {worst['transfer_ns'] / worst['usual_ns']:.1f} times as long as links "
        f"with similar traffic. It runs at {_rates(worst)}.{more}",
        saving_ns=saving,
        saving_basis=basis,
        evidence=Evidence(
            measured_ns=per_step(profile, gains[analysis.matches.collectives.of_row]),
            count=len(slow),
            ranks=sorted({link[end] for link in slow for end in ("source_rank", "target_rank")} - {None}),
            cases=[
                Case(name=_title(link), detail=_rates(link), duration_ns=link["transfer_ns"], bytes=link["bytes"])
                for link in slow[:SHOWN_CASES]
            ],
        ),
    )


def _title(link: Row) -> str:
    ends = ("an unknown rank" if link[end] is None else f"rank {link[end]}" for end in ("source_rank", "target_rank"))
    return f"{link['transport']} link from {' to '.join(ends)}"


def _rates(link: Row) -> str:
    return f"{link['bandwidth']:.1f} GB/s, where {link['bytes'] / link['usual_ns']:.1f} is usual"


def _gains(profile: Profile, analysis: Analysis) -> Ints:
    """Links work side by side, so the collectives of one group and type share the excess of their slowest link."""
    traffic, links = traffic_of(profile), links_of(profile)
    slow, runs = links.filter(links["slow"]), analysis.layout.of_parties("run")[numbers(traffic["source"])]
    ends = [numbers(slow[name]) for name in ("run", "target_rank")]
    is_slow = (find(ends, (runs, numbers(traffic["target_rank"]))) >= 0) & (numbers(traffic["usual_ns"]) >= 0)
    excess = (numbers(traffic["transfer_ns"]) - numbers(traffic["usual_ns"])) * is_slow
    groups = analysis.layout.group_of_call[analysis.matches.collectives.first_rows()]
    operations = stacked([one.select(["operation"]) for one in (analysis.collectives, traffic)])["operation"]
    alike, remaining = (
        group_by(np.append(groups, numbers(traffic["group"])), numbers(operations)),
        analysis.arrivals.remaining,
    )
    totals = alike.sums(np.append(remaining, np.zeros_like(excess)))
    shares = alike.maxima(np.append(np.zeros_like(remaining), excess)) / np.maximum(totals, 1)
    gains: Ints = (remaining * shares[alike.of_row[: len(groups)]].clip(0, 1)).astype(np.int64)
    return gains


RULE = Rule(
    code="slow-link",
    topic="communication",
    title="A link is slow",
    trigger=f"A link takes {SLOW_FACTOR} times as long as the median link with the same transport, type of collective "
    "and about the same bytes.",
    saving="That link runs at the median bandwidth.",
    remedy="Test the two ranks with `hccl_test`. For RDMA, check the port, the cable and the switch with `hccn_tool`, "
    "and that `HCCL_RDMA_TC` and `HCCL_RDMA_SL` match the switch. Look for other traffic on the same link.",
    fired_on_real_files=False,
    inspect=_inspect,
)
