"""With `independent_files`, a file with nothing to run is not imported, yet is reported alike."""

import json

import pytest

LIBRARY = "import os\nopen(os.environ['IMPORT_LOG'], 'w').close()\nONE = 1\n"
FILES = {
    "gputest.toml": "independent_files = true",
    "../site/heavy.py": LIBRARY,
    "../site/base.py": "def scale(): return 1",
    "../site/heavy-1.dist-info/RECORD": "",
    "ops.py": """
        SIZES = [1, 2, 3, 4]
        def near(): return 1
        def far(): return 1
        def unused(): return 1
    """,
    "test_a.py": """
        import base, ops
        def test_near(): assert ops.near() * base.scale() < 10
    """,
    "test_b.py": """
        import heavy, ops, pytest

        @pytest.mark.sample(n=2)
        @pytest.mark.parametrize("n", ops.SIZES)
        def test_far(n): assert ops.far() == heavy.ONE
        @pytest.mark.slow
        def test_slow(): pass
        def test_filtered(): pass
    """,
}


class Suite:
    def __init__(self, project):
        self.project, self._log = project.import_from("../site"), project.path.parent / "imported"
        project.env["IMPORT_LOG"] = str(self._log)
        for name, text in FILES.items():
            project.write(name, text)

    def edit(self, file, old, new):
        text = self.project.read(file)
        assert old in text
        self.project.write(file, text.replace(old, new, 1))
        return self

    def run(self, *args, seed=0):
        self._log.unlink(missing_ok=True)
        ran = self.project.run("--changed", "-k", "not filtered", f"--sample-seed={seed}", *args)
        self.imported_b = self._log.exists()
        return ran

    def after_an_edit(self, *args):
        self.run(*args).expect(0)
        return self.edit("ops.py", "near(): return 1", "near(): return 5").run(*args)

    def forget_the_collection(self):
        for file in self.project.path.glob(".gputest/dependencies/collection-*.json"):
            file.unlink()


@pytest.fixture
def suite(project):
    return Suite(project)


def test_only_a_file_with_a_case_to_run_is_imported(suite):
    assert suite.after_an_edit().expect(0).outcomes == {"test_near": "passed"}
    assert not suite.imported_b
    assert suite.run().expect(0).outcomes == {} and not suite.imported_b
    suite.edit("ops.py", "far(): return 1", "far(): return 2").run().expect(1, failed=2)


@pytest.mark.slow_tier
@pytest.mark.parametrize("args", [(), ("--shard=1/2",), ("--budget=1m",)], ids=str)
def test_the_record_is_that_of_a_whole_collection(suite, args):
    for seed in (0, 1):
        suite.run(seed=seed).expect(0)
    suite.run(*args, seed=1).expect(0)
    suite.edit("test_b.py", "import", "# A comment.\nimport")
    spared = suite.run(*args, seed=1).expect(0).record
    assert not suite.imported_b
    suite.forget_the_collection()
    whole = suite.run(*args, seed=1).expect(0).record
    assert suite.imported_b
    for field in ("deselected", "left_out", "sources", "grids", "selection", "notes", "slow"):
        assert spared.get(field) == whole.get(field), field
    assert {"filter", "lane", "unchanged"} <= whole["deselected"].keys()


@pytest.mark.slow_tier
def test_a_seed_that_draws_other_cases_runs_them(suite):
    first, second = (suite.run(seed=seed).expect(0).outcomes for seed in (0, 1))
    assert len(second) == 2 and not first.keys() & second.keys()


@pytest.mark.slow_tier
def test_what_is_learnt_without_a_file_still_depends_on_its_import(suite):
    suite.edit("test_b.py", "\n\n", "\nLONG = ops.__dict__.get('LONG')\n").after_an_edit().expect(0)
    assert not suite.imported_b and suite.run().outcomes == {}
    suite.forget_the_collection()
    assert suite.run().outcomes == {}
    suite.edit("test_b.py", "\nLONG", "\nops.near = lambda: 10\nLONG").run().expect(1)


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    ("file", "old", "new", "code", "passed"),
    [
        ("ops.py", "[1, 2, 3, 4]", "[7]", 0, 1),
        ("test_b.py", "def test_slow", "def test_slow(): pass\ndef test_new", 0, 1),
        ("test_b.py", "filtered(): pass", "filtered(): break", 2, 0),
        ("ops.py", "unused(): return 1", "unused(): break", 2, 0),
    ],
)
def test_an_edit_that_changes_what_is_collected_is_seen(suite, file, old, new, code, passed):
    suite.run().expect(0)
    assert suite.edit(file, old, new).run().expect(code).counts["passed"] >= passed


@pytest.mark.slow_tier
def test_a_file_whose_test_was_edited_is_imported_only_once_more(suite):
    suite.run().expect(0)
    suite.edit("test_b.py", "filtered(): pass", "filtered(): assert 1").run().expect(0)
    assert suite.imported_b
    assert suite.run().expect(0) and not suite.imported_b


@pytest.mark.slow_tier
def test_a_failure_says_that_files_were_not_imported(suite):
    suite.run().expect(0)
    ran = suite.edit("ops.py", "return 1", "return 10").run().expect(1)
    assert "did not import 1 test file" in ran.output


@pytest.mark.slow_tier
@pytest.mark.parametrize("refusal", ["raise pytest.UsageError", "1 / 0", "os._exit(1)"])
def test_a_hook_that_insists_on_all_tests_gets_them(suite, refusal):
    hook = f"""
        import os, pytest
        @pytest.hookimpl(tryfirst=True)
        def pytest_collection_modifyitems(items):
            if len(items) < 2: {refusal}
    """
    suite.project.write("conftest.py", hook)
    assert "collects differently" in suite.after_an_edit().expect(0, passed=1).output


@pytest.mark.slow_tier
def test_cases_that_a_new_program_brings_run(suite):
    folder = suite.project.write("../bin/new-cc", "#!/bin/sh").path.parent / "bin"
    suite.project.env["PATH"] += f":{folder}"
    suite.edit("test_b.py", "ops.SIZES", "[c for c in ['sh', 'new-cc'] if shutil.which(c)]")
    suite.edit("test_b.py", "pytest", "pytest, shutil").run().expect(0)
    assert suite.run().outcomes == {} and not suite.imported_b
    (folder / "new-cc").chmod(0o755)
    assert "test_far[new-cc]" in suite.run().outcomes


@pytest.mark.slow_tier
def test_a_file_that_goes_during_the_run_is_not_remembered(suite):
    suite.project.write("test_c.py", "def test_gone(): pass")
    gone = "__import__('pathlib').Path('test_c.py').unlink(missing_ok=True); assert"
    suite.edit("test_a.py", "assert", gone).run().expect(0)
    assert not list(suite.project.path.glob(".gputest/dependencies/collection-*"))
    assert "test_gone" not in json.dumps(suite.run().expect(0).record["left_out"])


@pytest.mark.slow_tier
def test_a_files_own_warning_is_given_each_time(suite):
    ran = suite.edit("test_b.py", "mark.slow", "mark.typo").after_an_edit().expect(0)
    assert "typo" in json.dumps(ran.record["warnings"])


@pytest.mark.slow_tier
def test_a_group_that_spans_files_runs_whole(suite):
    mark = "@pytest.mark.xdist_group('g')\ndef test_"
    suite.edit("test_a.py", "def test_", f"import pytest\n{mark}")
    suite.edit("test_b.py", "def test_filtered", f"{mark}with")
    assert suite.after_an_edit().expect(0).outcomes.keys() == {"test_near", "test_with"}


@pytest.mark.slow_tier
def test_a_suite_that_chooses_among_its_tests_is_collected_whole(suite):
    suite.project.write("conftest.py", "def pytest_collection_modifyitems(items): del items[-2]")
    assert suite.after_an_edit().expect(0) and suite.imported_b


@pytest.mark.slow_tier
@pytest.mark.parametrize("workers", ["1", "2"])
def test_workers_that_find_other_tests_than_before_give_way_to_whole_ones(suite, workers):
    flag = suite.project.path.parent / "flag"
    unseen = f"@pytest.mark.parametrize('n', [os.access({str(flag)!r}, os.F_OK)])"
    suite.edit("test_a.py", "def", f"import os, pytest\n{unseen}\ndef test_odd(n): pass\ndef")
    suite.run("-n", workers).expect(0)
    flag.touch()
    assert suite.run("-n", workers).expect(0).outcomes == {"test_odd[True]": "passed"}
    assert suite.imported_b
    again = suite.run("-n", workers).expect(0)
    assert suite.imported_b and len(again.record["workers"]) == int(workers)


@pytest.mark.slow_tier
@pytest.mark.parametrize("damage", [{"schema": 99}, {"sparable": 1}], ids=str)
def test_a_collection_that_cannot_be_used_is_made_again(suite, damage):
    suite.run().expect(0)
    [file] = suite.project.path.glob(".gputest/dependencies/collection-*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    assert suite.run().expect(0) and suite.imported_b
    assert suite.run().expect(0) and not suite.imported_b


@pytest.mark.slow_tier
def test_lf_imports_every_file(suite):
    assert suite.after_an_edit("--lf").expect(0) and suite.imported_b


@pytest.mark.slow_tier
def test_the_first_to_import_a_module_of_the_projects_is_imported(suite):
    suite.project.write("only_bs.py", "def unused(): pass")
    suite.edit("test_b.py", "heavy, ", "heavy, only_bs, ").run().expect(0)
    suite.edit("only_bs.py", "pass", "break").run().expect(2)


@pytest.mark.slow_tier
def test_results_that_rest_on_the_setting_go_with_it(suite):
    suite.edit("../site/heavy.py", "ONE", "import base\nbase.scale = lambda: 2\nONE")
    suite.after_an_edit().expect(0, passed=1)
    suite.edit("gputest.toml", "true", "false").run().expect(1, failed=1, passed=2)
