"""The project that the files beside this one are from, where it was test_k.py."""

import os
import time

import pytest


@pytest.mark.sample(n=1)
@pytest.mark.parametrize("size", range(4))
def test_grid(size):
    assert str(size) not in os.environ.get("BROKEN", "")


def test_long():
    time.sleep(float(os.environ.get("SECONDS_LONG", "0")))


@pytest.mark.skip(reason="not today")
def test_skipped():
    pass
