"""The bundled benchmarks, through the real compiler."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("torch_at_hand")

ROWS = ("sum", "prefix_sum", "q6k", "attention_forward", "attention_backward", "cholesky")


@pytest.mark.slow_tier
def test_every_row_compiles_for_hopper_and_blackwell_and_has_its_peers(bench):
    ran = bench("--bundled", "--compile-only", "-n", "1", "-k", "headline")
    ran.expect(0)
    assert ran.record["arch"] == ["sm_90", "sm_100"] and not ran.record["benchmarks"]
    assert ran.outcomes == {
        **{f"bench_{row}[headline-cutile]": "compiled" for row in ROWS},
        **{f"bench_{row}[headline-torch]": "skipped" for row in ROWS},
        **{f"bench_{row}[headline-cudnn]": "skipped" for row in ROWS if "attention" in row},
        **{f"bench_{row}[headline-cub]": "skipped" for row in ROWS if "sum" in row},
    }
    assert ran.record["deselected"] == {"filter": 2 * len(ran.outcomes)}


@pytest.mark.slow_tier
def test_the_example_in_the_manual_compiles(project, bench):
    page = (Path(__file__).parents[3] / "docs/how-to/benchmarks.md").read_text(encoding="utf-8")
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        project.write(name, source)
    bench("--compile-only", "--arch", "sm_90", "-n", "1").expect(0, compiled=2, skipped=2)
