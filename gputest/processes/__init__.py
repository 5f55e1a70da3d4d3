"""Child processes on Linux: their tree, their signals and their output."""
