"""Telling the user how each input went."""

from voxwave.core.regions import format_shape
from voxwave.engine.run.records import FileRecord
from voxwave.engine.run.timings import STAGES
from voxwave_cli.call import current_call
from voxwave_cli.projecting import with_projecting_call


def report_input(record: FileRecord, alone: bool) -> None:
    call = current_call()
    pair = record.pair
    say = call.summary if alone else call.detail
    for line in (line for report in record.reports for line in report.details):
        call.detail(f"{pair.label}: {line}")
    for warning in record.warnings:
        call.warning(f"{pair.label}: {warning}")
    if record.error:
        call.error(with_projecting_call(record.error), pair.label)
    elif record.output is None:
        say(f"{pair.label}: skipped, since {pair.output} exists")
    else:
        seconds = record.seconds
        stages = ", ".join(f"{stage} {seconds[stage]:.3f}" for stage in STAGES if seconds[stage])
        say(
            f"{pair.label} -> {pair.output}: {format_shape(record.output.shape)} "
            f"{record.output.dtype}, {seconds['total']:.2f} s on the {record.device.upper()} "
            f"({stages})"
        )
        for report in record.reports:
            for line in report.summary:
                (call.result if report.is_result else call.summary)(f"{pair.label}: {line}")
        was_complex = record.source and record.source.dtype.kind == "c"
        if (
            record.format
            and record.output.dtype.kind == "c"
            and not was_complex
            and record.format.complex_advice
        ):
            say(record.format.complex_advice)
