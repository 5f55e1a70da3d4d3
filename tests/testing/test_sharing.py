import socket

import pytest

from gputest.testing import reserved_port


def test_a_reserved_port_is_nobody_elses_and_torch_can_listen_on_it():
    from torch.distributed import TCPStore

    with reserved_port() as port, socket.socket() as other:
        with pytest.raises(OSError, match="in use"):
            other.bind(("127.0.0.1", port))
        store = TCPStore("127.0.0.1", port, is_master=True)
        store.set("key", "value")
        assert store.get("key") == b"value"


@pytest.mark.slow_tier
def test_a_build_happens_once_in_each_run_and_outlives_its_builder(project, torch_at_hand):
    project.write("conftest.py", "from gputest.testing.fixtures import build_once, free_port")
    project.tests("""
        def build(folder):
            assert not list(folder.iterdir())
            (folder / "part").touch()
            is_first = not os.path.exists("builds")
            print("built", file=open("builds", "a"), flush=True)
            if is_first:
                os.abort()
            (folder / "whole").touch()

        @pytest.mark.parametrize("n", range(6))
        def test_a(build_once, free_port, n):
            assert (build_once("a/name", build) / "whole").exists() and free_port > 1023
    """)
    project.run("-n", "2").expect(1, passed=5, failed=1)
    assert project.read("builds").count("built") == 2
    project.run("-n", "2", "--changed").expect(0, passed=6)
    assert project.read("builds").count("built") == 3
    project.write("test_k.py", project.read("test_k.py").replace('"whole").touch', '"x").touch'))
    assert len(project.listed("--changed")) == 6
