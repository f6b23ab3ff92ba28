"""A demo to compare with: the synthetic Kineto trace of the main demo's model on a GPU."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import orjson

from npuscope.demo.capture.work import Caller, Kernel
from npuscope.demo.encoder import encoder
from npuscope.demo.sample import STEPS, encoder_work

SLOW_ON_THE_NPU = "aten::softmax"
_USUAL_SHARE, _PLANTED_SHARE = 0.98, 0.4
"""Of a kernel's time on the NPU, what it takes here."""
_HOST, _DEVICE = {"pid": 1, "tid": 1}, {"pid": 0, "tid": 7}
_ORIGIN_US, _LAUNCH_US, _MARGIN_US = 1_767_225_600_000_000, 40, 15


def write_baseline_demo(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    kernels = [item for item in encoder_work(encoder(), 1) if isinstance(item, Kernel)]
    (folder / "synthetic_gpu.pt.trace.json").write_bytes(orjson.dumps({"traceEvents": list(_events(kernels))}))
    return folder


def _events(kernels: list[Kernel]) -> Iterator[dict[str, Any]]:
    now = _ORIGIN_US
    for step in range(STEPS):
        launches, busy_until = [now + _LAUNCH_US * (place + 1) for place in range(len(kernels))], now
        for place, (kernel, at) in enumerate(zip(kernels, launches, strict=True)):
            share = _PLANTED_SHARE if kernel.operator == SLOW_ON_THE_NPU else _USUAL_SHARE
            start, duration = max(busy_until, at + 5), round(kernel.duration_ns * share / 1000)
            link, operator = {"correlation": step * len(kernels) + place + 1}, kernel.operator or kernel.name
            name = operator.removeprefix("aten::")
            yield _call("cpu_op", operator, at, at + 4)
            yield _call("cuda_runtime", "cudaLaunchKernel", at + 1, at + 3) | {"args": link}
            yield (
                _call("kernel", f"{name}_kernel", start, start + duration)
                | _DEVICE
                | {"args": link | {"device": 0, "stream": 7}}
            )
            busy_until = start + duration
        yield from _callers(kernels, launches)
        yield _call("user_annotation", f"ProfilerStep#{step + 1}", now, now := busy_until + _LAUNCH_US)


def _callers(kernels: list[Kernel], launches: list[int]) -> Iterator[dict[str, Any]]:
    """PyTorch numbers the modules of a class in the order in which they are first called."""
    instances: defaultdict[str, list[Caller]] = defaultdict(list)
    for caller in dict.fromkeys(caller for kernel in kernels for caller in kernel.callers):
        instances[caller.name].append(caller)
    for depth in range(max(len(kernel.callers) for kernel in kernels)):
        paths = [kernel.callers[: depth + 1] for kernel in kernels]
        for path, members in groupby(range(len(kernels)), paths.__getitem__):
            if len(path) > depth:
                caller, places, margin = path[depth], list(members), _MARGIN_US - depth
                module = f"nn.Module: {caller.name}_{instances[caller.name].index(caller)}"
                category = "user_annotation" if caller.kind == "range" else "python_function"
                start, end = launches[places[0]] - margin, launches[places[-1]] + margin
                yield _call(category, module if caller.kind == "module" else caller.name, start, end)


def _call(category: str, name: str, start: int, end: int) -> dict[str, Any]:
    return {"ph": "X", "cat": category, "name": name, **_HOST, "ts": start, "dur": end - start}
