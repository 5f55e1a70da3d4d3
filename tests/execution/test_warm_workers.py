import pytest

from gputest.execution.sizing import available_cores

LIBRARY = """
import os
IMPORTED_IN, MODE = os.getpid(), os.environ.get("LIBRARY_MODE")
"""


@pytest.fixture
def with_library(project):
    project.import_from("site")
    return project.write("gputest.toml", "preload = ['library']").write("site/library.py", LIBRARY)


def test_workers_and_their_replacements_are_forked_warm(with_library):
    with_library.tests("""
        import library
        def test_crashes(): os.abort()
        def test_warm(): assert library.IMPORTED_IN == os.getppid()
    """)
    with_library.run("-n", "1").expect(1, failed=1, passed=1)
    with_library.run("-n", "1", "--start-method", "spawn").expect(1, failed=2)


@pytest.mark.parametrize("file", ["conftest.py", "test_first.py"])
def test_a_variable_set_before_the_suites_import_takes_effect(with_library, file):
    with_library.write(file, "import os\nos.environ['LIBRARY_MODE'] = 'exact'")
    with_library.tests("import library\ndef test_a(): assert library.MODE == 'exact'")
    assert "the suite sets LIBRARY_MODE" in with_library.run().expect(0, passed=1).output


@pytest.mark.parametrize(
    "unsafe", ["import device; device.launch()", "os.abort()", "raise ValueError"]
)
def test_a_library_that_cannot_be_preloaded_falls_back_to_spawn(with_library, on_gpus, unsafe):
    on_gpus().write("site/device.py", with_library.read("device.py"))
    with_library.write("site/library.py", f"import os\n{unsafe}").tests("def test_a(): pass")
    assert "Workers started cold" in with_library.run().expect(0, passed=1).output


def test_cutile_reads_a_conftests_settings_and_each_worker_has_its_own_folder(project):
    project.write("conftest.py", "import os\nos.environ['CUDA_TILE_COMPILER_TIMEOUT_SEC'] = '77'")
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error").write("tmp/keep", "")
    project.tests("""
        from cuda.tile._cext import default_tile_context

        def test_crashes(): os.abort()

        @pytest.mark.parametrize("i", range(2))
        def test_a(i):
            assert default_tile_context.config.compiler_timeout_sec == 77
            assert os.path.isdir(default_tile_context.config.temp_dir)
    """)
    ran = project.run(env={"TMPDIR": str(project.path / "tmp")}).expect(1, failed=1, passed=2)
    assert not ran.record["notes"]
    assert [path.name for path in (project.path / "tmp").glob("[!p]*")] == ["keep"]


@pytest.mark.parametrize(("setting", "expected"), [("", "0"), ("seed_inputs = false", None)])
def test_the_server_that_was_started_ahead_is_used_only_if_it_suits(project, setting, expected):
    project.write("gputest.toml", setting).tests(f"""
        import psutil, sys
        def test_a():
            assert os.environ.get("PYTHONHASHSEED") == {expected!r}
            assert bool(sys.flags.hash_randomization) == {expected is None}
            assert len(psutil.Process().parent().parent().children()) == 1
    """)
    project.run().expect(0, passed=1)


def test_libraries_are_preloaded_with_the_plans_variables(with_library):
    with_library.env.pop("OMP_NUM_THREADS", None)
    with_library.write("site/library.py", "import os\nTHREADS = os.environ['OMP_NUM_THREADS']")
    with_library.tests("import library\ndef test_a(): print(library.THREADS, file=open('n', 'w'))")
    with_library.run("-n", "1").expect(0, passed=1)
    assert int(with_library.read("n")) == available_cores()
