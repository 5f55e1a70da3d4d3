"""The three Q6_K products as torch callables. Each is built once for a matrix."""

import functools
from typing import ClassVar

import cuda.tile as ct
import torch

from gputest_kernels._checks import check_apart, check_tensor, output_tensor
from gputest_kernels.q6k.coalesced import batched_q6k_gemv, coalesced_q6k_gemv
from gputest_kernels.q6k.layout import GROUPS, SUPERBLOCK_BYTES, superblocks_per_row
from gputest_kernels.q6k.packing import PANEL_ROWS, WORDS, repack_q6k
from gputest_kernels.q6k.plain import PLAIN_ROWS, plain_q6k_gemv
from gputest_kernels.q6k.strips import strip_for

MAX_BATCH = 32
_INPUT_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
# More sums than this do not fit in a thread's registers.
_MOST_VECTORS_IN_A_TILE = 8


class _Gemv:
    #: The kernel's entry name.
    name: ClassVar[str]
    #: The most vectors that one call takes.
    batch = 1

    def __init__(self, weights: torch.Tensor, k: int) -> None:
        self.superblocks_per_row = superblocks_per_row(k)
        row_bytes = self.superblocks_per_row * SUPERBLOCK_BYTES
        check_tensor("weights", weights, dtypes=[torch.uint8], shape=(None, row_bytes))
        self.k = k
        self.n = weights.shape[0]
        self.device = weights.device

    def __repr__(self) -> str:
        return f"<{self.name} K={self.k} N={self.n} batch={self.batch}>"

    def __call__(self, x: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
        """The weights times `x`, which is f16, bf16 or f32. The sums and the result are f32."""
        self._check_input(x)
        out = output_tensor(out, (*x.shape[:-1], self.n), torch.float32, self.device)
        check_apart("out", out, x=x)
        if self.k == 0:
            out.zero_()
        elif out.numel():
            self._launch(x.detach(), out)
        return out

    def _check_input(self, x: torch.Tensor) -> None:
        check_tensor("x", x, dtypes=_INPUT_DTYPES, shape=(self.k,), device=self.device)

    def _launch(self, x: torch.Tensor, out: torch.Tensor) -> None:
        raise NotImplementedError

    def _run(self, kernel: ct.kernel, blocks: int, *args: object) -> None:
        ct.launch(torch.cuda.current_stream(self.device), (blocks,), kernel, args)


class PlainGemv(_Gemv):
    """Reads `weights` where they are, on every call."""

    name = "plain_q6k_gemv"

    def __init__(self, weights: torch.Tensor, k: int) -> None:
        super().__init__(weights, k)
        self._weights = weights

    def _launch(self, x: torch.Tensor, out: torch.Tensor) -> None:
        check_apart("out", out, weights=self._weights)
        self._run(plain_q6k_gemv, ct.cdiv(self.n, PLAIN_ROWS), self._weights, x, out)


class _RepackedGemv(_Gemv):
    def __init__(self, weights: torch.Tensor, k: int) -> None:
        super().__init__(weights, k)
        self._panels = ct.cdiv(self.n, PANEL_ROWS)
        outer = (self._panels, self.superblocks_per_row)
        self._packed = (
            weights.new_empty((*outer, WORDS, GROUPS, PANEL_ROWS), dtype=torch.uint32),
            weights.new_empty((*outer, GROUPS, PANEL_ROWS), dtype=torch.int8),
            weights.new_empty((*outer, PANEL_ROWS), dtype=torch.float16),
        )
        if weights.numel():
            self._run(repack_q6k, self._panels * self.superblocks_per_row, weights, *self._packed)


@functools.cache
def _coalesced(occupancy: int) -> ct.kernel:
    return coalesced_q6k_gemv.replace_hints(occupancy=occupancy)


class CoalescedGemv(_RepackedGemv):
    """The fast one. It keeps a repacked copy of the same size, and no reference to `weights`."""

    name = "coalesced_q6k_gemv"

    def _launch(self, x: torch.Tensor, out: torch.Tensor) -> None:
        rows, depth, occupancy = strip_for(self.n)
        shape = rows, depth, self.superblocks_per_row % depth != 0
        blocks = ct.cdiv(self.n, rows)
        self._run(_coalesced(occupancy), blocks, *self._packed, x[None], out[None], *shape)


class BatchedGemv(_RepackedGemv):
    """Takes up to `batch` vectors as the rows of `x`, and gives a row of results for each."""

    name = "batched_q6k_gemv"

    def __init__(self, weights: torch.Tensor, k: int, batch: int = MAX_BATCH) -> None:
        if not isinstance(batch, int) or not 1 <= batch <= MAX_BATCH:
            raise ValueError(f"batch must be from 1 to {MAX_BATCH}; got {batch!r}")
        super().__init__(weights, k)
        self.batch = batch

    def _check_input(self, x: torch.Tensor) -> None:
        check_tensor("x", x, dtypes=_INPUT_DTYPES, shape=(None, self.k), device=self.device)
        if len(x) > self.batch:
            raise ValueError(f"x must have at most {self.batch} rows; got shape {tuple(x.shape)}")

    def _launch(self, x: torch.Tensor, out: torch.Tensor) -> None:
        tile_vectors = min(_MOST_VECTORS_IN_A_TILE, 1 << (len(x) - 1).bit_length())
        blocks = self._panels * ct.cdiv(len(x), tile_vectors)
        self._run(batched_q6k_gemv, blocks, *self._packed, x, out, tile_vectors)
