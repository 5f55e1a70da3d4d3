"""Stands in for the CUDA calls that timing needs, on clocks of its own. It goes into a project.

The host queues work, and the device starts each piece once it is queued and the last has ended.
"""

import random
from collections import Counter
from types import SimpleNamespace

import torch

L2_BYTES = 4096
COPY_GBPS, MATMUL_TFPS = 0.2, 0.001

clock = SimpleNamespace(host=0.0, device=0.0)
launches = Counter()
in_l2 = set()
noise = random.Random()


def queue(seconds, host_seconds=5e-6):
    clock.host += host_seconds
    clock.device = max(clock.device, clock.host) + seconds


def launch(kernel, seconds, host_seconds=5e-6):
    """It takes `seconds`, within 1%, only when the kernel is warm and its data is not."""
    launches[kernel] += 1
    factor = (3 if launches[kernel] <= 5 else 1) * (0.5 if kernel in in_l2 else 1)
    in_l2.add(kernel)
    queue(seconds * factor * noise.uniform(0.99, 1.01), host_seconds)


def synchronize():
    clock.host = max(clock.host, clock.device)


class Event:
    def __init__(self, enable_timing=False):
        self.timed = enable_timing

    def record(self):
        queue(0, host_seconds=0)
        self.time = clock.device

    def query(self):
        return self.time <= clock.host

    def elapsed_time(self, end):
        assert self.timed and end.timed and end.query()
        return (end.time - self.time) * 1000


def _sum(tensor):
    if tensor.nbytes >= L2_BYTES:
        in_l2.clear()


def install():
    properties = SimpleNamespace(L2_cache_size=L2_BYTES, total_memory=2**20)
    torch.cuda.is_available = lambda: True
    torch.cuda.current_device = lambda: "cpu"
    torch.cuda.get_device_properties = lambda device: properties
    torch.cuda.Event, torch.cuda.synchronize = Event, synchronize
    torch.cuda._sleep = lambda cycles: queue(cycles / 1.98e9)
    torch.Tensor.sum = _sum
    torch.Tensor.copy_ = lambda to, source: queue((to.nbytes + source.nbytes) / COPY_GBPS / 1e9)
    torch.mm = lambda a, b, out: queue(2 * out.numel() * len(b) / MATMUL_TFPS / 1e12)
