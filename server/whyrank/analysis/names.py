"""The one name that a query asks for, if it asks for no more than that."""

import re

from whyrank.analysis.terms import name_term, take_apart

ASKS_FOR_A_DEFINITION = frozenset({"defined", "definition", "declared", "declaration", "implemented", "implementation"})
KINDS_OF_DEFINITION = frozenset({"class", "def", "function", "func", "fn", "method", "struct", "interface", "enum"})
"""Only an identifier is named by these: a wave function is no function called wave."""
AROUND_A_NAME = ASKS_FOR_A_DEFINITION | KINDS_OF_DEFINITION | {"where", "is", "the", "of", "find", "show"}
QUALIFIER = re.compile(r"\.|::")
MOST_WORDS = 8


def names_asked_for(query: str) -> list[str]:
    """The best first: `shop.cart.Cart.total` is defined under the heading `Cart.total`, or else `total`."""
    if not (name := query.strip() if name_term(query) else _name_in_question(query)):
        return []
    *qualifiers, own = QUALIFIER.split(name)
    # Not the end of a file's name or of a version.
    if not qualifiers or not own.rstrip("()").isidentifier() or (len(qualifiers) == 1 and not _is_identifier(own)):
        return [name]
    return [name] if "/" in name else list(dict.fromkeys([name, f"{qualifiers[-1]}.{own}", own]))


def own_name(query: str) -> str:
    """As its definition spells it, without what qualifies it. Empty if the query asks for no name."""
    names = names_asked_for(query)
    return QUALIFIER.split(names[-1])[-1].rstrip("()") if names else ""


def _name_in_question(query: str) -> str | None:
    words = [word.strip("?`'\"") for word in query.split(None, MOST_WORDS)]
    others = [word for word in words if word.lower() not in AROUND_A_NAME]
    if len(others) != 1 or not name_term(others[0]):
        return None
    return others[0] if _is_identifier(others[0]) or ASKS_FOR_A_DEFINITION.intersection(map(str.lower, words)) else None


def _is_identifier(word: str) -> bool:
    return "-" not in word and (len(take_apart(word).words) > 1 or "_" in word)
