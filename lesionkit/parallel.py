"""Spreading per-photo work over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8  # each holds a decoded photo, and beyond this they mostly wait for the interpreter


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS)


def each(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
    """Results in order, with a progress bar on a terminal. Few items are in hand at once, so memory stays flat."""
    threads = thread_count()
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in tqdm(items, label, unit="photo", disable=None, leave=False):
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
