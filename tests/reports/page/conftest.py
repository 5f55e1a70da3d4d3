"""A real browser, and the record of a real run that has one of everything."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from gputest.records.codec import decode
from gputest.records.model import Record
from gputest.reports.page.document import page_of
from projects import PATIENCE, Project

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]

SUITE = r"""
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dim", [128, 16, 96, 32])
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_region(dtype, dim, causal):
    print(f"needle-{dim}")
    assert not (dtype == "bf16" and dim >= 96), "off by a lot"

@pytest.mark.sample(n=2)
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, pytest.param(6, marks=pytest.mark.slow)])
def test_sampled(size): pass

@pytest.mark.parametrize("m,n,k", [(1, 2, 3), (4, 5, 6), (7, 8, 9), (1, 5, 9)])
def test_sparse(m, n, k): pass

def test_crashes(): os.kill(os.getpid(), signal.SIGKILL)

def test_flaky():
    if not os.path.exists("tried"):
        open("tried", "w").close()
        raise RuntimeError("only the first time")

def test_skips(): pytest.skip("not today")

@pytest.mark.parametrize("__proto__", ["</script><script>hacked=1</script>", "<!--", "it's"])
def test_markup(__proto__):
    print("<img src=x onerror=hacked=1> $title \x00\x1b[2J")
    raise ValueError(__proto__)
"""


@pytest.fixture(scope="session")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("page") / "project").write("pytest.ini", "[pytest]\n")
    return project.tests(SUITE).run("-n", "2", "--sample-seed=7", "--retries=1").expect(1)


@pytest.fixture
def record(ran):
    return json.loads(json.dumps(ran.record))


def program(name):
    if not (found := shutil.which(name)):
        give_up = pytest.fail if os.environ.get("GPUTEST_TEST_EVERYTHING") else pytest.skip
        give_up(f"The page's tests need `{name}` on PATH.")
    return found


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE * 250)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def firefox():
    """Through Selenium, since Playwright drives only its own build."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("--headless")
    for service in ("captive-portal-service", "connectivity-service"):
        options.set_preference(f"network.{service}.enabled", False)
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.implicitly_wait(PATIENCE / 4)
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Opens a record's page, or a written one. A request or an error in it fails the test."""
    contexts, trouble = [], []

    def open_page(source, **options):
        file = source if isinstance(source, os.PathLike) else tmp_path / f"{len(contexts)}.html"
        if file is not source:
            record = source if isinstance(source, Record) else decode(Record, source)
            file.write_text(page_of(record), encoding="utf-8")
        contexts.append(browser.new_context(**options))
        contexts[-1].set_default_timeout(PATIENCE * 250)
        page = contexts[-1].new_page()
        page.on("pageerror", trouble.append)
        page.on("console", lambda said: said.type != "error" or trouble.append(said.text))
        page.on("request", lambda sent: sent.url == file.as_uri() or trouble.append(sent.url))
        page.goto(file.as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not trouble
