"""The parts of a pytest node id."""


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
