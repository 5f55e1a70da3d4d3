import importlib.metadata
import json
import os

import pytest

from gputest.errors import UsageError
from gputest.hardware.architectures import DEFAULT_TARGETS
from gputest.hardware.devices import Devices, Gpu
from gputest.plan import Machine
from gputest.records.model import Mode
from gputest.sanitizer import program as sanitizer

TEST = "def test_a(): pass"


def test_it_needs_kernels_that_run(project):
    project.tests(TEST).run("--sanitize=memcheck").refused("--sanitize needs a GPU")
    project.run("--sanitize=memcheck", "--compile-only").refused("Take one out")


def test_a_device_that_it_refuses_stops_the_run_before_it_starts(with_stand_in):
    project = with_stand_in.tests(TEST)
    project.env["FAKE_SANITIZER_SAYS"] = "Error: Device not supported. Please refer to the manual"
    project.run("--sanitize=memcheck").refused("Device not supported", "Put first on PATH")


def test_one_that_runs_nothing_is_refused(with_stand_in):
    project = with_stand_in.tests(TEST).write("toolkit/bin/compute-sanitizer", "#!/bin/sh\n")
    project.run("--sanitize=memcheck").refused("does not run the program")


def test_doctor_shows_and_tries_it(with_stand_in):
    checks = json.loads(with_stand_in.gputest("doctor", "--json").output)["checks"]
    found = [check["found"] for check in checks]
    at = found.index(f"{with_stand_in.path}/toolkit/bin/compute-sanitizer (2025.3.1)")
    assert found[at + 1] == "attaches to a CUDA context"


@pytest.fixture
def bare_machine(monkeypatch):
    if os.path.exists("/usr/local/cuda/bin/compute-sanitizer"):
        pytest.skip("the CUDA toolkit's sanitizer is installed")
    monkeypatch.setenv("PATH", "")
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("variable", ["CUDA_HOME", "CUDA_PATH"])
def test_a_named_toolkit_is_searched(with_stand_in, bare_machine, monkeypatch, variable):
    monkeypatch.setenv(variable, str(with_stand_in.path / "toolkit"))
    assert sanitizer.find_sanitizer().path == f"{with_stand_in.path}/toolkit/bin/compute-sanitizer"


def test_the_wheel_is_searched(with_real_sanitizer, bare_machine):
    assert sanitizer.find_sanitizer().path.endswith("nvidia/cu13/bin/compute-sanitizer")


def test_a_missing_one_says_how_to_get_it(bare_machine, monkeypatch):
    def not_installed(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "distribution", not_installed)
    gpu = Gpu("H100", "GPU-0", DEFAULT_TARGETS[0], 1, 1)
    with pytest.raises(UsageError, match="pip install 'nvidia-cuda-sanitizer-api"):
        sanitizer.check_usable(Machine(Mode.GPU, Devices((gpu,)), DEFAULT_TARGETS, None))
