"""Which test runs next, and on which worker."""
