"""./dev bench calls: the time from opforge.load to an op's first result, in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ENTRY = """
  op{number}:
    doc: A norm with a gate.
    inputs: {{x: T, gate: T}}
    attrs: {{eps: {{type: float, default: 1e-6}}}}
    outputs: {{y: T}}
    types: {{T: floats}}
    shape: x.shape
    over: -1
    kernel: y = x * rsqrt(mean(x * x) + eps) * tanh({factor} * gate)
    grad: auto
"""
PROGRAM = """
import sys, time, opforge
x = opforge.ones((4, 8), dtype=opforge.float32)
start = time.perf_counter()
opforge.load(sys.argv[1], cuda=False, quiet=True).op0(x, x)
print(time.perf_counter() - start)
"""


def seconds(folder: Path, count: int, factor: int) -> float:
    """For a file of `count` ops, of which the first has this factor."""
    entries = (ENTRY.format(number=k, factor=k + factor * (k == 0)) for k in range(count))
    (folder / "timed.yaml").write_text("version: 1\nops:" + "".join(entries))
    command = [sys.executable, "-c", PROGRAM, str(folder / "timed.yaml")]
    environment = os.environ | {"OPFORGE_CACHE_DIR": str(folder)}
    return float(subprocess.check_output(command, env=environment))


def main() -> None:
    for count in (1, 30):
        with tempfile.TemporaryDirectory() as name:
            first = seconds(Path(name), count, 100)
            edited = statistics.median(seconds(Path(name), count, f) for f in (101, 102, 103))
            unchanged = statistics.median(seconds(Path(name), count, 103) for _ in range(3))
        print(
            f"load and call, {count:2} ops: empty cache {first:.1f} s, after an edit "
            f"{edited:.1f} s (target 3), unchanged {unchanged:.2f} s (target 0.3)"
        )


if __name__ == "__main__":
    main()
