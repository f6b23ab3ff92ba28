"""Graphs, collectives and names, on synthetic captures that are written record by record."""

import numpy as np
import pytest

from npuscope.demo.capture import records
from npuscope.demo.capture.files import ORIGIN_NS, CaptureFiles, device_ticks, host_ticks
from npuscope.demo.capture.records import filled
from npuscope.demo.capture.work import Collective, Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.services.paging import PageQuery
from npuscope.services.steps import StepFilter, list_steps
from tests.client import profile_of
from tests.decoders.exports.uploads import counts, decode, put, rows
from tests.synthetic import records as rare

STREAM = 5
GROUP = "192.0.2.7%eth0_60000_0_1736"


@pytest.fixture
def files(tmp_path):
    return CaptureFiles(tmp_path)


def launch(files, at, runtime_type, task=0, stream=STREAM, **fields):
    task_type = files.type(records.RUNTIME_LEVEL, runtime_type)
    files.host(records.TASK_TRACK, 1, tick=host_ticks(at), stream=stream, task=task, task_type=task_type, **fields)


def run(files, start, end, task=0, context=None, stream=STREAM):
    """An end of None was lost."""
    times = np.array([start] if end is None else [start, end])
    first = records.TASK_START if context is None else records.CONTEXT_START
    ids = {"stream_word": stream, "task": task, "context": context or 0}
    files.device(0, records.STARS_SOC, len(times), head=first + np.arange(len(times)), tick=device_ticks(times), **ids)


def describe_captured(files, at, name, core="AI_VECTOR_CORE"):
    facts = {"stream": STREAM, "name": files.hash(name), "core": records.CORES[core], "blocks": 4}
    record = filled(rare.CAPTURE_OP_HEAD, 1, magic=records.HOST_MAGIC, tick=host_ticks(at), **facts)
    files.write(rare.CAPTURE_OP_INFO, np.frombuffer(record.tobytes().ljust(256, b"\0"), np.uint8))


def decoded(files):
    files.close()
    return decode(files.folder)[0]


def spans(part, kind):
    found = rows(part.tasks.sort_by("start_ns"), "name", "start_ns", "duration_ns", kind=kind)
    return [(name, start - ORIGIN_NS, duration) for name, start, duration in found]


def test_a_captured_mixed_kernel_is_timed_by_its_context(files):
    launch(files, 10, "KERNEL_AICORE")
    describe_captured(files, 10, "attention", "MIX_AIC")
    run(files, 100, 300)
    run(files, 120, 280, context=0)
    part = decoded(files)
    assert (spans(part, "compute"), len(part.tasks)) == ([("attention", 120, 160)], 1)


def test_a_later_graph_that_reuses_task_ids_keeps_its_own_names(files):
    for at, name in ((0, "first"), (1000, "second")):
        launch(files, at + 10, "KERNEL_AIVEC")
        describe_captured(files, at + 10, name)
        run(files, at + 100, at + 200)
    assert spans(decoded(files), "compute") == [("first", 100, 100), ("second", 1100, 100)]


def test_a_block_count_set_at_run_time_holds_the_mix_ratio(files):
    launch(files, 10, "KERNEL_AIVEC")
    describe_captured(files, 10, "experts")
    run(files, 100, 200)
    files.device(0, rare.BLOCK_COUNT, 1, tag=rare.BLOCK_COUNT_TAG, stream_word=STREAM, blocks=2 << 16 | 20)
    assert rows(decoded(files).tasks, "block_num", "mix_block_dim") == [(20, 40)]


def launch_collective(files, tasks, runtime_type="MEMCPY_ASYNC"):
    master = {"level": records.COMMUNICATION_LEVEL, "type": files.type(records.COMMUNICATION_LEVEL, "master")}
    files.host(records.API, 1, tick=host_ticks(10), end=host_ticks(90), item=files.hash("reduce"))
    files.host(records.API, 1, tick=host_ticks(20), end=host_ticks(80), **master)
    for task, stream in enumerate(tasks):
        launch(files, 30 + 10 * task, runtime_type, task, stream)


@pytest.mark.parametrize(
    ("lost", "replays"),
    [
        (None, [(1000, 300), (2000, 300), (3000, 300)]),
        ((1000, 0), [(1200, 100), (2000, 300), (3000, 300)]),
        ((2000, 1), [(1000, 300), (2000, 100), (3000, 300)]),
    ],
)
def test_a_lost_piece_shortens_its_own_replay_alone(files, lost, replays):
    launch_collective(files, [STREAM, STREAM])
    for at in (1000, 2000, 3000):
        for task in (0, 1):
            if (at, task) != lost:
                run(files, at + 200 * task, at + 200 * task + 100, task)
    expected = [(f"reduce_0_0_{number}", *replay) for number, replay in enumerate(replays, 1)]
    assert spans(decoded(files), "communication") == expected


def test_pieces_on_two_streams_may_run_in_any_order(files):
    launch_collective(files, [STREAM, STREAM + 1])
    run(files, 1000, 1100, task=1, stream=STREAM + 1)
    run(files, 1200, 1300)
    assert spans(decoded(files), "communication") == [("reduce_0_0_1", 1000, 300)]


def test_contexts_of_a_replay_may_run_in_any_order(files):
    launch_collective(files, [STREAM], "FFTS_PLUS")
    for at, contexts, end in ((1000, [1], 1500), (2000, [2, 0, 1], 2500), (3000, [0, 2], None)):
        run(files, at - 20, end)
        for place, context in enumerate(contexts):
            run(files, at + 100 * place, at + 100 * place + 100, context=context)
    assert [span[1:] for span in spans(decoded(files), "communication")] == [(1000, 100), (2000, 300), (3000, 200)]


def test_group_names_lose_their_addresses(tmp_path):
    part, _ = decode(write_capture(tmp_path, [Collective(group=GROUP)]))
    assert rows(part.tasks, "group", kind="communication") == [("60000_0_1736",)]


def test_a_stream_that_communicates_for_fused_operators_is_not_computing(files):
    for stream, end in ((STREAM, 200), (STREAM + 1, 900)):
        launch(files, 10, "KERNEL_AICPU", stream=stream, length=24, kernel=files.hash("MatmulAllReduce"))
        run(files, 100, end, stream=stream)
    files.host(rare.MC2_COMM_INFO, 1, group=files.hash(GROUP), stream=STREAM + 1)
    part = decoded(files)
    assert set(rows(part.tasks, "stream_id", "group", kind="compute")) == {(STREAM, None), (STREAM + 1, "60000_0_1736")}
    assert [step["computing_ns"] for step in list_steps(profile_of(part), StepFilter()).page(PageQuery())["items"]] == [
        100
    ]


def test_a_dictionary_may_be_sliced_anywhere(tmp_path):
    work = [Kernel("卷积", "Conv"), Kernel("aten::add", "Add")]
    capture = write_capture(tmp_path, work)
    first = next(capture.glob("host/data/*hash_dic*"))
    whole = first.read_bytes()
    slicings = [(whole[:cut], whole[cut:]) for cut in range(0, len(whole), 2)]
    for head, tail in [*slicings, whole.split(b"\n", 1)]:
        put(first, head)
        put(first.with_suffix(".slice_1"), tail)
        assert rows(decode(capture)[0].tasks, "name", "op_type") == [(one.name, one.op_type) for one in work]


@pytest.mark.parametrize(("number", "kept", "cycles"), [(0, slice(-40), [7, None]), (1, slice(40, None), [None, 9])])
def test_records_with_no_magic_number_lose_the_end_that_was_cut(tmp_path, number, kept, cycles):
    files = CaptureFiles(tmp_path, chip=4)
    for task in (0, 1):
        launch(files, 10, "KERNEL_AICORE", task, length=24, kernel=files.hash("mm"))
        ticks = device_ticks(np.array([100, 200]) + 1000 * task)
        files.device(0, rare.HWTS, 2, head=[0, 1], stream_word=STREAM, task=task, tick=ticks)
    files.close()
    counters = filled(rare.AICORE.dtype, 2, stream_word=STREAM, task=[0, 1], cycles=[7, 9])
    put(tmp_path / f"device_0/data/aicore.data.0.slice_{number}", counters.tobytes()[kept])
    part, report = decode(tmp_path)
    (column,) = (name for name in part.tasks.column_names if name.endswith("total_cycles"))
    assert (part.tasks[column].to_pylist(), counts(report)["damaged-records"]) == (cycles, 1)
