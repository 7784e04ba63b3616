"""Spreading per-photo work over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 16  # each holds a decoded photo, and beyond this they mostly wait for the interpreter


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS)


def each(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, threads: int | None = None, unit: str = "photo"
) -> Iterator[Result]:
    """Results in order, with a progress bar on a terminal. Few items are in hand at once, so memory stays flat."""
    return _in_order(work, tqdm(items, label, unit=unit, disable=None, leave=False), threads or thread_count())


_cores = threading.BoundedSemaphore(thread_count())


def each_part(work: Callable[[Item], Result], parts: Sequence[Item]) -> Iterator[Result]:
    """For the tiles of one photo. A lone photo gets all the cores, and photos that run side by side share them."""

    def in_turn(part: Item) -> Result:
        with _cores:
            return work(part)

    return _in_order(in_turn, parts, thread_count()) if parts[1:] else map(work, parts)


def _in_order(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
