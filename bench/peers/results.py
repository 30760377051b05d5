"""What a run measures, and its file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

# By ratio: opforge's sides, of which the first that exists counts; and the peers', of which the
# fastest does.
_RATIOS = {
    "fresh": (("opforge",), ("numpy", "torch")),
    "preallocated": (("opforge out", "opforge"), ("numpy", "numpy out", "torch", "torch out")),
    "compile": (("opforge",), ("compile",)),
}
RATIOS = tuple(_RATIOS)


@dataclass
class Record:
    name: str
    family: str
    size: str
    bound: str  # memory, math or view.
    moved_bytes: int
    input_bytes: int  # Of the largest input.
    seconds: dict[str, float] = field(default_factory=dict)  # By side.
    copy_share: float | None = None  # On one thread of the CPU.
    scratch_bytes: int | None = None
    ulps: dict[str, float] = field(default_factory=dict)  # By library, if opforge loses.

    def rival(self, ratio: str) -> str | None:
        if ratio != "fresh" and (self.size == "tiny" or self.bound == "view"):
            return None
        timed = (side for side in _RATIOS[ratio][1] if side in self.seconds)
        return min(timed, key=self.seconds.__getitem__, default=None)

    def ratio(self, ratio: str) -> float | None:
        """The peer's time over opforge's."""
        rival = self.rival(ratio)
        own = next(side for side in _RATIOS[ratio][0] if side in self.seconds)
        return self.seconds[rival] / self.seconds[own] if rival else None

    def winner(self, ratio: str) -> str | None:
        """The library that is faster than opforge, if one is."""
        rival = self.rival(ratio)
        return rival.split()[0] if rival and (self.ratio(ratio) or 1) < 1 else None


@dataclass
class Results:
    device: str
    machine: str
    cases: dict[str, Record] = field(default_factory=dict)
    pairs: dict[str, dict[str, float]] = field(default_factory=dict)  # Graphs and growth.
    failures: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps(asdict(self), indent=1))
        unfinished.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        cases = {name: Record(**record) for name, record in saved["cases"].items()}
        return Results(**saved | {"cases": cases})
