"""One entry of the `ops` section. Its expressions are parsed here, and typed when it is lowered."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from ..diagnostics import Report, each, unknown
from ..limits import MAX_RANK
from .load_attrs import load_attrs
from .load_tests import load_example, load_sample, load_unstable
from .load_types import Types
from .model import AUTOCAST, DEVICE, LEADING, Attr, Catalogue, Op, Signature, TensorArg
from .source import Code, Value

_BODIES = ("kernel", "move", "compose", "native")
KEYS = (
    *("doc", "inputs", "outputs", "attrs", "positional", "types", "dims", "require", "shape"),
    *("over", "channel_axis", "autocast"),
    *_BODIES,
    *("updates", "grad", "reference", "magnitude", "unstable", "samples", "examples"),
)
_RESERVED = ("out", "device", "stream", "grad", "raises")


Part = TypeVar("Part")


def load_op(key: Value, entry: Value, catalogue: Catalogue, report: Report) -> Op:
    """A mistake that leaves the body checkable goes to the report, and its part is left out."""
    fields, absent = entry.fields_or_guesses(KEYS, report), Value(None, key.at)
    if "outputs" not in fields:
        raise entry.error("the key 'outputs' is missing")
    bodies = [name for name in _BODIES if name in fields]
    if len(bodies) != 1:
        raise key.error("an op has exactly one body: 'kernel', 'move' or 'compose'")
    body_kind, vital = bodies[0], Report()

    def part(name: str, load: Callable[[Value], Part], into: Report = report) -> Part | None:
        with into.within():
            return load(fields[name]) if name in fields else None
        return None

    def listed(name: str, load: Callable[[Value], Part]) -> tuple[Part, ...]:
        parts = []
        for item in part(name, lambda value: [] if value.data is None else value.sequence()) or ():
            with report.within():
                parts.append(load(item))
        return tuple(parts)

    body, require = part(body_kind, Code.parse, vital), listed("require", Code.parse)
    signature = None
    with vital.within():
        signature = _signature(key, fields, catalogue)
        _check_keys(key, fields, signature, body_kind, catalogue)
    if signature is None:
        vital.stop_on_mistake()
    assert signature is not None
    op, dtypes = signature, catalogue.dtypes
    shapes = part("shape", lambda value: _shapes(value, op), vital)
    over = part("over", lambda value: _over(value, op), vital)
    updates, silent = part("updates", lambda value: _updates(value, op, body_kind)) or ({}, {})
    gradients = part("grad", lambda value: _gradients(value, op, catalogue, silent.values()))
    if updates and gradients:
        cause = "an op that updates its inputs has no gradient, if it returns them"
        report.add([fields["grad"].error(cause)])
    channel_axis = part("channel_axis", _channel_axis) or 0
    autocast = part("autocast", lambda value: value.word("autocast dtype", AUTOCAST))
    positional = part("positional", lambda value: _positional(value, op))
    samples = listed("samples", lambda value: load_sample(value, op, dtypes))
    examples = listed("examples", lambda value: load_example(value, op, dtypes))
    reference, magnitude = part("reference", Code.parse), part("magnitude", Code.parse)
    unstable = part("unstable", load_unstable) or {}
    vital.stop_on_mistake()
    assert body is not None
    return Op(
        **vars(op),
        at=key.at,
        positional=_positional(None, op) if positional is None else positional,
        require=require,
        shapes=shapes or {},
        over=over,
        body_kind=body_kind,
        body=body,
        updates=updates,
        silent_updates=silent,
        channel_axis=channel_axis,
        autocast=autocast,
        gradients=gradients or {},
        declares_gradient=fields.get("grad", absent).data is not None,
        reference=reference,
        magnitude=magnitude,
        unstable=unstable,
        samples=samples,
        examples=examples,
        entry=repr(entry.plain()),
    )


def _check_keys(
    key: Value, fields: Mapping[str, Value], op: Signature, kind: str, catalogue: Catalogue
) -> None:
    """Those that only some bodies can have."""
    if kind == "native" and catalogue.base is not None:
        raise fields["native"].error("only the built-in catalogue can have a 'native' body")
    if "shape" not in fields and kind in ("kernel", "native"):
        raise key.error("the key 'shape' is missing")
    for name, owner in (("over", "kernel"), ("magnitude", "native")):
        if name in fields and kind != owner:
            raise fields[name].error(f"only a '{owner}' body can have the key '{name}'")
    if "channel_axis" in fields and (
        kind == "native" or not op.inputs or any(y.is_list for y in op.outputs)
    ):
        raise fields["channel_axis"].error(
            "'channel_axis' needs an input, single outputs, and a body that is not native"
        )
    if kind in ("move", "native") and any(arg.is_optional for arg in op.inputs):
        raise fields["inputs"].error(f"a '{kind}' body cannot have an optional input")
    if op.inputs and not op.required_inputs:
        raise fields["inputs"].error("one input at least cannot be optional")
    if "over" in fields and not op.inputs:
        raise fields["over"].error("an op without inputs has no axes to run along")


def _positional(entry: Value | None, op: Signature) -> tuple[str, ...]:
    names = [arg.name for arg in op.inputs] + [a.name for a in op.attrs if not a.keyword]
    if entry is None:
        return tuple(names)
    given = tuple(item.word("positional parameter", names) for item in entry.sequence())
    if len(set(given)) < len(given):
        raise entry.error("list each parameter once")
    return given


def _signature(key: Value, fields: Mapping[str, Value], catalogue: Catalogue) -> Signature:
    absent = Value(None, key.at)
    sections = {name: fields.get(name, absent).items() for name in ("inputs", "attrs", "outputs")}
    _check_names([name for section in sections.values() for name, _ in section])
    if not sections["outputs"]:
        raise fields["outputs"].error("an op has one output at least")
    attrs = load_attrs(sections["attrs"], catalogue.dtypes)
    types = Types(fields.get("types", absent), attrs, catalogue)
    count = len(sections["inputs"])
    tensors = each(
        lambda item: types.tensor(*item[1], is_input=item[0] < count),
        enumerate(sections["inputs"] + sections["outputs"]),
    )
    inputs, outputs = tensors[:count], tensors[count:]
    listed = fields["positional"].sequence() if "positional" in fields else None
    if not any(listed is None or arg.name in (name.data for name in listed) for arg in inputs):
        attrs += (DEVICE,)
    doc = " ".join(fields["doc"].string().split()) if fields.get("doc", absent).data else ""
    op = Signature(
        key.name(), catalogue.namespace, doc, inputs, attrs, outputs, types.finish(inputs)
    )
    return replace(op, dims=_dims(fields.get("dims", absent), op))


def _dims(entry: Value, op: Signature) -> dict[TensorArg, tuple[str | int, ...]]:
    given, taken = (
        entry.fields([a.name for a in op.inputs]),
        {*op.parameters, *(a.name for a in op.outputs)},
    )

    def size(place: int, value: Value) -> str | int:
        if value.data == LEADING and place > 0:
            raise value.error("'...' can only come first")
        if value.data == LEADING or (type(value.data) is int and 0 <= value.data < 2**59):
            return LEADING if value.data == LEADING else value.integer()
        if value.name() in taken:
            raise value.error(f"an argument has the name '{value.data}' already")
        return value.name()

    dims = {}
    for arg in (arg for arg in op.inputs if arg.name in given):
        sizes = given[arg.name].sequence()
        if arg.is_list or len(sizes) > MAX_RANK:
            raise given[arg.name].error(f"'dims' is for one tensor, of {MAX_RANK} axes at most")
        dims[arg] = each(lambda pair: size(*pair), enumerate(sizes))
    return dims


def _check_names(names: list[Value]) -> None:
    seen = set()
    for name in names:
        if name.name() in _RESERVED:
            raise name.error(f"the name '{name.data}' is reserved")
        if name.data in seen:
            raise name.error(f"two arguments have the name '{name.data}'")
        seen.add(name.data)


def _shapes(entry: Value, op: Signature) -> dict[str, Code]:
    names = [arg.name for arg in op.outputs]
    if isinstance(entry.data, dict):
        return {name: Code.parse(rule) for name, rule in entry.fields(names, names).items()}
    return dict.fromkeys(names, Code.parse(entry))


def _over(entry: Value, op: Signature) -> Attr | int | str:
    if entry.data == "all":
        return "all"
    if not isinstance(entry.data, str):
        if abs(entry.integer()) >= 2**31:
            raise entry.error(f"there is no axis {entry.data}")
        return entry.integer()
    attrs = {attr.name: attr for attr in op.attrs if attr.type in ("int", "ints", "axes")}
    if entry.data not in attrs:
        raise entry.error(unknown("axis attribute", entry.data, [*attrs, "all"]))
    return attrs[entry.data]


def _channel_axis(entry: Value) -> int:
    if not 0 < abs(entry.integer()) < MAX_RANK:
        raise entry.error(f"the channels cannot lie along axis {entry.data}")
    return entry.integer()


def _updates(
    entry: Value, op: Signature, kind: str
) -> tuple[dict[TensorArg, TensorArg], dict[str, TensorArg]]:
    """Those of the outputs, and those of a composition's other names."""
    outputs, inputs = [arg.name for arg in op.outputs], {arg.name: arg for arg in op.inputs}
    others = [name.name() for name, _ in entry.items() if kind == "compose"]
    given = entry.fields([*outputs, *(name for name in others if name not in op.parameters)])
    updates = _output_updates(given, op, inputs)
    silent: dict[str, TensorArg] = {}
    for name, named in ((name, named) for name, named in given.items() if name not in outputs):
        target = inputs[named.word("input", inputs)]
        if target in (*updates.values(), *silent.values()):
            raise named.error(f"two values overwrite {target.name}")
        # Promotion would put a copy in its place.
        if target.is_list or any(arg.type is target.type for arg in op.inputs if arg is not target):
            raise named.error(
                f"{target.name} is updated, so it must be one tensor with its own type variable"
            )
        silent[name] = target
    return updates, silent


def _output_updates(
    given: Mapping[str, Value], op: Signature, inputs: Mapping[str, TensorArg]
) -> dict[TensorArg, TensorArg]:
    updates: dict[TensorArg, TensorArg] = {}
    for output in (arg for arg in op.outputs if arg.name in given):
        named = given[output.name]
        target = inputs[named.word("input", inputs)]
        if output.is_list or target.is_list or target.is_optional:
            raise named.error("a list or an optional input cannot be updated")
        if (output.type.fixed or output.type) != (target.type.fixed or target.type):
            raise named.error(f"{output.name} overwrites {target.name}, so it needs the same type")
        if target in updates.values():
            raise named.error(f"two outputs overwrite {target.name}")
        updates[output] = target
    return updates


def _gradients(
    entry: Value, op: Signature, catalogue: Catalogue, updated: Collection[TensorArg]
) -> dict[TensorArg, Code | None]:
    floats = [a for a in op.inputs if any(d.is_float for d in catalogue.dtypes_of(a.type))]
    if not isinstance(entry.data, dict):
        if entry.data is None or entry.word("gradient", ("auto", "none")) == "none":
            return {}
        if not floats:
            raise entry.error("no input can be a float, so there is no gradient")
        return dict.fromkeys(arg for arg in floats if arg not in updated)
    given = entry.fields([arg.name for arg in op.inputs])
    gradients = {}
    for arg in (arg for arg in op.inputs if arg.name in given):
        rule = given[arg.name]
        if rule.data == "none":
            continue
        if arg in updated:
            raise rule.error(f"{arg.name} is updated, so it has no gradient")
        if arg not in floats:
            raise rule.error(f"{arg.name} is never a float, so it has no gradient")
        gradients[arg] = None if rule.data == "auto" else Code.parse(rule)
    return gradients
