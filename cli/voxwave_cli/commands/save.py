"""``save``, which is a step of a chain and no command of its own."""

from typing import TYPE_CHECKING, Any

import click

from voxwave_cli.options import PATH, dtype_option, order_option, writing_options

if TYPE_CHECKING:
    from voxwave.core.step import Step


@click.command(add_help_option=False)
@click.argument("name", type=PATH, metavar="FILE")
@dtype_option
@writing_options
@order_option
@click.pass_obj
def save(
    previous: "list[Step]",
    /,
    name: str,
    dtype: str | None,
    format_name: str | None,
    **writing: Any,
) -> "Step":
    """Write the result so far, and pass it on."""
    from voxwave.core.step import steps_before_writing
    from voxwave.engine.batch.templates import OutputTemplate
    from voxwave.io.write_options import WriteOptions
    from voxwave.ops.save.step import Save
    from voxwave.ops.shared.cast import cast_steps

    output = OutputTemplate(name, format_name, WriteOptions.parse(**writing), "save")
    return Save(output, tuple(cast_steps(dtype) or steps_before_writing(previous)))
