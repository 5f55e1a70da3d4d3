"""Durations and sizes, as people write and read them."""

import math
import re

from gputest.errors import UsageError

GIB = 1 << 30

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_SECONDS_PER = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86400.0),
}


def parse_duration(value: object) -> float:
    """Seconds, from `60`, `"60"`, `"60s"`, `"1m"` or `"1h 30m"`."""
    text = str(value).strip().lower()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if 0 <= value < math.inf:
            return float(value)
    elif re.fullmatch(_NUMBER, text):
        return float(text)
    elif re.fullmatch(rf"(?:(?:{_NUMBER})\s*[a-z]+\s*)+", text):
        parts = re.findall(rf"({_NUMBER})\s*([a-z]+)", text)
        if all(unit in _SECONDS_PER for _, unit in parts):
            return sum(float(number) * _SECONDS_PER[unit] for number, unit in parts)
    raise UsageError(f'{value!r} is not a duration. Write seconds (60), "90s", "5m" or "1h".')


def parse_size(value: object) -> int:
    """Bytes, from a whole number or a text such as `"8GiB"`, `"8G"` or `"500 MB"`."""
    size = 0
    if type(value) is int:
        size = value
    elif match := re.fullmatch(
        rf"({_NUMBER})\s*(?:([kmgt])(ib|i|b|)|b)", str(value).strip().lower()
    ):
        number, prefix, suffix = match.groups()
        power = "kmgt".index(prefix) + 1 if prefix else 0
        size = int(float(number) * (1000 if suffix == "b" else 1024) ** power)
    if size <= 0:
        raise UsageError(f'{value!r} is not a size. Write it with a unit, such as "8GiB".')
    return size


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s".removesuffix(" 0 s")
    if minutes % 1440 == 0:
        return plural(minutes // 1440, "day")
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")


def format_size(size: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << power:
            return f"{size / (1 << power):.1f}".removesuffix(".0") + f" {unit}"
    return f"{size} bytes"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def parse_rounds(text: str) -> int | float:
    """A count, or else seconds."""
    amount = int(text) if text.strip().isdecimal() else parse_duration(text)
    if not amount:
        raise UsageError(
            f"{text!r} leaves no round. Give a count such as 100, or a time such as 5m."
        )
    return amount
