"""Every private name of xdist and execnet that gputest uses. They are imported when called."""

import inspect
import socket
import sys
from collections.abc import Sequence
from typing import Any

import pytest

from gputest.debug import swallow

_EXECUTION_MODEL = "main_thread_only"


def make_it_a_worker(
    config: pytest.Config, workerinput: dict[str, Any], basetemp: str | None
) -> None:
    from xdist.remote import setup_config

    usepdb = config.option.usepdb
    setup_config(config, basetemp)
    config.option.usepdb = usepdb
    config.workerinput, config.workeroutput = workerinput, {}  # type: ignore[attr-defined]


def own_scheduler_of(config: pytest.Config) -> Any:
    """None unless a plugin or a conftest makes one."""
    from xdist.remote import Producer

    log = Producer("dsession", enabled=config.option.debug)
    return config.hook.pytest_xdist_make_scheduler(config=config, log=log)


def add_collection(
    scheduler: Any, node: object, ids: Sequence[str], groups: Sequence[str | None]
) -> None:
    """Before xdist 3.9, a group's name was part of the id."""
    if "group_names" in inspect.signature(scheduler.add_node_collection).parameters:
        scheduler.add_node_collection(node, ids, groups)
    else:
        scheduler.add_node_collection(node, ids)


def _send_any_path() -> None:
    """execnet refuses the surrogates that stand for a path's bytes outside the locale."""
    from execnet import gateway_base

    def write(self: Any, text: str) -> None:
        self._write_byte_sequence(text.encode(errors="surrogatepass"))

    def load(self: Any) -> None:
        self.stack.append(self._read_byte_string().decode(errors="surrogatepass"))

    module: Any = gateway_base
    module._Serializer._write_unicode_string = write
    module.Unserializer.num2func[module.opcode.PY3STRING] = load


def _transport(stream: socket.socket) -> Any:
    from execnet.gateway_base import Popen2IO, get_execmodel

    if sys.getfilesystemencoding() != "utf-8":
        _send_any_path()
    return Popen2IO(stream.makefile("wb"), stream.makefile("rb"), get_execmodel(_EXECUTION_MODEL))


def preload_execnet() -> None:
    import execnet  # noqa: F401


def serve_gateway(stream: socket.socket, name: str) -> None:
    """The worker's end. It runs the remote module, and returns when the controller lets go."""
    from execnet.gateway_base import serve

    serve(_transport(stream), f"{name}-worker")


class Nodes:
    """xdist's workers, as its hooks know them, over sockets of our own."""

    def __init__(self, config: pytest.Config, count: int) -> None:
        from xdist.workermanage import NodeManager

        self._config = config
        self._manager = NodeManager(config, specs=["popen"] * count)
        config.hook.pytest_xdist_setupnodes(config=config, specs=self._manager.specs)

    def spec_for(self, name: str) -> Any:
        """The spec that plugins have seen, and may have given variables in `env`."""
        import execnet

        specs = self._manager.specs
        spec = execnet.XSpec(f"execmodel={_EXECUTION_MODEL}//popen//id={name}")
        spec.env = specs[int(name.removeprefix("gw")) % len(specs)].env
        return spec

    def connect(self, spec: Any, stream: socket.socket) -> Any:
        import execnet
        from execnet.gateway import RInfo
        from xdist.remote import getinfodict

        gateway = execnet.Gateway(_transport(stream), spec)
        # Asking the worker for what is the same here would wait for it to start.
        info = getinfodict() | {"id": spec.id, "spec": spec}
        gateway._cache_rinfo = RInfo(info | {"platform": sys.platform, "pid": None})
        self._manager.group.makegateway = lambda _: gateway
        node = self._manager.setup_node(spec, None)
        node.workerinfo = info
        return node


def let_go(node: Any) -> None:
    from execnet.gateway_base import Message

    with swallow(OSError):
        node.gateway._send(Message.GATEWAY_TERMINATE)
