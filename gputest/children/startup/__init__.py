"""This folder is on a child's PYTHONPATH until its `sitecustomize` has run."""
