"""The oldest releases that gputest works with. Any pytest, on any Python, may import this."""

import re

OLDEST = {"pytest": "8.2", "pytest-xdist": "3.6"}


def is_older(version: str, oldest: str) -> bool:
    numbers = ([int(each) for each in re.findall(r"\d+", text)[:2]] for text in (version, oldest))
    return next(numbers) < next(numbers)
