"""How a run went: failures, the way back to each, and the counts."""

from collections import Counter
from collections.abc import Mapping

from gputest.quantities import format_duration, plural
from gputest.records.model import (
    NOT_INTERPRETED,
    STOPPED_AT,
    Command,
    Hazard,
    Outcome,
    Problem,
    Record,
    Result,
    TimeSpent,
)
from gputest.reports.audit import show_audit
from gputest.reports.debt import show_by_test, show_debt
from gputest.reports.diagnosis import show_diagnosis
from gputest.reports.header import sampling_of
from gputest.reports.repro import repro_line
from gputest.reports.screen import STYLES, Screen
from gputest.reports.shared_errors import SharedError, shared_errors
from gputest.reports.stress import show_failure_rates

#: Later failures get one line each; the record has them all in full.
FAILURES_IN_FULL = 50
_REASONS_SHOWN = 8
_HAZARDS_SHOWN = 20


def show_result(screen: Screen, result: Result, in_full: bool = False) -> None:
    cause = f" ({result.cause})" if result.cause else ""
    where = f" on {result.arch}" if result.arch else ""
    word = result.outcome.upper().replace("_", " ")
    screen.line((word, STYLES[result.outcome]), " ", result.nodeid, where, cause, whole=True)
    if in_full:
        _show_indented(screen, result.message)


def show_problem(screen: Screen, problem: Problem) -> None:
    headline, _, details = problem.message.partition("\n")
    screen.line(("ERROR", "bold red"), " ", headline)
    _show_indented(screen, details.strip("\n"))


def _show_indented(screen: Screen, text: str) -> None:
    if text:
        screen.line(
            "\n".join(f"  {line}".rstrip() for line in text.splitlines()) + "\n", whole=True
        )


def counts_of(counts: Mapping[Outcome, int]) -> list[str | tuple[str, str]]:
    parts: list[str | tuple[str, str]] = []
    for outcome in Outcome:
        if count := counts.get(outcome):
            name = outcome.replace("_", " ") + "s" * (outcome is Outcome.ERROR and count > 1)
            parts += [", ", (f"{count:,} {name}", STYLES[outcome])]
    return parts[1:]


def counts_in_words(counts: Mapping[Outcome, int]) -> str:
    parts = (part if isinstance(part, str) else part[0] for part in counts_of(counts))
    return "".join(parts) or "no tests ran"


def is_a_pass(counts: Mapping[Outcome, int]) -> bool:
    """A run with no failure is one only if it checked something, and on a GPU."""
    without_gpu = counts.get(Outcome.COMPILED) or counts.get(Outcome.INTERPRETED)
    return bool(counts.get(Outcome.PASSED)) and not without_gpu


def time_in_words(spent: TimeSpent) -> str | None:
    shares = {"compiling": spent.compiling, "tests": spent.tests, "idle": spent.idle}
    if (total := sum(shares.values())) <= 0:
        return None
    parts = ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in shares.items())
    return f"start-up {format_duration(spent.startup)}; then {parts}"


def show_summary(
    screen: Screen,
    record: Record,
    record_file: str | None,
    quiet: bool = False,
    shows_warnings: bool = True,
) -> None:
    """In a run, pytest has shown the warnings."""
    if not quiet:
        screen.gap()
    show_findings(screen, record)
    if shows_warnings:
        _show_reasons(screen, "Warning", Counter(record.warnings))
    if not quiet:
        skips = Counter(each.headline for each in record.tests if each.outcome is Outcome.SKIPPED)
        skips.update(f"{file}: {reason}" for file, reason in record.skipped_files.items())
        _show_reasons(screen, "Skipped", skips)
    show_unchecked(screen, record)
    show_hazards(screen, record)
    for shared in shared_errors(record, (each for each in record.tests if each.outcome.went_wrong)):
        _show_error(screen, record, shared)
    if record.diagnosis is not None:
        show_diagnosis(screen, record.diagnosis)
    for note in record.notes:
        screen.line(("Note", "bold"), " ", note)
    if record.problems:
        screen.line((f"{plural(len(record.problems), 'error')} outside tests, shown above.", "red"))
    if record.stop_reason or record.exit_code is None:
        screen.line((record.stop_reason or "This run was killed, or is still going.", "bold red"))
    elif record.nothing_fit_the_budget:
        screen.line(("No test fits the budget after start-up. Give it more time.", "yellow"))
    elif record.all_is_unchanged:
        screen.line("All is unchanged since it last went well, so nothing ran.")
    elif not record.tests and "shard" in record.deselected:
        screen.line("This shard is empty: there are more shards than tests.")
    elif not record.tests and not record.problems:
        screen.line(("No test was selected. `gputest list` shows why.", "yellow"))
    if not quiet:
        _show_costs(screen, record)
    if record_file and not quiet:
        screen.field("Record", record_file)
    if record.about_gpus and not record.gpu:
        screen.line((f"Nothing ran on a GPU (targets: {', '.join(record.arch)}).", "yellow"))
    _show_last_line(screen, record)


def _show_error(screen: Screen, record: Record, shared: SharedError) -> None:
    result = shared.cases[0]
    show_result(screen, result)
    screen.line("  ", result.headline)
    lines = [f"at {result.site}"] * bool(result.site) + [f"{each}." for each in result.picks]
    if len(result.subtests) > 1:
        lines.append(f"Failed subtests: {_first_few(result.subtests)}")
    if result.last_passed:
        lines.append(f"It last passed at commit {result.last_passed[:12]}.")
    for line in [*lines, *shared.lines]:
        screen.line("  ", line, whole=True)
    screen.line((repro_line(record, result), "bold"), whole=True)


def _first_few(labels: list[str]) -> str:
    rest = len(labels) - _REASONS_SHOWN
    return "; ".join(labels[:_REASONS_SHOWN]) + f"; and {rest:,} more" * (rest > 0)


def show_findings(screen: Screen, record: Record) -> None:
    if over_budget := record.left_out.get("budget"):
        screen.line(("Budget", "bold"), f" left out {plural(len(over_budget), 'case')}:")
        show_by_test(screen, over_budget)
    if all(run.command == Command.AUDIT for run in record.runs) and record.shard is None:
        show_audit(screen, record)
    if record.options.stress:
        show_failure_rates(screen, record)
    if record.debt is not None:
        show_debt(screen, record, record.debt)
        if record.debt.is_owed and record.options.max_age is not None:
            screen.line(("The debt above fails this audit, because of --max-age.", "bold red"))


def stops_in(record: Record) -> Counter[str]:
    """Where and why `compiled` tests ended early."""
    compiled = (each.headline for each in record.tests if each.outcome is Outcome.COMPILED)
    return Counter(filter(None, (headline.partition(STOPPED_AT)[2] for headline in compiled)))


def fallbacks_in(record: Record) -> Counter[str]:
    """Why `compiled` tests were not interpreted."""
    compiled = (each.headline for each in record.tests if each.outcome is Outcome.COMPILED)
    reasons = (headline.partition(NOT_INTERPRETED)[2] for headline in compiled)
    return Counter(reason.partition(f"; {STOPPED_AT}")[0] for reason in reasons if reason)


def hazards_in(record: Record) -> dict[Hazard, list[str]]:
    """One for each kind and line, with the tests that have it."""
    firsts: dict[str, Hazard] = {}
    tests: dict[Hazard, list[str]] = {}
    for result in record.tests:
        for hazard in result.hazards:
            tests.setdefault(firsts.setdefault(hazard.headline, hazard), []).append(result.nodeid)
    return tests


def show_unchecked(screen: Screen, record: Record) -> None:
    if fallbacks := fallbacks_in(record):
        count = plural(fallbacks.total(), "test")
        screen.line(
            (f"In {count} a kernel was only compiled, so its values went unchecked:", "cyan")
        )
        _show_reasons(screen, "Because", fallbacks)
    if stops := stops_in(record):
        count = plural(stops.total(), "compiled test")
        screen.line((f"{count} stopped early, so later lines and launches went unchecked:", "cyan"))
        _show_reasons(screen, "Stopped", Counter({f"at {at}": n for at, n in stops.items()}))


def show_hazards(screen: Screen, record: Record) -> None:
    hazards = hazards_in(record)
    for hazard, tests in list(hazards.items())[:_HAZARDS_SHOWN]:
        others = f" and {len(tests) - 1:,} more" if len(tests) > 1 else ""
        screen.line(("HAZARD", "bold yellow"), f" {hazard}\n  in {tests[0]}{others}", whole=True)
    if len(hazards) > _HAZARDS_SHOWN:
        screen.line(f"... and {len(hazards) - _HAZARDS_SHOWN:,} more in the record")
    if hazards and not record.options.strict_hazards:
        screen.line("A GPU may forgive a hazard, or may not. --strict-hazards makes it a failure.")


def _show_costs(screen: Screen, record: Record) -> None:
    compiles = record.compile
    if wanted := compiles.compiled + compiles.cache_hits:
        hits = (
            f"{compiles.cache_hits:,} from the cache ({100 * compiles.cache_hits // wanted}% hits)"
        )
        screen.field("Kernels", f"{compiles.compiled:,} built, {hits}")
    if spent := time_in_words(record.time):
        screen.field("Time", spent)


def _show_reasons(screen: Screen, label: str, reasons: Counter[str]) -> None:
    for reason, count in reasons.most_common(_REASONS_SHOWN):
        times = f" [{count:,}]" if count > 1 else ""
        screen.line((f"{label}{times}", "yellow"), " ", reason.partition("\n")[0][:300])
    if len(reasons) > _REASONS_SHOWN:
        screen.line(f"... and {len(reasons) - _REASONS_SHOWN:,} more in the record")


def _show_last_line(screen: Screen, record: Record) -> None:
    parts = counts_of(record.counts()) or ["no tests ran"]
    if deselected := sum(record.deselected.values()):
        parts.append(f", {deselected:,} deselected")
    if hazards := hazards_in(record):
        parts += [", ", (plural(len(hazards), "hazard"), "yellow")]
    if record.diagnosis is not None:
        parts.append(f", diagnosis: {record.diagnosis.verdict}")
    screen.line(*parts, f" in {format_duration(record.duration)} ({sampling_of(record)})")
