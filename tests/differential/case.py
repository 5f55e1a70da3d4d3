"""One generated kernel with its inputs, and how far two runs of it may differ."""

import zlib
from typing import NamedTuple

import numpy as np

from differential.values import Input, bits_of, distances, to_tensor
from direct_launch import interpret, kernel_from


class Case(NamedTuple):
    name: str
    #: The kernel's body. Its parameters are `a`, `b`, ... and `out`.
    lines: list
    inputs: list
    #: What `out` holds before the launch.
    out: Input
    grid: tuple = (1,)
    ulps: float = 0

    def kernel(self):
        return kernel_from([*"abcde"[: len(self.inputs)], "out"], self.lines)

    def arguments(self, seed):
        # Unlike NumPy's newer generators, this one draws the same in every release.
        random = np.random.RandomState([seed, zlib.crc32(self.name.encode())])
        with np.errstate(all="ignore"):
            return [to_tensor(each.draw(random)) for each in (*self.inputs, self.out)]

    def interpreted(self, seed):
        arguments = self.arguments(seed)
        if fault := interpret(self.kernel(), self.grid, *arguments).fault:
            raise fault
        return bits_of(arguments[-1]).ravel()

    def distances(self, one, other):
        return distances(one, other, self.out.dtype)

    def disagreement(self, seed, on_gpu, interpreted):
        apart = self.distances(on_gpu, interpreted)
        if not len(wrong := np.flatnonzero(apart > self.ulps)):
            return None
        *inputs, out = self.arguments(seed)
        at = wrong[apart[wrong].argmax()]
        results = (to_tensor(each).view(out.dtype)[at].item() for each in (on_gpu, interpreted))
        given = [each.ravel()[at].item() for each in inputs if each.shape == out.shape]
        return (
            f"{self.name}: {len(wrong)} of {len(apart)} differ by more than {self.ulps} ulp. "
            f"[{at}] is {next(results)} on the GPU and {next(results)} here, from {given}"
        )
