"""The terms that text is indexed under.

Text is a row of units. A run of a script without spaces gives overlapping pairs of characters. A compound such as
`os.path.isFile` gives its words in order, so that any stretch of it can be sought as a phrase, and its whole forms.
Units leave out signs, so what is told apart by them, such as `--force` or an emoji, gives a further term.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import NamedTuple

import regex
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from whyrank.analysis.language import ENGLISH, LATIN_LANGUAGES, STEMMER_VERSION, language_identifier, script_of, stem

ANALYSIS_VERSION = f"4/{STEMMER_VERSION}"
"""Raise the number with any change to the terms: indexes then rebuild their keywords from the catalog."""

LONGEST_TERM = 160
LONGEST_CACHED = 32
MOST_TOKENS_KEPT = 65536
PUNCTUATION = ',.;:!?()[]{}"`*'
"""At the end of a token, none of these is part of a term."""
OPENING = '([{"`*'
"""And these at its start."""
SHORT_HASH = 7
LONGEST_PATH_ENDING = 4

_SPACELESS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_SPACELESS}]"
UNIT = regex.compile(
    rf"(?P<run>[{_SPACELESS}&&[\p{{L}}\p{{N}}\p{{M}}]]++)"
    rf"|_{{0,2}}(?!\p{{M}}){_LETTER}++(?:(?:[_./\\:@-]{{1,3}}|->){_LETTER}++)*+(?:__|(?:\+\+|\#)(?!{_LETTER}))?",
    regex.V1,
)
EMOJI = regex.compile(r"[\p{Extended_Pictographic}--[©®]]|\p{Regional_Indicator}{2}", regex.V1)
_NAME = rf"(?=\p{{L}}){_LETTER}++(?:[_-]{_LETTER}++)*+"
SIGNED = regex.compile(
    rf"(?<!{_LETTER}|[-_.$@#&)\]}}])"
    # Not `#A1932`, which is as often written without its sign.
    rf"(?:(?:--?|[.$@]|\#(?!\p{{L}}++\p{{N}})){_NAME}|[a-zA-Z]{{1,2}}&[a-zA-Z]{{1,2}}(?!{_LETTER}|[=;]))",
    regex.V1,
)
MAY_BE_SIGNED = re.compile(r"[-.$@#&](?<![a-zA-Z0-9)\]][^&])[^\x00-@]")
"""Far cheaper than looking for the names, and most tokens fail it."""
GRAPHEME = regex.compile(r"\X")
WORD_BY_ITSELF = regex.compile(r"[\p{Han}\p{Hangul}]")
PIECE = regex.compile(r"[\p{L}\p{N}\p{M}]+")
BETWEEN_NAMES = regex.compile(r"[./\\:@]+|->")
BETWEEN_WORDS = regex.compile(
    r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L})(?=\p{N})|(?<=\p{N})(?=\p{L})"
)
DOTTED_NUMBER = regex.compile(r"(?<![0-9])[0-9]++(?:[.-][0-9]++)+")
HASH = regex.compile(rf"(?=.*[0-9])(?=.*[a-f])[0-9a-f]{{{SHORT_HASH},}}", regex.IGNORECASE)
UNSPOKEN = regex.compile(r"[\p{Cf}™℠]|(?<=\p{L})['’][sS]\b")
RESPELLED = regex.compile(r"[\p{Nd}--[0-9]]|\u2010", regex.V1)
"""Other scripts' digits, and the hyphen that a non-breaking one becomes. NFKC leaves both."""
ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{M}+")
TO_ASCII = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.ascii_fold()).build()


class Compound(NamedTuple):
    words: list[str]
    """Its smallest parts, in order."""
    joined: list[str]
    """Words written without a separator, as one: `isFile`, `A1932`; and the short form of a hash."""
    exact: list[str]
    """Forms with their separators: the whole, and the names, versions, dates and path endings in it."""


type Terms = tuple[tuple[str, ...], tuple[str, ...]]
"""Those in order, and the extra ones."""


def index_terms(text: str, language: str) -> list[str]:
    """The ordered terms come first, so that no extra one breaks a phrase."""
    found = list(map(_KNOWN[language].__getitem__, text.split()))
    return [*chain.from_iterable(map(_IN_ORDER, found)), *chain.from_iterable(map(_EXTRA, found))]


def heading_terms(title: str) -> list[str]:
    """For a passage titled `cart.py > Cart > add, total`: those of `add`, `Cart.add`, `total` and `Cart.total`."""
    *above, own = title.split(" > ")
    names = own.split(", ")
    names += [f"{above[-1]}.{name}" for name in names] if len(above) > 1 else []
    return [term for name in names if (term := name_term(name))]


def name_term(text: str) -> str | None:
    """None unless the text is one word or identifier. No other term has its sign."""
    normal = normalised(text)
    found = [unit[0] for unit in islice(UNIT.finditer(normal), 2)]
    if len(found) != 1:
        return None
    return "§" + BETWEEN_NAMES.sub(".", exact_term([*signed_names(normal), *found][0]))


def normalised(text: str) -> str:
    if text.isascii() and "'" not in text:
        return text
    return RESPELLED.sub(_in_ascii, unicodedata.normalize("NFKC", UNSPOKEN.sub("", text)))


def units(text: str) -> Iterator[regex.Match[str]]:
    """Matches of `UNIT` in the normalised text."""
    return UNIT.finditer(normalised(text))


def signed_names(normal: str) -> list[str]:
    """In normalised text: such as `--force`, `.NET`, `$HOME`, `@kit`, `#todo` and `R&D`."""
    return SIGNED.findall(normal) if MAY_BE_SIGNED.search(normal) else []


def emoji_in(normal: str) -> list[str]:
    """In normalised text: without skin tones, and a joined one as its parts."""
    return [] if normal.isascii() else EMOJI.findall(normal)


def pairs(run: str) -> list[str]:
    characters = GRAPHEME.findall(run)
    return [first + second for first, second in pairwise(characters)] or [run[:LONGEST_TERM]]


def take_apart(compound: str) -> Compound:
    if compound.isalpha() and (compound.islower() or compound.istitle()):
        return Compound([compound], [], [])
    words: list[str] = []
    joined: list[str] = []
    for piece in PIECE.findall(compound):
        if HASH.fullmatch(piece):
            words.append(piece)
            joined += [piece[:SHORT_HASH]] if len(piece) > SHORT_HASH else []
        else:
            parts = BETWEEN_WORDS.split(piece)
            words += parts
            joined += [piece] if len(parts) > 1 else []
    if PIECE.fullmatch(compound):
        return Compound(words, joined, [])
    names = [compound, *BETWEEN_NAMES.split(compound), *DOTTED_NUMBER.findall(compound)]
    for path in compound.replace("\\", "/").split(":"):
        steps = path.split("/")[-LONGEST_PATH_ENDING:]
        names += ["/".join(steps[start:]) for start in range(len(steps))]
    return Compound(words, joined, [name for name in dict.fromkeys(names) if name and not PIECE.fullmatch(name)])


def exact_term(name: str) -> str:
    return fold(name.casefold()).replace("\\", "/")[:LONGEST_TERM]


def word_terms(word: str, language: str) -> tuple[str, ...]:
    """The word's term, and the one that it would have without its accents if that differs."""
    lower = word[:LONGEST_TERM].casefold()
    plain = fold(lower)
    script = script_of(plain)
    if script is None or any(map(str.isdigit, plain)):
        return (plain,)
    if script != "latin":
        return (stem(plain, script),)
    algorithm = LATIN_LANGUAGES[language]
    if language == ENGLISH:
        return (stem(plain, algorithm),)
    # The tag keeps one language's stem from matching another language's word.
    return tuple(dict.fromkeys(f"{language}|{fold(stem(form, algorithm))}" for form in (lower, plain)))


def fold(word: str) -> str:
    """Without accents. Marks that are vowels, as in Hindi, stay."""
    if word.isascii():
        return word
    bare = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFD", word)))
    return "".join(TO_ASCII.analyze(bare))


def _in_ascii(found: regex.Match[str]) -> str:
    """A digit may be newer than Python's tables."""
    return "-" if found[0] == "\u2010" else str(unicodedata.decimal(found[0], found[0]))


def _token_terms(token: str, language: str) -> Terms:
    normal = normalised(token)
    ordered: list[str] = []
    extra = emoji_in(normal)
    for name in signed_names(normal):
        extra.append(exact_term(name))
    for unit in UNIT.finditer(normal):
        if run := unit["run"]:
            ordered += pairs(run)
            extra += WORD_BY_ITSELF.findall(run) if len(run) > 1 else []
        else:
            text = unit[0]
            in_order, others = (_cached_compound if len(text) <= LONGEST_CACHED else _compound_terms)(text, language)
            ordered += in_order
            extra += others
    return tuple(ordered), tuple(extra)


def _compound_terms(text: str, language: str) -> Terms:
    compound = take_apart(text)
    words = [_cached_word(word[:LONGEST_TERM], language) for word in compound.words]
    extra = [unaccented for terms in words for unaccented in terms[1:]]
    extra += [term for word in compound.joined for term in word_terms(word, language)]
    return tuple([terms[0] for terms in words]), (*extra, *map(exact_term, compound.exact))


class _Tokens(dict[str, Terms]):
    """One language's. A plain dictionary, since looking a token up is most of the work of indexing."""

    def __init__(self, language: str) -> None:
        self._language = language

    def __missing__(self, token: str) -> Terms:
        bare = token.lstrip(OPENING).rstrip(PUNCTUATION)
        terms = self[bare] if bare != token and bare.isascii() else _token_terms(token, self._language)
        if len(token) <= LONGEST_CACHED:
            if len(self) % 1024 == 0 and sum(map(len, _KNOWN.values())) >= MOST_TOKENS_KEPT:
                _drop_known_tokens()
            self[token] = terms
        return terms


# Code repeats few of its tokens, more of its names and most of its words.
_KNOWN = {language: _Tokens(language) for language in LATIN_LANGUAGES}
_IN_ORDER, _EXTRA = itemgetter(0), itemgetter(1)
_cached_compound = lru_cache(maxsize=32768)(_compound_terms)
_cached_word = lru_cache(maxsize=16384)(word_terms)


def drop_caches() -> None:
    """After bulk work they hold some 100 MB, which searches do not need."""
    _drop_known_tokens()
    for cached in (_cached_compound, _cached_word, language_identifier):
        cached.cache_clear()


def _drop_known_tokens() -> None:
    for tokens in _KNOWN.values():
        tokens.clear()
