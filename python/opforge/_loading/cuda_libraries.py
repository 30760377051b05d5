"""Tells the library where pip may have put cuBLAS and NVRTC, which it loads at their first use."""

import os
from importlib.util import find_spec

from opforge import _core


def prefer_pips_copies() -> None:
    spec = find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        _core.prefer_cuda_libraries_in(os.fsencode(folder))
