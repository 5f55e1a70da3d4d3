import json

import pytest
from playwright.sync_api import expect


def test_the_latest_run_gets_its_debt_from_the_history(project, show):
    project.tests("""
        @pytest.mark.sample(n=1)
        @pytest.mark.parametrize("i", range(3))
        def test_a(i): pass
    """).run("-n", "1").expect(0)
    ran = project.gputest("report", "--html", "out/page.html").expect(0)
    assert ran.output == f"Wrote {project.path}/out/page.html\n"
    expect(show(project.path / "out/page.html").locator("#debt")).to_contain_text("): 2 cases")


@pytest.mark.parametrize("configuration", ["", "unknown_key = 1"])
def test_a_record_from_elsewhere_gets_no_debt_from_here(project, record, configuration):
    project.write("run.json", json.dumps(record)).write("gputest.toml", configuration)
    project.gputest("report", "run.json", "--html", "page.html").expect(0)
    assert '"debt":null' in project.read("page.html")


@pytest.mark.parametrize(
    ("file", "why"),
    [(".", "Is a directory"), ("run.json/page.html", "cannot be written"), ("run.json", "itself")],
)
def test_a_file_that_cannot_be_written(project, record, file, why):
    project.write("run.json", json.dumps(record))
    project.gputest("report", "run.json", "--html", file).refused(why)
    assert json.loads(project.read("run.json")) == record
