"""Bytes to text, in one spelling."""

import encodings
import re
import unicodedata

FRONT_MATTER = re.compile(
    r"(?:---[ \t]*\n(?P<yaml>(?:[\w\"'#]|\n+\w+:).{0,10000}?)\n(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*\n(?P<toml>.{1,10000}?)\n\+\+\+)[ \t]*(?:\n|\Z)",
    re.DOTALL,
)
SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "iso2022_jp": "iso2022_jp_ext",
}


def encoding_of(content: bytes) -> str | None:
    """None if it is not text."""
    import chardet

    # These two are spelled in plain ASCII, so source code can pass for them.
    return chardet.detect(content, max_bytes=len(content) + 1, exclude_encodings=("hz", "utf-7"))["encoding"]


def decode(content: bytes, encoding: str | None = None) -> str | None:
    """None if it is not text. `encoding` is the one that a header declared."""
    encoding = _known(encoding) or encoding_of(content)
    return None if encoding is None else content.decode(encoding, errors="replace")


def clean(text: str) -> str:
    """One spelling for text that differs only in how it was saved."""
    return unicodedata.normalize("NFC", whole(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def whole(text: str) -> str:
    """Without half characters, which JSON and some parsers let through and no store takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def front_matter(text: str) -> re.Match[str] | None:
    return FRONT_MATTER.match(text)


def single_line(text: str) -> str:
    return " ".join(text.split())


def _known(encoding: str | None) -> str | None:
    """Programs declare ASCII when they do not know, and else often a subset of what they use."""
    codec = encodings.search_function(encoding.lower()) if encoding else None
    return SUPERSETS.get(codec.name, codec.name) if codec and codec.name != "ascii" else None
