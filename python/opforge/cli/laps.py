"""The timing loop of `opforge bench`, and of the benchmarks in the repository."""

import math
import time
import timeit
from collections.abc import Callable, Mapping

Lap = Callable[[], float]  # It gives the seconds of one call.


def seconds(timer: timeit.Timer, count: int, wait: Callable[[], None] | None = None) -> float:
    """For one of `count` calls. On a GPU, `wait` must wait for its work."""
    if wait is None:
        return timer.timeit(count) / count
    wait()
    start = time.perf_counter()
    timer.timeit(count)
    wait()
    return (time.perf_counter() - start) / count


def in_turn(
    sides: Mapping[str, Lap], most: int, fewest: int = 0, limit: float = math.inf
) -> list[dict[str, float]]:
    """All sides meet the same load. After `limit` seconds, `fewest` laps are enough."""
    laps: list[dict[str, float]] = []
    deadline = time.perf_counter() + limit
    while len(laps) < fewest or (len(laps) < most and time.perf_counter() < deadline):
        laps.append({name: lap() for name, lap in sides.items()})
    return laps
