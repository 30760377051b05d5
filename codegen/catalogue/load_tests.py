"""An op's `samples`, `examples` and `unstable`."""

import ast
from collections.abc import Mapping
from typing import Any

from .dtypes import DType
from .load_attrs import attr_value, number
from .model import HARD_KINDS, Example, Sample, SampleInput, Signature, TensorArg
from .source import Code, Value

_ERRORS = ("ValueError", "TypeError", "IndexError", "MemoryError")
_SIZE_SYNTAX = (ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Load)
_ABSENT = SampleInput((), None)


def load_sample(entry: Value, op: Signature, dtypes: Mapping[str, DType]) -> Sample:
    needed = [arg.name for arg in op.inputs if not arg.is_optional]
    needed += [a.name for a in op.attrs if not a.has_default and a.type not in ("word", "dtype")]
    fields = entry.fields(op.parameters, required=needed)
    inputs = {
        arg.name: _sample_input(arg, fields[arg.name]) if _is_given(arg, fields) else _ABSENT
        for arg in op.inputs
    }
    return Sample(inputs, _attrs(fields, op, dtypes))


def load_example(entry: Value, op: Signature, dtypes: Mapping[str, DType]) -> Example:
    fields = entry.fields([*op.parameters, *(arg.name for arg in op.outputs), "raises"])
    raises = fields["raises"].word("error", _ERRORS) if "raises" in fields else None
    tensors = [a for a in op.inputs + (() if raises else op.outputs) if _is_given(a, fields)]
    needed = [arg.name for arg in tensors] + [a.name for a in op.attrs if not a.has_default]
    entry.fields(fields, required=needed)
    for arg in tensors:
        for tensor in fields[arg.name].sequence() if arg.is_list else [fields[arg.name]]:
            _literal_shape(tensor)
    values = {arg.name: fields[arg.name].plain() for arg in tensors}
    return Example(entry.at, values, _attrs(fields, op, dtypes), raises)


def load_unstable(entry: Value) -> dict[str, str]:
    return {kind: reason.string() for kind, reason in entry.fields(HARD_KINDS).items()}


def _is_given(arg: TensorArg, fields: Mapping[str, Value]) -> bool:
    return not arg.is_optional or (arg.name in fields and fields[arg.name].data is not None)


def _attrs(
    fields: Mapping[str, Value], op: Signature, dtypes: Mapping[str, DType]
) -> dict[str, Any]:
    return {a.name: attr_value(a, fields[a.name], dtypes) for a in op.attrs if a.name in fields}


def _literal_shape(value: Value) -> list[int]:
    if not isinstance(value.data, list):
        number(value)
        return []
    shapes = [_literal_shape(item) for item in value.data]
    if any(shape != shapes[0] for shape in shapes):
        raise value.error("the rows of this tensor differ in shape")
    return [len(shapes), *(shapes[0] if shapes else [])]


def _sample_input(arg: TensorArg, entry: Value) -> SampleInput:
    bounds, is_sorted = None, False
    if isinstance(entry.data, dict):
        fields = entry.fields(("shape", "range", "sorted"), required=("shape",))
        is_sorted = "sorted" in fields and fields["sorted"].boolean()
        if "range" in fields:
            ends = [number(end) for end in fields["range"].sequence()]
            if len(ends) != 2 or not -float("inf") < ends[0] <= ends[1] < float("inf"):
                raise fields["range"].error("expected finite bounds, [low, high]")
            bounds = (ends[0], ends[1])
        entry = fields["shape"]
    shapes = entry.sequence() if arg.is_list else [entry]
    return SampleInput(
        tuple(tuple(map(_size, shape.sequence())) for shape in shapes), bounds, is_sorted
    )


def _size(value: Value) -> Code:
    code = Code.parse(Value(str(value.plain()), value.at))
    for node in ast.walk(code.expression):
        is_n = isinstance(node, ast.Name) and node.id == "n"
        is_count = isinstance(node, ast.Constant) and type(node.value) is int
        if not (is_n or is_count or isinstance(node, _SIZE_SYNTAX)):
            raise value.error("a size is made of n, whole numbers, +, - and *")
    return code
