"""`gputest doctor`."""

import json

import click

from gputest.cli.options import arch_option, json_option, require_gpu_option
from gputest.errors import ExitCode
from gputest.hardware.architectures import Arch


@click.command()
@arch_option
@require_gpu_option
@json_option
def doctor(arch: tuple[Arch, ...], require_gpu: bool, as_json: bool) -> int:
    """Check the GPUs, driver, compiler and libraries.

    It compiles a real kernel, makes a real CUDA context, and says what to do about anything
    missing. It exits with 4 if something is broken.
    """
    from gputest.app.doctor import examine
    from gputest.reports.screen import Screen

    screen, findings = Screen(), examine(arch, require_gpu)
    if as_json:
        screen.raw(json.dumps(findings.as_data(), indent=2) + "\n")
    else:
        for check in findings.checks:
            style = {"ok": "", "missing": "yellow", "broken": "bold red"}[check.state]
            screen.field(check.name, check.found, style)
            if check.advice:
                screen.field("", check.advice)
    return ExitCode.OK if findings.ok else ExitCode.USAGE
