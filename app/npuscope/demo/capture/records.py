"""The records that synthetic captures are written in, field after field, as the collector's C structs have them.

They are stated here a second time on purpose. A writer that borrowed the decoder's layouts would share its mistakes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

NONE32 = 0xFFFF_FFFF
HOST_MAGIC, DEVICE_MAGIC = 0x5A5A, 0x6BD3


def packed(members: str, size: int | None = None, **more: Any) -> np.dtype[np.void]:
    """A little-endian struct from members such as `u2 stream, 8u4 shape`, padded to `size`. `3V1` skips 3 bytes."""
    declared = [member.split() for member in members.split(",")]
    fields = [(words[1] if words[1:] else f"unused_{index}", f"<{words[0]}") for index, words in enumerate(declared)]
    layout = np.dtype([*fields, *more.items()])
    return np.dtype([*layout.descr, ("padding", f"V{size - layout.itemsize}")]) if size else layout


def filled(dtype: np.dtype[np.void], length: int, /, **fields: Any) -> Records:
    records = np.zeros(length, dtype)
    for name, values in fields.items():
        records[name] = values
    return records


class Layout(NamedTuple):
    stream: str
    """The files' name without `aging.`, device and slice number."""
    dtype: np.dtype[np.void]
    magic: int | None = None


HOST_HEADER = "u2 magic, u2 level, u4 type, u4 thread, u4 length, u8 tick"


def compact(kind: str, members: str) -> Layout:
    return Layout(f"compact.{kind}", packed(f"{HOST_HEADER}, {members}", 64), HOST_MAGIC)


def additional(kind: str, members: str, **more: Any) -> Layout:
    return Layout(f"additional.{kind}", packed(f"{HOST_HEADER}, {members}", 256, **more), HOST_MAGIC)


def scheduler(members: str) -> Layout:
    """The second word of these records is their size."""
    return Layout("ts_track.data", packed(f"V1, u1 tag, u2 magic, V4, u8 tick, {members}", 40), 40)


HASH_DICTIONARY, TYPE_DICTIONARY = "additional.hash_dic", "additional.type_info_dic"
API = Layout("api_event.data", packed(f"{HOST_HEADER}, u8 end, u8 item"), HOST_MAGIC)
TASK_TRACK = compact("task_track", "u2 device, u2 stream, u2 task, u2 flip, u8 task_type, u8 kernel")
NODE_BASIC_INFO = compact("node_basic_info", "u8 name, u4 core, u8 op_type, u4 blocks, u4 hf32")
HCCL_OP_INFO = compact("hccl_op_info", "u1 flags, u1 data_type, u8 algorithm, u8 count, u8 group")
TENSOR = packed("u4 is_output, u4 format, u4 data_type, 8i4 shape")
TENSOR_INFO = additional("tensor_info", "u8 name, u4 count", tensors=(TENSOR, 5))
CONTEXT_ID_INFO = additional("context_id_info", "u8 name, u4 count, 55u4 ids")
HCCL_INFO = additional(
    "hccl_info",
    "u8 name, u8 tag, u8 group, u4 local_rank, u4 remote_rank, u4 rank_count, u4 workflow, u4 plane, u4 context,"
    "u8 notify, u4 stage, u4 role, f8 estimate, u8 source, u8 destination, u8 size,"
    "u4 reduce_op, u4 data_type, u4 link, u4 transport",
)
TASK_MEMORY_INFO = additional("task_memory_info", "u8 address, i8 size, u8 owner, u8 allocated, u8 reserved, u4 device")
STATIC_OP_MEM = additional("static_op_mem", "i8 size, u8 name, u8 start, u8 end, u8 total, u8 parent, u4 graph")

_STARS_HEADER, _CONTEXT = "u2 head, u2 magic, u2 stream_word, u2 task", "u1 context_type, V1, u2 context, u2 ffts"
STARS_SOC = Layout("stars_soc.data", packed(f"{_STARS_HEADER}, u8 tick, {_CONTEXT}", 64), DEVICE_MAGIC)
FFTS_PROFILE = Layout(
    "ffts_profile.data",
    packed(f"{_STARS_HEADER}, V8, {_CONTEXT}, V10, u8 cycles, V8, 8u8 counters, u8 start, u8 end"),
    DEVICE_MAGIC,
)
TASK_START, TASK_END, CONTEXT_START, CONTEXT_END, TASK_PMU, BLOCK_PMU = 0, 1, 34, 35, 40, 41

STEP_TRACE_TAG, STEP_TRACE = 10, scheduler("u8 iteration, u8 model, u2 stream, u2 task, u2 point")
TASK_FLIP_TAG, TASK_FLIP = 14, scheduler("u2 stream_word, u2 flip, V2, u2 task")
STEP_START, STEP_END = 60000, 60001

_MEMORY_SAMPLE = packed("u4 offset_us, u4 whole_device, V8, u8 ddr, u8 hbm")
DEVICE_MEMORY, PROCESS_MEMORY = Layout("npu_mem.data", _MEMORY_SAMPLE), Layout("npu_mem.app", _MEMORY_SAMPLE)
MODULE_MEMORY = Layout("npu_module_mem.data", packed("u4 module, V4, u8 tick, u8 reserved"))

DRIVER_WITH_FLIPS = 0x072211
ACL_LEVEL, NODE_LEVEL, COMMUNICATION_LEVEL, RUNTIME_LEVEL = 20000, 10000, 5500, 5000
CORES = {"AI_CORE": 0, "AI_CPU": 1, "AI_VECTOR_CORE": 2, "MIX_AIC": 4, "MIX_AIV": 5, "COMMUNICATION": 9}
DATA_TYPES = {"FLOAT": 0, "FLOAT16": 1, "INT8": 2, "INT32": 3, "INT64": 9, "BOOL": 12, "DT_BF16": 27}
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "FRACTAL_NZ": 29}
MODULES = {"SLOG": 0, "HCCL": 3, "RUNTIME": 7, "APP": 33, "AICPU": 36, "GE": 45}
HCCL_FP16, HCCS_LINK = 3, 1
