"""calc, reduce, and one table for a batch, as commands."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import voxwave
from planted import planted
from support import call_here, command_here, noise, ok, refused, shell

pytestmark = pytest.mark.usefixtures("here")


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def plate():
    images = {name: noise((2, 20, 30), "u2", seed) for seed, name in enumerate(["b", "a,1", "c"])}
    for name, image in images.items():
        voxwave.write(f"plate/{name}.tif", voxwave.Array(image, "CYX", {"x": "1um", "y": "1um"}))
    return {f"plate/{name}.tif": images[name] for name in sorted(images)}


def test_a_batch_with_shared_and_own_operands(device, plate):
    np.save("dark.npy", dark := noise((20, 30), "u1"))
    for name, image in plate.items():
        voxwave.write(f"masks/{Path(name).stem}.tif", image[0] > 30000)
    ok(
        f"calc plate -o 'out/{{name}}' --expr '(x - dark) * m' --with dark=dark.npy --with "
        f"'m=masks/{{stem}}.tif' --device {device.name}"
    )
    for name, image in plate.items():
        result = voxwave.read(name.replace("plate", "out"))
        assert (result.axes, str(result.spacing["x"])) == ("CYX", "1um")
        np.testing.assert_array_equal(result.data, (image.astype("f4") - dark) * (image[0] > 30000))
    Path("masks/b.tif").unlink()
    status, messages = call_here("calc plate -o again/ --expr 'x * m' --with 'm=masks/{stem}.tif'")
    assert (status, "masks/b.tif" in messages, len(list(Path("again").iterdir()))) == (1, True, 2)
    assert (
        call_here("calc plate/c.tif -o masks/ --expr 'x * m' --with 'm=masks/{stem}.tif'")[0] == 2
    )


def test_new_nan_is_counted_once_across_halos(device):
    x = noise((40, 50, 60)) + 1
    x[::7, ::9, ::11] = 0
    np.save("x.npy", x)
    messages = ok(
        f"chain x.npy -o y.npy --do 'calc --expr 1/x' --do 'smooth --sigma 1' --memory 300K "
        f"--device {device.name}"
    )
    assert f": {(x == 0).sum()} finite values became" in messages


def test_pipes_and_previews(plate):
    shell(
        "voxwave calc - --expr 'x[0] / (x[1] + 1)' --preview a.png < plate/b.tif"
        " | voxwave reduce - --op max,p50 --preview b.png > stats.csv;"
        "voxwave reduce plate/b.tif --histogram 9 -o h.csv --preview c.png;"
        "voxwave reduce plate/b.tif --op mean -o m.csv --preview d.png;"
        "voxwave reduce plate/b.tif --op mean --bin 2 -o m.tif --preview e.png"
    )
    image = plate["plate/b.tif"].astype("f4")
    assert float(rows("stats.csv")[0]["max"]) == (image[0] / (image[1] + 1)).max()
    assert len(list(Path().glob("*.png"))) == 5


@pytest.mark.parametrize("options", ["", "--scheduler local", "--memory 64K"])
def test_one_table_for_a_batch(plate, options):
    if "scheduler" in options:
        pytest.importorskip("distributed")
    for _ in range(2):  # the second time, the table lies among the inputs
        command_here(f"reduce plate -o plate/stats.csv --op mean,p99.5 {options}")
    table = rows("plate/stats.csv")
    assert list(table[0]) == ["file", "c", "mean", "p99.5"]
    assert [(row["file"], row["c"]) for row in table] == [(name, c) for name in plate for c in "01"]
    np.testing.assert_allclose(
        [float(row["mean"]) for row in table], np.mean(list(plate.values()), (2, 3)).ravel()
    )


def test_the_table_waits_for_every_input(plate):
    Path("plate/bad.tif").write_bytes(b"II*\0")
    Path("stats.csv").write_text("old")
    status, messages = call_here("reduce plate -o stats.csv --op max")
    assert (status, "--keep-going" in messages, Path("stats.csv").read_text()) == (1, True, "old")
    assert call_here("reduce plate -o stats.csv --op max --keep-going")[0] == 1
    assert {row["file"] for row in rows("stats.csv")} == set(plate)
    assert sorted(path.name for path in Path().iterdir()) == ["plate", "stats.csv"]


def test_inputs_with_other_columns_and_spots():
    np.save("flat.npy", planted((30, 30), [(9, 20)], 2, 100))
    np.save("none.npy", np.zeros((30, 30), "f4"))
    np.save("deep.npy", planted((30, 30, 30), [(15, 8, 8)], 2, 100))
    done = command_here("spots flat.npy none.npy deep.npy --sigma 2 --threshold 20")
    flat, deep = csv.DictReader(io.StringIO(done.stdout.decode()))
    assert list(flat)[:4] == ["file", "z", "y", "x"]
    assert (flat["file"], round(float(flat["x"])), round(float(deep["z"]))) == ("flat.npy", 20, 15)
    assert flat["z"] in ("", "nan")


def test_passes_on_a_cluster():
    pytest.importorskip("distributed")
    np.save("x.npy", x := noise((20, 100, 100)))
    command_here(
        "calc x.npy -o y.zarr --scheduler local --memory 1M --expr",
        'x - median(x, "z") * percentile(x, 30)',
    )
    np.testing.assert_allclose(
        voxwave.read("y.zarr").data, x - np.median(x, 0) * np.percentile(x, 30), atol=1e-6
    )
    command_here(
        "reduce x.npy -o s.csv --op std,median --scheduler local --memory 1M --preview s.png"
    )
    assert float(rows("s.csv")[0]["median"]) == np.median(x.astype("f8"))


def test_tables_keep_their_names():
    Path("g.csv").write_text(
        "date;level;flow\n2024-01-01 10:00;1,5;2\n2024-01-01 22:00;2,5;4\n2024-01-02 03:00;7;8\n"
    )
    ok("reduce g.csv -o daily.csv --op mean --bin 1d")
    assert [(row["date"][:10], float(row["level"])) for row in rows("daily.csv")] == [
        ("2024-01-01", 2),
        ("2024-01-02", 7),
    ]
    ok("reduce g.csv -o all.csv --op max")
    assert [(row["c"], float(row["max"])) for row in rows("all.csv")] == [("level", 7), ("flow", 8)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reduce plate/b.tif -o o.tif --op min,max", "one --op"),
        ("reduce plate -o o.tif --op max --axes y", "would both be written"),
        ("reduce plate/b.tif -o o.csv --op max --dtype uint8", "takes no --dtype"),
        ("calc plate -o o/ --expr 'x +* 2'", "column 4"),
        ("calc plate -o o/ --expr x --with plate/b.tif", "NAME=FILE"),
        ("calc plate -o o/ --expr x --with x=plate/b.tif", "taken"),
    ],
)
def test_usage_errors(plate, line, message):
    status, messages = call_here(line)
    assert (status, message in messages) == (2, True), messages


@pytest.mark.parametrize(
    ("options", "count", "shape"), [("--shape 3,2", 6, (3, 2)), ("", 6, (6,)), ("", 20, (4, 5))]
)
def test_a_matrix_on_each_image(device, options, count, shape):
    dense, x = noise((count, 20)) * (noise((count, 20), seed=1) > 0.7), noise((300, 4, 5, 3), "u1")
    scipy.sparse.save_npz("A.npz", scipy.sparse.csr_array(dense))
    voxwave.write("x.tif", voxwave.Array(x, "TYXS"))
    np.save("y.npy", y := noise(shape))
    ok(
        f"spmv A.npz x.tif -o out.npy --axes yx {options} --y y.npy --memory 64K --device "
        f"{device.name}"
    )
    expected = (
        np.einsum("ij,tjs->tis", dense, x.reshape(300, 20, 3)).reshape(300, *shape, 3)
        + y[..., None]
    )
    np.testing.assert_allclose(np.load("out.npy"), expected, rtol=1e-5)
    in_python = voxwave.spmv(dense, device.put(x), y=y, axes=(1, 2), shape=shape)
    np.testing.assert_allclose(device.get(in_python), expected, rtol=1e-5)


def test_pagerank_and_the_eigenvalue(device):
    links = noise((30, 30), "f8") * (noise((30, 30), seed=1) > 0.5)
    links /= links.sum(0)
    scipy.sparse.save_npz("A.npz", scipy.sparse.csr_array(links))
    np.save("y.npy", np.full(30, 0.15 / 30))
    line = f"spmv A.npz --ones -o rank.npy --device {device.name}"
    assert ok(f"{line} --alpha 0.85 --y y.npy --tolerance 1e-12") == ""
    np.testing.assert_allclose(
        np.load("rank.npy"), np.linalg.solve(np.eye(30) - 0.85 * links, np.load("y.npy")), rtol=1e-9
    )
    assert "still changes" in refused(f"{line} --alpha 0.85 --tolerance 1e-12 --iterations 3")
    assert "eigenvalue 1," in ok(f"{line} --normalize --tolerance 1e-14")
    assert ok(f"{line} --normalize --tolerance 1e-14 -q") == ""
