"""Records that are merged, old, odd, huge, or hold findings."""

import copy

import pytest
from playwright.sync_api import expect

from gputest.records.codec import decode
from gputest.records.merger import merge
from gputest.records.model import Record
from gputest.records.wholeness import Source
from gputest.reports.page.sheets import sheets_of
from gputest.reports.page.timeline import timeline_data

ODD = "</script><!--<script><img src=x onerror=hacked=1>$data\x00\x1b[2J\ud800\u2028"
SHOWN = r"</script><!--<script><img src=x onerror=hacked=1>$data\x00\x1b[2J\ud800"

DEBT = {
    "max_age": 7 * 86400,
    "archs": [
        {"arch": "sm_100", "cases": 10, "never_run": ["t.py::a[1]", "t.py::a[2]"]}
        | {"stale": {"t.py::b": "2026-01-02"}}
    ],
    "always_skipped": ["t.py::c"],
    "rotation": {"fast": 6},
    "should_be_slow": [{"test": "t.py::d", "seconds": 90}],
}
DIAGNOSIS = {"verdict": "deterministic", "region": {"dtype": ["bf16"], "dim": ["96", "128"]}}
BENCHMARKS = [
    {"name": "softmax", "case": "4K", "backend": "cutile", "seconds": 2e-5, "bandwidth_GBps": 2000},
    {"name": "softmax", "case": "8K", "backend": "cutile", "seconds": 0},
    {"name": "softmax", "case": "4K", "backend": "torch", "seconds": 5e-5},
]
FINDINGS = {"debt": DEBT, "diagnosis": DIAGNOSIS, "benchmarks": BENCHMARKS}


def unfold(page):
    while (closed := page.locator("details:not([open]) > summary")).count():
        closed.first.click()
        expect(page.locator("details[open] > summary:only-child")).to_have_count(0)


def test_debt_diagnosis_and_benchmarks(show, record):
    page = show(record | FINDINGS | {"gpu_rates": {"copy_GBps": 4000}})
    expect(page.locator("#diagnosis")).to_contain_text("dtype is bf16, and dim is 96 or 128")
    rows = [row.locator("td").all_text_contents() for row in page.locator("#benchmarks tr").all()]
    assert rows[1] == ["4K", "cutile", "", "20.0 µs", "2.50x", "2,000 (50% of copy)"]
    assert rows[2] == ["", "torch", "", "50.0 µs", "", ""]
    debt = page.locator("#debt")
    assert debt.locator("td").all_text_contents()[:6] == ["sm_100", "", "10", "7", "1", "2"]
    unfold(page)
    for text in ("t.py::a: 2 cases[1][2]", "t.py::b last ran 2026-01-02", "6 runs", "1 min 30 s"):
        expect(debt).to_contain_text(text)


def test_markup_from_a_real_test_stays_text(show, record):
    page = show(record)
    page.locator(".cell", has_text="</script><script>hacked=1</script>").click()
    expect(page.locator("dialog > div > pre")).to_contain_text(r"onerror=hacked=1> $title \x00")
    expect(page.locator("dialog dt").first).to_have_text("__proto__")
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_every_text_in_a_record_stays_text(show, record):
    def spoiled(value, key=None):
        if isinstance(value, dict):
            return {name: spoiled(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(spoiled, value))
        choices = "outcome", "cause", "verdict", "way", "mode", "command", "check"
        is_free = isinstance(value, str) and key not in choices
        return value + ODD if is_free else value

    record = spoiled(record | FINDINGS)
    for name in ("__proto__", "constructor", ""):
        record["tests"].append({"nodeid": name, "outcome": "error", "worker": name})
        record["left_out"][name] = [f"{name}[{ODD}]"]
    page = show(record)
    for section in ("overview", "failures", "grids", "diagnosis", "benchmarks", "debt", "about"):
        expect(page.locator(f"#{section}")).to_contain_text(SHOWN)
    expect(page.locator("#failures code", has_text="repro '__proto__'")).to_have_count(1)
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_the_policy_forbids_requests_and_other_scripts(browser, show, record):
    with browser.new_page() as page:
        page.goto(show(record).url)
        assert page.evaluate("fetch('data:,').then(() => 'sent', () => 'refused')") == "refused"
        inline = "document.body.setAttribute('onclick', 'hacked = 1'); document.body.click()"
        assert (
            page.evaluate(f"() => {{ try {{ {inline} }} catch {{}} return window.hacked }}") is None
        )


def test_a_record_with_only_the_first_fields(show, record):
    kept = ("nodeid", "outcome", "cause", "worker", "duration", "message")
    old = {name: record[name] for name in ("schema", "seed", "lane", "arch", "gpu")}
    page = show(old | {"tests": [{name: test[name] for name in kept} for test in record["tests"]]})
    expect(page.locator(".cell")).to_have_count(36)
    expect(page.locator(".cell.bad", has_text="bf16-96-True")).to_be_visible()
    expect(page.locator("#timeline")).to_contain_text("laid end to end")


def test_a_record_that_contradicts_itself_loses_no_case(show, record):
    first, second, *_ = record["grids"].values()
    first["cases"] = {case: [0, -1, 99] for case in first["cases"]}
    second["cases"] = {case: [0] for case in second["cases"]}
    record["tests"] += [record["tests"][0] | {"part": 9, "started": -5, "duration": 1e19}]
    page = show(record)
    expect(page.locator(".cell")).to_have_count(41)
    page.locator(".lanes").click()


def test_cases_that_a_filter_left_out_do_not_break_up_the_grid(project):
    project.tests("""
        @pytest.mark.parametrize("dim", [16, 32])
        @pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
        def test_a(dtype, dim): pass
    """)
    ran = project.run("-n", "1", "-k", "not f64").expect(0)
    sheets = sheets_of(decode(Record, ran.record))
    assert sorted(sheets[0].layout.rows.axes + sheets[0].layout.columns.axes) == ["dim", "dtype"]
    assert sum(len(sheet.cases) for sheet in sheets) == 6


def on_two_architectures(record):
    hopper = record | {"gpu": True, "arch": ["sm_90"], "started": "2026-01-01T00:00:00+00:00"}
    blackwell = copy.deepcopy(hopper) | {"arch": ["sm_100"], "started": "2026-01-01T00:10:00+00:00"}
    for test in blackwell["tests"]:
        if "region" in test["nodeid"]:
            test |= {"outcome": "passed", "cause": None, "attempts": []}
    return merge([Source("run", decode(Record, each)) for each in (hopper, blackwell)])


def test_each_architecture_of_a_merged_record_has_its_own_cells(show, record):
    page = show(on_two_architectures(record))
    expect(page.locator(".cell")).to_have_count(80)
    failed = page.locator(".sheet", has_text="test_region").locator(".cell.bad")
    expect(failed).to_have_count(4)
    failed.first.click()
    expect(page.locator("dialog code")).to_contain_text("--arch sm_90")
    expect(page.locator("dialog .facts")).to_contain_text("GPUsm_90")


def lanes_of(record):
    cases = [case for sheet in sheets_of(record) for case in sheet.cases]
    return timeline_data(record, cases)["lanes"]


@pytest.mark.slow_tier
def test_a_later_run_and_its_retries_start_later_on_the_timeline(record):
    lanes = lanes_of(on_two_architectures(record))
    for lane in lanes:
        arch, _, _ = lane["name"].split("/")
        assert {start >= 600e6 for start in lane["starts"]} == {arch == "sm_100"}
    assert sum(len(lane["retried"]) for lane in lanes) == 9 + 5


@pytest.mark.parametrize("started", [0.284, 0], ids=["in one millisecond", "not recorded"])
def test_tests_with_the_same_start_keep_their_workers_order(record, started):
    passed = {"outcome": "passed", "worker": "gw0", "started": started}
    crashed = passed | {"nodeid": "t.py::b", "outcome": "failed", "cause": "crash"}
    tests = [passed | {"nodeid": "t.py::a"}, crashed, passed | {"nodeid": "t.py::c"}]
    workers = {"gw0": {"tests": ["t.py::c", "t.py::a", "t.py::b"]}}
    whole = decode(Record, record | {"tests": tests, "workers": workers})
    cases = [case for sheet in sheets_of(whole) for case in sheet.cases]
    [death] = timeline_data(whole, cases)["deaths"]
    assert [cases[at].result.nodeid for at in death["latest"]] == ["t.py::a", "t.py::c"]


def test_workers_that_replace_one_another_share_a_lane(record):
    crashes = [
        {"nodeid": f"t{at}", "outcome": "failed", "worker": f"gw{at}", "started": at, "duration": 2}
        for at in range(100)
    ]
    lanes = lanes_of(decode(Record, record | {"tests": crashes}))
    assert [lane["name"] for lane in lanes] == ["gw0 +49", "gw1 +49"]


def test_a_huge_run_has_a_small_page_that_reaches_every_case(show, record):
    failed = next(test for test in record["tests"] if test["outcome"] == "failed")
    points = {f"[{m}-{n}]": [m, n] for m in range(100) for n in range(200)}
    axes = {"m": list(map(str, range(100))), "n": list(map(str, range(200)))}
    record["grids"] = {"g.py::test_big": {"axes": axes, "cases": points}}
    record["tests"] = [
        {"nodeid": f"g.py::test_big{case}", "outcome": "passed", "worker": "gw0"} for case in points
    ]
    record["tests"][10_100]["outcome"] = "failed"
    record["tests"] += [
        failed | {"nodeid": f"f{at // 900}.py::test_{at}", "message": f"{failed['message']} <{at}>"}
        for at in range(9000)
    ]
    page = show(record)
    assert page.evaluate("document.querySelectorAll('*').length") < 5000

    page.locator(".cause", has_text="unknown cause").get_by_text("Show grid").click()
    big = page.locator(".sheet", has_text="test_big")
    expect(big.locator("td.bad")).to_have_attribute(
        "aria-label", r"g.py::test_big[50-100]" "\nfailed in 0 ms"
    )
    big.locator("canvas").click(position={"x": 1, "y": 1})
    for key in ("End", "PageDown", "Enter"):
        big.locator("[tabindex='0']").press(key)
    expect(page.locator("dialog h3")).to_have_text("g.py::test_big[12-199]")
    page.keyboard.press("Escape")
    page.fill("#search", "<8999>")
    expect(page.locator("#failures code")).to_contain_text(["'f9.py::test_8999'"])


def test_a_hazard_is_announced_and_shown_with_its_source(show, record):
    hazard = {"kind": "race", "file": "k.py", "line": 7, "source": "ct.store(out, (0,), tile)"}
    record["tests"].append({"nodeid": "t.py::a", "outcome": "interpreted", "hazards": [hazard]})
    page = show(record)
    expect(page.locator(".notice", has_text="1 hazard")).to_contain_text("race at k.py:7")
    expect(page.locator("#about")).to_contain_text(hazard["source"])
