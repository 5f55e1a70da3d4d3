"""The names under which the controller and workers find things in pytest's and xdist's objects."""

#: In `workerinput`: xdist's `--dist`, and the measured files that the controller had imported.
DIST = "gputest_dist"
PRELOADED_FILES = "gputest_preloaded_files"
#: The attribute of a report that holds a benchmark's timings, as in pytest-benchmark's JSON.
TIMINGS = "gputest_timings"
#: The module that workers load as a plugin under pytest-cov.
WORKER_COVERAGE = "gputest.runner.worker.coverage"

#: The hooks in which pytest's reporter tells of progress, which the command shows in its own way.
REPORTER_BEFORE_TESTS = ("pytest_collection", "pytest_collectreport", "pytest_collection_finish")
REPORTER_FOR_EACH_TEST = (
    *("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish"),
    "pytest_internalerror",
)
#: pytest's options that select by this machine's earlier runs.
FROM_HISTORY = ("lf", "stepwise", "stepwise_skip", "stepwise_reset")
