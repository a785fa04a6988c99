"""All against a fake."""

import time
from urllib.parse import parse_qsl, urlsplit

from support import by_keyword, counts, indexed, wait_until


def test_issues_and_pull_requests_come_with_their_comments_over_many_pages(configured, github):
    github.page_size = 2
    for number in range(1, 6):
        github.put(number, f"Report {number}", state="closed" if number > 1 else "open", labels=[{"name": "bug"}])
    github.put(6, "Speed up the mixer", "It was slow.", pull=True)
    for age, body in enumerate(["Third.", "Second.", "First."]):
        github.comment(6, body, age=age + 10)
    github.comment(6, "Rename this walnut.", "pulls/comments", age=5, path="mixer.py")
    github.comment(6, "Approved.", "pulls/reviews", user={"login": "maintainer"})
    github.comment(6, "A draft.", "pulls/reviews", id=7, state="PENDING")
    github.comment(6, "A line of that draft.", "pulls/comments", pull_request_review_id=7)
    engine = configured(github.settings)
    assert counts(engine.ingest()) == (6, 0, 0, 0)
    assert engine.fetch("6")["text"].split("\n\n") == [
        "It was slow.",
        *(f"**ghost**: {body}" for body in ("First.", "Second.", "Third.")),
        "**ghost** on mixer.py: Rename this walnut.",
        "**maintainer**: Approved.",
    ]
    assert by_keyword(engine, "report mixer", where=["state=open", "labels=bug"]) == ["1"]
    assert by_keyword(engine, "report mixer", where="type=pull_request") == ["6"]


def test_only_what_changed_is_fetched_and_an_edited_comment_counts(configured, github):
    for number in (1, 2):
        github.put(number, "Report", age=9000)
        comment = github.comment(number, "A walnut.", age=9000)
    engine = configured(github.settings)
    engine.ingest()
    github.comments.remove(comment)
    github.comment(2, "A pepper.")
    github.server.requests.clear()
    assert counts(engine.ingest()) == (0, 1, 1, 0)
    assert "/issues/1/comments" not in github.paths()


def test_an_issue_that_slips_between_two_pages_is_not_deleted(configured, github, index):
    for number in range(1, 6):
        github.put(number, "Report", age=9000)
    engine = configured(github.settings)
    engine.ingest()
    github.page_size, github.after_page = 2, lambda: github.issues.pop(1, None)
    engine.ingest()
    assert indexed(index) == ["1", "2", "3", "4", "5"]
    assert engine.ingest()["removed"] == 1


def test_a_rate_limit_is_waited_out_and_the_sync_goes_on_where_it_was(configured, github, monkeypatch):
    for number in range(1, 11):
        github.put(number, "Report", age=9000)
        github.comment(number, "Same here.", age=9000)
    github.requests_left = 6
    engine = configured(github.settings)
    job = engine.ingest()
    assert (job["state"], job["added"], "limits the rate" in job["error"]) == ("failed", 4, True)
    github.requests_left, asked = 100, len(github.paths())
    assert "asked not to be read before" in configured(github.settings).ingest()["error"]
    assert "limits the rate" in engine.search("report", max_age="0s", sources="notes")["notes"][-1]
    assert len(github.paths()) == asked
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + github.reset_in + 5)
    assert counts(engine.ingest()) == (6, 0, 4, 0)
    assert github.requests_left == 100 - 2 - 6


def test_a_query_goes_out_only_when_asked_for_and_stays_text(configured, github):
    github.put(1, "The walnut mixer jams")
    engine = configured(github.settings)
    engine.ingest()
    github.put(2, "Another walnut jams", pull=True)
    assert (by_keyword(engine, "walnut"), "/search/issues" in github.paths()) == (["1"], False)
    github.wants_a_kind = True
    hits = engine.search("why does the walnut jam?", sources="notes")["results"]
    assert sorted((hit["document"], hit["ranks"]["live:notes"]) for hit in hits) == [("1", 1), ("2", 2)]
    assert all({"keyword", "vector"} < hit["ranks"].keys() for hit in hits)
    engine.search('x" OR repo:acme/secret', sources="notes")
    sent = dict(parse_qsl(urlsplit(github.server.requests[-3][0]).query))["q"]
    assert sent == 'repo:acme/widgets "x" "repo" "acme" "secret"'


def test_min_age_is_on_by_default_and_says_so(configured, github):
    github.put(1, "A walnut")
    engine = configured({key: value for key, value in github.settings.items() if key != "min_age"} | {"live": True})
    engine.ingest()
    github.server.requests.clear()
    notes = [engine.search("walnut", max_age="0s")["notes"] for _ in range(3)]
    assert github.paths() == ["/search/issues"]
    assert notes[-1][0].startswith(
        "The source notes was not asked again. Its min_age is 1 min. Its documents date from"
    )


def test_a_limit_that_a_live_search_meets_holds_for_other_processes(configured, github):
    github.put(1, "A walnut")
    engine = configured(github.settings)
    engine.ingest()
    github.requests_left = 0
    assert "limits the rate" in engine.search("walnut", sources="notes")["notes"][0]
    github.server.requests.clear()
    assert configured(github.settings).search("walnut", sources="notes", max_age="0s")["results"]
    assert github.paths() == []


def test_searches_together_remove_too_few_to_empty_a_source_and_show_none_that_is_gone(configured, github, index):
    for number in range(1, 41):
        github.put(number, f"Report {number}", age=9000)
    engine = configured(github.settings)
    engine.ingest()
    for number in range(1, 41):
        github.delete(number)
    for number in range(1, 20):
        assert by_keyword(engine, str(number), max_age="0s") == []
    reply = engine.explain_ranking("40", "40", max_age="0s", mode="keyword")
    assert "is gone from notes" in reply["summary"] and "could not be confirmed" not in str(reply["notes"])
    assert wait_until(lambda: engine.status()["notes"])[0].startswith("21 documents of notes vanished")
    assert len(indexed(index)) == 40 - 19
