"""What the host recorded about the tasks that it sent to devices."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import Column, find, key, latest, lookup, shared_keys
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.calls import Calls, add_call_slices, read_calls
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.layouts import NONE32, Records
from npuscope.decoders.msprof.matching import Flips, batches
from npuscope.decoders.msprof.operators import Operators
from npuscope.decoders.msprof.records import read_records, select
from npuscope.decoders.msprof.strings import NO_TEXT, Strings

_DEVICE_BITS, _DPU = 12, 1


class Launches(NamedTuple):
    """One row per task, in time order. Calls and descriptions are row numbers, and unknown is -1."""

    device: Column
    stream: Column
    task: Column
    batch: Ints
    time: Ints
    runtime_type: Ints
    kernel_name: Ints
    model: Ints
    repeats: Mask
    """False for a task of one request of a dynamic model."""
    call: Ints
    node_call: Ints
    """The node call that describes it."""
    communication_call: Ints
    captured: Ints
    blocks: Ints
    mix_blocks: Ints
    grid_dim: Ints
    block_dim: Ints


def read_launches(host: Folder, calls: Calls, operators: Operators, strings: Strings, clocks: Clocks) -> Launches:
    records = read_records(host, layouts.TASK_TRACK)
    on_dpu = records["device"] >> _DEVICE_BITS == _DPU
    host.report.note("undecoded-records", on_dpu.sum(), records="Tasks sent to a DPU")
    records["device"] &= (1 << _DEVICE_BITS) - 1
    types = strings.of_types(enums.RUNTIME_LEVEL, records["task_type"])
    flips = select(records, strings.among(types, "FLIP_TASK") & ~on_dpu)
    rows = np.flatnonzero(~strings.among(types, "FLIP_TASK", "MAINTENANCE") & ~on_dpu)
    rows = rows[np.argsort(records["tick"][rows], kind="stable")]
    tasks, types = select(records, rows), types[rows]

    streams, flip_streams = shared_keys((tasks["device"], tasks["stream"]), (flips["device"], flips["stream"]))
    model_call, node_call = calls.enclosing(enums.MODEL_LEVEL, tasks), calls.enclosing(enums.NODE_LEVEL, tasks)
    model = np.where(model_call < 0, _captured_models(host, tasks), lookup(calls.item, model_call, 0).astype(np.int64))
    node_names = strings.of_hashes(np.where(calls.level == enums.NODE_LEVEL, calls.item, 0))
    call = node_call.copy()
    call[node_call < 0] = calls.enclosing(enums.ACL_LEVEL, select(tasks, node_call < 0))

    is_simt = strings.among(types, "KERNEL_SIMT") & (tasks["length"] == layouts.TASK_WITH_BLOCKS)
    counted = (tasks["length"] == layouts.TASK_WITH_BLOCKS) & (tasks["blocks"] > 0) & ~is_simt
    blocks = tasks["blocks"].astype(np.int64)
    return Launches(
        device=tasks["device"].copy(),
        stream=tasks["stream"].copy(),
        task=tasks["task"].copy(),
        batch=batches(streams, tasks["tick"], tasks["task"], Flips(flip_streams, *_flip_fields(flips))),
        time=clocks.host_ns(tasks["tick"]),
        runtime_type=types,
        kernel_name=strings.of_hashes(np.where(tasks["length"] >= layouts.TASK_WITH_KERNEL_NAME, tasks["kernel"], 0)),
        model=np.where(model >= NONE32, -1, model),
        repeats=lookup(calls.request, model_call, 0) == 0,
        call=call,
        node_call=np.where(strings.starting_with(lookup(node_names, node_call), "Lccl"), -1, node_call),
        communication_call=calls.enclosing(enums.COMMUNICATION_LEVEL, tasks),
        captured=operators.of_captured(tasks),
        blocks=np.where(counted, blocks, -1),
        mix_blocks=np.where(counted, blocks * (tasks["mix_ratio"] & 7), -1),
        grid_dim=_dimensions(tasks["grid_dim"], is_simt, strings),
        block_dim=_dimensions(tasks["block_dim"], is_simt, strings),
    )


def _flip_fields(flips: Records) -> tuple[Column, Column, Column]:
    return flips["tick"], flips["flip"], flips["task"]


def _captured_models(host: Folder, tasks: Records) -> Ints:
    """The ACL graph that each task's stream belonged to when the task was sent."""
    events = read_records(host, layouts.CAPTURE_STREAM_INFO)
    if not len(events):
        return np.full(len(tasks), -1)
    streams, task_streams = shared_keys((events["device"], events["stream"]), (tasks["device"], tasks["stream"]))
    models = np.where(events["destroyed"] == 1, -1, events["model"].astype(np.int64))
    return lookup(models, latest(streams, events["tick"], task_streams, tasks["tick"]))


def _dimensions(sizes: Column, stated: Mask, strings: Strings) -> Ints:
    _, firsts, places = np.unique(key(*sizes[stated].T), return_index=True, return_inverse=True)
    codes = np.full(len(sizes), NO_TEXT)
    codes[stated] = strings.codes(",".join(map(str, row)) for row in sizes[stated][firsts].tolist())[places]
    return codes


class Host:
    def __init__(self, folder: Folder, strings: Strings, clocks: Clocks, builder: PartBuilder) -> None:
        self.strings = strings
        self.calls = read_calls(folder)
        self.call_slices = add_call_slices(self.calls, folder, strings, clocks, builder)
        self.call_starts = clocks.host_ns(self.calls.begin)
        self.call_operators = np.full(len(self.call_slices), -1)
        """The slice of the framework operator behind each call."""
        self.operators = Operators(folder, self.calls, strings)
        self.launches = read_launches(folder, self.calls, self.operators, strings, clocks)
        self.collectives = read_records(folder, layouts.HCCL_OP_INFO)
        self.transfers = read_records(folder, layouts.HCCL_INFO)
        self._fused_streams = read_records(folder, layouts.MC2_COMM_INFO)
        level = builder.part.level
        self.is_level_0 = not len(self.operators.descriptions.name) if level is None else level == 0
        encodings = read_records(folder, layouts.EXPAND_STREAM_SPEC)
        is_stated = len(encodings) or len(self.launches.task)
        self.expanded_ids = bool((encodings["expanded"] == 1).any()) if is_stated else None

    def group_served_by(self, streams: Column) -> Ints:
        """The group for which each stream does the communication of fused (MC2) operators, if there is one."""
        records = self._fused_streams
        groups = self.strings.of_groups(records["group"])
        return lookup(groups, find((records["stream"],), (streams,)))
