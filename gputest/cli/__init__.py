"""The command line: each command parses its options, calls `app` and prints."""
