"""What the submitting machine decides for a Slurm array. It collects nothing, and needs no GPU."""

from gputest.app.planner import choose_lane, choose_seed
from gputest.app.request import Request
from gputest.app.targets import Targets, paths_in
from gputest.config import Config
from gputest.hardware.architectures import DEFAULT_TARGETS
from gputest.history.memory import History
from gputest.records import provenance
from gputest.records.arguments import Hider
from gputest.records.failures import SEED_FOR_TASKS
from gputest.records.findings import OpenFailures
from gputest.records.model import Command, Outcome, Record, Result
from gputest.records.options import Options
from gputest.records.state import StateFolder, new_run_id, starting_now
from gputest.selection.cases import LeftOut


def outline_of(
    command: Command, request: Request, config: Config, history: History, targets: Targets
) -> Record:
    """What is known of the run before a task has said what the nodes have."""
    lane, commit = choose_lane(request, config), provenance.current_commit(config.root)
    seed, seed_source = choose_seed(request, lane, history, commit)
    return Record(
        id=new_run_id(),
        command=command,
        started=starting_now(),
        seed=seed,
        seed_source=seed_source,
        lane=lane.name,
        arch=list(map(str, request.arch or config.arch or DEFAULT_TARGETS)),
        gpu=False,
        why_no_gpu="no Slurm task has reported",
        options=Options(
            no_sample=request.no_sample,
            bundled=targets.bundled,
            budget=request.budget,
            sanitize=request.sanitize,
        ),
        pytest_args=Hider(config.public_options).hide(request.pytest_args),
        commit=commit,
        versions=provenance.library_versions(),
        tests=[],
    )


def latest_run_like(outline: Record, state: StateFolder, on_gpu: bool) -> Record | None:
    """One whose durations say something about all of this run's tests."""
    for _, record in state.records():
        if (
            record.complete
            and record.shard is None
            and record.command in (Command.RUN, Command.AUDIT, Command.MERGE)
            and record.lane in (outline.lane, "all")
            and (record.gpu or not on_gpu)
            and record.options.bundled == outline.options.bundled
            and record.options.sanitize == outline.options.sanitize
            and paths_in(record.pytest_args) in ([], paths_in(outline.pytest_args))
            and LeftOut.FILTER not in record.deselected
        ):
            return record
    return None


def record_for_tasks(outline: Record, timed: Record | None, failures: OpenFailures) -> Record:
    """Only what shards go by. The rest of `timed` may be private, such as its command line."""
    timed = timed or outline
    return Record(
        seed=outline.seed,
        seed_source=outline.seed_source and SEED_FOR_TASKS,
        lane=outline.lane,
        arch=timed.arch,
        gpu=timed.gpu,
        tests=[
            Result(
                each.nodeid,
                # Its failures may have been cleared since, and `failures` has the rest.
                Outcome.PASSED if each.outcome.is_bad else each.outcome,
                each.cause,
                duration=each.duration,
                compiling=each.compiling,
                arch=each.arch,
            )
            for each in timed.tests
        ],
        left_out=timed.left_out,
        sources=timed.sources,
        open_failures=failures,
    )
