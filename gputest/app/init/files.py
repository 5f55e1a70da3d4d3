"""Decides what to write, writes it where nothing is, and says what to do next."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from gputest.app.init.installing import installation_for
from gputest.app.init.pipelines import pipeline_for
from gputest.app.init.survey import Survey, survey_of
from gputest.config import load_config
from gputest.errors import UsageError
from gputest.git import git_says
from gputest.history.debt import SUGGESTED_SAMPLE
from gputest.quantities import format_duration, plural
from gputest.reports.screen import Screen

#: Cases in one test, and seconds for one case, that are much for every pull request.
_WIDE, _SLOW = 64, 10.0
_NAMED = 3
_GITLABS_OWN, _FOR_GITLAB_TO_INCLUDE = ".gitlab-ci.yml", ".gitlab/gputest.yml"


def set_up(screen: Screen, service: str | None, source: str | None) -> None:
    config = load_config(Path.cwd())
    root = config.root
    top = Path(git_says(root, "rev-parse", "--show-toplevel") or root)
    survey = survey_of(config)
    libraries = " and ".join(survey.toolchains)
    screen.field("Found", plural(survey.cases, "case") + f", on {libraries}" * bool(libraries))
    files = {} if config.file else {root / "gputest.toml": _configuration(survey)}
    remarks = list(_remarks(survey, is_sampled=not config.file and _wants_a_sample(survey)))
    if service := service or _service_of(top):
        found = installation_for(root, survey.toolchains, source)
        folder = os.path.relpath(root.resolve(), top.resolve())
        file = _pipeline_file(top, service)
        files[file] = pipeline_for(service, found.commands, folder, _main_branch(top))
        remarks += [*found.remarks, "The pipeline needs a runner that is labelled `gpu`."]
        if file == top / _FOR_GITLAB_TO_INCLUDE:
            remarks.append(f"Add `include: {_FOR_GITLAB_TO_INCLUDE}` to {_GITLABS_OWN}.")
    else:
        remarks.append("For a pipeline, run `gputest init --ci github`, or `--ci gitlab`.")
    if config.file:
        screen.field("Kept", os.path.relpath(config.file))
    for file, text in files.items():
        screen.field("Wrote" if _create(file, text) else "Kept", os.path.relpath(file))
    for remark in remarks:
        screen.field("Note", remark)
    screen.field("Next", "gputest run")


def _service_of(top: Path) -> str | None:
    remote = git_says(top, "remote", "get-url", "origin")
    if (top / _GITLABS_OWN).exists() or "gitlab" in remote:
        return "gitlab"
    return "github" if (top / ".github").exists() or "github" in remote else None


def _pipeline_file(top: Path, service: str) -> Path:
    if service == "github":
        return top / ".github/workflows/gputest.yml"
    own = top / _GITLABS_OWN
    is_anothers = own.is_file() and b"gputest" not in own.read_bytes()
    return top / _FOR_GITLAB_TO_INCLUDE if is_anothers else own


def _main_branch(top: Path) -> str:
    remote = git_says(top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    local = git_says(top, "branch", "--list", "--format=%(refname:short)", "main", "master")
    return remote.removeprefix("origin/") or local.partition("\n")[0] or "main"


def _wants_a_sample(survey: Survey) -> bool:
    """A lane's sample would outrank the marks, which say more."""
    return not survey.has_sample_marks and max(survey.unsampled.values(), default=0) > _WIDE


def _configuration(survey: Survey) -> str:
    lines = ["# gputest's settings. All have defaults.", '# timeout = "10m"', "# retries = 0"]
    if _wants_a_sample(survey):
        lines += ["", "# So many cases of each test, and others next time. An audit runs them all."]
        lines += ["[lanes.fast]", f"sample = {SUGGESTED_SAMPLE}"]
    return "\n".join([*lines, ""])


def _remarks(survey: Survey, is_sampled: bool) -> Iterator[str]:
    for problem in survey.problems[:_NAMED]:
        yield f"Not all tests could be collected: {problem}"
    advice = f"Mark it sample(n={SUGGESTED_SAMPLE})."
    advice = f"The fast lane takes {SUGGESTED_SAMPLE} of them in turn." if is_sampled else advice
    for test, count in itertools.islice(survey.unsampled.items(), _NAMED):
        if count > _WIDE:
            yield f"{test} has {plural(count, 'case')}. {advice}"
    for test, seconds in itertools.islice(survey.seconds.items(), _NAMED):
        if seconds >= _SLOW:
            yield f"{test} took {format_duration(seconds)}. Mark it slow."


def _create(file: Path, text: str) -> bool:
    if os.path.lexists(file):
        return False
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}.") from None
    return True
