"""A command that turns its options into steps, and leaves the files to the engine."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from voxwave.cuda.request import FILES_A_GPU_COPY, parse_device, start_early
from voxwave.system import process
from voxwave_cli.call import current_call
from voxwave_cli.input_sizes import likely_bytes
from voxwave_cli.options import dtype_option, file_options, inputs_argument, parameters_of
from voxwave_cli.sections import option_sections

if TYPE_CHECKING:
    from voxwave.core.inputs import Operand
    from voxwave.core.step import Step

Steps = list["Step"]


@contextmanager
def errors_in_line(name: str, arguments: list[str]) -> Iterator[None]:
    """Say which ``--do`` a usage error is about."""
    try:
        yield
    except click.UsageError as error:
        misplaced = getattr(error, "option_name", None) in {
            flag for option in parameters_of(file_options) for flag in option.opts
        }
        hint = " It belongs outside the quotes." if misplaced else ""
        line = shlex.join([name, *arguments])
        raise click.UsageError(f'in --do "{line}": {error.format_message()}{hint}') from error


class StepCommand(click.Command):
    """The decorated function takes the command's own options and returns its steps.

    ``--dtype`` and the options about files are added here. ``batch_options`` adds further
    options that are for ``run_batch`` and not for the function. A command ``is_light`` if even
    large inputs seldom make it worth starting a GPU.
    """

    def __init__(
        self,
        name: str,
        callback: Callable[..., Steps],
        batch_options: Sequence[Callable[[Any], Any]] = (),
        takes_dtype: bool = True,
        is_light: bool = False,
        inputs: Callable[[Any], Any] = inputs_argument,
        **settings: Any,
    ) -> None:
        self._own_steps = callback
        self._is_light = is_light
        self._step_options = [
            *settings.pop("params"),
            *(parameters_of(dtype_option) if takes_dtype else ()),
        ]
        parameters = [*self._step_options, *parameters_of(inputs, *batch_options, file_options)]
        super().__init__(name, callback=self._run, params=parameters, **settings)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in option_sections(self.get_params(ctx)).items():
            with formatter.section(title):
                formatter.write_dl(filter(None, (one.get_help_record(ctx) for one in options)))

    def stand_in(self, steps: Steps, options: dict[str, Any]) -> "Operand | None":
        """Return what the steps read in place of the inputs, which it may then name."""
        return None

    def steps_from_line(self, arguments: list[str], defaults: dict[str, Any]) -> Steps:
        """Return the steps for this command's own options, as ``chain --do`` gives them."""
        parser = click.Command(self.name, params=self._step_options, add_help_option=False)
        with errors_in_line(str(self.name), arguments):
            context = parser.make_context(self.name, list(arguments), default_map=defaults)
            return self._steps(**context.params)

    def _steps(self, dtype: str | None = None, **options: Any) -> Steps:
        from voxwave.ops.shared.cast import cast_steps

        return [*self._own_steps(**options), *cast_steps(dtype)]

    def _run(self, **options: Any) -> None:
        options["device"] = parse_device(options["device"])
        if options["scheduler"] is None:
            if current_call().owns_process:
                process.keep_gpu_queues_few()
            files = () if self._is_light else filter(os.path.isfile, options["inputs"])
            # A process that has started a GPU can make no copies of itself to share a batch.
            if not _may_be_many(options["inputs"], options["from_list"]):
                start_early(options["device"], max(map(likely_bytes, files), default=0))
            current_call().device = None if self._is_light else options["device"]

        from voxwave_cli.running import run_batch

        own = {name: options.pop(name) for name in (str(o.name) for o in self._step_options)}
        steps = self._steps(**own)
        run_batch(str(self.name), steps, options, self.stand_in(steps, options))


def _may_be_many(inputs: Sequence[str], listing: str | None) -> bool:
    count = len(inputs)
    for name in inputs[:FILES_A_GPU_COPY]:
        with suppress(OSError), os.scandir(name) as entries:
            count += len(list(islice(entries, FILES_A_GPU_COPY)))
    return bool(listing) or count >= FILES_A_GPU_COPY
