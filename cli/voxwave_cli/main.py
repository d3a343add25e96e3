"""The group of commands, and the one place where errors and signals become an exit status."""

import fcntl
import gc
import os
import signal
import sys
import threading
import warnings
from contextlib import nullcontext, suppress
from typing import Any, NoReturn

import click

import voxwave
from voxwave.core.errors import ParameterError
from voxwave.system import process
from voxwave.system.session import current_session
from voxwave_cli import STARTED
from voxwave_cli.call import Call, current_call
from voxwave_cli.commands.affine import affine
from voxwave_cli.commands.align import align
from voxwave_cli.commands.calc import calc
from voxwave_cli.commands.chain import chain
from voxwave_cli.commands.compare import compare
from voxwave_cli.commands.convert import convert
from voxwave_cli.commands.deconvolve import deconvolve
from voxwave_cli.commands.doctor import doctor
from voxwave_cli.commands.eigen import eigen
from voxwave_cli.commands.fft import fft
from voxwave_cli.commands.filter import filter_command
from voxwave_cli.commands.info import info
from voxwave_cli.commands.interp import interp
from voxwave_cli.commands.label import label
from voxwave_cli.commands.log import log
from voxwave_cli.commands.median import median
from voxwave_cli.commands.morph import morph
from voxwave_cli.commands.peaks import peaks
from voxwave_cli.commands.reduce import reduce
from voxwave_cli.commands.smooth import smooth
from voxwave_cli.commands.solve import solve
from voxwave_cli.commands.spmv import spmv
from voxwave_cli.commands.spots import spots
from voxwave_cli.commands.warm import warm
from voxwave_cli.options import message_options

FAILED = 1
BAD_USAGE = 2
CLOSED_PIPE = 128 + signal.SIGPIPE
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
#: Every command, under its heading in --help and in the manual.
JOBS: dict[str, list[click.Command]] = {
    "Clean images": [smooth, median, morph, log, deconvolve],
    "Move images": [affine, align],
    "Find objects": [compare, label, spots],
    "Work on signals": [fft, filter_command, peaks, interp],
    "Calculate": [calc, reduce, spmv, solve, eigen],
    "Look at and convert files": [info, convert],
    "Run and set up": [chain, warm, doctor],
}


class _Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(str(one.name).ljust(width), one.get_short_help_str(100)) for one in commands]
                )

    def main(self, *arguments: Any, **settings: Any) -> Any:
        with nullcontext() if isinstance(current_session(), Call) else Call():
            return super().main(*arguments, **settings)

    def invoke(self, ctx: click.Context) -> object:
        try:
            result = super().invoke(ctx)
        except BrokenPipeError:  # click would make it status 1
            ctx.exit(CLOSED_PIPE)
        if current_call().has_failed:
            ctx.exit(FAILED)
        return result


@click.group(
    cls=_Group,
    commands=[command for commands in JOBS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(voxwave.__version__, prog_name="voxwave", message="%(prog)s %(version)s")
@message_options
def cli() -> None:
    """Process images and signals from file to file, on the GPU or the CPU.

    Each command has a --help of its own, with examples.

    \b
    Examples:
      voxwave info sample_data/beads.tif
      voxwave smooth sample_data/beads.tif -o smooth.tif --sigma 0.3um
    """


def _exit(call: Call, status: int) -> NoReturn:
    """Leave at once, from any thread.

    Lanes may be stuck on a pipe, and Python's own teardown of CuPy is slow and of no use.
    """
    call.abandon()
    with suppress(OSError):  # the next command of a pipeline need not wait for our teardown
        os.close(call.stdout)
    os._exit(status)


def _exit_on_signals(call: Call) -> None:
    """A thread of its own listens, because Python's handlers wait for the main thread to wake."""
    # Above 2, or the pipe could pass for a standard stream that the caller has closed.
    ends = os.pipe()
    reader, writer = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in ends)
    for end in ends:
        os.close(end)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: None)
    # The listener inherits the mask, so that a command can wait for signals itself.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*_STOP_SIGNALS, signal.SIGCHLD))
    threading.Thread(target=lambda: _exit(call, 128 + os.read(reader, 1)[0]), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def run(call: Call, arguments: list[str]) -> int:
    """Run the command line within ``with call``, and return the exit status."""
    try:
        return _status(call, arguments)
    except BrokenPipeError:  # of stderr
        return CLOSED_PIPE
    finally:
        for stream in filter(None, (call.out, call.err)):
            with suppress(OSError):
                stream.flush()


def _status(call: Call, arguments: list[str]) -> int:
    try:
        return int(cli.main(arguments, "voxwave", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show(call.err)
        return BAD_USAGE
    except click.UsageError as error:
        call.usage_error(error.format_message(), error.ctx.command_path if error.ctx else "voxwave")
        return BAD_USAGE
    except SystemExit as stop:  # shell completion ends this way
        return int(stop.code or 0)
    except BrokenPipeError:
        return CLOSED_PIPE
    except Exception as error:
        call.error(error)
        # A parameter that only fails on some input never gets here: it is that input's failure.
        return BAD_USAGE if isinstance(error, ParameterError) else FAILED


def take_over_process() -> None:
    process.keep_libraries_to_one_thread()
    process.keep_pandas_out()
    process.keep_failed_frees_quiet()
    if not sys.warnoptions:  # what libraries warn their programmers of is no use to our users
        warnings.simplefilter("ignore")


def main(cold_reason: str | None = None) -> NoReturn:
    """Run the command line in a process that is there for this one call."""
    take_over_process()
    gc.disable()  # until the work starts: imports make many objects, and no garbage
    with Call() as call:
        call.started = STARTED
        call.owns_process = True
        call.cold_reason = cold_reason
        _exit_on_signals(call)
        _exit(call, run(call, sys.argv[1:]))
