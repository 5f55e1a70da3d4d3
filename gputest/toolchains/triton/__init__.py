"""Triton's adapter. Nothing here imports Triton until it is called."""
