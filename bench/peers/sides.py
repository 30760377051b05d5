"""A case as each library runs it: a statement as a user would write it, and the names in it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import opforge as of
import scipy
import torch
import torch._functorch.config

from codegen.catalogue.dtypes import DType

from . import forms
from .case import Case
from .tensors import Inputs, converted, leaves, random_tensor, to_numpy

_TORCH_NAMES = {
    "torch": torch,
    "F": torch.nn.functional,
    "nn": torch._C._nn,
    "aten": torch.ops.aten,
}


@dataclass(frozen=True)
class Side:
    """Its name is the library's, with ` out` if it writes to a preallocated output."""

    name: str
    statement: str
    names: dict[str, Any]

    def run(self) -> Any:
        result = eval(self.statement, self.names)
        return self.names["out"] if self.name.endswith(" out") else result

    def into(self, statement: str, out: Any) -> "Side":
        return Side(f"{self.name} out", statement, self.names | {"out": out})


# A library's fresh side, and its statement for a preallocated output.
Spelling = tuple[Side, str | None]


def _arguments(
    case: Case, inputs: Inputs, convert: Callable[[Any], Any], dtype_of: Callable[[str], Any]
) -> dict[str, Any]:
    def attr(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(attr, value))
        return dtype_of(value.name) if isinstance(value, DType) else value

    # What an op overwrites must not be the memory that all share.
    own = {arg.name: inputs[arg.name].clone() for arg in case.op.updates.values()}
    attrs = {name: attr(value) for name, value in case.call.attrs.items()}
    return converted(inputs | own, convert) | attrs


def _call_text(case: Case, device: str) -> str:
    """The arguments: by position as far as the op allows, and without defaults."""
    given = [name for name, shapes in case.call.shapes.items() if shapes] + case.given_attrs
    given += ["device"] * (device != "cpu" and "device" in case.call.attrs)
    positional = []
    for name in case.op.positional:
        if name not in given:
            break
        positional.append(name)
    return ", ".join(positional + [f"{name}={name}" for name in given if name not in positional])


def _differentiated(case: Case) -> list[str]:
    return [arg.name for arg in case.op.gradients if case.call.shapes[arg.name]]


def _arriving(case: Case, y: Any, device: str) -> torch.Tensor:
    """It has the same values for a peer that computes in a wider dtype."""
    dtype = getattr(torch, case.dtype.name)
    values = random_tensor(list(y.shape), dtype, (-4, 4), seed=7).to(device)
    return values.to(y.dtype) if isinstance(y, torch.Tensor) else values


def opforge_spelling(case: Case, inputs: Inputs, library: ModuleType, device: str) -> Spelling:
    bare = of.ops if library is of else library
    names = _arguments(case, inputs, of.from_dlpack, functools.partial(getattr, library))
    names |= {"of": library, "ops": bare, "asarray": of.asarray, "device": device}
    arguments = _call_text(case, device)
    call = f"of.{case.op.name}({arguments})"
    if case.backward:
        varied = _differentiated(case)
        function = eval(f"lambda {', '.join(varied)}: {call}", names)
        y, pull = of.vjp(function, *(names[name] for name in varied))
        arriving = of.from_dlpack(_arriving(case, y, device))
        return Side("opforge", "pull(g)", {"pull": pull, "g": arriving}), None
    fresh = Side("opforge", f"asarray({call}, copy=True)" if case.copied else call, names)
    return fresh, None if case.op.updates else f"ops.{case.op.name}({arguments}, out=out)"


def numpy_spelling(case: Case, inputs: Inputs) -> Spelling | None:
    form = forms.numpy_form(case)
    if form is None or case.backward:
        return None
    fresh, into = forms.both(form)
    if case.copied:
        fresh, into = f"({fresh}).copy()", f"np.copyto(out, {fresh})"
    modules = {"np": np, "scipy": scipy, "generator": np.random.default_rng(0)}
    return Side("numpy", fresh, modules | _arguments(case, inputs, to_numpy, np.dtype)), into


def torch_spelling(
    case: Case, inputs: Inputs, device: str, *, compiled: bool = False
) -> Spelling | None:
    form = forms.torch_form(case)
    if form is None:
        return None
    fresh, into = forms.both(form)
    if case.copied:
        fresh, into = f"({fresh}).contiguous()", f"out.copy_({fresh})"
    arguments = _arguments(case, inputs, torch.Tensor.detach, functools.partial(getattr, torch))
    names = _TORCH_NAMES | arguments | {"device": device}
    tensors = [name for name, value in inputs.items() if value is not None]
    # A tiny gradient is all overhead, and a user's call has autograd's, as ours has vjp's.
    has_kernel = case.op.name in forms.TORCH_BACKWARD and case.size != "tiny"
    if case.backward and has_kernel:
        names["y"] = eval(fresh, names)
        names["g"] = _arriving(case, names["y"], device)
        tensors += ["y", "g"]
        fresh, into = forms.both(forms.TORCH_BACKWARD[case.op.name])
    if compiled:
        fresh, into = _compile(fresh, tensors, names), None
    if case.backward and not has_kernel:
        names["varied"] = [
            x.requires_grad_() for x in leaves([names[n] for n in _differentiated(case)])
        ]
        names["y"] = eval(fresh, names)
        names["g"] = _arriving(case, names["y"], device)
        fresh, into = "torch.autograd.grad(y, varied, g, retain_graph=True)", None
    return Side("compile" if compiled else "torch", fresh, names), into


def _compile(expression: str, tensors: list[str], names: dict[str, Any]) -> str:
    """Adds the compiled function to the names, and gives its call."""
    torch.compiler.reset()  # All cases are lambdas of one name, which would hit its limit.
    torch._functorch.config.donated_buffer = False  # A backward graph runs many times.
    parameters = ", ".join(tensors)
    function = eval(f"lambda {parameters}: {expression}", names)
    names["compiled"] = torch.compile(function, dynamic=False)
    return f"compiled({parameters})"


def peer_spellings(case: Case, inputs: Inputs, device: str, compiled: bool) -> Iterator[Spelling]:
    """The first is the one to check against."""
    spellings = [torch_spelling(case, inputs, device)]
    if device == "cpu":
        spellings.append(numpy_spelling(case, inputs))
    if compiled:
        spellings.append(torch_spelling(case, inputs, device, compiled=True))
    return filter(None, spellings)
