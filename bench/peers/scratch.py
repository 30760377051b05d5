"""The memory that a call takes beside its results, as Linux counts it."""

import ctypes
import re
from pathlib import Path

import opforge as of

from .sides import Side
from .tensors import byte_count

_RESET_PEAK = "5"
_PR_SET_THP_DISABLE = 41


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def scratch_bytes(side: Side, *, allocates_results: bool) -> int:
    """No freed memory is left to reuse, so what the call needs adds to the resident set."""
    of.release_cached_memory()
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)  # A huge page would round each block up to 2 MB.
    Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    before = _resident("VmRSS")
    result = side.run()
    taken = _resident("VmHWM") - before - allocates_results * byte_count(result)
    libc.prctl(_PR_SET_THP_DISABLE, 0, 0, 0, 0)
    del result
    of.release_cached_memory()  # Or the next case would be timed in these small pages.
    return max(taken, 0)
