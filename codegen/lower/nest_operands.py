"""The tensors that one launch of loop nests is given."""

from dataclasses import dataclass

from ..catalogue.dtypes import DType
from ..kernel.typer import Typer, settled
from ..nests.model import Array, Fault, Statement
from ..nests.schedule import Launch


@dataclass(frozen=True)
class Operand:
    """With a writer, it has the type of that statement's value, so that the store rounds once."""

    array: Array
    writer: Statement | None = None

    def type(self, typer: Typer) -> DType:
        own = settled(typer.infer(self.array.like))
        return typer.natural(self.writer.value, own).type if self.writer else own


class Operands:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._outputs = launch.program.outputs
        self._of_signature = set(launch.program.arrays.values())
        statements = launch.statements
        reads = (Operand(array) for statement in statements for array in statement.sources)
        writes = (self.of(s.target, s) for s in statements if not s.is_check)
        self.all = list(dict.fromkeys([*reads, *writes]))
        self.faults = list(
            dict.fromkeys(s.target for s in statements if isinstance(s.target, Fault))
        )

    def of(self, array: Array, writer: Statement | None = None) -> Operand:
        is_stored = writer is not None and not writer.adds and array in self._outputs
        return Operand(array, writer if is_stored else None)

    def is_batched(self, array: Array) -> bool:
        """Scratch has one plain axis in place of those of `...`."""
        return array.is_batched and array in self._of_signature
