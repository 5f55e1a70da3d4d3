"""What a failure looks like at a glance."""

import pytest

from gputest.hardware import host
from gputest.records.model import Cause
from gputest.runner.controller import deaths
from gputest.runner.controller.crew import Worker
from gputest.runner.protocol.files import Remains
from launches import KERNEL


def test_a_compile_error_that_forty_cases_share_is_shown_once(project):
    project.write("gputest.toml", "arch = 'sm_90'\npreload = ['cuda.tile']")
    project.write("kernel.py", KERNEL.replace("tile + 1", "tile + 0.5")).tests("""
        import kernel

        @pytest.mark.parametrize("size", range(10))
        @pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "i8"])
        def test_a(dtype, size):
            if size >= 2:
                kernel.launch()
    """)
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(project.path / "summary.md")}
    ran = project.run().expect(1, failed=40, passed=10)
    lines = ran.output.splitlines()
    about_it = lines[next(at for at, line in enumerate(lines) if line.startswith("FAILED")) : -4]
    assert len(about_it) <= 16 and "cuda/tile" not in "".join(about_it), ran.output
    assert "  at kernel.py:10: ct.store(out, (0,), helper(" in ran.output
    sharing = "40 cases share this error: test_k.py::test_a, 40 of the 50 that ran, when size ≥ 2"
    assert sharing in ran.output and len(ran.repro_lines) == 1
    assert len(project.run("-rf").repro_lines) == 40

    [annotation] = [
        line for line in project.run(env=github).output.splitlines() if "::error" in line
    ]
    assert "file=kernel.py,line=10::" in annotation and sharing in annotation
    assert project.read("summary.md").count("gputest repro") == 1


def test_library_frames_are_folded_unless_asked_for(project):
    project.tests("""
        import json
        def parse(text): return json.loads(text)
        def test_a(): parse("{")
        def test_b(): parse("{")
        def test_other_line(): json.loads("{")
    """)
    ran = project.run().expect(1, failed=3)
    message = ran.tests["test_a"]["message"]
    assert "def raw_decode" not in message and "3 library frames folded" in message
    assert ran.tests["test_a"]["site"]["line"] == 5 and len(ran.repro_lines) == 2
    assert "2 cases share this error:\n    test_k.py::test_a\n    test_k.py::test_b" in ran.output
    assert "def raw_decode" in project.run("--tb=long").tests["test_a"]["message"]


def test_a_thread_that_blocks_exit_is_named_with_its_test(project):
    ran = (
        project.write("gputest.toml", "shutdown_timeout = '1s'")
        .tests("""
        import threading
        def test_starts(): threading.Thread(target=time.sleep, args=[600], name="poller").start()
        def test_later(): pass
    """)
        .run()
        .expect(1, passed=2)
    )
    assert "The thread poller, which test_k.py::test_starts started, still runs" in ran.output


@pytest.mark.parametrize(("kills", "cause"), [(3, Cause.CRASH), (4, Cause.OUT_OF_MEMORY)])
def test_a_kill_for_host_memory_is_told_from_another(monkeypatch, tmp_path, kills, cause):
    (tmp_path / "vmstat").write_text(f"pgfault 9\noom_kill {kills}\n")
    monkeypatch.setattr(deaths, "kills_for_memory", lambda: host.kills_for_memory(tmp_path))
    watchdog = type("Watchdog", (), {"sentence": None})
    worker = Worker("gw0", (), watchdog, None, kills_for_memory_before=3)
    death = deaths.death_of(worker, -9, Remains("", ""))
    assert death.cause is cause and "host memory" in death.describe("The worker", "in call")


def test_each_test_has_its_own_peak_of_memory_and_an_audit_names_the_hungriest(project):
    ran = (
        project.tests("""
        def test_hungry(): b"x" * (200 << 20)
        def test_modest(): pass
    """)
        .gputest("audit", "-n", "1")
        .expect(0)
    )
    hungry, modest = (each["host_memory"] for each in ran.record["tests"])
    assert 190 << 20 < hungry - modest < 220 << 20
    assert "test_hungry" in ran.output.partition("Most host memory\n")[2].splitlines()[0]
