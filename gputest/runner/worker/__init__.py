"""A worker process: a pytest session that collects, and runs the tests that it is handed."""
