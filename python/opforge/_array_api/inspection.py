"""The Array API's inspection namespace."""

from typing import Any

from opforge import _core, ops
from opforge._array_api.dtypes import Kind, is_of_kind
from opforge._array_api.wrapping import named_in_errors
from opforge._core import Device, DType

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

_STANDARD_DTYPES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    "float32",
    "float64",
)


class Info:
    """What this build can do. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.max_rank(),
        }

    def default_device(self) -> Device:
        return Device("cpu")

    def devices(self) -> list[Device]:
        gpus = (Device(f"cuda:{index}") for index in range(_core.cuda_device_count()))
        return [self.default_device(), *gpus]

    @named_in_errors
    def default_dtypes(self, *, device: Device | str | None = None) -> dict[str, DType]:
        self._check(device)
        return {"real floating": ops.float64, "integral": ops.int64, "indexing": ops.int64}

    @named_in_errors
    def dtypes(
        self, *, device: Device | str | None = None, kind: Kind | None = None
    ) -> dict[str, DType]:
        """Those that the standard names, which leaves out the floats of 16 bits and less."""
        self._check(device)
        found = {name: getattr(ops, name) for name in _STANDARD_DTYPES}
        return {name: d for name, d in found.items() if kind is None or is_of_kind(d, kind)}

    def _check(self, device: Device | str | None) -> None:
        if device is not None and Device(device) not in self.devices():
            raise ValueError(f"the device {device} is not among {self.devices()}")


def __array_namespace_info__() -> Info:
    """The capabilities, devices and dtypes, in the form that the Array API gives them."""
    return Info()
