from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "docs/example"


def test_the_examples_bug_shows_with_no_gpu(project, torch_at_hand):
    for file in EXAMPLE.glob("*.*"):
        project.write(file.name, file.read_text())
    ran = project.run("--interpret", "-k", "test_widths")
    assert set(ran.expect(1, failed=7, interpreted=25).causes.values()) == {"assertion"}
    assert len(ran.repro_lines) == 1 and "7 cases share this error" in ran.output
