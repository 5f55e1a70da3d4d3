import json
import re

import pytest

GRID = """
@pytest.mark.sample(n=4)
@pytest.mark.parametrize("size", range(4))
@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_grid(dtype, size):
    assert f"{dtype}-{size}" not in os.environ.get("BROKEN", "")
"""
LANES = """
@pytest.mark.parametrize("size", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_sizes(size): pass

@pytest.mark.slow
def test_big(): pass
"""


def passed_under_pytest(ran):
    return set(re.findall(r"^PASSED test_k.py::(\S+)", ran.output, re.MULTILINE))


@pytest.mark.usefixtures("two_workers")
def test_the_seed_is_printed_and_on_every_workers_argv(project):
    project.tests("""
        import sys

        @pytest.mark.parametrize("i", range(6))
        def test_argv(i, pytestconfig):
            assert "--sample-seed=7" in sys.argv
            assert "--sample-seed=7" in pytestconfig.invocation_params.args
            if i < 3:
                os._exit(9)
    """)
    ran = project.run("--sample-seed", "7").expect(1, failed=3, passed=3)
    assert set(ran.causes.values()) == {"crash"}
    assert "fast, seed 7" in ran.output
    assert ran.output.splitlines()[-1].endswith("(seed 7)")


@pytest.mark.slow_tier
def test_every_way_of_running_draws_the_same_sample(project):
    project.tests(GRID)
    ran = project.run("--sample-seed=5").expect(0, passed=4)
    assert "8 deselected" in ran.output
    assert ran.record["deselected"] == {"sample": 8}
    sample = list(ran.tests)
    assert sample == [name for name in project.listed("--no-sample") if name in sample]
    (project.path / "elsewhere").mkdir()
    assert project.listed("--sample-seed=5", "..", "--rootdir=/", cwd="elsewhere") == sample
    plain = project.pytest("-n", "2", "-rA", "--strict-markers", "--sample-seed", "5").expect(0)
    assert passed_under_pytest(plain) == set(sample)


@pytest.mark.slow_tier
def test_plain_xdist_agrees_on_a_seed_and_prints_it(project):
    plain = project.tests(GRID).pytest("-n", "3", "-rA").expect(0)
    seed = re.search(r"--sample-seed (\d+)", plain.output)[1]
    assert passed_under_pytest(plain) == set(project.listed("--sample-seed", seed))


@pytest.mark.slow_tier
def test_only_a_run_of_the_whole_lane_spends_its_seed(project):
    project.tests(GRID)
    listed = project.listed()
    first = project.run()
    assert list(first.tests) == listed
    seed = first.record["seed"]
    assert project.run("-k", "f16").record["seed"] == seed + 1
    assert project.run("test_k.py").record["seed"] == seed + 1
    assert project.run(env={"GITHUB_RUN_NUMBER": "12"}).record["seed"] == 12
    second, third = project.run(), project.run()
    assert [second.record["seed"], third.record["seed"]] == [seed + 1, seed + 2]
    assert len({*first.tests, *second.tests, *third.tests}) == 12


def test_the_draw_comes_after_filters_and_known_skips(project):
    project.tests("""
        @pytest.mark.sample(n=2)
        @pytest.mark.parametrize("kind", ["kept", "unwanted",
            pytest.param("newer", marks=pytest.mark.requires_arch("sm_120")),
            pytest.param("off", marks=pytest.mark.skipif("True", reason="off"))])
        @pytest.mark.parametrize("i", range(3))
        def test_a(kind, i): pass
    """)
    project.run("-k", "not unwanted").expect(0, passed=2, skipped=6)


def test_named_cases_and_last_failures_always_run(project):
    project.tests(GRID)
    named = [f"test_grid[f16-{size}]" for size in range(4)] + [
        "test_grid[f32-0]",
        "test_grid[f64-0]",
    ]
    ids = [f"test_k.py::{name}" for name in named]
    project.run(*ids, env={"BROKEN": " ".join(named)}).expect(1, failed=6)
    assert set(project.run("--lf", "--sample-seed=1").tests) == set(named)


@pytest.mark.slow_tier
def test_an_earlier_failure_runs_on_top_until_it_passes(project):
    project.tests(GRID.replace("n=4", "n=1"))
    broken = {"BROKEN": "f32-2"}
    project.gputest("audit", "-n", "1", env=broken).expect(1, failed=1, passed=11)
    assert project.run(env=broken).outcomes["test_grid[f32-2]"] == "failed"
    assert len(project.listed("--sample-seed=0")) == 1
    assert "test_grid[f32-2]" not in project.listed("-k", "f16")
    assert project.run().outcomes["test_grid[f32-2]"] == "passed"
    assert len(project.listed()) == 1


def test_lanes(project):
    project.tests(LANES).write("gputest.toml", '[lanes.smoke]\nmarks = "not slow"\nsample = 1')
    assert project.listed() == ["test_sizes[1]", "test_sizes[2]"]
    assert project.listed("--lane", "slow") == ["test_sizes[3]", "test_big"]
    assert len(project.listed("--run-slow")) == 4
    assert len(project.listed("--lane", "smoke")) == 1
    assert len(project.listed("--lane=all", "--sample", "2")) == 3
    assert project.listed("test_k.py::test_big") == ["test_big"]
    project.run("-m", "slow").expect(5)
    audit = project.gputest("audit", "--no-sample").expect(0, passed=4)
    assert "not sampled" in audit.output


def test_list_says_why_cases_are_left_out(project):
    project.tests(GRID + LANES)
    listing = json.loads(project.gputest("list", "--json", "-k", "not f64").output)
    reasons = [entry["reason"] for entry in listing["left_out"]]
    assert sorted(reasons) == ["filter"] * 4 + ["lane"] * 2 + ["sample"] * 4
    assert "test_k.py::test_grid: 8 not in the sample" in project.gputest("list").expect(0).output
    assert not (project.path / ".gputest/runs").exists()


@pytest.mark.parametrize(
    "mark",
    [
        "sample()",
        "sample(n=2, fraction=0.5)",
        "sample(n=0)",
        "sample(fraction=1.5)",
        "sample(count=2)",
        "requires_arch('pascal')",
        "requires_compiler('new')",
        "gpu(memory='lots')",
        "timeout('soon')",
    ],
)
def test_a_bad_mark_names_its_test(project, mark):
    project.tests(f"@pytest.mark.{mark}\ndef test_a(): pass")
    project.run("--no-sample").refused("test_k.py::test_a has a bad")


def test_a_sample_mark_on_one_param_is_refused(project):
    project.tests("""
        @pytest.mark.parametrize("i", [1, pytest.param(2, marks=pytest.mark.sample(n=1))])
        def test_a(i): pass
    """)
    project.run().refused("test_a[2]", "single param")
    assert project.pytest().code == 4


@pytest.mark.slow_tier
@pytest.mark.usefixtures("two_workers")
def test_ids_from_a_set_agree_between_workers(project):
    project.tests("""
        @pytest.mark.parametrize("name", {"q", "k", "v", "out", "lse", "mask"})
        def test_a(name): pass
    """)
    project.run().expect(0, passed=6)
    project.write("gputest.toml", "seed_inputs = false")
    project.run("--start-method=spawn").expect(0, passed=6)


@pytest.mark.usefixtures("two_workers")
def test_workers_that_truly_differ_are_an_error_that_names_the_test(project):
    project.tests("""
        @pytest.mark.parametrize("pid", [os.getpid()])
        def test_by_pid(pid): pass
    """)
    assert "has test_k.py::test_by_pid[" in project.run().expect(2).output
