"""Draws catalogue entries whose kernels are random and well typed."""

import ast
import random
import re


def _forms(text):
    return [form.strip() for form in re.split(r"[;\n]", text) if form.strip()]


# In a form, F is a float, I an integer and B a bool, each made from tensors. P is a float that the
# form uses twice. U is made of literals and attributes, and W is either a float or such a value.
# D is the integers' dtype. The forms of every family:
_COMMON = {
    "F": _forms("""
        F + W; W - F; F * W; F * F; F - F; -F; +F; abs(F); square(F); F ** 2; F ** 3; fma(F, W, W)
        maximum(F, W); minimum(W, F); maximum(P, minimum(P, F)); relu(F); silu(F); swiglu(F, W)
        where(B, F, W); where(B, W, F); where(B, F, F); where(B, P, -P) * F; F * B; F + I % 5
        F if flag else F; F if mode == 'slow' else W; P if limit is None else minimum(P, limit)
        F + floor(F); F * sign(F); ceil(F) - F; F - trunc(F); F * round(F); copysign(F, W)
        cast(I % 7, T); cast(B, T); cast(F, T); F * stop_gradient(F); F + (I % 4) * 0.5
        F * where(B, 1, 0.25); F + where(B, 7, 2) // 2; F + exp(I % 3); F - (I % 9) / 4
        cast(cast(F, bfloat16), T); F + cast(coord(-1) % 3, T); F % 1.5; fmod(F, 0.75); F // 0.5 * F
        tanh(F); sigmoid(F); softplus(F); erf(F); erfc(F); sin(F); cos(F); atan(F); asinh(F)
        logaddexp(F, W); exp(minimum(F, 2)); at(F, -1, coord(-1) - 1)
        at(F, 0, coord(0) + cast(I % 2, int64))
    """),
    "I": _forms("""
        I + I; I - n; I * I; I * 3; 7 - I; -I; ~I; abs(I); sign(I); I // I; I % I; I // n; I ** 2
        I & I; I | 9; I ^ I; I << I; I >> I; I << n; 1 << I; maximum(I, I); minimum(I, n); I + B
        where(B, I, I); where(B, 3, I); I + where(B, 1, 2); I if flag else I; fmod(I, I); I ** n
        cast(F * 40, D); cast(B, D); cast(cast(I, int8), D); cast(cast(I, uint32), D); floor(I)
    """),
    "B": _forms("""
        F < W; W <= F; F > F; F >= W; F == W; F != F; -1 < F <= 1; I < I; I == n; I >= 300; I != I
        I % 5 < F; I > 0.5; B and B; B or B; not B; B & B; B | B; B ^ B; ~B; B + B; B * B; B == B
        B and flag; logical_xor(B, I); where(B, B, B); cast(I, bool); cast(F, bool); signbit(F)
    """),
    "U": _forms("""
        scale; n; 0.5; 2; -1.25; 0; 1; 0.1; pi; scale; 1 - scale; n / 4; sqrt(n + 1); n // 2 - 3
        scale if flag else 3; 1 / (1 + x.shape[-1]); x.ndim
    """),
}
# Their values and derivatives are finite wherever they count.
_GUARDED = _forms("""
    W / (1 + F ** 2); F / (2 + sin(F)); log(1 + F ** 2); log1p(abs(F)); log2(2 + cos(F))
    log10(0.5 + abs(F)); sqrt(1 + F ** 2); rsqrt(0.5 + square(F)); reciprocal(1 + abs(F))
    where(P > 0.25, sqrt(P), W); where(P <= 0.5, W, log(P) * F); where(abs(P) > 0.5, F / P, P)
    where(abs(P) < 0.75, asin(P) + atanh(P), W); acos(0.5 * tanh(F)); acosh(2 + abs(F))
    (1.5 + sin(F)) ** tanh(F); 2 ** tanh(F); hypot(F, 1 + abs(F)); atan2(F, 1 + abs(F))
    expm1(-abs(F)); sinh(sin(F)); cosh(tanh(F)); tan(tanh(F)); F % (1 + abs(F))
""")
_UNGUARDED = {
    "F": _forms("""
        F / W; W / F; log(F); log1p(F); log2(F); sqrt(F); rsqrt(F); reciprocal(F); exp(F); expm1(F)
        asin(F); acosh(F); atanh(F); sinh(F); F ** F; hypot(F, F); atan2(F, F); F % F; fmod(F, F)
        cast(I, T); F + I; where(B, F, nan); minimum(F, inf); nextafter(F, F)
    """),
    "B": _forms("isnan(F); isinf(F); isfinite(F); F < inf"),
}
_REDUCTIONS = {
    "F": _forms("""
        sum(F); mean(F); max(F); min(F); prod(1 + tanh(F) / (1 + count())); mean(where(B, F, 0))
        P - mean(P); P - max(P); F * mean(F); F + min(F); F * rsqrt(mean(F ** 2) + 0.5)
        log(sum(exp(P - max(P)))); exp(P - max(P)) / sum(exp(P - max(P))); F + mean(cast(B, T))
        mean((P - mean(P)) ** 2); F * cast(sum(B) % 3, T); where(any(B), F, F)
    """),
    "I": _forms("""
        max(I); min(I); cast(sum(I), D); cast(prod(I | 1), D); cast(argmax(F), D)
        cast(argmin(I), D); cast(sum(B), D); I + cast(coord(), D)
    """),
    "B": _forms("any(B); all(B); P == max(P); F > mean(F)"),
}
_ALONG_ONE_AXIS = {
    "F": _forms("""
        cumsum(F) / count(); reversed_cumsum(F) / count(); cumprod(1 + tanh(F) / (1 + count()))
        at(F, AXIS, argmax(F))
    """),
    "I": _forms("cast(cumsum(I), D)"),
}
_LEAVES = {"F": ["x", "x", "w"], "I": ["k"], "B": ["m", "x > 0", "w < scale"]}
_PASS = re.compile(r"\b(sum|mean|max|min|prod|any|all|argm..|\w*cum\w+|at)\(")
_MOST_PASSES = 5  # A backward kernel reads each of them and its gradient, among 16 tensors.

FAMILIES = ("map", "rows", "unguarded map", "rows", "unguarded rows", "rows")
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_FLOATS = [["float32", "float64"]] * 4 + [["float16", "float64"], ["bfloat16", "float32"]]
_ATTRS = {
    "scale": {"type": "float"},
    "n": {"type": "int"},
    "flag": {"type": "bool"},
    "mode": {"type": ["fast", "slow"]},
    "limit": {"type": "float?"},
}


class _Body:
    def __init__(self, rng, family, integer, axis):
        self.rng = rng
        self.words = {"D": integer, "AXIS": axis}
        self.plain = {kind: list(forms) for kind, forms in _COMMON.items()}
        for kind, forms in (_UNGUARDED if "unguarded" in family else {"F": _GUARDED}).items():
            self.plain[kind] += forms
        self.passes = {
            kind: forms + (_ALONG_ONE_AXIS.get(kind, []) if axis else [])
            for kind, forms in (_REDUCTIONS.items() if "rows" in family else ())
        }
        self.passes_left = _MOST_PASSES
        self.variables = {kind: [] for kind in _LEAVES}
        self.lines = []

    def assign(self, kind, text):
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        self.variables[kind].append(name)
        return name

    def expression(self, kind, depth, chance_of_pass=0.25):
        kind = self.rng.choice("FU") if kind == "W" else kind
        if kind == "U":
            return self.rng.choice(self.plain[kind])
        if depth == 0 or (chance_of_pass < 1 and self.rng.random() < 0.15):
            # Mostly the latest variables, so that each reduction depends on those before it.
            return self.rng.choice(_LEAVES[kind] + self.variables[kind][-2:] * 2)
        is_pass = self.passes and self.rng.random() < chance_of_pass
        forms = self.passes[kind] if is_pass else []
        form = self.rng.choice(self._affordable(forms) or self._affordable(self.plain[kind]))
        self.passes_left -= len(_PASS.findall(form))
        words = dict(self.words)
        if "P" in form:
            words["P"] = self.assign("F", self.expression("F", depth - 1))

        def fill(found):
            return words.get(found[0]) or _wrapped(self.expression(found[0], depth - 1))

        return re.sub(r"\b([FIBUWPD]|AXIS)\b", fill, form)

    def _affordable(self, forms):
        return [form for form in forms if len(_PASS.findall(form)) <= self.passes_left]

    def needed_lines(self, outputs):
        lines = list(outputs)
        for line in reversed(self.lines):
            if re.search(rf"\b{line.split()[0]}\b", "\n".join(lines)):
                lines.insert(0, line)
        return lines


def _wrapped(text):
    return text if re.fullmatch(r"[\w.]+", text) else f"({text})"


def _varying(kernel):
    """The variables that are not made of reductions alone."""
    names = {"x", "w", "k", "m"}

    def varies(node):
        match node:
            case ast.Name(id=name):
                return name in names
            case ast.Attribute():
                return False
            case ast.Call(
                func=ast.Name(id="at"), args=[_, _, ast.Call(func=ast.Name(id="argmax"))]
            ):
                return False
            case ast.Call(func=ast.Name(id=name)) if name == "coord" or _PASS.match(f"{name}("):
                return name in ("coord", "at") or "cum" in name
        return any(map(varies, ast.iter_child_nodes(node)))

    for statement in ast.parse(kernel).body:
        if varies(statement.value):
            names.add(statement.targets[0].id)
    return names


def draw_entry(seed, index):
    """Its inputs are the floats x and w, the integer k and the bool m."""
    rng, family = random.Random(f"{seed} {index}"), FAMILIES[index % len(FAMILIES)]
    integer, attrs, entry = rng.choice(_INTEGERS), dict(_ATTRS), {"doc": family}
    over, axis_type = rng.choice(
        [(-1, None), (-1, None), (0, None), ("all", None), ("axis", "int"), ("axis", "axes")]
    )
    axis = None if over == "all" or axis_type == "axes" else str(over)
    if "rows" in family:
        entry["over"] = over
        attrs |= {"axis": {"type": axis_type}} if axis_type else {}
    body = _Body(rng, family, integer, axis)
    for _ in range(rng.randint(1, 3)):
        body.assign("F", body.expression("F", rng.randint(1, 2), chance_of_pass=1))
    kinds = dict(zip("abc", ["F", *rng.choices("FFIB", k=rng.randint(0, 2))], strict=False))
    last = body.variables["F"][-1]
    results = {name: body.expression(kind, 3 - (kind == "F")) for name, kind in kinds.items()}
    results["a"] = rng.choice(["{} + ({})", "{} * ({})", "{}"]).format(last, results["a"])
    entry |= {
        "inputs": {"x": "T", "w": "T", "k": integer, "m": "bool"},
        "attrs": attrs,
        "outputs": {name: {"F": "T", "I": integer, "B": "bool"}[k] for name, k in kinds.items()},
        "types": {"T": rng.choice(_FLOATS)},
        "kernel": "\n".join(body.needed_lines(f"{name} = {results[name]}" for name in kinds)),
        "grad": "none" if "unguarded" in family else "auto",
    }
    whole = "broadcast(x, w, k, m)"
    reduced = "[]" if over == "all" else f"reduced({whole}, {over})"
    varying = _varying(entry["kernel"])
    entry["shape"] = {name: whole if name in varying else reduced for name in kinds}
    return entry
