"""The cache, in the Python processes that tests start."""

import shutil

import pytest

from launches import KERNEL, built_and_hit, entries

# A child that the interpreter's invitation does not reach needs a stand-in for the driver too.
CHILD = """
from gputest.hardware.architectures import parse_arch
from gputest.nogpu.dry_run import DryRun
if DryRun.installed is None:
    DryRun([parse_arch("sm_90")], pretends=False, interprets=False, steps=None).install()
{before}
import kernel
{body}
"""
DIRECTLY = "[sys.executable, 'child.py']"
COUNTS_ITS_COMPILES = """
seen, plain = [], kernel.ct.kernel._compile
kernel.ct.kernel._compile = lambda *args: seen.append(1) or plain(*args)
kernel.launch()
assert seen == [1]
"""
STARTS = """
import subprocess, sys
import cuda.tile

def test_a():
    subprocess.run({command}, check=True, {options})
"""


@pytest.fixture
def starting(project):
    project.write("gputest.toml", "arch = 'sm_90'\npreload = ['cuda.tile']")
    project.write("kernel.py", KERNEL)

    def write(command=DIRECTLY, options="", before="", body="kernel.launch()"):
        project.write("child.py", CHILD.format(before=before, body=body))
        return project.tests(STARTS.format(command=command, options=options))

    return write


@pytest.mark.slow_tier
def test_a_childs_kernel_is_found_again_after_a_move_and_by_a_cold_worker(starting):
    project = starting()
    assert built_and_hit(project.run()) == (1, 0)
    starting("['python', '-u', 'child.py']").write("kernel.py", "# A comment.\n" + KERNEL)
    project.write("gputest.toml", "arch = 'sm_90'\nstart_method = 'spawn'")
    shutil.copytree(project.path, project.path / ".moved")
    assert built_and_hit(project.run(cwd=".moved")) == (0, 1)
    assert not (project.path.parent / "cutile-cache").exists()


def test_threads_of_a_child_that_launch_at_once_all_use_the_cache(starting):
    body = """
from concurrent.futures import ThreadPoolExecutor
copies = [kernel.scaled.replace_hints() for _ in range(4)]
launch = kernel.ct._cext.launch  # The stand-in for ct.launch takes them one at a time.
list(ThreadPoolExecutor(4).map(lambda each: launch(0, (1,), each, (kernel.Array(),)), copies))"""
    project = starting(body=body)
    assert sum(built_and_hit(project.run())) == 4
    assert not (project.path.parent / "cutile-cache").exists()


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    "child",
    [
        {"options": "env=os.environ | {'CUDA_TILE_CACHE_DIR': 'own'}"},
        {"before": "import os; os.environ['CUDA_TILE_COMPILER_TIMEOUT_SEC'] = '500'"},
        {"body": "kernel.ct._cext.default_tile_context.config.temp_dir = '.'; kernel.launch()"},
        {"command": "['env', sys.executable, 'child.py']"},
        {"body": COUNTS_ITS_COMPILES},
    ],
    ids=["given settings", "sets a variable", "changes a setting", "under a tool", "patches"],
)
def test_a_child_that_may_be_testing_cutile_is_left_to_it(starting, child):
    project = starting(**child)
    project.run().expect(0)
    assert not entries(project)


@pytest.mark.slow_tier
def test_repro_leaves_a_child_its_true_positions(starting):
    project = starting()
    project.gputest("repro", "test_k.py::test_a", "--sample-seed=1").expect(0, compiled=1)
    assert not entries(project)


@pytest.mark.slow_tier
def test_a_child_sees_the_start_that_it_would_have_had(starting):
    project = starting().write("site/sitecustomize.py", "MINE = True")
    project.write(
        "report.py",
        """
        import os, sys
        mine = getattr(sys.modules.get("sitecustomize"), "MINE", None)
        print(sorted(os.environ.items()), sys.path, mine, sep="\\n")
        """,
    ).tests("""
        import shutil, subprocess, sys
        import cuda.tile

        @pytest.mark.parametrize("flags", [[], ["-I"], ["-uE"], ["-S"]], ids=str)
        @pytest.mark.parametrize("env", [None, {}, {"PYTHONPATH": ""}, {b"PYTHONPATH": b"site"}])
        def test_a(flags, env):
            os.putenv("SET_NATIVELY", "1")
            command = [sys.executable, *flags, "report.py"]
            invited, plain = (
                subprocess.run(each, env=env, capture_output=True, check=True)
                for each in (command, [shutil.which("env"), *command])
            )
            assert (invited.stdout, invited.stderr) == (plain.stdout, plain.stderr)

        def test_a_child_that_never_launches_does_not_load_the_compiler():
            check = "import cuda.tile, sys; assert 'cuda.tile._compile' not in sys.modules"
            joined = "assert 'gputest.toolchains.child_cache' in sys.modules"
            subprocess.run([sys.executable, "-c", f"{check}; {joined}"], check=True)
    """)
    project.run().expect(0, passed=17)
