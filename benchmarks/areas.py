"""Which of the results docs/performance.md, its chart and the README show.

To show another figure, add a Line to an area. A new area also needs a pair of markers on the page.
"""

from typing import NamedTuple

S, MS, FLOORS = "s", "ms", "× floor"


class Line(NamedTuple):
    """A job, and where its two times stand in results.toml."""

    job: str
    peer: str
    unit: str
    table: str
    #: A pattern for the cells of the row, joined by "|". The first row that has it counts.
    row: str
    column: str = "voxwave"
    #: Where these are empty they are ours; one cell then holds "ours / the peer's".
    peer_column: str = ""
    peer_row: str = ""
    #: The job in words that stand alone, if the README shows it.
    headline: str = ""


def _command(job: str, peer: str, row: str, table: str = "files", headline: str = "") -> Line:
    return Line(job, peer, S, table, row, "voxwave, s", "peer, s", headline=headline)


def _warm(job: str, peer: str, row: str) -> Line:
    return Line(job, peer, S, "warm", row, "warm, s", "script, s")


def _filter(job: str, peer: str, row: str, sigma: int) -> Line:
    ours, theirs = f"{row}.voxwave", f"{row}.{peer}"
    return Line(job, peer, FLOORS, "filters-gpu", ours, f"σ = {sigma}", "", theirs)


def _on_gpu(job: str, table: str, row: str, headline: str = "") -> Line:
    return Line(job, "CuPy", FLOORS, table, row, peer_column="CuPy", headline=headline)


def _on_cpu(job: str, peer: str, table: str, row: str, column: str = "peer") -> Line:
    return Line(job, peer, MS, table, row, peer_column=column)


FILES = [
    _command(
        "a plate to a table of cells",
        "tifffile, CuPy, cuCIM and pandas",
        "^a plate.*one call",
        "jobs",
        "384 images of 2048² to labels and a table of cells",
    ),
    _command("the same in two calls", "the same script", "^a plate.*two calls", "jobs"),
    _command(
        "a 1 GiB volume to a table of cells",
        "the same script",
        "^a volume.*one call",
        "jobs",
        "a 1 GiB volume to labels and a table of cells",
    ),
    _command("the volume in two calls", "the same script", "^a volume.*two calls", "jobs"),
    _command("ΔF/F of 2048 frames of 512²", "a CuPy script", "^ΔF", "jobs"),
    _command("a band filter of 384 channels × 2²⁰", "a CuPy script", "^a band", "jobs"),
    _command("12 images to labels, with no GPU", "an OpenCV script", "^the chain", "jobs-cpu"),
    _command(
        "smooth a 1 GiB TIFF stack",
        "tifffile and CuPy",
        "^TIFF",
        headline="smooth a 1 GiB TIFF stack, file to file",
    ),
    Line(
        "deconvolve 128×1024×1024",
        "a CuPy script",
        S,
        "deconvolve-files",
        "^voxwave",
        "seconds",
        peer_row="^a CuPy",
    ),
    _command("smooth a 1 GiB Zarr store", "tensorstore and CuPy", "^Zarr"),
    _command(
        "smooth 200 stacks of 4 MB",
        "one CuPy script that loops",
        "^200",
        headline="smooth 200 stacks of 4 MB, file to file",
    ),
    _command("smooth one stack of 4 MB", "a SciPy script", "^one stack", "small"),
    _warm("one stack of 4 MB, warm", "a SciPy script", "^one stack"),
    _warm("the 1 GiB stack, warm", "tifffile and CuPy", "1 GiB"),
    _warm("`make -j16` over 200 stacks, warm", "a SciPy script for each", "^`make"),
    Line(
        "smooth a CSV of a million rows",
        "a NumPy script",
        S,
        "text",
        "^seconds",
        "`voxwave smooth`",
        "the script",
    ),
    Line("read 8M entries of Matrix Market", "SciPy", MS, "matrix-market", "^by row", "reading"),
    Line(
        "solve a Poisson problem of 200³",
        "a CuPy script",
        S,
        "solve-command-gpu",
        "³",
        peer_column="a CuPy script",
    ),
    Line(
        "solve one of 100³, with no GPU",
        "a SciPy script",
        S,
        "solve-command-cpu",
        "³",
        peer_column="a SciPy script",
    ),
    Line(
        "smooth 1 GiB on two Dask workers",
        "dask-image",
        S,
        "cluster-cpu",
        "^voxwave.2",
        "s",
        peer_row="^dask",
    ),
]

GPU = [
    _filter("smooth 512³, σ = 2", "cuCIM", "^smooth 512³", 2),
    _filter("smooth 8192×16384, σ = 2", "cuCIM", "^smooth 8192×16384", 2),
    _filter("log 512³, σ = 2", "cuCIM", "^log 512³", 2),
    Line(
        "smooth 512³, σ = 2, 10, 10",
        "cuCIM",
        FLOORS,
        "filters-confocal",
        "^smooth",
        peer_column="cuCIM",
    ),
    _on_gpu("median 3×3×3 of 512³ uint16", "objects-gpu", "^median 3×3×3"),
    Line(
        "median 1×15×15 of 32 uint16 planes",
        "CuPy",
        MS,
        "windows-peers",
        "^median",
        peer_column="CuPy",
    ),
    Line(
        "erosion of those by a ball of 1×31×31",
        "CuPy",
        MS,
        "windows-peers",
        "^ball",
        peer_column="CuPy",
    ),
    _on_gpu("top-hat 1×31×31 of 512³ uint16", "objects-gpu", "^top-hat"),
    _on_gpu("label 512³, a tenth of it objects", "label-gpu", "512³, 10% blobs"),
    _on_gpu("label 512³, half of it objects", "label-gpu", "512³, 50% blobs"),
    _on_gpu("label 512³ of noise", "label-gpu", "512³, 50% noise"),
    Line(
        "fill the holes of 512³, and label it",
        "CuPy",
        MS,
        "label-split-gpu",
        "fill-holes",
        "voxwave, ms",
        "CuPy, ms",
    ),
    Line("distance map of 512³", "CuPy", FLOORS, "distances-gpu", "a tenth", peer_column="peer"),
    Line(
        "distance map of a large ball", "CuPy", FLOORS, "distances-gpu", "ball", peer_column="peer"
    ),
    Line(
        "expand 512³ labels by 5", "cuCIM", FLOORS, "distances-gpu", "^expand", peer_column="peer"
    ),
    Line(
        "count, mean and centroid of 7,000 objects",
        "cuCIM",
        MS,
        "objects-measured",
        "centroid",
        peer_column="cuCIM",
    ),
    _on_gpu("rotate 512³ about z, linear", "affine-gpu", "^linear, about z"),
    _on_gpu("rotate 512³ about y, cubic", "affine-gpu", "^cubic, about y"),
    _on_gpu("transpose 512³", "affine-gpu", "^transpose to XYZ"),
    Line("align 512 frames of 512²", "cuCIM", MS, "align-gpu", "^voxwave", "ms", peer_row="^cuCIM"),
    Line(
        "deconvolve, a round on 128×1024×1024",
        "CuPy",
        MS,
        "deconvolve-gpu",
        "^128",
        peer_column="CuPy, kept transforms",
    ),
    _on_gpu("calc, a flat field on 512³", "calc-gpu", "planes"),
    _on_gpu("a maximum projection of 512³", "calc-gpu", "max. over the first"),
    _on_gpu("compare two arrays of 2²⁸", "compare-gpu", "array"),
    Line("fft, batches of 1024", "`cupy.fft`", FLOORS, "fft-long", "of 1024", "complex forward"),
    Line("inverse fft, 512³", "`cupy.fft`", FLOORS, "fft-long", "^512³", "complex inverse"),
    _on_gpu(
        "Welch's spectrum of 8 × 2²⁴",
        "signals-gpu",
        "^Welch",
    ),
    _on_gpu("filter 8 × 2²⁴ with 1001 taps", "signals-gpu", "^1001"),
    _on_gpu("a recursive band pass of 8 × 2²⁴, causal", "running-gpu", "causal, 8 long"),
    _on_gpu("the same, forwards and back", "running-gpu", "and back, 8 long"),
    _on_gpu("cumsum of 8 × 2²⁴", "running-gpu", "cumsum., 8 long"),
    _on_gpu("a box mean of 31³ on 512³", "running-gpu", "of 31³"),
    _on_gpu("a box mean of 101³ on 512³", "running-gpu", "of 101³"),
    _on_gpu("resample 8 × 2²⁴, 48 to 44.1 kHz", "signals-gpu", "^48 kHz"),
    Line(
        "interp, 2²⁶ random queries, float64",
        "CuPy",
        FLOORS,
        "interp-gpu",
        "random.*1000 knots",
        "linear",
        "`cupy.interp`",
    ),
    Line(
        "spmv, a stencil of 117M entries",
        "cuSPARSE",
        MS,
        "spmv-float32",
        "^7-point",
        "A·x",
    ),
    Line("spmv, 67M scattered, float64", "cuSPARSE", MS, "spmv-float64", "random", "A·x"),
    Line("solve, a round of CG on 256³", "CuPy", MS, "solve-gpu", "^CG on 256", peer_column="CuPy"),
    Line("solve, a round of CG on 64³", "CuPy", MS, "solve-gpu", "^CG on 64", peer_column="CuPy"),
    Line("solve, a round of LSMR on 256³", "CuPy", MS, "solve-gpu", "^LSMR", peer_column="CuPy"),
]

CPU = [
    _on_cpu("smooth 128×512×512, σ = 2", "SciPy", "filters-cpu", "^smooth 128", "SciPy")._replace(
        headline="smooth 128×512×512 at σ = 2, on the CPU"
    ),
    _on_cpu("smooth 8192×8192, σ = 2", "OpenCV", "filters-cpu", "^smooth 8192", "OpenCV"),
    Line(
        "spots in 64×256×256",
        "scikit-image",
        S,
        "spots-cpu",
        "^64",
        peer_column="`blob_log`",
        headline="find spots in 64×256×256, on the CPU",
    ),
    _on_cpu("median 3×3×3 of 32×512×512", "SciPy", "objects-cpu", "^median 3×3×3"),
    _on_cpu("label 32×512×512", "SciPy", "objects-cpu", "^label"),
    _on_cpu(
        "split the objects of 32×512×512",
        "SciPy and scikit-image",
        "label-split-cpu",
        "32×512×512",
        "SciPy and scikit-image",
    ),
    _on_cpu("rotate 2048², linear", "SciPy", "affine-cpu", "^linear, 2048", "SciPy"),
    Line("align 32 frames of 512²", "scikit-image", MS, "align-cpu", "^vox", "ms", peer_row="^sci"),
    Line(
        "deconvolve 32×128×128, to the same fit",
        "scikit-image",
        MS,
        "deconvolve-cpu",
        "^32",
        "voxwave, 20 rounds",
        "scikit-image, 50",
    ),
    _on_cpu("distance map of 64×256×256", "SciPy", "distances-cpu", "^distance"),
    _on_cpu("expand 64×256×256 labels by 5", "scikit-image", "distances-cpu", "^expand"),
    _on_cpu("skeleton of 64×256×256", "scikit-image", "distances-cpu", "^skeleton"),
    _on_cpu("all shapes of 512 objects in 1024²", "scikit-image", "shapes-cpu", "all shapes.512"),
    _on_cpu("moments of 261 objects in 64×256×256", "scikit-image", "shapes-cpu", "^64.*no hulls"),
    _on_cpu("calc, a flat field on 256×512×512", "numexpr", "calc-cpu", "^`.x - d"),
    _on_cpu("a mean projection of 256×512×512", "NumPy", "calc-cpu", "mean. over the first"),
    Line("fft, 256³", "SciPy", MS, "fft-cpu", "³", "`auto`", "`scipy.fft`"),
    _on_cpu("Welch's spectrum of 8 × 2²¹", "SciPy", "signals-cpu", "^Welch"),
    Line(
        "resample 8 × 2²¹, 48 to 44.1 kHz",
        "soxr",
        MS,
        "signals-cpu",
        "^48 kHz",
        peer_column="peer",
        peer_row="soxr",
    ),
    _on_cpu("a zero-phase band pass of 8 × 2²¹", "SciPy", "running-cpu", "and back, 8 long"),
    _on_cpu("a box mean of 31³ on 256³", "SciPy", "running-cpu", "of 31³"),
    _on_cpu("a rolling median of 1001 on 2²²", "pandas", "running-cpu", "median of 1001"),
    _on_cpu("peaks by prominence in 2²²", "SciPy", "running-cpu", "peaks. by"),
    _on_cpu("interp, 2²² random queries", "NumPy", "interp-cpu", "random.*1000 knots"),
    Line("spmv, a stencil of 10M entries", "SciPy", MS, "spmv-cpu", "^7-point", "A·x"),
    _on_cpu("solve, a round of CG on 128³", "SciPy", "solve-cpu", "^CG on 128", "SciPy"),
]

#: By the name of each one's marker on the page: its heading in the chart, and its lines.
AREAS = {
    "files": ("From file to file", FILES),
    "gpu": ("On the GPU", GPU),
    "cpu": ("On the CPU", CPU),
}
#: Tables of results.toml that the page shows whole, each under a marker of its own name.
WHOLE = (
    "first-call",
    "jobs-tenfold",
    "cluster-job-cpu",
    "cluster-job-gpu",
    "formats",
    "filters-sweep",
    "filters-gaps",
    "scaling",
    "windows-gpu",
    "windows-cpu",
)
