"""What ends a launch: a fault of the kernel's, or a limit of the interpreter's."""

import pytest
import torch

from direct_launch import exported, interpret, kernel_from
from gputest.interpreter.budget import Budget
from gputest.interpreter.findings import CannotInterpret, Deadlock, DeviceAssert, OutsideArray
from gputest.interpreter.tileir import op_table, reader
from gputest.interpreter.tileir.control import NESTED
from gputest.interpreter.tileir.launch import Kernel
from gputest.interpreter.tileir.state import HANDLERS

LANES = "ct.arange(4, dtype=ct.int32)"


def run(lines, blocks=3, **options):
    whole = torch.zeros(30, dtype=torch.int32)
    effects = interpret(kernel_from(["x"], lines), (blocks,), whole[10:20], **options)
    assert not whole[:10].any() and not whole[20:].any()
    return effects


@pytest.mark.parametrize(
    ("line", "block"),
    [
        (f"ct.scatter(x, ct.bid(0) * 4 + {LANES}, 1, check_bounds=False)", 2),
        ("ct.scatter(x, 0, ct.gather(x, -ct.bid(0), check_bounds=False))", 1),
        ("ct.atomic_add(x, ct.bid(0) * 5, 1, check_bounds=False)", 2),
        ("ct.store(x, (ct.bid(0),), ct.ones((4,), x.dtype), check_bounds=False)", 2),
        ("x.get_raw_memory().store_offset(8 + ct.bid(0), 1)", 2),
        ("ct.store(x.slice(0, 4, 16), (ct.bid(0),), ct.ones((4,), x.dtype))", 1),
    ],
)
def test_an_access_outside_the_array_is_a_fault_and_touches_nothing_there(line, block):
    fault = run([line]).fault
    assert isinstance(fault, OutsideArray)
    assert f":3: block ({block}, 0, 0) " in str(fault) and line in str(fault)


def test_a_masked_access_outside_the_array_is_none():
    lines = [f"i = ct.bid(0) * 4 + {LANES}", "ct.scatter(x, i, 1, mask=i < 10, check_bounds=False)"]
    assert run(lines).fault is None


def test_an_assert_names_its_block_and_prints_as_a_gpu_does():
    effects = run([f"ct.assert_({LANES} + ct.bid(0) < 5, 'too far')"])
    assert isinstance(effects.fault, DeviceAssert) and "too far" in str(effects.fault)
    assert effects.printed.endswith(":3: block: [2, 0, 0], position: [3]: too far\n")


def test_printing():
    lines = [f"ct.printf('%d: %5.2f %#x\\n', ct.bid(0), {LANES} / 4, 255)"]
    assert run(lines, 1).printed == "0: [ 0.00,  0.25,  0.50,  0.75] 0xff\n"


@pytest.mark.parametrize(
    "lines",
    [
        ["while ct.atomic_add(x, 0, 0) == 0:", "    pass"],
        ["while ct.atomic_cas(x, 0, 0, 1) == 1:", "    pass"],
        ["ct.atomic_add(x, 0, 1)", "while ct.atomic_add(x, 0, 0) < 4:", "    pass"],
        ["while ct.bid(0) == 1:", "    ct.atomic_add(x, 0, 1)"],
    ],
    ids=["no one sets it", "no one unlocks", "one too few arrive", "nothing could end it"],
)
def test_waiting_for_ever_is_found_at_once(lines):
    budget = Budget()
    assert isinstance(run(lines, budget=budget).fault, Deadlock)
    assert budget.spent < 10**6


def test_a_wait_that_gives_up_is_no_deadlock():
    lines = ["n = 0", "while ct.atomic_add(x, 0, 0) == 0 and n < 100:", "    n += 1"]
    assert run(lines).fault is None


@pytest.mark.parametrize(
    ("lines", "blocks", "reason"),
    [
        (["for n in range(10**9):", "    ct.atomic_add(x, 0, 1)"], 1, "interpret_budget"),
        (["ct.store(x, (0,), ct.sum(ct.arange(2**26, dtype=ct.int32)))"], 1, "GiB"),
        (["ct.store(x, (0,), 1)"], 2**25, "blocks"),
    ],
)
def test_too_much_work_is_declined(lines, blocks, reason):
    with pytest.raises(CannotInterpret, match=reason):
        run(lines, blocks, budget=Budget(10**6))


@pytest.fixture
def bytecode():
    return exported(kernel_from(["x"], ["ct.store(x, (0,), ct.bid(0))"]), [torch.zeros(1).int()])


def test_a_newer_bytecode_is_declined(bytecode):
    newer = bytecode[:9] + bytes([reader.NEWEST + 1]) + bytecode[10:]
    with pytest.raises(CannotInterpret, match=f"version 13.{reader.NEWEST + 1}"):
        Kernel(newer)


def test_an_unknown_operation_is_declined(bytecode, monkeypatch):
    monkeypatch.delitem(op_table.LAYOUTS, 48)
    with pytest.raises(CannotInterpret, match="an operation that gputest does not know"):
        Kernel(bytecode)


def test_every_operation_that_is_decoded_can_run():
    dropped, exits = {"token", "assume", "broadcast"}, {"yield", "break", "continue", "return"}
    names = {name for name, _ in op_table.LAYOUTS.values()}
    assert names - dropped - exits == {*HANDLERS, *NESTED}
