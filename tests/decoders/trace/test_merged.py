"""In a trace merged from several ranks ids repeat, and a kernel must keep the calls of its own rank."""

import pytest

from tests.decoders.trace.builders import complete, decode, flow, kernel, named, rows

RANKS, KERNELS = range(3), range(4)


def gpu_rank(rank, host, device, with_arrows=True):
    """The ranks take turns to launch first, so no order in time pairs a kernel with its call."""
    events = []
    for number in KERNELS:
        at, args = 100_000 * number + 100 * ((rank + number) % 3), {"correlation": number + 1}
        events += [
            complete(f"op {rank}.{number}", at, 9000, host, cat="cpu_op"),
            complete(f"call {rank}.{number}", at + 1000, 2000, host, cat="cuda_runtime", args=args),
            complete(f"{rank}.{number}", 100_000 * number + 20_000 + rank, 5, device, 7, cat="kernel"),
            flow("s", "ac2g", number + 1, at + 1000, host),
            flow("f", "ac2g", number + 1, 100_000 * number + 20_000 + rank, device, 7),
        ][: 5 if with_arrows else 3]
        next(event for event in reversed(events) if event["cat"] == "kernel")["args"] = args | {"stream": 7}
    return events


def npu_rank(rank, with_arrows=True):
    host = 500 + rank
    cann, hardware = host * 1024 + 7 * 32 + 31, host * 1024 + 13 * 32 + rank
    events = [*named(host, "Python"), *named(cann, "CANN"), *named(hardware, "Ascend Hardware", [(2, "Stream 2")])]
    for number in KERNELS:
        at, start = 100_000 * number + 100 * ((rank + number) % 3), 100_000 * number + 20_000
        events += [
            complete(f"op {rank}.{number}", at, 9000, host, cat="cpu_op"),
            complete(f"call {rank}.{number}", at + 1000, 2000, cann, args={"connection_id": number}),
            kernel(f"{rank}.{number}", start, 5, connection_id=number) | {"pid": hardware},
            flow("s", "async_npu", start, at, host),
            flow("f", "async_npu", start, start, hardware, 2),
            flow("s", "HostToDevice", number, at + 1000, cann),
            flow("f", "HostToDevice", number, start, hardware, 2),
        ][: 7 if with_arrows else 5]
    return events


def by_time(events):
    return sorted(events, key=lambda event: float(event.get("ts", 0)))


def merged(make):
    return [event for rank in RANKS for event in make(rank)]


MERGES = {
    "tagged pids": lambda arrows: by_time(
        merged(lambda rank: gpu_rank(rank, f"[TP{rank}] 9", f"[TP{rank}] 0", arrows))
    ),
    "tagged names": lambda arrows: by_time(
        merged(
            lambda rank: [
                *gpu_rank(rank, 50 + rank, rank, arrows),
                *named(50 + rank, f"python rank {rank}"),
                *named(rank, f"rank {rank} GPU"),
            ]
        )
    ),
    "one after another": lambda arrows: merged(lambda rank: gpu_rank(rank, 50 - rank, rank, arrows)),
    "packed pids": lambda arrows: by_time(merged(lambda rank: npu_rank(rank, arrows))),
}


@pytest.mark.parametrize("with_arrows", [True, False])
@pytest.mark.parametrize("merge", MERGES)
def test_a_kernel_keeps_its_own_launch_and_operator(tmp_path, merge, with_arrows):
    result = decode(tmp_path, MERGES[merge](with_arrows))
    kernels = [f"{rank}.{number}" for rank in RANKS for number in KERNELS]
    assert result.linked("launch") == {name: f"call {name}" for name in kernels}
    assert result.linked("operator") == {name: f"op {name}" for name in kernels}


def test_a_kernel_launched_before_the_capture_takes_no_other_ranks_call(tmp_path):
    events = [event for event in MERGES["tagged pids"](True) if event["pid"] != "[TP0] 9" or float(event["ts"]) > 50]
    launches = decode(tmp_path, events).linked("launch")
    assert (launches["0.0"], launches["1.0"], launches["0.1"]) == (None, "call 1.0", "call 0.1")


def test_ranks_that_nothing_tells_apart_get_no_launch(tmp_path):
    result = decode(tmp_path, by_time(MERGES["one after another"](True)))
    assert set(result.linked("launch").values()) == {None}
    assert result.notes["flow-without-start"] == len(RANKS) * len(KERNELS)


def test_a_backward_operator_keeps_its_own_forward_operator(tmp_path):
    events = []
    for pid in (1, 2):
        events += [complete("forward", pid, 10, pid), flow("s", "fwdbwd", 1, pid, pid)]
        events += [complete("backward", 50, 10, pid), flow("f", "fwdbwd", 1, 50, pid)]
    assert sorted(rows(decode(tmp_path, events).part.flows, "source", "target")) == [(0, 1), (2, 3)]
