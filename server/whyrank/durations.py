"""Durations such as `90s` and `1h30m`."""

import re
from functools import lru_cache

from whyrank.errors import InvalidInputError

SECONDS_A_DAY = 86400
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": SECONDS_A_DAY, "w": 7 * SECONDS_A_DAY}
AMOUNT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")


@lru_cache(maxsize=64)
def parse_duration(text: str) -> float:
    """The duration in seconds."""
    cleaned = text.strip().lower()
    if cleaned == "0":
        return 0.0
    if not cleaned or AMOUNT.sub("", cleaned):
        raise InvalidInputError(f"{text!r} is not a duration. Write a number and a unit, such as 0s, 5m, 2h or 1d.")
    return sum(float(amount) * SECONDS[unit] for amount, unit in AMOUNT.findall(cleaned))


def in_words(seconds: float) -> str:
    """Roughly, as in `3 h`."""
    for unit, size in (("d", SECONDS["d"]), ("h", SECONDS["h"]), ("min", SECONDS["m"])):
        if seconds >= 2 * size or seconds == size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
