"""Runs as a child starts. It takes the worker's invitation, and puts the environment back."""

import contextlib
import importlib
import json
import os
import sys


def _take_invitation() -> None:
    sys.path.remove(os.path.dirname(__file__))
    invitation = json.loads(os.environ.pop("GPUTEST_CACHE_INVITATION"))
    if (python_path := invitation.pop("python_path")) is None:
        del os.environ["PYTHONPATH"]
    else:
        os.environ["PYTHONPATH"] = python_path

    def join(_: object) -> None:
        with contextlib.suppress(ImportError):
            from gputest.cutile.children import joining

            joining.join(**invitation)

    # The test may have given its child a path without gputest. cuTile's own cache serves that one.
    with contextlib.suppress(ImportError):
        from gputest.imports import when_imported

        when_imported("cuda.tile", join)


_take_invitation()
# Now the one that this one hid. If there is none, `site` ignores the error.
del sys.modules[__name__]
importlib.import_module("sitecustomize")
