"""The collector's records. Hashes are uint64; ticks are int64, so that differences can be negative."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

NONE32 = 0xFFFF_FFFF
HOST_MAGIC, DEVICE_MAGIC = 0x5A5A, 0x6BD3


def record(size: int, /, **fields: tuple[Any, int]) -> np.dtype[np.void]:
    """A packed record from each field's format and byte offset."""
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": list(formats), "offsets": list(offsets), "itemsize": size})


class Layout(NamedTuple):
    stream: str
    """The files' name without `aging.`, device and slice number."""
    dtype: np.dtype[np.void]
    magic: int | None = None
    """What the field `magic` holds in every intact record."""


def _host(stream: str, size: int, /, **fields: tuple[Any, int]) -> Layout:
    header = {"magic": ("<u2", 0), "level": ("<u2", 2), "type": ("<u4", 4), "thread": ("<u4", 8)}
    return Layout(stream, record(size, **header, length=("<u4", 12), tick=("<i8", 16), **fields), HOST_MAGIC)


def _compact(kind: str, /, **fields: tuple[Any, int]) -> Layout:
    return _host(f"compact.{kind}", 64, **fields)


def _additional(kind: str, /, **fields: tuple[Any, int]) -> Layout:
    return _host(f"additional.{kind}", 256, **fields)


def _device(stream: str, size: int, /, **fields: tuple[Any, int]) -> Layout:
    header = {"head": ("<u2", 0), "magic": ("<u2", 2), "task": ("<u2", 6)}
    return Layout(stream, record(size, **header, **fields), DEVICE_MAGIC)


HASH_DICTIONARY, TYPE_DICTIONARY = "additional.hash_dic", "additional.type_info_dic"

EVENT_END = -1
"""The `end` of an API record that is one of a pair of events."""

API = _host("api_event.data", 40, request=("<u4", 12), end=("<i8", 24), item=("<u8", 32))

TASK_WITH_KERNEL_NAME, TASK_WITH_BLOCKS = 24, 40
"""Payload lengths from which a task record holds these."""

TASK_TRACK = _compact(
    "task_track",
    device=("<u2", 24),
    stream=("<u2", 26),
    task=("<u2", 28),
    flip=("<u2", 30),
    task_type=("<u8", 32),
    kernel=("<u8", 40),
    blocks=("<u2", 48),
    mix_ratio=("u1", 52),
    grid_dim=("3<u2", 48),
    block_dim=("3<u2", 54),
)
NODE_BASIC_INFO = _compact(
    "node_basic_info", name=("<u8", 24), core=("<u4", 32), op_type=("<u8", 36), blocks=("<u4", 44), hf32=("<u4", 48)
)
NODE_ATTR_INFO = _compact("node_attr_info", name=("<u8", 24), attributes=("<u8", 36))
EXPAND_STREAM_SPEC = _compact("expand_stream_spec", expanded=("u1", 24))
HCCL_OP_INFO = _compact(
    "hccl_op_info", flags=("u1", 24), data_type=("u1", 25), algorithm=("<u8", 26), count=("<u8", 34), group=("<u8", 42)
)
CAPTURE_STREAM_INFO = _compact(
    "capture_stream_info", destroyed=("<u2", 24), stream=("<u2", 26), model=("<u2", 30), device=("<u2", 32)
)

TENSOR = record(44, is_output=("<u4", 0), format=("<u4", 4), data_type=("<u4", 8), shape=("8<u4", 12))
TENSOR_INFO = _additional("tensor_info", name=("<u8", 24), count=("<u4", 32), tensors=((TENSOR, 5), 36))
CONTEXT_ID_INFO = _additional("context_id_info", name=("<u8", 24), count=("<u4", 32), ids=("55<u4", 36))
HCCL_INFO = _additional(
    "hccl_info",
    name=("<u8", 24),
    group=("<u8", 40),
    local_rank=("<u4", 48),
    remote_rank=("<u4", 52),
    rank_count=("<u4", 56),
    plane=("<u4", 64),
    context=("<u4", 68),
    notify=("<u8", 72),
    size=("<u8", 112),
    reduce_op=("<u4", 120),
    data_type=("<u4", 124),
    link=("<u4", 128),
    transport=("<u4", 132),
    rdma_type=("<u4", 136),
)
MC2_COMM_INFO = _additional("mc2_comm_info", group=("<u8", 24), stream=("<u4", 44))
TASK_MEMORY_INFO = _additional(
    "task_memory_info",
    address=("<u8", 24),
    size=("<i8", 32),
    owner=("<u8", 40),
    allocated=("<i8", 48),
    reserved=("<i8", 56),
    device=("<u4", 64),
)
STATIC_OP_MEM = _additional(
    "static_op_mem",
    size=("<i8", 24),
    name=("<u8", 32),
    start=("<u8", 40),
    end=("<u8", 48),
    parent=("<u8", 64),
    graph=("<u4", 72),
)
MSPROFTX = _additional(
    "msproftx",
    extended=("<u2", 24),
    segment=("<u2", 26),
    user_thread=("<u4", 40),
    event=("<u4", 48),
    start=("<i8", 64),
    end=("<i8", 72),
    mark=("<u8", 80),
    domain=("<u8", 88),
    text=("156u1", 100),
)

# The tensors follow this head: padded to 256 bytes in the class `additional`, unpadded in `variable`.
CAPTURE_OP_INFO = _host(
    "additional.capture_op_info",
    88,
    model=("<u4", 24),
    device=("<u4", 28),
    stream=("<u4", 32),
    task=("<u4", 36),
    core=("<u4", 40),
    blocks=("<u4", 44),
    name=("<u8", 48),
    op_type=("<u8", 56),
    attributes=("<u8", 64),
    hf32=("<u4", 80),
    count=("<u4", 84),
)
VARIABLE_CAPTURE_OP_INFO = "variable.capture_op_info"

TASK_START, TASK_END, CONTEXT_START, CONTEXT_END, TASK_PMU, BLOCK_PMU = 0, 1, 34, 35, 40, 41
"""Functions of STARS records, in the low 6 bits of `head`."""

_STARS_IDS = {"stream_word": ("<u2", 4), "context_type": ("u1", 16), "context": ("<u2", 18), "ffts": ("<u2", 20)}
STARS_SOC = _device("stars_soc.data", 64, tick=("<i8", 8), **_STARS_IDS)
FFTS_PROFILE = _device(
    "ffts_profile.data",
    128,
    cycles=("<u8", 32),
    counters=("8<u8", 48),
    start=("<i8", 112),
    end=("<i8", 120),
    **_STARS_IDS,
)
HWTS = _device("hwts.data", 64, tick=("<i8", 8), stream_word=("<u4", 16))
HWTS_VECTOR = HWTS._replace(stream="hwts.aiv_data")
AICORE = Layout(
    "aicore.data", record(128, task=("<u2", 6), cycles=("<u8", 16), counters=("8<u8", 32), stream_word=("<u4", 96))
)

STEP_TRACE, TASK_STATE, OLD_FLIP, TASK_FLIP, BLOCK_COUNT = 10, 12, 13, 14, 15
"""Tags of the scheduler's records, which overlay their fields."""

TS_TRACK = Layout(
    "ts_track.data",
    record(
        40,
        tag=("u1", 1),
        magic=("<u2", 2),  # the record's own size
        tick=("<i8", 8),
        iteration=("<i8", 16),
        model=("<i8", 24),
        point=("<u2", 36),
        stream_word=("<u2", 16),
        task=("<u2", 18),
        task_type=("<u2", 20),
        state=("u1", 22),
        flip=("<u2", 18),
        flip_task=("<u2", 22),
        blocks=("<u4", 20),
    ),
    40,
)

_FREQUENCY_LOG = record(
    888, count=("<u4", 0), kind=("<u4", 4), entries=((record(16, tick=("<i8", 0), mhz=("<u4", 8)), 55), 8)
)
FREQUENCY, POWER_INFO = Layout("lpmFreqConv.data", _FREQUENCY_LOG), Layout("lpmInfoConv.data", _FREQUENCY_LOG)

_MEMORY_SAMPLE = record(
    32, offset_us=("<u4", 0), whole_device=("<u4", 4), wide_offset_us=("<i8", 8), ddr=("<i8", 16), hbm=("<i8", 24)
)
DEVICE_MEMORY, PROCESS_MEMORY = Layout("npu_mem.data", _MEMORY_SAMPLE), Layout("npu_mem.app", _MEMORY_SAMPLE)
MODULE_MEMORY = Layout("npu_module_mem.data", record(24, module=("<u4", 0), tick=("<i8", 8), reserved=("<i8", 16)))

# torch_npu's FRAMEWORK files: the fixed part of each item, newest layout first.
TORCH_ITEM_HEAD = record(6, type=("<u2", 0), length=("<u4", 2))
_OPERATOR = {"start": ("<i8", 0), "end": ("<i8", 8), "sequence": ("<i8", 16), "thread": ("<i8", 32)}
_OPERATOR["forward_thread"] = ("<u8", 48)
TORCH_OPERATOR = (record(58, **_OPERATOR), record(57, **_OPERATOR))
TORCH_MARK = record(40, tick=("<i8", 0), category=("<u8", 8), correlation=("<i8", 16), thread=("<i8", 24))

# Python calls and returns are plain records, not items. Their names are items.
TORCH_CALL = record(33, tick=("<i8", 0), thread=("<i8", 8), name=("<u8", 24), event=("u1", 32))
TORCH_CALL_NAME = record(8, name=("<u8", 0))


def _torch_memory(size: int, device_at: int, /, **fields: tuple[Any, int]) -> np.dtype[np.void]:
    event = {"address": ("<u8", 0), "tick": ("<i8", 8), "size": ("<i8", 16), "thread": ("<i8", size - 16)}
    pool = {"allocated": ("<i8", 24), "reserved": ("<i8", 32), "device_kind": ("i1", device_at)}
    return record(size, **event, **pool, device=("i1", device_at + 1), **fields)


TORCH_MEMORY = (
    _torch_memory(77, 56, active=("<i8", 40), component=("u1", 58), action=("u1", 59)),
    _torch_memory(76, 56, active=("<i8", 40), action=("u1", 58)),
    _torch_memory(75, 56, active=("<i8", 40), action=("u1", 58)),
    _torch_memory(58, 40),
)
