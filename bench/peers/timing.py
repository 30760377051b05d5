"""Times sides in turn, so that all meet the same load."""

import contextlib
import functools
import math
import statistics
import time
import timeit
from collections.abc import Iterator, Sequence

import numpy as np
import opforge as of
import torch
from opforge.cli import laps

from .sides import Side
from .tensors import aligned_bytes

_LAPS = 7
_FEWEST_LAPS = 3
_LAP_SECONDS = 0.001  # At least, for each side.
_SHORT_SECONDS = 0.002
_CASE_SECONDS = 0.3  # A case that has taken this long runs no more than the fewest laps.
_HOPELESS = 3  # A peer that takes so many times the other's time is left out of the laps.
_SURELY_SLOW_SECONDS = 0.2
_BLAS_SPIN_SECONDS = 0.2


def _seconds(timer: timeit.Timer, count: int, device: str) -> float:
    # PyTorch waits for the whole device, and so for opforge too.
    return laps.seconds(timer, count, None if device == "cpu" else torch.cuda.synchronize)


def _take_over_the_cores(timer: timeit.Timer) -> None:
    """
    Keeps calling until the last library's threads have stopped spinning. A sleep would not do:
    threads that wake from one often share a core, until the scheduler parts them.
    """
    deadline = time.perf_counter() + _BLAS_SPIN_SECONDS
    while time.perf_counter() < deadline:
        timer.timeit(1)


def time_in_turn(sides: Sequence[Side], device: str, *, has_blas: bool = False) -> dict[str, float]:
    """Each side's median seconds for a call. All have run before."""
    timers = {side.name: timeit.Timer(side.statement, globals=side.names) for side in sides}

    def lap(name: str, count: int) -> float:
        if has_blas and not name.endswith(" out"):
            _take_over_the_cores(timers[name])
        elif first[name] < _SHORT_SECONDS:  # Wakes the threads, and fills the cache.
            timers[name].timeit(1)
        return _seconds(timers[name], count, device)

    first = {name: _seconds(timer, 1, device) for name, timer in timers.items()}
    suspects = _hopeless(first)
    for name, seconds in first.items():  # That call may have been its memory's first touch.
        if seconds < (_SURELY_SLOW_SECONDS if name in suspects else 4 * _SHORT_SECONDS):
            first[name] = min(seconds, _seconds(timers[name], 1, device))
    hopeless = _hopeless(first)
    counts = {name: int(_LAP_SECONDS / first[name]) + 1 for name in timers if name not in hopeless}
    timed = {name: functools.partial(lap, name, count) for name, count in counts.items()}
    times = laps.in_turn(timed, _LAPS, _FEWEST_LAPS, _CASE_SECONDS)
    return hopeless | {name: statistics.median(own[name] for own in times) for name in counts}


def _hopeless(first: dict[str, float]) -> dict[str, float]:
    """The forms of a slow library that all lose to the other's fresh one, and so decide nothing."""
    for library, other in (("numpy", "torch"), ("torch", "numpy")):
        own = {name: seconds for name, seconds in first.items() if name.startswith(library)}
        limit = max(_HOPELESS * first.get(other, math.inf), 5 * _LAP_SECONDS)
        if own and min(own.values()) > limit:
            return own
    return {}


@functools.lru_cache(4)
def _buffers(count: int, device: str) -> list[torch.Tensor]:
    return [aligned_bytes(count).fill_(1).to(device) for _ in range(2)]


def copies(moved: int, device: str) -> list[Side]:
    """PyTorch's threaded copy, and then memcpy. Each reads half of the bytes, and writes half."""
    words = max(moved // 8, 1)
    buffers = _buffers(4 << (words - 1).bit_length(), device)
    source, target = (x.view(torch.float32)[:words] for x in buffers)
    sides = [Side("copy", "target.copy_(source)", {"source": source, "target": target})]
    if device == "cpu":
        names = {"np": np, "source": source.numpy(), "target": target.numpy()}
        sides.append(Side("memcpy", "np.copyto(target, source)", names))
    return sides


def set_threads(count: int) -> None:
    of.set_num_threads(count)
    torch.set_num_threads(count)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    before = of.num_threads()
    set_threads(1)
    try:
        yield
    finally:
        set_threads(before)


def settle_malloc() -> None:
    """
    Once glibc has freed a block this large, it serves smaller ones from its heap, without page
    faults. So the peers' fresh outputs do not depend on which cases came before.
    """
    np.empty(31 * 2**20, np.uint8)
