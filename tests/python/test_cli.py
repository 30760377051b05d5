"""The `opforge` command."""

import json
import re

import opforge as of
import pytest
from opforge.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Gives the exit code, and all that was printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def tutorial(root):
    return (root / "examples/tutorial/my_ops.yaml").read_text()


def test_help_version_and_schema(cli, python):
    assert python("-m", "opforge", "--version").stdout == f"opforge {of.__version__}\n"
    status, text = cli("--help")
    assert status == 0
    assert {"check", "generate", "list", "explain", "test", "bench", "codes:"} < set(text.split())
    assert "ops" in json.loads(cli("schema")[1])["properties"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "required"),
        ("check absent.yaml", "there is no file absent.yaml"),
        ("explain sofmax", "unknown op 'sofmax'; did you mean 'softmax'?"),
        ("generate -o out --dtypes flaot32", "did you mean 'float32'?"),
        ("bench --elements 0", "0 is no list of positive integers"),
    ],
)
def test_a_wrong_command_exits_with_2(cli, words, message):
    status, text = cli(*words.split())
    assert status == 2
    assert message in text


def test_check_reports_on_every_file(cli, tmp_path, tutorial):
    (tmp_path / "good.yaml").write_text(tutorial)
    (tmp_path / "bad.yaml").write_text(tutorial.replace("slope * x", "slop * x"))
    assert cli("check", "good.yaml") == (0, "good.yaml: no mistakes in 1 op and 1 dtype\n")
    status, text = cli("check", "bad.yaml", "good.yaml")
    assert status == 1
    assert "bad.yaml:15:33: error" in text
    assert "good.yaml: no mistakes" in text


def test_check_warns_of_a_shape_that_the_kernel_never_fills(cli, tmp_path, tutorial):
    (tmp_path / "mine.yaml").write_text(tutorial.replace("x.shape", '"[x.size + 1]"'))
    status, text = cli("check", "mine.yaml")
    assert status == 0
    assert "warning: op 'sloped_relu': the shape rule never agrees with the kernel" in text


def test_only_test_runs_the_reference(cli, tmp_path, tutorial):
    reference = "reference: open('ran', 'w').close() or "
    (tmp_path / "mine.yaml").write_text(tutorial.replace("reference: ", reference))
    for words in ("check", "list", "explain sloped_relu", "generate -o out", "bench --elements 8"):
        assert cli(*words.split(), "mine.yaml")[0] == 0
    assert not (tmp_path / "ran").exists()
    assert cli("test", "mine.yaml", "--dtypes", "float32")[0] == 0
    assert (tmp_path / "ran").exists()


def test_a_terminal_without_the_letters_gets_escapes(python, tmp_path, tutorial, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "mine.yaml").write_text(tutorial.replace("doc: x", "doc: é"), "utf-8")
    assert "\\xe9 where" in python("-m", "opforge", "list", tmp_path / "mine.yaml").stdout


def test_list(cli, fused_folder):
    names = [line.split()[0] for line in cli("list")[1].splitlines()]
    assert names == sorted(name for name in of.ops.__all__ if callable(getattr(of.ops, name)))
    assert "bias_silu  SiLU of x plus a bias" in cli("list", fused_folder / "fused.yaml")[1]


@pytest.mark.parametrize(
    ("op", "parts"),
    [
        (
            "multiply",
            [
                "map: reads x1, x2; writes y",
                "where(is_float(T), grad_y * x2, 0.0)",
                "struct forward0_float32",
                "bfloat16",
            ],
        ),
        ("sum", ["reduce by sum: ", "the attribute dtype, else sum_type(T)"]),
        ("softmax", ["row: reads x; writes y", "step 1: keeps weight; takes sum", "y: x.shape"]),
        ("cumsum", ["cumsum: reads x"]),
        ("pad", ["move: copies", "the move, run backwards", "build_values"]),
        ("matmul", ["native: "]),
    ],
)
def test_explain(cli, op, parts):
    status, text = cli("explain", op)
    assert status == 0
    assert [part for part in parts if part not in text] == []


def test_every_op_can_be_explained():
    from trials import CATALOGUE

    from codegen.explain import explain

    for op in CATALOGUE.ops.values():
        assert "Generated code:" in explain(op, CATALOGUE.home_of(op))


def test_generate_leaves_other_files_alone(cli, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    status, text = cli("generate", "--ops", "pad", "-o", ".")
    assert (status, (tmp_path / "CMakeLists.txt").read_text()) == (2, "mine")
    assert "did not write" in text
    assert cli("generate", "--ops", "softmax", "-o", "out")[0] == 0
    assert cli("generate", "--ops", "pad", "-o", "out")[0] == 0
    assert not (tmp_path / "out/functors/softmax.h").exists()


def test_test_passes_the_example(cli, fused_folder):
    status, text = cli("test", fused_folder / "fused.yaml")
    assert status == 0, text
    assert re.search(r"(?m)^unit_norm_backward +float8_e4m3fnuz +\d+ passed", text)
    assert ("cuda was skipped" in text) == (of.cuda_device_count() == 0)
    assert ("cuda ran on: " in text) == (of.cuda_device_count() > 0)


def test_test_passes_each_kind_of_attribute_and_of_output(cli):
    status, text = cli("test", "--ops", "pad,unstack,astype,arange,sgd", "--dtypes", "float16")
    assert status == 0, text
    assert len(set(re.findall(r"(?m)^(\w+) +float16 +\d+ passed", text))) == 8


def test_test_finds_a_wrong_body(cli, tmp_path, tutorial):
    (tmp_path / "wrong.yaml").write_text(tutorial.replace("slope * x", "slope * x * 1.001"))
    status, text = cli("test", "wrong.yaml", "--dtypes", "float32")
    assert status == 1
    assert re.search(r"FAILED sloped_relu, float32, baseline, \w+\n  case: .*\n  y: element", text)


def test_a_missing_compiler_exits_with_3(cli, fused_folder, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    status, text = cli("test", fused_folder / "fused.yaml")
    assert status == 3
    assert "'absent++' was not found" in text


def test_bench_finds_a_call_of_every_built_in_op(cli):
    status, text = cli("bench", "--elements", "64")
    timed = set(re.findall(r"(?m)^(\w+) .*%$", text))
    assert (status, timed) == (0, {line.split()[0] for line in cli("list")[1].splitlines()})


def test_bench_times_each_op_and_gradient(cli, fused_folder):
    status, text = cli("bench", fused_folder / "fused.yaml", "--elements", "16,2048")
    rows = re.findall(r"(?m)^(\w+(?: gradient)?) +float32 +(\d+) +[\d.]+ +[\d.]+ +\d+%$", text)
    names = ["bias_silu", "bias_silu gradient", "unit_norm", "unit_norm gradient", "to_float8"]
    assert (status, set(rows)) == (0, {(name, size) for name in names for size in ("16", "2048")})
