"""Work on several cores, with the same result on any number of them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from typing import Any

_WORTH_A_THREAD = 1 << 17  # Rows.


def in_threads[T, R](
    work: Callable[[T], R],
    items: Iterable[T],
    threads: int | None = None,
) -> list[R]:
    """Results in the order of the items. By default there is a thread for each core."""
    listed = list(items)
    workers = min(threads or os.process_cpu_count() or 1, len(listed))
    if workers <= 1:
        return list(map(work, listed))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, listed))


def over_rows[T, R](work: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    """For work that passes over this many rows: in threads only where those pay for their start."""
    return in_threads(work, items, None if rows >= _WORTH_A_THREAD else 1)


def in_halves[R](work: Callable[[slice], R], rows: int) -> list[R]:
    """Many rows are split in two on any machine, so that sums are rounded alike everywhere."""
    if rows < _WORTH_A_THREAD:
        return [work(slice(0, rows))]
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(work, slice(rows // 2, rows))
        return [work(slice(0, rows // 2)), second.result()]


class _BlasLimit:
    """The limit holds for the whole process, so only the last of overlapping holders lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_controller().limit(limits=1))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


_BLAS_LIMIT = _BlasLimit()


def one_blas_thread(*, if_so: bool = True) -> AbstractContextManager[object]:
    """On small matrices BLAS's threads hinder our own, and they spin for a while after any use."""
    return _BLAS_LIMIT if if_so else nullcontext()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
