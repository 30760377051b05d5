"""Limits on a catalogue. The first six repeat those of runtime/opforge/core/limits.h."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

MAX_RANK = 12
MAX_OPERANDS = 16
MAX_TYPE_VARIABLES = 12
MAX_NEST_OPERANDS = 32
NESTS_IN_A_LAUNCH = 8  # Past these two, a kernel takes another launch.
TASK_AXES_IN_A_LAUNCH = 32
MAX_VARIANTS = 256  # Of one kernel. Each is compiled for every backend.
MAX_TYPE_COMBINATIONS = 20_000
MAX_FILE_BYTES = 4 * 2**20
MAX_OPS = 10_000
MAX_YAML_VALUES = 1_000_000  # These three are with aliases expanded.
MAX_YAML_CHARACTERS = 16 * 2**20
MAX_YAML_DEPTH = 64
MAX_EXPRESSION_DEPTH = 200  # As it is written.
MAX_KERNEL_DEPTH = 400  # These two are through variables and inlined ops.
MAX_KERNEL_TERMS = 20_000
MAX_CALL_DEPTH = 64  # Of ops that call or inline ops.
MAX_RULE_CHARACTERS = 2**20  # Of the C++ for one expression.
MAX_MISTAKES = 100  # Each takes a search through all names, for its suggestion.

_FRAMES = 30 * MAX_KERNEL_DEPTH  # A derivative is several times as deep as its kernel.


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Python's own limit is too low for ours. It is changed by a difference, as threads overlap."""
    sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES)
