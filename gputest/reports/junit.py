"""JUnit XML from a record, for a run that no single pytest session saw whole."""

import re
from collections import Counter, defaultdict
from xml.etree.ElementTree import Element, SubElement, tostring

from gputest.nodeids import split_id
from gputest.records.model import Outcome, Record, Result
from gputest.reports.repro import repro_line
from gputest.reports.screen import harmless

_TAGS = {
    Outcome.FAILED: "failure",
    Outcome.ERROR: "error",
    **dict.fromkeys(
        [Outcome.SKIPPED, Outcome.XFAILED, Outcome.COMPILED, Outcome.NOT_RUN], "skipped"
    ),
}
#: GitLab refuses a file of 30 MB.
MAX_BYTES = 29_000_000
_LENGTHS_TRIED = (None, 4000, 1000, 200, 0)


def junit_of(record: Record) -> str:
    """Long texts are shortened until it fits. The record has them whole."""
    for longest in _LENGTHS_TRIED:
        if len((text := _document(record, longest)).encode(errors="replace")) <= MAX_BYTES:
            break
    return text


def _document(record: Record, longest: int | None) -> str:
    by_arch = defaultdict(list)
    for result in record.tests:
        by_arch[result.arch].append(result)
    root = Element("testsuites", name="gputest")
    for arch, results in by_arch.items() or [(None, [])]:
        suite = SubElement(root, "testsuite", name=_text(arch or "gputest"))
        suite.set("time", f"{sum(each.duration for each in results):.3f}")
        suite.extend(_case(record, result, longest) for result in results)
    if trouble := _trouble(record):
        case = SubElement(root[0], "testcase", classname="gputest", name="run", time="0")
        SubElement(case, "error", message=trouble.partition("\n")[0]).text = trouble
    for suite in root:
        tags = Counter(detail.tag for case in suite for detail in case)
        counts = {"tests": len(suite), "failures": tags["failure"], "errors": tags["error"]}
        for name, count in (counts | {"skipped": tags["skipped"]}).items():
            suite.set(name, str(count))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _text(text: str) -> str:
    """XML 1.0 cannot hold control characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "?", harmless(text))


def _case(record: Record, result: Result, longest: int | None) -> Element:
    test, case = split_id(result.nodeid)
    file, *names = test.split("::")
    # As pytest names it, so that a CI service sees the same test in both kinds of file.
    *scope, name = file.removesuffix(".py").replace("/", "."), *names
    classname = ".".join([*filter(None, [result.arch]), *scope])
    element = Element("testcase", classname=_text(classname), name=_text(name + case))
    element.set("time", f"{result.duration:.3f}")
    if properties := _properties(result, longest):
        SubElement(element, "properties").extend(
            Element("property", name=_text(name), value=_text(value)) for name, value in properties
        )
    if tag := _TAGS.get(result.outcome):
        detail = SubElement(element, tag, message=_text(_cut(result.headline, longest)))
        detail.set("type", str(result.cause or result.outcome))
        if result.outcome.is_bad and longest != 0:
            detail.text = _text(f"{_cut(result.message, longest)}\n\n{repro_line(record, result)}")
    return element


def _cut(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else f"{text[:longest]}..."


def _properties(result: Result, longest: int | None) -> list[tuple[str, str]]:
    given = [
        (name, value)
        for name, held in {**result.properties, "failed_subtest": result.subtests}.items()
        for value in (held if isinstance(held, list) else [held])
    ]
    kept = [(name, _cut(str(value), longest)) for name, value in given if longest != 0]
    is_told = result.outcome in (Outcome.FLAKY, Outcome.INTERPRETED)
    return kept + [("gputest_outcome", str(result.outcome))] * is_told


def _trouble(record: Record) -> str:
    """The file must not look green when the run was not."""
    texts = [problem.message for problem in record.problems]
    if record.stop_reason:
        texts.append(record.stop_reason)
    if (
        not texts
        and record.exit_code != 0
        and not any(each.outcome.is_bad for each in record.tests)
    ):
        texts = [*record.notes, f"The run ended with exit code {record.exit_code}."]
    return _text("\n\n".join(texts))
