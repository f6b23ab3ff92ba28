"""A second demo: the synthetic trace of an inference server, which marks no steps but opens each with a range."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

STEPS, PREFILL_EVERY, STALLED_STEP = 1200, 40, 730
BATCH, PROMPT_TOKENS = 32, 2048
_KERNELS = {
    "aclnnMatmul_MatMulCommon_MatMulV2": ("aten::linear", 5_000, 48_000),
    "aclnnFusedInferAttentionScore_Attention_FusedInferAttentionScore": (
        "npu::npu_fused_infer_attention_score",
        3_000,
        26_000,
    ),
    "aclnnArgMax_ArgMaxV2AiCore_ArgMaxV2": ("aten::argmax", 300, 300),
}
"""Each kernel's operator, and its microseconds in a decode step and in a prefill step."""
_HOST, _DEVICE = {"pid": 1, "tid": 1}, {"pid": 2, "tid": 2}
_ORIGIN_US, _LAUNCH_US, _SCHEDULING_US, _STALL_US = 1_767_225_600_000_000, 120, 900, 21_000


def write_serving_demo(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    names = [
        {"ph": "M", "name": "process_name", **_HOST, "args": {"name": "Python"}},
        {"ph": "M", "name": "process_name", **_DEVICE, "args": {"name": "Ascend Hardware"}},
        {"ph": "M", "name": "process_labels", **_DEVICE, "args": {"labels": "NPU 0"}},
        {"ph": "M", "name": "thread_name", **_DEVICE, "args": {"name": "Stream 2"}},
    ]
    (folder / "trace_view.json").write_bytes(orjson.dumps([*names, *_events()]))
    return folder


def _events() -> Iterator[dict[str, Any]]:
    """Decoding slows down as the sequences grow, and one step stalls on the host."""
    random, now = np.random.default_rng(0), _ORIGIN_US
    for step in range(STEPS):
        is_prefill, began = step % PREFILL_EVERY == 0, now
        busy_until = now = now + _SCHEDULING_US + _STALL_US * (step + 1 == STALLED_STEP)
        for place, (kernel, (operator, decode_us, prefill_us)) in enumerate(_KERNELS.items()):
            usual = prefill_us if is_prefill else decode_us * (1 + (place == 1) * step / STEPS)
            start, duration = max(busy_until, now + _LAUNCH_US), int(usual * random.uniform(0.97, 1.05))
            arrow = {"cat": "async_npu", "name": "torch_to_npu", "id": step * len(_KERNELS) + place}
            yield {"ph": "X", "cat": "cpu_op", "name": operator, **_HOST, "ts": now, "dur": _LAUNCH_US - 20}
            yield {"ph": "X", "name": kernel, **_DEVICE, "ts": start, "dur": duration, "args": {"Task Type": "AI_CORE"}}
            yield {"ph": "s", **arrow, **_HOST, "ts": now}
            yield {"ph": "f", "bp": "e", **arrow, **_DEVICE, "ts": start}
            now, busy_until = now + _LAUNCH_US, start + duration
        context, generation = (f"1({PROMPT_TOKENS})", "0(0)") if is_prefill else ("0(0)", f"{BATCH}({BATCH})")
        marker = f"execute_context_{context}_generation_{generation}"
        yield {"ph": "X", "cat": "cpu_op", "name": marker, **_HOST, "ts": began, "dur": busy_until - began}
        now = busy_until + 10
