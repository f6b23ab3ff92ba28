"""Compiles a loop with numba, to an object file that needs neither numba nor Python."""

from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import register_jitable

from npuscope.runtime.compiled import ENTRY, HELPERS, Loop, as_words, target_machine

_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True, "error_model": "numpy"}
"""Counting references to arrays would cost more than the loops do. Without it, compiled code cannot allocate."""
_INLINED = _OPTIONS | {"forceinline": True}


def compile_loop(loop: Loop) -> bytes:
    while HELPERS:
        register_jitable(**_INLINED)(HELPERS.pop())
    result: Any = numba.int64
    if loop.result_count > 1:
        result = numba.types.UniTuple(result, loop.result_count)  # type: ignore[no-untyped-call]
    signature = (result if loop.result_count else numba.void)(*map(numba.typeof, loop.examples))
    (built,) = numba.njit(signature, **_OPTIONS)(loop.function).overloads.values()
    module = llvm.parse_assembly(built.library.get_llvm_str())
    entry = module.get_function(built.fndesc.llvm_func_name)
    entry.name = ENTRY

    sizes = {"ptr" if given.type.is_pointer else str(given.type) for given in entry.arguments}
    if len(list(entry.arguments)) != 2 + len(as_words(loop.examples, loop.examples)) or sizes - {"ptr", "i64"}:
        raise TypeError(f"numba {numba.__version__} does not pass the arguments of {loop.function} as expected.")
    if needed := [one.name for one in module.functions if one.is_declaration and not one.name.startswith("llvm.")]:
        raise TypeError(f"{loop.function} needs numba at run time, for {', '.join(needed)}.")
    code: bytes = target_machine().emit_object(module)
    return code
