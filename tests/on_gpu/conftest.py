import os

import pytest

from gputest.hardware.devices import detect_devices


@pytest.fixture
def project(project, cold_start, two_workers):
    """On this machine's first real GPU."""
    gpus = detect_devices().gpus
    if not gpus:
        pytest.skip("needs a real GPU")
    project.env["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    return project.write("gputest.toml", "timeout = '2m'")  # A hang then shows its stack.
