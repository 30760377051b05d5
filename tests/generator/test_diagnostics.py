"""A mistake in a catalogue is reported with its place, its op and its cause."""

import pytest

GOOD = """\
version: 1
ops:
  scaled:
    inputs: {x: T}
    attrs: {factor: {type: float, default: 2}, mode: {type: [fast, exact], default: fast}}
    outputs: {y: T}
    types: {T: floats}
    require: [factor > 0]
    shape: x.shape
    kernel: |
      twice = x + x
      y = twice * factor
    grad: auto
"""
BODY = GOOD[GOOD.index("kernel:") : GOOD.index("    grad")]

# What to replace, what with (where "@" marks the place of the error), and part of the message.
OP_MISTAKES = [
    ("twice * factor", "twice * @facter", "unknown name 'facter'; did you mean 'factor'?"),
    ("x + x", "x + @sigmod(x)", "unknown function 'sigmod'; did you mean 'sigmoid'?"),
    ("x + x", "x + @* x", "syntax: invalid syntax"),
    ("x + x", "1 + (@x & x)", "bitwise_and cannot take float32"),
    ("x + x", "@exp(x, x)", "exp takes 1 positional arguments"),
    ("x + x", "@sum(x)", "sum() needs the key 'over'"),
    ("x + x", "@cumsum(x)", "cumsum() needs the key 'over'"),
    ("x + x", "coord(@x)", "an axis is an integer that follows from the attributes"),
    ("x + x", "at(x, @factor, 0)", "an axis is an integer"),
    ("x + x", "at(x, 0, @x)", "an index, a seed or an offset must be an integer"),
    ("x + x", "uniform(@x)", "an index, a seed or an offset must be an integer"),
    ("x + x", "@expand_dims(x + x, 0)", "expand_dims takes an input and an axis"),
    ("x + x", "expand_dims(x, 0) + @x", "x is lined up by expand_dims, so each use must be"),
    ("x + x", "expand_dims(x, 0) + @expand_dims(x, 1)", "x can be lined up in one way only"),
    ("x + x", "@tril(x)", "tril cannot be inlined: its body uses 'coord(-1)'"),
    ("x + x", "x if mode == @'fats' else 0", "unknown word 'fats'; did you mean 'fast'?"),
    ("x + x", "x * @mode", "'mode' is a word, but a number is needed"),
    ("x + x", "cast(x, @U)", "unknown type variable or dtype 'U'"),
    ("x + x", "@scaled(x)", "scaled calls itself"),
    ("x + x", "@pad(x)", "pad is not an element-wise op"),
    ("{type: float, default: 2}", "@{type: float, length: 2}", "need the type ints"),
    ("{type: float, default: 2}", "{type: ints, length: @0}", "expected a length from 1 to 12"),
    ("{type: float, default: 2}", '@{type: "ints?", length: 2}', "needs 'else'"),
    ("{type: float, default: 2}", '{type: "ints?", length: 2, else: @mode}', "earlier attribute"),
    ("grad: auto", "channel_axis: @0", "the channels cannot lie along axis 0"),
    ("twice = x + x", "@twice += x", "expected an assignment"),
    (BODY, "kernel: @z = x\n", "the body never assigns the output 'y'"),
    (BODY, "move: y = permute(x, @factor)\n", "'factor' is a number, but a list"),
    (BODY, "move: y = @window(x, [0])\n", "window needs the argument 'size'"),
    (BODY, "move: y = gather(x, 0, @x)\n", "'x' is a tensor, but a tensor of indices is needed"),
    (BODY, "compose: @y = scaled(x)\n", "scaled calls itself"),
    (BODY, "compose: y = @topk(x)\n", "topk needs the argument 'k'"),
    (BODY, "compose: y, i, j = @topk(x, 1)\n", "expected an op with 3 outputs"),
    (BODY, "compose: y = @assign(x, x)\n", "assign overwrites an input"),
    (BODY, "compose: y = @factor\n", "'factor' is a number, but a tensor is needed"),
    (BODY, "compose: y = x\n    over: @0\n", "only a 'kernel' body can have the key 'over'"),
    ("grad: auto", "positional: [x, @facter]", "did you mean 'factor'?"),
    ("{x: T}", '@{x: "T?"}', "one input at least cannot be optional"),
    ("{x: T}\n", '{x: T, w: "T?"}\n    updates: {y: @w}\n', "an optional input cannot be updated"),
    ("{T: floats}", "{T: floats, U: {else: T, among: @flaots}}", "did you mean 'floats'?"),
    ("grad: auto", "grad: @auto\n    updates: {y: x}", "updates its inputs has no gradient"),
    ("shape: x.shape", "shape: @x.shap", "unknown property 'shap'; did you mean 'shape'?"),
    ("shape: x.shape", 'shape: "[1] + @z.shape"', "unknown name 'z'"),
    ("shape: x.shape", "shape: @x.ndim", "is an integer, but a list"),
    ("shape: x.shape", "shape: @[1]", "in quotes"),
    ("[factor > 0]", "[@factor]", "is a number, but a condition is needed"),
    ("[factor > 0]", "[@factor is None]", "'factor' is never None"),
    ("grad: auto", "@gard: auto", "unknown key 'gard'; did you mean 'grad'?"),
    ("grad: auto", "grad: {@z: auto}", "unknown key 'z'"),
    ("grad: auto", 'grad: {x: "add(grad.y, @grad.z)"}', "unknown output 'z'"),
    ("grad: auto", 'grad: {x: "@addd(grad.y, x)"}', "did you mean 'add'?"),
    ("{T: floats}", "{T: @flaots}", "did you mean 'floats'?"),
    ("{T: floats}", "{T: [@T]}", "defined through itself"),
    ("{x: T}", "{x: T, @out: T}", "the name 'out' is reserved"),
    ("{y: T}", "{@x: T}", "two arguments have the name 'x'"),
    ("default: 2", "default: @two", "expected a number, not 'two'"),
    ("default: fast", "default: @slow", "unknown word 'slow'"),
    ("grad: auto", "examples: [{x: @[[1], 2], y: [1]}]", "differ in shape"),
    ("grad: auto", "samples: [{x: [@m]}]", "a size is made of n"),
]


def marked(text):
    """The text without its mark, and the mark's `file:line:column`."""
    before = text[: text.index("@")].split("\n")
    return text.replace("@", ""), f"my_ops.yaml:{len(before)}:{len(before[-1]) + 1}"


def assert_reported(generator, marked_text, op, cause):
    text, place = marked(marked_text)
    first_line = generator.errors(text).splitlines()[0]
    assert first_line.startswith(f"{place}: error: op '{op}': ")
    assert cause in first_line
    assert not generator.output.exists()


@pytest.mark.parametrize(("old", "new", "cause"), OP_MISTAKES)
def test_a_mistake_in_an_op(generator, old, new, cause):
    assert_reported(generator, GOOD.replace(old, new), "scaled", cause)


PRODUCT = """\
version: 1
ops:
  applied:
    inputs: {x: T, w: T}
    outputs: {y: T}
    types: {T: floats}
    dims: {x: [C], w: [O, C]}
    shape: "[O]"
    kernel: |
      y[o] = sum(x[c] * w[o, c] for c in range(C))
    grad: auto
"""
STATEMENT = "y[o] = sum(x[c] * w[o, c] for c in range(C))"

SUBSCRIPT_MISTAKES = [
    ("w[o, c]", "@w[o]", "w has 1 subscript, but 'dims' gives it 2 axes"),
    ("y[o] =", "@y[o, p] =", "y has 2 subscripts, but 'shape' gives it 1 axis"),
    (STATEMENT, "y[o] = x[@c] * w[o, c]", "lacks the index c"),
    (STATEMENT, "y[2 * @p] = 1", "p has no range"),
    (f"|\n      {STATEMENT}", "@z[o] = w[o, 0]", "never assigns the output 'y'"),
    (STATEMENT, "y[o] = 1\n      @y[o] = 2", "y is defined twice"),
    (STATEMENT, "y[o] = @y[o // 2] + 1", "y may read itself only at t - k"),
    (STATEMENT, "y[o] = y[o - 1] + @y[o + 1]", "y may read itself only at t - k"),
    (STATEMENT, "@x[o] = 1\n      y[o] = 1", "x is an argument, so it cannot be written"),
    (
        '"[O]"\n    kernel: |\n      y[o] = sum(x[c] * w[o',
        '"[O + 1]"\n    kernel: |\n      y[o] = sum(x[c] * w[@o',
        "o always has more values",
    ),
    ("x[c]", "x[@1:]", "a subscript is one integer"),
    ("range(C)", "@x", "runs over range(...)"),
    ("{x: [C],", "{@z: [C],", "unknown key 'z'"),
]


@pytest.mark.parametrize(("old", "new", "cause"), SUBSCRIPT_MISTAKES)
def test_a_mistake_with_subscripts(generator, old, new, cause):
    assert_reported(generator, PRODUCT.replace(old, new), "applied", cause)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@", "the key 'version' is missing"),
        ("version: @2", "reads format 1"),
        ("version: 1\n@version: 1", "the key 'version' appears twice"),
        ("version: 1\nops: {a: [1@}", "YAML:"),
        ("version: 1\nops: @&a {b: *a}", "an alias refers to the value that holds it"),
        ("version: 1\nops: {@2fast: {outputs: {}}}", "exactly one body"),
        ("version: 1\nnamespace: @random", "cannot be a C++ namespace"),
        ("version: 1\ndtypes: {f8: {kind: float, bits: 8, exponent: @5, mantissa: 3}}", "8 bits"),
        ("version: 1\ndtypes: {int4: @{kind: int, bits: 4}}", "a float of 8 or 16 bits"),
        ("version: 1\ndtypes: {f: @{kind: float, bits: 16, exponent: 9, mantissa: 6}}", "range"),
        ("version: 1\ndtypes: {@int8: {kind: int, bits: 16}}", "another layout"),
    ],
)
def test_a_mistake_in_the_file(generator, text, cause):
    text, place = marked(text)
    first_line = generator.errors(text).splitlines()[0]
    assert first_line.startswith(f"{place}: error: ")
    assert cause in first_line


def test_the_line_is_shown_with_a_caret(generator):
    errors = generator.errors(GOOD.replace("x + x", "x + é"))
    assert errors.splitlines()[1:] == ["        twice = x + é", "                    ^"]


def test_each_ops_mistake_is_reported_in_one_run(generator):
    second = GOOD[GOOD.index("  scaled") :].replace("scaled", "other").replace("x.shape", "shape")
    errors = generator.errors(GOOD.replace("x + x", "z") + second)
    assert "op 'scaled': unknown name 'z'" in errors
    assert "op 'other': unknown name 'shape'" in errors


MANY_MISTAKES = """\
version: 1
@namspace: mine
dtypes:
  f8: {kind: float, bits: 8, exponent: @5, mantissa: 3}
ops:
  first:
    inputs: {x: T}
    outputs: {y: T}
    types: {T: floats}
    require: [@x.ndim, x.ndim > @rank]
    shape: @x.shap
    kernel: |
      a = @sigmod(x) + @z
      y = a * @w
    @gard: auto
    examples: [{x: [1], y: [1], @q: 1}]
  second:
    inputs: {x: @U, w: @flaot32}
    outputs: {y: float32}
    shape: x.shape
    kernel: y = x + @* w
  uses_the_broken_ones:
    inputs: {x: f8}
    outputs: {y: f8}
    compose: y = second(x, x)
  calls_a_broken_one:
    inputs: {x: float32}
    outputs: {y: float32}
    compose: y = second(x, x)
    grad: {x: @grad.z}
"""


def test_all_mistakes_come_in_one_run_in_order_and_none_that_follows_from_another(generator):
    parts = MANY_MISTAKES.split("@")
    places = [marked("".join(parts[:i]) + "@")[1] for i in range(1, len(parts))]
    lines = generator.errors("".join(parts)).splitlines()
    assert [line.split(": error")[0] for line in lines[::3]] == places


def test_the_caret_follows_wide_letters(generator):
    errors = generator.errors(GOOD.replace("twice = x + x", "日本 = x + z"))
    assert errors.splitlines()[1:3] == ["        日本 = x + z", "                   ^"]


def test_an_optional_input_must_be_tested_before_its_use(generator):
    text, place = marked(GOOD.replace("{x: T}", '{x: T, w: "T?"}').replace("x + x", "x + @w"))
    assert generator.errors(text).startswith(f"{place}: error: op 'scaled': w may be None")


def test_generated_names_may_not_clash(generator):
    second = GOOD[GOOD.index("  scaled") :].replace("scaled", "scaled_backward")
    assert "'scaled_backward' clashes with one of the op 'scaled'" in generator.errors(
        GOOD + second
    )


def test_a_deep_expression_is_refused(generator):
    assert "op 'scaled'" in generator.errors(GOOD.replace("x + x", "+".join(["x"] * 5000)))


def test_an_explosion_of_aliases_is_refused(generator):
    levels = "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(9))
    assert "exceeds 1000000 values" in generator.errors(f"a0: &a0 1\n{levels}")


def test_text_in_another_encoding_is_refused(generator):
    assert "not valid UTF-8" in generator.errors((GOOD + "    doc: café\n").encode("latin-1"))


def test_a_failing_reference_is_reported_when_the_cases_are_made(generator):
    text, place = marked(GOOD + "    reference: @np.nothing(x)\n")
    assert generator.run(text) == 0
    assert generator.errors(text, "cases").startswith(f"{place}: error: op 'scaled': the reference")
