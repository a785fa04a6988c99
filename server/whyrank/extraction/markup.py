"""HTML as Markdown that keeps the headings, lists, tables and code, and drops the links' addresses."""

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from whyrank.extraction.extracted import Content, Extracted
from whyrank.extraction.navigation import remove_hidden, without_navigation
from whyrank.extraction.templates import is_template
from whyrank.text import single_line

UNSEEN = "script, style, template, svg, iframe, select"
BLOCKS = frozenset(
    """address article aside blockquote caption dd details div dl dt fieldset figcaption figure footer form header hr
    main ol p section summary table ul""".split()  # noqa: SIM905
)
HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
BOXES = frozenset({"admonition", "alert", "callout", "caution", "important", "note", "tip", "warning"})
"""Classes of what interrupts a section. A heading there would take in the text that follows the box."""
LONGEST_CELL = 600
"""A table with a longer one lays out the page, and its cells are read as blocks."""
SELF_CLOSED = re.compile(r"<(script|title|style|iframe|textarea|a)\b([^<>]*)/>", re.IGNORECASE)


def read_html(content: Content) -> Extracted:
    html = content.text()
    if content.may_be_template and is_template(html):
        return Extracted(html, "code")
    page = parsed(html)
    title = page.css_first("head > title")
    body = without_navigation(page)
    named = single_line(title.text()) if title else ""
    tops = [single_line(top.text()) for top in body.css("h1")]
    # The page's title adds the site's name to its own, and on some sites the top heading is that name.
    is_own = len(tops) == 1 and tops[0].casefold() in named.casefold()
    text = as_markdown(body)
    # With a title, a page that only its scripts fill would pass for a document.
    return Extracted(text, title=named if named and not is_own and text.strip() else None)


def html_as_markdown(html: str) -> str:
    """All of it, for a mail or a book, which have no navigation to drop."""
    page = parsed(html)
    return as_markdown(page.body) if page.body else ""


def parsed(html: str) -> LexborHTMLParser:
    page = LexborHTMLParser(SELF_CLOSED.sub(r"<\1\2></\1>", html))  # In HTML, XHTML's <title/> would never end.
    for node in page.css(UNSEEN):
        node.remove(recursive=False)
    if page.body:
        remove_hidden(page.body)
    return page


def as_markdown(root: LexborNode) -> str:
    blocks: list[str] = []
    words: list[str] = []
    marker, was_tight = "", False
    for piece, kind in [*_pieces(root), ("", "block")]:
        if kind == "text":
            words.append(piece)
            continue
        lines = [line for line in map(single_line, "".join(words).split("\0")) if line]
        words = []
        if lines:
            text = " ".join(lines) if marker.startswith("#") else "\n".join(map(_escaped, lines))
            blocks += ["\n" if was_tight and marker == "- " else "\n\n", marker, text]
            marker, was_tight = "", marker == "- "
        if kind == "marker":
            marker = piece
        elif piece:
            blocks += ["\n" if was_tight and kind == "row" else "\n\n", piece]
            was_tight = kind == "row"
    return "".join(blocks[1:]) + "\n"


def _pieces(root: LexborNode) -> Iterator[tuple[str, str]]:
    """Text, the ends of blocks, markers for the next block, and finished rows. A NUL stands for a line break."""
    waiting: list[LexborNode | tuple[str, str]] = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, tuple):
            yield node
        elif (tag := node.tag or "") == "-text":
            yield node.text_content or "", "text"
        elif tag == "br":
            yield "\0", "text"
        elif tag == "img":
            yield f" {node.attributes.get('alt') or ''} ", "text"
        elif tag == "pre":
            yield _fenced_node(node), "block"
        elif tag == "tr" and (row := _row(node)) is not None:
            yield row, "row"
        else:
            if tag == "li" or (tag in HEADINGS and not _is_box_title(node)):
                yield HEADINGS.get(tag, "-") + " ", "marker"
                waiting.append(("", "marker"))
            elif tag in BLOCKS or tag in HEADINGS or tag in ("td", "th"):
                yield "", "block"
                waiting.append(("", "block"))
            waiting += reversed(list(node.iter(include_text=True)))


def _is_box_title(heading: LexborNode) -> bool:
    """A higher heading is that of a page or a section with such a class, as in a collection of notes."""
    around = heading.parent.attributes if heading.parent and heading.tag not in ("h1", "h2") else {}
    return around.get("role") == "note" or not BOXES.isdisjoint((around.get("class") or "").split())


def fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    return f"{fence}\n{code.strip(chr(10)).rstrip()}\n{fence}" if code.strip() else ""


def _fenced_node(node: LexborNode) -> str:
    for line_break in node.css("br"):
        line_break.replace_with("\n")
    for line in node.css("div"):
        if not line.text().endswith("\n"):
            line.insert_after("\n")
    return fenced(node.text())


def _row(node: LexborNode) -> str | None:
    if node.css_first("table, pre, h1, h2, h3") or any(len(cell.text()) > LONGEST_CELL for cell in node.iter()):
        return None
    cells = (
        "".join(text if kind == "text" else " " for text, kind in _pieces(cell))
        for cell in node.iter()
        if cell.tag in ("td", "th")
    )
    return _escaped(table_row(cell.replace("\0", " ") for cell in cells))


def table_row(cells: Iterable[str]) -> str:
    """Empty cells keep their places, or a value would stand under another column."""
    texts = list(map(single_line, cells))
    while texts and not texts[-1]:
        texts.pop()
    return single_line(" | ".join(texts))


def _escaped(line: str) -> str:
    """Ordinary text must not open a section or a code block."""
    return "\\" + line if line.startswith(("# ", "## ", "```", "~~~")) else line
