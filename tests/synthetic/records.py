"""The collector's records that the demo does not write. Like the demo's, they owe nothing to the decoder."""

from npuscope.demo.capture.records import DEVICE_MAGIC, HOST_HEADER, Layout, additional, compact, packed, scheduler

SIMT_TASK_TRACK = compact(
    "task_track", "u2 device, u2 stream, u2 task, u2 flip, u8 task_type, u8 kernel, 3u2 grid_dim, 3u2 block_dim"
)
NODE_ATTR_INFO = compact("node_attr_info", "u8 name, u4 kind, u8 attributes")
EXPAND_STREAM_SPEC = compact("expand_stream_spec", "u1 expanded")
CAPTURE_STREAM_INFO = compact("capture_stream_info", "u2 destroyed, u2 stream, u2 original_stream, u2 model, u2 device")
MC2_COMM_INFO = additional("mc2_comm_info", "u8 group, u4 rank_count, u4 rank, u4 user_rank, u4 stream")
MSPROFTX = additional(
    "msproftx",
    "u2 extended, u2 segment, V8, u4 process, u4 user_thread, u4 category, u4 event, i4 payload_type, u8 payload,"
    "u8 start, u8 end, u8 mark, u8 domain, i4 message_type, 156u1 text",
)
CAPTURE_OP_HEAD = packed(
    f"{HOST_HEADER}, u4 model, u4 device, u4 stream, u4 task, u4 core, u4 blocks, u8 name, u8 op_type, u8 attributes,"
    "V8, u4 hf32, u4 count"
)
"""The tensors follow it. The first of the two streams pads each record to 256 bytes."""
CAPTURE_OP_INFO, VARIABLE_CAPTURE_OP_INFO = "additional.capture_op_info", "variable.capture_op_info"

HWTS = Layout("hwts.data", packed("u2 head, u2 magic, V2, u2 task, u8 tick, u4 stream_word", 64), DEVICE_MAGIC)
HWTS_VECTOR = HWTS._replace(stream="hwts.aiv_data")
AICORE = Layout("aicore.data", packed("V6, u2 task, V8, u8 cycles, V8, 8u8 counters, u4 stream_word", 128))
TASK_STATE_TAG, TASK_STATE = 12, scheduler("u2 stream_word, u2 task, u2 task_type, u1 state")
BLOCK_COUNT_TAG, BLOCK_COUNT = 15, scheduler("u2 stream_word, u2 task, u4 blocks")
OLD_FLIP_TAG = 13

FREQUENCY_ENTRY = packed("u8 tick, u4 mhz", 16)
_FREQUENCY_LOG = packed("u4 count, u4 kind", entries=(FREQUENCY_ENTRY, 55))
FREQUENCY, POWER_INFO = Layout("lpmFreqConv.data", _FREQUENCY_LOG), Layout("lpmInfoConv.data", _FREQUENCY_LOG)
