"""Chooses a configuration in a tuner's place, for any toolchain. It runs in a worker."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace

from gputest.cache.store import KernelStore, key_for
from gputest.debug import swallow
from gputest.records.picks import Autotune, Pick, Pin, short_digest
from gputest.selection.seeds import stable_hash

#: For each configuration that ran, the best first: its index, and then the tuner's figures.
Timings = list[list[float]]
_FORMAT = 1


@dataclass
class Search:
    kernel: str
    #: The shapes, dtypes and the like that it is for.
    key: str
    configs: Sequence[object]
    #: Changes with the kernel and the compiler.
    version: Callable[[], str]
    #: Tries one. It raises what the tuner would not forgive.
    compiles: Callable[[int], bool]
    tune: Callable[[], Timings]


@dataclass(frozen=True)
class Choice:
    index: int
    pick: Pick
    #: Empty if nothing was timed.
    timings: Timings = field(default_factory=list)


@dataclass(frozen=True)
class Turn:
    """What tuners do for one test, or for collection."""

    mode: Autotune
    seed: int
    nodeid: str = ""
    pins: Sequence[Pin] = ()
    #: The names in the test's own code, which tell whether it is about a tuner.
    names: Callable[[], Collection[str]] = frozenset


@dataclass(frozen=True)
class Places:
    """Where picks are kept."""

    gpu_model: str = ""
    #: For this run's workers, as soon as a pick is made.
    shared: KernelStore | None = None
    #: For later runs, once the test that made it has passed.
    lasting: KernelStore | None = None
    adds_to_lasting: bool = True


def _labels(configs: Sequence[object]) -> list[str]:
    """No two are alike, and none holds an address."""
    seen, labels = Counter[str](), []
    for config in configs:
        label = re.sub(r" at 0x[0-9a-f]+", "", " ".join(str(config).split()))
        seen[label] += 1
        labels.append(label if label and seen[label] == 1 else f"{label} #{seen[label]}")
    return labels


class Tuning:
    def __init__(
        self,
        turn: Turn,
        places: Places,
        on_pick: Callable[[Pick], None],
        note: Callable[[str], None],
        on_wait: Callable[[float], None],
        compiles_all: bool = False,
    ) -> None:
        """`compiles_all` is for a run that fills the cache for a GPU, where all will be timed."""
        self._places = places
        self._on_pick = on_pick
        self.note = note
        self._on_wait = on_wait
        self._compiles_all = compiles_all
        self.begin(turn)

    def begin(self, turn: Turn) -> None:
        self._turn = turn
        self._chosen: dict[Hashable, Choice | None] = {}
        self._told: dict[tuple[str, str], Pick] = {}
        self._unkept: dict[str, bytes] = {}

    def keep_picks(self) -> None:
        """Only after a good test: some faults show only while tuning."""
        if self._places.lasting and self._places.adds_to_lasting:
            for key, entry in self._unkept.items():
                with swallow(OSError):
                    self._places.lasting.put(key, entry)

    def is_off(self, telling_names: Collection[str]) -> bool:
        turn = self._turn
        return turn.mode is Autotune.OFF or any(name in telling_names for name in turn.names())

    def ran_with(self, pick: Pick) -> None:
        """One that the suite has remembered from an earlier test."""
        if (pick.kernel, pick.key) not in self._told:
            self._tell(replace(pick, tuned=False))

    def _tell(self, pick: Pick) -> None:
        self._told[pick.kernel, pick.key] = pick
        self._on_pick(pick)

    def choose(self, token: Hashable, describe: Callable[[], Search]) -> Choice | None:
        """Once in a test for each token. None if no configuration compiles."""
        __tracebackhide__ = True
        if token not in self._chosen:
            self._chosen[token] = self._choose(describe())
        return self._chosen[token]

    def _choose(self, search: Search) -> Choice | None:
        __tracebackhide__ = True
        labels = _labels(search.configs)
        open_pick = Pick(re.sub(r"\W", "", search.kernel), short_digest(search.key), "", True)
        pin = self._pin_for(open_pick)
        index = self._pinned_index(pin, open_pick, labels) if pin else None
        timings: Timings = []
        tuned = False
        if pin and pin.tunes and self._places.gpu_model:
            timings, tuned = self._tune(search, open_pick), True
        elif index is None and self._turn.mode is Autotune.ONCE:
            timings, tuned = self._tune_once(search, labels, open_pick)
        elif index is None:
            index = self._sample(search, labels, open_pick)
        if index is None and not timings:
            return None
        index = int(timings[0][0]) if index is None else index
        self._tell(pick := replace(open_pick, config=labels[index], tuned=tuned))
        return Choice(index, pick, timings)

    def _pin_for(self, pick: Pick) -> Pin | None:
        """A suite may give one search's pick to other shapes, which alone make their own search."""
        pins = [each for each in self._turn.pins if each.kernel == pick.kernel]
        return max(pins, key=lambda each: each.key == pick.key, default=None)

    def _pinned_index(self, pin: Pin, pick: Pick, labels: list[str]) -> int | None:
        digests = list(map(short_digest, labels))
        if pin.config and pin.key == pick.key and pin.config not in digests:
            self.note(f"{pin.kernel} no longer has the configuration that a test had failed with.")
        return digests.index(pin.config) if pin.config in digests else None

    def _sample(self, search: Search, labels: list[str], open_pick: Pick) -> int | None:
        __tracebackhide__ = True
        count, first = len(labels), self._turn.seed + stable_hash(open_pick.kernel)
        usable = []
        for index in ((first + step) % count for step in range(count)):
            self._tell(replace(open_pick, config=labels[index], tuned=False))  # It may raise.
            usable += [index] * search.compiles(index)
            if usable and not self._compiles_all:
                break
        return next(iter(usable), None)

    def _tune(self, search: Search, open_pick: Pick) -> Timings:
        __tracebackhide__ = True
        self._tell(open_pick)
        return search.tune()

    def _tune_once(self, search: Search, labels: list[str], pick: Pick) -> tuple[Timings, bool]:
        __tracebackhide__ = True
        places, nodeid = self._places, self._turn.nodeid
        recipe = (_FORMAT, search.kernel, search.version(), search.key, labels, places.gpu_model)
        key = key_for(ascii(recipe).encode(), is_kernel=False)
        if entry := places.lasting and places.lasting.get(key):
            return json.loads(entry), False
        if places.shared is None:
            return self._tune(search, pick), True
        start = time.perf_counter()
        with places.shared.building(key):
            self._on_wait(time.perf_counter() - start)
            tuner, timings = json.loads(places.shared.get(key) or "[null, null]")
            if tuner is not None and (tuner != nodeid or not nodeid):  # A retry tunes again.
                return timings, False
            if timings := self._tune(search, pick):
                self._unkept[key] = json.dumps(timings).encode()
                with swallow(OSError):
                    places.shared.put(key, json.dumps([nodeid, timings]).encode())
        return timings, True
