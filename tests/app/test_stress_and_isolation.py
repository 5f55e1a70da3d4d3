import pytest

POLLUTING = """
import sys
sys.imported = getattr(sys, "imported", 0) + 1
runs = []

@pytest.mark.parametrize("n", range(2))
def test_a(n):
    runs.append(n)
    assert (len(runs), sys.imported) == (1, 1)
"""


def test_stress_finds_one_seed_in_twenty_and_its_line_fails_again(project):
    project.tests("""
        @pytest.mark.sample(n=1)
        @pytest.mark.parametrize("n", range(9))
        def test_steady(n): pass

        def test_rare(request):
            [seed] = [each for each in request.config.invocation_params.args if "seed" in each]
            assert int(seed.partition("=")[2]) % 20 != 7
    """)
    ran = project.run("--stress", "20", "--sample-seed", "100").expect(1, passed=1, failed=1)
    assert [each["stress"] for each in ran.record["tests"]] == [[0, 20], [1, 20]]
    assert "5.0%  1 of 20  test_k.py::test_rare" in ran.output
    [line] = ran.repro_lines
    project.repeat(line).expect(1, failed=1)
    project.gputest(
        "repro", "test_k.py::test_rare", "--run", ran.output.split("Record")[1].split()[0]
    ).expect(1)


@pytest.mark.slow_tier
def test_stress_draws_fresh_inputs_and_hashes_for_as_long_as_it_is_told(project, cold_start):
    project.tests("""
        import random
        def test_a(): print(random.random(), hash("a"), file=open("drawn", "a"))
    """)
    ran = project.run("--stress", "3").expect(0, passed=1)
    inputs, hashes = map(set, zip(*map(str.split, project.read("drawn").splitlines()), strict=True))
    assert (len(inputs), len(hashes), ran.tests["test_a"]["stress"]) == (3, 2, [0, 3])
    assert project.run("--stress", "1ms").expect(0).record["options"]["stress"] == 1
    project.run("--stress", "0").refused("leaves no round")
    project.run("--stress", "2", "--shard", "1/2").refused("Take out --shard")


def test_isolation_passes_a_suite_whose_tests_and_imports_pollute_each_other(project):
    project.tests(POLLUTING).tests(POLLUTING, "sub/test_other.py")
    project.run().expect(1, failed=4)
    project.run("--isolate", "test").expect(0, passed=4)
    project.run("--isolate", "file", "-n", "2").expect(1, passed=2, failed=2)


@pytest.mark.slow_tier
def test_the_marker_isolates_with_retries_groups_and_named_cases(project):
    project.tests("""
        runs = []
        def test_before(): runs.append(1)

        @pytest.mark.isolated
        @pytest.mark.parametrize("n", range(2))
        def test_alone(n):
            assert not runs
            runs.append(n)

        @pytest.mark.isolated
        @pytest.mark.xdist_group("pair")
        class TestPair:
            def test_first(self): runs.append("first")
            def test_second(self): assert runs == ["first"]

        @pytest.mark.isolated
        def test_crash(): os.abort()
        def test_after(): assert runs == [1]
    """).tests("def test_other(): pass", "test_other.py")
    ran = project.run("--retries=1").expect(1, passed=7, failed=1)
    assert len(ran.tests["test_crash"]["attempts"]) == 1
    named = "test_k.py::test_alone[1]", "test_other.py::test_other"
    project.run("--isolate=test", *named).expect(0, passed=2)
