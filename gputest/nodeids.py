"""The parts of a pytest node id."""

import re

_ESCAPE = re.compile(r"\\(?:(x[89a-f][\da-f]|u[\da-f]{4}|U000[\da-f]{5})|\\)")


def file_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]


def split_id(nodeid: str) -> tuple[str, str]:
    """The test's id, and the case's with its brackets. A folder's name may hold brackets too."""
    at = nodeid.find("[", max(0, nodeid.find("::")))
    return (nodeid, "") if at < 0 else (nodeid[:at], nodeid[at:])


def as_utf8(text: str) -> str:
    """In an ASCII locale, Python gives the other bytes of arguments and paths as surrogates."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return text


def unescaped(case: str) -> str:
    """With the letters that pytest wrote as escapes, for people to read."""
    return _ESCAPE.sub(_letter, case)


def _letter(escape: re.Match[str]) -> str:
    letter = chr(int(escape[1][1:], 16)) if escape[1] else ""
    return letter if letter and letter.isprintable() else escape[0]
