"""What replaces an output is on disk first, keeps its access, and is private until then."""

import os
import stat
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import voxwave
from voxwave.io.publish.staging import Staging
from voxwave.io.registry import format_named
from voxwave.io.write_options import WriteOptions
from voxwave.io.writing import Output

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and access lists")
IMAGE = np.ones((4, 4), "f4")
NAMES = ["a.npy", "a.zarr"]


def tree(name):
    return [Path(name), *Path(name).rglob("*")]


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def restrict(name, for_files, for_folders):
    for path in tree(name):
        path.chmod(for_folders if path.is_dir() else for_files)


def staged_write(name, data):
    """As a cluster publishes."""
    with Staging(name) as staging:
        voxwave.write(staging.path, data)
        staging.commit()


@pytest.fixture
def other_group():
    groups = [4242] if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    return min(groups) if groups else pytest.skip("needs a second group")


@pytest.mark.parametrize("write", [voxwave.write, staged_write])
@pytest.mark.parametrize("name", NAMES)
def test_only_a_replacement_is_synced_and_before_it_gets_the_name(here, monkeypatch, name, write):
    synced = []

    def note(fd):
        synced.append((os.fstat(fd).st_ino, os.path.exists(name) and os.stat(name).st_ino))

    monkeypatch.setattr(os, "fsync", note)
    write(name, IMAGE)
    assert not synced
    old = os.stat(name).st_ino
    write(name, IMAGE)
    assert {(path.stat().st_ino, old) for path in tree(name)} <= set(synced)
    assert synced[-1] == (here.stat().st_ino, os.stat(name).st_ino)


@pytest.mark.parametrize("name", NAMES)
def test_a_sync_that_fails_keeps_the_old_output(here, monkeypatch, name):
    def fail(_):
        raise OSError(5, "Input/output error")

    voxwave.write(name, IMAGE)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(voxwave.FileError):
        voxwave.write(name, IMAGE * 2)
    assert os.listdir() == [name] and np.array_equal(voxwave.read(name), IMAGE)


@pytest.mark.parametrize("write", [voxwave.write, staged_write])
@pytest.mark.parametrize("name", NAMES)
def test_the_group_and_the_modes_stay(here, other_group, name, write):
    write(name, IMAGE)
    for path in tree(name):
        os.chown(path, -1, other_group)
    restrict(name, 0o640, 0o750)
    write(name, IMAGE)
    for path in tree(name):
        assert (path.stat().st_gid, mode(path)) == (other_group, 0o750 if path.is_dir() else 0o640)


def test_a_group_that_cannot_stay_hands_no_rights_to_another(here, other_group, monkeypatch):
    def refuse(*_):
        raise PermissionError

    voxwave.write("a.npy", IMAGE)
    os.chown("a.npy", -1, other_group)
    os.chmod("a.npy", 0o664)
    monkeypatch.setattr(os, "chown", refuse)
    voxwave.write("a.npy", IMAGE)
    assert mode("a.npy") == 0o644


def test_an_access_list_stays(here):
    # The owner and the user 4242 may read; the group and the others may not.
    entries = [(0x01, 6, -1), (0x02, 4, 4242), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    voxwave.write("a.npy", IMAGE)
    try:
        os.setxattr("a.npy", "system.posix_acl_access", listed)
    except OSError:
        pytest.skip("the file system has no access lists")
    voxwave.write("a.npy", IMAGE)
    assert os.getxattr("a.npy", "system.posix_acl_access") == listed


@pytest.mark.parametrize("name", NAMES)
def test_what_is_being_built_is_as_private_as_the_result(here, name):
    voxwave.write(name, IMAGE)
    restrict(name, 0o600, 0o700)
    with Output(name, format_named(name[2:]), WriteOptions()) as output:
        place = output.place()
        built = os.path.dirname(place.path) if name == "a.zarr" else place.file.fileno()
        assert not mode(os.path.dirname(built) if name == "a.zarr" else built) & 0o077
        assert not mode(os.path.dirname(os.path.dirname(output.scratch_space(1).path))) & 0o077


def test_the_scratch_of_a_pipe_is_private():
    with Output("-", format_named("npy"), WriteOptions()) as output:
        assert not mode(os.path.dirname(os.path.dirname(output.scratch_space(1).path))) & 0o077
