import json
from pathlib import Path

import pytest

OPTING_IN = """
import simulated_gpu
from gputest.testing.fixtures import backend, benchmark

simulated_gpu.install()
"""


@pytest.fixture
def suite(project, on_gpus, torch_at_hand):
    """A project that has opted into the fixtures, on one simulated GPU."""
    on_gpus()
    project.env["FAKE_GPU_PROCESSES"] = str(project.path / "gpu-processes")
    project.write("simulated_gpu.py", Path(__file__).with_name("simulated_gpu.py").read_text())
    return project.write("conftest.py", OPTING_IN)


@pytest.fixture
def bench(project):
    """Runs `gputest bench`, and leaves its record in the project as last.json."""

    def run(*args, **options):
        file = project.path / "last.json"
        file.unlink(missing_ok=True)
        ran = project.command("bench", "--report-json", file, *args, **options)
        ran.record = json.loads(file.read_text()) if file.exists() else None
        return ran

    return run
