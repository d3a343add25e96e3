"""What holds for all formats of the ``formats`` extra: damage, limits, faults, folders, pipes."""

import errno
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxwave
from support import environment, noise, ok, refused, voxwave_command
from vendor_files import small_files, write_czi, write_edf, write_lif
from voxwave import FormatError, VoxwaveError
from voxwave.io.cache import SegmentCache
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions

#: For each ending, a function of its library that every reading calls.
CALLED = {
    "nd2": "nd2.ND2File",
    "czi": "pylibCZIrw.czi.CziReader",
    "lif": "liffile.LifFile",
    "edf": "edfio.read_edf",
    "mrc": "mrcfile.utils.dtype_from_mode",
    "nii": "nibabel.Nifti1Header.get_data_dtype",
    "nii.gz": "nibabel.Nifti1Header.get_data_dtype",
}
LIBRARIES = {function.partition(".")[0] for function in CALLED.values()}
for library in LIBRARIES:
    pytest.importorskip(library)
every_format = pytest.mark.parametrize("ending", CALLED)


@pytest.fixture(autouse=True)
def files(here):
    os.mkdir("in")
    small_files(Path("in"))


def path_of(ending):
    return Path(f"in/{ending.replace('.', '_')}.{ending}")


def test_in_a_folder_each_counts_and_gets_a_format_that_holds_it():
    ok("convert in -o out/")
    written = ["czi.tif", "edf.h5", "lif.tif", "mrc.mrc", "nd2.tif", "nii.nii", "nii_gz.nii.gz"]
    assert sorted(os.listdir("out")) == written
    for source, result in zip(sorted(os.listdir("in")), written, strict=True):
        before = voxwave.read(f"in/{source}")
        after = voxwave.read(f"out/{result}")
        assert (after.axes, after.spacing) == (before.axes, before.spacing)
        assert_array_equal(after.data, before.data)


@every_format
def test_it_is_read_from_a_pipe_and_its_result_goes_down_one(ending):
    Path("piped").write_bytes(
        voxwave_command("convert -", input=path_of(ending).read_bytes()).stdout
    )
    assert_array_equal(voxwave.read("piped").data, voxwave.read(path_of(ending)).data)


@every_format
@pytest.mark.parametrize("share", [0.3, 0.6, 0.99])
def test_a_file_that_is_cut_short_is_refused_and_left_closed(ending, share):
    path = path_of(ending)
    voxwave.read(path)
    os.truncate(path, int(path.stat().st_size * share))
    descriptors = len(os.listdir("/dev/fd"))
    with pytest.raises(FormatError, match="cut short") as caught:
        voxwave.read(path)
    assert len(os.listdir("/dev/fd")) <= descriptors, caught.value


@every_format
def test_a_file_that_shrinks_while_it_is_open_is_an_error(ending):
    path = path_of(ending)
    with open_source(InputFile(str(path)), ReadOptions(), SegmentCache()) as source:
        os.truncate(path, 300)
        with pytest.raises(FormatError, match="cut short"):
            source.load()


@pytest.mark.parametrize(
    ("ending", "offset", "data"),
    [
        ("mrc", 0, struct.pack("<3i", *[30000] * 3)),
        ("mrc", 0, struct.pack("<3i", *[2**31 - 1] * 3)),
        ("mrc", 92, struct.pack("<i", 2**31 - 1)),
        ("nii", 42, struct.pack("<3h", *[30000] * 3)),
        ("edf", 236, b"99999999"),
        ("lif", 9, struct.pack("<I", 2**32 - 1)),
    ],
)
def test_a_header_that_promises_too_much_is_refused_before_any_work(ending, offset, data):
    with open(path_of(ending), "r+b") as file:
        file.seek(offset)
        file.write(data)
    said = refused(f"convert {path_of(ending)} -o out.npy")
    assert ("cut short" in said or "limit" in said) and not os.path.exists("out.npy")


@every_format
@pytest.mark.parametrize("fault", [SystemError(), MemoryError(), OSError(errno.EIO, "I/O error")])
def test_a_fault_of_the_machine_is_no_damage(monkeypatch, ending, fault):
    def fail(*arguments, **keywords):
        raise fault

    monkeypatch.setattr(CALLED[ending], fail)
    with pytest.raises(type(fault)) as caught:
        voxwave.read(path_of(ending))
    assert "damaged" not in str(caught.value)


@every_format
def test_a_missing_library_names_the_extra(monkeypatch, ending):
    for name in list(sys.modules):
        if name.partition(".")[0] in LIBRARIES:
            monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(VoxwaveError, match=r"pip install .*\[formats\]"):
        voxwave.read(path_of(ending))


def test_another_format_imports_none_of_the_libraries():
    np.save("a.npy", np.zeros(3))
    code = "import sys, voxwave; voxwave.read('a.npy'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert not LIBRARIES & set(loaded.split())


@pytest.mark.parametrize("output", ["a.czi", "a.edf", "out/{name}", "a.tif --format lif"])
def test_a_format_that_is_only_read_is_no_output(output):
    assert "not written" in refused(f"convert in/nd2.nd2 -o {output}", 2)


def test_a_file_with_several_images_is_not_replaced():
    plane = noise((4, 4), "u1")
    write_czi("a", [(plane, {"scene": scene}) for scene in (0, 1)])
    write_lif("b", [("one", "YX", plane), ("two", "YX", plane)])
    write_edf("c", [("a", 2, "", np.zeros(4)), ("b", 1, "", np.zeros(2))])
    for name, lost in ("a", "scene 0, scene 1"), ("b", "one, two"), ("c", "at 2Hz"):
        assert lost in refused(f"convert in/mrc.mrc -o {name} --format tiff", 2)
