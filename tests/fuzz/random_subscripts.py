"""Random kernels with subscripts."""

import random
from dataclasses import dataclass

# `k` holds indices of the axis B, and `n` lengths of up to B.
DIMS = {"x": "AB", "w": "B", "z": "CB", "v": "BC", "k": "A", "n": "A"}
FLOATS = ("x", "w", "z", "v")
ALIGNED_DIMS = {"x": "AB", "w": "B", "g": "A"}
INDICES = {"a": "A", "b": "B", "c": "C"}
_SUMMED = ("sum", "sum", "sum", "mean", "max", "min", "first_max", "first_min", "prod")


@dataclass(frozen=True)
class RandomKernel:
    body: str
    outputs: dict  # From a name to its sizes' names.
    updates: bool
    dims: dict

    @property
    def floats(self):
        return [name for name in self.dims if name not in ("k", "n")]

    def entry(self):
        types = dict.fromkeys(self.dims, "int32") | dict.fromkeys(self.floats, "float64")
        return {
            "inputs": types,
            "attrs": {"s": {"type": "int", "default": 2}},
            "outputs": dict.fromkeys(self.outputs, "float64"),
            "dims": {name: list(sizes) for name, sizes in self.dims.items()},
            "shape": {name: f"[{', '.join(sizes)}]" for name, sizes in self.outputs.items()},
            "kernel": self.body,
        } | ({"updates": {"y": "x"}} if self.updates else {"grad": "auto"})


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self.tensors = {name: DIMS[name] for name in FLOATS}
        self.count = 0

    def chance(self, share):
        return self.random.random() < share

    def subscript(self, size, names):
        """`names` has the size that each index in scope keeps to, or None."""
        fitting = [name for name, own in names.items() if own == size]
        name, other = self.choice(fitting or list(names)), self.choice(list(names))
        if name in fitting and self.chance(0.6):
            return name
        forms = [
            f"{name} + {self.choice([1, 2, 's'])}",
            f"{name} - {self.choice([1, 2, 's'])}",
            f"{name} + {other} - 1",
            f"{name} - {other}",
            f"{self.choice([2, 's'])} * {name} + {other}",
            f"{name} // {self.choice([2, 3, 's', 20])}",
            f"({name} + 1) % {self.choice([2, 's', size])}",
            f"{size} - 1 - {name}",
            f"minimum({name} + 2, {size} - 1)",
            f"abs({name} - 2)",
            self.choice(["0", f"{size} - 1"]),
        ]
        rows = [index for index, own in names.items() if own == "A"]
        if size == "B" and rows:
            forms += [f"k[{self.choice(rows)}]", f"(k[{self.choice(rows)}] + {name}) % B"] * 2
        return self.choice(forms)

    def read(self, names):
        recent = list(self.tensors)[-1]
        name = recent if self.chance(0.3) else self.choice(list(self.tensors))
        return f"{name}[{', '.join(self.subscript(size, names) for size in self.tensors[name])}]"

    def condition(self, names):
        a, b = (self.choice(list(names)) for _ in range(2))
        forms = [
            f"{a} <= {b} + 1",
            f"{a} % 2 == 0",
            f"{a} != {b} + s",
            f"{a} < s",
            f"2 * {a} > {b}",
        ]
        test = self.choice([*forms, f"{self.read(names)} > 0.1"])
        return (
            f"({test} {self.choice(['and', 'or'])} {self.condition(names)})"
            if self.chance(0.2)
            else test
        )

    def loop(self, names):
        self.count += 1
        name, other, size = f"j{self.count}", self.choice(list(names)), self.choice("ABBC")
        forms = [(size, size)] * 4 + [("3", None), ("s", None), (f"{other} + 1", names[other])]
        forms += [
            (f"{other} - 1, {other} + s", None),
            (f"maximum({other} - s, 0), {other} + 1", names[other]),
        ]
        forms += [(f"{size} - 1, -1, -2", size), (f"{other} * s, {other} * s + s", None)]
        rows = [index for index, own in names.items() if own == "A"]
        forms += [(f"n[{row}]", "data") for row in rows] + [
            (f"k[{row}], n[{row}]", "data") for row in rows
        ]
        bounds, own = self.choice(forms)
        return f"for {name} in range({bounds})", names | {name: "B" if own == "data" else own}

    def reduction(self, names, depth):
        loops, inner = self.loop(names)
        if self.chance(0.1):
            return f"w[argmax({self.expression(inner, 0)} {loops.split(' in ')[0]} in range(B))]"
        if self.chance(0.25):
            more, inner = self.loop(inner)
            loops += f" {more}"
        loops += f" if {self.condition(inner)}" * self.chance(0.2)
        kind = self.choice(_SUMMED)
        term = self.expression(inner, depth - 1)
        if kind == "sum":
            return f"sum({term} * {self.read(inner)} {loops})"
        whole = f"{kind}({f'tanh({term})' if kind == 'prod' else term} {loops})"
        return whole if kind == "prod" else f"({whole} if any({term} < 1e30 {loops}) else 0.5)"

    def expression(self, names, depth):
        if depth <= 0:
            return self.read(names)
        kind = self.choice(["+", "*", "-", "tanh", "if", "reduce", "reduce", "index"])
        if kind == "reduce" and len(names) < 4:
            return self.reduction(names, depth)
        first = self.expression(names, depth - 1)
        if kind == "tanh":
            return f"tanh({first})"
        if kind == "index":
            return f"({first} + 0.25 * {self.choice(list(names))})"
        second = self.expression(names, self.random.randrange(depth))
        if kind == "if":
            return f"({first} if {self.condition(names)} else {second})"
        return f"({first} {kind.replace('reduce', '*')} {second})"

    def some_indices(self):
        chosen = self.random.sample(list(INDICES), self.choice([1, 2, 2]))
        return {index: INDICES[index] for index in chosen}

    def intermediate(self, name):
        names = self.some_indices()
        value, target = self.expression(names, 2), f"{name}[{', '.join(names)}]"
        if self.chance(0.35):
            moved, lag = self.choice(list(names)), self.choice(["- 1", "- 1", "+ 1", "- 2"])
            earlier = f"{name}[{', '.join(f'{i} {lag}' if i == moved else i for i in names)}]"
            value = f"tanh({earlier}) * {self.read(names)} + {value}"
        self.tensors[name] = "".join(names.values())
        return f"{target} = {value}"

    def output(self, name, sizes=None):
        names = self.some_indices() if sizes is None else {"a": "A", "b": "B"}
        sizes, places, sign = sizes or "".join(names.values()), list(names), "="
        if self.chance(0.35):
            places, sign = [self.subscript(size, names) for size in sizes], "+="
            is_named = all(
                any(index in place for place in places) and "abs" not in "".join(places)
                for index in names
            )
            sign = "=" if is_named and self.chance(0.5) else sign
        statement = f"{name}[{', '.join(places)}] {sign} {self.expression(names, 2)}"
        guarded = f"if {self.condition(names)}:\n  {statement}" if self.chance(0.25) else statement
        self.tensors[name] = sizes
        return guarded, sizes


class AlignedWriter(Writer):
    """Its subscripts only name axes. Mostly they could be left out, but not always."""

    def __init__(self, seed):
        super().__init__(seed)
        self.tensors = dict(ALIGNED_DIMS)
        self.reduced = self.choice("ABB")

    def read(self, names):
        """The latest index of each size, but now and then an earlier one."""
        name = self.choice([n for n, own in self.tensors.items() if set(own) <= {*names.values()}])
        options = ([i for i in names if names[i] == size] for size in self.tensors[name])
        places = (self.choice(own) if self.chance(0.05) else own[-1] for own in options)
        return f"{name}[{', '.join(places)}]"

    def condition(self, names):
        return self.choice([f"{self.read(names)} > 0.1", "s > 1"])

    def reduction(self, names, depth):
        self.count += 1
        name, size = f"j{self.count}", self.choice("AB") if self.chance(0.05) else self.reduced
        inner, kind = names | {name: size}, self.choice(["sum", "mean", "max", "min", "prod"])
        if len(set(inner.values())) < 2:
            return self.read(names)
        whole = ", ".join([i for i in inner if inner[i] == own][-1] for own in "AB")
        term = f"tanh(x[{whole}] + {self.expression(inner, depth - 1)})"
        return f"({kind}({term} for {name} in range({size})) if {size} > 0 else 0.5)"

    def expression(self, names, depth):
        kind = self.choice(["+", "*", "tanh", "if", "reduce"]) if depth > 0 else None
        if kind in (None, "reduce"):
            return self.reduction(names, depth) if kind else self.read(names)
        first, second = (self.expression(names, depth - 1) for _ in range(2))
        forms = {
            "tanh": f"tanh({first})",
            "if": f"({first} if {self.condition(names)} else {second})",
        }
        return forms.get(kind, f"({first} {kind} {second})")

    def statement(self, name, sizes):
        names = {size.lower(): size for size in sizes}
        value = self.expression(names, 2)
        self.tensors[name] = sizes
        return f"{name}[{', '.join(names)}] = {value}"


def aligned_kernel(seed):
    writer = AlignedWriter(seed)
    shapes = ["AB", "AB".replace(writer.reduced, "")]
    lines = ["all_inputs[a, b] = x[a, b] * w[b] + g[a]"]
    lines += [
        writer.statement(f"t{k}", writer.choice(shapes)) for k in range(writer.choice([0, 1, 2]))
    ]
    lines.append(f"{writer.statement('y', 'AB')} + all_inputs[a, b]")
    outputs = {"y": "AB"} | ({"u": writer.choice(shapes)} if writer.chance(0.5) else {})
    lines += [writer.statement("u", outputs["u"])] if "u" in outputs else []
    return RandomKernel("\n".join(lines), outputs, writer.chance(0.15), ALIGNED_DIMS)


def random_kernel(seed):
    writer = Writer(seed)
    # It is never read, and gives each index its range whatever the other statements do.
    lines = ["ranges[a, b, c] = x[a, b] + z[c, b]"]
    lines += [writer.intermediate(f"t{count}") for count in range(writer.choice([0, 1, 1, 2]))]
    outputs, updates = {}, writer.chance(0.15)
    for name in ("y", "u")[: writer.choice([1, 1, 2])]:
        line, outputs[name] = writer.output(name, "AB" if updates and name == "y" else None)
        lines.append(line)
    return RandomKernel("\n".join(lines), outputs, updates, DIMS)
