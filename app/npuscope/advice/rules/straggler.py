from collections.abc import Iterator

import numpy as np

from npuscope.advice.communication import call_cases, has_tasks, with_collectives
from npuscope.advice.rule import Basis, Evidence, Finding, NotRun, Rule
from npuscope.advice.wording import duration, percent, plural
from npuscope.columns.arrays import Mask, numbers
from npuscope.columns.groups import group_by
from npuscope.services.communication.analysis import Analysis
from npuscope.services.communication.blame import blame_of
from npuscope.services.communication.windows import party_of
from npuscope.services.pipeline import pipeline_of
from npuscope.services.step_graph import graph_of
from npuscope.services.stragglers import stragglers_of
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile

_ABSENT = "Profile that rank too, and upload it with these. Its own account shows what it did while the others waited."
_OF_A_STAGE = "Its whole stage has too much work: see `pipeline-bubble`."


def _inspect(profile: Profile) -> Iterator[Finding]:
    analysis, blame, found = with_collectives(profile), blame_of(profile), stragglers_of(profile)
    if found.verdict == "unknown":
        raise NotRun("This upload cannot show who was late.", "Upload every rank, or capture at level 1.")
    if not blame.stragglers:
        return
    first, row = blame.stragglers[0], found.table.to_pylist()[0]
    is_charged = np.isin(blame.charged, [one.party for one in blame.stragglers])
    lost = first.victim_lost_ns // max(int(blame.windows.steps[first.victim]), 1)
    stages = pipeline_of(profile).table
    is_stage = set(stages["run"].filter(stages["limiting"]).to_pylist()) == set(found.table["run"].to_pylist())
    saving, basis = (None, None) if is_stage else _saving(profile, analysis, is_charged, lost)
    share = _share_of_period(profile, analysis, first.victim, lost) or row["waiting_share"]
    who = "One device" if row["rank"] is None else f"Rank {row['rank']}"
    message = (
        f"{who} delays the other ranks by {duration(lost)} a step ({percent(share)} of the step). It arrived "
        f"last in {row['last_count']:,} of {plural(row['collective_count'], 'collective')}."
    )
    message += " A rank that is not seen may have been later still." * (not row["all_seen"])
    message += " Its profile is not in this upload." * (not row["captured"])
    more = len(blame.stragglers) - 1
    yield Finding(
        message=message + f" {plural(more, 'other rank stands', 'other ranks stand')} out too." * bool(more),
        remedy=_OF_A_STAGE if is_stage else None if row["captured"] else _ABSENT,
        saving_ns=saving,
        saving_basis=basis,
        evidence=Evidence(
            measured_ns=lost,
            share=share,
            count=row["last_count"],
            ranks=sorted(set(found.table["rank"].drop_null().to_pylist())),
            figures={"caused_wait_ns": first.caused_ns},
            cases=call_cases(analysis, analysis.lost * is_charged, "waited for the late rank"),
        ),
    )


def _share_of_period(profile: Profile, analysis: Analysis, party: int, lost: int) -> float | None:
    """Of the step that the account shows. None for a rank that has only summaries, and so no periods."""
    periods = profile.tables["periods"]
    own = party_of(analysis, numbers(periods["run"]), numbers(periods["device_id"])) == party
    lengths = (numbers(periods["end_ns"]) - numbers(periods["start_ns"]))[own]
    return min(lost / float(lengths.mean()), 1) if lengths.any() else None


def _saving(profile: Profile, analysis: Analysis, is_charged: Mask, lost: int) -> tuple[int, Basis]:
    """A captured straggler keeps its pace in a replay, so the saving is what the slowest of the others gains."""
    parties, members = [one.party for one in blame_of(profile).stragglers], analysis.matches.collectives
    is_late = np.isin(analysis.layout.party_of_call, parties)
    periods = profile.tables["periods"]
    runs, devices = numbers(periods["run"]), numbers(periods["device_id"])
    others = np.isin(runs, numbers(analysis.calls["run"])[~is_late])
    others &= ~np.isin(runs, numbers(analysis.calls["run"])[is_late])
    if not others.any() or not has_tasks(analysis).all():
        return lost, "upper_bound"
    graph, with_it = graph_of(profile), (members.sums(is_late | is_charged) > 0)[members.of_row]
    gains = graph.periods.durations - Change(graph).scale_waits(numbers(analysis.calls["task"])[with_it], 0).periods()
    by_device = group_by(runs[others], devices[others])
    means = by_device.sums(gains[others]) / by_device.sizes
    saving = max(0, round(means.min() if is_late.any() else means.mean()))
    return saving, "replay" if graph.tasks_are_linked else "upper_bound"


RULE = Rule(
    code="straggler",
    topic="communication",
    title="One rank delays the others",
    trigger="`/stragglers` lists a rank: another rank lost 5% of its steps to it, and it stands out.",
    saving="The other ranks do not wait in the collectives that it takes part in.",
    remedy="Compare that rank's account with another's. More kernel time points to uneven data or a slow device, and "
    "more host time to its data loader, its CPU binding or other work on its host.",
    fired_on_real_files=True,
    inspect=_inspect,
)
