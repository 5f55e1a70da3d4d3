"""The compile cache on disk and its archives, for any toolchain."""
