"""Where something that only a GPU could tell has reached Python, and which errors that explains."""

import ast
import builtins
import inspect
import numbers
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from types import FrameType, ModuleType
from typing import NamedTuple

from gputest.nogpu.influence import Influence, words_in
from gputest.nogpu.sources import (
    Place,
    Site,
    Stack,
    is_explaining_a_failure,
    running_frames,
    running_stack,
    site_of,
)
from gputest.nogpu.wording import NEEDS_A_DEVICE, RESULTS

Frames = Sequence[tuple[Place, FrameType]]

_MOST_ROUNDS = 10_000


class Kind(Enum):
    #: A comparison that was passed over. Nothing came of it but the lack of an error.
    CHECK = auto()
    #: A wait for the GPU, which would have raised a kernel's fault.
    WAIT = auto()
    VALUE = auto()
    #: An integer or a shape, which may decide what is compiled.
    SIZE = auto()
    REFUSAL = auto()


class Escape(NamedTuple):
    kind: Kind
    #: What was lacking, to follow "it needs".
    lacking: str
    stack: Stack

    @property
    def is_contained(self) -> bool:
        """It can do no more than decide whether its own statement raises."""
        site = site_of(self.stack[-1]) if self.stack else None
        in_assert = site is not None and isinstance(site.statement, ast.Assert)
        return in_assert or self.kind in (Kind.CHECK, Kind.WAIT)


class Escapes:
    def __init__(self) -> None:
        self.seen: Counter[Escape] = Counter()
        #: Those of the imports and wider fixtures that the test under way rests on.
        self.inherited: list[Escape] = []
        #: The names of its fixtures.
        self.handed: Collection[str] = ()

    def __iter__(self) -> Iterator[Escape]:
        return iter([*reversed(self.seen), *self.inherited])

    def note(self, kind: Kind, lacking: str = RESULTS) -> None:
        if is_explaining_a_failure():
            return
        escape = Escape(kind, lacking, running_stack())
        self.seen[escape] += 1
        is_often = kind in (Kind.VALUE, Kind.SIZE) and self.seen[escape] > _MOST_ROUNDS
        if is_often and any(site and site.in_a_while for site in map(site_of, escape.stack)):
            raise RuntimeError(f"a loop that waits for {lacking}: {NEEDS_A_DEVICE}")

    def forget_here(self) -> None:
        """This time round, the statement has its answer without any value."""
        here = _statements(running_stack())
        for escape in list(self.seen):
            is_a_value = escape.kind is Kind.VALUE
            if is_a_value and escape.is_contained and _statements(escape.stack) == here:
                del self.seen[escape]

    def behind_this_call(self, kinds: Collection[Kind] = (Kind.VALUE, Kind.SIZE)) -> Escape | None:
        """One whose value may be among the arguments of the call under way."""
        candidates = [each for each in self if each.kind in kinds]
        return first_to_reach(candidates, running_frames(), self.handed) if candidates else None


def _statements(stack: Stack) -> list[ast.stmt]:
    return [site.statement for site in map(site_of, stack) if site]


def first_to_reach(
    escapes: Iterable[Escape], frames: Frames, handed: Collection[str] = ()
) -> Escape | None:
    """`handed` names the arguments in which a value may have come from another function."""
    return next((escape for escape in escapes if _reaches(escape, frames, handed)), None)


def _sites(frames: Frames) -> list[tuple[Site, FrameType]] | None:
    found = [(site, frame) for place, frame in frames if (site := site_of(place))]
    return found if found and len(found) == len(frames) else None


def _reaches(escape: Escape, frames: Frames, handed: Collection[str]) -> bool:
    origins = [site for site in map(site_of, escape.stack) if site]
    if (sites := _sites(frames)) is None or len(origins) < len(escape.stack):
        return bool(frames) and not escape.is_contained  # Nothing shows that it does not.
    is_loose = not escape.is_contained
    copies = _copied_into(origins[-1]) if origins else []

    def can_be_filled(name: str) -> bool:
        spaces = (space for _, frame in sites for space in (frame.f_locals, frame.f_globals))
        return any(_is_mutable(space[name]) for space in spaces if name in space)

    def influence(site: Site, words: set[str], from_here: bool = True) -> Influence:
        sources = {each.statement for each in origins if from_here and each.scope is site.scope}
        return Influence(site.scope, words, sources, is_loose, can_be_filled, copies)

    words: set[str] = set()
    for origin in reversed(origins if is_loose else []):
        words |= influence(origin, words).words_that_outlive()
    scopes = {origin.scope for origin in origins}
    if is_loose and not any(site.scope in scopes for site, _ in sites):
        if not origins or not isinstance(origins[0].scope, ast.Module):
            words |= {*handed, *_shared_with_the_test(sites[0][1])}
            words |= {getattr(scope, "name", "") for scope in scopes}  # It may run in a thread.
        words |= Influence(sites[0][0].module, words).words

    in_the_same_call: bool | None = None
    for site, _ in sites:
        is_shared = site.scope in scopes and in_the_same_call is not False
        found = influence(site, words, is_shared)
        if site.statement in found.swayed:
            return True
        if isinstance(site.statement, ast.With) and found.is_within(site.statement):
            return True
        if is_shared:
            in_the_same_call = any(each.statement is site.statement for each in origins)
            if site.statement is origins[-1].statement:
                scopes = set()  # What follows is called from there, as a lambda may be.
    if not in_the_same_call or escape.kind in (Kind.CHECK, Kind.WAIT):
        return False
    return is_loose or any(site.statement is origins[-1].statement for site, _ in sites)


def _copied_into(site: Site) -> list[str]:
    """The variable of `a = tensor.numpy()`, if it never holds anything else."""
    match site.statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="numpy")) as call):
            names = (node for node in ast.walk(site.scope) if isinstance(node, ast.Name))
            stores = sum(node.id == name and isinstance(node.ctx, ast.Store) for node in names)
            return [name] if call is site.nodes[-1] and stores == 1 else []
    return []


def _is_mutable(value: object) -> bool:
    """A tensor is followed by its storage. A path counts, for its file."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor | torch.dtype | torch.device):
        return False
    fixed = (numbers.Number, str, bytes, tuple, frozenset, range, ModuleType)
    return not (value is None or isinstance(value, fixed) or callable(value))


def _shared_with_the_test(frame: FrameType) -> list[str]:
    """What a fixture that has yielded may find filled."""
    if not frame.f_code.co_flags & inspect.CO_GENERATOR:
        return []
    return [name for name, held in frame.f_locals.items() if isinstance(held, list | dict | set)]


def could_come_from_outside(frames: Frames) -> bool:
    """Whether the statement uses anything but literals, builtins and what is made of them."""
    if (sites := _sites(frames)) is None:
        return True
    site, frame = sites[0]
    arguments = inspect.getargvalues(frame)
    own = set(frame.f_code.co_varnames) - {*arguments.args, arguments.varargs, arguments.keywords}
    names = {word for word in words_in(site.scope) if word[0] != "." and word not in own}
    outside = {name for name in names if name == "open" or not hasattr(builtins, name)}
    imported = {name for name, held in frame.f_locals.items() if not _is_data(held)}
    found = Influence(site.scope, outside | imported, can_be_filled=lambda _: True)
    return found.is_within(site.statement)


def _is_data(value: object) -> bool:
    return not (callable(value) or isinstance(value, ModuleType))
