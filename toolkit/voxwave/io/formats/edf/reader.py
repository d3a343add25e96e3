"""The signals of an EDF file that share a rate.

A file is a header and a run of equal records. edfio would map or load them all, so it is handed
a few at a time, under a header that counts only those.
"""

import math
import os
from collections import defaultdict
from typing import IO, Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, as_slice, ceil_div
from voxwave.core.units import Quantity
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.instruments import load_library
from voxwave.io.plain_array import read_exactly, require_bytes
from voxwave.io.views.declared import scalings_of

_DAMAGED = "the EDF file is damaged or cut short"
_HEADER_LENGTH = slice(184, 192)
_RECORD_COUNT = slice(236, 244)
#: The count of a recording that was never closed.
_UNKNOWN = -1
_BYTES_A_CALL = 4 * SCRATCH_BYTES


class _Records:
    def __init__(self, file: IO[bytes], encoding: str | None = None) -> None:
        edfio = load_library("edfio", "EDF")
        self._fd = file.fileno()
        # The standard asks for ASCII, but units are often written with a micro sign.
        self._encoding = encoding or "latin-1"
        size = os.fstat(self._fd).st_size
        length = int(os.pread(self._fd, 256, 0)[_HEADER_LENGTH].strip(b"\0"))
        require_bytes(length, size)
        self._header = os.pread(self._fd, length, 0)
        is_bdf = self._header.startswith(b"\xff")
        self._parse = edfio.read_bdf if is_bdf else edfio.read_edf
        self.dtype = np.dtype(np.int32 if is_bdf else np.int16)
        self._record_bytes = 0
        self.outline = self.part(range(0))
        # Annotations take room in each record too, and only edfio's inner list has them.
        lengths = [signal.samples_per_data_record for signal in self.outline._signals]
        if min(lengths) < 0 or length != 256 * (len(lengths) + 1):
            raise ValueError("its header does not fit its signals")
        self._record_bytes = sum(lengths) * (3 if is_bdf else 2)
        self.count = int(self._header[_RECORD_COUNT].strip(b"\0"))
        self.present = (size - length) // self._record_bytes
        if self.count in (_UNKNOWN, 0):
            self.count = self.present
        if self.count < 0:
            raise ValueError(f"it counts {self.count} records")
        require_bytes(length + self.count * self._record_bytes, size)
        self.per_call = max(1, _BYTES_A_CALL // self._record_bytes)

    def part(self, records: range) -> Any:
        """Return these records as a recording of their own."""
        length = len(self._header)
        data = np.empty(length + len(records) * self._record_bytes, np.uint8).data
        data[:length] = self._header
        data[_RECORD_COUNT] = f"{len(records):<8}".encode()
        read_exactly(self._fd, data[length:], length + records.start * self._record_bytes)
        return self._parse(data, header_encoding=self._encoding)

    def groups(self) -> dict[str, list[int]]:
        """Return the numbers of the signals at each rate, the fastest first."""
        found = defaultdict(list)
        for number, signal in enumerate(self.outline.signals):
            if signal.samples_per_data_record:
                found[signal.sampling_frequency].append(number)
        return {f"{rate:.10g}Hz": found[rate] for rate in sorted(found, reverse=True)}

    def has_gaps(self) -> bool:
        if not self.outline.reserved.startswith(("EDF+D", "BDF+D")):
            return False
        starts = range(0, self.count, self.per_call)
        runs = (range(start, min(start + self.per_call + 1, self.count)) for start in starts)
        return not all(self.part(run).is_continuous for run in runs)


def group_names(path: str) -> list[str]:
    with open(path, "rb") as file:
        return list(_Records(file).groups())


def open_edf(found: Format, reading: Reading) -> Source:
    options = reading.options
    with damage_reported(_DAMAGED, "copy it again"):
        records = _Records(reading.file, options.text.encoding)
        labels = [signal.label for signal in records.outline.signals]
        groups = records.groups()
        if not groups:
            raise FormatError("the file holds no signal, only annotations")
        contents = {key: ", ".join(labels[n] for n in group) for key, group in groups.items()}
        if options.select not in groups and labels.count(options.select) == 1:
            key = options.select or ""
            numbers = [labels.index(key)]
        else:
            key = choose_array(options.select, contents, _likely(groups, labels, reading))
            numbers = groups[key]
        source = _EdfSource(reading.file, records, numbers)
        if options.spacing is None and records.has_gaps():
            raise FormatError(
                "the recording has gaps, so its samples are not evenly spaced; "
                f"--spacing t={source.rate:.10g}Hz joins its parts as if it had none"
            )
    source.format = found
    if len(groups) > 1:
        source.contents = contents
        source.selected = key
    return source


def _likely(groups: dict[str, list[int]], labels: list[str], reading: Reading) -> list[str]:
    """Return the group that holds all that ``--columns`` names, or else every group."""
    wanted = {name.strip() for name in reading.options.table.columns or ()}
    holding = [key for key, group in groups.items() if wanted <= {labels[n] for n in group}]
    return holding or list(groups)


class _EdfSource(Source):
    def __init__(self, file: IO[bytes], records: _Records, numbers: list[int]) -> None:
        self._file = file
        self._records = records
        self._numbers = numbers
        signals = [records.outline.signals[number] for number in numbers]
        self._per_record = signals[0].samples_per_data_record
        self.rate = signals[0].sampling_frequency
        if not 0 < self.rate < math.inf:
            raise ValueError(f"its rate is {self.rate}")
        rank = 2 if len(signals) > 1 else 1
        shape = (records.count * self._per_record, len(signals))[:rank]
        spacing = (Quantity(1 / self.rate, "s"), None)[:rank]
        self.description = Description.labelled(
            shape, records.dtype, "TC"[:rank], spacing, self._metadata(signals)
        )
        self.grain = (1,) * rank
        if records.present > records.count:
            self.warnings += (
                f"it has room for {records.present} records, of which only the {records.count} "
                "that its header counts are read",
            )

    def _metadata(self, signals: list[Any]) -> Metadata:
        scales = []
        offsets = []
        units = []
        for signal in signals:
            digital = signal.digital_max - signal.digital_min
            physical = signal.physical_max - signal.physical_min
            if not (digital and physical and math.isfinite(physical)):
                self.warnings += (f"{signal.label} has no range, so it is read as it is stored",)
                scales.append(1.0)
                offsets.append(0.0)
                units.append("")
                continue
            scales.append(physical / digital)
            offsets.append(signal.physical_min - signal.digital_min * physical / digital)
            units.append(signal.physical_dimension)
        names = tuple(signal.label for signal in signals)
        return Metadata(
            unit=units[0] if len(set(units)) == 1 else "",
            channel_names=names,
            scalings=scalings_of(scales, offsets),
            extras=tuple(zip(names, units, strict=True)),
        )

    def read(self, box: Box, out: HostArray) -> None:
        rows = box[0]
        numbers = self._numbers[as_slice(box[1])] if len(box) > 1 else self._numbers
        columns = out if len(box) > 1 else out[:, None]
        length = self._per_record
        last = ceil_div(rows.stop, length)
        for first in range(rows.start // length, last, self._records.per_call):
            run = range(first, min(first + self._records.per_call, last))
            with damage_reported(_DAMAGED, "copy it again"):
                signals = self._records.part(run).signals
                samples = np.stack([signals[number].digital for number in numbers])
            origin = first * length
            start = max(rows.start, origin)
            stop = min(rows.stop, run.stop * length)
            wanted = samples[:, start - origin : stop - origin]
            columns[start - rows.start : stop - rows.start] = wanted.T

    def close(self) -> None:
        self._file.close()
