"""What the engine asks of a preview. It draws none itself."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

from voxwave.core.chain import Chain
from voxwave.core.errors import file_errors
from voxwave.core.inputs import Input
from voxwave.core.step import Report
from voxwave.io.publish.destination import Destination
from voxwave.io.sink import Sink


class Scene(NamedTuple):
    """An input, and what is done to it."""

    label: str
    source: Input
    #: None if there is no result to show.
    chain: Chain | None = None
    #: Gives what the last step reads: its main input for 0, and then its operands.
    last_input: Callable[[int], Input] | None = None


class Picture(Sink):
    """It reads what it needs of the input as it is made, and is then written like the output."""

    @abstractmethod
    def copy_from(self, result: Input) -> None:
        """Instead of being written, read what is needed from a finished output."""

    @abstractmethod
    def draw(self, file: IO[bytes], reports: Sequence[Report]) -> None: ...


Painter = Callable[[Scene], Picture]


@contextmanager
def previewing(
    painter: Painter | None, name: str | None, scene: Scene, reports: Sequence[Report] = ()
) -> Iterator[Picture | None]:
    """Draw a preview once the block has filled ``reports``, so that a fault costs no result."""
    if painter is None or name is None:
        yield None
        return
    with file_errors(f"write {name}"), Destination(name) as destination:
        with file_errors("read it"):
            picture = painter(scene)
        yield picture
        picture.draw(destination.file, reports)
        destination.commit()
