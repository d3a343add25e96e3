from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from support import Device, voxwave_command
from voxwave import DeviceError
from voxwave.cuda.kernels import Launch
from voxwave.cuda.runtime import open_gpu
from voxwave.system.host import usable_cores

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail the GPU tests instead of skipping them"
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Some tests only wait, as for a cluster's timeout, and one more worker fills that time."""
    return usable_cores() + 1


@cache
def gpu_problem():
    try:
        open_gpu()
    except DeviceError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := gpu_problem()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(problem)


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return Device(request.param)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def warm_folder(tmp_path_factory):
    """That of a warm server, for the whole run."""
    variables = {"VOXWAVE_WARM": str(tmp_path_factory.mktemp("warm") / "server")}
    voxwave_command("warm start --idle 20min", env=variables)
    yield variables["VOXWAVE_WARM"]
    voxwave_command("warm stop", env=variables)


@pytest.fixture(params=["cold", "warm"])
def both_ways(request, monkeypatch):
    is_warm = request.param == "warm"
    monkeypatch.setenv("VOXWAVE_WARM", request.getfixturevalue("warm_folder") if is_warm else "off")


@pytest.fixture
def launched(monkeypatch):
    """Return a list that collects the kernel of each launch, in order."""
    kernels = []
    launch = Launch.__call__

    def record(self, *arguments):
        kernels.append(self.kernel)
        launch(self, *arguments)

    monkeypatch.setattr(Launch, "__call__", record)
    return kernels
