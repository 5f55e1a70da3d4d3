"""What a reader sees and does on the page of a real run."""

import re

import pytest
from playwright.sync_api import expect

#: How many pixels of a canvas have the colour of a tone.
PIXELS = """(canvas, tone) => {
  const probe = document.body.appendChild(document.createElement("p"));
  probe.className = tone;
  probe.style.color = "var(--fill)";
  const wanted = getComputedStyle(probe).color.match(/\\d+/g).map(Number);
  probe.remove();
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4)
    count += data[at + 3] === 255 && wanted.every((value, part) => data[at + part] === value);
  return count;
}"""


def sheet(page, name):
    return page.locator(".sheet", has_text=name)


def test_the_header_gives_the_verdict_and_says_that_there_was_no_gpu(show, record):
    expect(show(record).locator(".notice")).to_have_count(0)
    page = show(record | {"commit": "0123456789abcdef" * 2, "about_gpus": True})
    expect(page.locator("h1")).to_have_text("Failed 8 failed, 26 passed, 1 flaky, 1 skipped")
    facts = page.locator("#overview .facts > div").all_text_contents()
    assert facts[:4] == ["Lanefast", "Seed7", "Commit0123456789ab", "GPUnone"]
    expect(page.locator(".notice")).to_contain_text(["Nothing ran on a GPU."])


@pytest.mark.parametrize(
    ("changes", "verdict", "notice"),
    [
        ({}, "Passed", None),
        ({"exit_code": None, "complete": False}, "Incomplete", "killed, or is still going"),
        ({"complete": False, "stop_reason": "Ctrl-C."}, "Incomplete", "incomplete. Ctrl-C."),
        ({"exit_code": 1}, "Failed", "the exit code is 1"),
        ({"problems": [{"kind": "collection", "message": "No x\nat all"}]}, "Failed", None),
        ({"tests": [], "exit_code": 5}, "Nothing ran", "No test was selected"),
    ],
)
def test_only_a_whole_and_sound_run_has_passed(show, record, changes, verdict, notice):
    passed = [test for test in record["tests"] if test["outcome"] == "passed"]
    gpus = [{"name": "NVIDIA H200", "arch": "sm_90", "memory": 1 << 37}] * 2
    page = show(record | {"tests": passed, "exit_code": 0, "gpu": True, "gpus": gpus} | changes)
    expect(page.locator("h1")).to_have_text(re.compile(f"^{verdict} "))
    expect(page.locator(".notice")).to_contain_text([notice] if notice else [])
    expect(page.locator("#overview")).to_contain_text("2 x NVIDIA H200, Hopper (sm_90), 128 GiB")
    expect(page.locator("#problems pre")).to_have_text(["at all"] * ("problems" in changes))


def test_failures_stand_by_cause_with_the_repro_lines_of_the_terminal(show, record, ran):
    next(test for test in record["tests"] if "crashes" in test["nodeid"])["last_passed"] = "abc123"
    page = show(record)
    expect(page.locator("#failures h3")).to_contain_text(
        ["assertion", "exception", "crash", "flaky"]
    )
    crash, flaky = (
        page.locator(".cause", has_text=f"test_{name}") for name in ("crashes", "flaky")
    )
    expect(crash).to_contain_text("SIGKILL · last passed at abc123")
    flaky.get_by_text("Try 1").click()
    expect(flaky.locator("pre")).to_contain_text("only the first time")
    page.locator("#failures .more").click()
    expect(page.locator("#failures .repro")).to_have_count(9)
    assert set(page.locator("#failures code").all_text_contents()) > set(ran.repro_lines)


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_the_copy_button(show, record, has_clipboard_api):
    page = show(record)
    if not has_clipboard_api:
        page.evaluate("delete Navigator.prototype.clipboard")
    repro = page.locator(".repro").nth(int(has_clipboard_api))
    line = repro.locator("code").text_content()
    repro.get_by_role("button").click()
    expect(repro.get_by_role("button")).to_have_text("Copied")
    page.locator("#search").press("Control+V")
    expect(page.locator("#search")).to_have_value(line)


def test_a_failing_region_is_one_block_under_its_values(show, record):
    page = show(record)
    expect(page.locator(".sheet h3").first).to_contain_text("test_region")
    region = sheet(page, "test_region")
    boxes = [cell.bounding_box() for cell in region.locator("td.bad").all()]
    spans = [(min(box[side] for box in boxes), max(box[side] for box in boxes)) for side in "xy"]
    within = [
        cell.text_content()
        for cell in region.locator("td").all()
        if all(
            a <= cell.bounding_box()[side] <= b for side, (a, b) in zip("xy", spans, strict=True)
        )
    ]
    assert within == ["\N{MULTIPLICATION X}"] * 4
    row, column = (region.locator("th", has_text=text).bounding_box() for text in ("bf16", "96"))
    assert (column["x"], row["y"]) == (spans[0][0], spans[1][0])


def test_cases_that_were_left_out_say_why(show, record):
    page = show(record)
    cells = sheet(page, "test_sampled").locator(".cell")
    assert sorted(text[0] for text in cells.all_text_contents()) == sorted("L···✓✓")
    cells.last.click()
    expect(page.locator("dialog")).to_contain_text("in another lane")
    expect(page.locator("dialog h3")).to_have_text("test_k.py::test_sampled[6]")


def test_the_keyboard_leads_from_a_failure_through_its_grid_to_a_case(show, record):
    page = show(record)
    page.get_by_role("button", name="Show grid").first.press("Enter")
    for key in ("ArrowUp", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog h3")).to_have_text("test_k.py::test_region[f16-32-True]")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    for key in ("ArrowDown", "End", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog code")).to_contain_text("[bf16-128-True]")
    expect(page.locator("dialog > div > pre")).to_contain_text("needle-128")


def test_search_and_filters(show, record):
    page = show(record)
    page.keyboard.press("/")
    page.keyboard.type("NEEDLE-96 -true]")
    expect(page.locator("#cases .link")).to_have_text(["test_k.py::test_region[bf16-96-True]"])
    expect(page.locator("#failures .link")).to_have_text(["[bf16-96-True]"])
    expect(page.locator(".cell:not(.faded)")).to_have_count(1)
    page.get_by_role("button", name="Show all").click()
    page.get_by_role("button", name="1 skipped").click()
    expect(page.locator("#cases")).to_contain_text("not today")
    expect(page.locator("#failures")).to_be_hidden()
    page.get_by_role("button", name="not in the sample").first.click()
    expect(page.locator("#matches")).to_contain_text("4 of 40 cases match")


def test_the_timeline_marks_compile_time_and_leads_to_cases(show, record):
    for at, test in enumerate(record["tests"]):
        test |= {"worker": "gw0", "started": at + 0.001, "duration": 1, "attempts": []}
        test["compiling"] = 0.5 * (test["outcome"] == "passed")
    page = show(record)
    lanes = page.locator(".lanes")
    lanes.click(position={"x": lanes.bounding_box()["width"] - 8, "y": 40})
    expect(page.locator("dialog h3")).to_have_text(record["tests"][-1]["nodeid"])
    page.keyboard.press("Escape")
    page.evaluate("async () => { for (const _ of '123') await new Promise(requestAnimationFrame) }")
    assert lanes.evaluate(PIXELS, "compiling") > 0
    assert lanes.evaluate(PIXELS, "bad") > 0
    for key in ("ArrowLeft", "Enter"):  # From the test that was clicked.
        lanes.press(key)
    expect(page.locator("dialog h3")).to_have_text(record["tests"][-2]["nodeid"])
    page.keyboard.press("Escape")
    for key in [*["ArrowLeft"] * len(record["tests"]), "+", "+", "+"]:
        lanes.press(key)
    assert lanes.evaluate(PIXELS, "bad") == 0


def test_the_theme_follows_the_system_until_it_is_switched(show, record):
    page = show(record, color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.get_by_role("button", name="Switch to the light theme").click()
    expect(page.locator("html")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_narrow_window_does_not_scroll_sideways(show, record):
    record["tests"][0]["nodeid"] += "long" * 100
    page = show(record, viewport={"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
