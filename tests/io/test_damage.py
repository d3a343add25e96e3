"""A fault of ours, or of the machine, is never called damage."""

import ast
import errno
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxwave
from voxwave.io.damage import damage_reported
from voxwave.system.python_syntax import parse_in_turn

pytestmark = pytest.mark.usefixtures("here")


def test_npy_headers_are_read_on_several_threads():
    def let_others_run(phase, details):
        time.sleep(0)

    np.save("a.npy", np.arange(3))
    thresholds = gc.get_threshold()
    gc.callbacks.append(let_others_run)
    gc.set_threshold(10, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            sums = list(pool.map(lambda _: voxwave.read("a.npy").data.sum(), range(200)))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(let_others_run)
    assert sums == [3] * 200


def test_a_parse_that_another_library_disturbed_is_repeated():
    faults = [SystemError("AST constructor recursion depth mismatch")]

    def parse():
        if faults:
            raise faults.pop()
        return ast.literal_eval("(1, 2)")

    assert parse_in_turn(parse) == (1, 2)


@pytest.mark.parametrize("fault", [SystemError(), MemoryError(), OSError(errno.EIO, "I/O error")])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("a.npy", "numpy.lib.format.read_magic"),
        ("a.mat", "voxwave.io.formats.matlab.before_7_3.whosmat"),
        ("a.h5", "h5py.File"),
    ],
)
def test_a_fault_of_the_machine_is_no_damage(monkeypatch, name, function, fault):
    def fail(*arguments, **keywords):
        raise fault

    voxwave.write(name, np.arange(3))
    monkeypatch.setattr(function, fail)
    with pytest.raises(type(fault)) as caught:
        voxwave.read(name)
    assert "damaged" not in str(caught.value)


def test_a_mistake_in_our_own_code_is_no_damage():
    with pytest.raises(AttributeError), damage_reported("it is damaged"):
        voxwave.io.formats.shared.record.record_of(None, is_whole=True)
