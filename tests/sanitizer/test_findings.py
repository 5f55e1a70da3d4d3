import pytest

SOUND = """
import bugs, device

@pytest.mark.parametrize("i", range(3))
def test_sound(i):
    device.launch()
    assert os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] == "1"
"""


def headlines(ran):
    return {name: ran.tests[name]["message"].partition("\n")[0] for name in ran.causes}


@pytest.mark.slow_tier
def test_a_finding_that_kills_the_context_fails_its_test_however_that_ends(with_stand_in):
    project = with_stand_in.tests(
        """
def test_returns_at_once(): bugs.overrun(1, asleep=0.3, times=500)
@pytest.mark.xfail
def test_sees_it():
    bugs.overrun(2)
    device.synchronize()
def test_aborts():
    bugs.overrun(3, asleep=0.3)
    os.abort()
@pytest.fixture
def aborts():
    yield
    os.abort()
def test_then_aborts(aborts): bugs.overrun(4)
@pytest.fixture
def bad_start():
    bugs.overrun(5)
    device.synchronize()
def test_in_setup(bad_start): pass
"""
        + SOUND
    )
    ran = project.run("-n1", "--sanitize=memcheck", "--junitxml=j.xml").expect(
        1, failed=5, passed=3
    )
    assert set(ran.causes.values()) == {"sanitizer"}
    assert list(headlines(ran).values()) == [
        f"Sanitizer: Invalid __global__ write of size 4 bytes at kernels.py:{line}"
        for line in range(1, 6)
    ]
    assert not ran.record["problems"]
    assert ran.tests["test_returns_at_once"]["message"].count("by thread") == 1
    assert ran.tests["test_aborts"]["signal"] == "SIGABRT"
    assert all(f"kernels.py:{line}" in project.read("j.xml") for line in range(1, 6))
    [line] = [each for each in ran.repro_lines if "test_sees_it" in each]
    assert project.repeat(line).expect(1).causes == {"test_sees_it": "sanitizer"}


def test_a_finding_that_leaves_no_other_trace_fails_its_test(with_stand_in):
    project = with_stand_in.tests(
        """
import subprocess, sys

def test_slow_to_print(): bugs.race(1, busy=0.5)
def test_neighbour(monkeypatch): monkeypatch.setattr(os, "listdir", lambda _: ["a.txt"])
def test_floods(): bugs.race(1, times=500)
def test_skips():
    bugs.race(1)
    pytest.skip()
@pytest.fixture
def bad_end():
    yield
    bugs.race(1)
def test_in_teardown(bad_end): pass
def test_in_a_subprocess():
    subprocess.run([sys.executable, "-c", "import bugs; bugs.race(1)"], check=True)
"""
        + SOUND
    )
    ran = project.run("-n", "1", "--sanitize=racecheck").expect(1, failed=5, passed=4)
    assert ran.outcomes["test_neighbour"] == "passed"
    assert set(ran.causes.values()) == {"sanitizer"}
    assert set(headlines(ran).values()) == {
        "Sanitizer: Warning: Race reported at kernels.py:1 and kernels.py:99"
    }
    assert not ran.record["problems"]


@pytest.mark.slow_tier
def test_a_clean_audit_is_green_though_a_library_probes_the_api(with_stand_in):
    probe = "def test_probes(): bugs.report('Program hit CUDA_ERROR_NOT_FOUND (error 500)')"
    ran = with_stand_in.tests(probe + SOUND).gputest("audit", "-n", "2", "--sanitize=memcheck")
    ran.expect(0, passed=4)


def test_a_launch_that_went_unchecked_is_no_pass(with_stand_in):
    words = "Internal Sanitizer Error: The Sanitizer didn't track the launch."
    project = with_stand_in.tests(f"def test_lost(): bugs.report({words!r})" + SOUND)
    ran = project.run("-n", "1", "--sanitize=initcheck").expect(1, failed=1, passed=3)
    assert headlines(ran) == {"test_lost": f"Sanitizer: {words}"}


@pytest.mark.slow_tier
def test_a_finding_on_import_is_a_collection_error(with_stand_in):
    project = with_stand_in.tests(SOUND).write("test_bad.py", "import bugs\nbugs.race(7)")
    ran = project.run("-n", "1", "--sanitize=racecheck", "--continue-on-collection-errors")
    assert "test_bad.py cannot be collected" in ran.expect(1, passed=3).output
    assert "kernels.py:7" in ran.output


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    ("conftest", "words"),
    [
        (
            "def pytest_runtest_logfinish(nodeid):\n    if '[1]' in nodeid: bugs.race(7)",
            "after the end of test_k.py::test_sound[1]",
        ),
        ("atexit.register(bugs.race, 7)", "Race reported at kernels.py:7"),
        ("atexit.register(bugs.report, '', times=2)", "errors that it did not show: 2"),
    ],
    ids=["between tests", "at exit", "only in the summary"],
)
def test_what_belongs_to_no_test_blames_none_and_is_no_green(with_stand_in, conftest, words):
    in_workers = "".join(f"\n    {line}" for line in conftest.splitlines())
    project = with_stand_in.tests(SOUND).write(
        "conftest.py", f"import atexit, os, bugs\nif 'FAKE_FINDINGS' in os.environ:{in_workers}"
    )
    ran = project.run("-n", "1", "--sanitize=racecheck").expect(1, passed=3)
    [problem] = ran.record["problems"]
    assert words in problem["message"]


def test_a_finding_that_would_not_come_back_is_not_retried(with_stand_in):
    project = with_stand_in.tests("""
        import bugs, device
        def test_a():
            device.launch()
            if not os.path.exists("raced"):
                open("raced", "w")
                bugs.race(1)
    """)
    project.run("-n1", "--sanitize=racecheck", "--retries=2").expect(1, failed=1)
