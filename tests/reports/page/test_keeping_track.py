"""The page claims no more than was checked, and keeps the reader's place."""

import pytest
from playwright.sync_api import expect

from projects import Project, wait_until

SUITE = """
@pytest.mark.sample(n=6)
@pytest.mark.parametrize("n", range(36))
def test_sampled(n): raise ValueError("the same")

@pytest.mark.parametrize("test", ["größe", "大小", "plain"])
@pytest.mark.parametrize("model", [f"{'long-' * 8}{n}B" for n in (7, 13, 70)])
def test_labels(model, test): pass

@pytest.mark.slow
def test_slow(): pass

def test_crashes(): os.abort()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("track") / "project").write("pytest.ini", "[pytest]")
    project.tests(SUITE).run("-n", "1", "--retries=1", "-k", "not sampled").expect(1)
    project.command("report", "--html", "retried.html").expect(0)
    ran = project.run("-n", "1").expect(1)
    project.repeat(ran.repro_lines[0]).expect(1)
    project.command("report", "--html", "red.html").expect(0)
    return project


@pytest.fixture
def page(show, project):
    return show(project.path / "red.html")


def test_a_repro_leaves_the_red_run_whose_shared_error_is_told_once(page):
    expect(page.locator("h1")).to_contain_text("7 failed, 9 passed")
    card = page.locator("#failures .card", has_text="test_sampled")
    expect(card).to_contain_text("6 of 6 cases that ran")
    card.locator(".more").click()
    expect(card.locator(".repro")).to_have_count(6)
    expect(card.locator(".headline", has_text="the same")).to_have_count(1)
    expect(card.locator(".site")).to_contain_text(["raise ValueError"])


def test_debt_states_its_scope_and_fits_a_phone(show, project):
    page = show(project.path / "retried.html", viewport={"width": 390, "height": 800})
    expect(page.locator("#debt h3")).to_have_text("None of the cases checked is owed a run.")
    day = project.latest_record()["started"][:4]
    for words in (f"Checked on {day}-", "1 case in another lane", "36 cases filtered out"):
        expect(page.locator("#debt")).to_contain_text(words)
    boxes = [cell.bounding_box() for cell in page.locator("#debt td.number").all()]
    assert boxes and max(box["x"] + box["width"] for box in boxes) <= 390


def test_a_crash_lists_what_came_before_each_try_and_back_closes_it(show, project):
    page = show(project.path / "retried.html")
    for close in (lambda: page.keyboard.press("Escape"), lambda: page.evaluate("history.back()")):
        page.locator("#failures .link").click()
        expect(page.locator("dialog")).to_contain_text("gw0 ran 9 tests before it")
        expect(page.locator("dialog")).to_contain_text("It was the first test on")
        expect(page.locator("dialog .before .link").first).to_contain_text("test_labels")
        close()
        expect(page.locator("dialog")).to_be_hidden()
    assert page.url.endswith("retried.html")


def test_labels_differ_are_readable_and_can_be_searched(page):
    grid = page.locator(".sheet", has_text="test_labels")
    labels = grid.locator("th:not(.axis)").all_text_contents()
    assert {"größe", "大小"} < set(labels)
    assert {each[-3:] for each in labels if "…" in each} == {"-7B", "13B", "70B"}
    page.locator("#search").fill("GRÖßE 13B")
    expect(page.locator("#cases .link")).to_have_count(1)
    page.locator("#cases .link").click()
    expect(page.locator("dialog .facts")).to_contain_text("testgröße")


def test_search_keeps_the_place_and_the_order(page):
    page.get_by_role("button", name="Slowest first").click()
    page.evaluate("document.getElementById('timeline').scrollIntoView()")
    before = page.locator("#timeline").bounding_box()["y"]
    page.keyboard.press("/")
    page.keyboard.type("labels")
    expect(page.locator("#matches")).to_contain_text("9 of")
    assert page.locator("#timeline").bounding_box()["y"] == pytest.approx(before, abs=2)
    expect(page.get_by_role("button", name="Gravest first")).to_be_visible()


def test_search_finds_collection_errors(show, record):
    problems = [{"kind": "collection", "message": f"No module {name}"} for name in ("ab", "cd")]
    page = show(record | {"problems": problems})
    page.locator("#search").fill("module cd")
    expect(page.locator("#matches")).to_contain_text("1 of 2 problems")
    expect(page.locator("#problems b")).to_have_text(["No module cd"])


def test_the_theme_outlasts_a_reload(page):
    page.get_by_role("button", name="Switch to the dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 18, 23)")


def test_firefox_shows_searches_opens_and_remembers(firefox, project):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def open_page():
        firefox.get((project.path / "red.html").as_uri())
        find("body[aria-busy=false]")

    open_page()
    assert "7 failed, 9 passed" in find("h1").text and "6 of 6" in find("#failures").text
    drawn = "return arguments[0].getContext('2d').getImageData(0, 0, 999, 60).data.some(Boolean)"
    assert firefox.execute_script(drawn, find(".lanes"))
    find("#search").send_keys("größe 13B")
    wait_until(lambda: find("#matches").text.startswith("1 of"))
    find("#cases .link").click()
    assert "größe" in find("dialog[open] .facts").text
    firefox.back()
    find("dialog:not([open])")
    find("#theme").click()
    open_page()
    assert find("html").get_attribute("data-theme") == "dark"
