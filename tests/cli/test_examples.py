"""What the README, the reference, --help and examples/ show is run here."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from support import ROOT, environment, records, voxwave_command
from voxwave_cli.main import cli
from voxwave_cli.sections import OWN, option_sections

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem != "recipes"], ids=lambda page: page.name
)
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


def test_the_docs_show_the_options_of_help():
    command = [sys.executable, "-m", "docs.option_tables", "--check"]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", cli.commands)
def test_each_option_is_on_its_commands_page_or_the_common_one(name):
    text = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in (name, "command-line"))
    own = option_sections(cli.commands[name].params)[OWN]
    # As a whole word, or --x would be found in any longer flag.
    missing = [one.opts[0] for one in own if not re.search(rf"{one.opts[0]}(?![\w-])", text)]
    assert not missing


def test_help_lists_each_command_once_under_a_job():
    text = voxwave_command("--help").stdout.decode()
    assert sorted(re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)) == sorted(cli.commands)
    assert re.search(r"^Find objects:\n(  .*\n)*  spots ", text, re.MULTILINE)


def test_help_puts_a_commands_own_options_before_the_common_ones():
    text = voxwave_command("spmv --help").stdout.decode()
    order = ["Options:", "--alpha", "--ones", "Reading:", "--slice", "Writing:", "-o,", "Running:"]
    starts = [line.split()[0] for line in text.splitlines() if re.match(r"\S|  -", line)]
    assert [word for word in starts if word in order] == order
    assert starts[-1] == "-h," and len(starts) == len(set(starts))
