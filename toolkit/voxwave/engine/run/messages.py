"""How a call travels to another process, and its answer or its error back."""

import errno
import pickle
import traceback
from dataclasses import replace
from typing import NamedTuple, Self

from voxwave.core import errors
from voxwave.core.description import Description
from voxwave.cuda.runtime import device_errors
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.run.records import FileRecord, public_name


class Failure(NamedTuple):
    """An error as plain values, since not every one survives pickling."""

    kind: str
    message: str
    number: int | None
    trace: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        trace = "".join(traceback.format_exception(error))
        return cls(public_name(error), str(error), getattr(error, "errno", None), trace)

    def rebuilt(self) -> Exception:
        kind = getattr(errors, self.kind, None) or type(self.kind, (Exception,), {})
        error: Exception = (
            kind(self.number, self.message) if kind is errors.FileError else kind(self.message)
        )
        error.add_note(f"On the worker:\n{self.trace}")
        return error


def portable(record: FileRecord) -> tuple[FileRecord, Failure | None]:
    """Return the record without its error, its table's columns, and its input, maybe a pipe."""
    source, output = (
        one and Description.bare(one.shape, one.dtype) for one in (record.source, record.output)
    )
    failure = Failure.of(record.error) if record.error else None
    return replace(
        record, pair=FilePair((), "", None), source=source, output=output, error=None
    ), failure


def serve(payload: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(payload)
        with device_errors():
            return pickle.dumps((function(*arguments), None))
    except Exception as error:
        return pickle.dumps((None, Failure.of(error)))


def unseen_path(who: str, path: str) -> errors.FileError:
    remedy = "workers need the same files under the same paths as this machine"
    return errors.FileError(errno.ENOENT, f"{who} cannot see {path}; {remedy}")
