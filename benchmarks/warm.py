"""Calls that a warm server takes: `python benchmarks/warm.py`. It needs a GPU, and make."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measuring import VOXWAVE
from reporting import Table, benchmark, main
from stacks import PEER, STACK, check, make_batch, make_stack, measure, smooth


def makefile(path: Path, source: Path, output: Path, command: list[object]) -> list[object]:
    """Gives the call of make."""
    targets = " ".join(str(output / one.name) for one in source.iterdir())
    recipe = shlex.join(map(str, command)).replace("IN", "$<").replace("OUT", "$@")
    rules = [
        f"all: {targets}",
        f"{output}/%: {source}/% | {output}\n\t{recipe}",
        f"{output}:\n\tmkdir $@",
    ]
    path.write_text("\n".join(rules) + "\n")
    return ["make", "-s", "-j16", "-f", path]


@benchmark("warm", device="gpu")
def calls(folder: Path) -> Iterator[Table]:
    small, large = make_batch(folder / "batch"), make_stack(folder / "in.tif", STACK)
    output, results = folder / "out.tif", folder / "results"
    # As pip installs it. python -m would add its own imports.
    VOXWAVE[1:] = [str(folder / "voxwave")]
    Path(VOXWAVE[1]).write_text(
        "import sys\nfrom voxwave_cli.entry import main\nsys.exit(main())\n"
    )
    ours = makefile(folder / "ours.mk", small.parent, results, smooth(Path("IN"), "OUT"))
    theirs = makefile(folder / "theirs.mk", small.parent, results, [*PEER, "scipy", "IN", "OUT", 2])
    cold = ["env", "VOXWAVE_WARM=off"]
    os.environ["VOXWAVE_WARM"] = str(folder / "server")
    rows = []

    def add(job: str, peer: str, script: float, cold: float, warm: float) -> None:
        rows.append([job, warm, cold, script, script / warm, peer])

    script, unaided = (one.seconds for one in measure([theirs, [*cold, *ours]], results, 1, False))
    [around] = measure([[*VOXWAVE, "warm", "--", *ours]], results, 3)
    check(small, results / "199.tif", 2)
    subprocess.run([*VOXWAVE, "warm", "start"], check=True)
    try:
        for job, peer, source in (
            ("one stack of 4 MB", "SciPy", small),
            ("the 1 GiB stack", "CuPy", large),
        ):
            call = smooth(source, output)
            times = measure(
                [[*PEER, peer.lower(), source, output, 2], [*cold, *call], call], output, 3
            )
            check(source, output, 2)
            add(job, peer, *(one.seconds for one in times))
        [served] = measure([ours], results, 3)
        check(small, results / "199.tif", 2)
    finally:
        subprocess.run([*VOXWAVE, "warm", "stop"], check=True)
    add("`make -j16` over 200 stacks of 4 MB", "SciPy", script, unaided, served.seconds)
    add("the same under `voxwave warm --`", "SciPy", script, unaided, around.seconds)
    yield Table("warm", ["job", "warm, s", "cold, s", "script, s", "speed-up", "the script"], rows)


if __name__ == "__main__":
    main()
