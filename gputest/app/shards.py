"""What a shard may go by: only what every other shard has too."""

from gputest.app.request import Request
from gputest.errors import UsageError
from gputest.nodeids import file_of
from gputest.plan import Machine
from gputest.records.failures import open_in
from gputest.records.model import Mode, Outcome, Record, Result
from gputest.records.state import load_record
from gputest.selection.budgets import Past, with_failures
from gputest.selection.seeds import stable_hash

FROM_OWN_HISTORY = (
    *("--lf", "--last-failed", "--sw", "--stepwise"),
    *("--sw-skip", "--stepwise-skip", "--sw-reset", "--stepwise-reset"),
)


def seed_that_all_find(request: Request, commit: str | None) -> tuple[int, str]:
    """For shards that were given no seed."""
    if not request.no_sample:
        raise UsageError(
            "Shards must share one seed, and each would pick its own. Give all of them the same "
            "--sample-seed S. On GitHub, GitLab, Buildkite and Jenkins the run's number is used."
        )
    return stable_hash(commit) % 10**9, "from the commit"


def record_for_all(request: Request, machine: Machine) -> Record | None:
    """The one that `--durations-from` names."""
    if request.shard is not None:
        if own := [arg for arg in request.pytest_args if arg in FROM_OWN_HISTORY]:
            raise UsageError(
                f"{own[0]} selects from this machine's history, which other shards lack. "
                "Take out that or --shard."
            )
        if machine.mode is Mode.COMPILE and len(machine.archs) > 1:
            raise UsageError(
                "Each architecture draws its own sample, and so has its own shards. "
                "To compile a shard, name one --arch."
            )
    if request.durations_from is None:
        return None
    if request.shard is None and request.budget is None:
        raise UsageError("--durations-from is for --shard, --slurm and --budget. Add one of them.")
    return load_record(request.durations_from)


def results_in(record: Record, machine: Machine) -> dict[str, Result]:
    """Of a test that ran on several kinds of GPU, the result on this one."""
    archs = set(map(str, machine.archs))
    ran = (each for each in record.tests if each.outcome is not Outcome.NOT_RUN)
    return {each.nodeid: each for each in sorted(ran, key=lambda each: each.arch in archs)}


def durations_in(record: Record, machine: Machine) -> dict[str, float]:
    return {nodeid: each.duration for nodeid, each in results_in(record, machine).items()}


def past_in(record: Record, machine: Machine) -> dict[str, Past]:
    """For a budget. What that run left out has waited longest."""

    def source_of(nodeid: str) -> str:
        return record.sources.get(file_of(nodeid), "")

    left_out = (name for names in record.left_out.values() for name in names)
    past = {name: Past(0.0, False, None, 0.0, source_of(name)) for name in left_out} | {
        name: Past(1.0, False, each.own_seconds, each.compiling, source_of(name))
        for name, each in results_in(record, machine).items()
    }
    return with_failures(past, open_in(record))
