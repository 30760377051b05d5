"""Each kind of hard case is made for a user's op that could fail it."""

import json
import re

from codegen.check import check
from codegen.cxx import identifier

CATALOGUE = """
version: 1
ops:
  framed:
    inputs: {x: T}
    attrs: {width: {type: int, default: 1}, value: {type: scalar, default: 0}}
    outputs: {y: T}
    types: {T: [int64]}
    shape: "[n + width for n in x.shape]"
    move: y = window(x, [0] * x.ndim, y.shape, fill=value)
  joined:
    inputs: {xs: "list[T]"}
    outputs: {y: T}
    types: {T: [int8]}
    move: y = join(xs, 0)
  total:
    inputs: {x: T}
    attrs: {dtype: {type: dtype, default: float64}}
    outputs: {y: U}
    types: {T: [float64], U: {attr: dtype, among: [bfloat16, float64]}}
    shape: reduced(x, -1)
    over: -1
    kernel: y = sum(cast(x, U))
    grad: auto
"""


def records_of(generator, *flags):
    assert generator.run(CATALOGUE, *flags, product="cases") == 0, generator.capsys.readouterr().err
    return {
        path.parent.name: [json.loads(line[len("- ") :]) for line in path.read_text().splitlines()]
        for path in generator.output.glob("*/*.yaml")
    }


def layouts(records):
    return {layout for record in records for layout in record["layouts"]}


def test_each_kind_has_a_case(generator):
    records = records_of(generator)
    for op, kind in [
        ("framed", f"value={2**60 + 1}"),
        ("framed", "oversized"),
        ("framed", "[70000, 2]"),
        ("joined", "xs: [0] [7]"),
        ("total", "[70000, 2]"),
        ("total", "large values"),
        ("total", "near ties"),
        ("total_backward", "values from -100 to -90"),
    ]:
        assert any(kind in record["name"] for record in records[op]), (op, kind)
    for op, listed in records.items():
        assert layouts(listed) >= {"overlapping", "unwritable", "threads"}, op


def test_one_size_keeps_every_layout_but_threads(generator):
    whole, few = records_of(generator), records_of(generator, "--extent", "one-size")
    for op in ("joined", "total_backward"):
        assert layouts(few[op]) == layouts(whole[op]) - {"threads"}
        assert len(few[op]) < len(whole[op]) / 2


def test_the_quick_part_has_every_op_dtype_and_layout(root, build_dir):
    suites = (root / "generated/opforge/matrix-quick/suites.cc").read_text()
    catalogue = check(None).catalogue
    names = set(re.findall(r"descriptors::(\w+),", suites))
    assert {name for name in catalogue.ops if identifier(name) not in names} == set()
    for dtype in catalogue.dtypes:
        assert suites.count(f'{{"{dtype}", ') >= 4, dtype
    documented = (root / "docs/testing.md").read_text().split("| layout |")[1].split("\n\n")[0]
    for layout in re.findall(r"`(\w+)`(?=[^|]*\| [A-Z])", documented):
        assert f'"{layout}"' in suites, layout
