"""A demo of serving: the synthetic trace of an inference server, which marks no steps but opens each with a range."""

from pathlib import Path

import numpy as np

from npuscope.demo.torch_trace import TorchTrace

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
_LAUNCH_US, _SCHEDULING_US, _STALL_US = 120, 900, 21_000


def write_serving_demo(folder: Path) -> Path:
    """Decoding slows down as the sequences grow, and one step stalls on the host."""
    trace, random, now = TorchTrace(), np.random.default_rng(0), 0
    for step in range(STEPS):
        is_prefill, began = step % PREFILL_EVERY == 0, now
        now += _SCHEDULING_US + _STALL_US * (step + 1 == STALLED_STEP)
        for place, (kernel, (operator, decode_us, prefill_us)) in enumerate(_KERNELS.items()):
            usual = prefill_us if is_prefill else decode_us * (1 + (place == 1) * step / STEPS)
            trace.launch(operator, now, _LAUNCH_US - 20, kernel, int(usual * random.uniform(0.97, 1.05)))
            now += _LAUNCH_US
        context, generation = (f"1({PROMPT_TOKENS})", "0(0)") if is_prefill else ("0(0)", f"{BATCH}({BATCH})")
        trace.call(f"execute_context_{context}_generation_{generation}", began, trace.busy_until - began)
        now = trace.busy_until + 10
    return trace.write(folder)
