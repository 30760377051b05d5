"""No memory, no disk, failed checks, threads, fork and exit: each leaves the program sound."""

import errno
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opforge as of
import pytest
from trials import OPS, bits, each, trials

# Programs that could crash or hang run in a process of their own, and start with this.
PRELUDE = """
import os, resource, signal, sys, threading, time
import numpy as np
import opforge as of

MB = 1 << 20

def mapped():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * resource.getpagesize()

def cap(kind, limit):
    resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))

def failure(kind, action):
    try:
        action()
    except kind as error:
        return error
    raise AssertionError("nothing was raised")

def holds_in_a_child(condition):
    if os.fork() == 0:
        signal.alarm(60)  # A hang becomes a failure.
        os._exit(0 if condition() else 1)
    return os.wait()[1] == 0

def keep_calling(work):
    started = threading.Event()
    def loop():
        while True:
            work()
            started.set()
    threading.Thread(target=loop, daemon=True).start()
    started.wait()
"""


@pytest.fixture
def run(python):
    def run_program(program, *arguments):
        flags = ["-X", "faulthandler", "-W", "ignore::DeprecationWarning"]  # Of fork among threads.
        result = python(*flags, "-c", PRELUDE + program, *arguments, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    return run_program


def test_out_of_memory_empties_the_cache_and_tries_again(run):
    program = """
of.set_num_threads(1)
start = mapped()
cap(resource.RLIMIT_AS, start + 400 * MB)
of.empty(240 * MB, dtype=of.uint8)
print(mapped() - start >= 240 * MB)
print(of.empty(256 * MB, dtype=of.uint8).size // MB)
print(failure(MemoryError, lambda: of.pad(of.ones(1, dtype=of.uint8), [(500 * MB - 1, 0)])))
print(mapped() - start < 200 * MB)  # malloc reserves a new arena when it fails.
print(of.sum(of.ones(1000)).item())
"""
    refusal = f"pad: cannot allocate {500 << 20} bytes on the cpu"
    assert run(program) == ["True", "256", refusal, "True", "1000.0"]


def test_a_gradient_or_a_graph_that_runs_out_of_memory_can_run_again(run):
    program = """
of.set_num_threads(1)
x = of.ones(4 * MB)
slope = of.grad(lambda x: of.sum(x * x * x * x))
unplanned, planned = of.graph(slope), of.graph(slope)
planned(x)
for function in (slope, unplanned, planned):
    of.release_cached_memory()
    cap(resource.RLIMIT_AS, mapped() + 50 * MB)
    failure(MemoryError, lambda: function(x))
    cap(resource.RLIMIT_AS, resource.getrlimit(resource.RLIMIT_AS)[1])
    x[0] = 1  # It is no longer saved for a gradient.
    print(of.mean(function(x)).item())
"""
    assert run(program) == ["4.0"] * 3


EXHAUST = """
import ctypes
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p

def exhaust():
    cap(resource.RLIMIT_AS, mapped())
    for size in (MB, 4096, *range(1024, 0, -8)):
        while malloc(size):
            pass

of.set_num_threads(1)
x, tensors = of.ones(3), [of.empty(MB, dtype=of.uint8) for _ in range(50)]
"""


def test_tensors_can_be_freed_when_not_a_byte_is_left(run):
    assert run(EXHAUST + "exhaust(); tensors.clear(); print(of.sum(x).item())") == ["3.0"]


def test_a_tiny_result_takes_its_memory_from_the_cache_when_there_is_no_other(run):
    # Several results, since Python may free a few bytes before the first.
    program = """
results = [None] * 20
tensors.clear()
exhaust()
for i in range(20):
    results[i] = x + x
print(results[-1].tolist())
"""
    assert run(EXHAUST + program) == [str([2.0] * 3)]


def test_a_call_whose_bookkeeping_finds_no_memory_empties_the_cache_for_the_next(run):
    program = """
xs = [x] * 1000
tensors.clear()
exhaust()
failure(MemoryError, lambda: of.stack(xs))
print(of.stack(xs).shape)
"""
    assert run(EXHAUST + program) == ["(1000, 3)"]


def outputs_for(op, results):
    """For each output, a list of tensors of ones like its results."""
    lists = [results] if len(op.outputs) == 1 else results
    return [
        [of.ones_like(y) for y in (value if spec.is_list else [value])]
        for spec, value in zip(op.outputs, lists, strict=True)
    ]


def call_into(op, attrs, inputs, outputs=None):
    def as_taken(specs, lists):
        pairs = zip(specs, lists, strict=True)
        return {spec.name: xs if spec.is_list else next(iter(xs), None) for spec, xs in pairs}

    out = outputs and tuple(as_taken(op.outputs, outputs).values())
    out = out[0] if len(out or ()) == 1 else out
    return getattr(of.ops, op.name)(**as_taken(op.inputs, inputs), **attrs, out=out)


@each([op for op in OPS if op.name in vars(of.ops)])
def test_a_bad_last_output_leaves_the_others_and_the_inputs_untouched(op):
    trial = next(t for t in trials(op, vars(of.ops)) if t.function(*t.inputs()))
    outputs, inputs = outputs_for(op, call_into(op, trial.attrs, trial.inputs())), trial.inputs()
    last = outputs[-1][-1]
    outputs[-1][-1] = of.ones((2, *last.shape), dtype=last.dtype)
    before = bits([inputs, outputs])
    with pytest.raises(ValueError, match=f"{op.name}: the output .* must have the shape"):
        call_into(op, trial.attrs, inputs, outputs)
    assert bits([inputs, outputs]) == before


LONG = 300_000  # Several threads' worth.


@pytest.mark.parametrize(
    "call",
    [
        lambda x, index, out: of.take(x, index, out=out),
        lambda x, index, out: of.take_along_axis(x, index, out=out),
        lambda x, index, out: of.put_along_axis(x, index, x, out=out),
        lambda x, index, out: out.__setitem__(index, x),
        lambda x, index, out: of.cross_entropy(
            x[:, None], index * (index == LONG), reduction="none", out=out
        ),
    ],
)
def test_a_bad_last_index_leaves_the_output_untouched(call):
    index, out = of.arange(1, LONG + 1), of.full(LONG, 7.0)
    with pytest.raises(IndexError, match=str(LONG)):
        call(of.ones(LONG), index, out)
    assert (np.asarray(out) == 7).all()


def test_an_update_that_cannot_write_one_input_writes_none():
    p, g, m, v = (of.ones(3) for _ in range(4))

    def step(p, m, v):
        of.adamw(p, g, m, v, of.asarray(0.5), of.asarray(1.0))

    graph, frozen = of.graph(step), np.ones(3)
    graph(of.ones(3), of.ones(3), v)
    frozen.flags.writeable = False
    for function in (step, graph):
        with pytest.raises(ValueError, match=r"adamw: .*read-only"):
            function(p, m, of.asarray(frozen))
        assert p.tolist() == m.tolist() == [1, 1, 1]


def test_many_threads_call_ops_gradients_and_one_graph_at_once():
    weight, start = of.full((40, 40), 2.0), threading.Barrier(6)
    slope = of.grad(lambda x: of.sum((x * x) @ weight))
    functions = [
        lambda x: 2 * x @ weight,
        slope,
        of.graph(slope),
        of.graph(slope, of.Spec((None, 40), of.float64)),
    ]

    def work(n):
        start.wait()
        for turn in range(60):
            rows = 1 + turn if turn % 3 else 2000  # The large ones give up the GIL.
            result = functions[(n + turn) % 4](of.full((rows, 40), float(n)))
            np.testing.assert_array_equal(result, np.full((rows, 40), 160.0 * n), strict=True)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    finally:
        sys.setswitchinterval(interval)
    weight[...] = 0  # No gradient still has it saved.


def test_a_child_forked_after_and_during_threaded_work_computes(run):
    program = """
of.set_num_threads(3)
x, small = of.ones((500, 500)), of.ones((130, 130))
graph = of.graph(of.grad(lambda x: of.sum(x @ x + x)))
is_right = lambda: bool(of.all(graph(x) == 1001)) and of.sum(small @ small).item() == 130**3
print(is_right(), holds_in_a_child(is_right))
keep_calling(lambda: small @ small)
keep_calling(lambda: graph(small))
print(all(holds_in_a_child(is_right) for _ in range(10)), is_right())
"""
    assert run(program) == ["True True"] * 2


def test_a_child_forked_while_another_thread_traces_can_call_that_graph(run):
    program = """
tracing, forked = threading.Event(), threading.Event()

@of.graph
def double(x):
    if threading.current_thread() is not threading.main_thread():
        tracing.set()
        forked.wait()
    return x + x

threading.Thread(target=double, args=[of.ones(1)]).start()
tracing.wait()
print(holds_in_a_child(lambda: double(of.ones(1)).item() == 2))
forked.set()
"""
    assert run(program) == ["True"]


def test_exit_with_everything_alive(run):
    program = """
import atexit
x = of.ones(MB)
lent, borrowed, capsule = np.from_dlpack(x), of.from_dlpack(np.ones(9)), x.__dlpack__()
graph = of.graph(lambda t: t + x + borrowed[0])
cycle = [graph(x), graph, of.vjp(of.sin, borrowed)]
cycle.append(cycle)
of.Stream("cpu").__enter__()

class Late:
    def __del__(self, x=x, write=os.write):
        write(1, b"%d" % (x + x)[0].item())

late = Late()
atexit.register(lambda: print(of.sum(x).item(), flush=True))
"""
    assert run(program) == [f"{1 << 20}.0", "2"]


@pytest.mark.parametrize(
    "work",
    [
        "of.sin(x); x @ x",
        "of.grad(lambda t: time.sleep(0.001) or t)(1.0)",
        "of.graph(lambda t: time.sleep(0.001) or t)(x)",
        "small[index] = small[index] + array",
        "of.synchronize('cpu')",
    ],
)
def test_exit_while_daemon_threads_are_in_the_library(run, work):
    program = f"""
x, small, index, array = of.ones((300, 300)), of.ones(3), of.arange(3), np.ones(3)

def work():
    {work}

class Slow:  # Keeps the process alive until the threads have met the finalizing interpreter.
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

sys.slow = Slow()
for _ in range(4):
    keep_calling(work)
print("done")
"""
    assert run(program) == ["done"]


@pytest.mark.parametrize("size", [8, 1 << 16])  # Within its storage, and a block of the cache.
def test_lent_memory_outlives_its_tensor(size):
    graph = of.graph(lambda x: (x + 1) * 2)
    makers = [lambda: of.full(size, 4.0), *[lambda: graph(of.ones(size))] * 2]
    arrays = [np.from_dlpack(make()[1:]) for make in makers]
    graph = None
    gc.collect()
    others = [of.zeros(size) for _ in range(8)]  # They would take the memory, if it were free.
    of.release_cached_memory()
    assert all((array == 4).all() for array in arrays)
    assert not any(np.shares_memory(array, np.asarray(x)) for array in arrays for x in others)


def test_borrowed_memory_lives_in_a_graph_and_a_pullback_until_any_thread_drops_them():
    def holders(x):
        graph = of.graph(lambda t: t * x)
        graph(of.ones(3))
        return [graph, of.vjp(lambda t: t * x, of.ones(3))[1]]

    memory = np.arange(3.0)
    alive, held = weakref.ref(memory), holders(of.from_dlpack(memory))
    del memory
    gc.collect()
    assert held[0](of.ones(3)).tolist() == held[1](of.ones(3))[0].tolist() == [0, 1, 2]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(held.clear).result()
    assert alive() is None


def test_a_full_disk_leaves_nothing_in_the_plugin_cache(run, root, tmp_path, monkeypatch):
    """A cap on the size of files stops first the source, and then the compiler."""
    monkeypatch.setenv("OPFORGE_CACHE_DIR", str(tmp_path / "cache"))
    path = root / "examples/tutorial/my_ops.yaml"
    program = """
from pathlib import Path
sys.dont_write_bytecode = True
call = lambda: of.load(sys.argv[1], quiet=True).sloped_relu(of.asarray(-2.0), 0.5).item()
left = lambda: [p.name for p in Path(sys.argv[2]).glob("plugins/*")]
cap(resource.RLIMIT_FSIZE, 100)
print(failure(OSError, call).errno, left())
cap(resource.RLIMIT_FSIZE, 15000)
print("File too large" in str(failure(of.CompilerError, call)), left())
cap(resource.RLIMIT_FSIZE, resource.getrlimit(resource.RLIMIT_FSIZE)[1])
print(call())
"""
    assert run(program, path, tmp_path / "cache") == [f"{errno.EFBIG} []", "True []", "-1.0"]
