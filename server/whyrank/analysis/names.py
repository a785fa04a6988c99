"""The one name that a query asks for, if it asks for no more than that."""

import re

from whyrank.analysis.terms import name_term, take_apart
from whyrank.filetypes import KNOWN_TYPES

ASKS_FOR_A_DEFINITION = frozenset(
    {"defined", "definition", "declared", "declaration", "implemented", "implementation", "def", "fn", "func", "struct"}
)
KINDS_OF_DEFINITION = frozenset({"class", "function", "method", "interface", "enum"})
"""Only an identifier is named by these: a wave function is no function called wave."""
AROUND_A_NAME = ASKS_FOR_A_DEFINITION | KINDS_OF_DEFINITION | {"where", "is", "the", "of", "find", "show"}
QUALIFIER = re.compile(r"\.|::")
MOST_WORDS = 8
ENDINGS = KNOWN_TYPES | {"css", "xml", "csv", "sql", "log", "lock", "env", "gz", "com", "org", "net", "io"}
"""Of files and hosts."""


def names_asked_for(query: str) -> list[str]:
    """The best first: `shop.cart.Cart.total` is defined under the heading `Cart.total`, or else `total`."""
    if not (name := query.strip() if name_term(query) else _name_in_question(query)):
        return []
    *qualifiers, own = QUALIFIER.split(name)
    if not qualifiers or "/" in name or not own.rstrip("()").isidentifier():
        return [name]
    is_plain_word = not _is_identifier(own) and not own.istitle()
    may_be_extension = is_plain_word and (len(qualifiers) == 1 or own.lower() in ENDINGS)
    return list(dict.fromkeys([name, f"{qualifiers[-1]}.{own}", *[own] * (not may_be_extension)]))


def own_name(query: str) -> str:
    """As a definition would spell it, without what qualifies it. Empty if the query asks for no name."""
    names = names_asked_for(query)
    return QUALIFIER.split(names[0])[-1].rstrip("()") if names else ""


def _name_in_question(query: str) -> str | None:
    words = [word.strip("?`'\"") for word in query.split(None, MOST_WORDS)]
    others = [word for word in words if word.lower() not in AROUND_A_NAME]
    if len(others) != 1 or not name_term(others[0]):
        return None
    (name,) = others
    is_as_in_code = words[0] in KINDS_OF_DEFINITION and name.istitle()
    is_asked_for = not ASKS_FOR_A_DEFINITION.isdisjoint(map(str.lower, words))
    return name if _is_identifier(name) or is_as_in_code or is_asked_for else None


def _is_identifier(word: str) -> bool:
    return "-" not in word and (len(take_apart(word).words) > 1 or "_" in word)
