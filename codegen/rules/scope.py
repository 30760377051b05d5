"""The names that a generated function can use."""

from collections import ChainMap
from dataclasses import replace

from .. import cxx
from ..catalogue.model import Signature
from .values import INT, TENSOR, Expression, list_of, read_attr


def dim_cxx(op: Signature, dim: str | int) -> str:
    """It also checks that all of that size's axes agree."""
    axes = cxx.braces(f"{{{op.inputs.index(arg)}, {axis}}}" for arg, axis in op.dim_axes[dim])
    fixed = f", {dim}" if isinstance(dim, int) else ""
    return f"rule::dim(call, {cxx.string(str(dim))}, {axes}{fixed})"


class Scope:
    """An argument is declared at the top of the function, and only if it is used."""

    def __init__(self, op: Signature) -> None:
        self.arguments: dict[str, Expression] = {}
        for index, arg in enumerate(op.inputs):
            whole = Expression(f"call.inputs[{index}]", list_of(TENSOR))
            single = Expression(f"call.input({index})", TENSOR)
            if arg.is_optional:
                single = Expression(f"rule::if_present({single.cxx})", TENSOR.or_none())
            self.arguments[arg.name] = whole if arg.is_list else single
        for attr in op.attrs:
            self.arguments[attr.name] = read_attr(attr, op.attrs)
        for name in op.dim_names:
            self.arguments[name] = Expression(dim_cxx(op, name), INT)
        self.locals: ChainMap[str, Expression] = ChainMap()
        self.used: dict[str, None] = {}
        self._count = 0

    def names(self) -> list[str]:
        return [*self.locals, *self.arguments]

    def find(self, name: str) -> Expression | None:
        if name in self.locals or name not in self.arguments:
            return self.locals.get(name)
        self.used[name] = None
        return replace(self.arguments[name], cxx=f"arg_{name}")

    def fresh(self, hint: str) -> str:
        self._count += 1
        return f"{hint}_{self._count}"

    def define(self, name: str, value: Expression) -> str:
        """Binds a local name, and returns the statement that computes it."""
        variable = self.fresh(name.strip("_") if name.isascii() and name[0] != "_" else "local")
        self.locals[name] = replace(value, cxx=variable)
        return f"[[maybe_unused]] const auto {variable} = {value.cxx};"

    def declarations(self) -> list[str]:
        return [
            f"[[maybe_unused]] const auto& arg_{name} = {self.arguments[name].cxx};"
            for name in self.used
        ]
