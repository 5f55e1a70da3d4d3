"""Generated kernels, for comparing the interpreter with a GPU. See compare_with_gpu.py."""
