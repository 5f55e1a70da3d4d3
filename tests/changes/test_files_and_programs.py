"""What a case depends on outside Python: written files, programs and native sources."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

from gputest.changes import facts
from gputest.changes.outlines import Outlines
from gputest.changes.places import Places
from selections import selected, selected_after


@pytest.mark.slow_tier
def test_a_file_that_one_test_writes_ties_its_readers_to_the_writer(project):
    project.write("values.py", "def one(): return '1'\ndef more(): return ''").tests("""
        import values

        @pytest.fixture(scope="session")
        def folder(tmp_path_factory): return tmp_path_factory.mktemp("shared")

        def test_writes(folder):
            (folder / "part").write_text(values.one())
            (folder / "part").rename(folder / "whole")
            with open("kept.txt", "w") as file: file.write(values.one())
        def test_appends(folder):
            with open(folder / "whole", "a") as file: file.write(values.more())
        def test_reads(folder): assert (folder / "whole").read_text() == "1"
        def test_reads_kept(): assert open("kept.txt").read() == "1"
        def test_own(folder):
            (folder / "own").write_text("1")
            assert (folder / "own").read_text() == "1"
    """).run("--changed", "-n1").expect(0, passed=5)
    assert selected_after(project, "values.py", "'1'", "'2'") == {"writes", "reads", "reads_kept"}
    assert selected_after(project, "values.py", "''", "'2'") == {"appends", "reads"}
    # Alone, it finds what an earlier run has left.
    project.write("test_k.py", project.read("test_k.py").replace('read() == "1"', "read()"))
    project.run("--changed", "-n1").expect(0, passed=1)
    listing = project.command("list", "--changed").expect(0).output
    assert "test_reads_kept  (it reads kept.txt, which a test writes)" in listing


@pytest.mark.slow_tier
def test_a_native_program_that_is_asked_its_version_reads_nothing_of_the_project(project):
    project.write("tool", "#!/bin/sh\n. ./library.sh").write("library.sh", "true")
    (project.path / "tool").chmod(0o755)
    shutil.copy(shutil.which("true"), native := project.path.parent / "native")
    project.tests(f"""
        import subprocess
        subprocess.check_call([{str(native)!r}, "--version"])
        def test_script(): subprocess.check_call(["./tool", "--version"])
        def test_other(): pass
    """).run("--changed").expect(0, passed=2)
    assert selected_after(project, "library.sh", "true", "false") == {"script"}
    native.write_bytes(native.read_bytes() + b"rebuilt")
    assert selected(project) == {"script", "other"}


@pytest.mark.slow_tier
def test_one_that_the_project_builds_depends_on_its_native_sources(project):
    shutil.copy(shutil.which("true"), project.write("library.c", "int n = 1;").path / "built")
    project.tests("""
        import subprocess
        def test_built(): subprocess.check_call(["./built", "--version"])
        def test_other(): pass
    """).run("--changed").expect(0, passed=2)
    assert selected_after(project, "library.c", "1", "2") == {"built"}


@pytest.mark.slow_tier
def test_native_sources_count_for_a_library_and_no_value_is_stored(project, cold_start):
    project.write("one.h", "#define N 1").write(
        "one.c", '#include "one.h"\nint one() { return N; }'
    )
    project.execute(["cc", "-shared", "-o", "one.so", "one.c"]).expect(0)
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--token')")
    project.tests("""
        import ctypes
        def test_native(): assert ctypes.CDLL("./one.so").one() == 1
        def test_secret(): assert os.environ["MY_TOKEN"]
    """).env["MY_TOKEN"] = "hunter2"
    project.run("--changed", "--token=swordfish").expect(0)
    stored = b"".join(each.read_bytes() for each in project.path.glob(".gputest/**/*.json"))
    assert b"hunter2" not in stored and b"swordfish" not in stored
    assert selected(project.write("one.h", "#define N 2"), "--token=swordfish") == {"native"}
    assert len(selected(project, "--token=other")) == 2
    project.env["XDG_STATE_HOME"] += "-of-another-machine"
    assert len(selected(project, "--token=swordfish")) == 2


@pytest.mark.slow_tier
def test_the_last_finaliser_of_a_worker_can_still_write_a_file(project, cold_start):
    project.tests("""
        import io, torch
        class Late:
            def __del__(self, opened=io.FileIO):
                with opened("late.txt", "w") as file:
                    file.write(b"written")
        def test_a():
            os.late = Late()
    """)
    project.run("--changed").expect(0, passed=1)
    assert project.read("late.txt") == "written"


@pytest.mark.slow_tier
@pytest.mark.parametrize("kind", ["NamedTemporaryFile", "TemporaryFile"])
@pytest.mark.parametrize("folder", [".", ".."])
def test_a_temporary_file_does_not_hide_what_is_read_beside_it(project, kind, folder):
    project.write("data.txt", "1").write("cases/one", "").tests(f"""
        import tempfile
        def test_temporary():
            with tempfile.{kind}(dir={folder!r}) as file: file.write(b"1")
        def test_reads(): assert open("data.txt").read() == "1"
        def test_lists(): assert os.listdir("cases") == ["one"]
    """).run("--changed", "-n", "1").expect(0, passed=3)
    assert selected(project) == set()
    assert selected_after(project, "data.txt", "1", "2") == {"reads"}
    assert selected_after(project, "cases/two", "", "") == {"lists"}


@pytest.mark.slow_tier
def test_a_file_that_was_there_before_an_exclusive_open_still_counts(project):
    project.write("data.txt", "1").tests("""
        def test_reads():
            with pytest.raises(FileExistsError): open("data.txt", "x")
            assert open("data.txt").read() == "1"
        def test_other(): pass
    """).run("--changed", "-n", "1").expect(0, passed=2)
    assert selected_after(project, "data.txt", "1", "2") == {"reads"}


@pytest.mark.slow_tier
def test_the_files_of_hypothesis_are_no_dependency_but_those_that_a_strategy_reads_are(project):
    project.write("values.py", "LARGE = 12345\ndef one(): return 1").write("data.txt", "1")
    project.tests("""
        from pathlib import Path
        from hypothesis import given, strategies
        import values

        @given(strategies.integers(), strategies.text())
        def test_drawn(number, text): assert values.one()
        @given(strategies.just(Path("data.txt")).map(Path.read_text))
        def test_read(text): assert text
        def test_other(): pass
    """).env["PYTEST_ADDOPTS"] = ""
    project.run("--changed", "-n", "2").expect(0, passed=3)
    assert list((project.path / ".hypothesis/constants").iterdir())
    assert selected_after(project, "values.py", "LARGE", "# A comment.\nLARGE") == set()
    assert (
        selected_after(project, "test_k.py", "import values", "import values  # A comment.")
        == set()
    )
    assert selected_after(project, "values.py", "return 1", "return 2") == {"drawn"}
    assert selected_after(project, "data.txt", "1", "2") == {"read"}


@pytest.mark.slow_tier
def test_a_program_that_a_case_looked_for_counts_once_it_is_there(project):
    folder = project.write("../bin/new-cc", "#!/bin/sh").path.parent / "bin"
    project.env["PATH"] += f":{folder}"
    project.tests("""
        import shutil
        def test_looks(): assert not shutil.which("new-cc")
        def test_other(): pass
    """)
    project.run("--changed").expect(0, passed=2)
    assert selected(project) == set()
    (folder / "new-cc").chmod(0o755)
    assert selected(project) == {"looks"}


@pytest.mark.parametrize("age", [0, 60])
def test_a_file_that_was_read_ahead_is_read_again_after_a_write(tmp_path, monkeypatch, age):
    def new_facts():
        return facts.Facts(Places(tmp_path), Outlines(tmp_path), {}, {}, bytes)

    (file := tmp_path / "data").write_text("1")
    monkeypatch.setattr(facts, "time", SimpleNamespace(time=lambda: time.time() + age))
    before, ahead, stamp = new_facts().digest("file:data"), new_facts(), file.stat()
    if not age:  # As where stamps are coarse.
        monkeypatch.setattr(facts, "os", SimpleNamespace(**vars(os) | {"stat": lambda _: stamp}))
    ahead.prepare("file:data")
    file.write_text("2")
    while age and file.stat().st_ctime_ns == stamp.st_ctime_ns:  # As it would after so long.
        file.write_text("2")
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert ahead.digest("file:data") != before
