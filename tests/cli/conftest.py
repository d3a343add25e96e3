import os
import re
import shlex
import subprocess
import sysconfig

import pytest

from support import COMMAND, ROOT, environment


@pytest.fixture
def bash(here, warm_folder):
    """Runs a script beside the samples, with voxwave and this Python's tools on the PATH."""
    for folder in "sample_data", "examples":
        os.symlink(ROOT / folder, folder)
    launcher = here / "bin" / "voxwave"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    launcher.chmod(0o755)
    path = [str(launcher.parent), sysconfig.get_path("scripts"), os.environ["PATH"]]

    def run(script):
        # The shared server spares the time to start each call. Scripts about servers get their own.
        server = str(here / "warm") if re.search("warm|doctor", script) else warm_folder
        env = environment(PATH=os.pathsep.join(path), VOXWAVE_WARM=server)
        command = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr

    return run
