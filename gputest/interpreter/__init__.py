"""Runs kernels on the CPU. `tileir` knows the bytecode, and the rest would serve any IR."""
