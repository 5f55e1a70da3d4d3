"""`gputest cache`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputest.cli.options import checked, json_option
from gputest.quantities import format_size, parse_duration, parse_size, plural

if TYPE_CHECKING:
    from gputest.cache.store import KernelStore

_archive = click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))


def _store_and_cap() -> tuple["KernelStore", int]:
    from gputest.cache.store import KernelStore, default_cache_folder
    from gputest.config import load_config

    return KernelStore(default_cache_folder()), load_config(Path.cwd()).cache_size


@click.group()
def cache() -> None:
    """Look after the compile cache."""


@cache.command()
@json_option
def info(as_json: bool) -> None:
    """Show where the cache is and what it holds."""
    from gputest.cache.store import count_kernels

    store, cap = _store_and_cap()
    if as_json:
        sizes = {entry.path.name: entry.size for entry in store.entries()}
        held = {"kernels": count_kernels(sizes), "size": sum(sizes.values()), "max_size": cap}
        click.echo(json.dumps({"schema": 1, "folder": str(store.folder), **held}))
    else:
        click.echo(f"{store.describe()}; the cap is {format_size(cap)}")


@cache.command()
@click.option(
    "--max-size",
    metavar="SIZE",
    callback=checked(lambda text: 0 if text == "0" else parse_size(text)),
    help="Keep at most this much, such as 500MiB (default: cache_size).",
)
@click.option(
    "--older-than",
    metavar="TIME",
    callback=checked(parse_duration),
    help="Also remove what has not been used for this long, such as 30d.",
)
@click.option("--all", "everything", is_flag=True, help="Empty the cache.")
def prune(max_size: int | None, older_than: float | None, everything: bool) -> None:
    """Remove the kernels that were used least recently."""
    from gputest.cache.store import count_kernels

    store, cap = _store_and_cap()
    removed = store.prune(0 if everything else cap if max_size is None else max_size, older_than)
    size = format_size(sum(entry.size for entry in removed))
    kernels = count_kernels(entry.path.name for entry in removed)
    click.echo(f"Removed {plural(kernels, 'kernel')}, {size}.")


@cache.command()
@_archive
def export(file: Path) -> None:
    """Write the cache to FILE, a gzipped tar archive."""
    from gputest.cache.archive import export_cache
    from gputest.records.state import refuse_to_overwrite_record

    refuse_to_overwrite_record(file, "export")
    count = export_cache(_store_and_cap()[0], file)
    click.echo(f"Exported {plural(count, 'kernel')} to {file}.", err=not file.is_file())


@cache.command("import")
@_archive
def import_(file: Path) -> None:
    """Add the kernels of FILE. Import only what you would trust as code."""
    from gputest.cache.archive import import_cache

    store, cap = _store_and_cap()
    new, count = import_cache(store, file, cap)
    store.prune(cap)
    click.echo(f"Imported {plural(count, 'kernel')}, {new:,} of them new.")
