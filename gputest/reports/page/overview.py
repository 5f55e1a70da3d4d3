"""The verdict, what one must know before trusting it, and how the run was made."""

import itertools
import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from gputest.debug import swallow
from gputest.errors import ExitCode
from gputest.quantities import format_duration, format_size, plural
from gputest.records.model import Mode, Outcome, Record
from gputest.reports.header import arch_label, sampling_of, treatment_of
from gputest.reports.summary import (
    counts_in_words,
    fallbacks_in,
    hazards_in,
    is_a_pass,
    stops_in,
    time_in_words,
)

_HAZARDS_NAMED = 3


class Banner(NamedTuple):
    word: str
    tone: str
    counts: str


def verdict_of(record: Record) -> Banner:
    counts = record.counts()
    return Banner(*_word_and_tone(record, counts), counts_in_words(counts))


def _word_and_tone(record: Record, counts: Counter[Outcome]) -> tuple[str, str]:
    if record.problems or any(outcome.is_bad for outcome in counts):
        return "Failed", "bad"
    if record.all_is_unchanged and record.exit_code == ExitCode.OK:
        return "Unchanged", "compiled"
    if not record.tests and record.exit_code in (ExitCode.OK, ExitCode.NOTHING_SELECTED):
        return "Nothing ran", "flaky"
    if _is_incomplete(record):
        return "Incomplete", "flaky"
    if record.exit_code != ExitCode.OK:
        return "Failed", "bad"
    return ("Passed", "passed") if is_a_pass(counts) else ("No failures", "compiled")


def _is_incomplete(record: Record) -> bool:
    lacks_results = any(result.outcome is Outcome.NOT_RUN for result in record.tests)
    return record.exit_code is None or not record.complete or lacks_results


def overview_data(record: Record) -> dict[str, object]:
    return {
        "verdict": verdict_of(record)._asdict(),
        "facts": [fact for fact in _facts(record) if fact[1]],
        "notices": list(_notices(record)),
        "problems": [(problem.kind, problem.message) for problem in record.problems],
        "about": [fact for fact in _about(record) if fact[1]],
        "remarks": [
            *(("Note", note) for note in record.notes),
            *(
                (f"Stopped, {plural(count, 'test')}", f"at {where}")
                for where, count in stops_in(record).most_common()
            ),
            *(
                (f"Only compiled, {plural(count, 'test')}", why)
                for why, count in fallbacks_in(record).most_common()
            ),
            *(
                (f"Hazard, {plural(len(tests), 'test')}", f"{hazard}\n  in {tests[0]}")
                for hazard, tests in hazards_in(record).items()
            ),
            *(("Never launched", name) for name, ran in record.kernels.items() if not ran),
            *(("Skipped file", f"{file}: {why}") for file, why in record.skipped_files.items()),
            *(
                (f"Warning, {plural(count, 'time')}", text)
                for text, count in Counter(record.warnings).most_common()
            ),
        ],
    }


def _facts(record: Record) -> Iterator[tuple[str, str | None]]:
    yield "Lane", record.lane
    yield "Seed", sampling_of(record).removeprefix("seed ")
    yield "Commit", record.commit and record.commit[:12]
    gpus = Counter((gpu.name, gpu.arch, gpu.memory) for gpu in record.gpus)
    for (name, arch, memory), count in gpus.items():
        several = f"{count} x " if count > 1 else ""
        yield "GPU", f"{several}{name}, {arch_label(arch)}, {format_size(memory)}"
    if not gpus:
        yield "GPU", ", ".join(map(arch_label, record.arch)) if record.gpu else "none"
    yield "Shard", f"{record.shard.index} of {record.shard.count}" if record.shard else None
    yield "Merged from", plural(len(record.parts), "record") if record.parts else None
    yield "Sanitizer", record.options.sanitize
    yield "Started", _moment(record.started)
    yield "Took", format_duration(record.duration) if record.duration else None


def _moment(text: str) -> str:
    with swallow(ValueError):
        return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M %Z}".strip()
    return text


def _notices(record: Record) -> Iterator[tuple[str, str]]:
    if _is_incomplete(record):
        why = ["It was killed, or is still going."] * (record.exit_code is None)
        why += filter(None, [record.stop_reason])
        if missing := record.counts()[Outcome.NOT_RUN]:
            why.append(f"{plural(missing, 'test')} got no result.")
        yield "This run is incomplete.", " ".join(why)
    if record.about_gpus and not record.gpu:
        targets = " and ".join(map(arch_label, record.arch))
        checked = "the CPU computed their results"
        checked = checked if record.mode is Mode.INTERPRET else "their results are not checked"
        treated = f"Kernels are {treatment_of(record)}, for {targets}, and {checked}."
        yield "Nothing ran on a GPU.", treated if targets else ""
    elif without := sum(not part.gpu for part in record.parts):
        yield f"{without:,} of the merged runs had no GPU.", "None of their kernels ran on one."
    if hazards := hazards_in(record):
        lines = ", ".join(each.headline for each in itertools.islice(hazards, _HAZARDS_NAMED))
        yield f"The interpreter found {plural(len(hazards), 'hazard')}.", f"First: {lines}."
    if record.exit_code and not (record.problems or any(r.outcome.is_bad for r in record.tests)):
        if record.exit_code == ExitCode.NOTHING_SELECTED:
            yield "No test was selected.", '"gputest list" shows why.'
        elif record.debt and record.debt.is_owed and record.options.max_age is not None:
            yield "No test failed, but there is coverage debt.", "With --max-age, that fails a run."
        elif not _is_incomplete(record):
            yield (
                f"No test failed, but the exit code is {record.exit_code}.",
                " ".join(record.notes),
            )


def _about(record: Record) -> Iterator[tuple[str, str | None]]:
    yield "Command", f"gputest {record.command}"
    yield "For pytest", shlex.join(record.pytest_args)
    yield "Exit code", None if record.exit_code is None else str(record.exit_code)
    yield "Seed", f"{record.seed} ({record.seed_source})" if record.seed_source else None
    yield "Commit", record.commit
    yield "No GPU because", record.why_no_gpu
    counts = record.compile
    if counts.compiled or counts.cache_hits:
        yield "Kernels", f"{counts.compiled:,} built, {counts.cache_hits:,} from the cache"
    yield "Time", time_in_words(record.time)
    yield "Versions", ", ".join(f"{name} {version}" for name, version in record.versions.items())
    yield "Environment", " ".join(f"{name}={held}" for name, held in record.environment.items())
    yield "Record", record.id
