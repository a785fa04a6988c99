"""Telling HTML that is source code, such as a template, from a page that is meant to be read."""

import re

QUOTING = re.compile(
    r"(<(pre|code|tt|kbd|samp|xmp|textarea|script|style|template|math)(?:\s[^<>]*)?(?<!/)>).*?(?:</\2\s*>|\Z)"
    r"|\\\([^<>]{0,1000}?\\\)|\\\[[^<>]{0,1000}?\\\]"  # TeX
    r"""|<!--.*?(?:-->|\Z)|\sdata-[\w-]+=(?:"[^"]*"|'[^']*')""",
    re.IGNORECASE | re.DOTALL,
)
"""Where a finished page may hold template syntax too. The group is the opening tag, whose attributes still count."""
WHOLE_PAGE = re.compile(r"<(?:!doctype|html|head|body)[\s>]", re.IGNORECASE)
TAG = re.compile(r"<[^<>]*>")
FILLED_IN = re.compile(
    r"""\{%[-+~]?\s*[a-z][^%]{0,500}+% | \{\#\s[^\#]{0,500}+\#\}        # Django, Jinja, Liquid, Twig
      | (?<![\\^_}{])\{\{[-~{]?\s*+[\w.$\#/>!@&('"][^{}\\]{0,500}+\}\}  # Also Handlebars, Go and Angular, but not TeX
      | <%[-=@\#\s] | <\?(?:php|=) | <\#[a-z]                           # ERB, EJS, JSP, PHP, FreeMarker
      | \s(?:th|tal):[a-z]+=["'] | \s\*ng[A-Z]\w+=["']                  # Thymeleaf, Zope, Angular
    """,
    re.VERBOSE,
)
"""What is gone from a page by the time that anyone reads it."""
BINDING = re.compile(
    r"""<(?:ng-[a-z]|router-outlet|template[\s>]|script\s[^<>]{0,200}text/[\w-]*(?:template|handlebars))
      | <[a-z][^<>]{0,1000}?\s(?:\[\(?[\w.-]+\)?\] | \([\w.]+\) | (?:ng-|v-|[:@*])[a-z][\w:.-]*)=["']
      | @(?:if|for|switch)\ ?\([^\n]{1,200}\)\s*\{
    """,
    re.VERBOSE,
)
"""Of Angular, Vue and their kin. A saved page may keep these, so they count only in a fragment."""
MOST_TEXT_A_MARK = 500
"""In characters. A page with more merely mentions the syntax."""
INLINED = re.compile(r"base64,[\w+/=]+")
LARGEST_WRITTEN_BY_HAND = 50_000


def is_template(html: str) -> bool:
    markup = QUOTING.sub(r"\1", html)
    if FILLED_IN.match(markup.lstrip()) or (not WHOLE_PAGE.search(markup) and BINDING.search(markup)):
        return True
    if len(html) > LARGEST_WRITTEN_BY_HAND and 2 * len(INLINED.sub("", markup)) < len(html):
        return False  # A report that brings its scripts and pictures along.
    marks = len(FILLED_IN.findall(markup))
    return bool(marks) and marks * MOST_TEXT_A_MARK >= len(" ".join(TAG.sub(" ", markup).split()))
