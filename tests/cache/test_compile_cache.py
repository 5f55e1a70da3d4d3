"""The cache, through launches that the real compiler builds."""

import json
import shutil

import pytest

from launches import AT_ONCE, KERNEL, built_and_hit, entries

LAUNCHES = "import kernel\ndef test_a(): kernel.launch()"


@pytest.fixture
def project(project):
    project.write("gputest.toml", "arch = 'sm_90'\npreload = ['cuda.tile']")
    return project.write("kernel.py", KERNEL).tests(LAUNCHES)


def test_comments_and_moves_hit_and_real_changes_miss(project):
    assert built_and_hit(project.run()) == (1, 0)
    project.write("kernel.py", "# A comment.\n" + KERNEL)
    shutil.copytree(project.path, project.path / ".moved")
    assert built_and_hit(project.run(cwd=".moved")) == (0, 1)
    for old, new in [
        ("SCALE = 2", "SCALE = 3"),
        ("tile + 1", "tile - 1"),
        ("@ct.kernel\ndef scaled", "@ct.kernel(opt_level=1)\ndef scaled"),
    ]:
        assert built_and_hit(project.write("kernel.py", KERNEL.replace(old, new)).run()) == (1, 0)
    assert built_and_hit(project.run("--arch=sm_90,sm_100")) == (1, 1)


def test_workers_that_want_one_kernel_build_it_once(project):
    project.tests(AT_ONCE).write("ready/start", "")
    assert built_and_hit(project.run("-n", "3")) == (1, 2)


@pytest.mark.slow_tier
def test_a_hit_writes_nothing_and_a_damaged_entry_is_rebuilt(project):
    project.run()
    [entry] = entries(project)
    sound, written = entry.read_bytes(), entry.stat().st_mtime_ns
    assert b"kernel.py" not in sound
    assert built_and_hit(project.run()) == (0, 1)
    assert entry.stat().st_mtime_ns == written
    assert not (project.path.parent / "cutile-cache").exists()
    entry.write_bytes(sound[:-1] + b"?")
    assert built_and_hit(project.run()) == (1, 0)
    assert built_and_hit(project.run()) == (0, 1)


@pytest.mark.slow_tier
def test_asserts_and_repro_are_built_with_true_positions(project):
    project.tests(LAUNCHES + "\ndef test_b(): kernel.launch(kernel.checked)")
    assert built_and_hit(project.run()) == (2, 0)
    assert built_and_hit(project.write("kernel.py", "# A comment.\n" + KERNEL).run()) == (1, 1)
    before = set(entries(project))
    assert built_and_hit(project.gputest("repro", "test_k.py::test_a")) == (1, 0)
    [new] = set(entries(project)) - before
    assert b"kernel.py" in new.read_bytes()


def test_a_compiler_error_comes_from_true_positions_and_the_front_end_runs_once(project):
    project.tests("""
        import cuda.tile as ct
        import kernel
        seen = []

        @ct.kernel
        def too_wide(out):
            ct.static_eval(seen.append(1))
            ct.store(out, (0,), ct.sum(ct.full((1 << 20, 1 << 10), ct.bid(0), ct.int32), axis=0))

        def test_a():
            with pytest.raises(ct.TileCompilerExecutionError) as caught:
                kernel.launch(too_wide)
            with open(caught.value.__context__.cmd[1], "rb") as what_the_compiler_saw:
                assert b"test_k.py" in what_the_compiler_saw.read()
            assert seen == [1]
    """)
    project.run().expect(0, passed=1)


@pytest.mark.slow_tier
def test_a_test_of_cutiles_own_machinery_is_left_to_it(project):
    project.run()
    project.tests("""
        import cuda.tile as ct
        import kernel
        from cuda.tile import _cext, _compile

        def fresh(): kernel.launch(kernel.scaled.replace_hints())

        def test_patched_compiler(monkeypatch):
            monkeypatch.setattr(_compile, "compile_cubin", lambda *_, **__: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                fresh()

        def test_time_limit():
            with ct.compiler_timeout(0.0001), pytest.raises(ct.TileCompilerTimeoutError):
                fresh()

        def test_own_cache(monkeypatch):
            monkeypatch.setattr(_cext.default_tile_context.config, "cache_dir", "own")
            fresh()
    """)
    project.run().expect(0, passed=2, compiled=1)
    assert (project.path / "own/cache.db").exists()


@pytest.mark.slow_tier
def test_what_python_itself_adds_to_cutiles_machinery_is_no_tampering(project):
    project.tests("""
        import copy
        import kernel
        from cuda.tile import _compile

        def test_a():
            # The garbage collector warns from whichever module is running.
            exec("__import__('warnings').warn('unclosed file', ResourceWarning)", vars(_compile))
            copy.copy(_compile._find_compiler_bin())
            kernel.launch()
    """)
    assert built_and_hit(project.run()) == (1, 0)
    assert len(entries(project)) == 1


@pytest.mark.parametrize(
    "setting", ["EXPERIMENTAL_CUDA_TILE_DEBUG_BUILD", "CUDA_TILE_DUMP_BYTECODE"]
)
@pytest.mark.slow_tier
def test_debug_builds_and_dumps_are_left_to_cutile(project, setting):
    assert built_and_hit(project.run(env={setting: "1"})) == (1, 0)
    assert not entries(project)


@pytest.mark.slow_tier
def test_a_cutile_whose_names_have_moved_keeps_its_own_cache_and_says_so(project):
    moves = "from cuda.tile import _compile\nold = _compile._get_bytecode\n"
    project.write("site/moved.py", moves + "_compile._get_bytecode = lambda *a, **k: old(*a, **k)")
    project.write("gputest.toml", "arch = 'sm_90'\npreload = ['moved']")
    project.import_from("site")
    assert project.run().output.count("cuTile's own cache is used") == 1
    assert built_and_hit(project.run()) == (0, 1)
    assert not entries(project)


@pytest.mark.slow_tier
def test_a_cache_that_cannot_be_written_only_costs_time(project):
    ran = project.run(env={"GPUTEST_CACHE_DIR": "kernel.py/cache"}).expect(0, compiled=1)
    assert "Set GPUTEST_CACHE_DIR" in ran.output


def test_a_run_keeps_the_cache_under_its_cap(project):
    project.write("gputest.toml", "cache_size = '1KiB'").run().expect(0, compiled=1)
    assert not entries(project)


def test_compile_fills_a_cache_that_another_machine_can_import(project):
    assert built_and_hit(project.gputest("compile", "--arch=sm_90", "--arch=sm_100")) == (2, 0)
    project.gputest("cache", "export", "out/cache.tgz").expect(0)
    project.gputest("cache", "prune", "--all").expect(0)
    assert json.loads(project.gputest("cache", "info", "--json").output)["kernels"] == 0
    assert "2 kernels, 2 of them new" in project.gputest("cache", "import", "out/cache.tgz").output
    assert built_and_hit(project.run("--arch=sm_100")) == (0, 1)
