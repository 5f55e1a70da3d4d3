"""Runs as a child starts. It takes the worker's invitation, and puts the environment back."""

import contextlib
import functools
import importlib
import json
import os
import sys


def _run_errand(_: object, module: str, function: str, arguments: dict[str, object]) -> None:
    with contextlib.suppress(ImportError):
        getattr(importlib.import_module(module), function)(**arguments)


def _take_invitation() -> None:
    sys.path.remove(os.path.dirname(__file__))
    invitation = json.loads(os.environ.pop("GPUTEST_INVITATION"))
    if (python_path := invitation["python_path"]) is None:
        del os.environ["PYTHONPATH"]
    else:
        os.environ["PYTHONPATH"] = python_path

    # The test may have given its child a path without gputest.
    with contextlib.suppress(ImportError):
        from gputest.imports import before_import, when_imported

        for errand in invitation["errands"]:
            library, before = errand.pop("library", None), errand.pop("before", ())
            run = functools.partial(_run_errand, **errand)
            if library:
                when_imported(library, run)
            else:
                before_import(before, functools.partial(run, None))


_take_invitation()
# Now the one that this one hid. If there is none, `site` ignores the error.
del sys.modules[__name__]
importlib.import_module("sitecustomize")
