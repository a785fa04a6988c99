"""Text, Markdown, source code and JSON. Their lines stay those of the file."""

import io
import json
import re
import tomllib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import replace
from typing import Any

from whyrank.extraction.extracted import Content, Extracted
from whyrank.fields import as_fields, as_text, typed
from whyrank.filetypes import JSON_TYPES, LARGEST_TEXT_MB, text_format
from whyrank.records import Metadata
from whyrank.text import clean, front_matter

TERMINAL_CODES = re.compile(rb"\x1b\[[0-9;?]{0,30}[A-Za-z]")
LOG_NOISE = re.compile(TERMINAL_CODES.pattern + rb"|[\x07\x08]|\x00{16,}")
JSON_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[/bfnrt])+|\\.")
BREAKS = re.compile(r"[\x00-\x1f\x85\u2028\u2029]+")
DEEPEST_YAML = 4
MOST_GROWTH = 10
"""Indenting deeply nested JSON would make it a thousand times as long."""


def read_plain(content: Content) -> Extracted:
    is_log = content.type in ("log", "out") and not content.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    text = replace(content, data=(LOG_NOISE if is_log else TERMINAL_CODES).sub(b"", content.data)).text()
    format = text_format(content.type)
    if content.type in JSON_TYPES:
        return Extracted(_unescaped(_indented(text) if content.type == "json" else text), format)
    fields = _front_matter_fields(text, content.type) if format == "markdown" else {}
    return Extracted(text, format, as_text(fields.get("title")) or None, fields)


def _indented(text: str) -> str:
    """Only a minified file, whose one line tells nothing."""
    if "\n" in text.strip():
        return text
    indented, room = io.StringIO(), min(MOST_GROWTH * len(text), LARGEST_TEXT_MB * 10**6 - 1)
    try:
        for piece in json.JSONEncoder(indent=2).iterencode(json.loads(clean(text))):
            if (room := room - indented.write(piece)) < 0:
                return text
    except ValueError, RecursionError:
        return text
    return indented.getvalue() + "\n"


def _unescaped(text: str) -> str:
    """So that a word is found though it is written with escapes, or follows one."""

    def spelled_out(escape: re.Match[str]) -> str:
        is_kept = len(escape[0]) == 2 and escape[0][1] not in "/bfnrt"
        return escape[0] if is_kept else BREAKS.sub(" ", json.loads(f'"{escape[0]}"'))

    return JSON_ESCAPE.sub(spelled_out, text)


def _front_matter_fields(text: str, extension: str) -> Metadata:
    if not (block := front_matter(clean(text[:20_000]))):
        return {}
    import yaml

    try:
        # The base loader keeps every value as written, where YAML's own rules would turn `no` and `3.10` into others.
        values = tomllib.loads(block["toml"]) if block["toml"] else _typed(yaml.load(block["yaml"], yaml.BaseLoader))
    except ValueError, yaml.YAMLError, RecursionError:
        return {}  # It is still searched as text.
    fields = as_fields(values) if isinstance(values, dict) else {}
    fields.pop("path", None)  # Filters on these two must go on selecting the file.
    if (kind := fields.get("type")) is not None:
        fields["type"] = [*(kind if isinstance(kind, list) else [kind]), extension]
    return fields


def _typed(value: Any, depth: int = DEEPEST_YAML, seen: set[int] | None = None) -> Any:
    """An alias counts once, since a few lines of them can stand for billions of values."""
    seen = set() if seen is None else seen
    if isinstance(value, str):
        return None if value in ("null", "~") else typed(value)
    if not depth or id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, dict):
        return {name: _typed(inner, depth - 1, seen) for name, inner in value.items()}
    return [_typed(inner, depth - 1, seen) for inner in value or ()]
