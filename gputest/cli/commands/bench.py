"""`gputest bench`."""

from pathlib import Path
from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import PytestCommand, checked, execution_options, selection_options
from gputest.errors import UsageError


def _parse_threshold(text: str) -> float:
    """The sign is required: a bare 0.1 could mean a tenth, or a tenth of a percent."""
    number = text.strip().removesuffix("%")
    if number == text.strip() or not number.strip().replace(".", "", 1).isdecimal():
        raise UsageError(f"{text!r} is not a percentage. Write one such as 5%.")
    return float(number) / 100


@click.command(cls=PytestCommand)
@click.option(
    "--compare",
    metavar="RECORD",
    type=click.Path(path_type=Path),
    help="Fail on a slowdown since this record, which must be from the same GPU model.",
)
@click.option(
    "--threshold",
    metavar="PERCENT",
    callback=checked(_parse_threshold),
    help="The slowdown that --compare lets pass, whatever the noise (default 5%).",
)
@selection_options
@execution_options
def bench(compare: Path | None, threshold: float | None, **options: Any) -> int:
    """Run bench_* functions, one at a time, alone on one GPU.

    The default lane is all. -n counts only with --compile-only, which builds the benchmarks'
    kernels with no GPU. Paths, node ids, unknown options and all after -- go to pytest.
    """
    from gputest.app.bench import run_benchmarks

    request = Request(**options)
    if threshold is not None and compare is None:
        raise UsageError("--threshold needs a record to compare with. Add --compare RECORD.")
    if request.uses_no_gpu and compare is not None:
        raise UsageError("--compile-only times nothing. Take out that or --compare.")
    if request.sample is not None:
        raise UsageError("Benchmarks are never sampled. Take out --sample, and choose with -k.")
    return run_benchmarks(request, compare, threshold)
