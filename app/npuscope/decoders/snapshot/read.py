"""Decodes an allocator snapshot into one pool for each device."""

from functools import partial

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, first_known, null_where, text, within
from npuscope.columns.intervals import FOREVER
from npuscope.columns.joins import lookup
from npuscope.columns.sorting import first_of_group
from npuscope.decoders.phases import PHASE_NAMES, Phase, kinds_of
from npuscope.decoders.snapshot.allocator_model import modelled_peaks
from npuscope.decoders.snapshot.blocks import Blocks, pad_of, pair_entries, rounded
from npuscope.decoders.snapshot.confinement import confined
from npuscope.decoders.snapshot.records import Action, Entries, History, Stacks, read_records
from npuscope.decoders.snapshot.replay import replay
from npuscope.decoders.snapshot.segments import SegmentLives, segment_lives
from npuscope.decoders.snapshot.stacks import Described, as_texts, describe, with_texts
from npuscope.errors import BadInput, LimitExceeded
from npuscope.runtime.resources import usable_memory
from npuscope.schema import tables
from npuscope.schema.part import Part, Pool
from npuscope.schema.report import Report
from npuscope.schema.rows import PoolInfo
from npuscope.schema.upload import DecodeContext, Files, UploadedFile
from npuscope.schema.vocabulary import PYTORCH

USED_PER_BYTE = 10
"""The memory that a snapshot with deep stacks takes. The workers' budget does not see the child that uses it."""


def decode_snapshot(files: Files, context: DecodeContext) -> Part:
    (file,) = files
    if USED_PER_BYTE * file.size > (context.limits.decode_bytes or usable_memory()):
        raise LimitExceeded(
            f"{file.name} would take more memory to read than the server may use. Dump it with fewer max_entries, or "
            "give the server more (NPUSCOPE_MAX_DECODE_BYTES)."
        )
    pools, stacks, report = confined(partial(_read, file), file.size)
    context.report.absorb(report)
    texts = as_texts(stacks)
    for pool in pools:
        pool.lifetimes, pool.failures = with_texts(pool.lifetimes, texts), with_texts(pool.failures, texts)
    return Part(file.name, pools=pools)


def _read(file: UploadedFile) -> tuple[list[Pool], Stacks, Report]:
    report = Report()
    histories, stacks = read_records(file.location, report)
    if not histories:
        raise BadInput(
            "Nothing was allocated when this snapshot was dumped. Dump it in the process that ran the model."
        )
    described = describe(stacks)
    return [_pool(history, described, file.path, report) for history in histories], described.shown, report


def _pool(history: History, stacks: Described, path: str, report: Report) -> Pool:
    device, entries, final_segments, final_blocks, workspace_bytes = history
    count, pad = len(entries.action), pad_of(entries, final_blocks)
    segments, misplaced = segment_lives(entries, final_segments)
    blocks, lost = pair_entries(entries, final_blocks)
    aligned = rounded(blocks.request, pad)
    replayed = replay(entries, blocks, aligned, segments)
    totals = {
        "allocated_bytes": _running_sum(blocks.start, blocks.end, replayed.sizes, count),
        "reserved_bytes": _running_sum(segments.start, segments.end, segments.size, count),
        "active_bytes": _running_sum(blocks.start, blocks.active_end, replayed.sizes, count),
    }
    misses_end = totals["allocated_bytes"][-1] != final_blocks.size[~final_blocks.is_pending].sum()
    replayed = replayed._replace(mismatches=replayed.mismatches + misplaced + lost + int(misses_end))
    report.note("replay-mismatch", replayed.mismatches, file=path, device=device)
    # With the history switched off, the allocator still keeps its last entry.
    has_history = count > 1 and bool((entries.action == Action.ALLOC).any())
    report.note("no-history", not has_history, file=path, device=device)
    report.note("older-than-history", np.count_nonzero((blocks.start == 0) & (blocks.stack < 0)))
    reserved = totals["reserved_bytes"]
    peaks = modelled_peaks(entries, blocks, aligned, segments, replayed, reserved) if has_history else None
    info = PoolInfo(
        PYTORCH,
        "allocator",
        device,
        PYTORCH,
        end=count,
        axis="event",
        workspace_bytes=workspace_bytes,
        request_pad_bytes=pad,
        has_history=has_history,
        mismatch_count=replayed.mismatches,
        modelled_default_bytes=peaks and peaks[0],
        modelled_expandable_bytes=peaks and peaks[1],
    )
    changes = np.flatnonzero(first_of_group(*totals.values()))
    return Pool(
        info,
        _lifetimes(entries, blocks, replayed.sizes, segments, stacks),
        tables.build(tables.TOTALS, {"at": changes} | {name: values[changes] for name, values in totals.items()}),
        _segment_table(segments),
        _failures(entries, stacks),
    )


def _running_sum(starts: Ints, ends: Ints, sizes: Ints, count: int) -> Ints:
    changes = np.zeros(count + 2, np.int64)
    np.add.at(changes, starts, sizes)
    np.subtract.at(changes, np.minimum(ends, count + 1), sizes)
    return np.cumsum(changes[:-1])


def _lifetimes(entries: Entries, blocks: Blocks, sizes: Ints, segments: SegmentLives, stacks: Described) -> pa.Table:
    phases, is_older = stacks.phases[blocks.stack], blocks.start == 0
    # The thread that runs the backward pass has no Python frames.
    recorded = entries.stack[entries.action == Action.ALLOC]
    if (stacks.has_python & (stacks.phases <= Phase.BACKWARD))[recorded].any():
        phases[(blocks.stack < 0) & ~is_older] = Phase.BACKWARD
    kinds = kinds_of(phases, blocks.start, blocks.end)
    columns = {
        "name": first_known(text(blocks.stack, stacks.own_frames), kinds),
        "size_bytes": sizes,
        "start": null_where(blocks.start, is_older),
        "end": within(blocks.end),
        "active_end": within(blocks.active_end),
        "address": blocks.address.astype(np.uint64),
        "offset": _without_unused_addresses(blocks.address, segments),
        "padding_bytes": np.maximum(sizes - blocks.request, 0),
        "call_stack": stacks.unwritten(blocks.stack),
        "phase": text(phases, PHASE_NAMES),
        "kind": kinds,
        "time_us": within(lookup(entries.time_us, blocks.start - 1)),
    }
    return tables.build(tables.LIFETIMES, columns)


def _without_unused_addresses(addresses: Ints, segments: SegmentLives) -> Ints:
    """Segments lie gigabytes apart. Leaving out what none ever covers lets one picture show them all."""
    order = np.argsort(segments.address)
    if not len(order):
        return addresses - int(addresses.min(initial=FOREVER))
    starts = segments.address[order]
    covered = np.append(0, np.maximum.accumulate(starts + segments.size[order])[:-1])
    unused = np.cumsum(np.maximum(starts - covered, 0))
    offsets: Ints = np.maximum(addresses - unused[np.maximum(starts.searchsorted(addresses, "right") - 1, 0)], 0)
    return offsets


def _segment_table(segments: SegmentLives) -> pa.Table:
    columns = {
        "address": segments.address.astype(np.uint64),
        "size_bytes": segments.size,
        "start": within(segments.start, 1),
        "end": within(segments.end),
        "stream": within(segments.stream),
        "small": segments.is_small,
        "expandable": segments.is_expandable,
        "private": segments.private_pool != 0,
    }
    return tables.build(tables.SEGMENTS, columns).sort_by("address")


def _failures(entries: Entries, stacks: Described) -> pa.Table:
    rows = np.flatnonzero(entries.action == Action.OOM)
    columns = {
        "at": rows + 1,
        "size_bytes": entries.size[rows],
        "device_free_bytes": within(entries.address[rows]),
        "stream": within(entries.stream[rows]),
        "call_stack": stacks.unwritten(entries.stack[rows]),
    }
    return tables.build(tables.FAILURES, columns)
