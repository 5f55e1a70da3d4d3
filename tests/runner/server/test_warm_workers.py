import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from gputest.hardware.host import available_cores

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


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    "unsafe", ["import device; device.launch()", "os.abort()", "raise ValueError"]
)
def test_a_library_that_cannot_be_preloaded_falls_back_to_spawn(with_library, on_gpus, unsafe):
    on_gpus().write("site/device.py", with_library.read("device.py"))
    with_library.write("site/library.py", f"import os\n{unsafe}").tests("def test_a(): pass")
    assert "Workers started cold" in with_library.run().expect(0, passed=1).output


@pytest.mark.usefixtures("cold_start", "two_workers")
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


SHADOWING = {
    "setting": {"pytest.ini": "[pytest]\npythonpath = src"},
    "conftest": {"conftest.py": "import sys\nsys.path.insert(0, 'src')\nfrom library import NEW"},
    "for one import": {
        "test_a.py": "import sys\nsys.path.insert(0, 'src')\nimport library\nsys.path.pop(0)"
    },
    "fixture": {
        "conftest.py": """
            import pytest
            @pytest.fixture(autouse=True)
            def built(monkeypatch): monkeypatch.syspath_prepend("src")
        """
    },
    "finder": {
        "conftest.py": """
            import importlib.util, sys
            class Finder:
                def find_spec(name, path=None, target=None):
                    if name == "library":
                        return importlib.util.spec_from_file_location(name, "src/library.py")
            sys.meta_path.insert(0, Finder)
        """
    },
}


@pytest.mark.parametrize("files", SHADOWING.values(), ids=SHADOWING)
def test_the_suites_own_copy_of_a_preloaded_library_is_the_one_tested(with_library, files):
    with_library.write("src/library.py", "NEW = 1")
    for name, text in files.items():
        with_library.write(name, text)
    with_library.tests("""
        @pytest.mark.parametrize("i", range(3))
        def test_a(i):
            import library
            assert library.NEW
    """)
    assert (
        "cold, because the suite takes library from"
        in with_library.run().expect(0, passed=3).output
    )


@pytest.mark.slow_tier
def test_a_checkout_of_cutile_is_tested_in_place_of_the_installed_one(project):
    project.write("pytest.ini", "[pytest]\npythonpath = src")
    checkout = project.path / "src/cuda/tile"
    shutil.copytree(Path(find_spec("cuda.tile").origin).parent, checkout)
    with (checkout / "__init__.py").open("a") as source:
        source.write("\ncdiv = int.__floordiv__")
    project.tests("import cuda.tile as ct\ndef test_a(): assert ct.cdiv(7, 2) == 4")
    assert project.run().expect(1, failed=1).causes == {"test_a": "assertion"}


@pytest.mark.slow_tier
def test_what_cannot_matter_leaves_workers_warm(project):
    project.write("torch/test_in_a_folder_of_that_name.py", "def test_b(): pass")
    project.tests("""
        os.environ.update(KMP_DUPLICATE_LIB_OK="True", KMP_INIT_AT_FORK="FALSE", KMP_BLOCKTIME="1")
        import torch
        def test_a(): pass
    """)
    assert not project.run().expect(0, passed=2).record["notes"]
    project.tests("os.environ['ATEN_CPU_CAPABILITY'] = 'default'", "test_first.py")
    assert "sets ATEN_CPU_CAPABILITY" in project.run().expect(0, passed=2).output


def test_libraries_are_preloaded_with_the_plans_variables(with_library):
    with_library.env.pop("OMP_NUM_THREADS", None)
    with_library.write("site/library.py", "import os\nTHREADS = os.environ['OMP_NUM_THREADS']")
    with_library.tests("import library\ndef test_a(): print(library.THREADS, file=open('n', 'w'))")
    with_library.run("-n", "1").expect(0, passed=1)
    assert int(with_library.read("n")) == available_cores()
