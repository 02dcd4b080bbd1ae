"""A lazy, ordered `map` on a thread pool, with bounded prefetching."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from earmark.utils.errors import check_range

MAX_JOB_COUNT = 1024
PREFETCH_COUNT_PER_THREAD = 2  # pending items, shared between all active maps


class Mapper(Protocol):
    """The signature of the built-in `map`: lazy and order-preserving."""

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]: ...


def resolve_job_count(jobs: int | None = None) -> int:
    """Validate `jobs`. The default is the number of CPUs in this process's affinity mask."""
    check_range("jobs", jobs, 1, MAX_JOB_COUNT)
    return jobs or os.process_cpu_count() or 1


def raise_mmap_threshold() -> None:
    """Free one large array, after which glibc reuses the memory of smaller ones.

    Otherwise glibc unmaps every block's memory, and page faults take 10% of the run time.
    """
    np.empty(30 << 20, np.uint8)


@contextmanager
def create_thread_mapper(jobs: int | None = None) -> Iterator[Mapper]:
    """Yield a `Mapper` that runs on `jobs` threads.

    Threads suffice because decoding, the FFT and ONNX Runtime all release the GIL.
    """
    thread_count = resolve_job_count(jobs)
    prefetch_count = PREFETCH_COUNT_PER_THREAD * thread_count
    raise_mmap_threshold()
    pool = ThreadPoolExecutor(thread_count)
    active_map_ids: set[int] = set()

    def map_in_threads[Item, Result](
        function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]:
        items = iter(items)
        first_items = list(islice(items, 2))
        if len(first_items) < 2:  # dispatching a single item costs as much as processing it
            yield from map(function, first_items)
            return
        items = chain(iter(first_items), items)
        del first_items  # so that each item is freed as soon as it is processed
        pending: deque[Future[Result]] = deque()
        active_map_ids.add(id(pending))
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                max_pending_count = max(1, prefetch_count // len(active_map_ids))
                while len(pending) > max_pending_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            active_map_ids.remove(id(pending))

    try:
        with threadpool_limits(1, "blas"):  # BLAS threads would oversubscribe the cores
            yield map_in_threads
    finally:
        pool.shutdown(cancel_futures=True)
