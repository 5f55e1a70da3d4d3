"""The outlines of the project's modules, remembered by their bytes."""

import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gputest.changes import mentions, outline
from gputest.changes.outline import Graph, digest_of
from gputest.debug import log_swallowed, swallow
from gputest.records.state import replace_file

_MOST_KEPT = 5000


@dataclass
class _Entry:
    digests: dict[str, str]
    #: Only learning needs it.
    graph: msgspec.Raw


class Outlines:
    def __init__(self, folder: Path) -> None:
        # It is only a cache, so it goes with the code and the Python that made it.
        makers = (Path(str(each.__file__)) for each in (outline, mentions))
        self._version = digest_of(b"".join(map(Path.read_bytes, makers)) + sys.version.encode())
        self._file = folder / "outlines.json"
        self._entries: dict[str, _Entry] = {}
        self._graphs: dict[str, Graph] = {}
        self._has_news = False
        with swallow(OSError, msgspec.DecodeError):
            stored = msgspec.json.decode(self._file.read_bytes(), type=dict[str, dict[str, _Entry]])
            self._entries = stored.get(self._version, {})

    def _entry_of(self, path: str) -> _Entry | None:
        try:
            source = Path(path).read_bytes()
        except OSError:
            log_swallowed()
            return None
        if (entry := self._entries.pop(key := digest_of(source), None)) is None:
            digests, graph = outline.outline_of(source)
            entry, self._has_news = _Entry(digests, msgspec.Raw(msgspec.json.encode(graph))), True
        self._entries[key] = entry
        return entry

    def digests_of(self, path: str) -> dict[str, str] | None:
        """None if there is no such file."""
        entry = self._entry_of(path)
        return entry.digests if entry else None

    def graph_of(self, path: str) -> Graph:
        """As the file was when first asked for. A run learns nothing from an edited one."""
        if path not in self._graphs:
            entry = self._entry_of(path)
            self._graphs[path] = msgspec.json.decode(entry.graph, type=Graph) if entry else Graph()
        return self._graphs[path]

    def save(self) -> None:
        if self._has_news and self._file.parents[1].is_dir():  # `list` makes no state folder.
            latest = dict(list(self._entries.items())[-_MOST_KEPT:])
            with swallow(OSError):
                replace_file(self._file, msgspec.json.encode({self._version: latest}).decode())
