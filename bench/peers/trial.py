"""Checks one case, and then times it."""

from types import ModuleType
from typing import Any

import numpy as np
import opforge as of
import torch
from opforge import _core

from . import traits
from .case import Case
from .checks import check, worst_ulps
from .results import RATIOS, Record
from .scratch import scratch_bytes
from .sides import Side, opforge_spelling, peer_spellings
from .tensors import byte_count, converted, draw_inputs, leaves, to_torch
from .timing import copies, one_thread, time_in_turn

_DOMAINS = ((-4, 4), (0.15, 0.85), (1.25, 4))  # Tried until the op is finite.
_SUMMING = ("reduce", "row", "scan", "native")
_STALE = 77  # In a preallocated output, so that a call which does not write is noticed.


def _is_finite(result: Any) -> bool:
    floats = (x for x in leaves(result) if x.dtype.kind == "float")
    return not any(of.ops.float_status(x).item() for x in floats)


class Trial:
    """Making one runs every side once, and raises if a result of opforge's is wrong."""

    def __init__(self, case: Case, library: ModuleType, device: str, *, compiled: bool) -> None:
        self.case, self.device = case, device
        for domain in _DOMAINS:
            self.inputs = draw_inputs(case, domain, device)
            own, into = opforge_spelling(case, self.inputs, library, device)
            result = own.run()
            if _is_finite(result):
                break
        self.is_view = not case.op.updates and any(
            _core.share_storage(x, y)
            for x in leaves([own.names.get(name) for name in self.inputs])
            for y in leaves(result)[:1]
        )
        self.sides = {"opforge": own}
        self.results = {"opforge": result}
        can_compile = case.size != "tiny" and not self.is_view and not case.op.updates
        peers = list(peer_spellings(case, self.inputs, device, compiled and can_compile))
        for side, _ in peers:
            self.sides[side.name], self.results[side.name] = side, side.run()
        self.expected = self.results[peers[0][0].name] if peers else self._on_the_host()
        self.sums_narrowly = case.dtype.bits == 16 and traits.family(case) in _SUMMING
        if self.sums_narrowly and case.backward:  # PyTorch sums some gradients in 16 bits.
            self.expected = self._widened(torch.float32)
        self._check("opforge", result)
        for side, statement in [(own, into), *peers]:
            if statement and not self.is_view:
                self._add_preallocated(side, statement)
        if "opforge out" in self.sides:
            self._check_preallocated("opforge out")

    def _widened(self, dtype: torch.dtype) -> Any:
        """A peer's result for the same values in a wider float."""
        wide = converted(self.inputs, lambda x: x.to(dtype) if x.is_floating_point() else x)
        return next(peer_spellings(self.case, wide, self.device, False))[0].run()

    def _on_the_host(self) -> Any:
        """A user's op has only NumPy for a peer, which cannot run on a GPU."""
        inputs = converted(self.inputs, torch.Tensor.cpu)
        result = next(peer_spellings(self.case, inputs, "cpu", False))[0].run()
        return [to_torch(x).to(self.device) for x in leaves(result)]

    def _add_preallocated(self, side: Side, statement: str) -> None:
        """Its output is an earlier result, and so has the library's own layout and memory."""
        out = self.results[side.name]
        if side.name == "numpy":
            out = np.asarray(out)
        elif isinstance(out, tuple):
            out = tuple(out)
        self.sides[f"{side.name} out"] = side.into(statement, out)

    def _check(self, name: str, result: Any) -> None:
        check(name, result, self.expected, is_random=traits.is_random(self.case))

    def _check_preallocated(self, name: str) -> None:
        side = self.sides[name]
        for x in leaves(side.names["out"]):
            x[...] = _STALE
        self._check(name, side.run())

    def check_peers(self) -> None:
        """That every form computes the op. One that sums in 16 bits only has to run."""
        self.expected = [to_torch(x).clone() for x in leaves(self.expected)]
        # NumPy's running sum of millions of floats drifts. Its form is checked at smaller sizes.
        drifts = traits.family(self.case) == "scan" and self.case.size == "memory"
        excused = {"numpy"} if self.sums_narrowly or drifts else set()
        excused |= {"torch", "compile"} if self.sums_narrowly and self.case.backward else set()
        for name in self.sides:
            if name.split()[0] in excused:
                self.sides[name].run()
            elif name.endswith(" out"):
                self._check_preallocated(name)
            else:
                self._check(name, self.results[name])

    def _moved_bytes(self) -> int:
        written = byte_count(self.results["opforge"])
        read = [byte_count(self.inputs.get(name)) for name in traits.inputs_read(self.case)]
        if self.case.backward:
            read.append(byte_count(self.sides["opforge"].names["g"]))
        elif traits.family(self.case) == "move":  # A slice reads only what it gives.
            read = [min(count, written) for count in read]
        return sum(read) + written

    def measure(self) -> Record:
        case = self.case
        record = Record(
            case.name,
            traits.family(case),
            case.size,
            "view" if self.is_view else "math" if traits.is_math_bound(case) else "memory",
            self._moved_bytes(),
            max(map(byte_count, self.inputs.values()), default=0),
        )
        plain = [] if self.is_view else copies(record.moved_bytes, self.device)
        sides = [*sorted(self.sides.values(), key=lambda side: side.name), *plain[:1]]
        has_blas = case.op.magnitude is not None and case.size != "tiny" and self.device == "cpu"
        record.seconds = time_in_turn(sides, self.device, has_blas=has_blas)
        own = self.sides.get("opforge out", self.sides["opforge"])
        if record.bound == "memory" and case.size == "memory":
            with one_thread():
                seconds = time_in_turn([own, *plain], self.device)
            record.copy_share = min(seconds[side.name] for side in plain) / seconds[own.name]
        if record.bound == "math" and not traits.is_random(case) and not case.op.updates:
            record.ulps = self._errors({record.winner(ratio) or "" for ratio in RATIOS} - {""})
        if self.device == "cpu" and case.size != "tiny" and not self.is_view:
            allocates = own.name == "opforge" and not case.op.updates
            record.scratch_bytes = scratch_bytes(own, allocates_results=allocates)
        return record

    def _errors(self, winners: set[str]) -> dict[str, float]:
        if not winners:
            return {}
        exact = self._widened(torch.float64)
        sums = traits.family(self.case) in _SUMMING
        return {
            name: worst_ulps(self.sides[name].run(), exact, may_cancel=sums)
            for name in ("opforge", *winners)
        }
