"""Words an error that was raised outside any test, and tells whether it is gputest's own."""

import os
import traceback

import gputest
from gputest.processes import output
from gputest.runner.protocol import messages

_PACKAGE = os.path.dirname(gputest.__file__) + os.sep


def breakdown(error: BaseException) -> messages.BrokeDown:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not output.is_runner_file(frame.filename)]
    ours = [frame.filename.startswith(_PACKAGE) for frame in (*theirs, *frames[-1:])]
    in_gputest = bool(ours) and all(ours)
    if in_gputest:
        lines = traceback.format_exception(error)
    else:
        lines = traceback.format_exception_only(error)
        lines += [f"  at {each.filename}:{each.lineno} in {each.name}\n" for each in theirs[:-9:-1]]
    return messages.BrokeDown(
        output.clip("".join(lines), output.MAX_TRACEBACK_KEPT), True, in_gputest
    )
