"""Relates calls on the host to the gaps on the device, for the host rules."""

from typing import NamedTuple

import numpy as np

from npuscope.advice.cases import Costs
from npuscope.advice.devices import Gaps, devices_of
from npuscope.columns.arrays import Ints, Mask, contiguous, matches, numbers, take
from npuscope.columns.intervals import covered_until
from npuscope.columns.joins import innermost, latest, lookup, rows_of, spread
from npuscope.columns.sorting import first_of_group, group_starts, sort_order
from npuscope.importer.chains import threads_of
from npuscope.services.operators import labels
from npuscope.services.step_graph import graph_of
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile


class Windows(NamedTuple):
    """Host slices, once for each device of their run."""

    device: Ints
    start: Ints
    end: Ints
    slice: Ints


def slices_named(profile: Profile, pattern: str) -> Ints:
    """On the host only: Kineto repeats a range on the GPU's lanes."""
    rows = np.flatnonzero(matches(profile.tables["slices"]["name"], pattern))
    on_device: Mask = numbers(profile.tables["tracks"]["device_id"].is_valid())
    return np.compress(~on_device[profile.numbers("slices", "track")[rows]], rows)


def slices_of(profile: Profile, cause: Cause) -> Ints:
    """The calls that the account gives this cause."""
    return graph_of(profile).host.slices_of(cause)


def named(profile: Profile, slices: Ints, pattern: str) -> Mask:
    return matches(contiguous(profile.tables["slices"]["name"]).take(slices), pattern)


def spans(profile: Profile, slices: Ints) -> tuple[Ints, Ints]:
    starts = profile.numbers("slices", "start_ns")[slices]
    return starts, starts + profile.numbers("slices", "duration_ns")[slices]


def threads(profile: Profile, slices: Ints) -> Ints:
    return lookup(threads_of(profile.tracks), profile.numbers("slices", "track")[slices])


def windows(profile: Profile, slices: Ints) -> Windows:
    """By device and start, the longest first."""
    runs = numbers(profile.tables["tracks"]["run"])[profile.numbers("slices", "track")[slices]]
    first, stop = (devices_of(profile).run.searchsorted(runs, side) for side in ("left", "right"))
    rows, places = spread(stop - first)
    found = Windows(first[rows] + places, *spans(profile, slices[rows]), slices[rows])
    return rows_of(found, sort_order(found.device, found.start, -found.end))


def apart(found: Windows) -> Windows:
    """Each window without the time that an earlier one covers. Those with none left are dropped."""
    if not len(found.device):
        return found
    starts = np.maximum(found.start, covered_until(group_starts(found.device), found.start, found.end))
    return rows_of(found._replace(start=starts), starts < found.end)


def idle_under(profile: Profile, slices: Ints) -> Costs:
    """The time in which each slice is open and the device is idle. No time is counted twice."""
    found = apart(windows(profile, slices))
    return slice_costs(profile, found, devices_of(profile).idle_within(found.device, found.start, found.end))


def slice_costs(profile: Profile, found: Windows, ns: Ints) -> Costs:
    names = contiguous(profile.tables["slices"]["name"]).take(found.slice)
    return Costs(found.device, ns, np.full(len(ns), -1), found.slice, names)


def gap_costs(profile: Profile, gaps: Gaps) -> Costs:
    """Each gap is named after the task that ends it."""
    slices = lookup(profile.numbers("tasks", "slice"), gaps.task)
    names = take(labels(profile, "type"), gaps.task)
    return Costs(gaps.device, gaps.end - gaps.start, gaps.task, slices, names, lambda _: "the gap before it")


def scaled_gaps(profile: Profile, device: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Windows in the form that `Change.scale_gaps` takes."""
    devices = devices_of(profile)
    return devices.run[device], devices.device_id[device], starts, ends


def synchronising_calls(profile: Profile) -> Ints:
    """The calls that wait for the device. A copy that waits is judged as a copy."""
    calls = slices_of(profile, Cause.SYNCHRONISATION)
    return np.union1d(calls[~named(profile, calls, "Memcpy")], slices_named(profile, "^aten::_local_scalar_dense$"))


def stalls(profile: Profile, calls: Ints) -> Costs:
    """The gaps that begin during a call and in which it returns. Each goes to the outermost such call."""
    found, gaps = windows(profile, calls), devices_of(profile).gaps
    gap = latest(gaps.device, gaps.start, found.device, found.end)
    stalled = np.flatnonzero(
        (lookup(gaps.task, gap) >= 0) & (lookup(gaps.start, gap) >= found.start) & (found.end <= lookup(gaps.end, gap))
    )
    stalled = stalled[sort_order(gap[stalled])]
    stalled = stalled[first_of_group(gap[stalled])]
    return slice_costs(profile, rows_of(found, stalled), (gaps.end - gaps.start)[gap[stalled]])


def calls_around(profile: Profile, calls: Ints, slices: Ints) -> Ints:
    """For each slice, the innermost of the calls in which it ends on its thread, or -1."""
    ends = spans(profile, slices)[1]
    return lookup(calls, innermost(threads(profile, calls), *spans(profile, calls), threads(profile, slices), ends))


def blocking_copies(profile: Profile) -> Ints:
    """The `aten::copy_` calls in which their thread waits for the device."""

    def compute() -> Ints:
        waits = slices_of(profile, Cause.SYNCHRONISATION)
        copies = calls_around(profile, slices_named(profile, "^aten::copy_$"), waits)
        return np.unique(copies[copies >= 0])

    return profile.remember("blocking copies", compute)
