"""The global random generators of `random`, NumPy and torch: seeding them, and seeing who does."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from gputest.imports import when_imported

LIBRARIES = ("random", "numpy.random", "torch")


@dataclass(frozen=True)
class State:
    """Equal when a generator would go on to give the same numbers."""

    on_host: bytes
    #: torch's alone: one seed, if no GPU has drawn since, or else each GPU's seed and offset.
    on_gpus: int | tuple[tuple[int, int], ...] | None = None
    tensor: Any = field(default=None, compare=False)


#: By library.
States = dict[str, State]


class _Generator(Protocol):
    def seed(self, number: int) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Generators:
    """Takes in each library when the suite imports it, and never imports one."""

    def __init__(
        self, on_import: Callable[[str], None], on_seed: Callable[[str, Callable[[], State]], None]
    ) -> None:
        """`on_seed` is told the library that the suite has seeded, and how to get its state."""
        self._on_import = on_import
        self._on_seed = on_seed
        self.by_library: dict[str, _Generator] = {}
        self._patches = contextlib.ExitStack()
        self._closed = False

    def watch(self) -> None:
        for library in LIBRARIES:
            when_imported(library, functools.partial(self._adopt, library))

    def close(self) -> None:
        self._closed = True
        self._patches.close()

    def states(self, libraries: Iterable[str] | None = None) -> States:
        wanted = list(self.by_library) if libraries is None else libraries
        return {library: self.by_library[library].state() for library in wanted}

    def restore(self, states: States) -> None:
        for library, state in states.items():
            self.by_library[library].restore(state)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        states = self.states()
        try:
            yield
        finally:
            self.restore(states)

    def _adopt(self, library: str, module: Any) -> None:
        if self._closed:
            return
        if library == "torch":
            torch = self.by_library[library] = _Torch(module)

            def noticed(seed: Any) -> None:
                torch.waiting_seed = int(seed) % 2**64
                self._on_seed(library, lambda: torch.state_after_seeding(int(seed)))

            # torch.manual_seed calls the second, under whatever name it was imported.
            for name in ("manual_seed", "manual_seed_all"):
                self._after_seeding(module.cuda, name, noticed)
        else:
            seed = module.seed
            if library == "random":
                plain = _Plain(seed, module.getstate, module.setstate)
            else:
                plain = _Plain(lambda n: seed(n % 2**32), module.get_state, module.set_state)
            self.by_library[library] = plain
            self._after_seeding(module, "seed", lambda _: self._on_seed(library, plain.state))
        self._on_import(library)

    def _after_seeding(self, module: Any, name: str, then: Callable[[Any], None]) -> None:
        real = getattr(module, name)

        @functools.wraps(real)
        def noticing(*args: Any, **kwargs: Any) -> Any:
            result = real(*args, **kwargs)
            if (seed := next(iter((*args, *kwargs.values())), None)) is not None:
                then(seed)
            return result

        setattr(module, name, noticing)
        self._patches.callback(setattr, module, name, real)


class _Plain:
    def __init__(
        self, seed: Callable[[int], object], get: Callable[[], Any], put: Callable[[Any], object]
    ) -> None:
        self._seed, self._get, self._put = seed, get, put

    def seed(self, number: int) -> None:
        self._seed(number)

    def state(self) -> State:
        return State(pickle.dumps(self._get()))

    def restore(self, state: State) -> None:
        self._put(pickle.loads(state.on_host))


class _Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._seed_gpus_later = torch.cuda.manual_seed_all
        #: What the GPUs' generators will get, if CUDA is not initialised yet.
        self.waiting_seed: int | None = None

    # torch.manual_seed takes a thousand times as long.
    def seed(self, number: int) -> None:
        self._torch.default_generator.manual_seed(number)
        self._seed_gpus(number)

    def _seed_gpus(self, number: int) -> None:
        torch, self.waiting_seed = self._torch, number
        for generator in torch.cuda.default_generators:
            generator.manual_seed(number)
        if torch.version.cuda and not torch.cuda.is_initialized():
            self._seed_gpus_later(number)

    def state(self) -> State:
        generators = self._torch.cuda.default_generators
        each = tuple((generator.initial_seed(), generator.get_offset()) for generator in generators)
        if not each:
            return _state_of(self._torch.default_generator, self.waiting_seed)
        is_fresh = set(each) == {(each[0][0], 0)}
        return _state_of(self._torch.default_generator, each[0][0] if is_fresh else each)

    def state_after_seeding(self, seed: int) -> State:
        """`torch.manual_seed` comes to the host's generator last."""
        return _state_of(self._torch.Generator().manual_seed(seed), seed % 2**64)

    def restore(self, state: State) -> None:
        self._torch.default_generator.set_state(state.tensor)
        if isinstance(state.on_gpus, int):
            self._seed_gpus(state.on_gpus)
        elif state.on_gpus:
            generators = self._torch.cuda.default_generators
            for generator, (seed, offset) in zip(generators, state.on_gpus, strict=False):
                generator.manual_seed(seed).set_offset(offset)


def _state_of(host: Any, on_gpus: int | tuple[tuple[int, int], ...] | None) -> State:
    tensor = host.get_state()
    return State(bytes(tensor.tolist()), on_gpus, tensor)
