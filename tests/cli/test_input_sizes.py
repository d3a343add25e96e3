"""The guess at an input's size, by which a GPU is started early."""

import numpy as np
import pytest
import tifffile

from voxwave_cli.input_sizes import likely_bytes


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(("compression", "factor"), [(None, 1), ("zlib", 2)])
def test_a_compressed_tiff_counts_twice(tmp_path, bigtiff, byteorder, compression, factor):
    path, options = tmp_path / "a.tif", {"bigtiff": bigtiff, "byteorder": byteorder}
    tifffile.imwrite(path, np.ones((9, 9), "u2"), compression=compression, **options)
    assert likely_bytes(str(path)) == factor * path.stat().st_size


@pytest.mark.parametrize("content", [b"", b"II", b"II*\0", b"II+\0" + b"\xff" * 40, b"a,b\n1,2\n"])
def test_any_other_file_counts_as_it_is(tmp_path, content):
    (path := tmp_path / "a.tif").write_bytes(content)
    assert likely_bytes(str(path)) == len(content)
