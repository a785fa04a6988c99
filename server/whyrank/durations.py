"""Durations such as `90s` and `1h30m`."""

import re

from whyrank.errors import InvalidInputError

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
AMOUNT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")


def parse_duration(text: str) -> float:
    """The duration in seconds."""
    cleaned = text.strip().lower()
    if cleaned == "0":
        return 0.0
    if not cleaned or AMOUNT.sub("", cleaned):
        raise InvalidInputError(f"{text!r} is not a duration. Write a number and a unit, such as 0s, 5m, 2h or 1d.")
    return sum(float(amount) * SECONDS[unit] for amount, unit in AMOUNT.findall(cleaned))
