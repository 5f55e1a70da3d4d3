"""The command that brings a failure back."""

import shlex
import sys

from gputest.records.arguments import HIDDEN
from gputest.records.model import Record, Result
from gputest.records.provenance import CARRIED_VARIABLES, THREADS


def _can_be_shown(text: str) -> bool:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.isprintable() and text.encode(encoding, "replace").decode(encoding) == text


def _quoted(text: str) -> str:
    """Always in quotes, so that the line has one form."""
    if _can_be_shown(text):
        return "'" + text.replace("'", "'\"'\"'") + "'"
    try:
        spelt = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half a surrogate pair, which only a record can hold.
        spelt = text.encode(errors="backslashreplace")
    escaped = "".join(f"\\{byte:03o}" for byte in spelt)
    return f"\"$(printf '{escaped}')\""


def repro_line(record: Record, result: Result) -> str:
    archs = archs_for(record, result)
    record = record.run_of(result)
    options = record.options
    words = ["--sample-seed", str(record.seed)]
    if result.fixture_seed:
        words += ["--fixture-seed", str(result.fixture_seed)]
    if result.input_seed is not None:
        words += ["--input-seed", str(result.input_seed)]
    if record.gpu:
        words.append("--failed-on-gpu")
    if options.bundled:
        words.append("--bundled")
    if options.compile_only:
        words.append("--compile-only")
    if options.interpret or (result.interpreted and not record.gpu):
        words.append("--interpret" if options.interpret else "--failed-in-interpreter")
    if options.strict_hazards:
        words.append("--strict-hazards")
    for arch in archs:
        words += ["--arch", arch]
    if options.timeout is not None:
        words += ["--timeout", f"{options.timeout:f}".rstrip("0").rstrip(".")]
    if options.error_on_import_skip:
        words.append("--error-on-import-skip")
    if options.sanitize:
        words += ["--sanitize", options.sanitize]
    if options.start_method:
        words += ["--start-method", options.start_method]
    if options.no_compile_cache:
        words.append("--no-compile-cache")
    if options.autotune:
        words += ["--autotune", options.autotune]
    for pick in result.picks:
        words += ["--pick", str(pick.pin)]
    for name in CARRIED_VARIABLES:
        value = record.environment.get(name)
        if value is not None and (name, value) != (THREADS, "1"):
            words += ["--env", f"{name}={value}"]
    if options.root:
        words += ["--root", options.root]
    if options.kept and (options.chose_gpus or any(HIDDEN in arg for arg in record.repro_args)):
        words += ["--kept", options.kept]
    if record.repro_args:
        words += ["--", *record.repro_args]
    rest = (shlex.quote(word) if _can_be_shown(word) else _quoted(word) for word in words)
    return " ".join(["gputest repro", _quoted(result.target or result.nodeid), *rest])


def archs_for(record: Record, result: Result) -> list[str]:
    """The kind of GPU that it ran on, if there was a choice. A family names several."""
    asked_for = record.run_of(result).options.arch
    arch = record.arch_of(result)
    return [arch] if arch and (len(record.arch) > 1 or asked_for) else asked_for
