"""The page, in a real Chromium."""

import json
import shlex
import signal
import subprocess
from contextlib import contextmanager

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import HANDBOOK
from servers import program
from support import MODEL, WHYRANK, config_file, whyrank_json, write_files
from team import bearer
from whyrank.engine import Engine

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
SCRIPT_URL = "javascript:alert(1)"
QUERY = "money returned for a container"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "Debian's chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """It fails its test on a script's error, a breach of the page's policy, an alert or a request to another host."""
    with browser.new_context(viewport={"width": 1300, "height": 900}, reduced_motion="reduce") as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "status of 4" in message.text or faults.append(message.text))
        page.on("dialog", lambda dialog: (dialog.type == "beforeunload" or faults.append(dialog), dialog.accept()))
        page.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        assert faults == []


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    folder = write_files(root / "handbook", HANDBOOK | {"logo.png": b"\x89PNG\0"})
    config = config_file(root, {"handbook": {"path": folder, "every": "1h"}, "archive": {"path": root / "gone"}})
    hostile = {"id": MARKUP, "title": MARKUP, "text": f"A zeppelin 🙂 {MARKUP} zeppelin.", "url": SCRIPT_URL}
    with Engine(root / "index", config=config, model=MODEL) as engine:
        engine.ingest(sync=["handbook", "archive"], documents=[hostile | {"metadata": {"a&amp;b": 1}}])
    return ["--index", str(root / "index"), "--config", str(config)]


@contextmanager
def ui(flags):
    """Yields a function that gives the next link."""
    with subprocess.Popen([*WHYRANK, "ui", "--no-browser", *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def next_link(flags):
    with ui(flags) as links:
        yield links


@pytest.fixture
def opened(page, next_link):
    page.goto(next_link())
    expect(page.get_by_role("searchbox", name="Query")).to_be_focused()
    expect(page.locator("#start")).to_contain_text("Search 6 documents")
    ask(page, "search", query="ready", mode="vector")
    return page


def ask(page, name, **arguments):
    headers = bearer(page.evaluate("sessionStorage.token"))
    return httpx2.post(f"{page.url}api/{name}", json=arguments, headers=headers, timeout=120).json()


def search(page, query):
    with page.expect_response("**/api/compare"):
        page.get_by_role("searchbox", name="Query").fill(query)
    expect(page.locator("#ranking")).to_have_attribute("aria-busy", "false")


def shows(page, column, **arguments):
    hits = ask(page, "search", query=QUERY, limit=10, max_tokens=20_000, **arguments)["results"]
    cards = page.locator(f"#{column}-list .card")
    expect(cards).to_have_count(len(hits))
    for at, hit in enumerate(hits):
        expect(cards.nth(at)).to_have_attribute("data-id", hit["id"])
    return [hit["id"] for hit in hits]


def test_a_key_works_once_and_nothing_else_opens_the_owners_page(page, next_link, flags):
    link = next_link()
    address, key = link.split("#key=")
    team_token = whyrank_json("token", "add", "kit", *flags)["token"]
    assert address.startswith("http://127.0.0.1:")
    for token in (key, team_token):
        assert httpx2.post(f"{address}api/status", headers=bearer(token)).status_code == 401
    page.goto(link)
    expect(page.locator("#name")).to_have_text("Owner")
    assert (page.url, ask(page, "forget", source="handbook")["error"]) == (address, "forbidden")
    page.reload()
    expect(page.locator("#name")).to_have_text("Owner")
    other = page.context.new_page()
    other.goto(link)
    expect(other.get_by_role("alert")).to_contain_text("This link has been used")


def test_the_lists_stand_side_by_side_with_lines_bars_and_highlights(opened):
    search(opened, QUERY)
    for column, mode in (("keyword", "keyword"), ("fused", "hybrid"), ("vector", "vector")):
        shows(opened, column, mode=mode)
    assert set(opened.locator("#fused-list mark").all_inner_texts()) >= {"money", "returned", "container"}
    hits = ask(opened, "explain_ranking", query=QUERY, limit=10, max_tokens=20_000)["results"]
    widths = []
    for hit in hits:
        card = opened.locator(f"#fused-list [data-id='{hit['id']}']")
        pieces = [piece.bounding_box()["width"] for piece in card.locator(".bar i:not(.against)").all()]
        widths += zip(pieces, [part["contribution"] for part in hit["parts"] if part["contribution"] > 0], strict=True)
        for column in ("keyword", "vector"):
            line = opened.locator(f"#lines .{column}[data-id='{hit['id']}']")
            is_listed = any(part["name"] == column and part["rank"] for part in hit["parts"])
            assert line.count() == is_listed
            if is_listed:
                boxes = [card.bounding_box(), opened.locator(f"#{column}-list [data-id='{hit['id']}']").bounding_box()]
                assert line.bounding_box()["height"] == pytest.approx(abs(boxes[0]["y"] - boxes[1]["y"]), abs=8)
    scale = max(widths)[0] / max(widths)[1]
    assert [width for width, _ in widths] == pytest.approx([scale * value for _, value in widths], abs=2)


def test_alpha_method_and_filters_change_the_order(opened):
    search(opened, QUERY)
    orders = [shows(opened, "fused")]
    for key, alpha in (("Home", 0), ("End", 1)):
        opened.get_by_role("slider").press(key)
        orders.append(shows(opened, "fused", alpha=alpha))
    assert orders[1] != orders[2]
    opened.get_by_role("button", name="Reset").click()
    opened.get_by_label("rrf").check()
    expect(opened.locator("#method")).to_have_text("rrf")
    shows(opened, "fused", fusion="rrf")
    opened.get_by_label("Filter").fill("colour=red")
    opened.keyboard.press("Enter")
    expect(opened.locator("#problem")).to_contain_text("Unknown field colour")
    expect(opened.get_by_label("Filter")).to_have_value("colour=red")
    opened.get_by_label("Filter").fill("type=md")
    opened.keyboard.press("Enter")
    shows(opened, "fused", fusion="rrf", where=["type=md"])
    opened.get_by_role("button", name="Remove type=md").click()
    shows(opened, "fused", fusion="rrf")


def test_it_says_why_a_document_is_missing_and_tries_the_remedy(opened):
    opened.get_by_label("Filter").fill("type=md")
    opened.keyboard.press("Enter")
    search(opened, "tomatoes")
    for target, fate in (
        ("logo.png", "Skipped"),
        ("nothing.md", "Not indexed"),
        ("kitchen.txt", "Shut out by a filter"),
    ):
        opened.get_by_label("Why is a document missing?").fill(target)
        opened.keyboard.press("Enter")
        expect(opened.locator("#fate")).to_contain_text(fate)
    opened.route(
        "**/api/compare", lambda route: route.fulfill(status=429, json={"error_description": "Wait."}), times=1
    )
    opened.get_by_role("searchbox", name="Query").fill("basil")
    expect(opened.locator("#problem")).to_have_text("Wait.")
    expect(opened.locator("#board")).to_be_hidden()
    search(opened, "tomatoes")
    opened.get_by_role("button", name="Try that").click()
    expect(opened.locator("#fate")).to_contain_text("Result 1")
    expect(opened.locator("#fused-list .target")).to_contain_text("kitchen.txt")


def test_by_keyboard_alone_results_are_marked_and_saved_for_eval(opened, tmp_path):
    def press(*keys):
        for key in keys:
            opened.keyboard.press(key)

    for query, document in (("tomatoes  with basil", "kitchen.txt"), ('=invoice, "by email"', "billing/invoices.md")):
        opened.keyboard.type(query)
        press("ArrowDown")
        expect(opened.locator("#fused-list .card:focus-within")).to_contain_text(document)
        press("ArrowLeft", "r", "ArrowRight", "ArrowDown", "r", "r", "ArrowUp", "Enter")
        expect(opened.get_by_role("dialog").locator("pre")).to_have_text(HANDBOOK[document])
        expect(opened.get_by_role("dialog").get_by_role("button", pressed=True)).to_be_visible()
        press("Escape", "/")
    opened.reload()
    expect(opened.locator("#judged")).to_have_text("2")
    press("Shift+Tab", "Enter", "Tab", "Tab")
    with opened.expect_download() as saving:
        press("Enter")
    saving.value.save_as(file := tmp_path / "judgments.jsonl")
    assert [json.loads(line)["document"] for line in file.read_text().splitlines()] == [
        "kitchen.txt",
        "billing/invoices.md",
    ]
    reply = whyrank_json(
        *shlex.split(opened.locator("#commands code").first.inner_text())[1:], "--no-rerank", cwd=tmp_path
    )
    assert (reply["queries"], reply["unmatched"]) == (2, [])
    opened.get_by_role("button", name="Remove kitchen.txt").click()
    opened.locator("#load-file").set_input_files(file)
    expect(opened.locator("#marks li")).to_have_count(2)


def test_sources_show_freshness_errors_and_skipped_files(opened):
    opened.get_by_role("button", name="Sources").click()
    handbook, archive, inline = (opened.locator("#sources article").nth(at) for at in range(3))
    for words in ("Synced", "Next sync", "logo.png"):
        expect(handbook).to_contain_text(words)
    expect(archive).to_contain_text("Failing")
    expect(archive.locator(".problem")).to_contain_text("gone")
    expect(inline).to_contain_text("a&amp;b")


def test_text_titles_and_urls_stay_text(opened):
    search(opened, f"zeppelin {MARKUP}")
    opened.get_by_label("Why is a document missing?").fill(MARKUP)
    opened.keyboard.press("Enter")
    expect(opened.locator("#fate")).to_contain_text(MARKUP)
    card = opened.locator("#fused-list .card").first
    expect(card.locator(".text")).to_have_text(f"A zeppelin 🙂 {MARKUP} zeppelin.")
    expect(card.locator("mark").last).to_have_text("zeppelin")
    card.locator(".relevant").click()
    card.locator(".open").click()
    for text in (MARKUP, SCRIPT_URL):
        expect(opened.get_by_role("dialog")).to_contain_text(text)
    assert (opened.locator("img").count(), opened.locator("a").count()) == (1, 0)


def test_it_fits_a_narrow_window_and_follows_the_colour_scheme(opened):
    search(opened, QUERY)
    opened.set_viewport_size({"width": 340, "height": 700})
    for name in ("Keyword", "Vector", "Fused"):
        opened.get_by_role("radio", name=name).check()
        expect(opened.locator(f"#{name.lower()}-list .text").first).to_be_visible()
        assert opened.locator("#board .text:visible").count() == opened.locator(f"#{name.lower()}-list .text").count()
    for view in ("Ranking", "Sources", "Judgments"):
        opened.get_by_role("button", name=view).click()
        assert opened.evaluate("document.documentElement.scrollWidth <= innerWidth")
    red_of_text = "+getComputedStyle(document.body).color.match(/\\d+/)[0]"
    in_light = opened.evaluate(red_of_text)
    opened.emulate_media(color_scheme="dark")
    assert in_light < 60 < 200 < opened.evaluate(red_of_text)


def test_a_team_member_signs_in_and_sees_their_part_until_revoked(page, engine, serve_team):
    engine.ingest(
        documents=[{"id": to, "text": f"A walnut for {to}.", "readers": [f"user:{to}"]} for to in ("kit", "sam")]
    )
    team = serve_team(engine)
    page.goto(team.url)
    for token in ("wrong", team.member("kit").token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#refused" if token == "wrong" else "#name")).to_contain_text(
            "unknown" if token == "wrong" else "kit"
        )
    expect(page.locator("#start")).to_contain_text("Search 1 document in 1 source")
    search(page, "walnut")
    expect(page.locator("#fused-list .text")).to_have_text(["A walnut for kit."])
    page.locator("#fused-list .relevant").click()
    engine.tokens.revoke("kit")
    page.get_by_role("searchbox", name="Query").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.locator("#waiting")).to_be_visible()
    assert "walnut" not in page.content()
