"""Which failing lines an unknown value can explain. `read()` gives one, and `fail()` fails."""

import textwrap

import pytest

from gputest.nogpu import sources
from gputest.nogpu.escapes import Escapes, Kind, first_to_reach

EXPLAINED = {
    "argument": "fail(read())",
    "variables": "a = read(); b = [a + 1]; b += [0]; fail(b)",
    "attribute": "box.held = read(); fail(box.held)",
    "item": "table = {}; table['a'] = read(); fail(table)",
    "filled by a callee": "found = []; list.append(found, read()); fail(found)",
    "global of a callee": "def keep():\n  global KEPT; KEPT = read()\nkeep(); fail(KEPT)",
    "closure": "a = read()\ndef check(): fail(a)\ncheck()",
    "callback": "then = lambda _: fail()\nthen(read())",
    "returned": "def get(): return read()\nfail(get())",
    "branch": "if not read(): fail()",
    "set in a branch": "a = 0\nif not read(): a = 1\nfail(a)",
    "early return": "if read(): return\nfail()",
    "next round": "a = None\nfor _ in 'ab':\n  b = a\n  a = read()\nfail(b)",
    "break": "n = 0\nfor _ in 'ab':\n  n += 1\n  if read(): break\nfail(n)",
    "handler": "try: assert read()\nexcept AssertionError: fail()",
}
REAL = {
    "no use": "a = read(); fail()",
    "other variable": "a = read(); b = 1; print(a, b); fail(b)",
    "overwritten": "a = read(); a = 1; fail(a)",
    "after a branch": "if read(): raise ValueError\nfail()",
    "only asserted": "a = [1]; assert read() != a; fail(a)",
    "asserted by a callee": "def check():\n  assert not read()\n  return 1\nfail(check())",
    "dtype": "box = read(); fail(box.dtype if 0 else 1)",
    "finally": "try: read()\nfinally: fail()",
}


def is_explained(body, folder):
    file = folder / "case.py"
    file.write_text(f"def case(box):\n{textwrap.indent(body, '  ')}")
    escapes = Escapes()
    # Compiled from a string, so that they count as a library's.
    names = {"escapes": escapes, "Kind": Kind}
    exec("def read(): escapes.note(Kind.VALUE); return 0\ndef fail(*_): raise EOFError", names)
    exec(compile(file.read_text(), file, "exec"), names)
    with pytest.raises(EOFError) as raised:
        names["case"](Escapes())
    return first_to_reach(escapes, sources.frames_of(raised.value)[1:]) is not None


@pytest.mark.parametrize("way", EXPLAINED)
def test_a_value_explains_what_it_reaches(way, tmp_path):
    assert is_explained(EXPLAINED[way], tmp_path)


@pytest.mark.parametrize("way", REAL)
def test_and_nothing_else(way, tmp_path):
    assert not is_explained(REAL[way], tmp_path)
