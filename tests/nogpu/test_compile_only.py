from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.usefixtures("torch_at_hand")

SAMPLED = """
@pytest.mark.sample(n=2)
@pytest.mark.parametrize("i", range(4))
@pytest.mark.parametrize("kind", ["any",
    pytest.param("real", marks=pytest.mark.gpu),
    pytest.param("large", marks=pytest.mark.gpu(memory="40GiB")),
    pytest.param("new", marks=pytest.mark.requires_arch("blackwell"))])
def test_a(kind, i): pass
"""


@pytest.mark.slow_tier
def test_it_draws_the_sample_of_the_gpu_and_leaves_the_seed(on_gpus):
    project = on_gpus().tests(SAMPLED)
    for _ in range(3):
        compiled = project.gputest("compile").expect(0).record
        real = project.run().expect(0).record
        assert (compiled["gpu"], compiled["arch"]) == (False, ["sm_90"])
        assert [each["nodeid"] for each in compiled["tests"]] == [
            each["nodeid"] for each in real["tests"]
        ]


def test_each_pass_believes_in_its_gpu_and_a_failure_in_either_stands(project):
    project.tests("""
        import torch
        CAPABILITY = torch.cuda.get_device_capability()

        @pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        @pytest.mark.parametrize("major", [9, 10])
        def test_a(major): assert CAPABILITY[0] == major

        @pytest.mark.requires_arch("hopper", exact=True)
        def test_old(): pass
    """)
    ran = project.run("--compile-only", "-n", "1", "--junitxml=out.xml").expect(
        1, failed=2, passed=1
    )
    assert "--compile-only" in ran.repro_lines[0]
    assert [suite.get("failures") for suite in ElementTree.fromstring(project.read("out.xml"))] == [
        "1",
        "1",
    ]
