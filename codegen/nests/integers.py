"""Index arithmetic as polynomials, and what can be proved about it before any size is known."""

import functools
from collections import Counter
from collections.abc import Iterator

from ..catalogue.dtypes import INT64
from ..kernel.graph import AS_INDEX, Graph, Node
from ..kernel.typer import Typer, Weak

# From each product of atoms to its coefficient. An atom is a node that is no sum or product.
Polynomial = dict[tuple[Node, ...], int]

FAR = 2**61  # Beyond any size. Sums of a few such numbers do not overflow.
ARITHMETIC = ("add", "subtract", "multiply", "negative", "floor_divide", "remainder")
_KEEP_INTEGERS = (*ARITHMETIC, "minimum", "maximum", "abs", "square")
_MOST_TERMS = 32  # A larger product stays an atom.
_MOST_STEPS = 4  # Of a proof.


def plus(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    total = dict(a)
    for atoms, count in b.items():
        total[atoms] = total.get(atoms, 0) + factor * count
    return {atoms: count for atoms, count in total.items() if count}


def constant(number: int) -> Polynomial:
    return {(): number} if number else {}


def as_number(polynomial: Polynomial) -> int | None:
    return polynomial.get((), 0) if polynomial.keys() <= {()} else None


class Integers:
    """Its functions take *wide* nodes: those that are int64, or integers on the host."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.zero, self.one = graph.literal(0), graph.literal(1)
        self.floors: dict[Node, int] = {}  # What the host's values are at least.
        self._host_types = Typer({}, lambda _: False)
        self.is_wide = functools.cache(self._is_wide)
        self.polynomial = functools.cache(self._polynomial)
        self.bound = functools.cache(self._bound)
        self.normal = functools.cache(self._normal_form)
        self.add = functools.cache(self._add)
        self.is_natural = functools.cache(self._is_natural_node)

    def _is_wide(self, node: Node) -> bool:
        if node.is_uniform:
            return self._host_types.infer(node) == Weak.INT
        if node.op == "cast":
            return bool(node.value.fixed == INT64)
        if node.op in _KEEP_INTEGERS or node.op == "where":
            return all(map(self.is_wide, node.args[node.op == "where" :]))
        return node.op == "index" or (node.op == "fold" and node.value.is_search)

    def widened(self, node: Node) -> Node:
        """As a subscript: its tensors' elements are taken to int64 first, so that nothing wraps."""
        if self.is_wide(node):
            return node
        if node.op in _KEEP_INTEGERS:
            return self.graph.make(node.op, *map(self.widened, node.args))
        return self.graph.make("cast", node, value=AS_INDEX)

    # ---- To polynomials and back. Equal polynomials give the same node.

    def _normal_form(self, node: Node) -> Node:
        return self.node(self.polynomial(node))

    def _add(self, a: Node, b: Node | int, factor: int = 1) -> Node:
        other = constant(b) if isinstance(b, int) else self.polynomial(b)
        return self.node(plus(self.polynomial(a), other, factor))

    def apply(self, op: str, *args: Node) -> Node:
        return self.normal(self.graph.make(op, *args))

    def times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        product: Polynomial = {}
        for left, count in a.items():
            terms = {self._sorted(left + right): count * n for right, n in b.items()}
            product = plus(product, terms)
        return product

    def _sorted(self, atoms: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(sorted(atoms, key=self.graph.serials.__getitem__))

    def _polynomial(self, node: Node) -> Polynomial:
        if node.op == "literal":
            return constant(int(node.value))
        if node.op == "cast" and self.is_wide(node.args[0]):
            return self.polynomial(node.args[0])
        if node.op not in _KEEP_INTEGERS:
            return {(node,): 1}
        a, b = self.polynomial(node.args[0]), self.polynomial(node.args[-1])
        found = self._simplified(node.op, a, b)
        if found is not None and all(abs(count) < 2**63 for count in found.values()):
            return found
        return {(self.graph.make(node.op, *map(self.node, (a, b)[: len(node.args)])),): 1}

    def _simplified(self, op: str, a: Polynomial, b: Polynomial) -> Polynomial | None:
        if op in ("add", "subtract", "negative"):
            return plus({} if op == "negative" else a, b, 1 if op == "add" else -1)
        if op in ("multiply", "square"):
            return self.times(a, b) if len(a) * len(b) <= _MOST_TERMS else None
        if op in ("floor_divide", "remainder"):
            parts = self._divided(a, b)
            return parts and parts[op == "remainder"]
        if op == "abs":
            return a if self._is_natural(a) else None
        for larger, smaller in ((a, b), (b, a)):
            if self._is_natural(plus(larger, smaller, -1)):
                return larger if op == "maximum" else smaller
        return None

    def _divided(self, a: Polynomial, b: Polynomial) -> tuple[Polynomial, Polynomial] | None:
        """The quotient and the remainder, if `a` is a multiple of `b` and less than one more."""
        if len(b) != 1:
            return None
        ((divisor, size),) = b.items()
        quotient: Polynomial = {}
        for atoms, count in a.items():
            rest = Counter(atoms) - Counter(divisor)
            if rest.total() == len(atoms) - len(divisor) and (count % size == 0 or not atoms):
                quotient = plus(quotient, {self._sorted(tuple(rest.elements())): count // size})
        left = plus(a, self.times(quotient, b), -1)
        room = plus(plus(b, left, -1), constant(-1))
        return (quotient, left) if self._is_natural(left) and self._is_natural(room) else None

    def by_varying_part(self, polynomial: Polynomial) -> dict[tuple[Node, ...], Polynomial]:
        """With coefficients that the host knows."""
        grouped: dict[tuple[Node, ...], Polynomial] = {}
        for atoms, count in polynomial.items():
            varying = tuple(atom for atom in atoms if not atom.is_uniform)
            grouped.setdefault(varying, {})[tuple(a for a in atoms if a.is_uniform)] = count
        return grouped

    def node(self, polynomial: Polynomial) -> Node:
        grouped = self.by_varying_part(polynomial)
        if grouped.keys() <= {()}:
            return self._sum({a: self.graph.literal(n) for a, n in polynomial.items()})
        return self._sum({atoms: self.node(factor) for atoms, factor in grouped.items()})

    def _sum(self, factors: dict[tuple[Node, ...], Node]) -> Node:
        make, total = self.graph.make, None
        for atoms in sorted(factors, key=lambda own: [self.graph.serials[a] for a in own]):
            factor = factors[atoms]
            is_unit = bool(atoms) and factor.op == "literal" and abs(factor.value) == 1
            term = functools.reduce(
                functools.partial(make, "multiply"), atoms if is_unit else (factor, *atoms)
            )
            if is_unit and factor.value < 0:
                total = make("negative", term) if total is None else make("subtract", total, term)
            else:
                total = term if total is None else make("add", total, term)
        return total or self.zero

    # ---- Bounds. They hold while each variable lies in its range.

    def _is_natural_node(self, node: Node) -> bool:
        """Whether it is certainly 0 or more."""
        return self._is_natural(self.polynomial(node))

    def _is_natural(self, polynomial: Polynomial) -> bool:
        least = self._extreme(polynomial, is_upper=False)
        return least is not None and self._proves(least, _MOST_STEPS)

    def _proves(self, uniform: Polynomial, steps: int) -> bool:
        if all(n > 0 and all(map(self._has_no_sign, atoms)) for atoms, n in uniform.items()):
            return True
        for atoms, count in uniform.items() if steps else ():
            for place, atom in enumerate(atoms):
                others = atoms[:place] + atoms[place + 1 :]
                rest = plus(uniform, {atoms: count}, -1)
                terms = self._at_least(atom, count)
                for term in terms if all(map(self._has_no_sign, others)) else ():
                    if self._proves(plus(rest, self.times({others: 1}, term)), steps - 1):
                        return True
        return False

    def _has_no_sign(self, atom: Node) -> bool:
        if atom.op in ("floor_divide", "minimum"):
            return all(map(self.is_natural, atom.args))
        if atom.op in ("remainder", "maximum"):
            return any(map(self.is_natural, atom.args[atom.op == "remainder" :]))
        return self.floors.get(atom, -1) >= 0

    def _at_least(self, atom: Node, count: int) -> Iterator[Polynomial]:
        """What `count * atom` is no less than."""
        if count < 0 and atom.op == "floor_divide":
            top, divisor = atom.args
            if divisor.op == "literal" and divisor.value > 0 and count % divisor.value == 0:
                yield plus({}, self.polynomial(top), count // divisor.value)
        for limit in self._limits(atom, is_upper=count < 0):
            yield plus({}, limit, count)

    def _limits(self, atom: Node, *, is_upper: bool) -> Iterator[Polynomial]:
        if atom.op == ("minimum" if is_upper else "maximum"):
            yield from map(self.polynomial, atom.args)
        elif is_upper and atom.op == "floor_divide" and self._has_no_sign(atom):
            yield self.polynomial(atom.args[0])
        elif not is_upper and self.floors.get(atom, 0) != 0:
            yield constant(self.floors[atom])

    def _bound(self, node: Node, is_upper: bool) -> Node | None:
        """The least or the greatest value, or beyond, as the host can compute it."""
        found = self._extreme(self.polynomial(node), is_upper=is_upper)
        return None if found is None else self.node(found)

    def _extreme(self, polynomial: Polynomial, *, is_upper: bool) -> Polynomial | None:
        total: Polynomial = {}
        for atoms, factor in self.by_varying_part(polynomial).items():
            term = self._term_extreme(atoms, factor, is_upper=is_upper) if atoms else factor
            if term is None:
                return None
            total = plus(total, term)
        return total

    def _term_extreme(
        self, atoms: tuple[Node, ...], factor: Polynomial, *, is_upper: bool
    ) -> Polynomial | None:
        if len(atoms) > 1 and not all(map(self.is_natural, atoms)):
            return None

        def end(side: bool) -> Polynomial | None:
            ends = [found for atom in atoms if (found := self._atom_bound(atom, is_upper=side))]
            whole = functools.reduce(self.times, map(self.polynomial, ends), factor)
            return whole if len(ends) == len(atoms) else None

        for sign in (1, -1):
            if self._proves(plus({}, factor, sign), _MOST_STEPS):
                return end(is_upper == (sign > 0))
        low, high = end(False), end(True)
        if low is None or high is None:
            return None
        either = self.graph.make("maximum" if is_upper else "minimum", *map(self.node, (low, high)))
        return self.polynomial(either)

    def _atom_bound(self, atom: Node, *, is_upper: bool) -> Node | None:
        if atom.op in ("read", "fold"):  # Data may be anything.
            return None
        last = atom.args[-1]
        if atom.op == "abs":
            ends = [end for side in (False, True) if (end := self.bound(last, side))]
            sizes = [self.apply("abs", end) for end in ends]
            return (self.apply("maximum", *sizes) if sizes[1:] else None) if is_upper else self.zero
        if atom.op == "index":
            if last.op == "literal" and last.value >= FAR:
                return None
            return self.bound(self.add(last, -1) if is_upper else atom.args[0], is_upper)
        if atom.op in ("floor_divide", "remainder") and last.is_uniform and self.is_natural(last):
            if atom.op == "remainder":  # By zero, it is 0.
                top = self.apply("maximum", self.add(last, -1), self.zero)
                return top if is_upper else self.zero
            end = self.bound(atom.args[0], is_upper)
            return end and self.apply("floor_divide", end, last)
        if atom.op in ("minimum", "maximum"):
            ends = [found for arg in atom.args if (found := self.bound(arg, is_upper))]
            if len(ends) == len(atom.args):
                return self.apply(atom.op, *ends)
            return ends[0] if ends and is_upper == (atom.op == "minimum") else None
        return None
