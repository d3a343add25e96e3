"""Where the time goes, and the log that ``--timings`` appends to."""

import csv
import fcntl
import io
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from voxwave.core.errors import file_errors
from voxwave.system.session import current_session

SCHEMA = 1
STAGES = ("startup", "read", "upload", "compute", "download", "write")
STDERR = "-"


class Stopwatch:
    """For each stage, the time during which at least one thread was in it."""

    def __init__(self) -> None:
        self._intervals: dict[str, list[tuple[float, float]]] = {stage: [] for stage in STAGES}
        self._lock = threading.Lock()

    def add(self, stage: str, seconds: float) -> None:
        """Record a stretch that has just ended."""
        with self._lock:
            stop = time.perf_counter()
            start = stop - seconds
            intervals = self._intervals[stage]
            while intervals and intervals[-1][1] >= start:
                start = min(start, intervals.pop()[0])
            intervals.append((start, stop))

    def add_all(self, seconds: dict[str, float]) -> None:
        """Add the times of another process."""
        for stage in STAGES:
            self.add(stage, seconds[stage])

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(stage, time.perf_counter() - start)

    def seconds(self) -> dict[str, float]:
        with self._lock:
            return {
                stage: sum((stop - start for start, stop in intervals), 0.0)
                for stage, intervals in self._intervals.items()
            }


class TimingsLog:
    """JSON lines, or CSV. Each record is one locked append, so processes can share the file."""

    def __init__(self, path: str) -> None:
        self._path = path
        with file_errors(f"write {path}"):
            if path != STDERR:
                os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._fd = (
                os.dup(current_session().stderr) if path == STDERR else os.open(path, flags, 0o666)
            )

    def append(self, record: dict[str, Any]) -> None:
        with file_errors(f"write {self._path}"), self._locked():
            size = os.fstat(self._fd).st_size
            is_csv = self._path.lower().endswith(".csv")
            text = (
                _csv_lines(record, self._header() if size else None)
                if is_csv
                else json.dumps(record) + "\n"
            )
            data = text.encode(errors="backslashreplace")
            try:
                while data:
                    data = data[os.write(self._fd, data) :]
            except OSError:
                if self._path != STDERR:
                    with suppress(OSError):  # half a line would spoil the next record too
                        os.ftruncate(self._fd, size)
                raise

    def _header(self) -> list[str]:
        with suppress(OSError), open(self._path, encoding="utf-8-sig", errors="replace") as file:
            return file.readline(4096).strip().split(",")
        return []

    def close(self) -> None:
        os.close(self._fd)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(self._fd, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(self._fd, fcntl.LOCK_UN)


def _csv_lines(record: dict[str, Any], header: list[str] | None) -> str:
    """Return the lines. Under another release's header, only its columns are filled."""
    cells: dict[str, Any] = {}
    for name, value in record.items():
        cells |= value if name == "seconds" else {name: value}
    lists = ("plan", "eigenvalue", "threshold")
    cells |= {name: json.dumps(cells[name]) for name in lists if isinstance(cells[name], list)}
    lines = io.StringIO()
    writer = csv.writer(lines)
    if header is None:
        writer.writerow(cells)
    elif "schema" in header:
        cells = {name: cells.get(name) for name in header}
    writer.writerow(map(_csv_cell, cells.values()))
    return lines.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, list):
        return "x".join(map(str, value))
    # A spreadsheet would run a file name such as =cmd() as a formula.
    is_formula = isinstance(value, str) and len(value) > 1 and value[0] in "=+-@\t\r"
    return f"'{value}" if is_formula else value
