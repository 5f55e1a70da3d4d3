"""The opt-in fixtures, in generated projects."""

import os
import subprocess
import sys

import pytest

TESTS = """
from gputest.testing.fixtures import *

def test_dtypes(float_dtype, bool_dtype):
    assert float_dtype.is_floating_point

def test_integers(int_dtype, uint_dtype):
    assert int_dtype.is_signed and not uint_dtype.is_signed

def test_cupy(cupy):
    assert cupy.__name__ == "cupy"

def test_numba(numba_cuda):
    assert numba_cuda.__name__ == "numba.cuda"
"""
WORKING_NUMBA = """
class to_device:
    def __init__(self, array): pass
    def copy_to_host(self): pass
"""


def run_pytest(folder, *, cupy, numba):
    (folder / "test_it.py").write_text(TESTS)
    (folder / "cupy.py").write_text(cupy)
    (folder / "numba").mkdir()
    (folder / "numba/__init__.py").touch()
    (folder / "numba/cuda.py").write_text(numba)
    path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-rsx"],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout


@pytest.mark.slow_tier
def test_working_libraries(tmp_path):
    output = run_pytest(tmp_path, cupy="", numba=WORKING_NUMBA)
    assert "test_dtypes[bf16-bool] PASSED" in output
    assert "= 22 passed" in output


@pytest.mark.parametrize(
    ("numba", "reason"),
    [
        ("raise OSError('no driver')", "OSError: no driver"),
        ("import signal; signal.raise_signal(signal.SIGKILL)", "killed by signal 9"),
    ],
    ids=["raises", "crashes"],
)
@pytest.mark.slow_tier
def test_missing_cupy_skips_and_broken_numba_xfails(tmp_path, numba, reason):
    output = run_pytest(tmp_path, cupy="raise ModuleNotFoundError('cupy')", numba=numba)
    assert "needs cupy" in output
    assert f"numba.cuda does not work here: {reason}" in output
    assert "20 passed, 1 skipped, 1 xfailed" in output
