"""Importing this links every loop, so that the workers forked afterwards need not load LLVM.

The machine code comes from the cache, or else from the compiler.
"""

import ctypes
import mmap
import sys
from importlib import import_module

import psutil

from npuscope.runtime.compiled import LOOPS


def _unmap_llvm() -> None:
    """Linked loops do not use its 40 MB. Only pages that equal the file go, and those are read again if needed."""
    regions = psutil.Process().memory_maps(grouped=False)
    # The last read-only region holds relocated addresses, which not every kernel counts as anonymous.
    for region in [one for one in regions if "libllvmlite" in one.path and "w" not in one.perms][:-1]:
        if not region.anonymous + region.swap:
            start = ctypes.c_void_p(int(region.addr.partition("-")[0], 16))
            ctypes.CDLL(None).madvise(start, ctypes.c_size_t(region.size), mmap.MADV_DONTNEED)


for module in ("npuscope.importer.stages", "npuscope.step_time.loops"):
    import_module(module)
for loop in LOOPS:
    loop.linked()
if sys.platform == "linux":
    _unmap_llvm()
