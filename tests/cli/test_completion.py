"""Tab is pressed in a real, interactive bash that has sourced the real script."""

import os
import shlex
import subprocess

import pytest

from support import COMMAND, environment
from voxwave_cli.main import cli

# Readline's key for inserting every match, where Tab would only list them.
EVERY_MATCH = "\x1b*"
START_OF_LINE = "\x01"


@pytest.fixture
def press(here):
    """Types each line into one bash, and returns the lines as completion left them."""
    launcher = here / "bin" / "voxwave"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    launcher.chmod(0o755)
    (here / "raw").mkdir()
    (here / "raw" / "stack.tif").touch()
    path = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"

    def run(*lines, **env):
        keys = 'eval "$(_VOXWAVE_COMPLETE=bash_source voxwave)"\n'
        keys += "".join(f"{line}{START_OF_LINE}echo \n" for line in lines)
        done = subprocess.run(
            ["bash", "--norc", "--noprofile", "-i"],
            input=keys,
            env=environment(PATH=path, HISTFILE="", INPUTRC=os.devnull, TERM="dumb", **env),
            capture_output=True,
            text=True,
            timeout=60,
            start_new_session=True,  # or it would take over the terminal that pytest runs in
        )
        assert "Traceback" not in done.stderr, done.stderr
        run.stderr = done.stderr
        return done.stdout.splitlines()

    return run


def test_commands_complete(press):
    one, every = press("voxwave smo\t", f"voxwave {EVERY_MATCH}")
    assert one == "voxwave smooth"
    assert sorted(every.split()[1:]) == sorted(cli.commands)


def test_flags_complete_for_their_own_command(press):
    assert press("voxwave smooth --sig\t", "voxwave fft a.tif --inv\t", "voxwave fft --sig\t") == [
        "voxwave smooth --sigma",
        "voxwave fft a.tif --inverse",
        "voxwave fft --sig",
    ]


def test_choices_complete(press):
    assert press("voxwave log --mode mi\t", f"voxwave fft --window ha{EVERY_MATCH}") == [
        "voxwave log --mode mirror",
        "voxwave fft --window hann hamming",
    ]


def test_file_names_complete(press):
    assert press("voxwave info ra\tst\t", "voxwave smooth raw/s\t-o ra\t") == [
        "voxwave info raw/stack.tif",
        "voxwave smooth raw/stack.tif -o raw/",
    ]


def test_completing_does_not_import_numpy(press):
    lines = press("voxwave smooth a.tif --sigma 1 --mode wr\t", PYTHONPROFILEIMPORTTIME="1")
    assert lines == ["voxwave smooth a.tif --sigma 1 --mode wrap"]
    assert "click.shell_completion" in press.stderr and "numpy" not in press.stderr
