"""Embeds data so that no text in it can be taken for markup."""

import base64
import gzip
import json

from gputest.reports.screen import harmless

#: Smaller data stays plain, so that one can grep an ordinary page.
_PACK_FROM = 250_000


def data_element(name: str, data: object) -> str:
    text = json.dumps(_visible(data), separators=(",", ":"), allow_nan=False)
    if len(text) < _PACK_FROM:
        kind, text = "application/json", text.replace("<", "\\u003c")
    else:
        packed = gzip.compress(text.encode(), compresslevel=6, mtime=0)
        kind, text = "application/gzip", base64.b64encode(packed).decode()
    return f'<script type="{kind}" id="data-{name}">{text}</script>'


def _visible(data: object) -> object:
    """Texts from a record are always values, never keys."""
    if isinstance(data, str):
        return data if data.isprintable() else harmless(data)
    if isinstance(data, list | tuple):
        return [each if type(each) is int else _visible(each) for each in data]
    if isinstance(data, dict):
        return {key: _visible(each) for key, each in data.items()}
    return data
