"""HTML as Markdown that keeps the headings, lists, tables and code, and drops the links' addresses."""

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from whyrank.extraction.extracted import Content, Extracted
from whyrank.text import single_line

UNSEEN = "script, style, template, svg, iframe, select"
HIDDEN = ":is([style*='display:none'], [style*='display: none']):not([role=tabpanel], [class*=tab-])"
NAVIGATION = (
    "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=menu], [role=menubar], dialog,"
    " .headerlink, .hash-link, .mw-editsection"
)
PAGE_FRAME = "header, footer, #footer, .footer"
NAVIGATION_WORD = re.compile(r"nav|menu|sidebar|crumb|(?<![a-z])toc(?![a-z])", re.IGNORECASE)
WHOLE_PAGE, MERE_GREETING = 0.9, 0.1
"""Shares of the page's text."""
BLOCKS = frozenset(
    """address article aside blockquote caption dd details div dl dt fieldset figcaption figure footer form header hr
    main ol p section summary table ul""".split()  # noqa: SIM905
)
HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
LONGEST_CELL = 600
"""A table with a longer one lays out the page, and its cells are read as blocks."""
SELF_CLOSED = re.compile(r"<(script|title|style|iframe|textarea|a)\b([^<>]*)/>", re.IGNORECASE)


def read_html(content: Content) -> Extracted:
    page = parsed(content.text())
    title = page.css_first("head > title")
    body = _without_navigation(page)
    named = single_line(title.text()) if title else ""
    tops = [single_line(top.text()) for top in body.css("h1")]
    # The page's title adds the site's name to its own, and on some sites the top heading is that name.
    is_own = len(tops) == 1 and tops[0].casefold() in named.casefold()
    return Extracted(as_markdown(body), title=None if is_own else named or None)


def html_as_markdown(html: str) -> str:
    """All of it, for a mail or a book, which have no navigation to drop."""
    page = parsed(html)
    return as_markdown(page.body) if page.body else ""


def parsed(html: str) -> LexborHTMLParser:
    page = LexborHTMLParser(SELF_CLOSED.sub(r"<\1\2></\1>", html))  # In HTML, XHTML's <title/> would never end.
    for node in page.css(UNSEEN):
        node.remove(recursive=False)
    if page.body:
        _remove_unless_all(page.body.css(HIDDEN), page.body)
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
            if tag in HEADINGS or tag == "li":
                yield HEADINGS.get(tag, "-") + " ", "marker"
                waiting.append(("", "marker"))
            elif tag in BLOCKS or tag in ("td", "th"):
                yield "", "block"
                waiting.append(("", "block"))
            waiting += reversed(list(node.iter(include_text=True)))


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


def _without_navigation(page: LexborHTMLParser) -> LexborNode:
    mains = [main for main in page.css("main, [role=main]") if main.text(strip=True)]
    body = page.body or page.root
    assert body
    is_one = mains and all(_lies_in(main, mains[0]) for main in mains[1:])
    if is_one and _size(mains[0]) > MERE_GREETING * (_size(body) - sum(map(_size, body.css("a[href]")))):
        body = mains[0]
    frame = [node for node in body.css(PAGE_FRAME) if not node.css_first("h1, h2") and not _is_in_content(node)]
    link_lists = [node for node in body.css("aside, [class], [id]") if _is_list_of_links(node)]
    named = [node for node in body.css(NAVIGATION) if not node.css_first("article, main, h1 ~ p")]
    menus = [node for node in named if _is_mostly_links(node)]
    _remove_unless_all(frame + link_lists + named, body)
    for menu in menus:  # However much of a short page it is.
        menu.remove(recursive=False)
    return body


def _remove_unless_all(nodes: list[LexborNode], body: LexborNode) -> None:
    """A tag that was never closed, or a wrapper that a script reveals, may hold the whole page."""
    most = WHOLE_PAGE * _size(body)
    for node in [node for node in nodes if _size(node) < most]:
        if node.mem_id != body.mem_id:
            node.remove(recursive=False)


def _size(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _above(node: LexborNode) -> Iterator[LexborNode]:
    while parent := node.parent:
        yield (node := parent)


def _lies_in(node: LexborNode, outer: LexborNode) -> bool:
    return any(parent.mem_id == outer.mem_id for parent in _above(node)) or node.mem_id == outer.mem_id


def _is_in_content(node: LexborNode) -> bool:
    return any(parent.tag in ("article", "main", "section", "blockquote") for parent in _above(node))


def _is_list_of_links(node: LexborNode) -> bool:
    names = f"{node.attributes.get('class')} {node.attributes.get('id')}"
    if node.tag != "aside" and not NAVIGATION_WORD.search(names):
        return False
    return _is_mostly_links(node) and not node.css_first("article, main, h1")


def _is_mostly_links(node: LexborNode) -> bool:
    links = node.css("a[href]")
    return len(links) > 1 and 2 * sum(map(_size, links)) > _size(node)
