"""Seeds the random generators, so that a test has the same inputs alone and in a run."""
