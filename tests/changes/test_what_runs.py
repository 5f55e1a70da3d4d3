"""Each kind of edit, through the real command. One project has a test for each."""

import json
import shutil
import sys

import pytest

from gputest.changes import outline
from launches import KERNEL
from selections import selected, selected_after

FILES = {
    "lib/__init__.py": "from lib.values import LIMIT as ALIASED\nfrom lib.starred import *",
    "lib/values.py": """
        import functools, os
        LIMIT = 1
        BASE = 1
        DERIVED = {"a": BASE + 0}
        DYNAMIC = 1
        _remembered = {}

        def plain(): return 1
        def inner(): return 1
        def from_file(): return int(open("memoised.txt").read())
        def for_fixture(): return 1
        def in_thread(): return 1
        def at_teardown(): return 1
        def never_called(): return 1
        def uses_a_builtin(): return abs(1)

        @functools.cache
        def memoised(): return inner() * from_file()

        def by_hand(make):
            if "it" not in _remembered:
                made = make()
                _remembered["it"] = made
            return _remembered["it"]

        class Shape:
            rows = 1
            def area(self): return 1
            @functools.cached_property
            def lazy(self): return MAKERS[0]()

        def made_lazily(): return 1
        def made_by_hand(): return 1
        MAKERS = [made_lazily]
        SHAPE = Shape()
    """,
    "lib/starred.py": "STARRED = 1",
    "lib/late.py": "VALUE = 1",
    "lib/loose.py": "LOOSE = 1",
    "child.py": "raise SystemExit(1 - 1)",
    "data.txt": "1",
    "memoised.txt": "1",
    "cases/one": "",
    "conftest.py": """
        import pytest
        from lib import values

        @pytest.fixture(scope="session")
        def shared():
            yield values.for_fixture()
            assert values.at_teardown() == 1
    """,
    "test_k.py": """
        import os, subprocess, sys, threading
        import pytest
        import lib, lib.loose
        from lib import values

        def test_function(): assert values.plain() == 1
        def test_alias(): assert lib.ALIASED == 1
        def test_star(): assert lib.STARRED == 1
        def test_derived(): assert values.DERIVED["a"] == 1
        def test_getattr(): assert getattr(lib.loose, "LOO" + "SE") == 1
        def test_class(): assert values.SHAPE.rows == 1
        def test_method(): assert values.Shape().area() == 1
        def test_builtin(): assert values.uses_a_builtin() == 1
        def test_memoised_first(): assert values.memoised() == 1
        def test_memoised_again(): assert values.memoised() == 1
        def test_by_hand_first(): assert values.by_hand(lambda: values.made_by_hand()) == 1
        def test_by_hand_again(): assert values.by_hand(None) == 1
        def test_property_first(): assert values.SHAPE.lazy == 1
        def test_property_again(): assert values.SHAPE.lazy == 1
        def test_fixture_first(shared): assert shared == 1
        def test_fixture_again(request): assert request.getfixturevalue("shared") == 1
        def test_file(): assert open("data.txt").read() == "1"
        def test_folder(): assert os.listdir("cases") == ["one"]
        def test_exists(): assert not os.path.exists("flag")
        def test_variable(): assert os.environ.get("MY_SETTING", "plain") == "plain"
        def test_child(): subprocess.run([sys.executable, "child.py"], check=True)
        def test_optional():
            with pytest.raises(ImportError):
                import speedups
        def test_lazy_import():
            from lib.late import VALUE
            assert VALUE == 1
        def test_thread():
            found = []
            (thread := threading.Thread(target=lambda: found.append(values.in_thread()))).start()
            thread.join()
            assert found == [1]
        @pytest.mark.parametrize("n", [1], ids=["same"])
        def test_parameter(n): assert n == 1
        @pytest.mark.skip
        def test_skipped(): pass
        def test_nothing(): pass
    """,
}
VALUES = "lib/values.py"
#: The file, its old and new text, and the tests that must run. The child's always does.
EDITS = [
    (VALUES, "plain(): return 1", "plain(): return 2", "function"),
    (VALUES, "LIMIT = 1", "LIMIT = 2", "alias"),
    (VALUES, "BASE = 1", "BASE = 2", "derived"),
    (VALUES, "area(self): return 1", "area(self): return 2", "method"),
    (VALUES, "DYNAMIC = 1", "def abs(n): return 2", "builtin"),
    (VALUES, "inner(): return 1", "inner(): return 2", "memoised_first memoised_again"),
    ("memoised.txt", "1", "2", "memoised_first memoised_again"),
    (VALUES, "by_hand(): return 1", "by_hand(): return 2", "by_hand_first by_hand_again"),
    (
        VALUES,
        "lazily(): return 1",
        "lazily(): return 2",
        "property_first property_again",
    ),
    (VALUES, "fixture(): return 1", "fixture(): return 2", "fixture_first fixture_again"),
    (VALUES, "teardown(): return 1", "teardown(): return 2", "fixture_first fixture_again"),
    (VALUES, "thread(): return 1", "thread(): return 2", "thread"),
    (VALUES, "called(): return 1", "called(): return 2", ""),
    ("lib/starred.py", "1", "2", "star"),
    ("lib/loose.py", "1", "2", "getattr"),
    ("lib/late.py", "1", "2", "lazy_import"),
    ("test_k.py", '"n", [1]', '"n", [2]', "parameter[same]"),
    ("test_k.py", "@pytest.mark.skip\n", "", "skipped"),
    ("data.txt", "1", "2", "file"),
    ("child.py", "1 - 1", "2 - 1", ""),
    ("cases/two", "", "", "folder"),
    ("flag", "", "", "exists"),
    ("speedups.py", "", "", "optional"),
]
FOR_ALL = [
    (VALUES, "rows = 1", "rows = 2"),  # The import makes an object of that class.
    (VALUES, "DYNAMIC = 1", "os.environ['X'] = '1'"),
    ("conftest.py", "\n@pytest", "\n@pytest.fixture(autouse=True)\ndef new(): pass\n@pytest"),
    ("test_new.py", "", "import sys\nsys.patched = True\ndef test_new(): pass"),
    ("pytest.ini", "[pytest]", "[pytest]\nxfail_strict = true"),
    ("gputest.toml", "", "seed_inputs = false"),
]
COUNT = FILES["test_k.py"].count("def test_")


@pytest.fixture
def learnt(project):
    for name, text in FILES.items():
        project.write(name, text)
    project.run("--changed").expect(0, passed=COUNT - 1, skipped=1)
    return project


def test_an_edit_runs_what_it_affects_until_that_passes(learnt):
    ran = learnt.run("--changed").expect(0)
    assert ran.record["deselected"] == {"unchanged": COUNT} and "All is unchanged" in ran.output
    # In the same second and at the same size, which Python's own bytecode would miss.
    learnt.write(VALUES, learnt.read(VALUES).replace("plain(): return 1", "plain(): return 2"))
    listing = learnt.command("list", "--changed").expect(0).output
    assert "test_function  (plain in lib/values.py has changed)" in listing
    assert set(learnt.run("--changed").expect(1).outcomes) == {"test_function", "test_child"}
    assert learnt.run("--changed", "--sample-seed=1").outcomes == {"test_function": "failed"}
    learnt.write(VALUES, FILES[VALUES]).run("--changed").expect(0, passed=2)
    assert selected(learnt) == set()


@pytest.mark.slow_tier
def test_each_kind_of_edit(learnt):
    for file, old, new, affected in EDITS:
        assert selected_after(learnt, file, old, new) == {*affected.split(), "child"}, (file, old)
    for edit in FOR_ALL:
        assert len(selected_after(learnt, *edit)) >= COUNT, edit
    harmless = "import pytest\nfrom lib import values\ndef test_new(): pass"
    assert selected_after(learnt, "test_new.py", "", harmless) == {"new", "child"}
    assert selected(learnt, env={"MY_SETTING": "odd"}) == {"variable", "child"}
    assert len(selected(learnt, env={"CUDA_LAUNCH_BLOCKING": "1"})) == COUNT
    assert len(selected(learnt, "-W", "error")) == len(selected(learnt, "--interpret")) == COUNT
    assert selected(learnt, "-n1") == set() < selected(learnt, "--timeout=5")
    assert selected(learnt, "--lane=all") == {"skipped"}


@pytest.mark.slow_tier
def test_a_run_that_measures_coverage_learns_the_same(learnt):
    shutil.rmtree(learnt.path / ".gputest")
    learnt.run("--changed", "--cov=lib").expect(0)
    assert selected(learnt) == set()
    for file, old, new, affected in EDITS:
        if affected in ("function", "thread", "fixture_first fixture_again"):
            assert selected_after(learnt, file, old, new) == {*affected.split(), "child"}


@pytest.mark.slow_tier
def test_a_dispatcher_does_not_tie_its_operations_together(project):
    operations = """
        REGISTRY = {}
        def register(function):
            REGISTRY[function.__name__] = function
            return function
        def dispatch(name): return REGISTRY[name]()
        def launch(kernel): return kernel()
        def first_kernel(): return 1
        def second_kernel(): return 2
        @register
        def first(): return launch(first_kernel)
        @register
        def second(): return launch(second_kernel)
    """
    project.write("operations.py", operations).tests("""
        import operations
        def test_first(): assert operations.dispatch("first") == operations.first()
        def test_second(): assert operations.dispatch("second") == operations.second()
    """).run("--changed").expect(0)
    assert selected_after(project, "operations.py", "return 2", "return 3") == {"second"}


@pytest.mark.slow_tier
def test_comments_moves_and_seeds_change_nothing(learnt):
    for file in [*learnt.path.rglob("*.py"), learnt.path / "pytest.ini"]:
        file.write_text("# A comment.\n" + file.read_text())
    shutil.move(learnt.path, moved := learnt.path.with_name("moved"))
    learnt.path = moved
    assert learnt.run("--changed", "--sample-seed=9").expect(0).outcomes == {}


@pytest.mark.slow_tier
def test_a_changed_package_runs_all(learnt):
    info = learnt.path.parent / "site/some-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "RECORD").write_text("some.py,sha256=one,1")
    learnt.import_from("../site").run("--changed").expect(0, passed=COUNT - 1, skipped=1)
    assert selected(learnt) == set()
    (info / "RECORD").write_text("some.py,sha256=two,1")
    assert len(selected(learnt)) == COUNT


def test_a_kernels_body_helper_and_constant_count_at_each_launch(project):
    project.write("gputest.toml", "arch = 'sm_90'\npreload = ['cuda.tile']")
    project.write("kernel.py", KERNEL).tests("""
        import kernel
        def test_first(): kernel.launch(getattr(kernel, "scaled"))
        def test_again(): kernel.launch()
        def test_other(): pass
    """)
    audit = project.gputest("audit", "--track-changes", "--compile-only", "-n", "1").expect(0)
    assert audit.record["kernels"] == {"kernel.py:9: scaled": True, "kernel.py:13: checked": False}
    assert "1 of the 2 kernels" in audit.output and "    kernel.py:13: checked" in audit.output
    for old, new in [("SCALE = 2", "SCALE = 3"), ("tile + 1", "tile - 1"), ("(16,", "(32,")]:
        project.write("kernel.py", KERNEL.replace(old, new, 1))
        assert selected(project, "--compile-only", "--lane=all") == {"first", "again"}


@pytest.mark.slow_tier
def test_they_count_for_an_export_too_though_that_is_no_launch(project):
    project.write("kernel.py", KERNEL).tests("""
        import io, kernel, torch
        from cuda.tile import compilation
        from gputest.testing.signatures import signature_for

        def test_exports():
            scaled = getattr(kernel, "sca" + "led")
            signatures = [signature_for(scaled, [torch.empty(16, dtype=torch.int32)])]
            compilation.export_kernel(
                scaled, signatures, io.BytesIO(), gpu_code="sm_90", output_format="tileir_bytecode"
            )
        def test_other(): pass
    """)
    audit = project.gputest("audit", "--track-changes", "--interpret", "-n", "1").expect(0)
    assert not any(audit.record["kernels"].values())
    assert selected(project, "--interpret", "--lane=all") == set()
    for old, new in [("SCALE = 2", "SCALE = 3"), ("tile + 1", "tile - 1"), ("(16,", "(32,")]:
        project.write("kernel.py", KERNEL.replace(old, new, 1))
        assert selected(project, "--interpret", "--lane=all") == {"exports"}


@pytest.mark.slow_tier
def test_what_is_not_good_or_not_seen_runs_again(project):
    project.write("read.txt", "1").tests("""
        import sys

        def test_flaky():
            if not os.path.exists(marker := os.environ["ONCE"]):
                open(marker, "w")
                assert 0

        def test_edits_as_it_runs():
            assert open("read.txt").read()
            os.utime("read.txt")

        def test_replaces_the_tracer():
            sys.settrace(lambda *_: None)
            sys.setprofile(None)

        def test_fails_by_chance():
            assert os.access("ok", os.F_OK)

        @pytest.mark.xdist_group("together")
        class TestGroup:
            def test_one(self): pass
            def test_two(self): assert open("read.txt").read()
    """).write("ok", "").env["ONCE"] = str(project.path.parent / "once")
    project.run("--changed", "--retries=1").expect(0, passed=5, flaky=1)
    expected = {"flaky", "edits_as_it_runs", "TestGroup::test_one", "TestGroup::test_two"}
    expected |= {"replaces_the_tracer"} if sys.version_info < (3, 12) else set()
    assert selected(project) == expected
    (project.path / "ok").unlink()
    project.run("-k", "chance").expect(1)
    assert "fails_by_chance" in selected(project, "--sample-seed=1")


@pytest.mark.slow_tier
def test_shards_that_know_different_things_merge_whole_and_the_merge_learns(project):
    cases = "@pytest.mark.parametrize('n', range(6))\ndef test_a(n): pass\n"
    project.tests(cases + "def test_b(): assert 1")

    def sharded(command, *options, states):
        for index, state in enumerate(states, 1):
            env = {"GPUTEST_STATE_DIR": str(project.path.parent / state)}
            args = f"--shard={index}/2", "--sample-seed=1", f"--report-json=../{index}.json"
            project.command(command, *args, "-n", "1", *options, env=env).expect(0)
        merged = project.command("merge", "../1.json", "../2.json", "--report-json=../all.json")
        return merged.expect(0), json.loads(project.read("../all.json"))

    sharded("audit", "--track-changes", states=["night-1", "night-2"])
    known = "project/.gputest"
    assert "All is unchanged" in sharded("run", "--changed", states=[known, known])[0].output
    _, merged = sharded("run", "--changed", states=[known, "empty"])
    assert 0 < len(merged["tests"]) == 7 - merged["deselected"]["unchanged"] < 7


@pytest.mark.slow_tier
@pytest.mark.parametrize("damage", ["{", '{"schema": 2}', '{"cases": {"test_k.py::test_a": 0}}'])
def test_a_store_that_cannot_be_used_runs_all(project, damage):
    project.tests("def test_a(): pass").run("--changed").expect(0)
    [file] = project.path.glob(".gputest/dependencies/cases-*.json")
    file.write_text(damage)
    assert "cannot be used" in project.run("--changed").expect(0, passed=1).output
    assert (file.read_text() == damage) == ("schema" in damage)


@pytest.mark.slow_tier
def test_a_file_with_no_case_to_run_still_leaves_what_its_import_does(project):
    project.import_from("../site").write("../site/lib-1.dist-info/RECORD", "")
    project.write("../site/lib/__init__.py", "FACTORS = [1]")
    project.write("../site/lib/extra.py", "import lib\nlib.FACTORS.append(2)\nONE = 1")
    project.write("test_b.py", "from lib.extra import ONE\ndef test_b(): assert ONE")
    test = "import lib\ndef test_a(): assert %d * lib.FACTORS[-1] < 10"
    project.write("test_a.py", test % 1).run("--changed").expect(0, passed=2)
    ran = project.write("test_a.py", test % 5).run("--changed").expect(1)
    assert ran.outcomes == {"test_a": "failed"}


@pytest.mark.parametrize("source", [b"TOKEN = SCALE.set(%d)", b"lib.cache(%d)"])
def test_a_call_that_only_has_a_harmless_name_counts_for_every_case(source):
    digests = [outline.outline_of(source % n)[0] for n in (1, 2)]
    assert digests[0][outline.EFFECTS] != digests[1][outline.EFFECTS]
