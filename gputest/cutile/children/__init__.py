"""Lets the Python processes that tests start use the compile cache."""
