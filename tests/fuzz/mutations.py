"""Draws catalogues that are one small change from a valid one."""

import ast
import copy
import functools
import io
import random
import re

from random_bodies import draw_entry
from ruamel.yaml import YAML

from codegen.catalogue.load import ROOT

_VALUES = [
    *(None, True, False, 0, -1, 1, 13, 2**31, 2**63, -(2**63), 2**64, 10**400, 0.5, -0.0, 1e308),
    *(float("inf"), float("nan"), "", " ", "T", "T?", "list[T]", "auto", "none", "all", "axis"),
    *("int", "int?", "float", "float?", "bool", "bool?", "scalar", "scalar?", "ints", "axes?"),
    *("pairs", "dtype", "dtype?", "floats", "any", "float16", "uint8", "float_type(T)", "x.shape"),
    *("a\\", '"*/ \n#error', "é日\ud800", "\0", "%s {{x}} ??/", "x\ry", [], {}, [[]], [None]),
    *([1, 2], [[0, 1]], ["a", "b"], ["T"], {"type": "int"}, {"x": "T"}, {"kinds": ["int"]}),
]
# Those that mean something to C++, to Python, or to the generated code.
_NAMES = """
    x y T int class new EOF NULL errno std opforge call elements axes kept sources sinks values
    kernel terms term index result constants shapes scope steps results lined linear rule body math
    Int Tensor Scalar Op size_t int64_t float32 self f out_y in_x arg_x grad_x grad_y v0 sum exp
    inf pi None _a a__b 1a é default version shape over compose move updates positional require
""".split()  # noqa: SIM905
_EXPRESSIONS = """
    0; -1; 1.5; 1e999; -0.0; 1j; True; None; ...; 'word'; b'a'; f'{@}'; 2 ** 64; 9223372036854775808
    18446744073709551616; -9223372036854775808; []; (); {}; [@]; [[@]]; (@, @); [*@]; *@; @[0]; @[:]
    @[::0]; @[1, 2]; @[None]; @.shape; @.ndim; @.size; @.dtype; @.T; @(); @(@); -@; ~@; not @; +@
    @ + @; @ * 2; @ / 0; @ // @; @ % 0; @ ** -1; @ ** 2; @ << 70; @ & 1; @ == @; @ < 1 < @; @ and @
    @ is None; @ is @; @ in @; @ in [1, 2]; @ not in []; @ if @ else @; @ if True else 0; lambda: @
    (z := @); [i for i in @]; [@ for i in range(2)]; [i for i, j in @]; [@ for _ in [] if @]
    all(@ for i in @); len(@); range(@); sum(@); max(@); max(@, @); any(@); mean(@); argmax(@)
    prod(@); cumsum(@); cumprod(@); count(); coord(); coord(@); at(@, 0, 0); at(@, @, @); exp(@)
    add_at(@, -1, 1); where(@, @, 0); where(True, 1, @); cast(@, T); cast(@, bool); cast(1, int8)
    uniform(@); philox(@, 1, 2); finfo(T).eps; finfo(int8).max; highest(T); is_float(@); relu(@)
    gelu(@); expand_dims(@, 0); reshape(@, [-1]); copy(@); flip(@); broadcast(@); reduced(@, 0)
    abs(@); floor(@); sign(@); isnan(@); stop_gradient(@); maximum(@, 0); nextafter(@, 1); exp(*@)
    exp(**@); exp(x=@); zip(@, @); grad.y; grad; T; float32; inf; pi; matmul(@, @); concat([@, @])
"""
_SNIPPETS = [
    *(b"\t", b"\r", b"\n", b"\0", b"\xff", b"\xef\xbb\xbf", b"\xc2\x85", b": ", b"- ", b"? ", b"#"),
    *(b"[", b"]", b"{", b"}", b"'", b'"', b",", b"|", b">+9", b"&a ", b"*a ", b"<<: ", b"\n---\n"),
    *(b"!!int ", b"!!float ", b"!!bool ", b"!!null ", b"!!set ", b"!!merge ", b"!x!y ", b"!%ff "),
    *(b"%YAML 1.1\n---\n", b"%YAML 1.9\n---\n", b"%TAG ! a\n", b'"\\Uffffffff"', b"0x", b"0o9"),
    *(b"1_", b"._", b"2001-13-45", b"~", b"=", b"\\"),
]
_CODE_KEYS = ("kernel", "move", "compose", "shape", "require", "grad", "types")


@functools.cache
def _valid_catalogues():
    """Each has one op."""
    found = []
    for path in ("ops.yaml", "tests/catalogues/language.yaml"):
        whole = YAML(typ="safe", pure=True).load(ROOT / path)
        own = {} if path == "ops.yaml" else {key: whole[key] for key in ("dtypes", "groups")}
        entries = (entry for entry in whole["ops"].values() if "native" not in entry)
        found += [{"version": 1, **own, "ops": {"mutant": entry}} for entry in entries]
    return found + [{"version": 1, "ops": {"mutant": draw_entry(0, i)}} for i in range(24)]


def _slots(tree):
    """Each value's container and key."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        if key not in ("samples", "examples") or len(tree) % 4 == 0:  # They would be most of them.
            yield from _slots(tree[key])


def _change_value(catalogue, rng):
    slots = list(_slots(catalogue))
    container, key = rng.choice(slots)
    other, other_key = rng.choice(list(_slots(rng.choice(_valid_catalogues())["ops"])))
    match rng.randrange(5):
        case 0:
            del container[key]
        case 1 if isinstance(container, dict):
            container[rng.choice([*_NAMES, None, 1])] = container.pop(key)
        case 2 if isinstance(container, dict):
            container[other_key] = copy.deepcopy(other[other_key])
        case 3:
            container[key] = copy.deepcopy(other[other_key])
        case _:
            container[key] = copy.deepcopy(rng.choice(_VALUES))


def _change_expression(catalogue, rng):
    entry = catalogue["ops"]["mutant"]
    parts = {key: entry[key] for key in _CODE_KEYS if key in entry}
    slots = [(c, k) for c, k in _slots(parts) if isinstance(c[k], str) and not c[k].isidentifier()]
    container, key = rng.choice(slots)
    tree = ast.parse(container[key])
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    old = rng.choice(nodes)
    forms = [form.strip() for form in _EXPRESSIONS.replace("\n", ";").split(";") if form.strip()]
    others = [*entry.get("inputs", {}), *entry.get("attrs", {}), *map(ast.unparse, nodes)]
    first, *pieces = rng.choice([*forms, *["@"] * 10]).split("@")
    fills = (ast.unparse(old) if rng.random() < 0.6 else rng.choice(others) for _ in pieces)
    new = first + "".join(f"({fill}){piece}" for fill, piece in zip(fills, pieces, strict=True))

    class Replacer(ast.NodeTransformer):
        def visit(self, node):
            return ast.Name(f"({new})") if node is old else self.generic_visit(node)

    container[key] = ast.unparse(Replacer().visit(tree))
    entry.update(parts)


def _renamed(text, catalogue, rng):
    """Everywhere, so that the op stays valid if the name is."""
    entry = catalogue["ops"]["mutant"]
    sections = (entry.get(key, {}) for key in ("inputs", "outputs", "attrs", "types"))
    names = ["mutant", *catalogue.get("dtypes", {}), *(n for section in sections for n in section)]
    return re.sub(rf"\b{rng.choice(names)}\b", rng.choice(_NAMES), text)


def _change_bytes(content, rng):
    starts = [found.end() for found in re.finditer(rb"^|: ", content, re.MULTILINE)]
    start = rng.choice([rng.choice(starts), rng.randrange(len(content))]) * (rng.random() > 0.05)
    end = start + rng.choice([0, 0, 1, 5, len(content)])
    return content[:start] + rng.choice([b"", *_SNIPPETS]) + content[end:]


def _text(catalogue):
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False
    yaml.dump(catalogue, text)
    return text.getvalue()


def draw_mutant(seed, index):
    """The bytes of its file."""
    rng = random.Random(f"{seed} {index}")
    catalogue = copy.deepcopy(rng.choice(_valid_catalogues()))
    kind = rng.choice(["expression"] * 4 + ["value"] * 3 + ["name", "bytes"])
    if kind == "name":
        return _renamed(_text(catalogue), catalogue, rng).encode()
    if kind == "bytes":
        return _change_bytes(_text(catalogue).encode(), rng)
    (_change_expression if kind == "expression" else _change_value)(catalogue, rng)
    return _text(catalogue).encode()
