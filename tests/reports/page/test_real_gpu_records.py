"""Records that an H100 wrote: a device fault, and the bundled benchmarks."""

import json
from pathlib import Path

from playwright.sync_api import expect

RECORDS = Path(__file__).with_name("from_h100")
FAULTY = """import pytest, torch
@pytest.mark.parametrize("n", [1, 2, 99999, 3])
def test_index(n):
    assert torch.ones(8, device="cuda")[torch.tensor([n], device="cuda")].item() == 1
"""


def stored(name):
    return json.loads((RECORDS / name).read_text())


def test_a_device_fault_opens_at_the_verdict(show):
    page = show(stored("fault.json"), viewport={"width": 1200, "height": 1700})
    assert page.evaluate("scrollY") == 0
    expect(page.locator("main > header")).to_contain_text("NVIDIA H100")
    for text in ("device-side assert triggered", "--failed-on-gpu", "index out of bounds"):
        expect(page.locator("#failures")).to_contain_text(text)


def test_benchmarks_stand_beside_their_peers(show):
    page = show(stored("bench.json"))
    rows = [row.locator("td").all_text_contents() for row in page.locator("#benchmarks tr").all()]
    assert ["", "cub", "", "349 µs", "0.928 µs", "1.01x", "3,073 (101% of copy)"] in rows
    assert sum(map(bool, rows)) == 40


def test_merged_with_a_run_for_another_architecture(show, project, torch_at_hand):
    (project.path / "test_f.py").write_text(FAULTY)
    project.command("run", "--interpret", "--arch=sm_100", "--report-json=cpu.json")
    project.command("merge", RECORDS / "fault.json", "cpu.json", "--report-json=all.json").expect(1)
    page = show(json.loads(project.read("all.json")))
    expect(page.locator(".cell")).to_have_count(8)
    page.locator(".cell.bad").click()
    expect(page.locator("dialog code")).to_contain_text("--arch sm_90")
