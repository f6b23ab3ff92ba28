"""Finds the work on another stream that a task waited for."""

import numpy as np
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, equals, matches, numbers
from npuscope.columns.intervals import BEFORE, FOREVER
from npuscope.columns.joins import find, latest, lookup
from npuscope.step_time.host import Host
from npuscope.step_time.work import Devices, Finished, Work
from npuscope.storage.profile import Profile

_WAIT_TASK, _WAIT_RECORD, _WAIT_CALL = "EVENT_WAIT", "Stream Wait Event", r"^(cuda|cu|hip)StreamWaitEvent"


def crossings(profile: Profile, devices: Devices, host: Host, work: Work, ready: Ints) -> tuple[Ints, Ints]:
    """Pairs of the awaited and the waiting work. `ready` is when each one's stream and launch let it start."""
    finished = Finished(work, work.devices, host.axis)
    awaited, waiting, has_records = _by_event_ids(profile, devices, work)
    pairs = [(awaited, waiting), _by_wait_tasks(profile, devices, work, finished)]

    # With no record of the wait, a guess is kept only if it explains the task's start.
    after_call = _after_wait_calls(profile, host, work)
    is_guessed = work.in_graph | (work.launched == BEFORE) | work.lacks_stream
    is_guessed[after_call[~has_records[work.devices[after_call]]]] = True
    rows = np.flatnonzero(is_guessed)
    before = np.where(work.in_graph[rows] | (work.launched[rows] == BEFORE), FOREVER, work.launched[rows])
    awaited = finished.last_done(work.devices[rows], work.starts[rows], before, work.streams[rows].astype(np.int64))
    pairs.append((np.where(work.ends[awaited] > ready[rows], awaited, -1), rows))

    awaited, waiting = map(np.concatenate, zip(*pairs, strict=True))
    return awaited[(awaited >= 0) & (waiting >= 0)], waiting[(awaited >= 0) & (waiting >= 0)]


def _by_wait_tasks(profile: Profile, devices: Devices, work: Work, finished: Finished) -> tuple[Ints, Ints]:
    """Ascend records no event ids. A wait is for the work on another stream that ended last before the wait did."""
    tasks = profile.tables["tasks"]
    waits = np.flatnonzero(equals(tasks["name"], _WAIT_TASK))
    if not len(waits):
        return waits, waits
    starts = numbers(tasks["start_ns"])[waits]
    streams = _streams(work, devices.of_task[waits].astype(np.int64), numbers(tasks["stream_id"])[waits])
    waiting = latest(work.streams[::-1], -work.starts[::-1], streams, -starts)
    ends = (starts + numbers(tasks["duration_ns"])[waits])[waiting >= 0]
    waiting = len(work.starts) - 1 - waiting[waiting >= 0]
    before = np.where(work.in_graph[waiting] | (work.launched[waiting] == BEFORE), FOREVER, work.launched[waiting])
    return finished.last_done(work.devices[waiting], ends, before, work.streams[waiting].astype(np.int64)), waiting


def _by_event_ids(profile: Profile, devices: Devices, work: Work) -> tuple[Ints, Ints, np.ndarray]:
    """Kineto's records name both streams and both calls, by ids that rise with time. Also marks their devices."""
    slices, has_records = profile.tables["slices"], np.zeros(len(devices.runs) + 1, np.bool_)
    records = np.flatnonzero(equals(slices["name"], _WAIT_RECORD))
    if not len(records):
        return records, records, has_records
    objects, tracks = profile.args.take(numbers(slices["args"])[records]), numbers(slices["track"])[records]

    def member(name: str) -> Ints:
        digits = pc.extract_regex(objects, rf'"{name}"\s*:\s*(?P<digits>[0-9]{{1,15}})')
        return numbers(pc.struct_field(digits, 0).cast("int64"))

    own = devices.find(*(numbers(profile.tables["tracks"][name])[tracks] for name in ("run", "device_id")))
    ids, recorded = numbers(profile.tables["tasks"]["task_id"])[work.tasks], member("wait_on_cuda_event_record_corr_id")
    has_records[own[recorded >= 0]] = True
    awaited = latest(work.streams, ids, _streams(work, own, member("wait_on_stream")), recorded)
    waiting = latest(work.streams[::-1], -ids[::-1], _streams(work, own, member("stream")), -member("correlation"))
    waiting = np.where((waiting < 0) | (recorded < 0), -1, len(ids) - 1 - waiting)
    return np.where(work.ends[awaited] <= work.starts[waiting], awaited, -1), waiting, has_records


def _streams(work: Work, devices: Ints, stream_ids: Ints) -> Ints:
    """The streams of the work that have these ids, or -1."""
    examples = np.empty(int(work.streams.max()) + 1, np.int64)
    examples[work.streams] = np.arange(len(work.streams))
    found = find((work.devices[examples], work.stream_ids[examples]), (devices, stream_ids))
    return np.where(stream_ids < 0, -1, found)


def _after_wait_calls(profile: Profile, host: Host, work: Work) -> Ints:
    """The next work that a thread launched after each of its calls that makes a stream wait."""
    calls = np.flatnonzero(matches(profile.tables["slices"]["name"], _WAIT_CALL))
    if not len(calls):
        return calls
    rows = np.flatnonzero(work.calls >= 0)[::-1]
    threads, own = (host.thread_of_track[host.tracks[slices]] for slices in (work.calls[rows], calls))
    found = lookup(rows, latest(threads, -work.launched[rows], own, -host.starts[calls]))
    return found[found >= 0]
