"""One device's tasks: its runs, joined with what the host said of them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, null_where, repeated_text, take, within
from npuscope.columns.joins import distinct, find, innermost, key, lookup, rows_of, shared_keys
from npuscope.columns.sorting import inverse
from npuscope.decoders.fields import listed
from npuscope.decoders.memory_rows import counters
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.collectives import Collectives
from npuscope.decoders.msprof.folders import Folder, Folders, whole_number
from npuscope.decoders.msprof.launches import Host, Launches
from npuscope.decoders.msprof.matching import Flips, batches, match_runs
from npuscope.decoders.msprof.operators import Descriptions, block_counts
from npuscope.decoders.msprof.pmu import Kernels, Pmu
from npuscope.decoders.msprof.records import read_records, select
from npuscope.decoders.msprof.runs import (
    NO_CONTEXT,
    STREAM_MASK,
    Runs,
    iterations_of,
    read_hwts_runs,
    read_stars_runs,
    stream_and_task,
)
from npuscope.decoders.msprof.strings import NO_TEXT
from npuscope.schema import tables
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import Listing

_DECODED_TAGS = (layouts.STEP_TRACE, layouts.TASK_STATE, layouts.OLD_FLIP, layouts.TASK_FLIP, layouts.BLOCK_COUNT)


class DeviceTasks:
    def __init__(self, folders: Folders, folder: Folder, chip: enums.Chip, host: Host, builder: PartBuilder) -> None:
        self._folders, self._folder, self._chip, self._host, self._builder = folders, folder, chip, host, builder
        self._scheduler = read_records(folder, layouts.TS_TRACK)
        tags, counts = np.unique(self._scheduler["tag"], return_counts=True)
        for tag, count in zip(tags.tolist(), counts.tolist(), strict=True):
            records = f"Records of ts_track with the tag {tag}"
            folder.report.note("undecoded-records", count * (tag not in _DECODED_TAGS), records=records)
        if chip.task_log == "stars":
            self._runs, self._expanded = read_stars_runs(folder, host.expanded_ids, host.strings)
        else:
            self._runs, self._expanded = read_hwts_runs(folder, self._scheduler, host.strings), False
        driver = whole_number(folders.anywhere("info.json", "drvVersion")) or 0
        self._flip_mode = chip.can_flip and driver >= enums.FIRST_FLIP_DRIVER
        flips = select(self._scheduler, self._scheduler["tag"] == layouts.TASK_FLIP)
        streams = flips["stream_word"] & (0x7FFF if self._expanded else STREAM_MASK)
        self._flips = Flips(streams, flips["tick"], flips["flip"], flips["flip_task"])

    def add_to_part(self, clocks: Clocks) -> None:
        runs, host, strings, report = self._runs, self._host, self._host.strings, self._folder.report
        if not len(runs.start):
            report.note("no-device-data", cause=f"{self._folder.name} recorded no tasks.")
            return
        clock = clocks.device(self._chip.usual_mhz, int(runs.start[0]))
        starts, ends = clock.ns(runs.start), clock.ns(runs.end)
        batch = batches(runs.stream, runs.start, runs.task, self._flips)
        found = self._match(batch, starts)
        launch = Launches(*(lookup(column, found) for column in host.launches))
        is_operator, is_wrapper, rows, facts, runtime_type = describe(runs, launch, host)
        facts = self._with_blocks_at_run_time(facts, batch)
        on_core = is_operator & ~strings.among(facts.core, "AI_CPU", "WRITE_BACK", "INVALID", "COMMUNICATION")
        on_core &= ~strings.among(runtime_type, "KERNEL_AICPU")
        on_core |= (found < 0) & strings.among(runtime_type, *enums.CORE_TASK_TYPES)
        kernels = Kernels(on_core, facts.blocks, facts.mix_blocks, ends - starts)
        pmu = Pmu(self._folders, self._folder, self._chip, self._expanded)

        in_capture = ends >= (clocks.begin_ns or ends.min())
        report.note("tasks-before-capture", (~in_capture).sum())
        kept = np.flatnonzero(in_capture & ~is_wrapper)
        metrics = pmu.columns(runs, kernels, kept)
        report.note("unmatched-tasks", (found[kept] < 0).sum())
        if self._chip.separate_cores and len(kept):
            ticks, megahertz = pmu.frequencies(int(runs.start[kept[0]]), int(runs.end[kept].max()))
            samples = (pa.array(np.full(len(ticks), self._folder.device)), pa.array(clock.ns(ticks)), megahertz)
            names = repeated_text("AI Core Freq", len(ticks))
            self._builder.add_counters(counters(Track("AI Core Freq", "", unit="MHz"), names, *samples))
        steps = iterations_of(self._scheduler, runs.start)

        def shared_columns(chosen: Ints) -> dict[str, Any]:
            return {
                "device_id": np.full(len(chosen), self._folder.device),
                "model_id": within(launch.model[chosen]),
                "step": within(steps[chosen]),
                "launch": within(lookup(host.call_slices, launch.call[chosen])),
                "operator": within(lookup(host.call_operators, launch.call[chosen])),
            }

        pieces = kept[launch.communication_call[kept] >= 0]
        collectives = Collectives(host, rows_of(launch, pieces), found[pieces], runs.context[pieces], self._builder)
        args, piece_names = np.full(len(starts), -1), collectives.piece_names()
        args[pieces], transfers = collectives.piece_details()
        piece_rows = inverse(pieces, len(starts))[kept]
        facts.name[pieces] = np.where(piece_names < 0, facts.name[pieces], piece_names)
        _, identities = distinct(key(runs.stream, runs.task, runs.context, batch, found)[kept])
        labels = {
            "name": facts.name,
            "task_type": facts.core,
            "runtime_type": runtime_type,
            "op_type": facts.op_type,
            "op_state": facts.state,
            "attr_info": facts.attributes,
            "grid_dim": launch.grid_dim,
            "block_dim": launch.block_dim,
            "group": np.where(is_operator, host.group_served_by(runs.stream), -1),
        }
        integers = {"stream_id": runs.stream, "task_id": runs.task, "context_id": runs.context, "args": args}
        integers |= {"block_num": facts.blocks, "mix_block_dim": facts.mix_blocks}
        columns = {
            "listed_as": listed(is_operator[kept], Listing.KERNEL),
            "start_ns": starts[kept],
            "duration_ns": (ends - starts)[kept],
            "global_task_id": identities + len(self._builder.part.tasks),
            "hf32_eligible": null_where(facts.hf32[kept] == 1, facts.hf32[kept] < 0),
            **shared_columns(kept),
            **{name: take(column, piece_rows) for name, column in transfers.items() if len(pieces)},
            **{name: strings.column(codes[kept]) for name, codes in labels.items()},
            **{name: within(values[kept]) for name, values in integers.items()},
            **{name: column.take(within(rows[kept])) for name, column in host.operators.tensors.result().items()},
        }
        columns |= {tables.PMU_PREFIX + name: null_where(one, np.isnan(one)) for name, one in metrics.items()}
        self._builder.add("tasks", tables.TASKS, columns)
        outer = np.flatnonzero(is_wrapper & (launch.communication_call >= 0))
        wrappers = innermost(found[outer], starts[outer] - 1, ends[outer], found[pieces], starts[pieces])
        columns, firsts = collectives.columns(starts[pieces], ends[pieces], wrappers)
        self._builder.add("tasks", tables.TASKS, columns | shared_columns(pieces[firsts]))

    def _match(self, batch: Ints, starts: Ints) -> Ints:
        launches, runs = self._host.launches, self._runs
        mine = np.flatnonzero(launches.device == self._folder.device)
        # Without the scheduler's log the device's batches are unknown, and order and time must tell reused ids apart.
        by_batch = self._flip_mode and len(self._scheduler) > 0
        keys, run_keys = shared_keys(
            (launches.stream[mine], launches.task[mine], launches.batch[mine] * by_batch),
            (runs.stream, runs.task, batch * by_batch),
        )
        if not self._flip_mode:
            # Profiler markers take an id but may not reach the task log.
            _, groups = distinct(np.append(keys, run_keys))
            surplus = np.bincount(groups, np.repeat([1, -1], [len(keys), len(run_keys)]))[groups[: len(keys)]] > 0
            real = ~(surplus & self._host.strings.among(launches.runtime_type[mine], "PROFILER_TRACE_EX"))
            mine, keys = mine[real], keys[real]
        repeats = launches.repeats[mine] | self._flip_mode
        return lookup(
            mine, match_runs(keys, launches.time[mine], repeats, run_keys, runs.context, starts, self._flip_mode)
        )

    def _with_blocks_at_run_time(self, facts: Descriptions, batch: Ints) -> Descriptions:
        """A kernel that is tiled on the device learns its block counts only there."""
        records = select(self._scheduler, self._scheduler["tag"] == layouts.BLOCK_COUNT)
        stream, task = stream_and_task(records, self._expanded)
        ids = (stream, task, batches(stream, records["tick"], task, self._flips))
        rows = find(ids, (self._runs.stream, self._runs.task, batch))
        stated = (rows >= 0) & (facts.blocks >= 0)
        blocks, mix_blocks = (lookup(counts, rows) for counts in block_counts(records["blocks"]))
        return facts._replace(
            blocks=np.where(stated, blocks, facts.blocks),
            mix_blocks=np.where(stated, mix_blocks, facts.mix_blocks),
        )


class Described(NamedTuple):
    is_operator: Mask
    is_wrapper: Mask
    """The run of a task whose work is timed by the runs of its contexts."""
    row: Ints
    """Its description among the host's, which holds its tensors."""
    facts: Descriptions
    runtime_type: Ints


def describe(runs: Runs, launch: Launches, host: Host) -> Described:
    """`launch` has one row per run."""
    strings, operators, types = host.strings, host.operators, launch.runtime_type
    in_node, is_piece = launch.node_call >= 0, launch.communication_call >= 0
    is_kernel = (strings.starting_with(types, "KERNEL") | strings.among(types, "STARS_COMMON", "FFTS_PLUS")) & ~is_piece
    # Without type_info_dic the host's types are bare numbers, and the device's own say what is a kernel.
    is_unnamed = strings.rename(types, lambda name: name if name.isdigit() else None) != NO_TEXT
    is_kernel |= is_unnamed & ~is_piece & strings.among(runs.device_type, "AI_CPU", *enums.CORE_TASK_TYPES)
    own_core = strings.rename(types, enums.CORE_OF_RUNTIME_TYPE.get)

    # A kernel is timed by the contexts that the host lists for it, or by its whole run if it lists none.
    inner, have_contexts = np.flatnonzero(runs.context != NO_CONTEXT), runs.have_contexts()
    listed, listed_rows = operators.of_context(launch.node_call[inner], runs.context[inner])
    is_mixed = strings.among(types, "KERNEL_MIX_AIC", "KERNEL_MIX_AIV")
    # A captured graph launches its mixed kernels as plain ones, and only their descriptions say what they are.
    is_mixed |= strings.among(lookup(operators.descriptions.core, launch.captured), "MIX_AIC", "MIX_AIV")
    times_kernel = ~have_contexts
    times_kernel[inner] = np.where(in_node[inner], listed, is_mixed[inner] & (runs.context[inner] == 0))
    times_kernel |= have_contexts & np.where(in_node, ~operators.lists_contexts(launch.node_call), ~is_mixed)
    rows = np.where(in_node, operators.of_call(launch.node_call), launch.captured)
    rows[inner[listed]] = listed_rows[listed]

    has_name = (own_core != NO_TEXT) & ((launch.kernel_name != NO_TEXT) | (rows >= 0))
    is_operator = is_kernel & times_kernel & np.where(in_node, host.is_level_0 | (rows >= 0), has_name)
    rows = np.where(is_operator, rows, -1)
    facts = Descriptions(*(lookup(column, rows) for column in operators.descriptions))
    call_names = strings.of_hashes(lookup(host.calls.item, np.where(is_operator & (rows < 0), launch.node_call, -1), 0))
    is_bare = is_operator & (rows < 0) & (not host.is_level_0)
    runtime_type = np.where((types == NO_TEXT) | strings.among(types, "FFTS_PLUS"), runs.device_type, types)
    core = np.where(is_bare, own_core, facts.core)
    helps = strings.among(core, "COMMUNICATION") & strings.among(types, "KERNEL_AICPU")
    name = facts.name
    for fallback in (call_names, launch.kernel_name, runtime_type):
        name = np.where(name == NO_TEXT, fallback, name)
    counted = is_operator & (launch.blocks >= 0)
    facts = facts._replace(
        name=name,
        op_type=np.where(is_bare, launch.kernel_name, facts.op_type),
        core=np.where(helps, strings.code("AI_CPU"), core),
        blocks=np.where(counted, launch.blocks, facts.blocks),
        mix_blocks=np.where(counted, launch.mix_blocks, facts.mix_blocks),
    )
    return Described(is_operator, have_contexts & ~is_operator, rows, facts, runtime_type)
