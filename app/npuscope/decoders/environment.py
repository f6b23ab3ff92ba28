"""The environment variables that bear on performance. Any other can hold a secret, and is never kept."""

from npuscope.decoders.job import as_object, ascend_job
from npuscope.limits import MIB
from npuscope.schema.part import Part
from npuscope.schema.text import to_text
from npuscope.schema.upload import DecodeContext, Files, UploadedFile

KIND, KEY = "profiler_metadata", "ENV_VARIABLES"
PERFORMANCE_SETTINGS = (
    *("ACLNN_CACHE_LIMIT", "ASCEND_ENHANCE_ENABLE", "ASCEND_GLOBAL_LOG_LEVEL", "ASCEND_LAUNCH_BLOCKING"),
    *("COMBINED_ENABLE", "CPU_AFFINITY_CONF", "HCCL_ALGO", "HCCL_BUFFSIZE", "HCCL_DETERMINISTIC"),
    *("HCCL_OP_EXPANSION_MODE", "HCCL_RDMA_SL", "HCCL_RDMA_TC", "HOST_CACHE_CAPACITY", "MULTI_STREAM_MEMORY_REUSE"),
    *("PYTORCH_NPU_ALLOC_CONF", "TASK_QUEUE_ENABLE"),
)
_LONGEST_VALUE = 1000


def identify(file: UploadedFile, head: bytes) -> str | None:
    return KIND if file.name.lower() == "profiler_metadata.json" else None


def decode(files: Files, context: DecodeContext) -> Part:
    with files[0].location.open("rb") as stream:
        metadata = as_object(to_text(stream.read(min(files[0].size, 16 * MIB))))
    return Part(files[0].name, environment=performance_settings(metadata.get(KEY)), job=ascend_job(metadata))


def performance_settings(variables: object) -> dict[str, str]:
    """From an object, or its JSON. torch_npu records a variable that is not set as empty."""
    found = as_object(variables)
    return {
        name: str(found[name])[:_LONGEST_VALUE]
        for name in PERFORMANCE_SETTINGS
        if isinstance(found.get(name), str | int) and found[name] != ""
    }
