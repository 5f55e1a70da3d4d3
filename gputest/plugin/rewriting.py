"""Lets workers share the rewriting of asserts, which each would do for every changed test file.

They all reach a file at once. One claims it, and the others rewrite files that come later. No one
waits, so a worker that dies holds no one up.
"""

import contextlib
import hashlib
import marshal
import os
import pickle
import warnings
from collections import deque
from collections.abc import Generator
from pathlib import Path

import pytest

from gputest.plugin import internals
from gputest.plugin.internals import Rewrite, Rewritten


class SharedRewriting:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._upcoming: deque[Path] = deque()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        with internals.rewriting_through(session.config, self._rewritten):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makemodule(self, module_path: Path) -> Generator[None, object, object]:
        self._upcoming.append(module_path)  # pytest lists a folder before it imports from it.
        return (yield)

    def _rewritten(self, file: Path, rewrite: Rewrite) -> Rewritten | None:
        """None leaves it to pytest, which then also shows the file's errors and warnings."""
        with contextlib.suppress(OSError):
            place = self._place_for(file)
            self._do_unless_claimed(file, rewrite)
            while self._upcoming and not place.exists():
                self._do_unless_claimed(self._upcoming.popleft(), rewrite)
            stamp, code = pickle.loads(place.read_bytes())
            return stamp, marshal.loads(code)
        return None

    def _place_for(self, file: Path) -> Path:
        digest = hashlib.sha256(os.fsencode(file) + b"\0" + file.read_bytes()).hexdigest()
        return Path(self._scratch, f"rewritten-{digest}")

    def _do_unless_claimed(self, file: Path, rewrite: Rewrite) -> None:
        with contextlib.suppress(Exception):
            place = self._place_for(file)
            place.with_suffix(".claim").touch(exist_ok=False)
            with warnings.catch_warnings(record=True, action="always") as warned:
                stamp, code = rewrite(file)
            # A conftest in another worker may have been writing the file.
            if not warned and self._place_for(file) == place:
                draft = place.with_suffix(".draft")
                draft.write_bytes(pickle.dumps((stamp, marshal.dumps(code))))
                draft.replace(place)
