"""Limits on a catalogue. The first three repeat runtime/opforge/core/limits.h."""

MAX_RANK = 12
MAX_OPERANDS = 16
MAX_TYPE_VARIABLES = 12
MAX_VARIANTS = 256  # Of one kernel. Each is compiled for every backend.
MAX_TYPE_COMBINATIONS = 20_000
MAX_YAML_VALUES = 1_000_000  # With aliases expanded.
