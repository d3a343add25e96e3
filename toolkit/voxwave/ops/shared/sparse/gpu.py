"""Products on the GPU: one kernel over the tiles, and a small one for the rows that they split."""

import struct
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.csr import Csr
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.counter import zeroed_counter
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.shared.sparse.tiles import Tiles, cut_into_tiles

#: The quickest on an H100, by how the columns are stored and by the size of a value.
VECTOR_LAYOUTS = {
    coding: {
        size: {"THREADS": 256, "DEPTH": depth, "MIN_BLOCKS": blocks}
        for size, (depth, blocks) in zip((4, 8, 16), layouts, strict=True)
    }
    for coding, layouts in {
        "plain": ((4, 8), (4, 4), (4, 4)),
        "paged": ((8, 8), (4, 8), (4, 4)),
        "striped": ((6, 8), (4, 8), (4, 4)),
    }.items()
}
PANEL_LAYOUT = {"THREADS": 128, "MIN_BLOCKS": 8, "DEPTH": 4, "LONG_ROW": 32}
PANEL_CAPACITY = 256
_THREADS = 256
# As in rows.cu.
_ROW_LANES = 8
# A smaller matrix lies in the cache, so 16-bit columns would save nothing.
FEWEST_PAGED = 2**20
_RUN_PAGE = 512
_RUN_PAGES = 128
SPREAD_LAYOUT = {"THREADS": 1024, "DEPTH": 4, "TOLL": 100}
# Copying x pays if more than this share of the entries would miss the cache, and if x is too long
# for that cache but short against the entries.
_MISSES_TO_SPREAD = 0.7
_FEWEST_STRIPES = 8
_ENTRIES_A_COLUMN = 4


class _Stripes(NamedTuple):
    """What spread.cu needs."""

    length: int
    starts: Block
    copied: Block


class _Form(NamedTuple):
    """The matrix as one kernel reads it."""

    tiles: Tiles
    columns: Block
    #: None unless ``columns`` holds the codes of pages.cu or of stripes.cu.
    pages: Block | None = None
    stripes: _Stripes | None = None


class _Launches(NamedTuple):
    #: With the number of copies of x that it makes.
    spread: tuple[Launch, int] | None
    product: Launch
    joins: Launch | None
    #: The bytes that the parts of split rows take.
    parts_size: int


class Multiplier:
    def __init__(self, matrix: Csr, device: int) -> None:
        self._matrix = matrix
        self._device = device
        self._types = (matrix.offsets.dtype, matrix.columns.dtype, matrix.values.dtype)
        self._gpu = describe_gpu(device)
        #: By the type of a vector; None stands for a panel.
        self._forms: dict[DType | None, _Form] = {}
        self._kept: dict[tuple[DType, int, int], _Launches] = {}

    def multiply(
        self, x: Block, width: int, alpha: complex, beta: complex, y: Block | None, out: Block
    ) -> None:
        dtype = out.dtype
        pointers = (0 if y is None else y.data.ptr, out.data.ptr)
        alignment = 16 | width * dtype.itemsize | x.data.ptr | pointers[0] | pointers[1]
        together = (alignment & -alignment) // dtype.itemsize if width > 1 else 1
        spread, product, joins, parts_size = self._launches(dtype, width, together)
        if spread:  # first, so that the GPU starts early
            launch, count = spread
            given = x
            x = load_cupy().empty(count, dtype)
            launch(self._device, given, x)
        parts = load_cupy().cuda.alloc(parts_size) if joins else None
        packed = struct.pack("4Q", *pointers, parts.ptr if parts else 0, width)
        result = by_value(packed, _factors(alpha, beta, dtype))
        self._run(product, joins, x, result, parts)

    def with_dots(self, x: Block, out: Block) -> tuple[Callable[[], None], Block] | None:
        """Return what sets ``out`` to A·x for these two vectors, and the terms of xᴴ·A·x it leaves.

        That is None where the kernel reads copies of x, and not x itself.
        """
        dtype = out.dtype
        spread, plain, joins, parts_size = self._launches(dtype, 1, 1)
        if spread:
            return None
        cupy = load_cupy()
        dots = cupy.empty(plain.blocks, np.float64)
        parts = cupy.empty(parts_size, np.uint8)
        fused = replace(plain.kernel, macros=(*plain.kernel.macros, ("DOT", 1)))
        product = replace(plain, kernel=fused, arguments=(*plain.arguments, dots))

        result = by_value(
            struct.pack("4Q", 0, out.data.ptr, parts.data.ptr, 1), _factors(1.0, 0.0, dtype)
        )
        return partial(self._run, product, joins, x, result, parts), dots

    def _run(
        self, product: Launch, joins: Launch | None, x: Block, result: Any, parts: Any
    ) -> None:
        """``result`` holds the address of ``parts``, which must live until the launches."""
        product(self._device, x, result)
        if joins:
            joins(self._device, result)

    def survey_rows(self) -> tuple[Any, Any]:
        """Return the diagonal, and the squared length of each row, on the host."""
        matrix = self._matrix
        rows = matrix.shape[0]
        cupy = load_cupy()
        diagonal = cupy.empty(rows, matrix.values.dtype)
        squares = cupy.empty(rows, np.float64)
        arguments = (*matrix[:3], diagonal, squares, np.int64(rows))
        self._launch("rows", diagonal.dtype, {}, _ROW_LANES * rows, *arguments)(self._device)
        return diagonal.get(), squares.get()

    def _launches(self, dtype: DType, width: int, together: int) -> _Launches:
        key = (dtype, width, together)
        if key not in self._kept:
            self._kept[key] = self._make_launches(*key)
        return self._kept[key]

    def _make_launches(self, dtype: DType, width: int, together: int) -> _Launches:
        matrix = self._matrix
        rows = np.int64(matrix.shape[0])
        tiles, columns, pages, stripes = self._form(dtype if width == 1 else None)
        arrays = (tiles.edges, matrix.offsets, columns, matrix.values)
        if width == 1:
            if stripes:
                coding = "striped"
            elif pages is None:
                coding = "plain"
            else:
                coding = "paged"
            flags = {"PAGED": int(coding == "paged"), "STRIPED": int(coding == "striped")}
            layout = VECTOR_LAYOUTS[coding][dtype.itemsize] | flags
            threads = tiles.number * layout["THREADS"]
            product = self._launch("vector", dtype, layout, threads, *arrays, pages, rows)
        else:
            lanes = min(1 << (width // together - 1).bit_length(), 32)
            counts = np.int64(tiles.number), np.int64(ceil_div(width, lanes * together))
            layout = {**PANEL_LAYOUT, "LANES": lanes, "WIDTH": together}
            threads = 32 * int(counts[0] * counts[1])
            product = self._launch("panel", dtype, layout, threads, *arrays, rows, *counts)
        joins = None
        if count := len(tiles.joins):
            # A whole warp for each value pays only where some row is split very often.
            if tiles.most_parts > 256 * min(width, 8):
                lanes = 32
            elif width == 1:
                lanes = 4
            else:
                lanes = 1
            threads = count * width * lanes
            joins = self._launch(
                "joins", dtype, {"LANES": lanes}, threads, tiles.joins, np.int64(count)
            )
        spread = stripes and (self._spread(dtype, stripes), len(stripes.copied))
        return _Launches(spread, product, joins, 2 * tiles.number * width * dtype.itemsize)

    def _form(self, vector: DType | None) -> _Form:
        if vector not in self._forms:
            form = None if vector is None else self._coded_form(vector)
            if form is None:
                capacity = PANEL_CAPACITY if vector is None else _capacity(vector, "plain")
                form = _Form(cut_into_tiles(self._matrix, capacity), self._matrix.columns)
            load_cupy().cuda.get_current_stream().synchronize()  # the next call may use another
            self._forms[vector] = form
        return self._forms[vector]

    def _coded_form(self, vector: DType) -> _Form | None:
        cupy = load_cupy()
        columns = self._matrix.columns
        if len(columns) < FEWEST_PAGED:
            return None
        tiles = cut_into_tiles(self._matrix, _capacity(vector, "paged"))
        codes = cupy.empty(len(columns), np.uint16)
        pages = cupy.empty((tiles.number, 32), columns.dtype)
        failed = zeroed_counter(self._device)
        arguments = (tiles.edges, columns, codes, pages, failed.addresses, np.int64(tiles.number))
        self._launch("pages", vector, {}, 32 * tiles.number, *arguments)(self._device)
        if failed.read():
            return self._striped_form(vector, codes)
        return _Form(tiles, codes, pages)

    def _striped_form(self, vector: DType, codes: Block) -> _Form | None:
        cupy = load_cupy()
        columns = self._matrix.columns
        width = self._matrix.shape[1]
        length = min((self._gpu.shared_memory // 1024 - 1) * 1024 // vector.itemsize, 2**16)
        count = ceil_div(width, length)
        most = _RUN_PAGES - _capacity(vector, "striped") // _RUN_PAGE
        if not (
            _FEWEST_STRIPES <= count <= most and _ENTRIES_A_COLUMN * width <= len(codes) < 2**30
        ):
            return None
        # Speed is not worth running out of memory for.
        if len(codes) * (vector.itemsize + 2) > self._gpu.memory // 8:
            return None
        tiles = cut_into_tiles(self._matrix, _capacity(vector, "striped"))
        runs = cupy.zeros((count, tiles.number + 1), np.int32)
        misses = zeroed_counter(self._device)

        def run_phase(phase: int, *arrays: Block) -> None:
            numbers = misses.addresses, np.int32(length), np.int32(count)
            layout = {"PHASE": phase, "THREADS": _THREADS}
            threads = tiles.number * _THREADS
            self._launch(
                "stripes", vector, layout, threads, tiles.edges, columns, *arrays, *numbers
            )(self._device)

        run_phase(0, runs, None, None, None)
        if misses.read() < _MISSES_TO_SPREAD * len(codes):
            return None
        runs[:, -1] = -runs.sum(axis=1) % 4  # so that no 16 bytes of copies span two stripes
        starts = cupy.zeros(runs.size + 1, np.int32)
        cupy.cumsum(runs.ravel(), dtype=np.int32, out=starts[1:])
        copied = cupy.zeros(int(starts[-1]), np.uint16)
        pages = cupy.zeros((tiles.number, _RUN_PAGES), np.int32)
        run_phase(1, starts, copied, codes, pages)
        return _Form(
            tiles, codes, pages, _Stripes(length, starts[:: tiles.number + 1].copy(), copied)
        )

    def _spread(self, dtype: DType, stripes: _Stripes) -> Launch:
        sizes = (
            np.int64(self._matrix.shape[1]),
            np.int32(stripes.length),
            np.int32(len(stripes.starts) - 1),
        )
        chosen = kernel("spread", *self._types, dtype, **SPREAD_LAYOUT)
        threads = (SPREAD_LAYOUT["THREADS"],)
        shared = stripes.length * dtype.itemsize
        return Launch(
            chosen,
            self._gpu.multiprocessors,
            threads,
            shared,
            (stripes.copied, stripes.starts, *sizes),
        )

    def _launch(
        self, name: str, value: DType, layout: dict[str, int], threads: int, *arguments: Any
    ) -> Launch:
        each = layout.get("THREADS", _THREADS)
        if layout.get("MIN_BLOCKS", 0) * each > self._gpu.resident_threads:
            layout = {**layout, "MIN_BLOCKS": self._gpu.resident_threads // each}
        chosen = kernel(name, *self._types, value, **layout)
        return Launch(chosen, ceil_div(threads, each), (each,), 0, arguments)


@lru_cache(maxsize=16, typed=True)
def _factors(alpha: complex, beta: complex, dtype: DType) -> bytes:
    with np.errstate(over="ignore"):
        return np.array((alpha, beta), dtype).tobytes()


def _capacity(vector: DType, coding: str) -> int:
    layout = VECTOR_LAYOUTS[coding][vector.itemsize]
    return layout["THREADS"] * layout["DEPTH"]


@cache
def kernel(
    name: str, offset: DType, column: DType, entry: DType, value: DType, **layout: int
) -> Kernel:
    macros: dict[str, str | int] = {
        "REAL": "float" if value.char in "fF" else "double",
        "COMPLEX_MATRIX": int(entry.kind == "c"),
        "COMPLEX_RESULT": int(value.kind == "c"),
        "OFFSET": c_type(offset),
        "COLUMN": c_type(column),
        **layout,
    }
    return Kernel.of(__file__, name, **macros)
