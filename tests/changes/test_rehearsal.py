"""Learning begins while the tests run, and ends with what it would have found after them."""

import pytest

from gputest.changes.learning import Sightings
from gputest.changes.outlines import Outlines
from gputest.changes.places import Places
from gputest.changes.rehearsal import Rehearsal
from gputest.records.atoms import Did
from gputest.records.events import Observed

SOURCES = {
    "early": "def first(thing): return thing.LIMIT\ndef second(): pass",
    "late": "LIMIT = 1",
}


@pytest.fixture
def learn(tmp_path):
    files = {name: str(tmp_path / f"{name}.py") for name in SOURCES}
    for name, text in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(text)

    def learn(rehearses, imported_late):
        seen, digested = Sightings(), []
        outlines = Outlines(tmp_path / "state")
        rehearsal = Rehearsal(seen, Places(tmp_path), outlines, (), digested.append)
        for case, modules in (("first", ["early"]), ("second", imported_late)):
            read = Did.READ.value, str(tmp_path / "data"), ""
            atoms = frozenset([(Did.RAN.value, files["early"], case), read])
            seen.add(Observed(case, atoms, set(), {}, [], {files[each]: each for each in modules}))
            rehearsal.expect(atoms)
            while rehearses and rehearsal.has_steps():
                rehearsal.step()
        learner = rehearsal.final_learner()
        facts = {case: set().union(*learner.groups_of(each)) for case, each in seen.cases.items()}
        return facts, digested

    return learn


@pytest.mark.parametrize("imported_late", [[], ["late"]], ids=["none", "one"])
def test_a_module_that_a_later_test_imports_counts_for_an_earlier_one(learn, imported_late):
    facts, _ = learn(True, imported_late)
    assert facts == learn(False, imported_late)[0]
    assert ("code:late.py::name LIMIT" in facts["first"]) == bool(imported_late)


def test_code_is_digested_early_but_no_file_that_a_test_may_yet_write(learn):
    facts, digested = learn(True, [])
    assert {"code:early.py::def first", "code:early.py::def second"} <= set(digested)
    assert "file:data" in facts["first"] - set(digested)
