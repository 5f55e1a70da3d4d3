"""`gputest init`."""

import click


@click.command()
@click.option(
    "--ci",
    "service",
    type=click.Choice(["github", "gitlab"]),
    help="Write a pipeline for it. By default, for the one that the repository uses.",
)
@click.option(
    "--source",
    metavar="URL|PATH",
    help="Where the pipeline installs gputest from. By default, where this copy came from.",
)
def init(service: str | None, source: str | None) -> None:
    """Write configuration and a pipeline for this project. It overwrites nothing."""
    from gputest.app.init.files import set_up
    from gputest.reports.screen import Screen

    set_up(Screen(), service, source)
