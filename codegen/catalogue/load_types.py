"""An op's type variables, and the inputs and outputs that name them."""

import ast
import functools
import re
from collections.abc import Sequence
from operator import or_

from ..diagnostics import unknown
from ..limits import MAX_TYPE_VARIABLES
from .load_dtypes import named_set
from .model import (
    ANY_DTYPE,
    Attr,
    Catalogue,
    TensorArg,
    TypeCall,
    TypeExpression,
    TypeSet,
    TypeVariable,
)
from .source import Code, Value

_FUNCTIONS = ("sum_type", "compute_type", "float_type", "result_type", "compared_type")


class Types:
    """Builds variables on demand, so that each comes after those that it refers to."""

    def __init__(self, section: Value, attrs: Sequence[Attr], catalogue: Catalogue) -> None:
        self.section = section
        self.entries = {key.name(): entry for key, entry in section.items()}
        self._check_count(len(self.entries))
        self.attrs = {attr.name: attr for attr in attrs if attr.type == "dtype"}
        self.catalogue = catalogue
        self.variables: dict[str, TypeVariable] = {}
        self.unfinished: set[str] = set()

    def tensor(self, key: Value, declared: Value, *, is_input: bool) -> TensorArg:
        text = declared.string().removesuffix("?")
        is_optional = text != declared.data
        listed = re.fullmatch(r"list\[\s*(\w+)\s*\]", text)
        if is_optional and (listed or not is_input):
            raise declared.error("only an input of one tensor can be optional")
        name = listed[1] if listed else text
        if name in self.entries:
            variable = self._variable(name, declared)
            if is_input and variable.is_derived:
                raise declared.error(f"{name} is derived, so it cannot be the type of an input")
        elif name in self.catalogue.dtypes:
            dtype = self.catalogue.dtypes[name]
            own = f"dtype of {key.data}"  # Not shared: inputs that share a variable are promoted.
            checked = TypeVariable(own, TypeSet(dtypes=(dtype,)))
            variable = self.variables[own] = (
                checked if is_input else TypeVariable(own, formula=dtype)
            )
        else:
            known = [*self.entries, *self.catalogue.dtypes]
            raise declared.error(unknown("type variable or dtype", name, known))
        return TensorArg(key.data, variable, is_list=bool(listed), is_optional=is_optional)

    def finish(self, inputs: Sequence[TensorArg]) -> tuple[TypeVariable, ...]:
        for name, entry in self.entries.items():
            variable = self._variable(name, entry)
            if variable.is_derived or any(arg.type is variable for arg in inputs):
                continue
            raise entry.error(f"no input has the type {name}, and it is not derived from another")
        self._check_count(len(self.variables))
        return tuple(self.variables.values())

    def _check_count(self, count: int) -> None:
        if count > MAX_TYPE_VARIABLES:
            raise self.section.error(f"an op can have {MAX_TYPE_VARIABLES} types at most")

    def _variable(self, name: str, use: Value) -> TypeVariable:
        if name not in self.variables:
            if name in self.unfinished:
                raise use.error(f"the type {name} is defined through itself")
            self.unfinished.add(name)
            try:
                self.variables[name] = self._load(name, self.entries[name])
            finally:
                self.unfinished.remove(name)
            if not self.catalogue.dtypes_of(self.variables[name]):
                raise self.entries[name].error(f"the type {name} allows no dtype")
        return self.variables[name]

    def _load(self, name: str, entry: Value) -> TypeVariable:
        if isinstance(entry.data, dict):
            return self._derived(name, entry)
        if isinstance(entry.data, str) and "(" in entry.data:
            return TypeVariable(name, formula=self._formula(entry))
        allowed, same_as = TypeSet(), []
        for member in entry.data if isinstance(entry.data, list) else [entry]:
            if member.string() not in self.entries:
                allowed |= named_set(member, self.catalogue.dtypes, self.catalogue.groups)
            elif (other := self._variable(member.data, member)).is_derived:
                raise member.error(f"{other.name} is derived, so it cannot be listed here")
            else:
                same_as.append(other)
        return TypeVariable(name, allowed, tuple(same_as))

    def _derived(self, name: str, entry: Value) -> TypeVariable:
        fields = entry.fields(("attr", "else", "among"))
        attr = None
        if "attr" in fields:
            attr = self.attrs[fields["attr"].word("dtype attribute", self.attrs)]
        if "else" not in fields and (attr is None or attr.optional):
            raise entry.error("the key 'else' is missing")
        formula = self._formula(fields["else"]) if "else" in fields else None
        allowed = ANY_DTYPE
        if "among" in fields:
            among = fields["among"]
            members = among.data if isinstance(among.data, list) else [among]
            known = self.catalogue.dtypes, self.catalogue.groups
            allowed = functools.reduce(or_, (named_set(m, *known) for m in members), TypeSet())
        return TypeVariable(name, allowed, attr=attr, formula=formula)

    def _formula(self, value: Value) -> TypeExpression:
        code = Code.parse(value)

        def translate(node: ast.expr) -> TypeExpression:
            match node:
                case ast.Name(id=name) if name in self.entries:
                    return self._variable(name, value)
                case ast.Name(id=name) if name in self.catalogue.dtypes:
                    return self.catalogue.dtypes[name]
                case ast.Name(id=name):
                    known = [*self.entries, *self.catalogue.dtypes]
                    raise code.error(node, unknown("type variable or dtype", name, known))
                case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
                    wanted = {"result_type": max(len(args), 2), "compared_type": 2}.get(name, 1)
                    if len(args) != wanted:
                        raise code.error(node, f"{name} cannot take {len(args)} arguments")
                    return TypeCall(name, tuple(translate(arg) for arg in args))
            raise code.error(node, f"expected a type, or a call of {', '.join(_FUNCTIONS)}")

        return translate(code.expression)
