"""MRC and NIfTI, against mrcfile and nibabel."""

import gzip
import io
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import voxwave
from support import corpus, noise, ok, refused, voxwave_command
from voxwave import Array, FormatError

mrcfile = pytest.importorskip("mrcfile")
nibabel = pytest.importorskip("nibabel")
pytestmark = pytest.mark.usefixtures("here")

OBLIQUE = np.eye(4)
OBLIQUE[:3, :3] = Rotation.from_euler("xyz", (20, -35, 70), degrees=True).as_matrix() * (-2, 1.5, 3)
OBLIQUE[:3, 3] = 90, -126, -72


def save_nifti(name, data, affine=OBLIQUE, kind=None):
    image = (kind or nibabel.Nifti1Image)(data, affine, dtype=data.dtype)
    image.header.set_xyzt_units("mm", "sec")
    nibabel.save(image, name)


def save_world_x(name):
    """Each voxel holds its own first coordinate in space, so a wrong affine shows in any result."""
    indices = np.moveaxis(np.indices((8, 10, 12)), 0, -1)
    save_nifti(name, nibabel.affines.apply_affine(OBLIQUE, indices)[..., 0])


def assert_holds_world_x(name, inner=slice(None)):
    image = nibabel.load(name)
    data = np.atleast_3d(image.get_fdata())
    indices = np.moveaxis(np.indices(data.shape), 0, -1)
    expected = nibabel.affines.apply_affine(image.affine, indices)[..., 0]
    assert_allclose(data[inner, inner, inner], expected[inner, inner, inner], atol=1e-3)


def test_a_public_map_with_permuted_axes_keeps_its_header():
    path = corpus("more/EMD-3001.map")
    image = voxwave.read(path)
    assert image.axes == "YXZ"
    assert {k: v.value for k, v in image.spacing.items()} == {
        "x": 0.44825,
        "y": 0.3925,
        "z": 0.45875,
    }
    ok(f"convert {path} -o a.mrc")
    assert mrcfile.validate("a.mrc", io.StringIO())
    with mrcfile.open(path) as before, mrcfile.open("a.mrc") as after:
        assert_array_equal(after.data, before.data)
        assert after.extended_header.tobytes() == before.extended_header.tobytes()
        for field in (
            "mapc",
            "mapr",
            "nxstart",
            "nystart",
            "nzstart",
            "mx",
            "cella",
            "cellb",
            "ispg",
        ):
            assert after.header[field] == before.header[field], field
    ok(f"convert {path} --slice y=2:,z=5: -o b.mrc")
    with mrcfile.open("b.mrc") as part:
        assert part.nstart.item() == (5, -21, -10)


def test_the_origin_of_a_map_moves_with_a_slice():
    data = noise((6, 8, 10))
    with mrcfile.new("a.mrc", data) as file:
        file.voxel_size = 1.5, 2, 3
        file.header.origin = 10, -20, 30.5
    ok("convert a.mrc --slice z=2:,x=4::2 -o b.mrc")
    assert mrcfile.validate("b.mrc", io.StringIO())
    with mrcfile.open("b.mrc") as file:
        assert_array_equal(file.data, data[2:, :, 4::2])
        assert (file.voxel_size.item(), file.header.origin.item()) == ((3, 2, 3), (16, -20, 36.5))


@pytest.mark.parametrize("axes", ["YX", "ZYX", "TYX", "TZYX"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "f2", "f4", "c8"])
def test_mrc_is_written_as_mrcfile_reads_it(axes, dtype):
    data = noise((2, 3, 4, 5)[-len(axes) :], dtype)
    voxwave.write("a.mrc.gz", Array(data, axes, "0.2nm"))
    with mrcfile.open("a.mrc.gz") as file:
        assert_array_equal(file.data, data)
        assert (file.voxel_size.x, file.is_image_stack()) == (2, axes == "TYX")
    image = voxwave.read("a.mrc.gz")
    assert image.axes == axes
    assert_array_equal(image.data, data)


@pytest.mark.parametrize("shape", [(42, 2, 112), (2, 2, 348)])
def test_an_mrc_shape_that_spells_another_signature(shape):
    mrcfile.write("a.mrc", np.ones(shape, "f4"))
    assert voxwave.read("a.mrc").data.shape == shape


def test_mrc_refuses_what_it_cannot_hold():
    voxwave.write("a.mrc", np.full((2, 2), 70000, "u4"))
    assert (mrcfile.read("a.mrc") == 70000).all()
    np.save("a.npy", noise((3, 4), "f8"))
    assert "--dtype float32" in refused("convert a.npy -o b.mrc")
    ok("convert a.npy -o b.mrc --dtype float32")
    for data in np.zeros(4, "f4"), Array(np.zeros((2, 2, 2, 2), "f4"), "ZCYX"):
        with pytest.raises(FormatError, match=r"write \.tif"):
            voxwave.write("c.mrc", data)


def test_an_old_mrc_file_without_a_signature_and_in_the_other_byte_order():
    data = noise((3, 4, 5), ">i2")
    mrcfile.write("a.mrc", data)
    with open("a.mrc", "r+b") as file:
        file.seek(208)
        file.write(bytes(8))
    assert_array_equal(voxwave.read("a.mrc").data, data)


@pytest.mark.parametrize(("flags", "value"), [(0, 200), (1, -56)])
def test_imod_says_whether_its_bytes_have_a_sign(flags, value):
    mrcfile.write("a.mrc", np.full((2, 2), -56, "i1"))
    with open("a.mrc", "r+b") as file:
        file.seek(152)
        file.write(struct.pack("<2i", 1146047817, flags))
    assert (voxwave.read("a.mrc").data == value).all()


def test_a_public_nifti_file_keeps_both_affines():
    path = corpus("more/example4d.nii.gz")
    before = nibabel.load(path)
    image = voxwave.read(path)
    assert_array_equal(image.data.T, before.dataobj, strict=True)
    assert_allclose([image.spacing[name].value for name in "xyzt"], before.header.get_zooms())
    ok(f"smooth {path} --sigma 3mm -o out/")
    after = nibabel.load("out/example4d.nii.gz")
    assert_allclose(after.get_sform(), before.get_sform(), atol=1e-5)
    assert_allclose(after.get_qform(), before.get_qform(), atol=1e-3)
    for field in "sform_code", "qform_code", "xyzt_units", "dim", "dim_info":
        assert_array_equal(after.header[field], before.header[field])
    assert_allclose(after.header.get_zooms(), before.header.get_zooms(), 1e-6)


@pytest.mark.parametrize(
    ("line", "inner"),
    [
        ("convert", slice(None)),
        ("convert --slice x=2:,y=1::3,z=4:5", slice(None)),
        ("convert --slice z=5", slice(None)),
        ("interp --step 1mm --method linear", slice(2, -2)),
        ("interp --num x=5,z=20 --method linear", slice(1, -1)),
        ("median --size 1", slice(None)),
    ],
)
def test_the_affine_survives(line, inner):
    save_world_x("a.nii")
    ok(f"{line} a.nii -o b.nii.gz")
    assert_holds_world_x("b.nii.gz", inner)


@pytest.mark.parametrize("ending", ["tif", "ome.tif", "zarr", "h5", "nc"])
def test_the_affine_survives_another_format(ending):
    save_world_x("a.nii")
    ok(f"convert a.nii --slice x=1: -o b.{ending}")
    ok(f"convert b.{ending} --slice y=3 -o c.nii")
    assert_holds_world_x("c.nii")


def test_a_qform_into_another_space_moves_with_a_slice():
    image = nibabel.Nifti1Image(noise((6, 6, 6)), OBLIQUE)
    image.set_sform(OBLIQUE, "mni")
    image.set_qform(np.diag([2, 1.5, 3, 1]), "scanner")
    nibabel.save(image, "a.nii")
    ok("convert a.nii --slice x=2: -o b.nii")
    after = nibabel.load("b.nii")
    assert (after.header["sform_code"], after.header["qform_code"]) == (4, 1)
    assert_allclose(after.get_qform()[:3], [[2, 0, 0, 4], [0, 1.5, 0, 0], [0, 0, 3, 0]], atol=1e-4)


def test_volumes_that_lie_differently_are_not_combined():
    save_nifti("a.nii", noise((4, 4, 4)))
    save_nifti("b.nii", noise((4, 4, 4)), np.diag([2, 1.5, 3, 1]))
    ok("compare a.nii --le a.nii -o same.nii")
    assert "differ" in refused("compare a.nii --le b.nii -o c.nii")


def test_slope_and_intercept_are_applied():
    image = nibabel.Nifti1Image(noise((4, 5, 6), "i2"), np.eye(4))
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, "a.nii")
    expected = nibabel.load("a.nii").get_fdata()
    assert_array_equal(voxwave.read("a.nii").data.T, expected)
    assert_array_equal(voxwave.read("a.nii", unscale=False).data.T, image.dataobj)
    ok("convert a.nii -o b.nii")
    assert_array_equal(nibabel.load("b.nii").get_fdata(), expected)
    assert nibabel.load("b.nii").get_data_dtype() == np.int16


def test_other_axes_are_put_in_niftis_order():
    data = noise((2, 3, 2, 4, 5), "u2")
    voxwave.write("a.nii", Array(data, "TZCYX", {"t": "2s", "z": "2um", "y": "1um", "x": "500nm"}))
    image = nibabel.load("a.nii")
    assert_array_equal(image.dataobj, data.transpose(4, 3, 1, 0, 2))
    assert image.header.get_zooms()[:4] == (0.5, 1, 2, 2)
    assert image.header.get_xyzt_units() == ("micron", "sec")


@pytest.mark.parametrize(
    "given", [Array(noise((4, 5, 3), "u1"), "YXS"), Array(noise((2, 40000), "c8"), "YX")]
)
def test_colours_and_long_axes_come_back_from_nifti_without_an_invented_spacing(given):
    voxwave.write("a.nii", given)
    assert nibabel.load("a.nii").shape == given.data.shape[1::-1]
    back = voxwave.read("a.nii")
    assert (back.axes, back.spacing) == (given.axes, {})
    assert_array_equal(back.data, given.data)


def test_labels_stay_labels_in_nifti():
    save_nifti("a.nii", noise((4, 5, 6), "u1") // 128, kind=nibabel.Nifti2Image)
    ok("label a.nii -o b.nii")
    assert nibabel.load("b.nii").header.get_intent()[0] == "label"
    assert "labels" in refused("smooth b.nii --sigma 1 -o c.nii")


def test_names_treat_nii_gz_as_one_extension():
    os.mkdir("in")
    save_nifti("in/a.b.nii.gz", noise((3, 4, 5)))
    Path("in/notes.txt.gz").write_bytes(gzip.compress(b"notes"))
    ok("convert in -o 'out/{stem}_s{suffix}'")
    ok("convert in -o out/ --format tiff")
    assert sorted(os.listdir("out")) == ["a.b.tif", "a.b_s.nii.gz"]
    assert "would not be compressed" in refused("convert in -o a.nii.gz --format npy", 2)
    assert "write a.nii.gz" in refused("convert in -o a.nii --compress zlib")
    piped = voxwave_command("convert in --compress zlib").stdout
    assert piped == Path("out/a.b_s.nii.gz").read_bytes()


@pytest.mark.parametrize("memory", ["", "--memory 16M"])
def test_gzip_in_several_members_is_read_and_its_checksum_tested(memory):
    data = noise((128, 128, 100), "u1").astype("f4")
    save_nifti("a.nii", data)
    content = Path("a.nii").read_bytes()
    Path("b.nii.gz").write_bytes(
        gzip.compress(content[:5000], 1) + gzip.compress(content[5000:], 0)
    )
    ok(f"convert b.nii.gz -o b.npy {memory}")
    assert_array_equal(np.load("b.npy"), data.T)
    packed = bytearray(gzip.compress(content, 0))
    packed[-100] ^= 1
    Path("c.nii.gz").write_bytes(packed)
    assert "damaged" in refused(f"convert c.nii.gz --slice z=0 -o c.npy {memory}")
