"""NVIDIA's compute-sanitizer: finding it, running a worker under it, and reading its log."""
