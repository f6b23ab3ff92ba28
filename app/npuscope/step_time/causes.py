"""What a stretch of a step's time can be spent on."""

from enum import IntEnum


class Cause(IntEnum):
    """Where two causes of the device, or two of the host, hold at once, the earlier one counts."""

    COMPUTE = 0
    TRANSFER = 1
    COPY = 2
    PEER_WAIT = 3
    GARBAGE_COLLECTION = 4
    DATA_LOADING = 5
    SYNCHRONISATION = 6
    COMPILE = 7
    ALLOCATION = 8
    HOST_DISPATCH = 9
    DEVICE_LATENCY = 10
    UNKNOWN = 11

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


CAUSES = tuple(cause.label for cause in Cause)
HOST_CAUSES = tuple(cause for cause in Cause if Cause.GARBAGE_COLLECTION <= cause <= Cause.HOST_DISPATCH)

HOST_NAMES = {
    Cause.GARBAGE_COLLECTION: r"^Python GC",
    Cause.DATA_LOADING: r"^enumerate\(DataLoader\)",
    Cause.SYNCHRONISATION: r"^(AscendCL@)?aclrt(Synchronize|Memcpy(2d)?$)"
    r"|^(cuda|hip)((Device|Stream|Event)Synchronize|Memcpy(WithStream)?$)",
    Cause.COMPILE: r"^(AscendCL@)?(aclopCompile|opCompile|aclrtBinaryLoad)|^(cu|hip)ModuleLoad|\(dynamo_timed\)$",
    Cause.ALLOCATION: r"^(AscendCL@)?(aclrt(Malloc|Free|MapMem|UnmapMem)|aclMallocMemInner)"
    r"|^(cuda|hip)(Malloc|Free|HostAlloc)",
}
"""The names of the host slices that have a cause of their own. All other host time is dispatch."""

SCALAR_READ = r"^aten::_local_scalar_dense"
"""The only synchronising call that shows in a trace without runtime calls."""
