"""Which stemmer a word gets: by its script, and for Latin script by the document's language."""

import re
import threading
from functools import cache
from typing import Any

import regex
import Stemmer

ENGLISH = "en"
LATIN_LANGUAGES = {
    "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "en": "english", "es": "spanish",
    "et": "estonian", "eu": "basque", "fi": "finnish", "fr": "french", "hu": "hungarian", "id": "indonesian",
    "it": "italian", "lt": "lithuanian", "nl": "dutch", "no": "norwegian", "pl": "polish", "pt": "portuguese",
    "ro": "romanian", "sv": "swedish", "tr": "turkish",
}  # fmt: skip
SCRIPT = regex.compile(
    r"(?P<latin>\p{Latin})|(?P<russian>\p{Cyrillic})|(?P<greek>\p{Greek})|(?P<arabic>\p{Arabic})"
    r"|(?P<hindi>\p{Devanagari})|(?P<tamil>\p{Tamil})|(?P<armenian>\p{Armenian})"
)
LATIN_WORD = regex.compile(r"\p{Latin}{2,}")
PLAINLY_ENGLISH = re.compile(r"\b(?:the|of|and|with|that|this|from|which|are|you|not|have|when|there)\b")
SAMPLE_CHARACTERS = 4000
LEAST_CONFIDENCE = 0.7
STEMMER_VERSION: str = Stemmer.version()

_lock = threading.Lock()  # Neither a stemmer nor the identifier may be shared between threads.


def language_of(text: str) -> str:
    """The language of the text's Latin-script words. English unless another is clear."""
    middle = max(0, (len(text) - SAMPLE_CHARACTERS) // 2)
    words = LATIN_WORD.findall(text[middle : middle + SAMPLE_CHARACTERS])
    sample = " ".join(words)
    # The identifier takes 0.3 s and 70 MB to load, which English-only users need not pay.
    if len(words) < 2 or len(PLAINLY_ENGLISH.findall(sample.lower())) >= 0.04 * len(words):
        return ENGLISH
    with _lock:
        language, confidence = language_identifier().classify(sample)
    return str(language) if confidence >= LEAST_CONFIDENCE else ENGLISH


def script_of(word: str) -> str | None:
    """`latin`, the name of the stemmer for another script, or None."""
    match = SCRIPT.match(word)
    return match.lastgroup if match else None


def stem(word: str, algorithm: str) -> str:
    with _lock:
        return str(_stemmer(algorithm).stemWord(word)) or word


@cache
def _stemmer(algorithm: str) -> Any:
    return Stemmer.Stemmer(algorithm, 0)


@cache
def language_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(list(LATIN_LANGUAGES))
    return identifier
