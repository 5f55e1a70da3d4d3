import fcntl
import os
import pty
import re
import struct
import sys
import termios

from gputest.records import events
from gputest.records.model import Outcome, Record, Result
from gputest.reports.progress import Progress
from gputest.reports.screen import Screen
from projects import GPUTEST

WAITS_TO_BE_SEEN = """
def test_waits_to_be_seen():
    while not os.path.exists("seen"):
        time.sleep(0.01)

def test_fails_under_a_name_that_is_long_enough_to_pass_the_right_edge(): assert False
"""


def on_a_terminal(project, env):
    near, far = pty.openpty()
    fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    env = {"TERM": "xterm", "COLUMNS": "80", **env}
    process = project.start([*GPUTEST, "run", "-n", "2"], env=env, stdout=far, stderr=far)
    os.close(far)
    shown = b""
    with open(near, "rb", buffering=0) as terminal:
        try:
            while chunk := terminal.read(4096):
                shown += chunk
                # The failure must show while the other test is still running.
                if b"assert False" in shown and re.search(rb"gw\d.*test_waits", shown):
                    project.write("seen", "")
        except OSError:
            pass
    assert process.wait() == 1
    return shown.decode()


def test_a_terminal_shows_workers_and_failures_as_they_go(project):
    shown = on_a_terminal(project.tests(WAITS_TO_BE_SEEN), {"NO_COLOR": ""})
    assert re.search(r"\x1b\[[0-9;]*31m", shown)


def test_no_color(project):
    shown = on_a_terminal(project.tests(WAITS_TO_BE_SEEN), {"NO_COLOR": "1"})
    assert not re.search(r"\x1b\[[0-9;]*m", shown)
    assert re.search(r"gputest repro '\S+right_edge' --sample-seed \d+\r\n", shown)


def test_a_pipe_gets_plain_lines_that_fit_80_columns(project):
    ran = project.tests("def test_a(): assert False").run("--arch=sm_90").expect(1)
    assert "\x1b" not in ran.output
    lines = set(ran.output.splitlines()) - set(ran.repro_lines)
    assert max(len(line) for line in lines if "tileiras" not in line) <= 80
    assert ran.output.count("on a GPU") == 2


def test_report_shows_the_same_summary_again(project):
    ran = project.tests("def test_a(): assert 1 == 2").run()
    shown = project.gputest("report").expect(0)
    assert shown.repro_lines == ran.repro_lines
    assert "assert 1 == 2" in shown.output
    assert shown.output.splitlines()[-1] == ran.output.splitlines()[-1]


def test_plain_progress_tells_the_time_left(capsys):
    now = 1.0
    tests = [Result(str(number), Outcome.NOT_RUN) for number in range(4)]
    record = Record(seed=1, lane="fast", arch=[], gpu=True, tests=tests)
    progress = Progress(Screen(), record, lambda: now)
    progress.handle(events.SessionStarted(1, False, 0, False))
    progress.handle(
        events.TestsSelected([events.SelectedTest(each.nodeid, "") for each in tests], {})
    )
    capsys.readouterr()
    progress.handle(events.TestStarted("gw0", "0"))
    now = 21.0
    progress.handle(events.TestFinished(Result("0", Outcome.PASSED)))
    progress.tick()
    assert capsys.readouterr().out == "[1/4] 1 passed; about 1 min left\n"


def test_a_closed_pipe_does_not_end_the_run(project):
    project.tests("def test_a(): assert False")
    assert project.paste("gputest run -n 1 | true").expect(0, failed=1).record["complete"]


def test_help_imports_neither_torch_nor_pytest(project):
    ran = project.execute([sys.executable, "-X", "importtime", *GPUTEST[1:], "--help"]).expect(0)
    imported = set(re.findall(r"\| +(\w+)$", ran.output, re.MULTILINE))
    assert "click" in imported
    assert not imported & {"torch", "pytest", "rich"}
