"""An op's entry in the generated reference."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..catalogue.dtypes import DType
from ..catalogue.model import (
    ANY_DTYPE,
    Attr,
    Signature,
    TensorArg,
    TypeCall,
    TypeExpression,
    TypeVariable,
)
from ..rules.checks import condition_text, dims_text
from .descriptor import allowed_text
from .ops import LoweredOp


@dataclass(frozen=True)
class Entry:
    name: str
    doc: str
    calls: list[str]
    facts: list[tuple[str, str]]


def markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]|#~]|(?<!\w)_|_(?!\w))", r"\\\1", html.escape(text, quote=False))


def _code(text: str) -> str:
    """Code within a table's cell."""
    line = "; ".join(" ".join(part.split()) for part in text.splitlines() if part.strip())
    return "<code>" + markdown(line) + "</code>" if re.search(r"[`|]", line) else f"`{line}`"


def entry(lowered: LoweredOp) -> Entry:
    op = lowered.op
    facts = [
        (kind, ", ".join(map(_tensor, args)))
        for kind, args in (("Inputs", op.inputs), ("Outputs", op.outputs))
    ]
    facts.append(("Attributes", ", ".join(map(_attr, op.attrs))))
    facts.append(("Types", "; ".join(_variable(v, op) for v in op.types if " " not in v.name)))
    sizes = (_code(f"{arg.name}: {dims_text(dims)}") for arg, dims in op.dims.items())
    facts.append(("Sizes", ", ".join(sizes)))
    facts.append(("Requires", "<br>".join(_code(condition_text(code)) for code in op.require)))
    facts.append(
        ("Shape", "<br>".join(dict.fromkeys(_code(code.text) for code in op.shapes.values())))
    )
    facts.append((op.body_kind.capitalize(), _code(op.body.text)))
    updates = {new.name: old for new, old in op.updates.items()} | dict(op.silent_updates)
    facts.append(
        ("Updates", ", ".join(f"{new} overwrites {old.name}" for new, old in updates.items()))
    )
    gradients = (
        f"{arg.name}: {_code(code.text) if code else 'derived'}"
        for arg, code in op.gradients.items()
    )
    facts.append(("Gradient", ", ".join(gradients) or "none"))
    calls = [_code(_call(descriptor.signature)) for descriptor in lowered.descriptors]
    return Entry(op.name, markdown(lowered.apis[0].doc), calls, [fact for fact in facts if fact[1]])


def _call(op: Signature) -> str:
    defaults = {attr.name: attr.default for attr in op.attrs if attr.has_default}
    shown = {
        name: f"={value.name if isinstance(value, DType) else repr(value)}"
        for name, value in defaults.items()
    }
    arguments = (name + shown.get(name, "") for name in op.parameters)
    return f"{op.name}({', '.join(arguments)}) -> {', '.join(arg.name for arg in op.outputs)}"


def _tensor(arg: TensorArg) -> str:
    kind = (arg.type.fixed or arg.type).name + "?" * arg.is_optional
    return _code(f"{arg.name}: list[{kind}]" if arg.is_list else f"{arg.name}: {kind}")


def _attr(attr: Attr) -> str:
    own = f"{attr.length} ints" if attr.length else attr.type
    kind = " / ".join([*[own + "?" * attr.optional] * (attr.type != "word"), *attr.words])
    return _code(f"{attr.name}: {kind}")


def derivation_text(variable: TypeVariable, quote: Callable[[str], str] = str) -> str:
    choices = [f"the attribute {variable.attr.name}"] if variable.attr else []
    choices += [quote(_formula(variable.formula))] if variable.formula else []
    return ", else ".join(choices)


def _variable(variable: TypeVariable, op: Signature) -> str:
    derivation, allowed = derivation_text(variable, _code), allowed_text(variable, op)
    limit = f" ({allowed})" if derivation and variable.allowed != ANY_DTYPE else ""
    return f"`{variable.name}` is {derivation or allowed}{limit}"


def _formula(expression: TypeExpression) -> str:
    if isinstance(expression, TypeCall):
        return f"{expression.function}({', '.join(map(_formula, expression.args))})"
    return expression.name
