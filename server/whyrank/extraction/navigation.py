"""What a web page holds beside its content: menus, banners, footers and hidden parts."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

HIDDEN = ":is([style*='display:none'], [style*='display: none']):not([role=tabpanel], [class*=tab-])"
NAVIGATION = (
    "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=menu], [role=menubar], dialog,"
    " .headerlink, .hash-link, .mw-editsection,"
    " .navheader, .navfooter, table[summary^='Navigation '],"  # DocBook's
    " .nav-panel, div.header:has(> p > a[accesskey])"  # Texinfo's
)
LINKS_IN_HEADINGS = ", ".join(f"h{level} a[href^='#']" for level in range(1, 7))
"""Not with `:is()`, after which Lexbor finds only children."""
PERMALINK_SIGNS = ("#", "¶", "§")
PAGE_FRAME = "header, footer, #footer, .footer"
NAVIGATION_WORD = re.compile(r"nav|menu|sidebar|crumb|(?<![a-z])toc(?![a-z])", re.IGNORECASE)
WHOLE_PAGE, MERE_GREETING = 0.9, 0.1
"""Shares of the page's text."""


def remove_hidden(body: LexborNode) -> None:
    _remove_unless_all(body.css(HIDDEN), body)


def without_navigation(page: LexborHTMLParser) -> LexborNode:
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
    permalinks = [link for link in body.css(LINKS_IN_HEADINGS) if link.text(strip=True) in PERMALINK_SIGNS]
    _remove_unless_all(frame + link_lists + named + permalinks, body)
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
