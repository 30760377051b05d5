"""Tells the library where pip may have put cuBLAS, which it loads at the first product on a GPU."""

import os
from importlib.util import find_spec

from opforge import _core


def prefer_pips_copy() -> None:
    spec = find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        _core.prefer_cublas_in(os.fsencode(folder))
