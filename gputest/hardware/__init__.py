"""What NVML, the CUDA driver and Linux say of this machine."""
