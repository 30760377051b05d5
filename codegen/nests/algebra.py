"""Makes and rewrites the nodes of a kernel with subscripts, always in a normal form."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..catalogue.dtypes import INT64
from ..catalogue.model import Catalogue, TypeVariable
from ..kernel.functions import FUNCTIONS
from ..kernel.graph import AS_BOOL, Graph, Host, Node, in_order
from .integers import FAR, Integers, as_number, plus
from .model import Array, Fold, Folding, Tag, is_box

Variables = frozenset[Node]
Change = Callable[[Node], Node]

# For integers, each is `sign * (a - b) + shift >= 0`.
_ORDERINGS = {"greater_equal": (1, 0), "greater": (1, -1), "less_equal": (-1, 0), "less": (-1, -1)}
_OPPOSITES = {
    "less": "greater_equal",
    "less_equal": "greater",
    "greater": "less_equal",
    "greater_equal": "less",
    "not_equal": "equal",
}
_BATCH = Host("int", "element_count(batch)", "__batch__", "size(...)")
_MOST_EXTREMES = 2  # In one condition. Each doubles the conditions that it is split into.
_AS_INT64 = TypeVariable("int64", formula=INT64)


def conjuncts(condition: Node) -> list[Node]:
    if condition.op not in ("logical_and", "literal"):
        return [condition]
    parts = in_order([condition], lambda node: node.op != "logical_and")
    return [
        part
        for part in parts
        if part.op != "logical_and" and not (part.op == "literal" and part.value)
    ]


class Algebra(Integers):
    """
    A variable is known by its range and an ordinal. A fold takes the lowest ordinals that its body
    leaves free, so two reductions that are written alike are one node.
    """

    def __init__(self, graph: Graph, catalogue: Catalogue) -> None:
        super().__init__(graph)
        self.catalogue = catalogue
        self.true, self.false = graph.literal(True), graph.literal(False)
        self.endless = graph.literal(FAR)  # The size of an axis whose index has no range.
        self.batch = graph.make("host", value=_BATCH)  # The size of `...`.
        self.windows: set[Node] = set()  # The sizes of ranges that only reductions run over.
        self.sizes: set[Node] = set()  # The host's values that are sizes of axes.
        self.multiples: set[tuple[Node, int]] = set()  # Sizes, and numbers that divide them.
        self.free = functools.cache(self._free)
        self.within = functools.cache(self._within)
        self.counts = functools.cache(self._counts)
        self.is_from_data = functools.cache(self._is_from_data)
        self._normal = functools.cache(self._normal_parts)
        self._substituted = functools.cache(self._substituted_once)

    # ---- Variables.

    def _free(self, node: Node) -> Variables:
        """The variables that it depends on. A ragged one brings those of its bounds."""
        found = frozenset().union(*map(self.free, () if node.is_uniform else node.args))
        if node.op == "fold":
            return found - set(Fold.of(node).variables)
        return found | {node} if node.op == "index" else found

    def free_in(self, nodes: Iterable[Node]) -> Variables:
        return frozenset().union(*map(self.free, nodes))

    def variable(self, start: Node, stop: Node, taken: Collection[Node], name: str = "") -> Node:
        box = start is self.zero and stop.is_uniform
        # Rewriting may make the bounds of two ragged variables equal.
        rivals = (v for v in taken if is_box(v) == box and (not box or v.args[1] is stop))
        used = {v.value.ordinal for v in rivals}
        ordinal = next(n for n in itertools.count() if n not in used)
        found = self.graph.make("index", start, stop, value=Tag(ordinal, box))
        if name:
            self.graph.names.setdefault(found, name)
        return found

    def box_variables(self, sizes: Iterable[Node], taken: Collection[Node] = ()) -> list[Node]:
        found: list[Node] = []
        for size in sizes:
            found.append(self.variable(self.zero, size, [*taken, *found]))
        return found

    def in_order(self, variables: Iterable[Node]) -> tuple[Node, ...]:
        """One in which they can be nested."""
        return tuple(sorted(variables, key=lambda v: (len(self.free(v)), self.graph.serials[v])))

    def extent(self, variable: Node) -> Node | None:
        """At least as many values as it takes."""
        low, high = (self.bound(variable, is_upper) for is_upper in (False, True))
        return low and high and self.add(self.add(high, low, -1), 1)

    def rebound(
        self, variables: Sequence[Node], mapping: Mapping[Node, Node], taken: Collection[Node]
    ) -> dict[Node, Node]:
        """The mapping, with new variables for these, whose bounds it is applied to."""
        new = {old: value for old, value in mapping.items() if old not in variables}
        avoided = set(taken)
        for old in variables:
            start, stop = (self.normal(self.substituted(end, new)) for end in old.args)
            new[old] = self.variable(start, stop, avoided, self.graph.names.get(old, ""))
            avoided.add(new[old])
        return new

    # ---- Rewriting.

    def substituted(self, node: Node, mapping: Mapping[Node, Node]) -> Node:
        free = self.free(node)
        pairs = frozenset(pair for pair in mapping.items() if pair[0] in free)
        return self._substituted(node, pairs) if any(a is not b for a, b in pairs) else node

    def _substituted_once(self, node: Node, pairs: frozenset[tuple[Node, Node]]) -> Node:
        mapping = dict(pairs)
        if node in mapping:  # An index is an int64, whatever stands for it.
            return self.as_index(mapping[node])
        if node.op == "fold":
            return self._named_like(self._bind(Fold.of(node), mapping), node)
        return self.rebuilt(node, [self.substituted(arg, mapping) for arg in node.args])

    def as_index(self, value: Node) -> Node:
        return self.graph.make("cast", value, value=_AS_INT64) if value.is_uniform else value

    def rewriter(self, rule: Change) -> Change:
        """It applies `rule` from the leaves up. That must bring in no new free variables."""

        @functools.cache
        def rewrite(node: Node) -> Node:
            return node if node.is_uniform else rule(self.rebuilt(node, [*map(rewrite, node.args)]))

        return rewrite

    def replacer(self, replaced: Mapping[Node, Node]) -> Change:
        @functools.cache
        def rewrite(node: Node) -> Node:
            if node in replaced or node.is_uniform:
                return replaced.get(node, node)
            return self.rebuilt(node, [*map(rewrite, node.args)])

        return rewrite

    def rebuilt(self, node: Node, args: Sequence[Node]) -> Node:
        if tuple(args) == node.args:
            return node
        self.graph.at = node.at
        if node.op == "fold":
            count = node.value.count
            return self._named_like(self.fold(node.value, args[:count], *args[count:]), node)
        if node.op in ("read", "index"):
            args = list(map(self.normal, args))
        return self._named_like(self.graph.make(node.op, *args, value=node.value), node)

    def _named_like(self, new: Node, old: Node) -> Node:
        if old in self.graph.names:
            self.graph.names.setdefault(new, self.graph.names[old])
        return new

    # ---- Reads and folds.

    def read(self, array: Array, subscripts: Iterable[Node]) -> Node:
        return self.graph.make("read", *map(self.normal, subscripts), value=array)

    def fold(
        self,
        how: Folding | str,
        variables: Sequence[Node],
        mask: Node,
        term: Node,
        key: Node | None = None,
    ) -> Node:
        own = replace(Folding(how, 0) if isinstance(how, str) else how, count=len(variables))
        return self._bind(Fold(own, tuple(variables), mask, term, key), {})

    def _bind(self, fold: Fold, mapping: Mapping[Node, Node]) -> Node:
        outside = self.free_in([*fold.variables, *fold.body]) - set(fold.variables)
        taken = self.free_in(self.substituted(v, mapping) for v in outside)
        inner = self.rebound(fold.variables, mapping, taken)
        mask, *rest = (self.substituted(part, inner) for part in fold.body)
        variables = [inner[v] for v in fold.variables]
        return self.graph.make("fold", *variables, self.all_of([mask]), *rest, value=fold.how)

    def or_zero(self, condition: Node, value: Node) -> Node:
        """False is the zero that leaves any type as it is."""
        return self.graph.make("where", condition, value, self.false)

    # ---- Conditions.

    def truth(self, node: Node) -> Node:
        is_bool = node.op in FUNCTIONS and FUNCTIONS[node.op].is_predicate
        is_bool |= node.op == "host" and node.value.kind == "bool"
        if node.op == "literal":
            return self.graph.literal(bool(node.value))
        return node if is_bool else self.graph.make("not_equal", node, self.zero)

    def negated(self, condition: Node) -> Node:
        if condition.op == "literal":
            return self.graph.literal(not condition.value)
        return self.graph.make("logical_not", condition)

    def all_of(self, conditions: Iterable[Node]) -> Node:
        """Without the parts that are certain."""
        parts = {n for c in conditions for part in conjuncts(c) for n in self._normal(part)}
        if self.false in parts:
            return self.false
        ordered = sorted(parts, key=self.graph.serials.__getitem__)
        both = functools.partial(self.graph.make, "logical_and")
        return functools.reduce(both, ordered) if ordered else self.true

    def any_of(self, conditions: Iterable[Node]) -> Node:
        """What all of them share stays a conjunct."""
        sets = [frozenset(conjuncts(c)) for c in dict.fromkeys(conditions) if c is not self.false]
        if not sets:
            return self.false
        common = frozenset.intersection(*sets)
        if common in sets:
            return self.all_of(common)
        either = functools.partial(self.graph.make, "logical_or")
        rests = (self.all_of(own - common) for own in sets)
        return self.all_of([*common, functools.reduce(either, rests)])

    def at_most(self, a: Node, b: Node) -> Node:
        return self._not_negative(self.add(b, a, -1))

    def less(self, a: Node, b: Node) -> Node:
        return self._not_negative(self.add(self.add(b, a, -1), -1))

    def _not_negative(self, number: Node) -> Node:
        if self.is_natural(number):
            return self.true
        if self.is_natural(self.add(self.graph.literal(-1), number, -1)):
            return self.false
        if parts := self._without_extreme(number):
            return self.all_of(map(self._not_negative, parts))
        return self.graph.make("greater_equal", number, self.zero)

    def _without_extreme(self, number: Node) -> list[Node]:
        """`j >= max(a, b)` is two linear conditions, and those can become a loop's bounds."""
        terms = [(a[0], count) for a, count in self.polynomial(number).items() if len(a) == 1]
        found = [
            (atom, count)
            for atom, count in terms
            if atom.op in (("minimum",) if count > 0 else ("maximum", "abs"))
            and not (atom.is_uniform or self.is_from_data(atom))
        ]
        if not 0 < len(found) <= _MOST_EXTREMES:
            return []
        atom, count = found[0]
        sides = (*atom.args, self.apply("negative", *atom.args)) if atom.op == "abs" else atom.args
        return [self.add(self.add(number, atom, -count), side, count) for side in sides]

    def _normal_parts(self, condition: Node) -> list[Node]:
        """An ordering of integers becomes `e >= 0`, and an equality `e == 0`."""
        op, args = condition.op, condition.args
        if op == "logical_not" and args[0].op in _OPPOSITES and self._are_integers(args[0].args):
            op, args = _OPPOSITES[args[0].op], args[0].args
        if op == "logical_not" and args[0].op == "literal":
            found = self.negated(args[0])
        elif (op in _ORDERINGS or op == "equal") and self._are_integers(args):
            found = self._compared(op, *args)
        else:
            found = self.truth(condition)
        return conjuncts(found)

    def _compared(self, op: str, a: Node, b: Node) -> Node:
        is_normal = b is self.zero and op in ("greater_equal", "equal") and self.is_wide(a)
        gap = a if is_normal else self.add(self._limited(a), self._limited(b), -1)
        if op == "equal":
            number = as_number(self.polynomial(gap))
            zero = self.graph.make("equal", self.normal(gap), self.zero)
            return zero if number is None else self.graph.literal(number == 0)
        sign, shift = _ORDERINGS[op]
        return self._not_negative(self.add(self.graph.literal(shift), gap, sign))

    def _are_integers(self, sides: Sequence[Node]) -> bool:
        """Whether a comparison is about indices, or is already in the normal form."""
        if sides[1] is self.zero and self.is_wide(sides[0]):
            return True
        return all(map(self._fits_int64, sides)) and any(map(self.counts, sides))

    def _fits_int64(self, node: Node) -> bool:
        if node.op == "literal":
            return type(node.value) is int and abs(node.value) < 2**63
        if node.op == "read" and node.value.like.op == "input":
            dtypes = self.catalogue.dtypes_of(node.value.like.value.type)
            return all(d.kind == "int" or (d.kind == "uint" and d.bits < 64) for d in dtypes)
        return self.is_wide(node)

    def _counts(self, node: Node) -> bool:
        """Whether it does arithmetic on a variable, and not only on what is read with one."""
        parts = in_order([node], lambda part: part.op in ("read", "fold", "index"))
        return any(part.op == "index" for part in parts)

    def _limited(self, side: Node) -> Node:
        """A comparison with 2 ** 63 - 1 must not overflow when its terms change sides."""
        wide = self.widened(side)
        unbounded = (n for n in in_order([side]) if n.op in ("host", "read"))
        if self.counts(side) or self.sizes.issuperset(unbounded):
            return wide
        above = self.apply("maximum", wide, self.graph.literal(-FAR))
        return self.apply("minimum", above, self.endless)

    def inside(self, array: Array, subscripts: Sequence[Node]) -> Node:
        pairs = zip(subscripts, array.sizes, strict=True)
        return self.all_of(self.within(index, size) for index, size in pairs)

    def _within(self, index: Node, size: Node) -> Node:
        if size is self.endless:
            return self.true
        if quotient := self.as_quotient(index):  # So that the condition is linear.
            index, size = quotient[0], self.apply("multiply", size, quotient[1])
        return self.all_of([self.at_most(self.zero, index), self.less(index, size)])

    def as_quotient(self, index: Node) -> tuple[Node, Node] | None:
        """`a` and a small literal `k`, if this is `a // k` plus anything, and `a` counts."""
        for atoms, count in self.polynomial(index).items():
            if count == 1 and len(atoms) == 1 and is_by_small_literal(atoms[0], "floor_divide"):
                top, divisor = atoms[0].args
                rest = plus(self.polynomial(index), {atoms: 1}, -1)
                if self.counts(top) and self.bound(self.node(rest), True):
                    return self.add(top, self.node(rest), divisor.value), divisor
        return None

    def _is_from_data(self, node: Node) -> bool:
        return any(part.op in ("read", "fold") for part in in_order([node]))

    def as_bool(self, node: Node) -> Node:
        return self.graph.make("cast", node, value=AS_BOOL)

    def uniform_part(self, condition: Node) -> Node:
        return self.all_of(part for part in conjuncts(condition) if part.is_uniform)


def is_by_small_literal(node: Node, *ops: str) -> bool:
    """A division whose quotient changes too often for a loop to be cut there."""
    return node.op in ops and node.args[1].op == "literal" and 1 < node.args[1].value <= 16
