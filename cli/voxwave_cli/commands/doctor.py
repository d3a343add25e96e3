import click

from voxwave.core.errors import DeviceError
from voxwave_cli.call import current_call
from voxwave_cli.options import message_options

# The distribution names that each library is published under.
_PACKAGES = {
    "numpy": ["numpy"],
    "tifffile": ["tifffile"],
    "imagecodecs": ["imagecodecs"],
    "opencv": ["opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv"],
    "scipy": ["scipy"],
    "pyarrow": ["pyarrow"],
    "ml-dtypes": ["ml-dtypes"],
    "click": ["click"],
    "rich": ["rich"],
    "cupy": ["cupy-cuda13x", "cupy-cuda12x", "cupy"],
    "matplotlib": ["matplotlib"],
    "zarr": ["zarr"],
    "distributed": ["distributed"],
}


@click.command()
@click.option(
    "--compile",
    "compiles",
    is_flag=True,
    help="Compile the GPU kernels of the usual commands and types now, so that no job waits.",
)
@message_options
def doctor(compiles: bool) -> None:
    """Show versions and GPUs, and the fix if a GPU is unusable.

    \b
    Example:
      voxwave doctor
    """
    import platform

    import voxwave
    from voxwave.cuda import driver
    from voxwave.system.host import processor_name
    from voxwave.system.session import cores

    _show("voxwave", voxwave.__version__)
    _show("python", platform.python_version())
    for name, distributions in _PACKAGES.items():
        _show(name, _version(name, distributions))
    _show("CPU", f"{processor_name()}, {cores()} cores")
    cuda = driver.cuda_version()
    _show("driver", f"supports CUDA {cuda[0]}.{cuda[1]}" if cuda else "none")
    _show_gpus()
    if compiles:
        _compile()


def _show_gpus() -> None:
    from voxwave.core.units import format_bytes
    from voxwave.cuda import driver
    from voxwave.cuda.runtime import kernel_cache, open_gpu

    for index in range(max(driver.device_count(), 1)):
        try:
            gpu = open_gpu(index)
        except DeviceError as error:
            _show(f"GPU {index}", f"unusable: {error}")
            if current_call().is_strict:
                current_call().error(error)
        else:
            capability = ".".join(map(str, gpu.capability))
            memory = format_bytes(gpu.memory)
            _show(f"GPU {index}", f"ready: {gpu.name}, {memory}, compute capability {capability}")
    if driver.device_count():
        _show("kernel cache", str(kernel_cache()))


def _compile() -> None:
    import time

    from voxwave.cuda.runtime import kernel_cache, open_gpu
    from voxwave_cli.precompiling import fill_kernel_cache

    start = time.perf_counter()
    try:
        gpu = open_gpu()
    except DeviceError as error:
        raise DeviceError(f"--compile needs a usable GPU: {error}") from error
    fill_kernel_cache(gpu)
    count = len(list(kernel_cache().rglob("*.cubin")))
    _show("compiled", f"in {time.perf_counter() - start:.1f} s; the cache holds {count} kernels")


def _version(name: str, distributions: list[str]) -> str:
    from contextlib import suppress
    from importlib.metadata import PackageNotFoundError, version

    found = []
    for distribution in distributions:
        with suppress(PackageNotFoundError):
            found.append(
                version(distribution) + ("" if distribution == name else f" ({distribution})")
            )
    return ", ".join(found) or "not installed"


def _show(name: str, value: str) -> None:
    click.echo(f"{name:<14}{value}", current_call().out)
