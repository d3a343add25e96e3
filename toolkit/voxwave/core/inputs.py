"""What a step reads: an array that is open, and the value by which a step names one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from voxwave.core.blocks import Block, to_host
from voxwave.core.description import Description
from voxwave.core.limits import require_memory
from voxwave.core.regions import Box, Shape, index_of, shape_of, size_of, whole

HostArray = NDArray[Any]


class Input(ABC):
    """Any number of threads may read from it at once."""

    description: Description
    #: The shape of the parts that can only be decoded whole, and their size; 0 if there are none.
    grain: Shape
    grain_bytes: int = 0
    #: Those of a chunked array.
    chunks: Shape | None = None
    #: For a sparse input: its ``SparseMatrix``, beside the dense array that ``read`` gives.
    matrix: Any = None
    #: What is odd about the input, without being an error.
    warnings: tuple[str, ...] = ()

    @abstractmethod
    def read(self, box: Box, out: HostArray) -> None:
        """Fill ``out``, which has the box's shape and the description's type, and any strides."""

    def load(self, box: Box | None = None) -> HostArray:
        box = whole(self.description.shape) if box is None else box
        require_memory(size_of(box) * self.description.dtype.itemsize, "reading all of it")
        out = np.empty(shape_of(box), self.description.dtype)
        if out.nbytes:
            self.read(box, out)
        return out

    def require_unchanged(self) -> None:  # noqa: B027
        """Raise if its file has changed, since a result might then be a mix of two files."""

    def close(self) -> None:  # noqa: B027
        """Let go of its files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Opener(Protocol):
    #: For what the inputs of a batch decode.
    cache: Any

    def shared(self, operand: "Operand") -> Input:
        """Return the operand as an input, which is opened once a batch."""


class Operand(ABC):
    """A further input of a step, as a picklable and hashable value."""

    @abstractmethod
    def open(self, opener: Opener) -> Input: ...


@dataclass(frozen=True)
class _ChainInput(Operand):
    def open(self, opener: Opener) -> Input:
        raise NotImplementedError("bind_chain has it already")


#: The operand that stands for the main input of the whole chain.
CHAIN_INPUT = _ChainInput()


class HeldArray(Input, Operand):
    """An array that is in memory already, on either device."""

    def __init__(self, block: Block, description: Description | None = None) -> None:
        self.block = block
        self.description = description or Description.bare(block.shape, block.dtype)
        self.grain = (1,) * len(self.description.shape)

    def read(self, box: Box, out: HostArray) -> None:
        out[...] = to_host(self.block[index_of(box)])

    def open(self, opener: Opener) -> Self:
        return self
