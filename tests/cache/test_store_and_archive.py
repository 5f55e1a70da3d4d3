import io
import os
import tarfile

import pytest

from gputest.cache.archive import export_cache, import_cache
from gputest.cache.store import KernelStore, seal
from gputest.errors import UsageError

KEYS = [digit * 64 for digit in "abc"]
MANIFEST = ("gputest-cache.json", b'{"schema": 1}')
SOUND = (f"kernels/{KEYS[0]}", seal(KEYS[0], b"binary"))


@pytest.fixture
def store(tmp_path):
    return KernelStore(tmp_path / "cache")


def archive_of(path, *members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, ".."
            member.size = len(content or b"")
            tar.addfile(member, io.BytesIO(content or b""))
    return path


def test_pruning_removes_what_was_used_least_recently(store):
    for key in KEYS:
        store.put(key, b"x" * 1000)
    for age, entry in enumerate(sorted(store.entries(), key=lambda each: each.path)):
        os.utime(entry.path, (0, age))
    assert store.get(KEYS[0])
    assert [entry.path.name for entry in store.prune(2500)] == [KEYS[1]]
    assert [entry.path.name for entry in store.prune(2500, max_age=3600)] == [KEYS[2]]


def test_the_first_export_format_opens(store, tmp_path):
    assert import_cache(store, archive_of(tmp_path / "a.tgz", MANIFEST, SOUND), 10**6) == (1, 1)
    assert store.get(KEYS[0]) == b"binary"


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ([SOUND], "no export"),
        ([("gputest-cache.json", b'{"schema": 2}')], "newer gputest"),
        ([MANIFEST, SOUND, ("kernels/../../outside", b"x")], "no kernel"),
        ([MANIFEST, SOUND, (f"kernels/{KEYS[1]}", None)], "no kernel"),
        ([MANIFEST, SOUND, (f"kernels/{KEYS[1]}", SOUND[1])], "damaged"),
        ([MANIFEST, SOUND, (f"kernels/{KEYS[1]}", bytes(2 * 10**6))], "Raise cache_size"),
    ],
    ids=["no-manifest", "newer", "path", "link", "wrong-key", "too-large"],
)
def test_a_bad_archive_adds_nothing(store, tmp_path, members, words):
    with pytest.raises(UsageError, match=words):
        import_cache(store, archive_of(tmp_path / "a.tgz", *members), 10**6)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tgz"]


@pytest.mark.parametrize("kept", [0, 30, -4])
def test_an_archive_that_is_cut_short_adds_nothing(store, tmp_path, kept):
    source, file = KernelStore(tmp_path / "source"), tmp_path / "a.tgz"
    for key in KEYS:
        source.put(key, key.encode() * 100)
    assert export_cache(source, file) == 3
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UsageError, match="cannot be imported"):
        import_cache(store, file, 10**6)
    assert not store.entries()


def test_an_export_goes_through_a_link_and_leaves_it(store, tmp_path):
    store.put(KEYS[0], b"binary")
    link, target = tmp_path / "link", tmp_path / "kernels.tgz"
    link.symlink_to(target)
    export_cache(store, link)
    assert link.is_symlink()
    assert import_cache(store, target, 1 << 20) == (0, 1)
