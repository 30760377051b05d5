"""
Runs a kernel with subscripts as the Python that it is, one element at a time. It shares nothing
with the generator. A number may be a Dual, which carries a derivative along, and those nest.
"""

import ast
import functools
import itertools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dual:
    value: Any
    slope: Any

    def __add__(self, other):
        a, b = parts(other)
        return Dual(self.value + a, self.slope + b)

    def __mul__(self, other):
        a, b = parts(other)
        return Dual(self.value * a, self.value * b + self.slope * a)

    def __sub__(self, other):
        return self + -1 * other

    def __rsub__(self, other):
        return -1 * self + other

    def __neg__(self):
        return -1 * self

    def __truediv__(self, count):
        return self * (1 / count)

    __radd__, __rmul__ = __add__, __mul__


def parts(number):
    return (number.value, number.slope) if isinstance(number, Dual) else (number, 0)


def plain(number):
    return plain(number.value) if isinstance(number, Dual) else number


def tanh(number):
    if not isinstance(number, Dual):
        return math.tanh(number)
    y = tanh(number.value)
    return Dual(y, (1 - y * y) * number.slope)


def extreme(pick, terms, *, shares):
    best = pick(map(plain, terms), default=-math.inf if pick is max else math.inf)
    tied = [term for term in terms if plain(term) == best] or [best]
    mean = sum(tied) / len(tied)
    return tied[0] if not shares else mean + (best - plain(mean))


REDUCTIONS = {
    "sum": sum,
    "prod": math.prod,
    "mean": lambda terms: sum(terms) / len(terms) if terms else math.nan,
    "any": any,
    "all": all,
    "max": functools.partial(extreme, max, shares=True),
    "min": functools.partial(extreme, min, shares=True),
    "first_max": functools.partial(extreme, max, shares=False),
    "first_min": functools.partial(extreme, min, shares=False),
}
FUNCTIONS = {"tanh": tanh, "minimum": min, "maximum": max, "abs": abs, "range": range}
SIGNS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: b and a // b,
    ast.Mod: lambda a, b: b and a % b,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class LeftOutError(Exception):
    """A regular subscript within a reduction lies outside its axis."""


@dataclass(frozen=True)
class Place:
    """Where an expression is evaluated."""

    values: dict
    from_data: frozenset = frozenset()
    is_in_reduction: bool = False


def subscripts(node):
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


class Kernel:
    """`ranges` has each index's size, and `outputs` the arrays as they start."""

    def __init__(self, inputs, constants, ranges):
        self.tensors = {name: (x.shape, x.__getitem__) for name, x in inputs.items()}
        self.data, self.constants, self.ranges = set(inputs), constants, ranges

    def run(self, body, outputs):
        for statement in ast.parse(body).body:
            is_guarded = isinstance(statement, ast.If)
            assignment = statement.body[0] if is_guarded else statement
            target = getattr(assignment, "target", None) or assignment.targets[0]
            name, value = target.value.id, assignment.value
            if name not in outputs:
                self._define(name, target, value)
                continue
            names = (
                n.id
                for tree in (*subscripts(target), statement)
                for n in ast.walk(tree)
                if isinstance(n, ast.Name)
            )
            indices = [index for index in dict.fromkeys(names) if index in self.ranges]
            for point in itertools.product(*(range(self.ranges[index]) for index in indices)):
                place = Place(dict(zip(indices, point, strict=True)))
                if not is_guarded or self.value(statement.test, place):
                    self._write(outputs[name], target, assignment, place)
            self.tensors[name] = outputs[name].shape, outputs[name].__getitem__
            self.data.add(name)
        return outputs

    def _define(self, name, target, value):
        indices = [part.id for part in subscripts(target)]
        if self._is_from_data(value, Place({})):
            self.data.add(name)
        element = functools.cache(
            lambda at: self.value(value, Place(dict(zip(indices, at, strict=True))))
        )
        self.tensors[name] = [self.ranges[index] for index in indices], element

    def _write(self, array, target, assignment, place):
        if (at := self._position(target, array.shape, place)) is not None:
            value = self.value(assignment.value, place)
            array[at] = array[at] + value if isinstance(assignment, ast.AugAssign) else value

    def _is_from_data(self, node, place):
        return any(
            getattr(part, "id", None) in self.data | place.from_data for part in ast.walk(node)
        )

    def _position(self, node, shape, place):
        at, is_inside = [], True
        for part, size in zip(subscripts(node), shape, strict=True):
            at.append(int(self.value(part, place)))
            if not 0 <= at[-1] < size:
                if self._is_from_data(part, place):
                    raise IndexError(ast.unparse(node))
                if isinstance(part, ast.Name) and part.id not in self.constants:
                    raise ValueError(ast.unparse(node))
                is_inside = False
        return tuple(at) if is_inside else None

    def _terms(self, term, loops, place):
        """Each with the value of the last loop's name."""
        loop, *others = loops
        from_data = place.from_data | (
            {loop.target.id} if self._is_from_data(loop.iter, place) else set()
        )
        for index in self.value(loop.iter, place):
            inner = Place(place.values | {loop.target.id: index}, from_data, True)
            try:
                if all(self.value(test, inner) for test in loop.ifs):
                    yield from (
                        self._terms(term, others, inner)
                        if others
                        else [(index, self.value(term, inner))]
                    )
            except LeftOutError:
                continue

    def value(self, node, place):
        def of(part):
            return self.value(part, place)

        match node:
            case ast.Constant(value=number):
                return number
            case ast.Name(id=name):
                return (self.constants | place.values)[name]
            case ast.Subscript(value=ast.Name(id=name)):
                shape, element = self.tensors[name]
                at = self._position(node, shape, place)
                if at is None and place.is_in_reduction:
                    raise LeftOutError
                return 0 if at is None else element(at)
            case ast.Call(func=ast.Name(id=name), args=[ast.GeneratorExp(term, loops)]):
                indices, terms = list(zip(*self._terms(term, loops, place), strict=True)) or (
                    (),
                    (),
                )
                if name.startswith("arg"):
                    return indices[getattr(np, name)(list(map(plain, terms)))]
                return REDUCTIONS[name](terms)
            case ast.Call(func=ast.Name(id=name), args=args):
                return FUNCTIONS[name](*map(of, args))
            case ast.IfExp(test, yes, no):
                return of(yes if of(test) else no)
            case ast.BoolOp(connective, sides):
                return (all if isinstance(connective, ast.And) else any)(map(of, sides))
            case ast.UnaryOp(ast.USub(), operand):
                return -of(operand)
            case ast.BinOp(left, sign, right):
                return SIGNS[type(sign)](of(left), of(right))
            case ast.Compare(left, [sign], [right]):
                return bool(SIGNS[type(sign)](plain(of(left)), plain(of(right))))
        raise NotImplementedError(ast.unparse(node))
