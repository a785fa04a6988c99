"""A file's bytes to a document."""

import re
import unicodedata
from pathlib import PurePosixPath

from whyrank.records import Document, File, Format, Skipped

MARKDOWN_TYPES = frozenset({"md", "markdown", "mdx", "mdown", "mkd", "qmd", "rmd"})
PROSE_TYPES = frozenset(
    {"", "txt", "text", "rst", "adoc", "asciidoc", "org", "tex", "srt", "vtt", "eml", "html", "htm"}
)
TYPES_WITH_HASH_COMMENTS = frozenset({"py", "sh", "bash", "rb", "pl", "r", "toml", "yaml", "yml", "ini", "conf", "tf"})
TERMINAL_COLOURS = re.compile(rb"\x1b\[[0-9;]{0,30}[mK]")
# A key's header with its body. The header alone is common in documentation and in parsers.
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.{0,300}?[A-Za-z0-9+/]{60}"
    r"|PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[A-Z0-9]{58}",
    re.DOTALL,
)


def decode(content: bytes) -> str | None:
    """None if it is not text."""
    import chardet

    # These two are spelled in plain ASCII, so source code can pass for them.
    encoding = chardet.detect(content, max_bytes=len(content) + 1, exclude_encodings=("hz", "utf-7"))["encoding"]
    return None if encoding is None else content.decode(encoding, errors="replace")


def extract(file: File) -> Document | Skipped:
    text = decode(TERMINAL_COLOURS.sub(b"", file.content))
    if text is None:
        return Skipped(file.id, "binary file")
    if PRIVATE_KEY.search(text):
        return Skipped(file.id, "holds a private key")
    return Document(file.id, text, url=file.url, modified=file.modified, format=_file_format(file.id))


def clean(text: str) -> str:
    """One spelling for text that differs only in how it was saved."""
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def type_of(name: str) -> str:
    """The extension in lower case, or nothing if the name does not look like a file's."""
    extension = PurePosixPath(name).suffix[1:].lower()
    return extension if extension.isalnum() and not extension.isdigit() and len(extension) <= 10 else ""


def _file_format(name: str) -> Format:
    extension = type_of(name)
    if extension in MARKDOWN_TYPES:
        return "markdown"
    return "text" if extension in PROSE_TYPES else "code"


def inline_format(name: str) -> Format:
    """Agents write Markdown, unless the id names a file whose comments would pass for headings."""
    return "code" if type_of(name) in TYPES_WITH_HASH_COMMENTS else "markdown"
