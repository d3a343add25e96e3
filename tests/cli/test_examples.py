"""Everything that the README, the docs, --help and examples/ show is run here."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from support import COMMAND, ROOT, environment, records
from voxwave_cli.main import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def bash(here):
    """Runs a script beside the samples, with voxwave on the PATH."""
    os.symlink(ROOT / "sample_data", "sample_data")
    launcher = here / "bin" / "voxwave"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    launcher.chmod(0o755)
    env = environment(
        PATH=f"{launcher.parent}{os.pathsep}{os.environ['PATH']}", VOXWAVE_WARM=str(here / "warm")
    )

    def run(script):
        command = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr

    return run


def denoised_laplacian():
    return voxwave.log(voxwave.smooth(voxwave.read("sample_data/beads.tif"), 1), "0.3um").data


def test_the_makefile_workflow_builds_once(bash):
    make = f"make -f {shlex.quote(str(ROOT / 'examples/Makefile'))} -j2 RAW=sample_data"
    bash(f"{make}; {make}")
    np.testing.assert_array_equal(tifffile.imread("results/log/beads.tif"), denoised_laplacian())
    assert len(records("results/timings.jsonl")) == 2 * len(list(Path("sample_data").glob("*.tif")))


def test_the_shell_pipeline(bash):
    bash(f"{shlex.quote(str(ROOT / 'examples/pipeline.sh'))} sample_data/beads.tif out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), denoised_laplacian())


@pytest.mark.parametrize("command", [cli, *cli.commands.values()], ids=lambda command: command.name)
def test_the_examples_in_help_run(bash, command):
    examples = re.findall(r"^ *(voxwave .*)$", command.help, re.MULTILINE)
    assert examples
    bash("\n".join(examples))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(bash, page):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    bash("\n".join(code for language, code in blocks if language == "sh" and "sample_data" in code))
    names = {}
    for code in (code for language, code in blocks if language == "python" and "cupy" not in code):
        exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
