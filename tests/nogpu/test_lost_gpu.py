"""A CI job with no GPU is refused once a selected test wants one."""

import pytest

from launches import KERNEL

pytestmark = pytest.mark.usefixtures("torch_at_hand")

USES_CUDA = "import torch\ndef test_a(): torch.zeros(1, device='cuda')"
SKIPS_AT_IMPORT = """
import torch
if torch.cuda.device_count() < 1:
    pytest.skip("nothing to do", allow_module_level=True)
@pytest.mark.heavy
def test_kernel(): pass
"""
ASKS = "skips after asking for a GPU"

#: The conftest, the test file, and what the refusal says.
WANTS = {
    "torch alone": ("", USES_CUDA, "test_k.py::test_a needs a GPU"),
    "stand-ins": ("import cuda.tile", USES_CUDA, 'test_a uses "cuda"'),
    "launch": ("", f"{KERNEL}\ndef test_a(): launch()", "test_a launches a kernel"),
    "launch at import": ("", f"{KERNEL}\nlaunch()\ndef test_a(): pass", "launches a kernel"),
    "mark": ("", "@pytest.mark.gpu\ndef test_a(): pass", "is marked `gpu`"),
    "arch": ("", "@pytest.mark.requires_arch('sm_120')\ndef test_a(): pass", ASKS),
    "skipif": (
        "import torch\nREADY = torch.cuda.is_available()",
        "import conftest\n@pytest.mark.skipif(not conftest.READY, reason='-')\ndef test_a(): pass",
        ASKS,
    ),
    "the conftest's mark": (
        "import pytest, torch\n"
        "fast = pytest.mark.skipif(not torch.cuda.device_count(), reason='-')",
        "from conftest import fast\n@fast\ndef test_a(): pass",
        ASKS,
    ),
    "hook": (
        """
        import pytest, torch
        def pytest_collection_modifyitems(items):
            skip = pytest.mark.skip(reason="-")
            if torch.cuda.is_available():
                return
            for item in items:
                item.add_marker(skip)
        """,
        "def test_a(): pass",
        ASKS,
    ),
    "fixture": (
        "",
        """
        import torch
        @pytest.fixture(scope="session")
        def device(): return "cuda" if torch.accelerator.is_available() else "cpu"
        def test_a(device):
            if device == "cpu":
                pytest.skip("-")
        """,
        ASKS,
    ),
    "unittest": (
        "",
        """
        import torch, unittest
        @unittest.skipUnless(torch.cuda.is_available(), "-")
        class Test(unittest.TestCase):
            def test_a(self): pass
        """,
        ASKS,
    ),
    "no cases": (
        "",
        """
        import torch
        @pytest.mark.parametrize("gpu", range(torch.cuda.device_count()))
        def test_a(gpu): pass
        """,
        ASKS,
    ),
    "a sampled test's condition": (
        "",
        """
        import torch
        @pytest.mark.sample(n=1)
        @pytest.mark.skipif("not torch.cuda.is_available()")
        @pytest.mark.parametrize("i", range(3))
        def test_a(i): pass
        """,
        ASKS,
    ),
    "import": ("", SKIPS_AT_IMPORT, f"test_k.py {ASKS}"),
    "another library": ("", "def test_a(): pytest.skip('CuPy found no CUDA device')", ASKS),
}
CONTENT_WITHOUT = """
import sys, torch
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

def test_cpu_path(): assert torch.ones(2, device=DEVICE).sum() == 2
@pytest.mark.skipif(sys.platform != "win32", reason="for Windows")
@pytest.mark.parametrize("device", [DEVICE])
def test_other_system(device): pass
@pytest.mark.skip(reason="needs a GPU that is yet to be made")
def test_always_skipped(): pass
def test_other_library():
    torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu")
    pytest.importorskip("no_such_library")
@pytest.mark.gpu
def test_kernel(): pass
"""


@pytest.fixture
def job(project):
    del project.env["CUDA_VISIBLE_DEVICES"]
    project.env["CI"] = "true"
    if project.execute(["sh", "-c", "nvidia-smi -L"]).code == 0:
        pytest.skip("this machine has a GPU")
    return project.write("pytest.ini", "[pytest]\nmarkers = heavy")


@pytest.mark.parametrize("way", WANTS)
def test_it_is_refused(job, way):
    conftest, tests, words = WANTS[way]
    ran = job.write("conftest.py", conftest).tests(tests).run("-n", "1", "--arch=sm_90")
    ran.refused(words, "this CI job has no GPU")


@pytest.mark.slow_tier
@pytest.mark.parametrize("selection", ["-k=not kernel", "-m=not gpu and not heavy"])
def test_cpu_paths_other_skips_and_unselected_tests_are_not(job, selection):
    job.tests(CONTENT_WITHOUT).tests(SKIPS_AT_IMPORT, "test_other.py")
    job.run("-n", "1", *selection.split("=")).expect(0, passed=1, skipped=3)


@pytest.mark.slow_tier
def test_nor_is_a_job_that_expects_none(job):
    job.tests("@pytest.mark.gpu\ndef test_a(): pass")
    for env in ({"CI": "false"}, {"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES": "-1"}):
        job.run("-n", "1", env=env).expect(0, skipped=1)
    job.run("-n", "1", "--compile-only", "--arch=sm_90").expect(0)
    job.write("pyproject.toml", "[tool.gputest]\nrequire_gpu = false")
    job.run("-n", "1").expect(0, skipped=1)


def test_nor_is_a_listing(job):
    job.tests(SKIPS_AT_IMPORT).tests("def test_a(): pass", "test_other.py")
    assert job.listed() == ["test_a"]
