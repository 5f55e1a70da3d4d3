import shutil
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "docs/triton-example"


def test_kernels_from_a_cpu_run_are_hits_and_picks_outlast_a_comment(project):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    project.gputest("compile").expect(0)
    first = project.run().expect(0, passed=4).record["compile"]
    assert first["compiled"] == 0 and first["cache_hits"] == 12
    project.write("softmax.py", "# A comment.\n" + project.read("softmax.py"))
    second = project.run().expect(0, passed=4).record["compile"]
    assert (second["compiled"], second["cache_hits"]) == (0, 4)
    project.write("softmax.py", project.read("softmax.py").replace("powers.sum()", "2"))
    [line, *_] = project.run().expect(1, failed=4).repro_lines
    assert "--pick" in line
    project.repeat(line).expect(1, failed=1)


def test_inductor_still_compiles_through_triton(project):
    project.tests("""
        import torch, triton

        def test_compiled():
            x = torch.randn(256, device="cuda")
            torch.testing.assert_close(torch.compile(lambda x: x.sin() + 1)(x), x.sin() + 1)
    """).run().expect(0, passed=1)
