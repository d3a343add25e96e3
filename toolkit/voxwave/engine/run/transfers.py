"""Moving blocks between files and a GPU, piece by piece on all cores.

Each piece passes through a small pinned buffer. So pinning, which is slow, costs little, and no
block is ever whole in host memory.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from voxwave.core.blocks import Block
from voxwave.core.inputs import HostArray
from voxwave.cuda.pinned import pinned_bytes
from voxwave.cuda.runtime import load_cupy


class PinnedCopier:
    """A stream, a pinned buffer, and for pieces that are strided its twin on the GPU."""

    def __init__(self, size: int) -> None:
        self._cupy = load_cupy()
        self.stream = self._cupy.cuda.Stream(non_blocking=True)
        self._pinned = pinned_bytes(size)
        self._twin = None

    def staged(self, like: Block) -> HostArray:
        staged: HostArray = self._pinned[: like.nbytes].view(like.dtype).reshape(like.shape)
        return staged

    def upload(self, staged: HostArray, target: Block) -> None:
        landing = self._contiguous(target)
        landing.data.copy_from_host_async(staged.ctypes.data, staged.nbytes, self.stream)
        if landing is not target:
            with self.stream:
                target[...] = landing
        self.stream.synchronize()

    def download(self, source: Block) -> HostArray:
        leaving = self._contiguous(source)
        staged = self.staged(source)
        if leaving is not source:
            with self.stream:
                leaving[...] = source
        leaving.data.copy_to_host_async(staged.ctypes.data, staged.nbytes, self.stream)
        self.stream.synchronize()
        return staged

    def _contiguous(self, piece: Block) -> Block:
        if piece.flags.c_contiguous:
            return piece
        cuda = self._cupy.cuda
        # Outside any pool, since it outlives the run.
        self._twin = self._twin or cuda.MemoryPointer(cuda.Memory(self._pinned.size), 0)
        return self._cupy.ndarray(piece.shape, piece.dtype, self._twin)


#: By device and size. They are kept for the next call in this process.
_idle: defaultdict[tuple[int, int], list[PinnedCopier]] = defaultdict(list)


@contextmanager
def pinned_copier(device: int, size: int) -> Iterator[PinnedCopier]:
    idle = _idle[device, size]
    with load_cupy().cuda.Device(device):
        try:
            one = idle.pop()
        except IndexError:
            one = PinnedCopier(size)
        yield one
        idle.append(one)


def drop_odd_copiers(usual_size: int) -> None:
    for key in [key for key in _idle if key[1] != usual_size]:
        del _idle[key]
