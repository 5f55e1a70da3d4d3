"""Whether the lack of a GPU explains an error, or a GPU would have met it too."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import pytest

from gputest.nogpu import escapes, refusals, sources
from gputest.nogpu.comparisons import IS_OF_SHAPES
from gputest.nogpu.dry_run import DryRun
from gputest.nogpu.escapes import Escape, Kind
from gputest.records.model import STOPPED_AT
from gputest.runner.worker import symptoms
from gputest.runner.worker.faults import headline_of
from gputest.toolchains import registry

A_CHILD_FOUND_NONE = "a process that it starts found none"

_NOT_RAISED = re.compile(r"DID NOT RAISE.*|.* not raised")
#: A kernel's fault is raised as one of these.
_FAULTS = re.compile(r"\b(RuntimeError|AcceleratorError|CudaError|Exception)\b")
_WRONG_CALL = re.compile(
    r"unexpected keyword argument|required (positional|keyword-only) argument"
    r"|positional arguments? but|multiple values for|object is not callable"
)
_CAPTURES = frozenset({"capfd", "capfdbinary"})


class Excuse(NamedTuple):
    #: To follow "it needs".
    lacking: str
    #: To go in brackets after "needs a GPU".
    detail: str


def _is_a_slip(error: BaseException) -> bool:
    """Wrong whatever a kernel returns."""
    if isinstance(error, AttributeError):
        return error.obj is not None  # A search among the values may have found nothing.
    if isinstance(error, TypeError):
        return bool(_WRONG_CALL.search(symptoms.text_of(error)))
    slips = (NameError, ImportError, SyntaxError, FileNotFoundError, pytest.FixtureLookupError)
    return isinstance(error, slips) and not isinstance(error, UnboundLocalError)


def excuse_for(
    error: BaseException, dry_run: DryRun, child_was_refused: bool, captured: str = ""
) -> Excuse | None:
    if isinstance(error, BaseExceptionGroup):
        found = [
            excuse_for(each, dry_run, child_was_refused, captured) for each in error.exceptions
        ]
        return found[0] if all(found) else None
    if refusal := refusals.refusal_behind(error):
        return Excuse(f"a GPU ({headline_of(refusal)})", headline_of(refusal))
    frames = sources.frames_of(error)
    # A hook's wrapper is in the traceback only because the error was thrown into it.
    frames = [each for each in frames if not each[1].f_code.co_name.startswith("pytest_")]
    kinds, known = _kinds_that_could_explain(error, dry_run), dry_run.escapes
    candidates = [each for each in known if each.kind in kinds]
    if escape := escapes.first_to_reach(candidates, frames, known.handed):
        return Excuse(escape.lacking, f"it needs {escape.lacking}")
    if dry_run.has_launched and Kind.VALUE in kinds:
        printed = Escape(Kind.VALUE, "what a kernel prints", ())
        captures = _CAPTURES.intersection(known.handed)
        if captures and escapes.first_to_reach([printed], frames, captures):
            return Excuse(printed.lacking, f"it needs {printed.lacking}")
    # A child that was refused leaves its files unwritten.
    if (
        (Kind.VALUE in kinds or isinstance(error, FileNotFoundError))
        and (child_was_refused or refusals.child_said_no_device(error, captured))
        and escapes.could_come_from_outside(frames)
    ):
        return Excuse(f"a GPU ({A_CHILD_FOUND_NONE})", A_CHILD_FOUND_NONE)
    return None


def _kinds_that_could_explain(error: BaseException, dry_run: DryRun) -> Collection[Kind]:
    if _is_a_slip(error):
        return ()
    if getattr(error, IS_OF_SHAPES, False) or any(
        registry.is_compile_error(each) or each in dry_run.doings.launch_errors
        for each in symptoms.chain_of(error)
    ):
        return (Kind.SIZE,)
    is_check = isinstance(error, pytest.fail.Exception | AssertionError)
    if is_check and (expected := _NOT_RAISED.match(symptoms.text_of(error))):
        if not registry.compile_error_names().isdisjoint(re.findall(r"\w+", expected[0])):
            return (Kind.SIZE,)
        if _FAULTS.search(expected[0]):
            return tuple(Kind)
    return (Kind.CHECK, Kind.VALUE, Kind.SIZE, Kind.REFUSAL)


def where_and_why(error: BaseException, excuse: Excuse, root: Path) -> str:
    places = [place for place, _ in sources.frames_of(error)]
    within = [place for place in places if Path(place.file).is_relative_to(root)] or places
    where = f"{os.path.relpath(within[-1].file, root)}:{within[-1].start[0]}" if within else "setup"
    return f"{STOPPED_AT}{where}, where it needs {excuse.lacking}"
