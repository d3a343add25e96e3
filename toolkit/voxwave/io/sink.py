"""Where the blocks of a result go."""

from abc import ABC, abstractmethod

from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box


class Sink(ABC):
    """An array being written. Boxes come from any thread, in any order, each sample once."""

    #: What the format made of the data, once it is finished.
    warnings: tuple[str, ...] = ()
    #: Whether several threads write to it faster than one.
    is_parallel = False

    @abstractmethod
    def write(self, box: Box, data: HostArray) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Complete the file, once every box is written."""

    def close(self) -> None:  # noqa: B027
        """Let go of temporary files, whether finished or not."""
