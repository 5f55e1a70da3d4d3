"""What a worker sees a test do. `changes/learning.py` makes dependencies of it."""

from enum import StrEnum


class Did(StrEnum):
    #: With a file, and the qualified name of the code.
    RAN = "ran"
    #: The same, for what a launched kernel can reach.
    LAUNCHED = "launched"
    READ = "read"
    WROTE = "wrote"
    LISTED = "listed"
    LOOKED_FOR = "looked for"
    GOT_VARIABLE = "got variable"
    #: A program, which may read anything.
    STARTED = "started"
    #: A program that was only looked for, or that told of itself or of the machine.
    ASKED = "asked"
    #: A native compiler or library, which reads sources where Python does not see it.
    WENT_NATIVE = "went native"
    USED_FIXTURE = "used fixture"
    #: The tracer was replaced.
    WENT_UNSEEN = "went unseen"


#: What it did, to what, and which part of that.
Atom = tuple[str, str, str]
#: The file, qualified name and line of the project's code that was running, and what came of it.
Edge = tuple[str, str, int, Atom]
