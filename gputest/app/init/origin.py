"""Where this copy of gputest came from, as pip takes it."""

import importlib.metadata
import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gputest.git import git_says

DISTRIBUTION = "gputest-runner"


def origin_of_this_copy() -> str | None:
    """A URL or a path. None if it came from an index, where its name may be a stranger's."""
    for found in importlib.metadata.distributions(name=DISTRIBUTION):
        if noted := found.read_text("direct_url.json"):
            return origin_in(noted)
    return None


def origin_in(direct_url: str) -> str:
    noted = json.loads(direct_url)
    url = str(noted["url"])
    inner = f"#subdirectory={noted['subdirectory']}" if noted.get("subdirectory") else ""
    if vcs := noted.get("vcs_info"):
        return f"{vcs['vcs']}+{_without_secrets(url)}@{vcs['commit_id']}{inner}"
    if urlsplit(url).scheme != "file":
        return _without_secrets(url) + inner
    path = Path(unquote(urlsplit(url).path))
    return _published(path) or str(path)


def _published(clone: Path) -> str | None:
    """A clone's commit at its remote, if the remote has it."""
    if not (clone / ".git").exists():
        return None
    remote = git_says(clone, "remote", "get-url", "origin")
    remote = re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", remote)
    is_pushed = git_says(clone, "branch", "--remotes", "--contains", "HEAD")
    if not is_pushed or urlsplit(remote).scheme not in ("https", "http", "ssh"):
        return None
    return f"git+{_without_secrets(remote)}@{git_says(clone, 'rev-parse', 'HEAD')}"


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    user = f"{login.partition(':')[0]}@" if login and parts.scheme == "ssh" else ""
    return parts._replace(netloc=user + host, query="").geturl()
