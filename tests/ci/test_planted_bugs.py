import runpy
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_family_has_bugs_that_still_fit_its_kernels(tmp_path):
    bugs = runpy.run_path(ROOT / "ci/plant_bugs.py")["all_bugs"]()
    families = {path.parent.name for path in ROOT.glob("suites/gputest_suites/*/__init__.py")}
    counts = Counter(bug.family for bug in bugs)
    assert {family for family, count in counts.items() if count >= 3} == families
    for number, bug in enumerate(bugs):
        bug.plant(tmp_path / str(number))
        compile((tmp_path / str(number) / bug.file).read_text(), bug.file, "exec")
