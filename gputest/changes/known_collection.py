"""What a command line collected when it last imported every test file. It is only a cache."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from gputest.debug import swallow
from gputest.nodeids import file_of
from gputest.records.dependencies import Fact
from gputest.records.events import FileCollected, SelectedTest, Spared, TestsSelected
from gputest.records.provenance import digest_of_source
from gputest.records.state import replace_file
from gputest.selection.cases import LeftOut, leave_out
from gputest.selection.shards import digest_of

SCHEMA = 2
MAX_FILES = 4


@dataclass
class KnownFile:
    #: Its syntax tree's, when it was last imported.
    digest: str
    found: FileCollected

    def ids(self) -> Iterator[str]:
        yield from (case.id for case in self.found.cases)
        yield from self.found.filtered


@dataclass
class KnownCollection:
    schema: int
    #: What every case depended on, and what else decides which cases there are.
    shared: list[Fact]
    shape: list[Fact]
    #: The project's files that it imported.
    modules: list[str]
    #: Without its tests, which are drawn anew for each seed.
    selection: TestsSelected
    notes: list[str]
    sparable: dict[str, KnownFile]
    other_ids: list[str]

    def spare(
        self, files: Collection[str], unchanged: frozenset[str], seed: int, failing: frozenset[str]
    ) -> Spared | None:
        """Those of these files that have no case to run."""
        tests, left_out, sources, paths = [], dict[str, LeftOut](), dict[str, str](), set()
        for path in files:
            file = self.sparable[path].found
            cases = [replace(each, failed_before=each.id in failing) for each in file.cases]
            dropped = leave_out(cases, seed)
            selected = [each.id for each in cases if each.id not in dropped]
            if unchanged.issuperset(selected):
                typed = os.path.relpath(path)
                tests += [SelectedTest(nodeid, typed) for nodeid in selected]
                left_out |= dict.fromkeys(file.filtered, LeftOut.FILTER) | dropped
                sources |= {file_of(each.id): digest_of_source(Path(path)) for each in cases[:1]}
                paths.add(path)
        if not paths:
            return None
        others = [*self.other_ids]
        others += (
            each for path in self.sparable.keys() - paths for each in self.sparable[path].ids()
        )
        selection = replace(
            self.selection, tests=tests, left_out=left_out, sources=sources, paths=frozenset(paths)
        )
        everything = [*others, *left_out, *(test.id for test in tests)]
        return Spared(selection, self.notes, digest_of(others), digest_of(everything))


def read(folder: Path, key: str) -> KnownCollection | None:
    with swallow(OSError, msgspec.DecodeError):
        text = (folder / f"collection-{key}.json").read_bytes()
        known = msgspec.json.decode(text, type=KnownCollection)
        return known if known.schema == SCHEMA else None
    return None


def write(folder: Path, key: str, known: KnownCollection) -> None:
    with swallow(OSError, UnicodeError, TypeError):
        replace_file(folder / f"collection-{key}.json", msgspec.json.encode(known).decode())
        files = sorted(folder.glob("collection-*.json"), key=lambda each: each.stat().st_mtime)
        for file in files[:-MAX_FILES]:
            file.unlink()
