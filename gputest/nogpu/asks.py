"""Where the suite has asked about a GPU, and whether the answer is what led it to a line."""

import ast
import functools
import sys
from collections.abc import Callable
from typing import Any

from gputest.nogpu.escapes import Frames
from gputest.nogpu.influence import Influence, words_in
from gputest.nogpu.sources import Function, Site, Stack, is_the_suites, running_stack, site_of


class Asks:
    def __init__(self) -> None:
        self._stacks: dict[Stack, None] = {}
        self._known: tuple[int, set[str]] = (0, set())

    @property
    def any_made(self) -> bool:
        return bool(self._stacks)

    def watch(self, module: object, *names: str) -> None:
        for name in names:
            if question := getattr(module, name, None):
                setattr(module, name, self._watched(question))

    def _watched(self, question: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(question)
        def ask(*args: Any, **kwargs: Any) -> Any:
            if is_the_suites(sys._getframe(1)):
                self._stacks[running_stack()] = None
            return question(*args, **kwargs)

        return ask

    def _origins(self) -> list[Site]:
        return [site for stack in self._stacks for site in _answered(stack)]

    def words(self) -> set[str]:
        """The globals and attributes that hold an answer, and the functions that return one."""
        if self._known[0] != len(self._stacks):
            words: set[str] = set()
            for site in self._origins():
                found = Influence(site.scope, words, [site.statement])
                words |= found.words_that_outlive()
                if isinstance(site.scope, Function) and _returns_it(site, found):
                    words |= {site.scope.name, f".{site.scope.name}"}
            self._known = len(self._stacks), words
        return self._known[1]

    def led_to(self, frames: Frames) -> bool:
        """Whether an answer is an argument of the innermost call, or chose the way to it."""
        sites = [site for place, _ in frames if (site := site_of(place))]
        if not (sites and self._stacks):
            return False
        origins = self._origins()
        for site in sites:
            words = self.words()
            if site.scope is not site.module:
                words = Influence(site.module, words).words | words
            found = Influence(site.scope, words, {each.statement for each in origins})
            if site.statement in found.steered:
                return True
        call = sites[-1].nodes[-1]
        asked_here = {each.nodes[-1] for each in origins}.intersection(ast.walk(call))
        return bool(asked_here - {call}) or not found.words.isdisjoint(words_in(call))


def _returns_it(site: Site, found: Influence) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Yield)
        for statement in (site.statement, *found.swayed)
        for node in ast.walk(statement)
    )


@functools.cache
def _answered(stack: Stack) -> list[Site]:
    """The statements that get the answer: the one that asks, and each caller that is handed it."""
    sites = []
    for site in filter(None, map(site_of, reversed(stack))):
        sites.append(site)
        found = Influence(site.scope, (), [site.statement])
        if isinstance(site.scope, ast.Module) or not _returns_it(site, found):
            break
    return sites
