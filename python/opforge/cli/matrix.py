"""The test matrix without GoogleTest."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from opforge import _core
from opforge.codegen.cases.files import write_cases
from opforge.codegen.check import Checked

try:
    from opforge import _matrix
except ImportError as error:
    raise ImportError(
        "`opforge test` needs yaml-cpp. Install that (apt install libyaml-cpp-dev), and then "
        f"opforge again. ({error})"
    ) from None


def run_matrix(checked: Checked, catalogue: _core.Catalogue, only: Sequence[str] | None) -> bool:
    """Prints each failure and a table, and says whether all that ran has passed."""
    forward = catalogue.descriptors
    descriptors = {d.name: d for d in (*forward, *filter(None, (d.backward for d in forward)))}
    _core.set_num_threads(max(_core.num_threads(), 2))  # Or no case would be threaded.
    with tempfile.TemporaryDirectory(prefix="opforge") as folder:
        suites, run = (
            write_cases(checked, Path(folder)),
            _matrix.Run(catalogue, os.fsencode(folder)),
        )
        print(end=_matrix.heading())
        for suite in suites:
            for dtype in (name for name in suite.layouts if only is None or name in only):
                print(
                    end=run.line(descriptors[suite.name], dtype, suite.layouts[dtype]), flush=True
                )
    print(end=run.totals)
    return run.has_passed
