#!/usr/bin/env python3
"""Install voxwave as a user would, without extras, and run every example in its --help.

The tests import the source tree, so they cannot see a file or a dependency that the package lacks.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_ROOTS = ("toolkit", "cli")
PACKAGES = ("voxwave", "voxwave_cli")
SIGNS_OF_AN_EXTRA = ("--preview", "--scheduler")
# Any of these could make the checkout, or another install, stand in for the new one.
_HIDDEN = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "VOXWAVE_DEVICE")


class Failure(Exception):
    """What is wrong with the install."""


def attempt(*command: str | Path, cwd: Path, path: Path | None = None) -> tuple[int, str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _HIDDEN}
    env["VOXWAVE_WARM"] = str(cwd / "warm")  # not the user's own server
    if path:
        env["PATH"] = f"{path}{os.pathsep}{env['PATH']}"
    done = subprocess.run(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
    )
    return done.returncode, done.stdout, done.stderr


def run(*command: str | Path, cwd: Path) -> str:
    status, out, err = attempt(*command, cwd=cwd)
    if status:
        raise Failure(f"{' '.join(map(str, command))}: status {status}\n{out}{err}")
    return out


def copy_tracked_files(tree: Path) -> None:
    """With uncommitted edits, and without the build/ or egg-info that would hide an omission."""
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tree / name)


def install(source: str, tree: Path, scratch: Path) -> Path:
    """Returns the new environment's bin folder, and leaves what was installed in ``tree``."""
    bin_folder = scratch / "venv" / "bin"
    # This Python's pip serves, which saves installing another.
    venv.create(bin_folder.parent, symlinks=True)
    pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", bin_folder / "python", "-q"]
    if source == "wheel":
        copy_tracked_files(tree)
        run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, tree, cwd=scratch)
        (wheel,) = scratch.glob("voxwave-*.whl")
        requirement = str(wheel)
    else:
        tree.mkdir()
        run("git", "archive", "-o", scratch / "head.tar", "HEAD", cwd=ROOT)
        run("tar", "-xf", scratch / "head.tar", cwd=tree)
        requirement = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    # Compiling all of SciPy takes longer than compiling the few modules that get imported.
    run(*pip, "install", "--no-compile", requirement, cwd=scratch)
    return bin_folder


def faults_in_files(tree: Path, bin_folder: Path, scratch: Path) -> list[str]:
    def ask(code: str) -> Path:
        return Path(run(bin_folder / "python", "-c", code, cwd=scratch).strip()).resolve()

    site = ask("import sysconfig; print(sysconfig.get_path('purelib'))")
    expected = {Path(package, "py.typed") for package in PACKAGES} | {
        file.relative_to(tree / root)
        for root in SOURCE_ROOTS
        for pattern in ("*.py", "*.cu", "*.cuh")
        for file in (tree / root).rglob(pattern)
    }
    faults = [f"{name} is not installed" for name in sorted(expected) if not (site / name).exists()]
    for root in SOURCE_ROOTS:
        strays = [*site.glob(root), *site.glob(f"{root}.*")]
        faults += [f"{stray.name} landed in site-packages" for stray in strays]
    for package in PACKAGES:
        home = ask(f"import {package}; print({package}.__file__)")
        if not home.is_relative_to(scratch / "venv"):
            faults.append(f"{package} is imported from {home}")
    # The public names load lazily, so a plain import proves little.
    run(bin_folder / "python", "-c", "from voxwave import *", cwd=scratch)
    return faults


def faults_in_examples(command: str, tree: Path, bin_folder: Path, scratch: Path) -> list[str]:
    """In a folder of its own, and in order, since an example may read an earlier one's output."""
    folder = scratch / "runs" / (command or "voxwave")
    shutil.copytree(tree / "sample_data", folder / "sample_data")
    text = run(bin_folder / "voxwave", *command.split(), "--help", cwd=folder)
    examples = re.findall(r"^ *(voxwave .*)$", text, re.MULTILINE)
    faults, has_run = [], False
    for example in examples:
        bash = ("bash", "-eo", "pipefail", "-c", example)
        status, _, err = attempt(*bash, cwd=folder, path=bin_folder)
        if any(sign in example for sign in SIGNS_OF_AN_EXTRA):
            wanted = "status 1 and one line with 'pip install'"
            is_right = status == 1 and len(err.splitlines()) == 1 and "pip install" in err
        else:
            wanted, is_right = "status 0", status == 0
            has_run |= f"voxwave {command}" in example
        if not is_right:
            faults.append(f"{example}\n  expected {wanted}, but got status {status}\n{err}")
    if not has_run:
        faults.append(f"voxwave {command} --help has no example that runs without extras")
    return faults


def check(source: str, scratch: Path) -> str:
    tree = scratch / "tree"
    bin_folder = install(source, tree, scratch)
    faults = faults_in_files(tree, bin_folder, scratch)
    listing = "from voxwave_cli.main import cli; print(*cli.commands)"
    commands = run(bin_folder / "python", "-c", listing, cwd=scratch).split()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for found in pool.map(
            lambda command: faults_in_examples(command, tree, bin_folder, scratch), ["", *commands]
        ):
            faults += found
    if faults:
        raise Failure("\n".join(faults))
    return f"ran {', '.join(commands)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source",
        choices=["wheel", "git"],
        help="a wheel of the tracked files as they are now, or a git URL of HEAD",
    )
    source, started = parser.parse_args().source, time.monotonic()
    with tempfile.TemporaryDirectory(prefix="voxwave-install-") as name:
        scratch = Path(name).resolve()
        if scratch.is_relative_to(ROOT):
            sys.exit("the temporary folder is inside the checkout; point TMPDIR elsewhere")
        try:
            summary = check(source, scratch)
        except Failure as failure:
            sys.exit(f"The install from {source} is faulty:\n{failure}")
    print(f"The install from {source} works: {summary}, in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
