"""The nodes at which periods start and end. Consecutive steps share one."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, equals, numbers
from npuscope.columns.joins import distinct_rows, find, latest, lookup
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.importer.clock import spans
from npuscope.schema.vocabulary import MARKER
from npuscope.step_time.edges import EdgeList, Kind
from npuscope.step_time.host import Host
from npuscope.step_time.lanes import Lanes
from npuscope.step_time.work import Devices, Work
from npuscope.storage.profile import Profile


class Bounds(NamedTuple):
    """In order of device and time."""

    devices: Ints
    times: Ints
    marks: Ints
    """The point on the program lane at which the host marked it, or -1."""
    is_first_work: Mask
    """Nothing but its first work says when this period starts."""


class Periods(NamedTuple):
    """The rows of the stored table."""

    devices: Ints
    steps: Ints
    starts: Ints
    ends: Ints
    start_bounds: Ints
    end_bounds: Ints
    bounds: Bounds

    @property
    def durations(self) -> Ints:
        return self.ends - self.starts


def periods_of(profile: Profile, devices: Devices, host: Host) -> Periods:
    table, ranges = profile.tables["periods"], profile.tables["steps"]
    runs, steps, starts, ends = (numbers(table[name]) for name in ("run", "step", "start_ns", "end_ns"))
    own = devices.find(runs, numbers(table["device_id"]))
    follows = ~first_of_group(own) & (starts == np.roll(ends, 1))
    ranges = ranges.filter(ranges["device_id"].is_null())
    rows = find((numbers(ranges["run"]), numbers(ranges["step"])), (runs, steps))

    def bounds(first: Ints, last: Ints) -> Ints:
        return np.append(first[~follows], last)

    marks = bounds(lookup(numbers(ranges["start_ns"]), rows), lookup(_marked_ends(profile, ranges), rows))
    bound_devices, times = bounds(own, own), bounds(starts, ends)
    is_marked = (marks >= 0) & (marks <= times)
    marks = np.where(is_marked, host.axis.points(host.process_of_device[bound_devices], marks), -1)
    opened = len(times) - len(ends)
    order = sort_order(bound_devices, times)
    places = np.argsort(order)
    end_bounds = places[opened:]
    start_bounds = np.roll(end_bounds, 1)
    start_bounds[~follows] = places[:opened]
    found = Bounds(bound_devices[order], times[order], marks[order], (~is_marked[order]) & (order < opened))
    return Periods(own, steps, starts, ends, start_bounds, end_bounds, found)


def _marked_ends(profile: Profile, ranges: pa.Table) -> Ints:
    """The last step that a marker opens lasts until its run's last task ends. The host marked nothing then: -1."""
    ends, is_open = numbers(ranges["end_ns"]), equals(ranges["found_by"], MARKER)
    if not is_open.any():
        return ends
    tasks, last_ends = profile.tables["tasks"], np.zeros(len(profile.runs), np.int64)
    np.maximum.at(last_ends, numbers(tasks["run"]), spans(tasks)[1])
    return np.where(is_open & (ends == last_ends[numbers(ranges["run"])]), -1, ends)


def add_bound_edges(
    edges: EdgeList, profile: Profile, host: Host, lanes: Lanes, work: Work, periods: Periods, nodes: dict[str, int]
) -> None:
    """A bound waits for the host's mark, for each stream's last work up to its step, and for the bound before it."""
    bounds, first = periods.bounds, nodes["bounds"]
    rows = np.flatnonzero(bounds.marks >= 0)
    marks = lanes.nodes(bounds.marks[rows])
    edges.add(Kind.BOUND, marks, first + rows, bounds.times[rows] - host.axis.times(lanes.points[marks]))

    rows = np.flatnonzero(bounds.is_first_work)
    begun = latest(work.devices, work.starts, bounds.devices[rows], bounds.times[rows])
    rows, begun = rows[begun >= 0], begun[begun >= 0]
    edges.add(Kind.BOUND, nodes["starts"] + begun, first + rows, bounds.times[rows] - work.starts[begun])

    rows = np.flatnonzero(~bounds.is_first_work)
    steps = numbers(profile.tables["tasks"]["step"])[work.tasks]
    own_bounds = lookup(periods.end_bounds, find((periods.devices, periods.steps), (work.devices, steps)))
    points = host.axis.points(bounds.devices[rows], bounds.times[rows])
    places = np.maximum(points.searchsorted(host.axis.points(work.devices, work.ends)), rows.searchsorted(own_bounds))
    counted = np.flatnonzero(np.append(bounds.devices[rows], -1)[places] == work.devices)
    counted = counted[sort_order(work.ends[counted])]
    codes, lasts = distinct_rows(places[counted], work.streams[counted])
    np.maximum.at(lasts, codes, np.arange(len(codes)))
    lasts = counted[lasts]
    targets = rows[places[lasts]]
    edges.add(Kind.BOUND, nodes["ends"] + lasts, first + targets, bounds.times[targets] - work.ends[lasts])

    is_later = ~first_of_group(bounds.devices[rows])
    earlier, later = np.roll(rows, 1)[is_later], rows[is_later]
    edges.add(Kind.BOUND, first + earlier, first + later, bounds.times[later] - bounds.times[earlier])
