"""The table of formats."""

import pickle

import pytest

from voxwave.io.registry import FORMAT_NAMES, READ_ONLY, format_named


@pytest.mark.parametrize("name", [*FORMAT_NAMES, *READ_ONLY])
def test_a_format_reaches_another_process_as_itself(name):
    assert pickle.loads(pickle.dumps(format_named(name))) is format_named(name)
