"""Word processors' files and books, by way of HTML."""

import posixpath
import re
from html import escape
from io import BytesIO
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

import regex
from lxml import etree

from whyrank.extraction.extracted import Content, Extracted, RefusedError
from whyrank.extraction.markup import html_as_markdown
from whyrank.extraction.packed import local_name, opened, xml_in
from whyrank.text import decode

WORD_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level + 1}:fresh" for level in range(1, 6)),
        *(f"p.Heading{level} => h{level + 1}:fresh" for level in range(1, 6)),
    ]
)
WORD_TEXT_PART = re.compile(r"word/(?:document\d*|footnotes|endnotes)\.xml")
WORD_COMMENTS = "word/comments.xml"
FORMULA_SIGNS = {"num": "", "den": "/", "sup": "^", "sub": "_"}
ODT_TAGS = {"p": "p", "list": "ul", "list-item": "li", "table": "table", "table-row": "tr", "table-cell": "td"}
ODT_SPACES = {"s": " ", "tab": " ", "line-break": "<br>"}
ODT_UNSEEN = frozenset({"tracked-changes", "note-citation", "binary-data", "table-of-content"})
RTF_FOOTNOTE = regex.compile(
    r"\{\s*(?:\\\*)?\\footnote\b ?(?P<inner>(?:[^{}\\]++|\\.|\{(?&inner)\})*+)\}", regex.DOTALL
)
"""The library skips such a group, so it is made a plain one."""


def read_docx(content: Content) -> Extracted:
    import mammoth

    described = mammoth.images.img_element(lambda picture: {})
    html = mammoth.convert_to_html(_simplified(opened(content)), style_map=WORD_STYLES, convert_image=described)
    return _converted(html.value)


def read_odt(content: Content) -> Extracted:
    return _converted(_odt_as_html(xml_in(opened(content), "content.xml").find("{*}body")))


def read_rtf(content: Content) -> Extracted:
    from striprtf.striprtf import rtf_to_text

    if b"{\\rtf" not in content.data[:100]:
        raise ValueError("It has no RTF header.")
    source = RTF_FOOTNOTE.sub(r"{ [\g<inner>]}", content.data.decode("cp1252", errors="replace"))
    text = rtf_to_text(source, errors="replace")
    # RTF writes a character beyond the first plane as two halves.
    return Extracted(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), "text")


def read_epub(content: Content) -> Extracted:
    archive = opened(content)
    package_file = xml_in(archive, "META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package, folder = xml_in(archive, package_file), posixpath.dirname(package_file)
    files = {
        item.get("id"): posixpath.normpath(posixpath.join(folder, unquote(item.get("href"))))
        for item in package.iterfind(".//{*}item")
        if "html" in item.get("media-type", "") and "nav" not in item.get("properties", "").split()
    }
    chapters = [files[id_] for step in package.iterfind(".//{*}itemref") if (id_ := step.get("idref")) in files]
    if "META-INF/encryption.xml" in archive.namelist():  # It may list only fonts.
        locked = xml_in(archive, "META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        if {unquote(file.get("URI", "")) for file in locked} & set(chapters):
            raise RefusedError("encrypted with DRM")
    texts = [html_as_markdown(decode(archive.read(chapter)) or "") for chapter in chapters]
    text = "\n".join(text for text in texts if text.strip())
    return Extracted(text, title=package.findtext(".//{*}title") if text else None)


def _simplified(archive: ZipFile) -> BytesIO:
    """Without its pictures, and with plain runs in place of what mammoth would drop."""
    comments = _comments(archive)
    with ZipFile(file := BytesIO(), "w") as copy:
        for name in archive.namelist():
            if WORD_TEXT_PART.fullmatch(name):
                copy.writestr(name, etree.tostring(_with_plain_runs(_with_comments(xml_in(archive, name), comments))))
            elif name.endswith((".xml", ".rels")):
                copy.writestr(name, archive.read(name))
    return file


def _comments(archive: ZipFile) -> dict[str, str]:
    """By id."""
    if WORD_COMMENTS not in archive.namelist():
        return {}
    root, comments = xml_in(archive, WORD_COMMENTS), {}
    word = _namespace(root)
    for comment in root.iter(word + "comment"):
        paragraphs = (paragraph.iter(word + "t", word + "br", word + "tab") for paragraph in comment.iter(word + "p"))
        text = " ".join("".join(piece.text or " " for piece in pieces) for pieces in paragraphs)
        author = comment.get(word + "author")
        comments[comment.get(word + "id")] = f"Comment by {author}: {text}" if author else f"Comment: {text}"
    return comments


def _with_comments(root: Any, comments: dict[str, str]) -> Any:
    """Each follows its paragraph. Mammoth would put them all under the last heading."""
    word = _namespace(root)
    for mark in reversed(list(root.iter(word + "commentReference"))):
        paragraph = next(mark.iterancestors(word + "p"), None)
        if paragraph is not None and (text := comments.get(mark.get(word + "id"))):
            paragraph.addnext(added := etree.Element(word + "p"))
            etree.SubElement(etree.SubElement(added, word + "r"), word + "t").text = text
    return root


def _namespace(root: Any) -> str:
    return str(root.tag.removesuffix(local_name(root.tag)))


def _with_plain_runs(root: Any) -> Any:
    word = _namespace(root)
    for equation in list(root.iter("{*}oMath")):
        text = _formula(equation)
        equation.clear()
        equation.tag = word + "r"
        etree.SubElement(equation, word + "t").text = text
    for line_break in root.iter(word + "br", word + "cr", word + "ptab"):
        line_break.clear()
        line_break.tag = word + "br"
    etree.strip_elements(root, word + "rt", word + "rubyPr")
    etree.strip_tags(root, "{*}oMathPara", *(word + name for name in ("fldSimple", "dir", "bdo", "ruby", "rubyBase")))
    return root


def _formula(element: Any) -> str:
    """Without the signs, ½ would read as 12."""
    name = local_name(element.tag)
    inner = (element.text or "") if name == "t" else "".join(map(_formula, element))
    if name in FORMULA_SIGNS and inner:
        return FORMULA_SIGNS[name] + (inner if inner.isalnum() else f"({inner})")
    return {"d": f"({inner})", "rad": f"√({inner})"}.get(name, inner)


def _converted(html: str) -> Extracted:
    """Headings were moved down to leave the top level to a title. Without one they move up again."""
    if "<h1" not in html:
        html = re.sub(r"(</?h)([2-6])", lambda tag: f"{tag[1]}{int(tag[2]) - 1}", html)
    return Extracted(html_as_markdown(html))


def _odt_as_html(element: Any) -> str:
    name = local_name(element.tag)
    if name in ODT_SPACES or name in ODT_UNSEEN or element.prefix == "dc":
        return ODT_SPACES.get(name, "")
    attributes = {local_name(key): value for key, value in element.items()}
    tag = ODT_TAGS.get(name, "span")
    if name == "h":
        tag = f"h{min(int(attributes.get('outline-level', 1)) + 1, 6)}"
    elif attributes.get("style-name") == "Title":
        tag = "h1"
    inner = "".join(_odt_as_html(child) + escape(child.tail or "") for child in element)
    return f"<{tag}>{escape(element.text or '')}{inner}</{tag}>"
