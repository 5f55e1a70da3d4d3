"""Detection and placement, against the fake of NVML."""

import json
from dataclasses import replace

import psutil
import pytest

from gputest.hardware.architectures import Arch, ArchRequirement
from gputest.hardware.devices import Gpu
from gputest.hardware.host import total_and_available_memory
from gputest.runner.controller.placement import Occupant, Placement

pytestmark = pytest.mark.usefixtures("two_workers")

HOPPER, BLACKWELL = "90,80,80", "100,180,180"
UUID_END = "0000000-0000-0000-0000-000000000000"
# On a host that has the real one, the loader would find it.
NO_NVML = """
import sys
def refuse(event, args):
    if event == "ctypes.dlopen" and "nvidia-ml" in str(args[0]):
        raise OSError
sys.addaudithook(refuse)
"""
WHERE_IT_RAN = """
@pytest.fixture(autouse=True)
def note(request):
    start = time.monotonic()
    yield
    time.sleep(0.05)
    with open("ran", "a") as file:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        file.write(f"{request.node.name} {visible} {start} {time.monotonic()}\\n")

@pytest.mark.parametrize("i", range(12))
def test_any(i): pass
"""


def runs(project):
    rows = (line.split() for line in project.read("ran").splitlines())
    return {name: (gpus, float(start), float(end)) for name, gpus, start, end in rows}


def overlap(first, second):
    return first[1] < second[2] and second[1] < first[2]


def detected(project, shown="gpu.uuid[:6], gpu.selector", **env):
    code = (
        "from gputest.hardware.devices import detect_devices\n"
        f"for gpu in detect_devices().gpus: print({shown}, sep='=')"
    )
    return project.execute(["python", "-c", code], env=env).expect(0).output.split()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("", ""),
        ("1, 0", "GPU-10=1 GPU-00=0"),
        ("0,7,1", "GPU-00=0"),
        ("GPU-1", "GPU-10=GPU-1"),
        ("GPU-", ""),
        ("MIG-2100-bbbb", "MIG-21=MIG-2100-bbbb"),
        (f"MIG-GPU-2{UUID_END}/2/0", "MIG-21=MIG-2100-bbbb"),
    ],
)
def test_visible_devices_are_honoured(on_gpus, visible, expected):
    project = on_gpus(HOPPER, HOPPER, "90,80,80,2")
    assert detected(project, CUDA_VISIBLE_DEVICES=visible) == expected.split()


def test_beside_mig_instances_every_gpu_goes_by_its_uuid(on_gpus):
    names = detected(on_gpus(HOPPER, "90,80,80,2"), "gpu.selector")
    assert names == [f"GPU-0{UUID_END}", "MIG-1000-bbbb", "MIG-1100-bbbb"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, "GPU-10=0 GPU-00=1"),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "GPU-10=0"),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "GPU-00=0 GPU-10=1"),
    ],
)
def test_indices_are_cudas_on_a_host_with_two_models(on_gpus, env, expected):
    assert detected(on_gpus(HOPPER, BLACKWELL), **env) == expected.split()


@pytest.mark.slow_tier
def test_a_conftest_that_reorders_the_gpus_does_not_move_a_test(on_gpus):
    project = on_gpus(HOPPER, BLACKWELL)
    project.write("conftest.py", "import os\nos.environ['CUDA_DEVICE_ORDER'] = 'PCI_BUS_ID'")
    project.tests("""
        @pytest.mark.requires_arch("blackwell")
        def test_a(): assert os.environ["CUDA_VISIBLE_DEVICES"].startswith("GPU-1")
    """)
    project.run().expect(0, passed=1)


def test_a_gpu_that_the_user_may_not_use_is_left_out(on_gpus):
    no_permission, prohibited = "-1,80,80", "90,80,80,0,2"
    assert detected(on_gpus(no_permission, prohibited, HOPPER)) == ["GPU-20=1"]


def test_a_gpu_on_unified_memory_has_what_the_host_has_available(on_gpus):
    (figures,) = detected(on_gpus("121,0,0"), "gpu.total_memory, gpu.free_memory")
    total, free = map(int, figures.split("="))
    assert 0 < free < total <= psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (64, 20)),
        ({"job/memory.max": "max", "job/memory.current": 1 << 30}, (64, 20)),
        (
            {
                "job/memory.max": 16 << 30,
                "job/memory.current": 12 << 30,
                "job/memory.stat": f"inactive_file {2 << 30}",
            },
            (16, 6),
        ),
        (
            {"memory/memory.limit_in_bytes": 8 << 30, "memory/memory.usage_in_bytes": 1 << 30},
            (8, 7),
        ),
    ],
)
def test_available_memory_is_within_every_control_groups_limit(project, files, expected):
    project.write("meminfo", f"MemTotal: {64 << 20} kB\nMemAvailable: {20 << 20} kB")
    project.write("self/cgroup", "0::/job/step")
    for name, text in files.items():
        project.write(name, str(text))
    figures = total_and_available_memory(project.path, project.path)
    assert tuple(each >> 30 for each in figures) == expected


@pytest.mark.slow_tier
def test_a_driver_without_nvml_is_a_gpu(on_gpus, fake_libraries):
    project = on_gpus(HOPPER, HOPPER).write("driver/.keep", "")
    (project.path / "driver/libcuda.so.1").symlink_to(fake_libraries / "libcuda.so.1")
    project.write("site/sitecustomize.py", NO_NVML).import_from("site")
    project.env["LD_LIBRARY_PATH"] = str(project.path / "driver")
    project.tests("""
        @pytest.mark.gpu(count=2)
        @pytest.mark.requires_arch("sm_90a")
        def test_wrong(): assert False
        def test_right(): pass
    """)
    ran = project.run().expect(1, failed=1, passed=1)
    assert ran.record["gpus"] == [{"name": "Fake 90", "arch": "sm_90", "memory": 80 << 30}] * 2
    project.write("gpu-lost", "").run().refused("does not work")


@pytest.mark.slow_tier
def test_a_variable_that_names_no_gpu_is_refused_unless_none_is_expected(on_gpus):
    project = on_gpus(HOPPER).tests("def test_a(): pass")
    project.env["CUDA_VISIBLE_DEVICES"] = "1"
    project.run().refused("CUDA_VISIBLE_DEVICES=1 names no GPU", "nvidia-smi -L")
    project.run("--compile-only", "--arch", "sm_90").expect(0, passed=1)
    project.write("gputest.toml", "require_gpu = false").run().expect(0, passed=1)


@pytest.mark.parametrize(
    ("mark", "exact", "met_by"),
    [
        ("sm_90", False, [90, 100, 103, 120]),
        ("sm_90a", False, [90]),
        ("sm_100a", False, [100]),
        ("sm_100f", False, [100, 103]),
        ("SM_100F", True, [100, 103]),
        ("sm_103f", False, [103]),
        ("blackwell", True, [100, 103, 120]),
        ("ada", False, [89, 90, 100, 103, 120]),
    ],
)
def test_a_suffix_limits_an_architecture_as_it_does_for_the_compiler(mark, exact, met_by):
    requirement = ArchRequirement.parse(mark, exact)
    assert [n for n in (89, 90, 100, 103, 120) if requirement.is_met_by(Arch(n))] == met_by


@pytest.mark.slow_tier
@pytest.mark.parametrize(("capability", "family_code"), [(103, "passed"), (120, "skipped")])
def test_a_familys_name_takes_any_of_its_gpus(on_gpus, capability, family_code):
    project = on_gpus(HOPPER, f"{capability},80,80").tests("""
        @pytest.mark.requires_arch("sm_90a")
        def test_hopper(): pass
        @pytest.mark.requires_arch("sm_100f")
        def test_family(): pass
        def test_wrong(): assert False
    """)
    ran = project.run("--arch", "blackwell").expect(1)
    assert (ran.outcomes["test_hopper"], ran.outcomes["test_family"]) == ("skipped", family_code)
    assert ran.record["arch"] == [f"sm_{capability}"]
    project.repeat(ran.repro_lines[0]).expect(1, failed=1)


def test_each_worker_sees_every_gpu_with_its_own_first(on_gpus):
    project = on_gpus(HOPPER, HOPPER, HOPPER).tests(
        WHERE_IT_RAN
        + """
@pytest.mark.parametrize("at", range(len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))))
def test_each_gpu(at): assert at == 0
"""
    )
    ran = project.run("-n", "3").expect(1, passed=13, failed=2)
    for worker in ran.record["workers"].values():
        seen = {runs(project)[each.partition("::")[2]][0] for each in worker["tests"]}
        assert seen <= {["0,1,2", "1,0,2", "2,0,1"][worker["gpus"][0]]}


@pytest.mark.slow_tier
def test_a_test_that_needs_another_workers_one_process_gpu_is_tried_alone(on_gpus):
    project = on_gpus("90,80,80,0,3", "90,80,80,0,3").tests("""
        import device
        def test_both():
            if not os.path.exists("tried"):
                open("tried", "w")
                device.check(46)
    """)
    assert len(project.run().expect(0, passed=1).tests["test_both"]["attempts"]) == 1


def test_doctor_names_each_gpu_and_compiles_for_it(on_gpus):
    report = json.loads(on_gpus("89,24,20", BLACKWELL).gputest("doctor", "--json").expect(0).output)
    assert [(gpu["family"], gpu["arch"]) for gpu in report["gpus"]] == [
        ("Blackwell", "sm_100"),
        ("Ada", "sm_89"),
    ]
    assert report["versions"]["driver"] == "580.1"
    assert "compiles a kernel for Blackwell (sm_100)" in [
        each["found"] for each in report["checks"]
    ]


@pytest.mark.slow_tier
def test_doctor_finds_what_is_broken(on_gpus):
    project = on_gpus("150,80,80").write("gpu-lost", "")
    output = project.gputest("doctor").expect(4).output
    assert "no CUDA context" in output
    assert "fails to compile for sm_150" in output


@pytest.mark.parametrize(("board", "env"), [(HOPPER, {"FAKE_NVML_INIT": "18"}), ("0,0,0", {})])
def test_a_broken_driver_is_an_error_not_a_run_without_gpu(on_gpus, board, env):
    on_gpus(board).tests("def test_a(): pass").run(env=env).refused("does not work")


def test_marks_skip_with_what_is_needed_and_found(on_gpus):
    project = on_gpus(HOPPER).tests("""
        @pytest.mark.requires_arch("ampere")
        def test_older(): assert "CUDA_VISIBLE_DEVICES" not in os.environ
        @pytest.mark.requires_arch("ampere", exact=True)
        def test_exact(): pass
        @pytest.mark.requires_arch("blackwell")
        def test_newer(): pass
        @pytest.mark.gpu(count=2)
        def test_two(): pass
        @pytest.mark.gpu(memory="100GiB")
        def test_huge(): pass
        @pytest.mark.requires_compiler("99.1")
        def test_compiler(): pass
        @pytest.mark.requires_compiler("13.1")
        @pytest.mark.use_mlir
        def test_ir(): pass
    """)
    ran = project.run("--strict-markers", "--require-gpu").expect(0, passed=2, skipped=5)
    assert "Fake 90, Hopper (sm_90), 80 GiB" in ran.output
    needs = "needs Blackwell (sm_100) or newer; found Hopper (sm_90) with 80 GiB"
    assert ran.tests["test_newer"]["message"] == needs
    assert "needs tileiras 99.1 or newer; found 13." in ran.tests["test_compiler"]["message"]
    project.run("--arch", "sm_100").refused("No GPU here is sm_100")


@pytest.mark.slow_tier
def test_an_unknown_newer_gpu_orders_by_number(on_gpus):
    project = on_gpus("150,80,80").tests(
        "@pytest.mark.requires_arch('blackwell')\ndef test_a(): pass"
    )
    assert project.run().expect(0, passed=1).record["arch"] == ["sm_150"]


@pytest.mark.parametrize("workers", ["1", "3"])
def test_each_test_goes_to_a_gpu_that_meets_its_marks(on_gpus, workers):
    project = on_gpus(HOPPER, HOPPER, BLACKWELL).tests(
        WHERE_IT_RAN
        + """
@pytest.mark.requires_arch("blackwell")
def test_new(): assert False
@pytest.mark.requires_arch("hopper", exact=True)
def test_old(): pass
@pytest.mark.gpu(memory="100GiB")
def test_huge(): pass
@pytest.mark.gpu(count=2)
def test_pair(): pass
"""
    )
    project.write("gputest.toml", "isolate_gpus = true").env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    ran = project.run("-n", workers, env={"CUDA_VISIBLE_DEVICES": "1,2"}).expect(
        1, passed=15, failed=1
    )
    where = {name: gpus for name, (gpus, _, _) in runs(project).items()}
    assert where.pop("test_new") == where.pop("test_huge") == "2"
    assert where.pop("test_pair") == "1,2"
    assert where["test_old"] == "1"
    assert set(where.values()) <= {"1", "2"}
    assert "--arch sm_100" in ran.repro_lines[0]


def test_each_worker_gets_one_mig_instance(on_gpus):
    project = on_gpus("90,80,80,2").tests(
        WHERE_IT_RAN + "@pytest.mark.gpu(count=2)\ndef test_2(): pass"
    )
    ran = project.run().expect(0, passed=12, skipped=1)
    assert sorted(worker["gpus"] for worker in ran.record["workers"].values()) == [[0], [1]]
    assert {gpus for gpus, _, _ in runs(project).values()} <= {"MIG-0000-bbbb", "MIG-0100-bbbb"}


@pytest.mark.slow_tier
def test_an_exclusive_test_waits_for_every_worker_that_sees_its_gpu(on_gpus):
    alone = "@pytest.mark.gpu(exclusive=True)\ndef test_alone(): time.sleep(0.3)"
    project = on_gpus(HOPPER, HOPPER).tests(WHERE_IT_RAN + alone)
    project.run().expect(0, passed=13)
    ran = runs(project)
    alone = ran.pop("test_alone")
    assert not any(overlap(alone, other) for other in ran.values())


@pytest.mark.parametrize(("isolated", "seat"), [(False, None), (True, (1,))])
def test_only_isolated_workers_run_beside_an_exclusive_test(isolated, seat):
    gpu = Gpu("H100", "", Arch(90), 80 << 30, 80 << 30, isolated=isolated)
    placement = Placement([gpu, gpu], 2, 1)
    exclusive = replace(placement.anywhere, exclusive=True)
    assert placement.seat_for(placement.anywhere, [Occupant((0,), exclusive=True)]) == seat
    assert placement.seat_for(exclusive, [Occupant((0,))]) == seat


def test_exclusive_tests_run_alone_and_large_ones_never_together(on_gpus):
    project = on_gpus(HOPPER).tests(
        WHERE_IT_RAN
        + """
@pytest.mark.gpu(exclusive=True)
def test_alone(): pass
@pytest.mark.gpu(memory="48GiB")
@pytest.mark.parametrize("i", range(2))
def test_large(i): time.sleep(0.2)
"""
    )
    project.run("-n", "3").expect(0, passed=15)
    ran = runs(project)
    alone = ran.pop("test_alone")
    assert not any(overlap(alone, other) for other in ran.values())
    assert not overlap(ran["test_large[0]"], ran["test_large[1]"])


@pytest.mark.parametrize("board", ["90,80,3", "90,80,80,0,3"], ids=["little-free", "one-process"])
def test_workers_are_sized_to_the_gpu(on_gpus, board):
    ran = on_gpus(board).tests("def test_a(): pass").run("-n", "auto").expect(0)
    assert len(ran.record["workers"]) == 1
