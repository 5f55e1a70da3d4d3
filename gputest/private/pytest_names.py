"""Every private name of pytest, xdist and execnet that gputest uses.

xdist and execnet are imported late: a plain pytest run may not need them, and pytest warns about a
plugin that was imported before it started.
"""

import argparse
import contextlib
import json
import os
import socket
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import pytest
from _pytest import cacheprovider, capture, junitxml, runner, skipping
from _pytest.assertion.rewrite import AssertionRewritingHook
from _pytest.config import ConftestImportFailure, _prepareconfig
from _pytest.mark import MarkMatcher
from _pytest.mark.expression import Expression

from gputest.debug import log_swallowed, swallow
from gputest.nodeids import as_utf8

_EXECUTION_MODEL = "main_thread_only"


def option_dest(parser: pytest.Parser, name: str) -> str | None:
    action = parser.optparser._option_string_actions.get(name)
    return action.dest if action else None


def option_takes_value(config: pytest.Config, name: str) -> bool:
    action = config._parser.optparser._option_string_actions.get(name)
    return action is not None and action.nargs != 0


def parser_of(config: pytest.Config) -> pytest.Parser:
    return config._parser


def actions_of(parser: pytest.Parser) -> dict[str, argparse.Action]:
    return dict(parser.optparser._option_string_actions)


def ini_types(parser: pytest.Parser) -> dict[str, object]:
    kinds: dict[str, object] = {key: kind for key, (_, kind, _) in parser._inidict.items()}
    return kinds | {alias: kinds[key] for alias, key in parser._ini_aliases.items()}


def list_in_help(parser: pytest.Parser, title: str, text: str) -> None:
    parser.optparser.add_argument_group(title, text)


def ini_setting(config: pytest.Config, name: str) -> object:
    """As the user wrote it: no plugin's default, and no need for its plugin to be installed."""
    return getattr(config._inicfg.get(name), "value", None)


def allow_early_imports(modules: Collection[str]) -> None:
    """A preloaded library may be a pytest plugin too. That is no fault of the suite's."""
    warn = AssertionRewritingHook._warn_already_imported

    def warn_unless_preloaded(self: AssertionRewritingHook, name: str) -> None:
        if name not in modules:
            warn(self, name)

    AssertionRewritingHook._warn_already_imported = warn_unless_preloaded  # type: ignore[method-assign]


def mark_filter(expression: str) -> Callable[[pytest.Item], bool]:
    """Raises SyntaxError."""
    compiled = Expression.compile(expression)
    return lambda item: compiled.evaluate(MarkMatcher.from_markers(item.iter_markers()))


def skip_mark_reason(item: pytest.Item) -> str | None:
    try:
        skip = skipping.evaluate_skip_marks(item)
    except (Exception, pytest.fail.Exception):
        log_swallowed()
        return None  # pytest reports a broken condition when the test is set up.
    return skip.reason if skip else None


def ids_by_axis(item: pytest.Item) -> Sequence[str]:
    """One id for each `parametrize` that made this case."""
    callspec = getattr(item, "callspec", None)
    return callspec._idlist if callspec else ()


def is_autouse(fixturedef: pytest.FixtureDef[Any]) -> bool:
    return fixturedef._autouse


def wider_fixtures_of(item: pytest.Item) -> list[pytest.FixtureDef[Any]]:
    """In the order in which pytest would set them up, each after those that it asks for."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    order: dict[pytest.FixtureDef[Any], None] = {}

    def visit(name: str, asked_by: tuple[str, ...]) -> None:
        # One that overrides another may ask for it by their shared name.
        for fixture in list(definitions.get(name, ()))[::-1][asked_by.count(name) :][:1]:
            if fixture.scope != "function" and fixture not in order:
                for needed in fixture.argnames:
                    visit(needed, (*asked_by, name))
                order[fixture] = None

    for name in getattr(item, "fixturenames", ()):
        visit(name, ())
    return list(order)


def tear_down_fixture(fixture: pytest.FixtureDef[Any], item: Any) -> None:
    """With those that depend on it, as pytest does when a fixture's parameter changes."""
    fixture.finish(item._request)


def choose_next_at_teardown(
    session: pytest.Session, choose: Callable[[], pytest.Item | None]
) -> None:
    """pytest asks for the next test before this one starts, but needs it only for teardown."""
    call_and_report = runner.call_and_report

    def with_late_choice(item: pytest.Item, when: Any, log: bool = True, **kwargs: Any) -> Any:
        if when == "teardown" and item.session is session:  # A test may run pytest itself.
            kwargs["nextitem"] = choose()
        return call_and_report(item, when, log, **kwargs)

    runner.call_and_report = with_late_choice


def tear_down_for(session: pytest.Session, upcoming: pytest.Item | None) -> None:
    session._setupstate.teardown_exact(upcoming)


def forget_output(item: pytest.Item) -> None:
    item._report_sections.clear()


@contextlib.contextmanager
def capturing_into(files: Iterable[int]) -> Iterator[None]:
    """Makes pytest's next capture files these, which the controller can read after a crash."""
    module: Any = capture
    usual, unused = module.TemporaryFile, list(files)

    def next_file(**kwargs: Any) -> Any:
        return open(os.dup(unused.pop(0)), "r+b", **kwargs) if unused else usual(**kwargs)

    module.TemporaryFile = next_file
    try:
        yield
    finally:
        module.TemporaryFile = usual


def capture_streams(config: pytest.Config) -> list[Any]:
    """What stands in for `sys.stdout` and `sys.stderr` while a test runs."""
    capturing = getattr(
        config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None
    )
    captures = (capturing.out, capturing.err) if capturing else ()
    return [each.tmpfile for each in captures if each is not None]


def give_session(reporter: Any, session: pytest.Session) -> None:
    reporter._session = session


def allow_any_name() -> None:
    """In an ASCII locale, pytest cannot put other names in the environment, JUnit or its cache."""
    module: Any = runner
    update, mangle = runner._update_current_test_var, junitxml.mangle_test_address

    def update_as_bytes(item: pytest.Item, when: Any) -> None:
        try:
            update(item, when)
        except UnicodeEncodeError:
            value = f"{item.nodeid} ({when})".replace("\0", "(null)")
            os.environb[b"PYTEST_CURRENT_TEST"] = value.encode(errors="surrogateescape")

    module._update_current_test_var = update_as_bytes
    junitxml.mangle_test_address = lambda address: mangle(as_utf8(address))
    cache: Any = cacheprovider
    cache.json = SimpleNamespace(load=json.load, dumps=lambda value, **_: json.dumps(value))


def junit_writer(config: pytest.Config) -> Any:
    return config.stash.get(junitxml.xml_key, None)


def cause_of_config_error(error: BaseException) -> BaseException:
    return error.cause if isinstance(error, ConftestImportFailure) else error


def worker_config(
    args: list[str], plugins: list[object], workerinput: dict[str, Any], basetemp: str | None
) -> pytest.Config:
    config = _prepareconfig(args, plugins)
    from xdist.remote import setup_config

    usepdb = config.option.usepdb
    setup_config(config, basetemp)
    config.option.usepdb = usepdb
    config.workerinput, config.workeroutput = workerinput, {}  # type: ignore[attr-defined]
    return config


def unconfigure(config: pytest.Config) -> None:
    config._ensure_unconfigure()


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
