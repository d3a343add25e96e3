"""Helpers that several test files share."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from preloading import Preloaded
from voxwave.cuda.runtime import load_cupy
from voxwave_cli.call import Call
from voxwave_cli.main import run

ROOT = Path(__file__).resolve().parents[1]
CORPUS = Path(os.environ.get("VOXWAVE_CORPUS") or ROOT.parent / "shared" / "corpus")
COMMAND = [sys.executable, "-m", "voxwave_cli"]
SCIPY_MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
ALL_MODES = [*SCIPY_MODES, "normalize"]


@dataclass(frozen=True)
class Device:
    name: str

    def put(self, array):
        return load_cupy().asarray(array) if self.name == "gpu" else array

    def get(self, array):
        assert isinstance(array, np.ndarray) == (self.name == "cpu")
        return array.get() if self.name == "gpu" else array

    def run(self, function, array, *args, **options):
        return self.get(function(self.put(np.asarray(array)), *args, **options))


CPU, GPU = Device("cpu"), Device("gpu")


def noise(shape, dtype="float32", seed=0):
    """Floats in [0, 1), or integers over the type's range."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        native = dtype.newbyteorder("=")
        return random.integers(limits.min, limits.max, shape, native, endpoint=True).astype(dtype)
    values = np.asarray(random.random(shape))
    if dtype.kind == "c":
        values = values + 1j * random.random(shape)
    return np.asarray(values > 0.5 if dtype.kind == "b" else values.astype(dtype))


def assert_close(actual, expected, span=1.0):
    """Within the documented bound, as a fraction of the data's range."""
    assert actual.shape == np.shape(expected)
    bound = 1e-5 if actual.real.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound * span)


def corpus(name):
    if not (CORPUS / name).exists():
        pytest.skip("the corpus of public files is absent")
    return CORPUS / name


def case(name):
    """A small made-up file that lies beside the corpus."""
    return corpus(f"../cases/{name}")


def environment(**changes):
    # Without bytecode, each command would compile its source anew.
    unset = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "VOXWAVE_DEVICE")
    env = {"VOXWAVE_WARM": "off"} | {k: v for k, v in os.environ.items() if k not in unset}
    roots = [str(ROOT / "toolkit"), str(ROOT / "cli"), *filter(None, [env.get("PYTHONPATH")])]
    return {**env, "PYTHONPATH": os.pathsep.join(roots), **changes}


# As the command has it. Idle threads of OpenBLAS would spin on the cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
IMPORTS = """
import contextlib, importlib, pkgutil
import voxwave.io, voxwave.ops, voxwave_cli.main, voxwave_cli.running
names = ["cv2", "scipy.fft", "scipy.ndimage", "scipy.sparse", "h5py", "zarr"]
for package in voxwave.io, voxwave.ops:
    names += [one.name for one in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
for name in names:
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
"""
_PRELOADED = Preloaded(IMPORTS, environment())


def preloaded_command():
    """Return what does as COMMAND does, in a process of its own that need not import anything."""
    return _PRELOADED.standing_in(COMMAND)


def voxwave_command(line, *paths, status=0, env=None, **options):
    """Run the command in a process of its own. Stderr comes back as text, and stdout as bytes."""
    # A fork would not inherit what that function does.
    command = COMMAND if "preexec_fn" in options else preloaded_command()
    options = {"stdout": subprocess.PIPE, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [*command, *shlex.split(line), *map(str, paths)],
        stderr=subprocess.PIPE,
        env=environment(**(env or {})),
        timeout=300,
        **options,
    )
    done.stderr = done.stderr.decode(errors="replace")
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr or "--debug" in line, done.stderr
    return done


def _run_here(arguments):
    with (
        open(os.devnull, "rb") as nothing,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile("w+", errors="replace") as messages,
    ):
        with Call((nothing.fileno(), output.fileno(), messages.fileno())) as call:
            status = run(call, arguments)
        output.seek(0)
        messages.seek(0)
        return subprocess.CompletedProcess(arguments, status, output.read(), messages.read())


def command_here(line, *paths, status=0):
    """Do what ``voxwave_command`` does in this process, which spares the time to start one."""
    done = _run_here([*shlex.split(line), *map(str, paths)])
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def call_here(line):
    """Run the command in this process. Gives its status and its stderr."""
    done = _run_here(shlex.split(line))
    return done.returncode, done.stderr


def ok(line):
    """Run a command in this process, and return its messages."""
    status, messages = call_here(line)
    assert status == 0, messages
    return messages


def refused(line, status=1):
    """Run a command that must fail, and return its messages."""
    actual, messages = call_here(line)
    assert actual == status and "Traceback" not in messages, messages
    return messages


def do(*steps):
    """Return the options of a chain with these steps."""
    return " ".join(f"--do {shlex.quote(step)}" for step in steps)


def shell(script, status=0, **env):
    """Run a bash script in which each `voxwave` is a process of its own."""
    prelude = f'set -eo pipefail; voxwave() {{ {shlex.join(preloaded_command())} "$@"; }}; '
    done = subprocess.run(
        ["bash", "-c", prelude + script],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=environment(**env),
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stderr
    return done


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def info(path, options=""):
    return json.loads(command_here(f"info --json {options}", path).stdout)
