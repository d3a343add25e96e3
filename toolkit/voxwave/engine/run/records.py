"""What became of one input."""

from dataclasses import dataclass, field
from typing import Any

from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import HeldArray
from voxwave.core.step import Report
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.run.timings import SCHEMA, STAGES
from voxwave.io.contract import Format


@dataclass
class FileRecord:
    pair: FilePair
    #: cpu or gpu, and its name unless it could not be opened.
    device: str
    device_name: str | None
    #: ok, skipped or failed.
    status: str = "failed"
    source: Description | None = None
    output: Description | None = None
    plan: Plan | None = None
    #: The output's, once that is known.
    format: Format | None = None
    #: Its part of a table that all inputs share.
    rows: HeldArray | None = None
    reports: list[Report] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: Exception | None = None
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys((*STAGES, "total"), 0.0)
    )

    def timings(self, command: str, is_warm: bool = False) -> dict[str, Any]:
        """Return the line of ``--timings``. Every one has every field, in this order."""
        reported = {name: value for one in self.reports for name, value in one.fields.items()}
        return {
            "schema": SCHEMA,
            "command": command,
            "input": self.pair.name,
            "output": self.pair.output,
            "status": self.status,
            "device": self.device,
            "device_name": self.device_name,
            "shape": self.source and list(self.source.shape),
            "dtype": self.source and str(self.source.dtype),
            "output_shape": self.output and list(self.output.shape),
            "output_dtype": self.output and str(self.output.dtype),
            "error": self.error and public_name(self.error),
            "message": self.error and str(self.error),
            "seconds": {stage: round(seconds, 6) for stage, seconds in self.seconds.items()},
            "plan": [stages for one in self.reports for stages in one.fields.get("plan", ())]
            or None,
            **{name: reported.get(name) for name in ("iterations", "eigenvalue", "threshold")},
            "warm": is_warm,
            "residual": reported.get("residual"),
        }


def public_name(error: Exception) -> str:
    """Return the name of the class under which the library documents this error."""
    public = (kind for kind in type(error).__mro__ if kind.__module__ == VoxwaveError.__module__)
    return next(public, type(error)).__name__
