"""Folders, lists, templates, stacks and pipes, on the real command."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from support import ROOT, assert_close, command_here, info, noise, records, shell
from support import voxwave_command as run

pytestmark = pytest.mark.usefixtures("both_ways")

BEADS = ROOT / "sample_data" / "beads.tif"


@pytest.fixture(autouse=True)
def planes(here):
    Path("in/deeper.tif").mkdir(parents=True)
    planes = {number: noise((9, 11), "uint8", number) for number in (1, 2, 10)}
    for number, plane in planes.items():
        tifffile.imwrite(f"in/p{number}.tif", plane)
    for ignored in "in/.hidden.tif", "in/notes.txt", "in/deeper.tif/p3.tif":
        Path(ignored).write_text("not an image")
    return planes


def test_a_folder_gives_its_visible_files_of_known_types(device, planes):
    run(f"smooth in -o 'out/{{stem}}_s1.npy' --sigma 1 --device {device.name}")
    assert sorted(os.listdir("out")) == ["p10_s1.npy", "p1_s1.npy", "p2_s1.npy"]
    for number, plane in planes.items():
        assert_close(np.load(f"out/p{number}_s1.npy"), ndimage.gaussian_filter(plane * 1.0, 1), 255)


def test_an_output_folder_keeps_the_names_unless_the_format_changes():
    run("convert in/p1.tif in/p2.tif -o same/")
    run("convert in/p1.tif -o same --format npy")
    assert sorted(os.listdir("same")) == ["p1.npy", "p1.tif", "p2.tif"]


@pytest.mark.parametrize(
    "listing",
    [
        b"in/p1.tif\nin/p2.tif",
        b'\xef\xbb\xbfin/p1.tif \r\n\r\n"in/p2.tif"\r\n',
        b"in/p1.tif\0in/p2.tif\0",
        "in/p1.tif\r\nin/p2.tif\r\n".encode("utf-16"),
    ],
)
def test_a_list_is_read_as_any_tool_writes_it(listing):
    Path("list.txt").write_bytes(listing)
    run("convert --from-list list.txt -o a/")
    run("convert --from-list - -o b/", input=listing)
    assert sorted(os.listdir("a")) == sorted(os.listdir("b")) == ["p1.tif", "p2.tif"]


@pytest.mark.parametrize("output", ["-o one.tif", "-o out/", "-o -", ""])
def test_two_inputs_for_one_output_are_refused_before_any_work(output):
    command_here(f"convert in/p1.tif in/p2.tif in/../in/p1.tif {output}", status=2)
    assert os.listdir() == ["in"]


def test_one_input_is_never_replaced_by_the_result_of_another():
    os.rename("in/p2.tif", "in/p1_s.tif")
    assert "is an input" in command_here("convert in -o 'in/{stem}_s.tif' --force", status=2).stderr


def test_a_bad_file_does_not_stop_the_rest_and_the_batch_can_be_resumed(planes):
    os.truncate("in/p10.tif", 100)
    line = "smooth in -o out/ --sigma 1 --skip-existing --timings "
    assert "in/p10.tif" in run(line + "first.jsonl", status=1).stderr
    assert sorted(os.listdir("out")) == ["p1.tif", "p2.tif"]
    tifffile.imwrite("in/p10.tif", planes[10])
    written = os.stat("out/p1.tif")
    run(line + "second.jsonl")
    assert os.stat("out/p1.tif") == written
    for log, statuses in ("first.jsonl", "ok failed ok"), ("second.jsonl", "skipped ok skipped"):
        assert [
            r["status"] for r in sorted(records(log), key=lambda r: r["input"])
        ] == statuses.split()


def test_numbered_planes_stack_in_natural_order(planes):
    run("convert in --stack -o volume.tif --spacing z=2um --dtype uint16")
    np.testing.assert_array_equal(tifffile.imread("volume.tif"), list(planes.values()))
    described = info("volume.tif")
    assert (described["axes"], described["spacing"]) == ("ZYX", {"z": {"value": 2, "unit": "um"}})


@pytest.mark.parametrize("odd", [np.zeros((9, 12), "u1"), np.zeros((9, 11), "u2")])
def test_a_stack_names_the_file_that_does_not_fit(odd):
    tifffile.imwrite("in/p5.tif", odd)
    assert "in/p5.tif" in run("convert in --stack -o volume.tif", status=1).stderr
    assert os.listdir() == ["in"]


def test_a_stack_of_differing_spacings_has_none():
    tifffile.imwrite(
        "in/p0.tif", noise((9, 11), "u1"), resolution=(500, 500), resolutionunit="centimeter"
    )
    assert "differ in spacing" in run("convert in --stack -o volume.tif").stderr
    assert info("volume.tif")["spacing"] == {}


def test_a_stack_may_have_more_files_than_can_be_open():
    os.mkdir("many")
    for number in range(150):
        np.save(f"many/{number}.npy", np.full(2, number))
    shell("ulimit -n 40; voxwave convert many --stack -o all.npy; voxwave convert many -o each/")
    assert np.load("all.npy")[:, 0].tolist() == list(range(150))


def test_convert_clips_integers_and_never_wraps_them():
    np.save("wide.npy", np.array([-5, 7, 2**53 + 1]))
    assert "2 values" in run("convert wide.npy -o narrow.npy --dtype uint8").stderr
    run("convert wide.npy -o exact.npy --dtype uint64")
    assert np.load("narrow.npy").tolist() == [0, 7, 255]
    assert np.load("exact.npy").tolist() == [0, 7, 2**53 + 1]


def test_a_pipeline_gives_the_bytes_that_files_do(device):
    shell(
        """cat "$BEADS" | voxwave smooth - --sigma 1 | voxwave log - --sigma 0.3um > piped.tif
        voxwave smooth "$BEADS" -o step.tif --sigma 1
        voxwave log step.tif -o filed.tif --sigma 0.3um""",
        BEADS=str(BEADS),
        VOXWAVE_DEVICE=device.name,
    )
    assert Path("piped.tif").read_bytes() == Path("filed.tif").read_bytes()
    assert info("piped.tif")["spacing"] == info(BEADS)["spacing"]


def test_npy_goes_through_a_pipe_as_npy():
    x, sent = noise((300, 400)), io.BytesIO()
    np.save(sent, x)
    received = run("smooth - --sigma 1", input=sent.getvalue()).stdout
    assert_close(np.load(io.BytesIO(received)), ndimage.gaussian_filter(x, 1))


def test_fifos_substitutions_and_redirections_work(planes):
    shell(
        """mkfifo fifo; cat fifo > a.tif & voxwave convert <(cat in/p1.tif) -o fifo; wait
        test -p fifo
        voxwave convert - --format npy < in/p1.tif > b.npy
        echo -n kept > c; voxwave convert in/p1.tif -o /dev/stdout >> c
        voxwave convert in/p1.tif -o /dev/null; test -c /dev/null"""
    )
    np.testing.assert_array_equal(tifffile.imread("a.tif"), planes[1])
    np.testing.assert_array_equal(np.load("b.npy"), planes[1])
    assert Path("c").read_bytes() == b"kept" + Path("a.tif").read_bytes()


def test_a_closed_pipe_ends_silently_with_141():
    assert (
        shell('voxwave convert "$BEADS" | head -c 1 > /dev/null', 141, BEADS=str(BEADS)).stderr
        == ""
    )
    reader, writer = os.pipe()
    os.close(reader)
    assert run("info in", stdout=writer, status=141).stderr == ""
    os.close(writer)


def test_a_pipe_that_breaks_off_gives_nothing_downstream():
    done = run("convert -", input=BEADS.read_bytes()[:400_000], status=1)
    assert done.stdout == b"" and "cut short" in done.stderr
