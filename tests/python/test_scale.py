"""Long lists, long chains and long runs."""

import sys

import numpy as np
import opforge as of
import pytest

INPUTS = 10_000
LINKS = 100_000
CALLS = 1_000_000


@pytest.fixture(scope="module")
def rows():
    return np.arange(3.0 * INPUTS).reshape(INPUTS, 3)


def tensors_of(rows, device):
    return [of.asarray(row, device=device, copy=True) for row in rows]


def listed(tensors):
    return [x.tolist() for x in tensors]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_stack_of_many_inputs(rows, axis, device):
    stacked = of.stack(tensors_of(rows, device), axis=axis)
    assert stacked.tolist() == np.stack(list(rows), axis).tolist()
    outputs = tensors_of(0 * rows, device)
    of.unstack(stacked, axis=axis, out=outputs)
    assert listed(outputs) == rows.tolist()


@pytest.mark.parametrize("join", [of.stack, of.concat])
def test_the_gradient_of_many_joined_inputs(rows, join, device):
    slope = of.grad(lambda xs: of.sum(of.square(join(xs))))
    graph, xs = of.graph(slope), tensors_of(rows, device)
    for function in (slope, graph, graph):  # A graph's second call runs its plan.
        assert listed(function(xs)) == (2 * rows).tolist()


def test_a_graph_that_overwrites_many_inputs(rows, device):
    @of.graph
    def increment(xs):
        for x in xs:
            x[...] = x + 1

    xs = tensors_of(rows, device)
    increment(xs)
    increment(xs)
    assert listed(xs) == (rows + 2).tolist()


def printed_by(python, program, *arguments):
    """A process of its own can overflow its stack, and has its own peak of memory."""
    result = python("-c", program, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return [float(word) for word in result.stdout.split()]


CHAIN = f"""
import threading
import opforge as of

def chain(x):
    for _ in range({LINKS}):
        x = of.sin(x)
    return x

def work():
    x = of.asarray(1.0)
    print(of.grad(chain)(x).item())
    print(of.vjp(chain, x)[1](1.0)[0].item())
    of.vjp(chain, x)  # Freed without having run.
    graph = of.graph(of.grad(chain))
    print(graph(x).item(), graph(x).item())

threading.stack_size(256 << 10)
threading.Thread(target=work).start()
"""


def test_the_gradient_of_a_long_chain_is_built_run_and_freed_on_a_small_stack(python):
    x, slope = 1.0, 1.0
    for _ in range(LINKS):
        x, slope = np.sin(x), slope * np.cos(x)
    # Each link may round twice.
    rounding = 2 * LINKS * sys.float_info.epsilon
    np.testing.assert_allclose(printed_by(python, CHAIN), [slope] * 4, rtol=rounding)


# Each call has another shape than the last. One in `fresh` has a shape that no call had before, and
# the others go round a few, which a graph keeps plans for.
LONG_RUN = """
import resource, sys
import opforge as of

kind, calls, fresh = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
function = {
    "eager": of.negative,
    "one trace": of.graph(of.negative, of.Spec((None,) * 3, of.float64)),
    "many traces": of.graph(of.negative),
}[kind]
ones = of.ones((100, 100, 100))
usual = [ones[:1, :1, :n] for n in range(1, 8)]
for call in range(calls):
    if call % fresh:
        function(usual[call % 7])
    else:
        n = call // fresh
        x = ones[: 1 + n % 16, : 1 + n // 16 % 50, : 1 + n // 800]
        assert of.sum(function(x)).item() == -x.size
    if call in (calls // 10, calls - 1):
        of.release_cached_memory()
        with open("/proc/self/statm") as file:
            print(int(file.read().split()[1]) * resource.getpagesize())
"""


@pytest.mark.parametrize("kind", ["eager", "one trace", "many traces"])
def test_a_million_calls_with_changing_shapes_leave_memory_bounded(python, kind):
    early, late = printed_by(python, LONG_RUN, kind, CALLS, 40)
    # One block of malloc's lost by each call would be 28 MB, and a plan kept for each shape more.
    assert late - early < 4 << 20


GROWTH = """
import re, numpy as np, opforge as of
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
{}
print((peak() - before) // 1024)
"""
LEAN_JOBS = {
    "a shared weight": "of.grad(lambda w: of.sum(of.ones((400, 2, 400)) @ w))(of.ones((400, 400)))",
    "on the left": "of.grad(lambda w: of.sum(w @ of.ones((400, 400, 2))))(of.ones((400, 400)))",
    "a narrow index": "of.grad(lambda src: of.sum(of.scatter_add(of.zeros((2, 999)), 0,"
    " of.zeros(src.shape, dtype=of.int64), src)))(of.ones((40_000, 1)))",
    "round trips": "x = np.ones(2)\nfor _ in range(200_000): x = np.asarray(of.asarray(x))\ndel x",
}


@pytest.mark.parametrize("job", LEAN_JOBS.values(), ids=LEAN_JOBS)
def test_memory_is_of_the_order_of_the_operands(python, job):
    assert int(python("-c", GROWTH.format(job)).stdout) < 60  # Megabytes.


def test_a_long_chain_of_dlpack_owners_is_freed_without_recursion(python):
    job = "x = np.ones(2)\nfor _ in range(100_000): x = np.from_dlpack(of.from_dlpack(x))\ndel x"
    assert python("-c", GROWTH.format(job)).returncode == 0
