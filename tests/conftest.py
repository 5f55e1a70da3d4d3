import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("launches", "projects")

from gputest.hardware.host import available_cores  # noqa: E402
from projects import LAUNCHERS, Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

# Under nohup, or in a shell's background, these are ignored, and commands would inherit that.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

FAKES = Path(__file__).parent / "fakes"
PYTHON_SETS = Path(__file__).parents[1] / ".tools/python-sets"
#: A test that needs one of these is in the slow tier.
SLOW_FIXTURES = {"real_slurm", "browser", "firefox", "service", "linters", "python_sets"}
OWN_FOLDERS = (
    *("GPUTEST_CACHE_DIR", "CUDA_TILE_CACHE_DIR", "TRITON_CACHE_DIR"),
    *("XDG_CACHE_HOME", "XDG_STATE_HOME"),
)
#: Each one imports torch and starts launchers of its own.
MOST_WORKERS = 4
_FIRST_CASES = {}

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
    """Before collection, since cuTile reads its variables on import."""
    folder = tempfile.TemporaryDirectory(prefix="gputest-tests-")
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(LAUNCHERS.close)
    os.environ.update({name: os.path.join(folder.name, name.lower()) for name in OWN_FOLDERS})
    for name in ("GPUTEST_STATE_DIR", "GPUTEST_DEBUG", "PYTHONHASHSEED"):
        os.environ.pop(name, None)
    # Every command would compile gputest anew. They and xdist's workers share this.
    if sys.dont_write_bytecode and not hasattr(config, "workerinput"):
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(folder.name, "bytecode")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        _link_installed_bytecode(os.environ["PYTHONPYCACHEPREFIX"])


def _link_installed_bytecode(prefix):
    """With a prefix, Python looks only there, and would compile torch again."""
    for root in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
        for folder, inner, files in os.walk(root):
            inner[:] = set(inner) - {"site-packages", "test", "tests", "include"}
            if os.path.basename(folder) == "__pycache__":
                os.makedirs(mirror := prefix + os.path.dirname(folder), exist_ok=True)
                for name in files:
                    if ".opt-" not in name:
                        os.symlink(os.path.join(folder, name), os.path.join(mirror, name))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ:
        return min(available_cores(), MOST_WORKERS)
    return None


def pytest_itemcollected(item):
    """Of a parametrized test that starts commands for each case, the default tier has the first."""
    definitions = item._fixtureinfo.name2fixturedefs.get("project", ())
    starts_commands = any(each.scope == "function" for each in definitions)
    starts_commands &= item.path.parent.name != "on_gpu"  # They are asked for by name.
    test = item.parent.nodeid, item.originalname
    is_a_variant = starts_commands and _FIRST_CASES.setdefault(test, item.name) != item.name
    if is_a_variant or SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow_tier")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project").write("pytest.ini", "[pytest]\n")
    yield project
    left = project.processes()
    project.close()
    assert not left


@pytest.fixture
def cold_start(project):
    """Every command and its fork server are new interpreters."""
    project.starts_warm = False


@pytest.fixture
def torch_at_hand(project):
    """For tests that use torch, and not how the fork server preloads it."""
    project.imported = ("torch",)


@pytest.fixture
def python_sets(project):
    """Puts the packages of files in ci/python-sets in front of the pinned ones."""

    def use(*names):
        for name in names:
            if not (folder := PYTHON_SETS / name).is_dir():
                give_up = pytest.fail if os.environ.get("GPUTEST_TEST_EVERYTHING") else pytest.skip
                give_up("Run ci/install-tools first.")
            project.import_from(folder)
        return project

    return use


@pytest.fixture
def two_workers(project):
    project.workers = 2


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
