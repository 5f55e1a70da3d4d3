"""Words that one part of gputest writes and another looks for."""

NEEDS_A_DEVICE = "this operation needs a real GPU"

#: In the headline of a `compiled` test that did not get to its end, before the file and line.
STOPPED_AT = "stopped at "

#: What a test may lack.
RESULTS = "a kernel's results"
HUGE_VALUES = "the values of a tensor too large for the host"
