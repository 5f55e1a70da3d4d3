import json
import signal
import subprocess

import psutil
import pytest

from projects import GPUTEST, wait_until


class Watching:
    def __init__(self, project, *args):
        self.project, self.file, self._seen = project, project.path / "round.json", None
        self.log = project.path / "watch.log"
        with self.log.open("w") as log:
            command = [*GPUTEST, "watch", "-n", "1", "--report-json", self.file, *args]
            self.process = project.start(command, stdin=subprocess.PIPE, stdout=log)

    def next_round(self):
        def has_ended():
            assert self.process.poll() is None, self.log.read_text()
            return self.file.exists() and json.loads(self.file.read_text())["id"] != self._seen

        wait_until(has_ended)
        self.record = json.loads(self.file.read_text())
        self._seen = self.record["id"]
        return {
            each["nodeid"].partition("::test_")[2]: each["outcome"] for each in self.record["tests"]
        }

    def after(self, name, text):
        self.project.write(name, text)
        return self.next_round()

    def press(self, key):
        self.process.stdin.write(key)
        self.process.stdin.flush()

    def wait_until_it_stands_by(self):
        """The command, two servers, their reaper, the controller and a worker, all asleep."""

        looks = []

        def is_idle():
            processes = self.project.processes()
            try:
                states = {each.pid: each.status() for each in processes}
            except psutil.NoSuchProcess:
                states = {}
            looks.append(states)  # One look could catch a short-lived process asleep.
            return list(states.values()) == ["sleeping"] * 6 and looks[-5:] == [states] * 5

        wait_until(is_idle)


@pytest.fixture
def suite(project):
    project.write("one.py", "def value(): return 1").write("two.py", "def value(): return 1")
    project.write("conftest.py", "import two").write("data.txt", "1")
    return project.tests("""
        import one, two
        def test_two(): assert two.value() == 1
        def test_data(): assert open("data.txt").read() == "1"
        def test_one():
            open("output.txt", "w").write(str(time.time()))
            assert one.value() == 1
    """)


def test_each_save_runs_what_it_affects_and_never_stale_code(suite):
    watching = Watching(suite)
    assert set(watching.next_round().values()) == {"passed"}
    watching.wait_until_it_stands_by()
    ready = {each.pid for each in suite.processes()}
    pid_test = "\ndef test_pid(): open('pid', 'w').write(str(os.getpid()))"
    assert watching.after("test_k.py", suite.read("test_k.py") + pid_test) == {"pid": "passed"}
    assert int(suite.read("pid")) in ready
    assert watching.after("one.py", "def value(): return 2") == {"one": "failed"}
    watching.wait_until_it_stands_by()  # Its conftest has imported this one.
    assert watching.after("two.py", "def value(): return 2") == {"one": "failed", "two": "failed"}
    assert watching.record["workers"]["gw0"]["tests"] == [
        "test_k.py::test_one",
        "test_k.py::test_two",
    ]

    assert watching.after("two.py", "def value(:") == {} and watching.record["exit_code"] != 0
    assert watching.after("two.py", "def value(): return 1") == {"one": "failed", "two": "passed"}
    assert "SyntaxError" in watching.log.read_text()
    watching.press("a")
    assert len(watching.next_round()) == 4
    assert watching.record["workers"]["gw0"]["tests"][0] == "test_k.py::test_one"
    watching.press("f")
    assert watching.next_round() == {"one": "failed"}
    assert watching.after("data.txt", "2") == {"one": "failed", "data": "failed"}
    watching.press("q")
    assert watching.process.wait(60) == 1
    wait_until(lambda: not suite.processes())


@pytest.mark.slow_tier
def test_an_edit_during_a_round_starts_it_again_and_bad_settings_are_survived(suite):
    suite.write("one.py", "import time\ndef value(): open('began', 'w'); time.sleep(600)")
    watching = Watching(suite)
    wait_until((suite.path / "began").exists)
    assert watching.after("one.py", "def value(): return 1")["one"] == "passed"
    suite.write("gputest.toml", "retries = ")
    wait_until(lambda: "not valid TOML" in watching.log.read_text())
    assert len(watching.after("gputest.toml", "preload = ['one']")) == 3
    assert watching.after("one.py", "def value(): return 2")["one"] == "failed"
    watching.wait_until_it_stands_by()
    children = psutil.Process(watching.process.pid).children()
    assert psutil.STATUS_ZOMBIE not in [each.status() for each in children]
    watching.process.send_signal(signal.SIGINT)
    assert watching.process.wait(60) == 1
    wait_until(lambda: not suite.processes())


@pytest.mark.slow_tier
def test_rounds_leave_no_file_open_and_a_kill_leaves_no_process(suite):
    watching, counts = Watching(suite), []
    watching.next_round()
    for number in range(6):
        watching.after("one.py", f"def value(): return 1 + 0 * {number}")
        watching.wait_until_it_stands_by()
        lasting = sorted(suite.processes(), key=psutil.Process.create_time)[:3]
        counts.append([each.num_fds() for each in lasting])
    assert counts[-1] == counts[1]
    watching.process.kill()
    watching.process.wait()
    wait_until(lambda: not suite.processes())


@pytest.mark.slow_tier
def test_a_mistyped_path_ends_it(suite):
    suite.command("watch", "test_none.py").refused("test_none.py")
