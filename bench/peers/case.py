"""One call of an op, as the benchmark times it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from codegen.cases.calls import Call
from codegen.cases.draws import Range
from codegen.catalogue.dtypes import DType
from codegen.catalogue.model import Catalogue, Op

SIZES = ("tiny", "cache", "memory")


def matrix(size: str, dtype: DType) -> tuple[int, int]:
    """A memory-sized one takes 64 MiB, whatever its dtype."""
    by_size = {"tiny": (4, 8), "cache": (1024, 1024), "memory": (4096 * 32 // dtype.bits, 4096)}
    return by_size[size]


@dataclass(frozen=True)
class Case:
    op: Op
    catalogue: Catalogue
    dtype: DType
    size: str
    call: Call
    backward: bool = False
    transposed: tuple[str, ...] = ()  # The inputs that are laid out by columns.
    ranges: Mapping[str, Range] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)  # Inputs with a dtype of their own.
    copied: bool = False  # The op gives a view, which each library then makes contiguous.
    compiled: bool = False

    @property
    def is_built_in(self) -> bool:
        return self.op.namespace == self.catalogue.built_in.namespace

    @property
    def given_attrs(self) -> list[str]:
        """Those that a user would write: the others have their defaults."""
        return [
            attr.name
            for attr in self.op.attrs
            if not attr.has_default or self.call.attrs[attr.name] != attr.default
        ]

    @property
    def name(self) -> str:
        op = self.op.name if self.is_built_in else f"{self.op.namespace}.{self.op.name}"
        shapes = ",".join(
            ("x".join(map(str, shape)) or "()") + ".T" * (name in self.transposed)
            for name, listed in self.call.shapes.items()
            for shape in listed
        )
        values = {name: self.call.attrs[name] for name in self.given_attrs} | dict(self.types)
        attrs = [
            f"{name}={getattr(value, 'name', value)}".replace(" ", "")
            for name, value in values.items()
            if value != self.dtype
        ]
        words = [op, "backward" * self.backward, self.dtype.name, self.size, shapes, *attrs]
        return " ".join(filter(None, [*words, "copied" * self.copied]))
