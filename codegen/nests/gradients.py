"""
The gradient of a kernel with subscripts, which is such a kernel again.

A node's gradient is a function of the node's own variables. So on the way from a node to an
argument that lacks some of them, it is summed over those. At a read it becomes a `+=` into the
gradient of that array, which the schedule later turns into a plain definition where it can.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..catalogue.model import Signature, TensorArg, TypeCall, TypeVariable
from ..kernel.differentiate import Differentiator, Term
from ..kernel.graph import AS_INDEX, Node
from .algebra import conjuncts
from .inlining import without_dead
from .model import Array, Fold, Folding, Statement, is_box, reads_in
from .narrowing import exists
from .program import NestProgram
from .sums import with_scatters


def derived(program: NestProgram, backward: Signature, *, again: bool = False) -> NestProgram:
    """Covers the gradients that are `auto`. With `again`, they are to be differentiated in turn."""
    graph, own = program.graph, program.signature
    arrays = {arg: array for arg, array in program.arrays.items() if arg in own.inputs}
    arguments, gradients = dict(program.arguments), {}
    for output, arriving in zip(own.outputs, backward.inputs[-len(own.outputs) :], strict=True):
        if array := program.arrays.get(output):
            # Whatever float it arrives as, it is computed in the output's precision.
            formula = _gradient_type(_type_of(array))
            leaf = TensorArg(arriving.name, TypeVariable(arriving.name, formula=formula))
            arguments[leaf] = arriving
            gradients[array] = arrays[arriving] = replace(
                array, name=leaf.name, like=graph.input(leaf), arg=leaf
            )
    wanted = {}
    for output in backward.outputs:
        source = output.gradient_of
        if source in arrays and (program.is_backward or not program.op.gradients[source]):
            wanted[arrays[source]] = arrays[output] = replace(
                arrays[source], name=output.name, arg=output
            )
    program = replace(
        program,
        statements=tuple(with_scatters(program.algebra, program.statements, program.outputs)),
    )
    sweep = _Sweep(program, gradients, wanted, again=again)
    statements = [*(s for s in program.statements if not s.is_check), *sweep.statements()]
    return replace(
        program,
        signature=backward,
        arguments=arguments,
        statements=tuple(without_dead(statements, set(wanted.values()))),
        arrays=arrays,
        order=program.order + 1,
    )


def _gradient_type(own: TypeVariable) -> TypeCall:
    """That of a gradient is its own."""
    if isinstance(own.formula, TypeCall) and own.formula.function == "gradient_type":
        return own.formula
    return TypeCall("gradient_type", (own,))


def _type_of(array: Array) -> TypeVariable:
    like = array.like
    found: TypeVariable = like.value.type if like.op == "input" else like.value
    return found


class _Sweep(Differentiator):
    """`gradients` has the array of each array's gradient."""

    def __init__(
        self,
        program: NestProgram,
        arriving: Mapping[Array, Array],
        wanted: Mapping[Array, Array],
        *,
        again: bool,
    ) -> None:
        super().__init__(program.graph, program.op, program.algebra.catalogue, again=again)
        self.algebra = program.algebra
        self.forward = [s for s in program.statements if not s.is_check]
        self.arriving = arriving
        self.gradients_of = dict(wanted)
        self.varying = set(wanted)
        for statement in self.forward:
            if not self.varying.isdisjoint(statement.sources):
                self.varying.add(statement.target)
        self._made: list[Statement] = []

    def statements(self) -> list[Statement]:
        """Statements whose gradients are complete go together, so that they can share work."""
        pending = [s for s in self.forward if s.target in self.varying]
        while pending:
            read = {a for s in pending for a in s.sources if a is not s.target}
            wave = [s for s in pending if s.target not in read]
            pending = [s for s in pending if s.target in read]
            for statement in (s for s in wave if s.is_recurrence):
                self._recurrence(statement)
            seeds = [seed for s in wave if not s.is_recurrence for seed in self._seeds(s)]
            self._made += (statement for _, statement in self._sums(seeds))
        return self._made

    def _gradient(self, array: Array) -> Array:
        if array not in self.gradients_of:
            self.gradients_of[array] = Array(f"grad_{array.name}", array.sizes, array.like)
        return self.gradients_of[array]

    def _seeds(self, statement: Statement) -> Iterator[tuple[Node, Term]]:
        algebra, target, places = self.algebra, statement.target, statement.subscripts
        sources = filter(None, (self.arriving.get(target), self.gradients_of.get(target)))
        values = [algebra.read(source, places) for source in sources]
        if not values:
            return
        conditions = [statement.guard, algebra.inside(target, places), self._is_last(statement)]
        term = Term(self._join("add", values), self._mask(conditions))
        for own in self._if_float(_type_of(target), term) if target.arg else [term]:
            yield statement.value, self._summed(own, set(statement.loops), statement.value)

    def _is_last(self, statement: Statement) -> Node:
        """Of several `=` to one element, only the last has a gradient."""
        algebra = self.algebra
        if statement.adds or statement.is_injective:
            return algebra.true
        turn = self._position(statement.loops)
        like = self.graph.make("cast", algebra.zero, value=AS_INDEX)
        last = Array(f"last_{statement.target.name}", statement.target.sizes, like)
        self._made.append(replace(statement, target=last, value=turn))
        return self.graph.make("equal", algebra.read(last, statement.subscripts), turn)

    def _position(self, variables: Sequence[Node]) -> Node:
        algebra, total = self.algebra, self.algebra.zero
        for variable in variables:
            total = algebra.add(algebra.apply("multiply", total, variable.args[1]), variable)
        return total

    def _sums(self, seeds: Sequence[tuple[Node, Term]]) -> Iterator[tuple[Node, Statement]]:
        """Each read that varies, with a `+=` for each of its gradient's masks."""
        algebra = self.algebra
        reads = [r for r in reads_in(node for node, _ in seeds) if r.value in self.varying]
        terms = self.propagated(seeds, reads)
        for read in reads:
            by_mask: defaultdict[Node, list[Node]] = defaultdict(list)
            for term in terms[read]:
                by_mask[self._mask([term.mask]) or algebra.true].append(term.value)
            for mask, values in by_mask.items():
                loops, value = algebra.in_order(algebra.free(read)), self._join("add", values)
                target = self._gradient(read.value)
                yield read, Statement(target, read.args, value, loops, mask, True, True)

    def _recurrence(self, statement: Statement) -> None:
        """Its gradient runs the other way, and takes in what has arrived from outside."""
        algebra, array, loops = self.algebra, statement.target, statement.loops
        if array not in self.gradients_of:
            return
        whole = Array(f"grad_{array.name}", array.sizes, array.like)
        parts, others = [algebra.read(self.gradients_of[array], loops)], []
        seed = self._summed(Term(algebra.read(whole, loops)), set(loops), statement.value)
        for read, sums in self._sums([(statement.value, seed)]):
            if read.value is not array:
                others.append(sums)
                continue
            pairs = zip(loops, read.args, strict=True)
            later = {v: algebra.add(algebra.add(v, v), place, -1) for v, place in pairs}
            inside = algebra.inside(array, list(later.values()))
            guard, value = (algebra.substituted(node, later) for node in (sums.guard, sums.value))
            parts.append(algebra.or_zero(algebra.all_of([inside, guard]), value))
        self._made += [
            Statement(whole, loops, self._join("add", parts), loops, algebra.true),
            *others,
        ]

    # ---- The steps from a node to its arguments.

    def _mask(self, conditions: Sequence[Node | None]) -> Node | None:
        mask = self.algebra.all_of(filter(None, conditions))
        return None if mask is self.algebra.true else mask

    def _masked(self, term: Term, mask: Node) -> Term:
        return Term(term.value, self._mask([term.mask, mask]))

    def _either(self, masks: Sequence[Node]) -> Node:
        return self.algebra.any_of(masks)

    def _pass_down(self, node: Node, term: Term, varies: set[Node]) -> Iterator[tuple[Node, Term]]:
        if node.op == "fold":
            fold = Fold.of(node)
            if fold.term in varies and not fold.how.is_search:
                # A search finds only places at which the mask holds.
                is_found = fold.how.kind.startswith("first_") and all(map(is_box, fold.variables))
                yield (
                    fold.term,
                    self._of_term(node, term if is_found else self._masked(term, fold.mask)),
                )
        elif node.op not in ("read", "index"):
            yield from super()._pass_down(node, term, varies)

    def _of_term(self, node: Node, term: Term) -> Term:
        algebra, fold, make = self.algebra, Fold.of(node), self.graph.make
        if fold.how.kind == "sum":
            return term
        if fold.how.kind == "prod":
            return Term(make("multiply", term.value, self._others(fold)), term.mask)
        if fold.how.kind.startswith("first_"):
            return self._masked(term, self._is_first(fold))
        ties = self.parser.formula("a == y or isnan(a)", {"a": fold.term, "y": node})
        count = algebra.fold("sum", fold.variables, algebra.all_of([fold.mask, ties]), algebra.one)
        return self._masked(Term(make("divide", term.value, count), term.mask), ties)

    def _others(self, fold: Fold) -> Node:
        """The product of the other terms. Dividing by this one would fail at zeros."""
        algebra = self.algebra
        taken = algebra.free_in([*fold.variables, *fold.body])
        twins = algebra.rebound(fold.variables, {}, taken)
        differs = (self.graph.make("not_equal", v, twin) for v, twin in twins.items())
        mask, term = (algebra.substituted(node, twins) for node in fold.body)
        elsewhere = algebra.all_of([mask, algebra.any_of(differs)])
        return algebra.fold(fold.how, list(twins.values()), elsewhere, term)

    def _is_first(self, fold: Fold) -> Node:
        algebra, variables = self.algebra, fold.variables

        def search(key: Node, *, is_ordered: bool = False) -> Node:
            how = Folding(f"arg{fold.how.combiner}", 0, is_ordered)
            return algebra.fold(how, variables, fold.mask, fold.term, key)

        if len(variables) > 1 and not all(map(is_box, variables)):
            found = [search(variable, is_ordered=True) for variable in variables]
        else:
            found = self._unpacked(search(self._packed(variables)), variables)
        gaps = (algebra.add(v, own, -1) for v, own in zip(variables, found, strict=True))
        return algebra.all_of(self.graph.make("equal", gap, algebra.zero) for gap in gaps)

    def _bits(self, variable: Node) -> Node:
        """Enough for its values."""
        bits = self.parser.formula("log2(maximum(n, 1)) + 1", {"n": variable.args[1]})
        return self.graph.make("cast", bits, value=AS_INDEX)

    def _packed(self, variables: Sequence[Node]) -> Node:
        """One key in their order. Fields of bits come apart without a division."""
        make, key = self.graph.make, variables[0]
        for variable in variables[1:]:
            key = make("add", make("bitwise_left_shift", key, self._bits(variable)), variable)
        return key

    def _unpacked(self, key: Node, variables: Sequence[Node]) -> list[Node]:
        make, found = self.graph.make, [key]
        for bits in map(self._bits, reversed(variables[1:])):
            high = make("bitwise_right_shift", found[0], bits)
            low = make("subtract", found[0], make("bitwise_left_shift", high, bits))
            found[:1] = (make("cast", part, value=AS_INDEX) for part in (high, low))
        return found

    def _to_level(self, term: Term, user: Node, arg: Node) -> Term:
        own = Fold.of(user).variables if user.op == "fold" else ()
        return self._summed(term, {*self.algebra.free(user), *own}, arg)

    def _summed(self, term: Term, variables: set[Node], arg: Node) -> Term:
        """Over the variables that `arg` lacks. The rest of the mask travels on."""
        algebra = self.algebra
        extra = algebra.in_order(variables - algebra.free(arg))
        if not extra:
            return term
        parts = conjuncts(term.mask or algebra.true)
        inner = algebra.all_of(p for p in parts if not algebra.free(p).isdisjoint(extra))
        outer = [part for part in parts if algebra.free(part).isdisjoint(extra)]
        is_spare = arg.op == "read" or (inner is algebra.true and all(map(is_box, extra)))
        reaches = None if is_spare else exists(algebra, extra, inner)
        return Term(algebra.fold("sum", extra, inner, term.value), self._mask([*outer, reaches]))
