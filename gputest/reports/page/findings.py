"""Coverage debt and a diagnosis, in the page's words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gputest.nodeids import split_id
from gputest.quantities import format_duration, plural
from gputest.records.findings import Debt, Diagnosis, Saving, Verdict
from gputest.records.model import Record
from gputest.reports.debt import scope_of

_VERDICTS = {
    Verdict.DETERMINISTIC: "Deterministic: it fails every time, alone.",
    Verdict.ORDER_DEPENDENT: "Order-dependent: it passes alone, and fails after something else.",
    Verdict.FLAKY: "Flaky: it fails only some of the time.",
    Verdict.NOT_REPRODUCED: "Not reproduced: it did not fail again.",
}


def diagnosis_data(diagnosis: Diagnosis) -> dict[str, object]:
    return {
        "verdict": _VERDICTS[diagnosis.verdict],
        "facts": [fact for fact in _diagnosis_facts(diagnosis) if fact[1]],
        "failing": diagnosis.failing,
    }


def _diagnosis_facts(found: Diagnosis) -> Iterator[tuple[str, str | None]]:
    yield "Case", found.nodeid
    yield "Fails after", found.polluter
    region = (f"{name} is {' or '.join(values)}" for name, values in (found.region or {}).items())
    yield "Fails when", found.fails_when or ", and ".join(region)
    yield "Smallest failing case", found.smallest
    if found.failing or found.passing:
        yield "Cases tried", f"{len(found.failing):,} failed, {found.passing:,} passed"
    if found.depends_on_seed is not None:
        yield "Depends on the seed", "yes" if found.depends_on_seed else "no"
    if found.tries:
        yield "Alone", f"failed {found.failures:,} of {plural(found.tries, 'time')}"
    if found.runs:
        yield "Runs made", f"{found.runs:,}"
    for note in found.notes:
        yield "Note", note


def debt_data(record: Record, debt: Debt) -> dict[str, object]:
    age = format_duration(debt.max_age)
    lists = []
    for each in debt.archs:
        stale = ((nodeid, f" last ran {day}") for nodeid, day in each.stale.items())
        lists += [
            _by_test(f"Never ran ({each.arch})", ((nodeid, "") for nodeid in each.never_run)),
            _by_test(f"Not run for {age} ({each.arch})", stale),
            _by_test(f"Failing ({each.arch})", map(_since, each.failing.items())),
        ]
    lists.append(_by_test("Always skipped", ((nodeid, "") for nodeid in debt.always_skipped)))
    return {
        "isOwed": debt.is_owed,
        "scope": scope_of(record, debt),
        "age": age,
        "archs": [
            {"name": each.arch, "cases": each.cases, "never": len(each.never_run)}
            | {"stale": len(each.stale)}
            for each in debt.archs
        ],
        "lists": [each for each in lists if each["tests"]],
        "rotation": [
            f"Every case of lane {lane} has its turn within {plural(runs, 'run')}."
            for lane, runs in debt.rotation.items()
        ],
        "advice": [
            *(_advice("mark these cases slow", each) for each in debt.should_be_slow),
            *(_advice("sample it", each) for each in debt.should_be_sampled),
        ],
    }


def _since(failure: tuple[str, str | None]) -> tuple[str, str]:
    nodeid, commit = failure
    return nodeid, f" last passed at {commit[:12]}" if commit else ""


def _by_test(heading: str, cases: Iterable[tuple[str, str]]) -> dict[str, object]:
    tests = defaultdict(list)
    for nodeid, remark in cases:
        test, case = split_id(nodeid)
        tests[test].append(case + remark)
    return {"heading": heading, "tests": list(tests.items())}


def _advice(what: str, saving: Saving) -> list[str]:
    return [saving.test, what, f"{saving.cases:,}", format_duration(saving.seconds)]
