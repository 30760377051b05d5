"""
Evaluates the statements of a kernel with subscripts with NumPy, before any schedule has touched
them. Each variable has an axis of its own, so a node's value is one array over all its points.
"""

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..catalogue.dtypes import BOOL, INT64, DType
from ..catalogue.model import Assignment, TensorArg
from ..kernel.graph import Node, in_order
from ..kernel.typer import Typed, settled
from ..nests import model
from ..nests.model import Fault, Fold, Statement
from ..nests.program import NestProgram
from . import passes
from .estimates import Estimate, Purpose, exact, finite_sizes
from .numbers import Array, carrier
from .oracle import Oracle

MOST_POINTS = 2**24  # Of one node. A larger call is no test.


def points_of(program: NestProgram, sizes: Mapping[Node, int]) -> int:
    """About how long an evaluation takes, from the variables' sizes."""
    free, most = program.algebra.free, 0
    for statement in program.statements:
        folds = (node for node in in_order(statement.roots) if node.op == "fold")
        spans = [set(statement.loops), *(free(f).union(Fold.of(f).variables) for f in folds)]
        most = max(most, *(math.prod(sizes[variable] for variable in span) for span in spans))
    return most


class NestOracle(Oracle):
    """`inputs` goes by the tensors of the program's signature."""

    def __init__(
        self,
        program: NestProgram,
        types: Assignment,
        inputs: Mapping[TensorArg, Estimate],
        names: Mapping[str, Any],
        batch: Sequence[int],
        purpose: Purpose,
    ) -> None:
        known = {**names, "__batch__": math.prod(batch)}
        super().__init__(types, {}, known, [], (), purpose)
        self.program = program
        self.batch = list(batch)
        self.variables = [node for node in in_order(program.roots) if node.op == "index"]
        self._given = {program.arrays[arg]: x for arg, x in inputs.items() if arg in program.arrays}
        self._old = (
            {}
            if program.is_backward
            else {new: inputs[old] for new, old in program.op.updates.items()}
        )
        self._arrays: dict[model.Array, Estimate] = {}
        self._fixed: dict[Node, int] = {}

    def number(self, node: Node) -> int:
        return int(self._of(node, INT64).value)

    def refuse(self) -> None:
        for refusal in self.program.refusals:
            if self._of(refusal.condition, BOOL).value:
                raise ValueError("".join(p for p in refusal.message if isinstance(p, str)))

    def run(self, statements: Sequence[Statement]) -> None:
        """A fault raises what the kernel must."""
        for statement in sorted(statements, key=lambda own: not self._is_early_check(own)):
            if isinstance(statement.target, Fault):
                if self._where(statement.loops, statement.guard).value.any():
                    raise (IndexError if statement.target.kind == "data" else ValueError)(
                        statement.target.name
                    )
            elif statement.is_recurrence:
                self._recur(statement)
            else:
                self._write(statement)

    def _is_early_check(self, statement: Statement) -> bool:
        return statement.is_check and all(array in self._given for array in statement.sources)

    def output(self, arg: TensorArg) -> tuple[Estimate, DType]:
        """With the axes of `...` in full, and the type in which it is computed."""
        array = self.program.arrays[arg]
        found = self._array(array)
        shape = [*self.batch, *found.value.shape[1:]] if array.is_batched else found.value.shape
        writers = [own for own in self.program.statements if own.target is array]
        return found.reshaped(shape), self._stored_type(writers[0]) if writers else self._type(
            array.like
        )

    # ---- Nodes.

    def _type(self, node: Node) -> DType:
        return settled(self.typer.infer(node))

    def _of(self, node: Node, dtype: DType) -> Estimate:
        return self._operand(self.typer.lower(node, dtype))

    def _estimate_once(self, typed: Typed) -> Estimate:
        node = typed.node
        if typed.op != "leaf" or node.op not in ("index", "read", "fold"):
            return super()._estimate_once(typed)
        own = {"index": self._values_of, "read": self._read, "fold": self._fold}[node.op](node)
        return own if typed.type == self._type(node) else self._converted(own, typed.type)

    def _values_of(self, variable: Node) -> Estimate:
        """For a ragged one, all that lie between any of its bounds."""
        start, stop = np.broadcast_arrays(*(self._of(end, INT64).value for end in variable.args))
        runs = start < stop
        ends = (int(start[runs].min()), int(stop[runs].max())) if runs.any() else (0, 0)
        if ends[1] - ends[0] > MOST_POINTS:
            raise ValueError("a loop is too long for a test")
        values = np.array([self._fixed[variable]]) if variable in self._fixed else np.arange(*ends)
        return exact(values.reshape([-1 if own is variable else 1 for own in self.variables]))

    def _where(self, variables: Sequence[Node], mask: Node) -> Estimate:
        """The points that the loops reach, and at which the mask holds."""
        found = self._of(mask, BOOL)
        value, doubt = (
            found.value.reshape(found.value.shape or [1] * len(self.variables)),
            found.error,
        )
        for variable in variables:
            own, start, stop = (self._of(node, INT64) for node in (variable, *variable.args))
            value = value & (start.value <= own.value) & (own.value < stop.value)
            doubt = doubt + start.error + stop.error
        return Estimate(value, doubt)

    def _array(self, array: model.Array) -> Estimate:
        if array not in self._arrays:
            shape = [max(self.number(size), 0) for size in array.sizes]
            given = self._given.get(array) or (self._old.get(array.arg) if array.arg else None)
            whole = [*self.batch, *shape[1:]] if array.is_batched else shape
            found = (given or exact(0)).spread(whole).reshaped(shape)
            self._arrays[array] = self._converted(found, self._type(array.like))
        return self._arrays[array]

    def _places(self, array: model.Array, subscripts: Sequence[Node]) -> Estimate:
        """Row-major. Outside the array it is the one after the last."""
        shape = self._array(array).value.shape
        flat, inside, doubt = np.array(0), np.array(True), np.zeros(())
        for subscript, size in zip(subscripts, shape, strict=True):
            index = self._of(subscript, INT64)
            inside = inside & (index.value >= 0) & (index.value < size)
            flat, doubt = flat * size + index.value, doubt + index.error
        return Estimate(np.where(inside, flat, math.prod(shape)), doubt)

    def _read(self, read: Node) -> Estimate:
        places = self._places(read.value, read.args)
        found = self._array(read.value).moved(lambda part: _one_longer(part)[places.value])
        return Estimate(found.value, found.error + places.error)

    def _fold(self, node: Node) -> Estimate:
        fold, dtype = Fold.of(node), self._type(node)
        axes = tuple(map(self.variables.index, fold.variables))
        mask = self._where(fold.variables, fold.mask)
        terms = self._of(fold.term, self._type(fold.term) if fold.key else dtype)
        shape = np.broadcast_shapes(mask.value.shape, terms.value.shape, mask.error.shape)
        doubt = (
            np.broadcast_to(mask.error, shape).sum(axes, keepdims=True)
            if mask.error.any()
            else np.zeros(())
        )
        if fold.key is not None:
            found = self._search(fold, fold.key, mask.value, terms.spread(shape), axes)
            return Estimate(found.value, found.error + doubt)
        neutral = np.array(_neutral(fold.how.combiner, dtype), carrier(dtype))
        taken = Estimate(
            np.where(mask.value, terms.value, neutral), np.where(mask.value, terms.error, 0)
        )
        found = passes.reduction(fold.how.combiner, taken.spread(shape), axes, dtype)
        if fold.how.kind != "sum" or not dtype.is_float:
            return Estimate(found.value, found.error + doubt)
        if fold.term.op == "multiply":
            # The runtime's products may take a term that is left out as 0 * inf.
            is_open = ~mask.value | self._has_finite_factors(fold.term, dtype)
            is_open = is_open & ~np.isfinite(terms.value)
            doubt = doubt + np.where(is_open.any(axes, keepdims=True), np.inf, 0)
        return Estimate(found.value + 0.0, found.error + doubt)

    def _has_finite_factors(self, product: Node, dtype: DType) -> Array:
        """A fused multiply-add may then add the product before it has overflowed."""
        a, b = (np.isfinite(self._of(factor, dtype).value) for factor in product.args)
        return np.asarray(a & b)

    def _search(
        self, fold: Fold, key: Node, mask: Array, terms: Estimate, axes: tuple[int, ...]
    ) -> Estimate:
        dtype = self._type(fold.term)
        neutral = np.array(_neutral(fold.how.combiner, dtype), carrier(dtype))
        taken = Estimate(np.where(mask, terms.value, neutral), np.where(mask, terms.error, 0))
        best = passes.reduction(fold.how.combiner, taken, axes, dtype).value
        wins = mask & ((terms.value == best) | (terms.value != terms.value))
        counts = [terms.value.shape[axis] for axis in axes]
        turns = sum(
            np.arange(count).reshape([-1 if k == axis else 1 for k in range(wins.ndim)])
            * math.prod(counts[place + 1 :])
            for place, (axis, count) in enumerate(zip(axes, counts, strict=True))
        )
        is_first = wins & (
            turns == np.where(wins, turns, 2**62).min(axes, keepdims=True, initial=2**62)
        )
        keys = np.where(is_first, self._of(key, INT64).value, -(2**63))
        doubt = np.zeros(())
        if taken.error.any():
            slack = taken.error + taken.error.max(axes, keepdims=True, initial=0)
            is_clear = np.abs(terms.value * 1.0 - best) > slack
            doubt = np.where(
                (mask & ~is_first & ~is_clear & (slack > 0)).any(axes, keepdims=True), np.inf, 0
            )
        return Estimate(keys.max(axes, keepdims=True, initial=-(2**63)), doubt)

    # ---- Statements.

    def _stored_type(self, statement: Statement) -> DType:
        own = self._type(statement.target.like)
        is_direct = statement.target in self.program.outputs and not statement.adds
        return self.typer.natural(statement.value, own).type if is_direct else own

    def _write(self, statement: Statement) -> None:
        array, dtype = statement.target, self._stored_type(statement)
        old, mask = self._array(array), self._where(statement.loops, statement.guard)
        places, found = self._places(array, statement.subscripts), self._of(statement.value, dtype)
        if statement.adds and statement.value.op == "multiply" and dtype.is_float:
            overflows = ~np.isfinite(found.value) & self._has_finite_factors(statement.value, dtype)
            found = Estimate(found.value, found.error + np.where(overflows, np.inf, 0))
        order = [self.variables.index(variable) for variable in statement.loops]
        order += [axis for axis in range(len(self.variables)) if axis not in order]
        flat, values, errors = (
            part.transpose(order).ravel()
            for part in np.broadcast_arrays(
                np.where(mask.value, places.value, old.value.size), found.value, found.error
            )
        )
        value = _one_longer(self._converted(old, dtype).value.astype(carrier(dtype)))
        error = _one_longer(np.broadcast_to(old.error, old.value.shape))
        if statement.adds:
            error = error + self._sum_error(value, flat, values, dtype)
            np.add.at(value, flat, values)
            np.add.at(error, flat, errors)
        else:
            value[flat], error[flat] = values, errors
        error = error + mask.error.max(initial=0) + places.error.max(initial=0)
        shape = old.value.shape
        self._arrays[array] = Estimate(value[:-1].reshape(shape), error[:-1].reshape(shape))

    def _sum_error(self, start: Array, places: Array, terms: Array, dtype: DType) -> Array:
        """A gradient may leave out the zero that it starts from, which changes a sign."""
        if not dtype.is_float or self.purpose is Purpose.VALUES:
            return np.zeros(())
        reach = finite_sizes(start) + np.bincount(places, finite_sizes(terms), start.size)
        counts = (start != 0) + np.bincount(places, minlength=start.size)
        either_zero = (reach == 0) * self.program.is_backward * dtype.floats.smallest
        return np.asarray(passes.serial_sum_error(reach, counts, dtype) + either_zero)

    def _recur(self, statement: Statement) -> None:
        algebra, (read, *_) = self.program.algebra, statement.reads(statement.target)
        ((variable, place),) = (
            p for p in zip(statement.loops, read.args, strict=True) if p[0] is not p[1]
        )
        steps = range(self.number(variable.args[1]))
        is_forwards = self.number(algebra.add(variable, place, -1)) > 0
        for step in steps if is_forwards else reversed(steps):
            one = copy.copy(self)
            one._fixed, one._estimate = {variable: step}, functools.cache(one._estimate_once)
            one._write(statement)


def _one_longer(values: Array) -> Array:
    """Flat, and followed by a zero."""
    return np.append(values, np.zeros(1, values.dtype))


def _neutral(combiner: str, dtype: DType) -> float:
    ends = (-np.inf, np.inf) if dtype.is_float else dtype.range
    return {"sum": 0, "prod": 1, "max": ends[0], "min": ends[1]}[combiner]
