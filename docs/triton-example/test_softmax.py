import pytest
import torch
from softmax import softmax


@pytest.mark.parametrize("columns", [32, 100])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
def test_softmax(dtype, columns):
    matrix = torch.randn(8, columns, dtype=dtype, device="cuda")
    torch.testing.assert_close(softmax(matrix), torch.softmax(matrix, dim=1))
