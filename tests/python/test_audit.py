"""The accuracy audit."""

import re

import opforge as of
import pytest
from opforge import _core
from opforge.cli import main
from opforge.cli.audit import run_audit
from opforge.codegen.check import check


@pytest.fixture
def audited(root, capsys):
    def run(op, *options):
        status = main(["test", str(root / "tests/catalogues/unstable.yaml"), "--ops", op, *options])
        return status, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("op", "finding"),
    [
        ("plain_softplus", r"tails: y is inf, not [\d.]+, for x = [\d.]+"),
        ("plain_gelu", r"tails: y is \S+, not -\S+, for x = -"),
        ("plain_gelu", r"infinity: y is nan, not -?0, for x = -inf"),
        ("plain_tanh", r"tails: the gradient of x "),
        ("plain_variance", r"offset: y at \[\d+\] is \S+, not \S+, for x = \["),
        ("plain_layer_norm", r"constant: y at \S+ \S+ is \S+, not 0, for x = \["),
    ],
)
def test_it_shows_an_unstable_formula_with_its_input(audited, op, finding):
    assert re.search(f"(?m)^warning: {op}, {finding}", audited(op)[1])


def test_a_finding_fails_only_a_strict_run(audited):
    assert audited("plain_softplus")[0] == 0
    status, text = audited("plain_softplus", "--strict")
    assert status == 1
    assert "FAILED plain_softplus, tails" in text


def test_an_ill_conditioned_op_and_a_stated_exception_pass(audited):
    status, text = audited("steep,excused", "--strict")
    assert status == 0, text
    assert "excused: excused, overflow: It is for small values." in text


def test_the_built_in_ops_pass_and_need_each_of_their_exceptions(capsys):
    checked = check(None)
    # Within the assertion, a failure would print the whole catalogue's graphs.
    passes = run_audit(checked, _core.built_in_catalogue, is_strict=True)
    assert passes, capsys.readouterr().out
    stated = {(op.name, kind) for op in checked.catalogue.own_ops for kind in op.unstable}
    assert set(re.findall(r"(?m)^excused: (\w+), (\w+)", capsys.readouterr().out)) == stated


def test_the_language_models_ops_pass(root, capsys):
    path = root / "examples/llm/ops.yaml"
    passes = run_audit(check(path), of.load(path, quiet=True)._catalogue, is_strict=True)
    assert passes, capsys.readouterr().out
