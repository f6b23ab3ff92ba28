"""Synthetic allocator snapshots, from a plain, slow copy of the caching allocator's rules."""

import pickle
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

MIB = 1 << 20
TORCH = "/opt/env/lib/python3.11/site-packages/torch"

Record = dict[str, Any]


@dataclass(eq=False)
class Block:
    address: int
    size: int
    request: int = 0
    state: str = "inactive"
    frames: list[Record] = field(default_factory=list)


@dataclass(eq=False)
class Segment:
    stream: int
    is_small: bool
    blocks: list[Block]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)


@cache
def _frame(text: str) -> Record:
    """PyTorch shares a frame among all the stacks that have it."""
    filename, line, name = re.split(r"\((\d+)\): ", text)
    return {"name": name, "filename": filename, "line": int(line)}


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Allocator:
    def __init__(self, pad: int = 32, expandable: bool = False, device: int = 0) -> None:
        self.pad, self.expandable, self.device = pad, expandable, device
        self.segments: list[Segment] = []
        self.entries: list[Record] = []
        self._next_address = 0x12C0_0000_0000

    def allocate(self, request: int, *stack: str, stream: int = 0) -> Block:
        """`stack` is innermost first."""
        size = max(_round_up(request + self.pad, 512), 512)
        own = [one for one in self.segments if (one.stream, one.is_small) == (stream, size <= MIB)]
        holes = [
            (one, block) for one in own for block in one.blocks if block.state == "inactive" and block.size >= size
        ]
        segment, block = min(holes, key=self._preference) if holes else self._reserve(size, stream, own)
        if (rest := block.size - size) > (0 if segment.is_small or self.expandable else MIB):
            segment.blocks.insert(segment.blocks.index(block) + 1, Block(block.address + size, rest))
            block.size = size
        block.request, block.state, block.frames = request, "active_allocated", list(map(_frame, stack))
        self._record("alloc", block.address, request, stream, block.frames)
        return block

    def request_free(self, block: Block) -> None:
        block.state = "active_pending_free"
        self._record("free_requested", block.address, block.request, self._home(block).stream, block.frames)

    def free(self, block: Block) -> None:
        if block.state == "active_allocated":
            self.request_free(block)
        segment, block.state = self._home(block), "inactive"
        self._record("free_completed", block.address, block.request, segment.stream, block.frames)
        merged: list[Block] = []
        for one in segment.blocks:
            if merged and merged[-1].state == one.state == "inactive":
                merged[-1] = Block(merged[-1].address, merged[-1].size + one.size)
            else:
                merged.append(Block(one.address, one.size) if one is block else one)
        segment.blocks = merged

    def empty_cache(self) -> None:
        """Of an expandable segment, this gives back only the pages at its top."""
        for segment in list(self.segments):
            top, page = segment.blocks[-1], (2 if segment.is_small else 20) * MIB
            released = top.size // page * page if self.expandable else top.size * (len(segment.blocks) == 1)
            if top.state == "inactive" and released:
                top.size -= released
                action = "segment_unmap" if self.expandable else "segment_free"
                self._record(action, top.address + top.size, released, segment.stream, [])
                segment.blocks = [block for block in segment.blocks if block.size]
        self.segments = [segment for segment in self.segments if segment.blocks]

    def fail(self, size: int, device_free: int, *stack: str) -> None:
        frames = list(map(_frame, stack))
        self.entries.append({"action": "oom", "device_free": device_free, "size": size, "stream": 0, "frames": frames})

    def snapshot(self) -> Record:
        segments = [
            {
                "device": self.device,
                "address": segment.blocks[0].address,
                "total_size": segment.size,
                "stream": segment.stream,
                "segment_pool_id": (0, 0),
                "segment_type": "small" if segment.is_small else "large",
                "is_expandable": self.expandable,
                "blocks": [
                    {"address": one.address, "size": one.size, "requested_size": one.request, "state": one.state}
                    | {"frames": one.frames}
                    for one in segment.blocks
                ],
            }
            for segment in self.segments
        ]
        return {"segments": segments, "device_traces": [*([] for _ in range(self.device)), self.entries]}

    def pickled(self, protocol: int = 4) -> bytes:
        return pickle.dumps(self.snapshot(), protocol)

    def _preference(self, hole: tuple[Segment, Block]) -> tuple[bool, int, int]:
        segment, block = hole
        return self.expandable and block is segment.blocks[-1], block.size, block.address

    def _reserve(self, size: int, stream: int, own: list[Segment]) -> tuple[Segment, Block]:
        if self.expandable and own:
            segment = own[0]
        else:
            self._next_address += 1 << 34
            self.segments.append(segment := Segment(stream, size <= MIB, [Block(self._next_address, 0)]))
        if (top := segment.blocks[-1]).state != "inactive":
            segment.blocks.append(top := Block(top.address + top.size, 0))
        is_paged = self.expandable or size < 10 * MIB
        added = _round_up(size - top.size, (20 if size > MIB and is_paged else 2) * MIB)
        self._record("segment_map" if self.expandable else "segment_alloc", top.address + top.size, added, stream, [])
        top.size += added
        return segment, top

    def _home(self, block: Block) -> Segment:
        return next(segment for segment in self.segments if block in segment.blocks)

    def _record(self, action: str, address: int, size: int, stream: int, frames: list[Record]) -> None:
        self.entries.append({"action": action, "addr": address, "size": size, "stream": stream, "frames": frames})


def training(
    steps: int = 3, layers: int = 6, leak_bytes: int = 24 * MIB, fails: bool = False, expandable: bool = False
) -> Allocator:
    """A model that is trained with Adam. Each step keeps its logits, unless `leak_bytes` is 0."""
    allocator, loop = Allocator(expandable=expandable), ("train.py(71): main", "train.py(90): <module>")
    called = f"{TORCH}/nn/modules/module.py(1750): _call_impl"
    forward = (called, "model.py(58): forward", called, "train.py(41): train_step", *loop)
    update = (f"{TORCH}/optim/adam.py(244): step", "train.py(46): train_step", *loop)
    weights = [size for _ in range(layers) for size in (9 * MIB, 12 * MIB, 6144)]
    for size in weights:
        allocator.allocate(size, f"{TORCH}/nn/modules/module.py(930): _apply", "train.py(64): main", loop[1])
    for step in range(steps):
        saved = [
            allocator.allocate(size, f"model.py({line}): forward", *forward)
            for _ in range(layers)
            for line, size in ((21, 13 * MIB), (24, 31 * MIB), (27, 300_000))
        ]
        if leak_bytes:
            allocator.allocate(leak_bytes, "train.py(43): train_step", *loop)
        gradients = []
        for size in reversed(weights):
            scratch = allocator.allocate(saved[-1].request)
            gradients.append(allocator.allocate(size))
            allocator.free(saved.pop())
            allocator.free(scratch)
        for size in weights * 2 * (step == 0):
            allocator.allocate(size, f"{TORCH}/optim/adam.py(175): _init_group", *update)
        for block in [*(allocator.allocate(size, *update) for size in weights), *gradients]:
            allocator.free(block)
    if fails:
        allocator.allocate(13 * MIB, "model.py(21): forward", *forward)
        allocator.empty_cache()
        allocator.fail(1024 * MIB, 700 * MIB, "model.py(24): forward", *forward)
    return allocator


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name}")


def read_plain(path: Path) -> Any:
    """A real snapshot, without loading any class."""
    with path.open("rb") as file:
        return PlainUnpickler(file).load()


def repeated(snapshot: Record, least_entries: int) -> Record:
    """Device 0's whole history, again and again. Between two copies, all is freed and given back."""
    (history, *_), segments = snapshot["device_traces"], snapshot["segments"]
    clearing = [
        {"action": action, "addr": block["address"], "size": block["requested_size"], "stream": segment["stream"]}
        for segment in segments
        for block in segment["blocks"]
        for action in ("free_requested", "free_completed") * (block["state"] != "inactive")
    ]
    clearing += [
        {
            "action": "segment_free",
            "addr": segment["address"],
            "size": segment["total_size"],
            "stream": segment["stream"],
        }
        for segment in segments
    ]
    entries: list[Record] = []
    while len(entries) < least_entries:
        # As in a real file, entries have lists of frames of their own, unless one call recorded several.
        lists = {id(entry["frames"]): list(entry["frames"]) for entry in history}
        entries += [entry | {"frames": []} for entry in clearing if entries]
        entries += [entry | {"frames": lists[id(entry["frames"])]} for entry in history]
    return {"segments": segments, "device_traces": [entries]}
