"""A snapshot's entries, segments and blocks as columns, with every value checked."""

from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.joins import distinct_rows, lookup, rows_of
from npuscope.columns.sorting import rows_by_key, sort_order
from npuscope.decoders.snapshot.opcodes import DICT, LIST, MISSING
from npuscope.decoders.snapshot.pickles import AS_WRITTEN, Pickle, integers, is_a
from npuscope.errors import BadInput
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.schema.report import Report

LARGEST_BLOCK = 1 << 42
MOST_DEVICES = 1024


class Action(IntEnum):
    """In lower case, as the file spells them. An entry that cannot be used has the action -1."""

    ALLOC = 0
    FREE_REQUESTED = 1
    FREE_COMPLETED = 2
    FREE = 3
    SEGMENT_ALLOC = 4
    SEGMENT_MAP = 5
    SEGMENT_FREE = 6
    SEGMENT_UNMAP = 7
    WORKSPACE_SNAPSHOT = 8
    OOM = 9
    SNAPSHOT = 10


_ACTIONS = [action.name.lower() for action in Action]
_STATES = ("inactive", "active_allocated", "active_pending_free", "active_awaiting_free")
_TOP = ("segments", "device_traces")
_ENTRY = ("action", "addr", "size", "stream", "frames", "time_us")
_SEGMENT = ("device", "address", "total_size", "stream", "segment_type", "is_expandable", "segment_pool_id", "blocks")
_BLOCK = ("size", "requested_size", "state", "frames", "history")
_FRAME = ("filename", "line", "name")
_WORDS = (*_ACTIONS, *_STATES, *_TOP, *_ENTRY, *_SEGMENT, *_BLOCK, *_FRAME, "device_free", "real_size", "small")


class Entries(NamedTuple):
    action: NDArray[np.int8]
    address: Ints
    """For a failed request, what the driver had left, or -1."""
    size: Ints
    stream: Ints
    time_us: Ints
    stack: Ints


class Segments(NamedTuple):
    address: Ints
    size: Ints
    stream: Ints
    is_small: Mask
    is_expandable: Mask
    private_pool: Ints


class FinalBlocks(NamedTuple):
    """The blocks that were active at the dump."""

    address: Ints
    size: Ints
    request: Ints
    is_pending: Mask
    stack: Ints


class History(NamedTuple):
    """What one device's allocator recorded."""

    device: int
    entries: Entries
    segments: Segments
    blocks: FinalBlocks
    workspace_bytes: int | None = None


class Stacks(NamedTuple):
    """Distinct call stacks, innermost frame first. Stack -1 is one that was not recorded."""

    frames: pa.Array
    """Each as `filename(line): name`."""
    lists: pa.LargeListArray
    """Places in `frames`."""


def read_records(path: Path, report: Report) -> tuple[list[History], Stacks]:
    file = Pickle(path, _WORDS)
    listed, traces = file.members(file.root, *_TOP)
    listed = file.root if is_a(LIST, file.root)[0] else listed
    if not is_a(LIST, listed)[0]:
        raise BadInput(f"The pickle has no list of segments, so it is no allocator snapshot. {AS_WRITTEN}")
    segments, devices, blocks, owners = _final_state(file, file.items(listed)[0])
    entry_dicts, counts = file.items(file.items(traces)[0])
    if len(counts) > MOST_DEVICES:
        raise BadInput(f"The snapshot lists more than {MOST_DEVICES:,} devices. {AS_WRITTEN}")
    entries = _entries(file, entry_dicts, report)
    stacks = _number_stacks(file, entries.stack, blocks.stack)
    histories = _by_device(entries, counts, segments, devices, blocks, devices[owners])
    return [_without_workspaces(history) for history in histories], stacks


def _entries(file: Pickle, dicts: Ints, report: Report) -> Entries:
    names, addresses, sizes, streams, frames, times = file.members(dicts, *_ENTRY)
    actions = file.places(names, _ACTIONS)
    for column, otherwise in ((addresses, -1), (sizes, -1), (streams, 0), (times, -1)):
        column[:] = integers(column, otherwise)
    report.note("unknown-action", np.count_nonzero(actions < 0))
    has_range = (addresses >= 0) & (sizes >= (actions >= Action.SEGMENT_ALLOC)) & (sizes < LARGEST_BLOCK)
    is_bad = np.where(actions == Action.OOM, sizes < 0, (actions >= 0) & (actions < Action.OOM) & ~has_range)
    report.note("bad-memory-record", np.count_nonzero(is_bad))
    actions[is_bad] = -1
    failed = np.flatnonzero(actions == Action.OOM)
    addresses[failed] = np.minimum(integers(file.members(dicts[failed], "device_free")[0]), LARGEST_BLOCK)
    sizes[failed] = np.minimum(sizes[failed], LARGEST_JSON_INTEGER)
    # A free has the frames of the code that freed.
    frames[(actions != Action.ALLOC) & (actions != Action.OOM)] = MISSING
    return Entries(actions, addresses, sizes, streams, times, frames)


def _final_state(file: Pickle, dicts: Ints) -> tuple[Segments, Ints, FinalBlocks, Ints]:
    """The segments with their devices, and the active blocks with their segments."""
    devices, addresses, totals, streams, kinds, expandable, pool_ids, block_lists = file.members(dicts, *_SEGMENT)
    devices, addresses, totals = integers(devices, 0), integers(addresses), integers(totals)
    block_dicts, counts = file.items(block_lists)
    sizes, requests, state_names, frames, histories = file.members(block_dicts, *_BLOCK)
    sizes, states, owners = integers(sizes), file.places(state_names, _STATES), np.repeat(np.arange(len(dicts)), counts)
    is_sound = (devices >= 0) & (devices < MOST_DEVICES) & (addresses >= 0) & (totals > 0) & (totals < LARGEST_BLOCK)
    is_tiled = np.bincount(owners, sizes, len(dicts)) == totals
    if not (is_sound.all() and is_tiled.all() and (sizes > 0).all() and (states >= 0).all()):
        raise BadInput(
            f"A segment of the snapshot lacks its address or size, or its blocks do not fill it. {AS_WRITTEN}"
        )
    order = sort_order(devices, addresses)
    if ((np.diff(devices[order]) == 0) & (np.diff(addresses[order]) < totals[order][:-1])).any():
        raise BadInput(f"Segments of one device overlap, as when several snapshots are joined. {AS_WRITTEN}")

    # The legacy layout keeps a block's frames and request in its history, and gives it no address.
    earlier, lengths = file.items(histories)
    latest = lookup(earlier, np.where(lengths > 0, np.cumsum(lengths) - lengths, -1), MISSING)
    old_frames, old_requests = file.members(latest, "frames", "real_size")
    requests = integers(np.where(requests == MISSING, old_requests, requests))
    blocks = FinalBlocks(
        address=(addresses - np.cumsum(totals) + totals)[owners] + np.cumsum(sizes) - sizes,
        size=sizes,
        request=np.where((requests < 0) | (requests > sizes), sizes, requests),
        is_pending=states > 1,
        stack=np.where(frames == MISSING, old_frames, frames),
    )
    id_parts, lengths = file.items(pool_ids)
    private_pools = np.zeros(len(dicts), np.int64)
    if (lengths == 2).all():
        parts = integers(id_parts, 0) % (1 << 24)
        private_pools[:] = parts[::2] << 24 | parts[1::2]
    is_small, is_expandable = file.places(kinds, ["small"]) == 0, integers(expandable) == 1
    segments = Segments(addresses, totals, integers(streams, 0), is_small, is_expandable, private_pools)
    return segments, devices, rows_of(blocks, states > 0), owners[states > 0]


def _number_stacks(file: Pickle, *columns: Ints) -> Stacks:
    """Replaces each list of frames in the columns by its stack's number."""
    rows = [np.flatnonzero(is_a(LIST, column)) for column in columns]
    listed = np.concatenate([column[own] for column, own in zip(columns, rows, strict=True)])
    lists, list_of_row = np.unique(listed, return_inverse=True)
    items, lengths = file.items(lists)
    coded = pa.array(items).dictionary_encode()
    del items
    frames, frame_of_dict = _frames(file, numbers(coded.dictionary))
    stack_of_list, stacks = distinct_lists(frame_of_dict[numbers(coded)], lengths)
    for column, own, numbered in zip(columns, rows, np.split(stack_of_list[list_of_row], [len(rows[0])]), strict=True):
        column[:] = -1
        column[own] = numbered
    return Stacks(frames, stacks)


def distinct_lists(items: NDArray[np.int32], lengths: Ints) -> tuple[Ints, pa.LargeListArray]:
    """Each list's place among the distinct ones, or -1 if it is empty. Read as bytes, lists compare like texts."""
    buffers = [None, pa.py_buffer(np.append(0, 4 * np.cumsum(lengths))), pa.py_buffer(items)]
    coded = pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers).dictionary_encode()
    _, offsets, content = coded.dictionary.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(coded.dictionary) + 1) // 4
    lists = pa.LargeListArray.from_arrays(bounds, np.frombuffer(content or b"", np.int32, bounds[-1]))
    return np.where(lengths > 0, numbers(coded), -1).astype(np.int64), lists


def _frames(file: Pickle, dicts: Ints) -> tuple[pa.Array, NDArray[np.int32]]:
    if not is_a(DICT, dicts).all():
        raise BadInput(f"A call stack of the snapshot holds something other than frames. {AS_WRITTEN}")
    paths, lines, names = file.members(dicts, *_FRAME)
    (paths, path_texts), (names, name_texts), lines = file.texts(paths), file.texts(names), integers(lines, 0)
    codes, examples = distinct_rows(paths, lines, names)
    found = zip(*(column[examples].tolist() for column in (paths, lines, names)), strict=True)
    texts = [f"{path_texts[path]}({line}): {name_texts[name]}".replace("\n", " ") for path, line, name in found]
    return pa.array(texts, pa.string()), codes.astype(np.int32)


def _by_device(
    entries: Entries, counts: Ints, segments: Segments, devices: Ints, blocks: FinalBlocks, block_devices: Ints
) -> Iterator[History]:
    bounds, nothing = np.append(0, np.cumsum(counts)).tolist(), np.empty(0, np.int64)
    segment_rows, block_rows = rows_by_key(devices), rows_by_key(block_devices)
    for device in sorted({*segment_rows, *np.flatnonzero(counts).tolist()}):
        span = slice(*bounds[device : device + 2]) if device < len(counts) else slice(0)
        own = Entries(*(column[span] for column in entries))  # type: ignore[arg-type]
        if device in segment_rows or ((own.action >= 0) & (own.action != Action.SNAPSHOT)).any():
            final = (
                rows_of(segments, segment_rows.get(device, nothing)),
                rows_of(blocks, block_rows.get(device, nothing)),
            )
            yield History(device, own, *final)


def _without_workspaces(history: History) -> History:
    """torch_npu lists each workspace of the dump as a marker, a segment and a block, which are no events."""
    device, entries, segments, blocks, _ = history
    is_marker = entries.action == Action.WORKSPACE_SNAPSHOT
    if not is_marker.any():
        return history
    follows = np.roll(is_marker, 1) & (entries.action == Action.SEGMENT_ALLOC)
    follows |= np.roll(follows, 1) & (entries.action == Action.ALLOC)
    addresses = entries.address[is_marker | follows]
    return History(
        device,
        rows_of(entries, ~is_marker & ~follows),
        rows_of(segments, ~np.isin(segments.address, addresses)),
        rows_of(blocks, ~np.isin(blocks.address, addresses)),
        int(entries.size[is_marker].sum()),
    )
