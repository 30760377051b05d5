"""Past a stated limit comes a quick refusal. Below, the cost grows no faster than the file."""

import resource
import sys

import pytest

from codegen import limits

MEMORY_CAP = 2 << 30
CPU_SECONDS = 60  # Only a cap against work that explodes: each of these takes a few.
FORM = "inputs: {x: T}, outputs: {y: T}, types: {T: [float32]}, grad: none"


def file_of(*entries):
    return "version: 1\nops:\n" + "".join(f"  {entry}\n" for entry in entries)


def kernel(name, body):
    return f'{name}: {{{FORM}, shape: x.shape, kernel: "{body}"}}'


def steps(count, step):
    lines = (f"v{i + 1} = {step.format(v=f'v{i}')}" for i in range(count))
    return "; ".join(["v0 = x", *lines, f"y = v{count}"])


def inlining(count, call):
    later = (kernel(f"f{i + 1}", "y = " + call.format(f=f"f{i}")) for i in range(count))
    return file_of(kernel("f0", "y = x + 1"), *later)


def composing(count):
    later = (f'f{i + 1}: {{{FORM}, compose: "y = f{i}(x)"}}' for i in range(count))
    return file_of(kernel("f0", "y = x + 1"), *later)


def aliases(leaf, levels):
    lists = (f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(levels))
    return f"a0: &a0 {leaf}\n{''.join(lists)}"


PAST_A_LIMIT = {
    "bytes": (limits.MAX_FILE_BYTES, lambda: "#" * (limits.MAX_FILE_BYTES + 1)),
    "ops": (limits.MAX_OPS, lambda: file_of(*(f"f{i}: 0" for i in range(limits.MAX_OPS + 1)))),
    "values": (limits.MAX_YAML_VALUES, lambda: aliases("1", 30)),
    "characters": (limits.MAX_YAML_CHARACTERS, lambda: aliases("x" * 10_000, 5)),
    "nested lists": (limits.MAX_YAML_DEPTH, lambda: "ops: " + "[" * 100_000 + "]" * 100_000),
    "long sum": (
        limits.MAX_EXPRESSION_DEPTH,
        lambda: file_of(kernel("f", "y = " + "+".join("x" * 100_000))),
    ),
    "nested signs": (
        limits.MAX_EXPRESSION_DEPTH,
        lambda: file_of(kernel("f", "y = " + "-" * 100_000 + "x")),
    ),
    "variables": (limits.MAX_KERNEL_DEPTH, lambda: file_of(kernel("f", steps(5000, "{v} + 1")))),
    "doubling calls": (limits.MAX_KERNEL_TERMS, lambda: inlining(14, "maximum({f}(x), {f}(x))")),
    "inlined calls": (limits.MAX_CALL_DEPTH, lambda: inlining(70, "{f}(x)")),
    "composed calls": (limits.MAX_CALL_DEPTH, lambda: composing(70)),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture
def generate(root, command, tmp_path):
    def run(text):
        (tmp_path / "big.yaml").write_text(text)
        words = ["-m", "codegen", "sources", tmp_path / "big.yaml", "-o", tmp_path / "out"]
        return command(sys.executable, *words, cwd=root, preexec_fn=cap)

    return run


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_comes_a_refusal_that_names_it(name, generate, tmp_path):
    limit, make = PAST_A_LIMIT[name]
    result = generate(make())
    messages = [line for line in result.stdout.splitlines() if ": error: " in line]
    assert (result.returncode, "Traceback" in result.stdout) == (1, False), result.stdout[-2000:]
    assert any(f" {limit}" in message.split(": error: ")[1] for message in messages), messages[:3]
    assert not (tmp_path / "out").exists()


def test_a_body_that_doubles_at_each_step_is_written_once(generate, tmp_path):
    result = generate(file_of(kernel("f", steps(150, "{v} * {v}")).replace("none", "auto")))
    assert result.returncode == 0, result.stdout
    assert (tmp_path / "out/functors/f.h").stat().st_size < 200_000


def test_two_thousand_ops_generate_under_the_caps(generate, tmp_path):
    entries = (kernel(f"f{i}", f"y = x * x + {i}").replace("none", "auto") for i in range(2000))
    result = generate(file_of(*entries))
    assert result.returncode == 0, result.stdout
    assert len(list((tmp_path / "out/functors").iterdir())) == 2000


def test_the_manual_states_every_limit(root):
    table = (root / "docs/catalogue.md").read_text().split("## Limits")[1]
    numbers = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in numbers.items() if f"| {value:,} |" not in table] == []
