"""What a file's extension says about it."""

from pathlib import PurePosixPath

from whyrank.records import Format

MARKDOWN_TYPES = frozenset({"md", "markdown", "mdx", "mdown", "mkd", "qmd", "rmd"})
PROSE_TYPES = frozenset({"", "txt", "text", "rst", "adoc", "asciidoc", "org", "tex", "srt", "vtt"})
JSON_TYPES = frozenset({"json", "jsonl", "ndjson"})
HTML_TYPES = frozenset({"html", "htm", "xhtml"})
TYPES_WITH_HASH_COMMENTS = frozenset({"sh", "bash", "pl", "r", "toml", "yaml", "yml", "ini", "conf", "tf"})
TYPES_WITH_PICTURES = frozenset(
    {
        "pdf",
        "docx",
        "docm",
        "pptx",
        "pptm",
        "ppsx",
        "xlsx",
        "xlsm",
        "xlsb",
        "xls",
        "ods",
        "odt",
        "epub",
        "rtf",
        "eml",
        "ipynb",
    }
)
GRAMMARS = {
    extension: grammar
    for grammar, extensions in {
        "python": "py pyi",
        "javascript": "js jsx mjs cjs",
        "typescript": "ts mts cts",
        "tsx": "tsx",
        "go": "go",
        "rust": "rs",
        "java": "java",
        "c": "c",
        "cpp": "h cc cpp cxx hh hpp hxx",
        "c_sharp": "cs",
        "ruby": "rb",
        "php": "php",
    }.items()
    for extension in extensions.split()
}
KNOWN_TYPES = MARKDOWN_TYPES.union(
    PROSE_TYPES, JSON_TYPES, HTML_TYPES, TYPES_WITH_HASH_COMMENTS, TYPES_WITH_PICTURES, GRAMMARS
)
LARGEST_TEXT_MB, LARGEST_WITH_PICTURES_MB = 32, 200


def type_of(name: str) -> str:
    """The extension in lower case, or nothing if the name does not look like a file's."""
    extension = PurePosixPath(name).suffix[1:].lower()
    return extension if extension.isalnum() and not extension.isdigit() and len(extension) <= 10 else ""


def text_format(extension: str) -> Format:
    if extension in MARKDOWN_TYPES:
        return "markdown"
    return "text" if extension in PROSE_TYPES else "code"


def inline_format(name: str) -> Format:
    """Agents write Markdown, unless the id names source code, or a file whose comments would pass for headings."""
    extension = type_of(name)
    return "code" if extension in TYPES_WITH_HASH_COMMENTS or extension in GRAMMARS else "markdown"


def largest_mb(extension: str) -> int:
    return LARGEST_WITH_PICTURES_MB if extension in TYPES_WITH_PICTURES else LARGEST_TEXT_MB
