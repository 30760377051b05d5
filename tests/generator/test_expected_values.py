"""The matrix's own arithmetic, held to independent sources."""

import ml_dtypes
import numpy as np
import pytest

from codegen.cases.numbers import cast, stored
from codegen.cases.suites import BackwardSuite, ForwardSuite
from codegen.catalogue.dtypes import FLOAT32, MACHINE, DType, FloatLayout
from codegen.catalogue.load import BUILT_IN_PATH, load_catalogue
from codegen.lower.backward import backward_signature

LAYOUTS = {
    np.float16: FloatLayout(5, 10, 15),
    ml_dtypes.bfloat16: FloatLayout(8, 7, 127),
    ml_dtypes.float8_e5m2: FloatLayout(5, 2, 15),
    ml_dtypes.float8_e4m3fn: FloatLayout(4, 3, 7, "nan", "nan"),
    ml_dtypes.float8_e4m3fnuz: FloatLayout(4, 3, 8, "fnuz", "nan"),
}


@pytest.mark.parametrize(("theirs", "layout"), LAYOUTS.items())
def test_rounding_and_encoding_agree_with_ml_dtypes(theirs, layout):
    dtype = DType("narrow", "float", 8 * np.dtype(theirs).itemsize, layout, FLOAT32)
    codes = np.arange(0, 2**32, 2**12, dtype=np.uint32)  # Holds every tie of every layout.
    values = np.concatenate([codes, codes + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        ours = np.frombuffer(stored(cast(values, dtype), dtype), theirs).astype(np.float32)
        expected = values.astype(theirs).astype(np.float32)
    np.testing.assert_array_equal(ours, expected)
    np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(expected[ours == 0]))


def test_floats_saturate_to_integers():
    values = [-1e30, -1.9, np.nan, 2.0**63, np.inf]
    assert cast(values, MACHINE["uint8"]).tolist() == [0, 0, 0, 255, 255]
    assert cast(values, MACHINE["int64"]).tolist() == [-(2**63), -1, 0, 2**63 - 1, 2**63 - 1]


CATALOGUE = load_catalogue(BUILT_IN_PATH, None)


def test_every_built_in_op_is_held_to_something_other_than_its_body():
    assert [op.name for op in CATALOGUE.own_ops if not (op.reference or op.examples)] == []


@pytest.mark.parametrize("name", ["add", "swiglu", "dropout_grad", "sum", "pad", "stack"])
def test_each_condition_has_a_case_that_breaks_it_and_the_bounds_are_tight(name):
    op = CATALOGUE.ops[name]
    with np.errstate(all="ignore"):
        suite = ForwardSuite(op, CATALOGUE)
        cases = list(suite.cases(FLOAT32))
        if op.gradients:
            cases += BackwardSuite(suite, backward_signature(op)).cases(FLOAT32)
    assert len({case.message for case in cases if case.message}) == len(op.require)
    assert any(case.name.startswith("finite") for case in cases) == bool(op.gradients)
    for case in (case for case in cases if case.name.startswith(("plain", "finite"))):
        for bounds in (b for listed in case.outputs for b in listed or () if b.dtype == FLOAT32):
            terms = max(tensor.values.size for listed in case.inputs for tensor in listed)
            width = 1e-4 * max(terms / max(bounds.low.size, 1), 1)  # For each term of a sum.
            assert np.all(bounds.high - bounds.low <= width), case.name
