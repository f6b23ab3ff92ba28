"""The nodes and edges of collectives. A collective waits for its peers until its release, and then transfers."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask, equals, numbers
from npuscope.columns.groups import Groups, group_by
from npuscope.columns.joins import find, latest, lookup, rows_of, shared_keys
from npuscope.step_time.causes import Cause
from npuscope.step_time.edges import ALWAYS, EdgeList, Kind
from npuscope.step_time.segments import Axis, covered, disjoint, union
from npuscope.step_time.work import Devices, Work, previous_on_stream
from npuscope.storage.profile import Profile

NO_WAIT_NS = 100_000
"""The rank that comes last still exchanges signals for about this long."""
LOGGED_WAIT, LOGGED_TRANSFER = "Notify Wait", "SDMA"
_ROUNDING_NS = 2


class Waits(NamedTuple):
    """What is known of collective tasks."""

    tasks: Ints
    wait_ns: Ints
    """-1 if it is unknown."""
    is_measured: Mask
    """False if the wait was only inferred from the durations of the members."""
    matches: Ints
    """Equal for the members of one collective, or -1."""
    last_is_captured: Mask
    """True where the rank that came last is known to be among those members."""


class Collectives(NamedTuple):
    work: Ints
    waits: Ints
    meetings: Ints
    """The members of one collective share a meeting: the node at which the last of them arrives."""
    least_waits: Ints
    """Among the members."""
    waits_for_absent: Mask
    unknown_waits: int


def collectives_of(profile: Profile, devices: Devices, work: Work, known: Waits, axis: Axis) -> Collectives:
    rows = np.flatnonzero(work.causes == Cause.TRANSFER)
    places = find((known.tasks,), (work.tasks[rows],))
    stated, matches = lookup(known.wait_ns, places), lookup(known.matches, places)
    if len(unmeasured := np.flatnonzero(~lookup(known.is_measured, places, False))):
        logged = _logged_waits(profile, devices, rows_of(work, rows[unmeasured]), axis)
        stated[unmeasured[logged >= 0]] = logged[logged >= 0]
    waits = np.clip(stated, 0, work.ends[rows] - work.starts[rows])
    members = group_by(np.where(matches < 0, -1 - np.arange(len(rows)), matches))
    # A member whose own links are done waits for the slowest link. That is still the transfer, and no peer is late.
    transfers = work.ends[rows] - work.starts[rows] - waits
    excess = members.maxima(transfers * (stated >= 0))[members.of_row] - transfers
    waits -= np.minimum(excess, waits) * (excess > NO_WAIT_NS)
    least = members.minima(waits)[members.of_row]
    is_absent = (least > NO_WAIT_NS) & ~lookup(known.last_is_captured, places, False)
    return Collectives(rows, waits, members.of_row, least, is_absent, int(np.count_nonzero(stated < 0)))


def _logged_waits(profile: Profile, devices: Devices, collectives: Work, axis: Axis) -> Ints:
    """Level 0 logs the pieces on their streams only. A wait counts while the device moves no data. -1 without any."""
    tasks = profile.tables["tasks"]
    starts, streams = numbers(tasks["start_ns"]), numbers(tasks["stream_id"])
    ends = starts + numbers(tasks["duration_ns"])
    waits, moves = (np.flatnonzero(equals(tasks["name"], name)) for name in (LOGGED_WAIT, LOGGED_TRANSFER))
    keys = shared_keys((collectives.devices, collectives.stream_ids), (devices.of_task[waits], streams[waits]))
    owners = latest(keys[0], collectives.starts, keys[1], starts[waits] + _ROUNDING_NS)
    waits, owners = waits[owners >= 0], owners[owners >= 0]
    spans = np.maximum(starts[waits], collectives.starts[owners]), np.minimum(ends[waits], collectives.ends[owners])
    rows, *spans_left = disjoint(*(axis.points(collectives.streams[owners], side) for side in spans))
    owners = owners[rows]
    opened, closed = (axis.points(collectives.devices[owners], axis.times(side)) for side in spans_left)
    moving = union(*(axis.points(devices.of_task[moves], side[moves]) for side in (starts, ends)))
    groups = Groups(owners, np.bincount(owners, minlength=len(collectives.tasks)))
    return np.where(groups.sizes > 0, groups.sums(closed - opened - covered(*moving, opened, closed)), -1)


def add_peer_edges(edges: EdgeList, work: Work, collectives: Collectives, nodes: dict[str, int], origins: Ints) -> None:
    """`nodes` has the first node of each sort, and `origins` the start of each device's first period.

    Waits are compared, never times, so the ranks' clocks do not matter. A rank that was not captured keeps its recorded
    pace: it arrives as long after the previous collective as it did.
    """
    rows, waits, meetings, least, is_absent, _ = collectives
    starts, meetings = nodes["starts"] + rows, nodes["meetings"] + meetings
    releases, lags = nodes["releases"] + np.arange(len(rows)), np.where(is_absent, 0, least)
    own = edges.add(Kind.OWN_START, starts, releases, waits, lags)
    edges.binds(own[~is_absent & ((waits <= NO_WAIT_NS) | (waits == least))], ALWAYS)
    edges.add(Kind.PEER, starts, meetings, waits - least)
    edges.add(Kind.PEER, meetings, releases, least, lags)

    previous = lookup(rows, previous_on_stream(work.streams[rows]))[is_absent]
    rows, devices = rows[is_absent], work.devices[rows[is_absent]]
    sources = np.where(previous < 0, nodes["origins"] + devices, nodes["ends"] + previous)
    distances = work.starts[rows] + waits[is_absent] - np.where(previous < 0, origins[devices], work.ends[previous])
    edges.binds(edges.add(Kind.ABSENT, sources, releases[is_absent], distances), ALWAYS)
