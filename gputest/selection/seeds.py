"""Where a run's seed comes from, and the numbers derived from it."""

import hashlib
import secrets
from collections.abc import Mapping

from gputest.errors import UsageError
from gputest.nodeids import as_utf8

MAX_SEED = 2**63 - 1

#: GitHub, GitLab, Buildkite and Jenkins: each gives all the jobs of a pipeline one number.
CI_RUN_NUMBERS = ("GITHUB_RUN_NUMBER", "CI_PIPELINE_IID", "BUILDKITE_BUILD_NUMBER", "BUILD_NUMBER")


def parse_seed(text: object) -> int:
    digits = str(text).strip()
    if not _is_seed(digits):
        raise UsageError(
            f"{text!r} is not a seed. Give --sample-seed a whole number from 0 to 2^63 - 1, "
            "as a run prints it."
        )
    return int(digits)


def _is_seed(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 20 and int(text) <= MAX_SEED


def seed_from_ci(environment: Mapping[str, str]) -> tuple[int, str] | None:
    """The CI run's number, and the variable that holds it."""
    for variable in CI_RUN_NUMBERS:
        if _is_seed(number := environment.get(variable, "").strip()):
            return int(number), variable
    return None


def random_seed() -> int:
    # Every round length up to 10 divides 2520, so such tests begin at the start of a round.
    return 2520 * secrets.randbelow(400_000)


def stable_hash(*parts: object) -> int:
    """63 bits that depend on the parts alone, in any process and any Python version."""
    text = as_utf8("\0".join(map(str, parts))).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1
