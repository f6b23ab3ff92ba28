"""What each process and thread of a trace is: its name, its device, and whether its events are device tasks."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import msgspec
import numpy as np

from npuscope.decoders.file_names import named_device
from npuscope.decoders.trace.events import Signature, Trace
from npuscope.decoders.trace.labels import label
from npuscope.decoders.trace.scan.output import ASYNC
from npuscope.schema.collectives import group_hash
from npuscope.schema.privacy import without_addresses
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import HEADINGS, PYTHON_FRAME, Role


class Lane(IntEnum):
    SLICE = 0
    STREAM = 1
    """A task on one of an NPU's streams."""
    COLLECTIVE = 2
    PLANE = 3
    """A piece of a collective, which a stream's lane usually shows too."""
    GPU_KERNEL = 4
    GPU_COPY = 5
    DERIVED = 6
    """An interval that the exporter computed from the tasks."""


_HARDWARE, _COMMUNICATION, _OVERLAP = "Ascend Hardware", "Communication", "Overlap Analysis"
_WHOLE_REAL, _PACKED_PID = re.compile(r"^(-?[0-9]+)\.0$"), re.compile(r"[0-9]{4,19}")
_VENDOR_PROCESSES = {
    _HARDWARE: re.compile(r"Ascend\sHardware|Task\sScheduler"),
    _COMMUNICATION: re.compile(r"(?<![A-Za-z])(HCCL|Communication)(?![A-Za-z])"),
    _OVERLAP: re.compile(r"Overlap\sAnalysis"),
}
"""Searched for, since tools that merge ranks add to a process's name."""
_HOST_PROCESSES = {
    "Python": Role.FRAMEWORK,
    "MindSpore": Role.FRAMEWORK,
    "CANN": Role.CANN,
    "Python GC": Role.GARBAGE_COLLECTION,
}
_GPU_LANES = {
    "kernel": Lane.GPU_KERNEL,
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), Lane.GPU_COPY),
}
_TELLTALE_KEYS = {'"Task Type"': _HARDWARE, '"alg_type"': _COMMUNICATION, '"notify_id"': _COMMUNICATION}
_OVERLAP_SLICES = {"Computing", "Communication", "Communication(Not Overlapped)", "Free"}

_MSTX_ARGS = re.compile(r'"(mark_id|Message_type)"\s*:[^,]*,\s*"event_type"')
_DEVICE_LABEL = re.compile(r"(NPU|GPU|XPU|MTIA) ?(\d{1,9})?")
_GROUP = re.compile(r"Group (.+?)(?: Aicpu)? Communication")
_RANK_TAG = re.compile(r"^\[[^\]]+\]|rank[ _-]?\d+|_\d+$", re.IGNORECASE)
_HOST_IN_PACKED_PID = 31
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


@dataclass(frozen=True)
class Process:
    name: str
    device_id: int | None
    role: Role | None = None


class Lanes:
    def __init__(self, trace: Trace, path: str) -> None:
        self._trace = trace
        self._facts: dict[str, dict[str, str]] = defaultdict(dict)
        self._threads: dict[tuple[str, str], str] = {}
        for item in trace.metadata:
            args = _OBJECT.decode(item.args) if item.args.startswith("{") else {}
            stated = next((label(bytes(args[key])) for key in ("name", "labels", "sort_index") if key in args), None)
            if stated is not None and item.name == "thread_name":
                self._threads[item.pid, item.tid] = stated.strip()
            elif stated is not None:
                self._facts[item.pid][item.name] = _plain(stated.strip())
        example_rows = np.full(len(trace.signatures), -1)
        example_rows[trace.spans.signature] = np.arange(len(trace.spans.signature))
        self._examples = dict(zip(trace.signatures, example_rows.tolist(), strict=True))
        for signature in trace.signatures:
            if "process_name" not in self._facts[signature.pid] and (name := self._inferred_process(signature)):
                self._facts[signature.pid]["process_name"] = name
        self.processes = self._name_processes(path)
        self.process_codes = trace.codes(lambda signature: signature.pid)
        self.rank_tags = [self._rank_tag(pid) for pid in self.processes]

    def lane(self, signature: Signature) -> Lane:
        process = _vendor_process(self.processes[signature.pid].name)
        thread = self._threads.get((signature.pid, signature.tid))
        if process == _OVERLAP:
            return Lane.DERIVED
        if signature.phase not in ("X", "B"):
            return Lane.SLICE
        if process == _HARDWARE:
            is_stream = thread.lower().startswith("stream") if thread else '"Task Type"' in self._args(signature)
            return Lane.STREAM if is_stream else Lane.SLICE
        if process == _COMMUNICATION:
            if thread.startswith("Plane") if thread else '"notify_id"' in self._args(signature):
                return Lane.PLANE
            is_group = "Communication" in thread if thread else '"alg_type"' in self._args(signature)
            return Lane.COLLECTIVE if is_group else Lane.SLICE
        lane = _GPU_LANES.get(signature.category.lower(), Lane.SLICE)
        return lane if lane == Lane.SLICE or '"stream"' in self._args(signature) else Lane.SLICE

    def track(self, signature: Signature) -> Track:
        process = self.processes[signature.pid]
        if signature.category == PYTHON_FRAME and process.device_id is not None:  # Kineto can give these a GPU's pid
            process = Process(HEADINGS[Role.FRAMEWORK], None)
        if signature.phase in ASYNC:
            name = f"Async {signature.category}".strip()
        else:
            name = self._threads.get((signature.pid, signature.tid)) or _titled("Thread", _plain(signature.tid))
        return Track(process.name, without_addresses(name), device_id=process.device_id, role=process.role)

    def plane(self, signature: Signature) -> int | None:
        match = re.match(r"Plane ([0-9]{1,9})\b", self._threads.get((signature.pid, signature.tid), ""))
        return int(match[1]) if match else None

    def group(self, signature: Signature) -> str | None:
        match = _GROUP.fullmatch(self._threads.get((signature.pid, signature.tid), ""))
        return without_addresses(match[1]) or None if match else None

    def group_hash(self, signature: Signature) -> str | None:
        match = _GROUP.fullmatch(self._threads.get((signature.pid, signature.tid), ""))
        return group_hash(match[1]) if match else None

    def group_lane(self, signature: Signature) -> int | None:
        """A number that a group's lane shares with its planes, which are the lanes after it."""
        if not signature.tid.isdecimal() or len(signature.tid) > 18:
            return None
        place = bisect_right(self._group_lanes, (signature.pid, int(signature.tid))) - 1
        return place if place >= 0 and self._group_lanes[place][0] == signature.pid else None

    @cached_property
    def _group_lanes(self) -> list[tuple[str, int]]:
        numbered = (one for one in self._trace.signatures if one.tid.isdecimal() and len(one.tid) <= 18)
        return sorted({(one.pid, int(one.tid)) for one in numbered if self.lane(one) == Lane.COLLECTIVE})

    def _rank_tag(self, pid: str) -> str:
        """What the processes of one rank share in a merged trace: what the merging tool added, or the host's pid."""
        name = self._facts[pid].get("process_name", "")
        if tag := _RANK_TAG.search(pid) or _RANK_TAG.search(name):
            return tag[0]
        pid = _plain(pid)
        return str(int(pid) // 1024) if _is_packed(pid) and (name == "CANN" or _vendor_process(name)) else pid

    def _args(self, signature: Signature) -> str:
        row = self._examples[signature]
        args = int(self._trace.spans.args[row]) if row >= 0 else -1
        return self._trace.args.objects[args] if args >= 0 else ""

    def _inferred_process(self, signature: Signature) -> str | None:
        """msprof names a process after its events, so a trace that was cut off can lack the name."""
        if (row := self._examples[signature]) < 0 or signature.category:
            return None
        args = self._args(signature)
        if len(args) <= len("{}") and _is_packed(_plain(signature.pid)):
            return _OVERLAP if self._trace.names[self._trace.spans.name[row]].as_py() in _OVERLAP_SLICES else None
        return (
            "CANN" if '"item_id"' in args else next((name for key, name in _TELLTALE_KEYS.items() if key in args), None)
        )

    def _name_processes(self, path: str) -> dict[str, Process]:
        found = {}
        # msprof gives MSTX ranges a process of their own, which has the program's name.
        with_ranges = {
            one.pid for one in self._trace.signatures if not one.category and _MSTX_ARGS.search(self._args(one))
        }
        for pid in dict.fromkeys(signature.pid for signature in self._trace.signatures):
            facts = self._facts[pid]
            name = facts.get("process_name") or _titled("Process", _plain(pid))
            device = _DEVICE_LABEL.fullmatch(facts.get("process_labels", ""))
            device_id = None
            if device and device[2]:
                device_id = int(device[2])
                name = name if device[1] == "NPU" else device[0]
            elif device or _vendor_process(name) in (_HARDWARE, _COMMUNICATION):
                device_id = _unlabelled_device(_plain(pid), facts.get("process_sort_index"), path)
            found[pid] = Process(
                name,
                device_id,
                _HOST_PROCESSES.get(name, Role.USER_RANGES if pid in with_ranges and device_id is None else None),
            )
        active = {signature.pid for signature in self._trace.signatures if signature.phase != "M"}
        namesakes = Counter(found[pid] for pid in active)
        return {
            pid: replace(process, name=f"{process.name} ({pid})") if namesakes[process] > 1 else process
            for pid, process in found.items()
        }


def _vendor_process(name: str) -> str | None:
    return next((process for process, pattern in _VENDOR_PROCESSES.items() if pattern.search(name)), None)


def _plain(identifier: str) -> str:
    """A trace that went through a data frame has 7.0 for 7."""
    return _WHOLE_REAL.sub(r"\1", identifier)


def _is_packed(pid: str) -> bool:
    return bool(_PACKED_PID.fullmatch(pid))


def _unlabelled_device(pid: str, sort_index: str | None, path: str) -> int | None:
    """msprof packs a pid as host pid × 1024 + sort index × 32 + device. In 2023 only the path told the device."""
    if _is_packed(pid):
        index, device_id = divmod(int(pid) % 1024, 32)
        if sort_index in (None, str(index)) and device_id != _HOST_IN_PACKED_PID:
            return device_id
    return named_device(path)


def _titled(kind: str, identifier: str) -> str:
    """A number needs a word before it; other ids are names already."""
    return f"{kind} {identifier}" if identifier.lstrip("-").isdigit() else identifier or kind
