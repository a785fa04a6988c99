"""A query as weighted clauses. There is no syntax to get wrong: quotes only ever add a clause."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from typing import Literal, NamedTuple

from whyrank.analysis.names import names_asked_for
from whyrank.analysis.terms import (
    EMOJI,
    UNIT,
    WORD_BY_ITSELF,
    emoji_in,
    exact_term,
    index_terms,
    name_term,
    normalised,
    pairs,
    signed_names,
    take_apart,
    units,
    word_terms,
)

QUOTED = re.compile(r'["“„]([^"“”„]+)["”“]')
HYPHENATED_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)+")
MOST_PHRASES = 16
"""Phrases are the costly clauses, and a pasted log holds hundreds."""
LONGEST_VERBATIM = 60
LONGEST_LABEL = 100
"""An explanation repeats a label for each hit, and a pasted word or quotation may fill the query."""
HYPHENATED_WEIGHT = 0.25
PARTS_WEIGHT, IN_A_ROW_WEIGHT, EXACT_WEIGHT = 1.0, 0.5, 1.5
SINGLE_CHARACTER_WEIGHT = 0.25

FILLER = frozenset(
    """a about also am an and and/or any are as at be because been being both but by can could did do does e.g each
    either etc for from had has have he her him his how i i.e if in into is it its just may me might must my of on or
    other our shall she should so some such t than that the their them then there these they this those to too us very
    was we were what when where which who whom whose why will with would you your""".split()  # noqa: SIM905
)


class Clause(NamedTuple):
    label: str
    kind: Literal["word", "joined", "exact", "phrase"]
    variants: tuple[tuple[str, ...], ...]
    """Ways to match it, one or two for each language. Each is a term, or several in a row."""
    weight: float = 1.0
    compound: str | None = None
    """The identifier or path of which this is one form."""

    @property
    def is_counted(self) -> bool:
        """Else it is present or not, and a long passage holds it no less than a short one."""
        return self.kind in ("word", "joined")


def parse_query(query: str, languages: Sequence[str]) -> list[Clause]:
    """`languages` are those of the index: a query is too short to tell its own."""
    phrases = [clause for quoted in QUOTED.findall(query) for clause in _quoted(quoted, languages)]
    words = list(_clauses(query, languages, FILLER)) or list(_clauses(query, languages, frozenset()))
    normal = normalised(query)
    words += [_exact(name, EXACT_WEIGHT) for name in signed_names(normal)]
    words += [Clause(emoji, "word", ((emoji,),)) for emoji in emoji_in(normal)]
    merged: dict[tuple[tuple[str, ...], ...], Clause] = {}
    for clause in phrases + words:
        earlier = merged.get(clause.variants)
        merged[clause.variants] = earlier._replace(weight=earlier.weight + clause.weight) if earlier else clause
    surplus = set([clause for clause in merged.values() if clause.kind == "phrase"][MOST_PHRASES:])
    return [clause for clause in merged.values() if clause not in surplus]


def verbatim_clause(query: str, languages: Sequence[str]) -> Clause | None:
    """All its words in a row. A longer query has words enough to find its source without that."""
    if len(query) > LONGEST_VERBATIM:
        return None
    if signed_names(normal := normalised(query).strip()) == [normal]:
        return _exact(normal, 1.0)
    found = list(units(query))
    if len(found) == 1 and not found[0]["run"]:  # An identifier must stand as it is, not only its words.
        text = found[0][0]
        return _exact(text, 1.0) if take_apart(text).exact else _word(text, languages, 1.0)
    return next((clause._replace(weight=1.0) for clause in _quoted(query, languages)), None)


def heading_clauses(query: str) -> list[Clause]:
    """For a query that asks for one name: the passages that it heads, such as its definition. The best first."""
    return [Clause(_label(name), "exact", ((term,),)) for name in names_asked_for(query) if (term := name_term(name))]


def matching_spans(text: str, clauses: Sequence[Clause], languages: Sequence[str]) -> list[tuple[int, int]]:
    """Where in the text any of the clauses' single terms stands."""
    terms = {terms[0] for clause in clauses for terms in clause.variants if len(terms) == 1}
    spans = [emoji.span() for emoji in EMOJI.finditer(text) if emoji[0] in terms]
    for unit in UNIT.finditer(text):
        if not unit["run"]:
            if any(terms & set(index_terms(unit[0], language)) for language in languages):
                spans.append(unit.span())
            continue
        for term in terms & set(index_terms(unit[0], languages[0])):
            found = re.finditer(re.escape(term), unit[0])
            spans += [(unit.start() + at.start(), unit.start() + at.end()) for at in found]
    return sorted(spans)


def _clauses(query: str, languages: Sequence[str], filler: frozenset[str]) -> Iterator[Clause]:
    for unit in units(query):
        text = unit[0]
        if unit["run"]:
            yield from (Clause(pair, "word", ((pair,),)) for pair in pairs(text))
            # A Korean word may be one syllable, followed in the text by other particles than in the query.
            singles = WORD_BY_ITSELF.findall(text) if len(text) > 1 else []
            yield from (Clause(single, "word", ((single,),), SINGLE_CHARACTER_WEIGHT) for single in singles)
        elif text.lower() not in filler or (len(text) > 1 and text.isupper() and not query.isupper()):
            yield from _named_compound(text, tuple(languages), filler)


@lru_cache(maxsize=4096)
def _named_compound(text: str, languages: tuple[str, ...], filler: frozenset[str]) -> tuple[Clause, ...]:
    return tuple(clause._replace(compound=text) for clause in _compound(text, languages, filler))


def _compound(text: str, languages: Sequence[str], filler: Set[str]) -> Iterator[Clause]:
    words, joined, exact = take_apart(text)
    if len(words) == 1:
        yield from (_word(word, languages, 1.0) for word in words + joined)
        yield from (_exact(name, EXACT_WEIGHT) for name in exact)
    elif not joined and HYPHENATED_WORD.fullmatch(text):
        yield from (_word(word, languages, 1.0) for word in words if word.lower() not in filler)
        yield _exact(text, HYPHENATED_WEIGHT)
    else:
        # Its words weigh little, so that no repeating of them beats the exact form.
        yield from (_word(word, languages, PARTS_WEIGHT / len(words)) for word in words if word.lower() not in filler)
        share = EXACT_WEIGHT / (len(joined) + len(exact))
        yield _phrase(words, languages, IN_A_ROW_WEIGHT)
        yield from (_word(word, languages, share)._replace(kind="joined") for word in joined)
        yield from (_exact(name, share) for name in exact)


def _quoted(text: str, languages: Sequence[str]) -> Iterator[Clause]:
    words = [word for unit in units(text) for word in (pairs(unit[0]) if unit["run"] else take_apart(unit[0]).words)]
    if len(words) == 1:
        yield _word(words[0], languages, 1.0)
    elif words:
        yield _phrase(words, languages, len(words))


def _word(word: str, languages: Sequence[str], weight: float) -> Clause:
    terms = dict.fromkeys(term for language in languages for term in word_terms(word, language))
    return Clause(_label(word), "word", tuple((term,) for term in terms), weight)


def _exact(name: str, weight: float) -> Clause:
    return Clause(_label(name), "exact", ((exact_term(name),),), weight)


def _phrase(words: list[str], languages: Sequence[str], weight: float) -> Clause:
    variants = dict.fromkeys(tuple(word_terms(word, language)[0] for word in words) for language in languages)
    return Clause(f'"{_label(" ".join(words))}"', "phrase", tuple(variants), weight)


def _label(text: str) -> str:
    return text[:LONGEST_LABEL].lower() + "…" * (len(text) > LONGEST_LABEL)
