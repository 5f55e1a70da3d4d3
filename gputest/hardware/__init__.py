"""This machine: GPUs and their architectures, NVML, the CUDA driver, cores and memory."""
