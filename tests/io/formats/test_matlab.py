"""The containers and objects of MATLAB's files, in versions 5 and 7.3."""

import struct
import zlib
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import voxwave
from support import call_here, case, noise
from voxwave import FormatError

pytestmark = pytest.mark.usefixtures("here")
FIRST, SECOND = noise((2, 4, 3), "f8")
TIME = np.arange(4.0)[None]


def cell(*elements, shape=None):
    """Return a cell array, whose elements are given in MATLAB's order."""
    made = np.empty(len(elements), object)
    for index, element in enumerate(elements):
        made[index] = element
    return made.reshape(shape or (1, -1), order="F")


def structs(**fields):
    count = len(next(iter(fields.values())))
    made = np.empty((1, count), [(name, object) for name in fields])
    for name, elements in fields.items():
        made[name] = cell(*elements)
    return made


def put(group, name, value):
    """Store a value as MATLAB 7.3 does."""
    import h5py

    def references(elements):
        store = group.file.require_group("#refs#")
        found = [put(store, uuid4().hex, one).ref for one in elements.ravel()]
        return np.array(found, h5py.ref_dtype).reshape(elements.shape).T

    if isinstance(value, dict):
        node = group.create_group(name)
        for field, member in value.items():
            put(node, field, member)
        kind = "struct"
    elif isinstance(value, str):
        node = group.create_dataset(name, data=np.array([[ord(one)] for one in value], "u2"))
        kind = "char"
    elif (value := np.atleast_2d(value)).dtype.names:
        node = group.create_group(name)
        for field in value.dtype.names:
            node[field] = references(value[field])
        kind = "struct"
    elif value.dtype == object:
        node = group.create_dataset(name, data=references(value))
        kind = "cell"
    else:
        node = group.create_dataset(name, data=value.T)
        kind = {"float64": "double"}.get(value.dtype.name, value.dtype.name)
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def save_7_3(variables):
    with pytest.importorskip("h5py").File("a.mat", "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=["5", "7", "7.3"])
def save(request):
    if request.param == "7.3":
        return save_7_3
    return lambda found: scipy.io.savemat("a.mat", found, do_compression=request.param == "7")


def selected(name):
    return voxwave.read("a.mat", select=name).data


@pytest.mark.parametrize(
    ("container", "names"),
    [
        ({"a": FIRST, "b": SECOND}, ["x.a", "x.b"]),
        (structs(v=[FIRST, SECOND], name=["a", "b"]), ["x(1).v", "x(2).v"]),
        (cell(FIRST, "text", SECOND), ["x{1}", "x{3}"]),
        (cell("a", FIRST, SECOND, "b", shape=(2, 2)), ["x{2}", "x{3}"]),
        (
            {"in": cell(structs(v=["a", cell(FIRST)]), {"w": SECOND})},
            ["x.in{1}(2).v{1}", "x.in{2}.w"],
        ),
    ],
)
def test_every_container_offers_its_arrays(save, container, names):
    save({"x": container})
    with pytest.raises(FormatError, match="--select") as caught:
        voxwave.read("a.mat")
    for name, expected in zip(names, (FIRST, SECOND), strict=True):
        assert f"{name} (4x3 double)" in str(caught.value)
        np.testing.assert_array_equal(selected(name), expected)


def test_data_in_a_cell_is_not_passed_over_for_a_time_vector(save):
    save({"data": cell(FIRST.astype("i2")), "t": TIME})
    with pytest.raises(FormatError, match=r"--select: data\{1\} \(4x3 int16\); t "):
        voxwave.read("a.mat")
    np.testing.assert_array_equal(selected("data/1"), FIRST.astype("i2"), strict=True)
    np.testing.assert_array_equal(selected("t"), TIME)
    with pytest.raises(FormatError, match=r"no array other.*data\{1\}"):
        selected("other")


def test_the_only_array_is_found_at_any_depth(save):
    save({"data": cell({"v": FIRST, "rate": 5.0}), "names": cell("a", "b")})
    np.testing.assert_array_equal(voxwave.read("a.mat").data, FIRST)


def test_single_numbers_in_a_container_are_one_array(save):
    save({"c": cell(1.0, 2.0, 3.0, 4.0, shape=(2, 2)), "s": structs(v=[5.0, 6.0]), "t": TIME})
    assert selected("c").tolist() == [[1, 3], [2, 4]]
    assert selected("s.v").tolist() == [[5, 6]]


def test_a_sparse_matrix_in_a_cell():
    scipy.io.savemat("a.mat", {"c": cell(scipy.sparse.csc_array(FIRST))})
    np.testing.assert_array_equal(voxwave.read("a.mat").to_dense(), FIRST)


def element(kind, content):
    return struct.pack("<2I", kind, len(content)) + content + bytes(-len(content) % 8)


def stored(name, values):
    scipy.io.savemat("part.mat", {name: values})
    return Path("part.mat").read_bytes()[128:]


def save_with_object(class_name, is_packed):
    """Write an object, an array, and the variable without a name that MATLAB adds for objects."""
    texts = b"".join(element(1, text) for text in (b"thing", b"MCOS", class_name.encode()))
    flags = element(6, struct.pack("<2I", 17, 0))
    thing = element(14, flags + texts + stored("i", np.ones((6, 1), "u4")))
    contents = stored("z", np.ones((1, 64), "u1")).replace(b"\1\0\1\0z\0\0\0", element(1, b""))
    parts = [thing, stored("trace", TIME), contents]
    if is_packed:
        parts = [struct.pack("<2I", 15, len(one)) + one for one in map(zlib.compress, parts)]
    Path("a.mat").write_bytes(Path("part.mat").read_bytes()[:128] + b"".join(parts))


@pytest.mark.parametrize("is_packed", [False, True])
def test_an_object_beside_an_array_is_passed_over_but_never_overwritten(is_packed):
    save_with_object("string", is_packed)
    np.testing.assert_array_equal(voxwave.read("a.mat").data, TIME)
    np.save("b.npy", FIRST)
    status, message = call_here("convert b.npy -o a.mat")
    assert status and "thing" in message


def test_a_table_may_be_the_data_and_says_why_it_cannot_be_read():
    save_with_object("table", is_packed=True)
    with pytest.raises(FormatError, match="--select: trace"):
        voxwave.read("a.mat")
    np.testing.assert_array_equal(selected("trace"), TIME)
    with pytest.raises(FormatError, match="only MATLAB can read its table"):
        selected("thing")


@pytest.mark.parametrize("length", [6, 19, 60, 127, 131, 150])
def test_a_file_that_is_cut_in_its_header_says_so(save, length):
    save({"x": FIRST})
    Path("a.mat").write_bytes(Path("a.mat").read_bytes()[:length])
    with pytest.raises(FormatError, match=r"MATLAB file is .*cut short"):
        voxwave.read("a.mat")


def test_a_cell_that_contains_itself_is_damage():
    save_7_3({"c": cell(FIRST)})
    with pytest.importorskip("h5py").File("a.mat", "r+") as file:
        file["c"][0, 0] = file["c"].ref
    with pytest.raises(FormatError, match="contains itself"):
        voxwave.read("a.mat")


def test_a_link_to_another_file_is_not_followed():
    h5py = pytest.importorskip("h5py")
    save_7_3({"s": {"v": FIRST}})
    with h5py.File("a.mat", "r+") as file:
        file["s/far"] = h5py.ExternalLink("other.h5", "/x")
    np.testing.assert_array_equal(selected("s.v"), FIRST)
    with pytest.raises(FormatError, match="points to another file"):
        selected("s.far")


def test_the_known_cases():
    trace = voxwave.read(case("with_string.mat"), select="trace")
    assert trace.data.ravel().tolist() == [1, 2, 3, 4]
    with pytest.raises(FormatError, match=r"\(1\).*\(4x3 .*\(2\).*\(4x3 "):
        voxwave.read(case("struct_array.mat"))
