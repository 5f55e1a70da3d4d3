"""What `--changed` would run."""


def selected(project, *args, **options):
    return {name.removeprefix("test_") for name in project.listed("--changed", *args, **options)}


def selected_after(project, file, old, new):
    path = project.path / file
    before = path.read_text() if path.exists() else None
    assert old in (before or "")
    path.write_text(before.replace(old, new) if before else new)
    try:
        return selected(project)
    finally:
        path.unlink() if before is None else path.write_text(before)
