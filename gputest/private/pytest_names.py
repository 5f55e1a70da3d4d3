"""Every private name of pytest that gputest uses, in each release from 8.2 on."""

import argparse
import ast
import contextlib
import functools
import io
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import pytest
from _pytest import cacheprovider, capture, junitxml, runner, skipping
from _pytest.assertion import rewrite
from _pytest.assertion.rewrite import AssertionRewritingHook
from _pytest.config import ConftestImportFailure, _prepareconfig
from _pytest.mark import MarkMatcher
from _pytest.mark.expression import Expression

from gputest.debug import log_swallowed
from gputest.nodeids import as_utf8
from gputest.requirements import is_older


def parser_of(config: pytest.Config) -> pytest.Parser:
    return config._parser


def actions_of(parser: pytest.Parser) -> dict[str, argparse.Action]:
    """Before pytest 9, argparse's parser is made anew for each use."""
    make = getattr(parser, "_getparser", None)
    return dict((make() if make else parser.optparser)._option_string_actions)


def option_dest(parser: pytest.Parser, name: str) -> str | None:
    options = (each for group in (parser._anonymous, *parser._groups) for each in group.options)
    return next((each.dest for each in options if name in each.names()), None)


def ini_types(parser: pytest.Parser) -> dict[str, object]:
    kinds: dict[str, object] = {key: facts[1] for key, facts in parser._inidict.items()}
    return kinds | {alias: kinds[key] for alias, key in getattr(parser, "_ini_aliases", {}).items()}


def list_in_help(parser: pytest.Parser, title: str, text: str) -> None:
    if not hasattr(parser, "_getparser"):
        parser.optparser.add_argument_group(title, text)


def ini_setting(config: pytest.Config, name: str) -> object:
    """As the user wrote it: no plugin's default, and no need for its plugin to be installed."""
    written = (vars(config).get("_inicfg") or vars(config).get("inicfg") or {}).get(name)
    return getattr(written, "value", written)


def raises_context() -> tuple[Any, str]:
    """The class of `with pytest.raises(...)`, and its field for the pattern."""
    if hasattr(pytest, "RaisesExc"):
        return pytest.RaisesExc, "match"
    return sys.modules["_pytest.python_api"].RaisesContext, "match_expr"


def allow_early_imports(modules: Collection[str]) -> None:
    """A preloaded library may be a pytest plugin too. That is no fault of the suite's."""
    warn = AssertionRewritingHook._warn_already_imported

    def warn_unless_preloaded(self: AssertionRewritingHook, name: str) -> None:
        if name not in modules:
            warn(self, name)

    AssertionRewritingHook._warn_already_imported = warn_unless_preloaded  # type: ignore[method-assign]


def keep_positions_in_asserts() -> None:
    """Older releases give each part of a rewritten `assert` the position of the whole."""
    if not is_older(pytest.__version__, "8.4"):
        return
    module: Any = rewrite
    visit = module.AssertionRewriter.visit

    def without_a_position(node: ast.AST) -> Iterator[ast.AST]:
        return (each for each in ast.walk(node) if getattr(each, "lineno", None) is None)

    def visit_and_place(rewriter: Any, node: ast.AST) -> Any:
        if not isinstance(node, ast.expr):
            return visit(rewriter, node)
        statements, count = rewriter.statements, len(rewriter.statements)
        result = visit(rewriter, node)
        for statement in statements[count:]:
            for each in without_a_position(statement):
                ast.copy_location(each, node)
        return result

    module.AssertionRewriter.visit, module.traverse_node = visit_and_place, without_a_position
    module.PYC_TAIL = f".gputest{module.PYC_TAIL}"  # Apart from what plain pytest has rewritten.


def mark_filter(expression: str) -> Callable[[pytest.Item], bool]:
    """Raises SyntaxError."""
    try:
        compiled = Expression.compile(expression)
    except getattr(sys.modules[Expression.__module__], "ParseError", ()) as error:
        raise SyntaxError(str(error)) from None
    matcher: Any = MarkMatcher
    if hasattr(matcher, "from_markers"):
        return lambda item: compiled.evaluate(matcher.from_markers(item.iter_markers()))
    return lambda item: compiled.evaluate(matcher.from_item(item))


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


def autouse_names_of(item: pytest.Item) -> set[str]:
    return set(item.session._fixturemanager._getautousenames(item))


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


def around_each_phase(
    session: pytest.Session,
    before: Callable[[str, bool], None],
    choose_next: Callable[[], pytest.Item | None],
    after: Callable[[pytest.TestReport], None],
) -> None:
    """pytest asks for the next test before this one starts, but needs it only for teardown.

    `before` is given the phase, and whether its report will be logged at once.
    """
    call_and_report = runner.call_and_report

    def with_late_choice(item: pytest.Item, when: Any, log: bool = True, **kwargs: Any) -> Any:
        if item.session is not session:  # A test may run pytest itself.
            return call_and_report(item, when, log, **kwargs)
        before(when, log)
        if when == "teardown":
            kwargs["nextitem"] = choose_next()
        after(report := call_and_report(item, when, log, **kwargs))
        return report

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


def silence(config: pytest.Config, hooks: Collection[str]) -> None:
    """The terminal reporter still does its work in these hooks, but what it writes is dropped."""
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    # The file whose line it believes to be open. Naming that again for each test is slow.
    named = None

    def silenced(function: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(function)
        def call(*args: object) -> object:
            nonlocal named
            writer = config.get_terminal_writer()
            file, writer._file, reporter.currentfspath = writer._file, io.StringIO(), named
            try:
                return function(*args)
            finally:
                writer._file, writer._current_line = file, ""
                named, reporter.currentfspath = reporter.currentfspath, None

        return call

    for name in hooks:
        for each in getattr(config.hook, name).get_hookimpls():
            if each.plugin is reporter and not (each.wrapper or each.hookwrapper):
                each.function = silenced(each.function)


def skip_own_header(config: pytest.Config) -> None:
    """The reporter reads every plugin's metadata for it."""
    hook: Any = config.pluginmanager.hook.pytest_report_header
    for each in hook.get_hookimpls():
        if each.plugin is config.pluginmanager.get_plugin("terminalreporter"):
            each.function = lambda *_: []


def show_no_percentages(reporter: Any) -> None:
    reporter._show_progress_info = False


def silence_for_good(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("terminalreporter"):
        config.get_terminal_writer()._file = io.StringIO()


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


def prepare_config(args: list[str], plugins: list[object]) -> pytest.Config:
    return _prepareconfig(args, plugins)


def unconfigure(config: pytest.Config) -> None:
    config._ensure_unconfigure()


@contextlib.contextmanager
def filtering_tracebacks(item: pytest.Item, narrow: Callable[[Any], Any]) -> Iterator[None]:
    """`narrow` is given the entries that pytest would show, for each error of a chain."""
    usual = item._traceback_filter
    vars(item)["_traceback_filter"] = lambda excinfo: narrow(usual(excinfo))
    try:
        yield
    finally:
        vars(item).pop("_traceback_filter", None)


def fixtures_used_by(item: pytest.Item) -> list[pytest.FixtureDef[Any]]:
    """Also those that it asked for as it ran, and those that these override."""
    request, info = getattr(item, "_request", None), getattr(item, "_fixtureinfo", None)
    declared = [one for each in (info.name2fixturedefs.values() if info else ()) for one in each]
    return [*declared, *(request._fixture_defs.values() if request else ())]
