"""What a record keeps of the command line."""

from dataclasses import dataclass, field


@dataclass
class Options:
    """gputest's own options that bear on outcomes. None of them can run or change anything."""

    no_sample: bool = False
    sample: int | None = None
    timeout: float | None = None
    arch: list[str] = field(default_factory=list)
    error_on_import_skip: bool = False
    bundled: bool = False
    compile_only: bool = False
    interpret: bool = False
    strict_hazards: bool = False
    budget: float | None = None
    sanitize: str | None = None
    max_age: float | None = None
    #: Only if it was typed, or is not the usual one.
    start_method: str | None = None
    no_compile_cache: bool = False
    #: Only if it is not the usual one.
    autotune: str | None = None
    #: The key to what the user's machine keeps of the command line, and whether GPUs are in that.
    kept: str | None = None
    chose_gpus: bool = False
    isolate: str | None = None
    changed: bool = False
    #: How many rounds `--stress` has made.
    stress: int = 0
    #: `-r` or `--tb` was given, so cases that share an error are each shown.
    each_failure: bool = False
    #: The configuration's folder, if a test's own path would lead to another.
    root: str | None = None
