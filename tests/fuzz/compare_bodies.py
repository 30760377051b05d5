"""
Compares a compiled catalogue of random bodies with NumPy, and prints what it finds as JSON.

It is a program because a process chooses its instruction set once.
"""

import json
import sys
import zlib
from collections import Counter
from pathlib import Path

import ml_dtypes
import numpy as np
import opforge as of
from numpy_kernel import Kernel, cast, compute_type, distance, dtype_named
from numpy_slopes import Nearby, Recorded

# Rows shorter than a vector, and longer than a buffer; many short rows; enough for several threads.
_SHAPES = [(3, 7), (2, 1), (2, 3, 37), (3, 530), (141, 5), (2, 4100), (2, 35_000), (600, 64)]
_SPECIALS = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-40, 1e30, -6e4, 0.5]


class Call:
    """Random arguments for one op."""

    def __init__(self, op, entry, dtype, shape, rng):
        self.op, self.entry, self.rng = op, entry, rng
        self.inputs = self._inputs(dtype_named(dtype), shape)
        self.attrs = {
            "scale": float(rng.choice([0.5, -1.5, 0.3])),
            "n": int(rng.integers(5)),
            "flag": bool(rng.integers(2)),
            "mode": str(rng.choice(["fast", "slow"])),
            "limit": [None, 0.75][rng.integers(2)],
        }
        over = entry.get("over", "all")
        if over == "axis":
            choices = [-1, 0, 1] + [[0, -1], [-1, -2]] * (entry["attrs"]["axis"]["type"] == "axes")
            over = self.attrs["axis"] = choices[rng.integers(len(choices))]
        self.axes = range(len(shape)) if over == "all" else np.atleast_1d(over).tolist()

    def _inputs(self, dtype, shape):
        def shaped():
            """Sometimes one that is broadcast."""
            others = [shape[-1:], (*shape[:-1], 1), (1,)]
            return others[self.rng.integers(3)] if self.rng.random() < 0.3 else shape

        limits, has_specials = np.iinfo(self.entry["inputs"]["k"]), "unguarded" in self.entry["doc"]
        integers = np.array([limits.min, limits.max, *range(max(limits.min, -4), 9)], limits.dtype)
        inputs = {
            "x": self._floats(shape, has_specials).astype(dtype),
            "w": self._floats(shaped(), has_specials).astype(dtype),
            "k": self.rng.choice(integers, shaped()),
            "m": self.rng.random(shaped()) < 0.5,
        }
        is_transposed = self.rng.random() < 0.25
        return inputs | {"x": np.asfortranarray(inputs["x"])} if is_transposed else inputs

    def _floats(self, shape, has_specials):
        values = self.rng.uniform(-2, 2, shape)
        values = np.where(self.rng.random(shape) < 0.1, np.rint(values * 2) / 2, values)  # Ties.
        rate = has_specials * (1 / max(shape) if "over" in self.entry else 0.2)
        return np.where(self.rng.random(shape) < rate, self.rng.choice(_SPECIALS, shape), values)

    def __str__(self):
        inputs = ", ".join(f"{name}: {a.dtype}{a.shape}" for name, a in self.inputs.items())
        return f"{inputs}, {self.attrs}"

    def reference(self, kind):
        return kind(self.entry["kernel"], self.inputs, self.attrs, self.axes)

    def outputs(self, **tensors):
        tensors = {name: of.asarray(array) for name, array in self.inputs.items()} | tensors
        results = self.op(**tensors, **self.attrs)
        results = results if isinstance(results, tuple) else [results]
        return dict(zip(self.entry["outputs"], results, strict=True))


def _like(array, result, reference):
    """A value of the reference, in the shape of an output."""
    kept = [1 if axis in reference.axes else size for axis, size in enumerate(reference.shape)]
    is_whole = result.shape == reference.shape
    return np.broadcast_to(array, reference.shape if is_whole else kept).reshape(result.shape)


def compare_values(call, counts):
    reference = call.reference(Kernel)
    for name, tensor in call.outputs().items():
        result = np.asarray(tensor)
        expected = cast(reference.names[name], result.dtype)
        value, error = (_like(a, result, reference) for a in (expected.value, expected.error))
        result = result.astype(compute_type(result.dtype))
        counts["values"] += 1
        counts["values compared"] += float(np.isfinite(error).mean())
        for place in map(tuple, np.argwhere(distance(result, value) > error)[:1].tolist()):
            yield f"{name}{place} is {result[place]}, not {value[place]} +- {error[place]}"


def _difference(reference, name, directions, step):
    """The central difference of an output, once along each direction."""

    def moved(rest, moves):
        if not rest:
            return Nearby(reference, moves).names[name].value
        (moving, direction), *rest = rest
        ahead, behind = (
            moved(rest, moves | {moving: moves.get(moving, 0) + sign * step * direction})
            for sign in (1, -1)
        )
        return (ahead - behind) / (2 * step)

    return moved(directions, {})


def _along(function, name, direction):
    """The kernels' derivative of a function of x and w along a direction, and its terms."""

    def terms(**tensors):
        gradient = of.grad(lambda moving: function(**tensors | {name: moving}))(tensors[name])
        return of.astype(gradient, of.float64) * of.asarray(direction)

    return terms


def compare_slopes(call, moving, counts):
    """A weighted sum of the outputs, along one random direction for each of these inputs."""
    reference, dtype = call.reference(Recorded), call.inputs["x"].dtype
    directions = [(name, call.rng.uniform(-1, 1, call.inputs[name].shape)) for name in moving]
    step, weights = 1e-4 if len(moving) == 1 else 1e-3, {}
    expected = doubt = scale = 0.0
    for name, result in call.outputs().items():
        if call.entry["outputs"][name] == "T":
            fine, coarse = (_difference(reference, name, directions, h) for h in (step, 2 * step))
            is_known = np.isfinite(reference.names[name].error)
            is_known = is_known & (np.abs(fine - coarse) < 1e-3 * (1 + np.abs(fine)))
            slope = _like(np.where(is_known, (4 * fine - coarse) / 3, 0), result, reference)
            spread = _like(np.where(is_known, fine - coarse, 0), result, reference)
            weight = call.rng.integers(1, 9, result.shape) / 4 * _like(is_known, result, reference)
            weights[name] = of.asarray(weight)
            expected += np.sum(weight * slope)
            doubt += np.abs(weight * spread).sum() / 10
            scale += np.linalg.norm(np.ravel(weight * slope)) + np.sqrt(np.count_nonzero(weight))
            counts["slopes"] += 1
            counts["slopes compared"] += float(np.mean(is_known))

    def terms(**tensors):
        results = call.outputs(**tensors)
        return sum(of.sum(of.astype(results[n], of.float64) * w) for n, w in weights.items())

    for name, direction in directions:
        terms = _along(lambda inner=terms, **tensors: of.sum(inner(**tensors)), name, direction)
    found = np.asarray(terms(**{name: of.asarray(call.inputs[name]) for name in ("x", "w")}))
    # The rounding of the stored gradient, of what it is made from, and of the differences.
    noise = 100 * float(np.finfo(reference.compute).eps) + 100 * 2**-52 / step ** len(moving)
    doubt += 4 * float(ml_dtypes.finfo(dtype).eps) * (np.linalg.norm(found) + scale)
    doubt += noise * (np.abs(found).sum() + scale * reference.largest)
    if not abs(found.sum() - expected) <= doubt:
        yield f"the derivative by {moving} is {found.sum()}, not {expected} +- {doubt}"


def compare_op(op, entry, rng, counts):
    for dtype in entry["types"]["T"]:
        for shape in _SHAPES:
            call = Call(op, entry, dtype, shape, rng)
            faults = list(compare_values(call, counts))
            if entry["grad"] == "auto" and not faults:
                is_small = dtype == "float64" and np.prod(shape) < 300
                for moving in ["x", "w", *["xx", "wx"] * int(is_small)]:
                    faults += compare_slopes(call, moving, counts)
            yield from (f"{fault}, for {call}" for fault in faults)


def main(path):
    plugin, counts, faults = of.load(path, cuda=False, quiet=True), Counter(), {}
    for name, entry in json.loads(path.read_text())["ops"].items():
        print(name, file=sys.stderr, flush=True)  # The last one tells where a crash was.
        rng = np.random.default_rng(zlib.crc32(f"{name} {of.instruction_set()}".encode()))
        with np.errstate(all="ignore"):
            if found := list(compare_op(getattr(plugin, name), entry, rng, counts)):
                faults[name] = found
    print(json.dumps({"isa": of.instruction_set(), "counts": counts, "faults": faults}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
