import json
from xml.etree import ElementTree

import pytest

from gputest.records.model import Cause, Outcome, Record, Result
from gputest.reports import junit
from projects import Project

SUITE = """
import unittest

class Widths(unittest.TestCase):
    def test_two_bad(self):
        for width in (16, 33, 65):
            with self.subTest(width=width):
                self.assertEqual(width % 16, 0)

def test_fixture_style(subtests):
    for width in (16, 17):
        with subtests.test("tile", width=width):
            assert width == 16

def test_good(subtests):
    with subtests.test("tile"):
        pass

def test_properties(record_property):
    for name, value in [("tflops", 1.5), ("shape", (2, 3)), ("try", 1), ("try", float("nan"))]:
        record_property(name, value)
"""
LABELS = {
    "Widths::test_two_bad": ["(width=33)", "(width=65)"],
    "test_fixture_style": ["[tile] (width=17)"],
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("subtests") / "project")
    return project.write("pytest.ini", "[pytest]").tests(SUITE)


@pytest.fixture(scope="module")
def ran(project):
    ran = project.run("--junitxml=own.xml").expect(1, failed=2, passed=2)
    project.write("run.json", json.dumps(ran.record))
    project.command("merge", "run.json", "--junitxml=merged.xml").expect(1)
    return ran


def properties_in(project, file, name):
    found = ElementTree.parse(project.path / file).iterfind(f".//*[@name='{name}']//property")
    return [(each.get("name"), each.get("value")) for each in found]


def test_each_failed_subtest_is_named_everywhere(project, ran):
    assert {
        name: test["subtests"] for name, test in ran.tests.items() if "subtests" in test
    } == LABELS
    for name, labels in LABELS.items():
        for label in labels:  # The page shows the message.
            assert f"Subtest {label}" in ran.tests[name]["message"] and label in ran.output
        for file in ("own.xml", "merged.xml"):
            named = properties_in(project, file, name.rpartition("::")[2])
            assert named == [("failed_subtest", label) for label in labels]


def test_properties_reach_the_record_and_both_junit_files(project, ran):
    expected = {"tflops": 1.5, "shape": "(2, 3)", "try": [1, "nan"]}
    assert ran.tests["test_properties"]["properties"] == expected
    own, merged = (properties_in(project, f, "test_properties") for f in ("own.xml", "merged.xml"))
    assert own == merged and len(own) == 4


def test_a_merged_junit_file_is_shortened_to_fit_and_keeps_every_case(monkeypatch):
    monkeypatch.setattr(junit, "MAX_BYTES", 100_000)
    long = {"message": "<" * 9000, "properties": {"log": "x" * 9000}}
    tests = [Result(f"t.py::test_{n}", Outcome.FAILED, Cause.ASSERTION, **long) for n in range(40)]
    text = junit.junit_of(Record(seed=1, lane="fast", arch=[], gpu=True, tests=tests))
    assert len(text.encode()) <= 100_000
    root = ElementTree.fromstring(text)
    assert len(root.findall(".//failure")) == len(root.findall(".//property")) == 40
