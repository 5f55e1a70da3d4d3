import io
import shutil
import sys
import zipfile

import pytest

from launches import AT_ONCE, built_and_hit, entries

LAUNCHES = "import kernel\ndef test_a(): kernel.launch()"


@pytest.fixture
def suite(triton_project):
    return triton_project.tests(LAUNCHES)


def edit(project, file, old, new):
    assert old in project.read(file)
    return project.write(file, project.read(file).replace(old, new))


def text_in(entry):
    with zipfile.ZipFile(io.BytesIO(entry.read_bytes()[32:])) as files:
        return b"".join(map(files.read, files.namelist()))


def test_comments_and_moves_hit_and_real_changes_miss(suite):
    first = suite.run().expect(0, compiled=1)
    assert built_and_hit(first) == (1, 0) and "cold" not in first.output
    [entry] = entries(suite)
    assert b"kernel.py" not in text_in(entry) and b".entry scale" in text_in(entry)
    assert not (suite.path.parent / "triton-cache").exists()

    suite.write("kernel.py", "# Above.\n" + suite.read("kernel.py"))
    edit(suite, "kernel.py", "x + 1", "x + 1  # Within.")
    shutil.copytree(suite.path, suite.path / ".moved")
    suite.command("cache", "export", "kernels.tgz").expect(0)
    suite.env["GPUTEST_CACHE_DIR"] = str(suite.path.parent / "elsewhere")
    assert "1 kernel," in suite.command("cache", "import", "kernels.tgz").expect(0).output
    assert built_and_hit(suite.run(cwd=".moved")) == (0, 1)
    # Triton's own key misses this one.
    assert built_and_hit(edit(suite, "constants.py", "(2)", "(3)").run()) == (1, 0)


@pytest.mark.slow_tier
def test_helpers_options_and_targets_are_in_the_key(suite):
    suite.run()
    assert built_and_hit(edit(suite, "kernel.py", "x + 1", "x - 1").run()) == (1, 0)
    assert built_and_hit(edit(suite, "test_k.py", "launch()", "launch(num_warps=2)").run()) == (
        1,
        0,
    )
    assert built_and_hit(suite.run("--arch=sm_90,sm_100")) == (1, 1)
    assert built_and_hit(suite.run(env={"TRITON_DEFAULT_FP_FUSION": "0"})) == (1, 0)


@pytest.mark.slow_tier
def test_workers_that_want_one_kernel_build_it_once(suite):
    suite.tests(AT_ONCE).write("ready/start", "")
    assert built_and_hit(suite.run("-n", "3")) == (1, 2)


@pytest.mark.slow_tier
def test_lines_are_true_under_repro_and_for_an_assert(suite):
    suite.tests("""
        import re, kernel

        def test_a():
            line = kernel.__loader__.get_source("kernel").splitlines().index("    return x + 1") + 1
            assert re.search(rf"\\.loc\\s+\\d+ {line} ", kernel.launch()[0].asm["ptx"])
    """)
    suite.run().expect(1)
    for _ in range(2):
        assert built_and_hit(suite.gputest("repro", "test_k.py::test_a").expect(0)) == (1, 0)
        suite.write("kernel.py", "# A comment.\n" + suite.read("kernel.py"))
    edit(suite, "kernel.py", "    places =", "    tl.device_assert(tl.load(x) > 0)\n    places =")
    edit(suite, "test_k.py", "launch()", "launch(debug=True)")
    for _ in range(2):
        assert built_and_hit(suite.run().expect(0)) == (1, 0)
        suite.write("kernel.py", "# A comment.\n" + suite.read("kernel.py"))


@pytest.mark.slow_tier
def test_tritons_own_cache_serves_inductor_and_tests_of_it(suite):
    suite.tests("""
        import pathlib, triton, kernel

        def test_as_inductor_compiles():
            source = triton.compiler.ASTSource(
                kernel.scale, {"x": "*fp32", "y": "*fp32", "SIZE": "constexpr"}, {"SIZE": 8}
            )
            for path in triton.compile(source).metadata_group.values():
                assert pathlib.Path(path).is_relative_to(os.environ["TRITON_CACHE_DIR"])
                assert os.path.exists(path)

        def test_with_a_cache_of_its_own(monkeypatch, tmp_path):
            monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
            kernel.launch()
            assert list(tmp_path.rglob("scale.cubin"))

        def test_after_inductor_has_chosen_a_folder(monkeypatch, tmp_path):
            monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
            monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
            kernel.launch(num_warps=1)
            assert not list(tmp_path.rglob("*.cubin"))
    """)
    assert built_and_hit(suite.run().expect(0, passed=1, compiled=2)) == (2, 0)
    assert len(entries(suite)) == 2  # One kernel, and Triton's hash of its own files.


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    "move",
    ["del runtime.build._build", "del compiler.compiler.filter_traceback"],
    ids=["at the start", "at a compile"],
)
def test_a_release_whose_names_have_moved_falls_back_and_says_so(suite, move):
    suite.write("moved/old_triton.py", f"from triton import compiler, runtime\n{move}")
    suite.write("gputest.toml", "arch = 'sm_90'\npreload = ['torch', 'old_triton']")
    ran = suite.import_from("moved").run().expect(0, compiled=1)
    assert "so Triton's own cache is used" in ran.output
    assert built_and_hit(ran) == (1, 0) and built_and_hit(suite.run()) == (0, 1)


@pytest.mark.slow_tier
def test_a_launcher_is_built_once_for_all_processes(suite):
    suite.write("cc", '#!/bin/sh\necho >> "$0.calls"\nexec cc "$@"')
    (suite.path / "cc").chmod(0o755)
    suite.env["CC"] = str(suite.path / "cc")
    suite.tests("""
        from triton.runtime.build import compile_module_from_src

        SOURCE = '''#include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "__triton_launcher", "built", -1};
        PyMODINIT_FUNC PyInit___triton_launcher(void) { return PyModule_Create(&module); }'''

        def test_a():
            assert compile_module_from_src(SOURCE, "__triton_launcher").__doc__ == "built"
    """)
    for _ in range(2):
        suite.run().expect(0, passed=1)
        shutil.rmtree(suite.path.parent / "triton-cache")
    assert suite.read("cc.calls") == "\n"
    assert suite.command("cache", "info").output.startswith("0 kernels")


@pytest.mark.slow_tier
def test_a_child_process_shares_the_cache(suite):
    suite.tests("""
        import subprocess, sys, kernel

        def test_a():
            kernel.launch()
            subprocess.run([sys.executable, "-c", "import kernel; kernel.launch()"], check=True)
    """)
    assert built_and_hit(suite.run().expect(0, compiled=1)) == (1, 1)


@pytest.mark.slow_tier
def test_we_know_each_variable_that_triton_reads_on_import(project):
    project.write(
        "spy.py",
        """
        import os
        from gputest.imports import when_imported

        def spy(native):
            for name in ("getenv", "getenv_bool"):
                real = getattr(native, name)
                setattr(native, name, lambda *args, real=real: (read.add(args[0]), real(*args))[1])

        read = set()
        when_imported("triton._C.libtriton", spy)
        from gputest.runner.server.preload import preload

        preloaded = preload(["triton"])
        at_import = set(read)
        read.clear()
        preloaded.start_process()
        stale = at_import - read
        assert "TRITON_INTERPRET" in stale
        assert set(preloaded.missed_changes(os.environ | dict.fromkeys(stale, "1"))) == stale, stale
        assert not preloaded.missed_changes(os.environ | {"TRITON_PRINT_AUTOTUNING": "1"})
        """,
    )
    project.execute([sys.executable, "spy.py"]).expect(0)
