"""The ranks that delay the job, with a verdict in words, and each rank's waits by step."""

from typing import Literal, NamedTuple

import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.advice.wording import duration, plural
from npuscope.columns.arrays import numbers
from npuscope.schema.json_values import Row
from npuscope.services.communication.analysis import Analysis, analysis_of
from npuscope.services.communication.blame import Blame, blame_of
from npuscope.services.communication.by_step import waits_by_step
from npuscope.services.communication.layout import Party
from npuscope.services.communication.reporting import some_ranks
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, Page, Selection
from npuscope.services.tasks import DeviceFilter
from npuscope.storage.profile import Profile

Verdict = Literal["straggler", "none", "unknown", "no_collectives"]

_COLUMNS = pa.schema(
    [
        *((name, pa.int64()) for name in ("rank", "run", "device_id", "capture", "caused_wait_ns")),
        ("captured", pa.bool_()),
        *((name, pa.int64()) for name in ("last_count", "collective_count", "waiting_rank", "waiting_ns")),
        ("waiting_share", pa.float64()),
        ("all_seen", pa.bool_()),
        ("message", pa.string()),
    ]
)


class StragglerFilter(Filter):
    rank: Integer | None = None
    captured: bool | None = None


class Straggler(BaseModel):
    id: int
    rank: int | None
    run: int | None = Field(description="Null if its profile is not in the upload.")
    device_id: int | None
    capture: int
    caused_wait_ns: int = Field(description="What the captured ranks lost to it, summed, so it can exceed the step.")
    captured: bool = Field(description="Whether the upload has its profile or its summaries.")
    last_count: int = Field(description="How many collectives it arrived last in.")
    collective_count: int = Field(description="How many collectives it was seen in.")
    waiting_rank: int | None = Field(description="The rank that lost most to it.")
    waiting_ns: int = Field(description="What that rank lost to it.")
    waiting_share: float = Field(description="That, as a share of that rank's steps, from first kernel to last.")
    all_seen: bool = Field(description="False if a member that is not seen may have been later still.")
    message: str


class Stragglers(Page[Straggler]):
    verdict: Verdict = Field(description="`unknown` if ranks waited long, and the upload cannot show for whom.")
    message: str = Field(description="The verdict in words.")


class Wait(BaseModel):
    """One rank in one step. An absent rank has a row where others are known to have waited for it."""

    id: int
    capture: int
    run: int | None
    rank: int | None
    device_id: int | None
    step: int | None
    captured: bool
    straggler: bool = Field(description="Whether `/stragglers` lists it.")
    collective_count: int
    communication_ns: int | None = Field(description="The summed duration of its collectives.")
    transfer_ns: int | None
    wait_ns: int | None
    caused_wait_ns: int | None
    send_receive_wait_ns: int | None = Field(description="The part of `wait_ns` in sends and receives.")
    bubble_ns: int | None = Field(description="Its waits for other pipeline stages, outside kernels.")


class Found(NamedTuple):
    table: pa.Table
    verdict: Verdict
    message: str


@listing("/stragglers", Stragglers, tag="communication")
def list_stragglers(profile: Profile, query: StragglerFilter) -> Selection:
    """The ranks that others wait for, the most waiting first. It is empty when no rank stands out."""
    table, verdict, message = stragglers_of(profile)
    return Selection(table, query.conditions(table), page_fields={"verdict": verdict, "message": message})


@listing("/waits", Page[Wait], tag="communication")
def list_waits(profile: Profile, query: DeviceFilter) -> Selection:
    """For each rank and step: its time in transfers, how long it waited, and how long others waited for it."""
    waits = waits_by_step(profile).drop_columns("party")
    return Selection(waits, query.conditions(waits))


def stragglers_of(profile: Profile) -> Found:
    analysis, blame = analysis_of(profile), blame_of(profile)
    rows = [_row(analysis, blame, place) for place in range(len(blame.stragglers))]
    table = pa.Table.from_pylist(rows, _COLUMNS)
    if rows:
        others = [row["rank"] for row in rows[1:] if row["rank"] not in (None, rows[0]["rank"])]
        also = f" {some_ranks(others).capitalize()} also {'stands' if len(others) == 1 else 'stand'} out."
        return Found(table, "straggler", rows[0]["message"] + also * bool(others))
    if not len(analysis.calls) and _has_unlisted_collectives(profile):
        message = (
            "This upload does not list the collectives, so it cannot show who was late. Add each rank's trace or "
            "profiler database, or its communication.json from a capture at level 1."
        )
        return Found(table, "unknown", message)
    if not len(analysis.calls):
        return Found(table, "no_collectives", "No collectives were recorded.")
    if blame.most_unexplained is None:
        return Found(table, "none", "No rank stands out.")
    took = numbers(analysis.calls["duration_ns"])[analysis.layout.party_of_call == blame.most_unexplained].sum()
    message = (
        f"Collectives took {duration(int(took))}, but this upload cannot show who was late. Upload every rank, or "
        "capture at level 1."
    )
    return Found(table, "unknown", message)


def _has_unlisted_collectives(profile: Profile) -> bool:
    """Whether a summary shows traffic, or step times that do not rule it out."""
    times = numbers(profile.tables["summary_steps"]["communication_ns"])
    return bool(len(profile.tables["summary_links"]) or times.any())


def _row(analysis: Analysis, blame: Blame, place: int) -> Row:
    found = blame.stragglers[place]
    party, victim = (analysis.layout.parties[one] for one in (found.party, found.victim))
    share, steps = (
        found.victim_lost_ns / max(int(blame.windows.total[found.victim]), 1),
        blame.windows.steps[found.victim],
    )
    late, waiting = _title(party, victim), _title(victim, party)
    if found.unseen == 0:
        message = (
            f"{late.capitalize()} arrived last in {found.last_count:,} of {plural(found.seen_count, 'collective')}."
        )
    else:
        others = {None: "Others may not be", 1: "1 other is not"}.get(found.unseen, f"{found.unseen} others are not")
        message = f"Of the ranks seen, {late} arrived last. {others} seen, and one may have been later still."
    whole = "the step" if steps == 1 else f"its {steps:,} steps"
    message += f" {waiting.capitalize()} waited {duration(found.victim_lost_ns)} for it, {share:.0%} of {whole}."
    message += " Its profile is not in this upload. Upload it to see why it was late." * (party.run is None)
    return {
        **party._asdict(),
        "caused_wait_ns": found.caused_ns,
        "captured": party.run is not None,
        "last_count": found.last_count,
        "collective_count": found.seen_count,
        "waiting_rank": victim.rank,
        "waiting_ns": found.victim_lost_ns,
        "waiting_share": share,
        "all_seen": found.unseen == 0,
        "message": message,
    }


def _title(party: Party, other: Party) -> str:
    if party.rank is not None and party.rank != other.rank:
        return f"rank {party.rank}"
    return f"device {party.device_id}" if party.device_id not in (None, other.device_id) else f"run {party.run}"
