"""
How the peers spell each op, in the names of its parameters.

A form that ends in `out=out)` serves for a fresh output too, without that argument. A pair is a
fresh form and a preallocated one. NumPy's form is the op's `reference`, unless one here is faster.
"""

import ast
import inspect

import numpy as np
import scipy

from .case import Case

Form = str | tuple[str, str]


def _alike(arguments: str, names: str, module: str = "torch") -> dict[str, Form]:
    """`ours:theirs` where the names differ."""
    pairs = (name.split(":") for name in names.split())
    return {pair[0]: f"{module}.{pair[-1]}({arguments}, out=out)" for pair in pairs}


def _in_two_steps(first: str, then: str) -> Form:
    """The second step works in place, which spares a temporary."""
    return f"{first})" + then, f"{first}, out=out)" + then


TORCH: dict[str, Form] = {
    **_alike(
        "x",
        "negative abs square sign floor ceil trunc round sqrt rsqrt reciprocal exp expm1 log log1p "
        "log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc sigmoid "
        "signbit logical_not bitwise_invert:bitwise_not",
    ),
    **_alike(
        "x1, x2",
        "add subtract:sub multiply:mul divide:div floor_divide remainder fmod pow maximum minimum "
        "nextafter atan2 hypot logaddexp copysign equal:eq not_equal:ne less:lt less_equal:le "
        "greater:gt greater_equal:ge logical_and logical_or logical_xor bitwise_and bitwise_or "
        "bitwise_xor bitwise_left_shift bitwise_right_shift matmul searchsorted",
    ),
    **_alike("x", "silu mish hardsigmoid hardswish logsigmoid:log_sigmoid", "nn"),
    **_alike("x, axis", "sum mean max:amax min:amin argmax argmin softmax log_softmax logsumexp"),
    **_alike("x, axis", "prod cumsum cumprod cumulative_sum:cumsum cumulative_prod:cumprod"),
    **_alike("x, axis, correction=correction", "var std"),
    **_alike("x, k", "tril triu"),
    **_alike("xs, axis", "stack concat:cat"),
    "any": "torch.any(x, out=out)",
    "all": "torch.all(x, out=out)",
    "swiglu": _in_two_steps("nn.silu(gate", ".mul_(value)"),
    "geglu": _in_two_steps("nn.gelu(gate, approximate=approximate", ".mul_(value)"),
    "squared_difference": _in_two_steps("torch.sub(x1, x2", ".square_()"),
    "dropout_grad": (
        "aten.native_dropout_backward(dy, mask, 1 / keep_prob)",
        "torch.mul(dy, mask, out=out).mul_(1 / keep_prob)",
    ),
    "ones_like": ("torch.ones_like(x)", "out.fill_(1)"),
    "zeros_like": ("torch.zeros_like(x)", "out.zero_()"),
    "positive": ("x.clone()", "out.copy_(x)"),
    "fma": "torch.addcmul(x3, x1, x2, out=out)",
    "where": "torch.where(condition, x1, x2, out=out)",
    "clip": "torch.clamp(x, float(min), float(max), out=out)",
    "astype": ("x.to(dtype)", "out.copy_(x)"),
    "full": ("torch.full(shape, fill_value, dtype=dtype, device=device)", "out.fill_(fill_value)"),
    "arange": "torch.arange(start, stop, step, dtype=dtype, device=device, out=out)",
    "linspace": "torch.linspace(start, stop, num, dtype=dtype, device=device, out=out)",
    "eye": "torch.eye(n_rows, dtype=dtype, device=device, out=out)",
    "uniform": "torch.rand(shape, dtype=dtype, device=device, out=out)",
    "normal": "torch.randn(shape, dtype=dtype, device=device, out=out)",
    "dropout": "torch.native_dropout(x, p, True)",
    "softplus": "nn.softplus(x, beta, threshold, out=out)",
    "relu": ("torch.relu(x)", "torch.clamp_min(x, 0, out=out)"),
    "relu6": "torch.clamp(x, 0, 6, out=out)",
    "leaky_relu": "nn.leaky_relu(x, negative_slope, out=out)",
    "elu": "nn.elu(x, alpha, out=out)",
    "selu": "nn.elu(x, 1.6732632423543772, 1.0507009873554805, out=out)",
    "gelu": "nn.gelu(x, approximate=approximate, out=out)",
    "softsign": "torch.div(x, x.abs().add_(1), out=out)",
    "isnan": ("torch.isnan(x)", "torch.ne(x, x, out=out)"),
    "isinf": "torch.isinf(x)",
    "isfinite": ("torch.isfinite(x)", "torch.lt(x.abs(), torch.inf, out=out)"),
    "float_status": "torch.stack(torch.aminmax(x)).isfinite().all(0, True).logical_not().float()",
    "count_nonzero": "torch.count_nonzero(x, axis)",
    "rms_norm": "F.rms_norm(x, weight.shape, weight, eps)",
    "layer_norm": "F.layer_norm(x, weight.shape, weight, bias, eps)",
    "group_norm": "F.group_norm(x, num_groups, weight, bias, eps)",
    "reversed_cumsum": "x.flip(axis).cumsum_(axis).flip(axis)",
    "rope": "torch.addcmul(x * cos, torch.cat((-x.chunk(2, -1)[1], x.chunk(2, -1)[0]), -1), sin, "
    "out=out)",
    "smooth_l1": "nn.smooth_l1_loss(x, target, 0, beta, out=out)",
    "logistic_loss": "F.binary_cross_entropy_with_logits(x, target, reduction='none')",
    "reduce_losses": "losses.mean()",
    "mse_loss": "F.mse_loss(x, target)",
    "smooth_l1_loss": "F.smooth_l1_loss(x, target, beta=beta)",
    "binary_cross_entropy_with_logits": "F.binary_cross_entropy_with_logits(x, target)",
    "cross_entropy": "F.cross_entropy(x, target)",
    "quantize": (
        "(x / scale).round_().clamp_(-128, 127).to(dtype)",
        "out.copy_((x / scale).round_().clamp_(-128, 127))",
    ),
    "dequantize": "torch.mul(x, scale, out=out)",
    "unscale": "(y := g / scale, ~torch.stack(torch.aminmax(y)).isfinite().all())",
    "sgd": "torch._fused_sgd_([p], [g], [m], weight_decay=weight_decay, momentum=momentum, "
    "lr=float(lr), dampening=dampening, nesterov=nesterov, maximize=False, is_first_step=False) "
    "or (p, m)",
    "adamw": "torch._fused_adamw_([p], [g], [m], [v], [], [step], lr=float(lr), beta1=beta1, "
    "beta2=beta2, weight_decay=decay, eps=eps, amsgrad=False, maximize=False) or (p, m, v)",
    "argsort": "torch.argsort(x, dim=axis, stable=True)",
    "sort": "torch.sort(x, axis).values",
    "topk": "torch.topk(x, k, axis, out=out)",
    "nonzero": "torch.nonzero(x, as_tuple=True)",
    "reshape": "x.reshape(shape)",
    "reshape_like": "x.view_as(like)",
    "permute_dims": "x.permute(axes)",
    "expand_dims": "x.unsqueeze(axis)",
    "squeeze": "x.squeeze(axis)",
    "broadcast_to": "x.expand(shape)",
    "broadcast_like": "x.expand_as(like)",
    "slice": "aten.slice(x, axis, start, stop, step)",
    "select": "x.select(axis, index)",
    "flip": "x.flip(axis)",
    "moveaxis": "x.movedim(source, destination)",
    "matrix_transpose": "x.mT",
    "flatten": "x.flatten(start_axis, end_axis)",
    "unflatten": "x.unflatten(axis, sizes)",
    "split": "x.split_with_sizes(split_size_or_sections, axis)",
    "unstack": "x.unbind(axis)",
    "stop_gradient": "x.detach()",
    "assign": "x.copy_(value)",
    "pad": "F.pad(x, (*paddings[-1], *paddings[-2]), mode)",
    "roll": "torch.roll(x, shift, axis)",
    "tile": "x.repeat(repetitions)",
    "repeat": "x.repeat_interleave(repeats, axis)",
    "take": "torch.index_select(x, axis, indices, out=out)",
    "take_along_axis": "torch.gather(x, axis, indices, out=out)",
    "put_along_axis": "torch.scatter(x, axis, indices, values.expand_as(indices), out=out)",
    "scatter_add": "torch.scatter_add(x, axis, index, src, out=out)",
    "embedding": (
        "F.embedding(indices, weight)",
        "torch.index_select(weight, 0, indices.view(-1), out=out.view(-1, weight.shape[1]))",
    ),
    "one_hot": ("F.one_hot(x, num_classes)", "out.zero_().scatter_(-1, x[..., None], 1)"),
}

# From the forward result y, and the gradient g at it. Other ops go through autograd.
TORCH_BACKWARD: dict[str, Form] = {
    "relu": (
        "aten.threshold_backward(g, x, 0)",
        "aten.threshold_backward(g, x, 0, grad_input=out)",
    ),
    "gelu": ("aten.gelu_backward(g, x)", "aten.gelu_backward(g, x, grad_input=out)"),
    "tanh": ("aten.tanh_backward(g, y)", "aten.tanh_backward(g, y, grad_input=out)"),
    "softmax": (
        "torch._softmax_backward_data(g, y, axis, y.dtype)",
        "aten._softmax_backward_data(g, y, axis, y.dtype, grad_input=out)",
    ),
    # Autograd would give these as views.
    "sum": (
        "g.unsqueeze(axis).expand_as(x).contiguous()",
        "out.copy_(g.unsqueeze(axis))",
    ),
    "mean": (
        "(g / x.shape[axis]).unsqueeze(axis).expand_as(x).contiguous()",
        "out.copy_((g / x.shape[axis]).unsqueeze(axis))",
    ),
}

NUMPY: dict[str, Form] = {
    **_alike("x1, x2", "floor_divide pow nextafter", "np"),
    **_alike("x, axis", "prod mean var std cumsum cumprod", "np"),
    **_alike("x, axis", "cumulative_sum:cumsum cumulative_prod:cumprod", "np"),
    "sum": "np.add.reduce(x, axis, out=out)",
    "max": "np.maximum.reduce(x, axis, out=out)",
    "min": "np.minimum.reduce(x, axis, out=out)",
    "argmax": "x.argmax(axis, out=out)",
    "argmin": "x.argmin(axis, out=out)",
    "reversed_cumsum": "np.flip(np.cumsum(np.flip(x, axis), axis), axis)",
    "float_status": "np.float32([not np.isfinite(x).all()])",
    "relu": "np.maximum(x, 0, out=out)",
    "ones_like": ("np.ones_like(x)", "out.fill(1)"),
    "zeros_like": ("np.zeros_like(x)", "out.fill(0)"),
    "astype": ("x.astype(dtype)", "np.copyto(out, x, 'unsafe')"),
    "full": ("np.full(shape, fill_value, dtype)", "out.fill(fill_value)"),
    "arange": "np.arange(start, stop, step, dtype)",
    "linspace": "np.linspace(start, stop, num, dtype=dtype)",
    "eye": "np.eye(n_rows, dtype=dtype)",
    "uniform": "generator.random(shape, dtype, out=out)",
    "normal": "generator.standard_normal(shape, dtype, out=out)",
    "clip": "np.clip(x, min, max, out=out)",
    "erfc": "scipy.special.erfc(x, out=out)",
    "softmax": "scipy.special.softmax(x, axis)",
    "sort": "np.sort(x, axis)",
    "dropout_grad": "np.multiply(dy * mask, 1 / keep_prob, out=out)",
    "reshape": "x.reshape(shape)",
    "reshape_like": "x.reshape(like.shape)",
    "squeeze": "x.squeeze(axis)",
    "matrix_transpose": "x.mT",
    "flatten": "x.ravel()",
    "slice": "x[(slice(None),) * axis + (slice(start, stop, step),)]",
    "select": "x[(slice(None),) * axis + (index,)]",
    "stop_gradient": "x.view()",
    "assign": "np.copyto(x, value) or x",
    # In its default mode, np.take fills a buffer and copies that to `out`.
    "take": ("x.take(indices, axis)", "x.take(indices, axis, out, 'clip')"),
    "take_along_axis": "np.take_along_axis(x, indices, axis)",
    "embedding": ("weight.take(indices, 0)", "weight.take(indices, 0, out, 'clip')"),
}

_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}


def both(form: Form) -> tuple[str, str | None]:
    """The fresh form, and the preallocated one."""
    if isinstance(form, tuple):
        return form
    fresh = form.removesuffix(", out=out)")
    return (form, None) if fresh == form else (f"{fresh})", form)


def torch_form(case: Case) -> Form | None:
    return TORCH.get(case.op.name) if case.is_built_in else None


def numpy_form(case: Case) -> Form | None:
    if case.is_built_in and case.op.name in NUMPY:
        return NUMPY[case.op.name]
    if case.op.reference is None:
        return None
    return _with_out(ast.parse(case.op.reference.text.strip(), mode="eval").body)


def _with_out(reference: ast.expr) -> Form:
    """Its last step writes to `out`, if NumPy lets it."""
    text = ast.unparse(reference)
    if isinstance(reference, ast.BinOp) and type(reference.op) in _OPERATORS:
        operands = f"{ast.unparse(reference.left)}, {ast.unparse(reference.right)}"
        return text, f"np.{_OPERATORS[type(reference.op)]}({operands}, out=out)"
    if isinstance(reference, ast.Call) and _takes_out(ast.unparse(reference.func)):
        return f"{text[:-1]}, out=out)"
    return text


def _takes_out(name: str) -> bool:
    if not name.startswith(("np.", "scipy.")) or "(" in name:
        return False
    function = eval(name, {"np": np, "scipy": scipy})
    return isinstance(function, np.ufunc) or "out" in inspect.signature(function).parameters
