"""Applies the lane, the marks and the sample to what pytest collected."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from gputest.errors import UsageError
from gputest.nodeids import split_id
from gputest.plugin import cases, marks
from gputest.plugin.settings import Settings
from gputest.plugin.shared_options import SHARED_OPTIONS
from gputest.private import pytest_names
from gputest.records.picks import Autotune
from gputest.selection.cases import Case, LeftOut, leave_out
from gputest.selection.needs import Needs
from gputest.selection.samples import SampleSize

_NO_NEEDS = Needs()


@dataclass(slots=True)
class Candidate:
    """A collected test, whether or not the sample holds it."""

    item: pytest.Item
    case: Case
    needs: Needs
    skip_reason: str | None
    group_marks: Sequence[pytest.Mark]
    #: What its mark says, whether or not this run samples.
    sample: SampleSize | None
    is_slow: bool
    autotune: Autotune | None = None
    is_isolated: bool = False


class Selecting:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config = config
        self._settings = settings
        self._filtered: list[pytest.Item] = []
        self.candidates: dict[str, Candidate] = {}
        self.left_out: dict[str, LeftOut] = {}
        self.notes: list[str] = []
        self.saw_sample_mark = False
        self.suite_samples_itself = False
        self.on_sample_mark: Callable[[], None] = lambda: None

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._filtered += items

    # After every modifyitems hook, whatever its place: those filter, and add marks.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        try:
            self._select(session)
            if self.saw_sample_mark:
                self.on_sample_mark()
        except UsageError as error:
            session.items.clear()
            raise pytest.UsageError(str(error)) from None

    def _select(self, session: pytest.Session) -> None:
        filtered = [item.nodeid for item in self._filtered]
        reader = _CaseReader(self._config, self._settings)
        read = self.candidates = {
            nodeid: reader.read(nodeid, item)
            for nodeid, item in cases.unique_ids(session.items).items()
        }
        self.saw_sample_mark = reader.saw_sample_mark
        self.suite_samples_itself = reader.suite_samples_itself
        self.notes = reader.notes()
        left_out = leave_out((each.case for each in read.values()), self._settings.seed)
        if left_out:
            session.items[:] = [
                each.item for nodeid, each in self.candidates.items() if nodeid not in left_out
            ]
            dropped = [self.candidates[nodeid].item for nodeid in left_out]
            self._config.hook.pytest_deselected(items=dropped)
        self.left_out = {nodeid: LeftOut.FILTER for nodeid in filtered if nodeid not in read}
        self.left_out |= left_out
        if not session.items and LeftOut.LANE in left_out.values() and self._settings.plan:
            self.notes.append(
                f"All that you selected is outside the lane `{self._settings.lane.name}`, which "
                "-m, -k and paths only narrow. You probably want `--lane slow` or `--lane all`."
            )


SELECTING = pytest.StashKey[Selecting]()


class _CaseReader:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._settings = settings
        self._own_sampler = config.stash[SHARED_OPTIONS].has_own_sampler
        self._ours = marks.names_that_are_ours(config)
        if self._own_sampler:
            self._ours -= {"sample"}
        if settings.plan is None:
            self._ours -= {"gpu", "autotune"}  # There is nothing to tell, and the names are common.
        self._in_lane = _lane_filter(settings)
        self._named = cases.named_cases(config)
        self._real_path: Callable[[Path], str] = functools.cache(os.path.realpath)
        replayed = settings.plan.only if settings.plan else None
        self._wanted_ids = _last_failed(config).union(replayed or ())
        self._saw_their_sample_mark = False
        self.saw_sample_mark = False

    @property
    def suite_samples_itself(self) -> bool:
        return self._own_sampler or self._saw_their_sample_mark

    def notes(self) -> list[str]:
        if self._settings.no_sample:
            return []
        if self._own_sampler:
            return ["The suite has its own sampler, which was given the seed."]
        if self._saw_their_sample_mark:
            return ["The suite declares a `sample` marker itself, so gputest leaves it alone."]
        return []

    def read(self, nodeid: str, item: pytest.Item) -> Candidate:
        found: dict[str, list[pytest.Mark]] = defaultdict(list)
        for mark in item.iter_markers():
            found[mark.name].append(mark)
        ours = {name: found[name] for name in self._ours if name in found}
        self._saw_their_sample_mark |= "sample" in found and "sample" not in ours
        marked = marks.sample_size(item, ours["sample"]) if "sample" in ours else None
        self.saw_sample_mark |= marked is not None
        generated = cases.generated_by_torch(item)
        size = self._sample_size(marked) if generated or hasattr(item, "callspec") else None
        needs, skip_reason = self._requirements(item, ours) if ours else (_NO_NEEDS, None)
        if skip_reason is not None:
            item.add_marker(pytest.mark.skip(reason=skip_reason))
        elif (size or self._settings.plan) and ("skip" in found or "skipif" in found):
            skip_reason = pytest_names.skip_mark_reason(item)

        runnable = skip_reason is None
        plan = self._settings.plan
        if runnable and plan and plan.machine.pretends and needs.memory > plan.worker_memory:
            # It keeps its place in the sample, but its tensors would be in the host's memory.
            skip_reason = f"needs {needs}; found no GPU"
            item.add_marker(pytest.mark.skip(reason=skip_reason))

        name = cases.portable_name(item)
        test_name = generated.test if generated else split_id(name)[0]
        rest = name.partition("::")[2]
        case = Case(
            id=nodeid,
            test=(str(item.path), test_name),
            test_name=test_name,
            name=name,
            axes=cases.axes_of(item) if size else (),
            sample=size,
            in_lane=self._in_lane(item),
            runnable=runnable,
            named=nodeid in self._wanted_ids
            or (bool(self._named) and (self._real_path(item.path), rest) in self._named),
            failed_before=nodeid in self._settings.earlier_failures,
        )
        groups = found.get("xdist_group", ())
        tuning = marks.autotune_mode(item, ours["autotune"][0]) if "autotune" in ours else None
        return Candidate(
            item,
            case,
            needs,
            skip_reason,
            groups,
            marked,
            "slow" in found,
            tuning,
            "isolated" in ours,
        )

    def _sample_size(self, marked: SampleSize | None) -> SampleSize | None:
        settings = self._settings
        if settings.no_sample or self._own_sampler:
            return None
        n = settings.sample or settings.lane.sample
        return SampleSize(n) if n else marked

    def _requirements(
        self, item: pytest.Item, ours: dict[str, list[pytest.Mark]]
    ) -> tuple[Needs, str | None]:
        needs = marks.needs_of(item, ours.get("requires_arch", []) + ours.get("gpu", []))
        reasons = [
            marks.why_compiler_falls_short(item, mark, self._settings.machine.compiler)
            for mark in ours.get("requires_compiler", []) + ours.get("use_mlir", [])
        ]
        if needs != _NO_NEEDS:
            machine = self._settings.machine
            reasons.insert(0, needs.why_unmet(machine.gpus_as_seen(needs.allows), machine.archs))
        reason = next(filter(None, reasons), None)
        return (needs, None) if reason is None else (_NO_NEEDS, reason)


def _lane_filter(settings: Settings) -> Callable[[pytest.Item], bool]:
    lane = settings.lane
    try:
        return pytest_names.mark_filter(lane.marks) if lane.marks else lambda _: True
    except SyntaxError as error:
        raise UsageError(
            f"The lane {lane.name!r} has marks = {lane.marks!r}, which is no marker expression: "
            f'{error.msg}. Write one as for pytest\'s -m, such as "not slow".'
        ) from None


def _last_failed(config: pytest.Config) -> set[str]:
    if not config.getoption("lf", False):
        return set()
    return set(config.cache.get("cache/lastfailed", {}))
