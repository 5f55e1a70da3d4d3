"""Every private name of pytest-benchmark that gputest uses."""

#: The name under which it registers its session.
SESSION = "pytest-benchmark"
