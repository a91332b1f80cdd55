"""How the compiled kernels are built and run."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.cpu import CPUTargetOptions
from numpy.typing import NDArray

_CACHE_LINE = 64
# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
# numba notices a change only in a kernel's own file, not in the kernels that it calls.
_SOURCES = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))),
)
# The option is private to numba. Without it the kernels are slower, and give the same results.
_UNCOUNTED = {"_nrt": False} if hasattr(CPUTargetOptions, "_nrt") else {}


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A full disk, or another user's files, cost only the time to compile."""

    def load_overload(self, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates nothing.

    Without reference counts, passing records of arrays is free.
    """
    function.__qualname__ += f"_{_SOURCES:x}"
    compiler = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy", **_UNCOUNTED)
    compiled = compiler(function)
    with contextlib.suppress(RuntimeError, OSError):  # There is nowhere to write a cache.
        compiled._cache = _OptionalCache(function)
    return cast(F, compiled)


def step[F: Callable[..., Any]](function: F) -> F:
    """A small part of a kernel, compiled into its callers."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_UNCOUNTED}
    compiler = numba.njit(fastmath=_FASTMATH, error_model="numpy", forceinline=True, **options)
    return cast(F, compiler(function))


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line. Vectors that straddle two take half as long again."""
    room = np.empty(array.size + _CACHE_LINE, array.dtype)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    copy = room[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def is_compiled(function: Any) -> bool:
    """Whether a kernel has been called in this process. The first call may have to compile it."""
    return bool(function.signatures)
