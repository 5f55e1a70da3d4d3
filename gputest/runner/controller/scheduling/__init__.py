"""The order in which tests are handed out. It does no I/O."""
