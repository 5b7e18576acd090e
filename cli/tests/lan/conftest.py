import contextlib

import pytest

from harness import Lan


@pytest.fixture
def make_lan(tmp_path):
    """Makes a LAN of so many hosts, which is taken down after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda hosts: stack.enter_context(Lan(hosts, tmp_path))
