"""The calls of trials.py, for PyTorch."""

import functools

import opforge as of
import opforge.torch
import torch
from opforge.torch._tensors import torch_dtype
from trials import EXAMPLES, ROOT, calls_of, finite_trial, home_of, leaves, make_trial, spread

from codegen.cases.calls import primary_type

EXAMPLE_OPS = [op for catalogue in EXAMPLES.values() for op in catalogue.own_ops]


@functools.cache
def _modules(namespace):
    paths = {catalogue.namespace: path for path, catalogue in EXAMPLES.items()}
    own = of.load(paths.get(namespace, ROOT / "tests/catalogues/language.yaml"), quiet=True)
    registered = opforge.torch.register(of if namespace == "opforge" else own)
    return vars(of.ops) | ({} if namespace == "opforge" else vars(own)), vars(registered)


def modules_of(op):
    """The ops of its catalogue by name: opforge's, and PyTorch's."""
    return _modules(op.namespace)


def keywords_of(op, trial, inputs):
    """The call for PyTorch, on the same memory. None if it has no such dtype."""
    dtypes = [*trial.dtypes, *(v for v in trial.attrs.values() if isinstance(v, of.DType))]
    dtypes += [y.dtype for y in of.infer(trial.function, *inputs)]
    if not all(map(torch_dtype, dtypes)):
        return None
    keywords = {k: torch_dtype(v) if isinstance(v, of.DType) else v for k, v in trial.attrs.items()}
    for arg, listed in zip(op.inputs, inputs, strict=True):
        tensors = [torch.from_dlpack(x) for x in listed]
        keywords[arg.name] = tensors if arg.is_list else next(iter(tensors), None)
    return keywords


def differentiated(op, keywords):
    tensors = leaves([keywords[arg.name] for arg in op.gradients])
    return [x.requires_grad_() for x in tensors if x.is_floating_point()]


def small_trial(op, library):
    calls = [call for call in calls_of(op) if call.size <= 200] or calls_of(op)[:1]
    dtypes = home_of(op).dtypes_of(primary_type(op))
    found = (
        (finite_trial(op, library, call) for call in reversed(calls))
        if any(d.is_float for d in dtypes)
        else ()
    )
    return next(filter(None, found), None) or make_trial(op, library, calls[-1], dtypes[0])


class TorchCall:
    """A call as a function of its flat tensors. It gives its results, and what it has updated."""

    def __init__(self, op, keywords):
        self.op, self.keywords = op, keywords
        self.overload = modules_of(op)[1][op.name]
        self.tensors = leaves([keywords[arg.name] for arg in op.inputs])
        args = [arg for arg in op.inputs for _ in leaves(keywords[arg.name])]
        written = [*op.updates.values(), *op.silent_updates.values()]
        self.written = [i for i, arg in enumerate(args) if arg in written]
        self.varied = [
            i
            for i, arg in enumerate(args)
            if arg in op.gradients and self.tensors[i].is_floating_point()
        ]

    def __call__(self, *tensors):
        own = [x.clone() if i in self.written else x for i, x in enumerate(tensors)]
        rest, given = iter(own), {}
        for arg in self.op.inputs:
            items = [next(rest) for _ in leaves(self.keywords[arg.name])]
            given[arg.name] = items if arg.is_list else next(iter(items), None)
        return [*leaves(self.overload(**self.keywords | given)), *(own[i] for i in self.written)]

    def of_varied(self, tensors):
        """As a function of the tensors that have gradients, to its float results."""

        def function(*varied):
            new = dict(zip(self.varied, varied, strict=True))
            results = self(*(new.get(i, x) for i, x in enumerate(tensors)))
            return [y for y in results[: len(results) - len(self.written)] if y.is_floating_point()]

        return function, tuple(tensors[i] for i in self.varied)


def torch_calls(op, count, largest=200):
    """Finite ones, in the widest float that the op takes."""
    library = modules_of(op)[0]
    dtypes = home_of(op).dtypes_of(primary_type(op))
    calls = [call for call in calls_of(op) if 0 < call.size <= largest] or calls_of(op)[-1:]
    for call in spread(calls[::-1], count):
        has_floats = any(dtype.is_float for dtype in dtypes)
        trial = (
            finite_trial(op, library, call)
            if has_floats
            else make_trial(op, library, call, dtypes[0])
        )
        if keywords := trial and keywords_of(op, trial, trial.inputs()):
            yield TorchCall(op, keywords)
