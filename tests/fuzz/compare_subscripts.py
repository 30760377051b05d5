"""Compares a compiled kernel with its meaning: values, errors, and the first two derivatives."""

import numpy as np
import opforge as of
from random_subscripts import INDICES
from subscript_meaning import Dual, Kernel, parts

# The last has a block of lanes and a tail, and is long enough for a team of threads.
SIZES = [(3, 5, 4), (1, 2, 1), (2, 0, 3), (9, 10, 9), (2, 70, 2)]


def draw(random, kernel, sizes):
    shapes = {name: [sizes[size] for size in kernel.dims[name]] for name in kernel.floats}
    arrays = {name: random.normal(size=shape) for name, shape in shapes.items()}
    arrays["k"] = random.integers(0, max(sizes["B"], 1), sizes["A"], np.int32)
    arrays["n"] = random.integers(0, sizes["B"] + 1, sizes["A"], np.int32)
    return {name: arrays[name] for name in kernel.dims}


def meaning(kernel, arrays, sizes, step):
    inputs = {name: array.astype(object) for name, array in arrays.items()}
    outputs = {
        name: np.zeros([sizes[n] for n in own], object) for name, own in kernel.outputs.items()
    }
    outputs |= {"y": inputs["x"].copy()} if kernel.updates else {}
    ranges = {index: sizes[size] for index, size in INDICES.items()}
    return list(Kernel(inputs, sizes | {"s": step}, ranges).run(kernel.body, outputs).values())


def moved(arrays, directions):
    """Each float gets a derivative along its direction."""
    along = np.vectorize(Dual, otypes=[object])
    return arrays | {name: along(arrays[name], own) for name, own in directions.items()}


def close(got, wanted, scale=1.0):
    np.testing.assert_allclose(got, np.asarray(wanted, float), rtol=1e-9, atol=1e-9 * scale)


class Comparison:
    def __init__(self, op, kernel, seed, shape):
        self.op, self.kernel = op, kernel
        self.random = np.random.default_rng(seed)
        self.sizes = dict(zip("ABC", shape, strict=True))
        self.step = int(self.random.integers(1, 4))
        self.arrays = draw(self.random, kernel, self.sizes)

    def run(self, devices, order):
        """Says whether the call was valid."""
        try:
            wanted = self.meaning(self.arrays)
        except (IndexError, ValueError):
            for device in devices:
                self.must_fail(device)
            return False
        for device in devices:
            for got, own in zip(
                self.outputs(*self.tensors(self.arrays, device)), wanted, strict=True
            ):
                close(host(got), own)
        if order > 0 and not self.kernel.updates:
            self.derivatives(wanted, devices, order)
        return True

    def meaning(self, arrays):
        return meaning(self.kernel, arrays, self.sizes, self.step)

    def tensors(self, arrays, device):
        """Some are transposed in memory."""
        laid = (x.T.copy().T if self.random.random() < 0.2 else x.copy() for x in arrays.values())
        return [of.asarray(x, device=device) for x in laid]

    def outputs(self, *tensors):
        results = self.op(*tensors, s=self.step)
        return list(results) if len(self.kernel.outputs) > 1 else [results]

    def must_fail(self, device):
        """A call may have several mistakes, and either may be found first."""
        try:
            self.outputs(*self.tensors(self.arrays, device))
            of.synchronize()
        except (IndexError, ValueError):
            return
        raise AssertionError("the call was not refused")

    def derivatives(self, outputs, devices, order):
        weights = [self.random.normal(size=y.shape) for y in outputs]
        first, second = (
            {n: self.random.normal(size=self.arrays[n].shape) for n in self.kernel.floats}
            for _ in range(2)
        )
        inner = {name: np.vectorize(Dual, otypes=[object])(own, 0.0) for name, own in first.items()}
        results = self.meaning(moved(moved(self.arrays, second), inner))
        total = sum((y * w).sum() for y, w in zip(results, weights, strict=True))
        slope, bend = parts(parts(total)[1])
        for device in devices:
            tensors = self.tensors(self.arrays, device)
            floats, indices = tensors[: len(first)], tensors[len(first) :]
            arriving, directions = (
                [of.asarray(x, device=device) for x in own] for own in (weights, first.values())
            )

            def gradients(*xs, indices=indices, arriving=arriving):
                return list(of.vjp(lambda *ys: self.outputs(*ys, *indices), *xs)[1](arriving))

            self.agrees(gradients(*floats), first, slope)
            if order > 1:
                self.agrees(of.vjp(gradients, *floats)[1](directions), second, bend)

    def agrees(self, gradients, directions, wanted):
        terms = [host(g) * own for g, own in zip(gradients, directions.values(), strict=True)]
        close(sum(t.sum() for t in terms), wanted, 1 + sum(np.abs(t).sum() for t in terms))


def host(tensor):
    return np.asarray(tensor.to_device("cpu"))
