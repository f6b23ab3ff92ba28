"""Runs loops as machine code, which numba makes once and a cache then holds.

numba's own cache needs numba to read it, which costs each process 0.2 seconds and 120 MB. LLVM's linker alone costs a
tenth of that time.
"""

import ctypes
import hashlib
import inspect
import os
import platform
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

ENTRY = "loop"
HELPERS: list[Callable[..., Any]] = []
LOOPS: list["Loop"] = []
_LINKING = threading.Lock()
_RETURNED = (0, -2)  # numba's codes for a value and for None


def inlined(function: Function) -> Function:
    """For a function that only compiled code calls."""
    HELPERS.append(function)
    return function


def compiled(*examples: object) -> Callable[[Function], Function]:
    """For a function of integers, arrays and tuples like the examples, which returns None or integers.

    It runs without the interpreter lock, and cannot allocate. It may write to the arrays whose examples are writable.
    """

    def decorate(function: Function) -> Function:
        LOOPS.append(Loop(function, examples))
        return cast(Function, LOOPS[-1])

    return decorate


def read_only(kind: type[np.generic]) -> NDArray[Any]:
    """The example of an array that a loop only reads."""
    return np.frombuffer(b"", kind)


class Loop:
    def __init__(self, function: Callable[..., Any], examples: tuple[object, ...]) -> None:
        self.function, self.examples = function, examples
        result = inspect.get_annotations(function)["return"]
        self.result_count = 0 if result is None else len(get_args(result)) or 1
        self._entry: Callable[..., int] | None = None

    def __call__(self, *arguments: object) -> Any:
        results, error = (ctypes.c_int64 * (self.result_count + 1))(), ctypes.c_void_p()
        arguments = tuple(map(_converted, arguments, self.examples))
        words = map(ctypes.c_int64, as_words(arguments, self.examples))
        if self.linked()(results, ctypes.byref(error), *words) not in _RETURNED:
            raise RuntimeError(f"The compiled loop {self.function.__name__} failed.")
        return (None, results[0])[self.result_count] if self.result_count < 2 else tuple(results[:-1])

    @cached_property
    def code(self) -> bytes:
        """An object file. In the cache it follows its checksum, since the linker would not survive damage."""
        files = self._cache_files()
        for file in files:
            with suppress(OSError):
                checksum, _, code = file.read_bytes().partition(b"\n")
                if checksum == _checksum(code):
                    return code
        from npuscope.runtime.compiler import compile_loop

        code = compile_loop(self)
        for file in files:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(_checksum(code) + b"\n" + code)
                break
        return code

    def _cache_files(self) -> list[Path]:
        """The name changes with any source beside the function's own."""
        beside, own = Path(inspect.getfile(self.function)).parent, Path(__file__)
        sources = [source.read_bytes() for source in (own, own.with_name("compiler.py"), *sorted(beside.glob("*.py")))]
        version = _checksum(repr((sys.platform, platform.machine(), os.getenv("NUMBA_BOUNDSCHECK"), sources)).encode())
        name = f"{self.function.__module__}.{self.function.__name__}-{version[:16].decode()}.o"
        user_cache = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        places = (os.getenv("NUMBA_CACHE_DIR", ""), f"{user_cache}/npuscope", beside / "__pycache__")
        return [Path(place, "compiled", name) for place in places if Path(place).is_absolute()]

    def linked(self) -> Callable[..., int]:
        with _LINKING:
            if self._entry is None:
                import llvmlite.binding as llvm

                self._linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
                self._linker.add_object_file(llvm.ObjectFileRef.from_data(self.code))
                self._linker.finalize_object()
                self._entry = ctypes.CFUNCTYPE(ctypes.c_int)(self._linker.get_function_address(ENTRY))
        return self._entry


def target_machine() -> Any:
    """Any processor of this architecture, so that an image or a shared home folder can hold the cache."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(opt=3, jit=True)


def _converted(value: Any, example: object) -> object:
    """An array that is only read may be copied into the form that the loop needs."""
    if isinstance(example, np.ndarray) and not example.flags.writeable:
        return np.require(value.astype(example.dtype, casting="safe", copy=False), requirements=("C", "A"))
    return value


def as_words(values: Sequence[Any], examples: Sequence[Any]) -> list[int]:
    """Arguments as numba passes them. The code would misread an array that is unlike its example."""
    words: list[int] = []
    for value, example in zip(values, examples, strict=True):
        if isinstance(example, tuple):
            words += as_words(value, example)
        elif not isinstance(example, np.ndarray):
            words.append(int(value))
        elif (value.dtype, value.ndim) != (example.dtype, example.ndim) or not (flags := value.flags).c_contiguous:
            raise TypeError(f"A compiled loop needs a contiguous {example.ndim}-dimensional array of {example.dtype}.")
        elif not flags.aligned or flags.writeable < example.flags.writeable:
            raise TypeError("A compiled loop needs an array that is aligned, and writable if its example is.")
        else:
            words += (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
    return words


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
