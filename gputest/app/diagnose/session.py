"""Runs a case as `repro` does, and then adds its diagnosis to that run's record."""

import time
from dataclasses import replace

from gputest.app import targets
from gputest.app.diagnose.experiments import Experiments, Unfinished
from gputest.app.diagnose.inference import Reasoning
from gputest.app.diagnose.trials import Trials
from gputest.app.machine import find_machine
from gputest.app.repro.lookup import Recalled
from gputest.app.request import Request
from gputest.app.run import run_tests
from gputest.config import Config
from gputest.errors import ExitCode, UsageError
from gputest.processes.signals import noting_signals
from gputest.records.findings import Diagnosis, Verdict
from gputest.records.model import Command, Objection, Outcome, Record
from gputest.records.state import StateFolder
from gputest.records.verdict import decide
from gputest.reports.diagnosis import DiagnosisProgress
from gputest.reports.screen import Screen
from gputest.runner.controller.placement import Placement
from gputest.selection.needs import Needs

DEFAULT_LIMIT = 600.0
_NEED_THE_TERMINAL = ("--pdb", "--trace", "-s", "--capture=no")


def diagnose(recalled: Recalled) -> int:
    request = recalled.request
    if not any("::" in path for path in targets.paths_in(request.pytest_args)):
        raise UsageError("--diagnose is for one case. Give its node id.")
    if given := [arg for arg in request.pytest_args if arg in _NEED_THE_TERMINAL]:
        raise UsageError(f"--diagnose runs many processes at once. Take out {given[0]}.")
    deadline = time.monotonic() + (DEFAULT_LIMIT if request.budget is None else request.budget)
    request = replace(request, budget=None, retries=0)

    def afterwards(record: Record, screen: Screen) -> None:
        if record.complete and record.tests:
            began = time.monotonic()
            _add_diagnosis(record, request, recalled.record, deadline, DiagnosisProgress(screen))
            record.duration = round(record.duration + time.monotonic() - began, 3)

    return run_tests(
        Command.REPRO,
        request,
        recalled.notes,
        afterwards,
        recalled.named_run,
        recalled.expected.gaps_in,
    )


def _add_diagnosis(
    record: Record,
    request: Request,
    earlier: Record | None,
    deadline: float,
    progress: DiagnosisProgress,
) -> None:
    result = next((each for each in record.tests if each.outcome.is_bad), record.tests[0])
    failed = result.outcome.is_bad
    verdict = Verdict.DETERMINISTIC if failed else Verdict.NOT_REPRODUCED
    diagnosis = record.diagnosis = Diagnosis(verdict, nodeid=result.nodeid, runs=1)
    if len(record.tests) == 1:
        diagnosis.tries, diagnosis.failures = 1, int(failed)
    elif failed:
        earlier = record
    if result.was_skipped or result.outcome is Outcome.COMPILED:
        diagnosis.notes.append(f"It does not run here: {result.headline}.")
        return
    experiments, config, gaps = None, targets.config_for(request.pytest_args, request.root), []
    with noting_signals() as interruption:
        trials = Trials(
            deadline, interruption, StateFolder(config.root).log_dir(record.id), progress.tick
        )
        try:
            progress.announce("collecting the suite")
            experiments = Experiments(request, record.seed, result, trials)
            steps, lost = experiments.steps_before(earlier)
            involved = {result.nodeid, *(step.test for step in steps)}
            needs = [test.needs for test in experiments.suite.tests if test.id in involved]
            trials.at_once = _room_for(needs, request, config)
            reasoning = Reasoning(diagnosis, experiments, trials.at_once, progress.announce)
            reasoning.work_out(steps, record.seed if config.seed_inputs else None, result)
            if diagnosis.verdict is Verdict.NOT_REPRODUCED and lost:
                gaps.append(
                    f"Of the tests before it, {len(lost):,} cannot be found, such as {lost[0]}. "
                    "Check out that run's commit, and use its folder."
                )
            elif diagnosis.verdict is Verdict.NOT_REPRODUCED and failed:
                diagnosis.verdict = Verdict.FLAKY
                diagnosis.notes.append("It failed once, among the other tests that were named.")
        except Unfinished as reason:
            gaps.append(str(reason))
    diagnosis.notes += [f"This diagnosis is incomplete. {gap}" for gap in gaps]
    diagnosis.runs = experiments.runs if experiments else 1
    if interruption.signal:
        record.stop_reason, record.complete = f"Interrupted by {interruption.signal}.", False
        record.stop_code = ExitCode.INTERRUPTED
        decide(record)
    elif gaps or diagnosis.verdict is not Verdict.NOT_REPRODUCED:
        decide(record, Objection.NOT_CLEARED)


def _room_for(needs: list[Needs], request: Request, config: Config) -> int:
    """How many trials may run at once. They don't know of each other, so they share one GPU."""
    if any(each.exclusive or each.memory > config.worker_memory for each in needs):
        return 1
    gpus = () if request.uses_no_gpu else find_machine(request.arch, False, config).devices.gpus
    workers = request.workers_with(config)
    return max(1, Placement(gpus[:1], workers, config.worker_memory).workers)
