import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("launches", "projects")

from projects import Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

# Under nohup, or in a shell's background, these are ignored, and commands would inherit that.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

FAKES = Path(__file__).parent / "fakes"

# What a CUDA library gives a test, over the fake driver.
DEVICE_MODULE = """
import ctypes

SOUND, FAULTY, ENDLESS = range(3)
ERRORS = {46: "CUDA-capable device(s) is/are busy or unavailable",
          700: "an illegal memory access was encountered"}
driver = ctypes.CDLL("libcuda.so.1")

def check(status):
    if status:
        raise RuntimeError(f"CUDA error: {ERRORS[status]}")

def launch(kind=SOUND):
    check(driver.fake_launch(kind))

def synchronize():
    check(driver.cuCtxSynchronize())
"""


def pytest_configure(config):
    """Hundreds of commands would each compile gputest anew. They and xdist's workers share this."""
    if sys.dont_write_bytecode and not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="gputest-bytecode-")
        config.add_cleanup(folder.cleanup)
        os.environ["PYTHONPYCACHEPREFIX"] = folder.name
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project").write("pytest.ini", "[pytest]\n")
    yield project
    left = project.processes()
    project.close()
    assert not left


@pytest.fixture(scope="session")
def fake_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fakes")
    for source, name in (("nvml.c", "libnvidia-ml.so.1"), ("cuda.c", "libcuda.so.1")):
        options = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name]
        subprocess.run(["cc", *options, FAKES / source], check=True)
    return folder


@pytest.fixture
def on_gpus(project, fake_libraries):
    """Gives the project a machine with these boards, written as tests/fakes/nvml.c describes."""

    def install(*boards):
        del project.env["CUDA_VISIBLE_DEVICES"]
        project.env["LD_LIBRARY_PATH"] = str(fake_libraries)
        project.env["FAKE_GPUS"] = ";".join(boards or ["90,80,80"])
        project.env["FAKE_GPU_LOST"] = str(project.path / "gpu-lost")
        return project.write("device.py", DEVICE_MODULE)

    return install
