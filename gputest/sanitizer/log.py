"""Reads what compute-sanitizer has written. Whatever is not known to be harmless is a finding."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from gputest.debug import log_swallowed

PREFIX = "========="

_MAX_READ = 8 << 20
_MAX_KINDS_SHOWN, _MAX_LINES_SHOWN = 5, 12

_SUMMARY = re.compile(r"(ERROR|RACECHECK) SUMMARY:")
_API_ERROR = re.compile(r"Program hit |CUDA API (Error|Warning)")
#: About the processes, of which gputest knows better.
_REMARK = re.compile(
    r"COMPUTE-SANITIZER$|LEAK SUMMARY:|Tracking kernels launched by child processes"
    r"|(Error: )?(Target application (returned an error|terminated before first instrumented)"
    r"|process didn't terminate successfully|couldn't find exit code)"
    r"|.* is not supported by compute-sanitizer, clearing it"
)
_PLACE = re.compile(r"0x[0-9a-f]+ in (.+?):(\d+)")
_KERNEL = re.compile(r"\bat (.+?)[+:]0x[0-9a-f]+")
_LIBRARY = re.compile(r"/(cuda/tile|triton/language|include)/")
_HOST_FRAMES = "Saved host backtrace"


@dataclass(frozen=True)
class Finding:
    #: What, and where in the source.
    headline: str
    #: In the sanitizer's words.
    text: str


@dataclass
class Log:
    findings: list[Finding] = field(default_factory=list)
    #: By the summary, which comes last, and only from a sanitizer that attached to a process.
    errors: int | None = None
    #: Failed calls of the API, which the summary counts too.
    api_errors: int = 0

    def digest(self) -> Finding | None:
        """All its findings as one. Each thread of a kernel has its own, so repeats are counted."""
        if not self.findings:
            return None
        counts = Counter(finding.headline for finding in self.findings)
        firsts = {finding.headline: finding for finding in reversed(self.findings)}
        kinds = [firsts[headline] for headline in counts]
        kinds.sort(key=lambda kind: not _PLACE.search(kind.text))
        texts = []
        for kind in kinds[:_MAX_KINDS_SHOWN]:
            more = counts[kind.headline] - 1
            texts.append(kind.text + (f"\n    [and {more} more like it]" if more else ""))
        if others := len(kinds[_MAX_KINDS_SHOWN:]):
            texts.append(f"[and {others} more of other kinds or places]")
        return Finding(f"Sanitizer: {kinds[0].headline}", "\n\n".join(texts))


def read_log(file: int) -> Log:
    size = min(os.fstat(file).st_size, _MAX_READ)
    return parse(os.pread(file, size, 0).decode(errors="replace"))


def parse(text: str) -> Log:
    log = Log()
    for lines in _records(text):
        title = lines[0]
        if _SUMMARY.match(title):
            counts = [int(count) for count in re.findall(r"\d+", title.replace(",", ""))]
            log.errors = max([log.errors or 0, *counts])
        elif _API_ERROR.match(title):
            log.api_errors += 1
        elif not _REMARK.match(title):
            log.findings.append(_finding(lines))
    return log


def _records(text: str) -> Iterator[list[str]]:
    """Each is a line, and the indented ones below it."""
    record: list[str] = []
    for line in text.splitlines():
        line = line.removeprefix(PREFIX).removeprefix(" ").rstrip()
        if record and line.startswith("  "):
            record.append(line)
        elif line:
            if record:
                yield record
            record = [line.lstrip()]
    if record:
        yield record


def _finding(lines: list[str]) -> Finding:
    end = next((at for at, line in enumerate(lines[1:], 1) if _HOST_FRAMES in line), len(lines))
    lines = lines[:end]
    what = re.sub(r" between (Read|Write) access at .*", "", lines[0]).removeprefix("Error: ")
    shown = lines[:_MAX_LINES_SHOWN] + ["    [...]"] * (len(lines) > _MAX_LINES_SHOWN)
    return Finding(f"{what}{_where(lines)}", "\n".join(shown))


def _where(lines: list[str]) -> str:
    places = [match for line in lines if (match := _PLACE.search(line))]
    places = [place for place in places if not _LIBRARY.search(place[1])] or places
    if not places:
        kernel = _KERNEL.search("\n".join(lines))
        return f" in {kernel[1]}" if kernel else ""
    # A race has two sides. Any other finding's further places are its callers.
    sides = places[:2] if "Race reported" in lines[0] else places[:1]
    return " at " + " and ".join(dict.fromkeys(f"{_short(side[1])}:{side[2]}" for side in sides))


def _short(path: str) -> str:
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except OSError:  # A test has removed the folder that it moved to.
        log_swallowed()
        return path
