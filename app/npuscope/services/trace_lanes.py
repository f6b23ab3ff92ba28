"""Gives tracks the processes and threads of a Chrome trace, named as the vendor's traces name them."""

import numpy as np

from npuscope.schema.json_values import Row
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.slices import WindowFilter, layers
from npuscope.storage.profile import Profile

_FIRST_TID = 10**9
"""Readers take a small tid for a stream's id."""


class Lanes:
    """Perfetto drops a slice that crosses another on its thread, so those get further threads of the same name."""

    def __init__(self, profile: Profile, wanted: WindowFilter) -> None:
        self._profile = profile
        self._pids: dict[tuple[int, str, int | None], int] = {}
        self._lanes: dict[tuple[int, int], int] = {}
        self.metadata: list[Row] = []
        self.places = [""]
        """The `pid` and `tid` members of each lane's events."""
        self.of_slice = np.zeros(len(profile.tables["slices"]), np.int32)
        """0 for a slice that is left out."""
        starts, durations = (profile.numbers("slices", name) for name in ("start_ns", "duration_ns"))
        above = slice(0, 0)
        for track, depth, rows in layers(profile, wanted):
            # A slice stays on its track's main thread if it lies within a slice of the row above that is there too.
            main = self._lane(track, track.range_depths)
            around = starts[above].searchsorted(starts[rows], "right") - 1
            ends = np.where(self.of_slice[above] == main, starts[above] + durations[above], -1)
            nests = (np.append(ends, -1)[around] >= starts[rows] + durations[rows]) | (depth == track.range_depths)
            self.of_slice[rows] = np.where(nests, main, 0 if nests.all() else self._lane(track, depth))
            above = rows

    def pid(self, track: Track, process: str) -> int:
        key = (track.run, process, device := track.device_id)
        if key not in self._pids:
            pid = self._pids[key] = len(self._pids) + 1
            name = process if track.holds_tasks else process + self._whose(track)
            self.metadata.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
            if device is not None:
                label = {"labels": f"NPU {device}"}
                self.metadata.append({"ph": "M", "name": "process_labels", "pid": pid, "args": label})
        return self._pids[key]

    def _lane(self, track: Track, depth: int) -> int:
        if (track.id, depth) not in self._lanes:
            process, thread = self._names(track)
            pid, tid = self.pid(track, process), _FIRST_TID + len(self.places)
            self.metadata.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": thread}})
            self._lanes[track.id, depth] = len(self.places)
            self.places.append(f'"pid":{pid},"tid":{tid}')
        return self._lanes[track.id, depth]

    def _names(self, track: Track) -> tuple[str, str]:
        if not track.holds_tasks:
            return track.process, track.name
        if track.stream_id is not None:
            return "Ascend Hardware", track.name + self._whose(track)
        tasks, task = self._profile.tables["tasks"], self._profile.tables["slices"]["task"][track.bounds[0]].as_py()
        if tasks["kind"][task].as_py() != COMMUNICATION:
            return "Ascend Hardware", f"Stream unknown: {track.name}{self._whose(track)}"
        group = tasks["group"][task].as_py()
        return "Communication", (f"Group {group} Communication" if group else "Communication") + self._whose(track)

    def _whose(self, track: Track) -> str:
        rank = track.rank
        owner = f"run {track.run}" if rank is None else f"rank {rank}"
        return f" ({owner})" if len(self._profile.runs) > 1 else ""
