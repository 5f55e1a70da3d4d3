"""Reaches the Python processes that tests start, without changing what they see."""
