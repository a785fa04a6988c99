"""Where source code's definitions lie. This runs in a worker, since a grammar can crash on odd input."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from whyrank.text import single_line

DEEPEST = 40
LONGEST_NAME = 200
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
    variable_declaration expression_statement""".split()  # noqa: SIM905
)
FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function"})
PREAMBLES = ("comment", "attribute_item", "decorator")


class Mark(NamedTuple):
    """From this line on, the code lies within these definitions: each a first line and a name."""

    line: int
    trail: tuple[tuple[int, str], ...]


def find_marks(code: bytes, grammar: str, size: int) -> list[Mark]:
    """Definitions of up to `size` bytes are not looked into."""
    from tree_sitter import Parser

    tree = Parser(_language(grammar)).parse(code)
    return list(_marks(code, tree.root_node, (), size, DEEPEST))


def _marks(code: bytes, node: Any, trail: tuple[tuple[int, str], ...], size: int, depth: int) -> Iterator[Mark]:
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
            yield Mark(first, inner := (*trail, (first, name)))
            if is_long:
                yield from _marks(code, definition, inner, size, depth - 1)
            yield Mark(last_line + 1, trail)
        elif is_long:
            yield from _marks(code, child, trail, size, depth - 1)
        preamble = None


def _definition(code: bytes, node: Any) -> tuple[Any, str]:
    """The node within any wrapping, and its name. No name if it defines nothing."""
    while node.type in WRAPPERS and node.named_child_count:
        node = node.named_child(node.named_child_count - 1)
    if node.type == "call" and (arguments := node.child_by_field_name("arguments")) and arguments.named_child_count:
        node = arguments.named_child(0)  # Ruby's `private def`.
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    only_names_a_type = node.type.endswith("_specifier") and not node.child_by_field_name("body")
    if only_names_a_type or (node.type not in DEFINITIONS and not _is_function(value)):
        return node, "default" if _is_function(node) and node.parent.type == "export_statement" else ""
    name = node.child_by_field_name("name") or node.child_by_field_name("left")
    inner = node
    while not name and (inner := inner.child_by_field_name("declarator")):
        name = None if inner.child_by_field_name("declarator") else inner
    written = _written(code, name or node.child_by_field_name("type") or node.child_by_field_name("property"))
    owner = _written(code, node.child_by_field_name("receiver")).strip("()").rpartition(" ")[2]  # Go's.
    return node, ".".join(filter(None, [owner, written.partition("(")[0]])).lstrip("&* ")[:LONGEST_NAME]


def _is_function(value: Any) -> bool:
    """Or one within a call, as in `memo(() => ...)`."""
    if value and value.type == "call_expression" and (arguments := value.child_by_field_name("arguments")):
        return any(argument.type in FUNCTION_VALUES for argument in arguments.named_children)
    return bool(value) and value.type in FUNCTION_VALUES


def _written(code: bytes, node: Any) -> str:
    return single_line(code[node.start_byte : node.end_byte].decode(errors="replace")) if node else ""


@cache
def _language(grammar: str) -> Any:
    from tree_sitter import Language

    module = import_module(f"tree_sitter_{'typescript' if grammar == 'tsx' else grammar}")
    return Language((getattr(module, f"language_{grammar}", None) or module.language)())
