"""Words that one part of gputest writes and another looks for."""

NEEDS_A_DEVICE = "this operation needs a real GPU"

#: What a test may lack.
RESULTS = "a kernel's results"
HUGE_VALUES = "the values of a tensor too large for the host"
TIMING = "a GPU's timing"
NEEDS_EARLIER_RESULTS = "it needs an earlier kernel's results"
