"""The controller process: a pytest session that runs no test, and hands them to workers."""
