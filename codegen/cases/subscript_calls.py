"""Which calls of a kernel with subscripts are valid, and which of them raise an IndexError."""

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ..catalogue.model import Catalogue, Op, Signature
from ..kernel.subscripts import has_subscripts
from ..nests.gradients import derived
from ..nests.inlining import without_dead
from ..nests.model import Product, is_box
from ..nests.schedule import schedule
from .bodies import Bodies, nests_of
from .calls import Call
from .estimates import Purpose, exact
from .expected import Arrays, Types
from .indices import index_roles, spoilt, with_ranges
from .nests import NestOracle, points_of
from .numbers import Array
from .python_rules import REFUSALS

_MOST_POINTS = 1_000_000  # Of a test's loops.
_MOST_STEPS = 100  # Of a recurrence, each of which NumPy takes alone.


@functools.cache
def has_products(op: Op, catalogue: Catalogue, backward: Signature | None = None) -> bool:
    """Whether a library may choose the order of its sums."""
    if not has_subscripts(op):
        return False
    program = nests_of(op, catalogue)
    regions = schedule(derived(program, backward) if backward else program).regions
    return any(isinstance(region, Product) for region in regions)


class SubscriptCalls:
    def __init__(self, op: Op, catalogue: Catalogue, types_of: Callable[[Call], Types]) -> None:
        self.op = op
        self.program = nests_of(op, catalogue.home_of(op))
        self.bodies = Bodies(catalogue, Purpose.VALUES)
        self.roles = index_roles(self.program)
        self._types_of = types_of
        self._checks = without_dead(self.program.statements, set())

    def _oracle(self, call: Call, types: Types, values: Mapping[str, Array]) -> NestOracle:
        inputs = {arg: exact(values.get(arg.name, 0)) for arg in self.op.inputs}
        return self.bodies.nest_oracle(self.program, call, types, inputs)

    def _fault(self, call: Call, types: Types, values: Mapping[str, Array]) -> type | None:
        try:
            with np.errstate(all="ignore"):
                self._oracle(call, types, values).run(self._checks)
        except REFUSALS as error:
            return type(error)
        return None

    def completed(self, call: Call, *, is_for_tests: bool) -> Call | None:
        types = dict(self._types_of(call))
        for arg in (arg for arg in self.op.inputs if arg.name in self.roles):
            types[arg.type] = max(
                self.bodies.catalogue.dtypes_of(arg.type), key=lambda d: (d.kind == "int", d.bits)
            )
        try:
            if is_for_tests and not self._is_affordable(call, self._oracle(call, types, {})):
                return None
        except REFUSALS:
            return None
        ranged = with_ranges(
            call, self.roles, lambda own, values: not self._fault(own, types, values)
        )
        return ranged if self.roles or not self._fault(call, types, {}) else None

    def _is_affordable(self, call: Call, oracle: NestOracle) -> bool:
        longest = max(
            (n for shapes in call.shapes.values() for shape in shapes for n in shape), default=1
        )
        extents = {variable: self.program.algebra.extent(variable) for variable in oracle.variables}
        sizes = {v: max(oracle.number(n), 0) if n else longest for v, n in extents.items()}
        for statement in (s for s in self.program.statements if s.is_recurrence):
            read = statement.reads(statement.target)[0]
            if any(
                sizes[v] > _MOST_STEPS for v in statement.loops if v not in read.args and is_box(v)
            ):
                return False
        return points_of(self.program, sizes) <= _MOST_POINTS

    def with_bad_indices(self, call: Call, types: Types, arrays: Arrays) -> Iterator[Arrays]:
        values = {name: listed[0] for name, listed in arrays.items() if listed}
        for name in self.roles.keys() & values.keys():
            for bad in spoilt(values[name], call.size + 1):
                if self._fault(call, types, {**values, name: bad}) is IndexError:
                    yield {**arrays, name: [bad]}
