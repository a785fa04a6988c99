"""Source code's sections: its functions, classes and the like, each with the comments above it."""

import time
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import accumulate
from typing import Any, NamedTuple

from whyrank.chunking.headings import LONGEST_HEADING, Heading, Section
from whyrank.text import single_line

LARGEST_PARSED = 1_000_000
"""Larger files are generated ones."""
MOST_PARSE_SECONDS = 5
READ_BYTES = 4096
DEEPEST = 40
SHARE_TO_STAND_ALONE = 0.25
"""Of a passage. Shorter definitions are kept together."""
CLOSING_LINES = 80
MOST_NAMES_SHOWN = 3
DEFINITIONS = frozenset(
    """function_definition class_definition function_declaration generator_function_declaration class_declaration
    abstract_class_declaration method_definition interface_declaration enum_declaration type_alias_declaration
    internal_module method_declaration type_spec function_item impl_item struct_item enum_item trait_item mod_item
    union_item macro_definition constructor_declaration record_declaration annotation_type_declaration struct_specifier
    class_specifier enum_specifier union_specifier namespace_definition type_definition namespace_declaration
    struct_declaration property_declaration trait_declaration method singleton_method class module""".split()  # noqa: SIM905
)
WRAPPERS = frozenset(
    """decorated_definition export_statement template_declaration type_declaration lexical_declaration
    variable_declaration""".split()  # noqa: SIM905
)
FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function"})
PREAMBLES = ("comment", "attribute_item", "decorator")


class _Mark(NamedTuple):
    """From this line on, the code lies within these definitions: each a first line and a name."""

    line: int
    trail: tuple[tuple[int, str], ...]


def code_sections(text: str, grammar: str, size: int) -> list[Section]:
    """A definition of up to `size` characters stays whole. A longer one is split at those inside it."""
    code = text.encode()
    tree = _parsed(code, grammar) if len(code) <= LARGEST_PARSED else None
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    marks = [_Mark(0, ())]
    for mark in _marks(code, tree.root_node, (), size, DEEPEST) if tree else ():
        if mark.line == marks[-1].line:
            marks[-1] = mark
        elif mark.line > marks[-1].line and starts[mark.line] < len(text):
            marks.append(mark)
    ends = [*(starts[mark.line] for mark in marks[1:]), len(text)]
    groups: list[list[Section]] = []
    for mark, end in zip(marks, ends, strict=True):
        trail = tuple(Heading(starts[line], starts[line], depth, name) for depth, (line, name) in enumerate(mark.trail))
        piece = Section(starts[mark.line], end, trail)
        if groups and _joins(groups[-1], piece, text, size):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return [_merged(group) for group in groups]


def _joins(group: list[Section], piece: Section, text: str, size: int) -> bool:
    first, own = group[0], text[piece.start : piece.end].strip()
    opens = bool(piece.trail) and piece.trail[-1].start == piece.start
    if (not opens and len(own) <= CLOSING_LINES) or not text[first.start : piece.start].strip():
        return True
    around = _around(first)
    is_short = piece.start - first.start < size * SHARE_TO_STAND_ALONE
    return is_short and piece.end - first.start <= size and piece.trail[: len(around)] == around


def _around(section: Section) -> tuple[Heading, ...]:
    return tuple(heading for heading in section.trail if heading.start < section.start)


def _merged(group: list[Section]) -> Section:
    start, around = group[0].start, _around(group[0])
    own = list(dict.fromkeys(piece.trail[len(around)] for piece in group if len(piece.trail) > len(around)))
    if len(own) > 1:
        names = ", ".join(heading.text for heading in own[:MOST_NAMES_SHOWN]) + ", …" * (len(own) > MOST_NAMES_SHOWN)
        own = [own[0]._replace(text=names)]
    return Section(start, group[-1].end, (*around, *own))


def _marks(code: bytes, node: Any, trail: tuple[tuple[int, str], ...], size: int, depth: int) -> Iterator[_Mark]:
    preamble: int | None = None
    last_line = -1
    for child in node.named_children:
        (line, _), (end_line, end_column) = child.start_point, child.end_point
        if line > last_line + 1:
            preamble = None
        is_long = depth > 0 and child.end_byte - child.start_byte > size
        previous_line, last_line = last_line, end_line - (end_column == 0)
        if child.type.endswith(PREAMBLES):
            preamble = line if preamble is None and line > previous_line else preamble
            continue
        definition, name = _definition(code, child)
        if name:
            first = line if preamble is None else preamble
            yield _Mark(first, inner := (*trail, (first, name)))
            if is_long:
                yield from _marks(code, definition, inner, size, depth - 1)
            yield _Mark(last_line + 1, trail)
        elif is_long:
            yield from _marks(code, child, trail, size, depth - 1)
        preamble = None


def _definition(code: bytes, node: Any) -> tuple[Any, str]:
    """The node within any wrapping, and its name. No name if it defines nothing."""
    while node.type in WRAPPERS and node.named_child_count:
        node = node.named_child(node.named_child_count - 1)
    value = node.child_by_field_name("value")
    if node.type not in DEFINITIONS and not (value and value.type in FUNCTION_VALUES):
        return node, ""
    if node.type.endswith("_specifier") and not node.child_by_field_name("body"):  # It only names a type.
        return node, ""
    name = node.child_by_field_name("name")
    inner = node
    while not name and (inner := inner.child_by_field_name("declarator")):
        name = None if inner.child_by_field_name("declarator") else inner
    name = name or node.child_by_field_name("type") or node.child_by_field_name("property")
    written = code[name.start_byte : name.end_byte].decode(errors="replace") if name else ""
    return node, single_line(written.partition("(")[0]).lstrip("&* ")[:LONGEST_HEADING]


def _parsed(code: bytes, grammar: str) -> Any:
    """Recovering from errors can take very long, so the input ends when time is up."""
    from tree_sitter import Parser

    end = time.monotonic() + MOST_PARSE_SECONDS
    tree = Parser(_language(grammar)).parse(lambda at, _: code[at : at + READ_BYTES] if time.monotonic() < end else b"")
    return tree if time.monotonic() < end else None


@cache
def _language(grammar: str) -> Any:
    from tree_sitter import Language

    module = import_module(f"tree_sitter_{'typescript' if grammar == 'tsx' else grammar}")
    return Language((getattr(module, f"language_{grammar}", None) or module.language)())
