"""Whether the launches of the current test really ran."""

from gputest.nogpu.comparisons import passes_over
from gputest.nogpu.dry_run import DryRun


def has_results() -> bool:
    """False once this test has launched a kernel that was only compiled, for want of a GPU.

    Ask it to save the time and memory of a large reference.
    """
    return DryRun.installed is None or not DryRun.installed.has_launched


def cannot_be_compared(*values: object) -> bool:
    """Whether any of these holds values that only a GPU would have computed."""
    return DryRun.installed is not None and passes_over(DryRun.installed.escapes, *values)
