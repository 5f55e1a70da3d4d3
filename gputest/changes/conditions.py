"""The digests of what bears on every case: the installed packages, and where Python looks."""

import json
import os
import sys
from pathlib import Path

from gputest.changes.outline import digest_of
from gputest.changes.places import GPUTEST, Places, package_folders, walk
from gputest.debug import swallow


def installed_packages(places: Places) -> str:
    """By the hashes that their installers wrote down, so a rebuild under one version counts."""
    parts: list[object] = []
    for folder in package_folders():
        for name in sorted(os.listdir(folder)):
            if name.endswith((".dist-info", ".egg-info")):
                parts.append(_package(Path(folder, name), places))
    own = [Path(folder, name) for folder, names in walk(Path(GPUTEST)) for name in names]
    parts += [digest_of(file.read_bytes()) for file in own if file.suffix == ".py"]
    return digest_of(ascii(parts).encode())


def _package(info: Path, places: Places) -> object:
    with swallow(OSError, ValueError, KeyError, TypeError):
        origin = json.loads((info / "direct_url.json").read_bytes())
        if origin["dir_info"]["editable"]:  # Its files are followed, and its version may be git's.
            return info.name.partition("-")[0], places.without_root(origin["url"])
    with swallow(OSError):
        # Scripts and the installer's own files hold this machine's paths.
        lines = (info / "RECORD").read_bytes().splitlines()
        own = (b"..", os.fsencode(info.name))
        steady = [line for line in lines if b",sha" in line and not line.startswith(own)]
        return info.name, digest_of(b"".join(sorted(steady)))
    return info.name


def import_path(places: Places) -> str:
    """Its first entry is only how gputest was started."""
    folders = (
        os.path.join(os.path.abspath(each), "") for each in sys.path[not sys.flags.safe_path :]
    )
    own = [places.name_of(each) for each in folders if places.is_own(each) and os.path.isdir(each)]
    return digest_of(ascii(own).encode())
