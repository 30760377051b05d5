"""Hands the C++ module the functions that it calls, so that it need import none of this package."""

from opforge import _core
from opforge._array_api import indexing, writes
from opforge._interchange import arrays, sizes
from opforge._loading import plugins


def hand_to_core() -> None:
    _core.set_helpers(
        as_tensor=arrays.as_tensor,
        get_items=indexing.get_item,
        set_items=indexing.set_item,
        set_view=writes.set_item,
        overwrite=writes.overwrite,
        built_in_derivatives=plugins.built_in_derivatives,
        unknown_size=sizes.UnknownSize,
        unknown_size_error=sizes.UnknownSizeError,
    )
