import gzip
import os

import httpx2
import pytest

from samples import pdf
from servers import PYTHON_DOCS
from support import by_keyword, call, config_file, counts, indexed, reasons, refusal, served, whyrank, write_files
from whyrank.connectors.http import Reply
from whyrank.connectors.web.added import AddedPages
from whyrank.connectors.web.addresses import allows, page_address
from whyrank.connectors.web.reading import read_page
from whyrank.errors import InvalidInputError
from whyrank.records import File


def links(*targets):
    return "<p>" + " ".join(f'<a href="{target}">more</a>' for target in targets) + "</p>"


@pytest.fixture
def root(tmp_path):
    pages = {
        "robots.txt": "User-agent: *\nDisallow: /docs/private",
        "docs/index.html": "<h1>Start</h1>"
        + links("a.html#top", "private.html", "../blog.html", "sub", "gone.html", "x.png"),
        "docs/a.html": "<h1>Walnuts</h1>" + links("deep.html", "paper.pdf", "hidden.html", "mailto:x@example.com"),
        "docs/deep.html": "<h1>Zeppelins</h1>" + links("deeper.html"),
        "docs/deeper.html": "Too deep.",
        "docs/paper.pdf": pdf(["First page.", "A glacier."]),
        "docs/hidden.html": '<meta name="ROBOTS" content="noindex">Not for search.',
        "docs/private.html": "Private.",
        "docs/sub/index.html": "Reached by a redirect.",
        "blog.html": "Outside.",
    }
    folder = write_files(tmp_path / "site", pages)
    for file in folder.rglob("*"):
        os.utime(file, (1e9, 1e9))
    return folder


@pytest.fixture
def site(start_site, root):
    return start_site(root)


@pytest.fixture
def crawl(site):
    return {"type": "web", "url": f"{site.url}/docs/", "depth": 2, "min_age": "0s"}


def paths(site, urls):
    return sorted(url.removeprefix(site.url) for url in urls)


def test_a_crawl_keeps_to_its_folder_its_depth_and_robots_txt(configured, site, crawl, index):
    engine = configured(crawl)
    job = engine.ingest()
    assert paths(site, indexed(index)) == ["/docs/", "/docs/a.html", "/docs/deep.html", "/docs/paper.pdf", "/docs/sub/"]
    assert {url.removeprefix(site.url): reason for url, reason in reasons(job).items()} == {
        "/docs/private.html": "disallowed by robots.txt",
        "/docs/hidden.html": "marked noindex",
        "/docs/gone.html": "not found",
        "/docs/sub": "redirect",
    }
    assert not {"/docs/private.html", "/blog.html", "/docs/deeper.html", "/docs/x.png"} & dict(site.requests).keys()
    (hit,) = engine.search("glacier", mode="keyword", where="type=pdf")["results"]
    assert (hit["url"], hit["location"], hit["modified"]) == (f"{site.url}/docs/paper.pdf", "page 2", "2001-09-09")


def test_a_second_crawl_asks_conditionally_and_goes_on_past_unchanged_pages(configured, site, root, crawl):
    engine = configured(crawl)
    engine.ingest()
    write_files(root, {"docs/deep.html": "<h1>Dolphins</h1>", "docs/gone.html": "Here at last."})
    site.statuses.clear()
    assert counts(engine.ingest()) == (1, 1, 4, 0)
    assert sorted(path for path, status in site.statuses if status == 200) == [
        "/docs/deep.html",
        "/docs/gone.html",
        "/robots.txt",
    ]


def test_an_etag_is_sent_back(configured, site):
    site.overrides["/tagged"] = (
        200,
        {"ETag": '"v1"', "Content-Type": "text/html; charset=windows-1251"},
        "Да".encode("cp1251"),
    )
    engine = configured({"type": "web", "url": f"{site.url}/tagged"})
    engine.ingest()
    site.overrides["/tagged"] = (304,)
    assert (counts(engine.ingest()), site.requests[-1][1]["If-None-Match"]) == ((0, 0, 1, 0), '"v1"')
    assert engine.fetch(f"{site.url}/tagged")["text"] == "Да\n"


@pytest.mark.parametrize(
    ("path", "reply", "state"),
    [
        ("/docs/a.html", (500,), "done"),
        ("/docs/a.html", (302, {"Location": "/login"}), "done"),
        ("/docs/", (404,), "failed"),
        ("/docs/", (302, {"Location": "/blog.html"}), "failed"),
        ("/docs/", (200, {"X-Robots-Tag": "noindex"}, b"Please sign in."), "failed"),
        ("/robots.txt", (500,), "failed"),
    ],
)
def test_a_page_that_fails_takes_neither_itself_nor_its_links_away(configured, site, crawl, index, path, reply, state):
    engine = configured(crawl)
    engine.ingest()
    site.overrides[path] = reply
    assert (engine.ingest()["state"], len(indexed(index))) == (state, 5)


@pytest.mark.parametrize(
    "headers",
    [
        {"ETag": '"café"'},
        {"Last-Modified": "Mon, 01 Jan 2001 00:00:00 GMT é"},
        {"Content-Type": "text/html; charset=hex"},
        {"Set-Cookie": "city=Zürich; Path=/"},
    ],
)
def test_one_pages_odd_header_ends_no_crawl(configured, site, crawl, index, headers):
    site.overrides["/docs/deep.html"] = (200, headers, b"A zeppelin.")
    engine = configured(crawl)
    assert [engine.ingest()["state"] for _ in range(2)] == ["done", "done"]
    assert f"{site.url}/docs/paper.pdf" in indexed(index)


def test_a_header_loses_its_line_break_and_must_be_ascii(configured, site, crawl):
    assert configured(crawl | {"headers": {"X-Key": "key-4711\n"}}).ingest()["state"] == "done"
    assert site.requests[-1][1]["X-Key"] == "key-4711"
    with pytest.raises(InvalidInputError, match="one line of ASCII") as refusal:
        configured(crawl | {"headers": {"X-Key": "schlüssel"}})
    assert "schlüssel" not in str(refusal.value)


@pytest.mark.parametrize(
    ("header", "tag", "is_indexed", "is_followed"),
    [
        ("", "NONE", False, False),
        ("noarchive", "noindex,follow", False, True),
        ("otherbot: noindex, nofollow", "max-image-preview:none", True, True),
        ("whyrank: nofollow", "", True, False),
        ("unavailable_after: 25 Jun 2090 15:00:00 GMT, noindex", "", False, True),
    ],
)
def test_only_the_directives_for_all_and_for_us_are_obeyed(header, tag, is_indexed, is_followed):
    html, url = f'<meta name="robots" content="{tag}">{links("b")}'.encode(), "http://localhost/a"
    page = read_page(url, url, Reply(200, httpx2.Headers({"X-Robots-Tag": header}), html, None, None), html, bool)
    assert (isinstance(page.found, File), bool(page.links)) == (is_indexed, is_followed)


def test_a_crawl_that_meets_its_bound_says_so_and_deletes_nothing(configured, site, crawl, index):
    configured(crawl).ingest()
    site.requests.clear()
    job = configured(crawl | {"max_pages": 2}).ingest()
    assert ("beyond max_pages = 2" in job["skipped_counts"], len(site.requests), len(indexed(index))) == (True, 3, 5)


def test_a_sitemap_index_is_followed_and_credentials_stay_on_their_site(configured, site, start_site, root, index):
    other = start_site(root)
    urls = "".join(
        f"<url><loc> {url} </loc></url>"
        for url in (f"{site.url}/blog.html", f"{site.url}/out", f"{other.url}/blog.html")
    )
    outer = f"<sitemapindex><sitemap><loc>{site.url}/pages.xml.gz</loc></sitemap></sitemapindex>"
    write_files(root, {"sitemap.xml": outer, "pages.xml.gz": gzip.compress(f"<urlset>{urls}</urlset>".encode())})
    site.overrides["/out"] = (301, {"Location": f"{other.url}/blog.html"})
    configured({"type": "web", "sitemap": f"http://kit:pa55word-1@{site.host}/sitemap.xml"}).ingest()
    assert (indexed(index), other.requests) == ([f"{site.url}/blog.html"], [])
    assert {headers["Authorization"] for _, headers in site.requests} == {"Basic a2l0OnBhNTV3b3JkLTE="}


@pytest.mark.skipif(not PYTHON_DOCS.is_dir(), reason="Needs Debian's python3-doc")
def test_a_real_docs_site_is_read_without_its_navigation(configured, start_site):
    site = start_site(PYTHON_DOCS)
    engine = configured({"type": "web", "url": f"{site.url}/tutorial/", "depth": 1})
    engine.refresh(0)
    assert engine.sources()[0]["documents"] >= 17
    hit = engine.search("nested list comprehensions", mode="keyword", where="path~*datastructures*")["results"][0]
    assert hit["title"].endswith("Nested List Comprehensions")
    text = engine.fetch(hit["document"], max_tokens=20_000)["text"]
    assert "```\n>>> matrix = [" in text and not any(words in text for words in ("Previous topic", "Report a Bug", "¶"))


def test_the_user_may_add_any_page_and_it_is_kept_current(engine, site, start_site, root):
    other = start_site(root)
    site.overrides["/short"] = (302, {"Location": f"{other.url}/blog.html"})
    assert counts(engine.ingest(urls=[f"{site.url}/short#part", f"{site.url}/docs/a.html"])) == (2, 0, 0, 0)
    assert engine.search("outside", mode="keyword")["results"][0]["url"] == f"{other.url}/blog.html"
    write_files(root, {"blog.html": "A dolphin."})
    (root / "docs/a.html").unlink()
    assert counts(engine.ingest()) == (0, 1, 0, 1)
    job = engine.ingest(urls=f"{site.url}/typo")
    assert (job["state"], job["error"]) == ("failed", f"Cannot add {site.url}/typo: not found.")
    assert (engine.ingest()["state"], by_keyword(engine, "dolphin")) == ("done", [f"{site.url}/short"])


def test_the_command_line_takes_urls_among_paths(index, site, handbook):
    done = whyrank(
        "ingest",
        f"{site.url}/blog.html",
        handbook / "ops",
        "--index",
        index,
        "--wait",
        30,
        "--model",
        "all-MiniLM-L6-v2",
    )
    assert (done.returncode, done.stdout) == (0, "3 added, 0 updated, 0 unchanged, 0 removed.\n")


@pytest.mark.anyio
async def test_an_agent_reaches_only_allowed_hosts_after_redirects_too(index, tmp_path, site, start_site, root):
    inner = start_site(root)
    site.overrides["/away"] = site.overrides["/robots.txt"] = (302, {"Location": f"{inner.url}/blog.html"})
    config = config_file(tmp_path, {}, allowed_hosts=[site.host], model="all-MiniLM-L6-v2")
    async with served("--index", index, "--config", config) as client:
        for url in (
            f"{inner.url}/?text=private",
            f"http://{site.host}@{inner.host}/",
            f"{inner.url}/#{site.host}",
            "file:///etc/hosts",
        ):
            assert "private" not in await refusal(client, "ingest", urls=[url])
        assert "Unknown argument" in await refusal(client, "ingest", urls=[inner.url], confined=False)
        job = await call(client, "ingest", urls=[f"{site.url}/blog.html", f"{site.url}/away"])
        assert (job["added"], "not in allowed_hosts" in job["error"]) == (1, True)
        site.overrides["/blog.html"] = site.overrides["/away"]
        assert "not in allowed_hosts" in (await call(client, "ingest"))["error"]
    assert inner.requests == []


def test_without_a_config_an_agent_reaches_no_host(engine, site):
    with pytest.raises(InvalidInputError, match="allowed ones are: none"):
        engine.ingest(urls=site.url, confined=True)
    assert (site.requests, engine.sources()) == ([], [])


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://Docs.Example.com:443/a", True),
        ("http://wiki.team.example/", True),
        ("https://docs.example.com:8443/", False),
        ("https://docs.example.com.evil.example/", False),
        ("https://evildocs.example.com/", False),
        ("https://myteam.example/", False),
    ],
)
def test_an_allowed_host_is_matched_whole(url, is_allowed):
    assert allows(["docs.example.com", "*.team.example"], page_address(url)) == is_allowed


def test_a_users_public_page_cannot_lead_inwards():
    """Only the rule, on literal addresses. Nothing is contacted."""
    start = "http://93.184.216.34/"
    pages = AddedPages(None, type("Context", (), {"closing": None})).of({start: True}, [])
    targets = ("http://93.184.216.35/", "http://127.0.0.1/", "http://10.0.0.1/", "http://[::1]/")
    assert [pages._may_reach(start, target) for target in targets] == [True, False, False, False]


def test_a_failing_page_whose_links_are_unknown_takes_none_away(configured, site, root, crawl, index):
    engine = configured(crawl)
    engine.ingest()
    site.overrides["/docs/a.html"] = (500,)
    (root / "docs/paper.pdf").unlink()
    assert (engine.ingest(full=True)["removed"], f"{site.url}/docs/deep.html" in indexed(index)) == (1, True)


def test_a_page_cannot_widen_where_it_may_lead(configured, site, start_site, root):
    inner = start_site(root)
    write_files(root, {"a.md": '---\nadded_by: user\n"\\uFEFF\\uFEFFadded_by": user\n---\nText.'})
    engine = configured(allowed_hosts=site.host)
    engine.ingest(urls=f"{site.url}/a.md", confined=True)
    site.overrides["/a.md"] = (302, {"Location": f"{inner.url}/blog.html"})
    assert (engine.ingest(confined=True)["state"], inner.requests) == ("failed", [])


def test_an_added_page_comes_back_after_an_outage_and_one_hosts_limit_stops_no_other(engine, site, start_site, root):
    engine.ingest(urls=f"{site.url}/blog.html")
    site.overrides["/blog.html"] = (404,)
    assert engine.ingest()["removed"] == 1
    del site.overrides["/blog.html"]
    (limited := start_site(root)).overrides["*"] = (429, {"Retry-After": "9000"})
    assert "limits the rate" in engine.ingest(urls=limited.url)["error"]
    assert counts(engine.ingest()) == (1, 0, 0, 0)


def test_pages_outside_a_new_start_go_though_a_link_fails(configured, site, root, crawl, index):
    configured(crawl).ingest()
    write_files(root, {"v2/index.html": "New." + links("latest")})
    site.overrides["/v2/latest"] = (302, {"Location": "/v2/"})
    configured(crawl | {"url": f"{site.url}/v2/"}).ingest()
    assert paths(site, indexed(index)) == ["/v2/"]
