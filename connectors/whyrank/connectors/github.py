"""A repository's issues and pull requests, each with its comments, through GitHub's REST API."""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, zip_longest
from typing import Annotated, Any
from urllib.parse import urlencode, urljoin

from pydantic import Field

from whyrank.analysis.query import FILLER
from whyrank.arguments import Duration, Name
from whyrank.background import side_by_side
from whyrank.connectors.http import USUAL_WAIT, Http, Reply
from whyrank.filters import format_instant
from whyrank.protocol import Checkpoint, Connector, Context, Deleted, Document, Entry, Found, Settings, SourceError

PAGE_SIZE = 100
OVERLAP_SECONDS = 60
MOST_REDIRECTS = 3
MOST_ABSENT_CONFIRMED = 100
LONGEST_SEARCH = 200
SEARCH_WORD = re.compile(r"\w(?:[\w.'-]*\w)?")
GONE = (404, 410)
SECONDS_A_THOUSAND = 900
"""Between listings, which keeps them to about 40 requests an hour."""

Json = dict[str, Any]


class GitHubSettings(Settings):
    repo: Annotated[str, Field(pattern=r"^[\w-][\w.-]*/[\w.-]+$", examples=["owner/name"])]
    token: Name | None = None
    api_url: Annotated[str, Field(pattern=r"^https?://[^@]+$", examples=["https://HOST/api/v3"])] = (
        "https://api.github.com"
    )
    min_age: Duration = "1m"

    def address(self) -> Any:
        return [self.api_url, self.repo.lower()]


class GitHubConnector(Connector):
    Settings = GitHubSettings
    reads_at_once = 4
    settings: GitHubSettings

    def __init__(self, settings: GitHubSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = settings.api_url.rstrip("/") + "/"
        self._repo = f"{self._api}repos/{settings.repo}"
        self._http = Http(context.closing)
        self._search_http = Http(context.closing)  # Searches have a rate limit of their own.

    def listing(self) -> Iterator[Found | Checkpoint]:
        started, listed = self._now(), set()
        for issue in self._pages(f"{self._repo}/issues", state="all", sort="created", direction="asc"):
            listed.add(str(issue["number"]))
            yield self._if_changed(issue)
        # A deletion during the listing moves the later pages up, so one that is missing may merely have slipped by.
        absent = sorted(set(self.context.indexed_ids()) - listed)
        yield from self.read_many(absent if len(absent) <= MOST_ABSENT_CONFIRMED else [])
        yield Checkpoint(started)

    def changes(self, cursor: float) -> Iterator[Found | Checkpoint]:
        started, since = self._now(), format_instant(cursor - OVERLAP_SECONDS)
        # Editing a comment need not move its issue's time.
        commented = {
            comment[key].rpartition("/")[2]
            for kind, key in (("issues", "issue_url"), ("pulls", "pull_request_url"))
            for comment in self._pages(f"{self._repo}/{kind}/comments", since=since)
        }
        for issue in self._pages(f"{self._repo}/issues", state="all", sort="updated", direction="desc", since=since):
            yield self._document(issue) if str(issue["number"]) in commented else self._if_changed(issue)
            commented.discard(str(issue["number"]))
        for number in sorted(commented):
            yield self._document(current) if (current := self._issue(number)) else Deleted(number)
        yield Checkpoint(started)

    def read(self, id: str) -> Found:
        return self._if_changed(issue) if (issue := self._issue(id)) else Deleted(id)

    def search(self, query: str, limit: int) -> Iterator[Found]:
        """Each word is quoted, so that none can be a qualifier. GitHub wants all of them, so fillers are dropped."""
        words = SEARCH_WORD.findall(query)
        terms = " ".join(f'"{word}"' for word in [word for word in words if word.lower() not in FILLER] or words)
        if len(terms) > LONGEST_SEARCH:
            terms = terms[:LONGEST_SEARCH].rpartition(" ")[0]
        if not terms:
            return
        found = self._search(terms, limit, (422,))
        if found is None:  # Some kinds of token must ask for one kind at a time.
            kinds = (self._search(f"{terms} is:{kind}", limit, ()) or [] for kind in ("issue", "pull-request"))
            found = list(filter(None, chain.from_iterable(zip_longest(*kinds))))
        own = [issue for issue in found if issue["repository_url"].lower().endswith(f"/{self.settings.repo.lower()}")]
        yield from side_by_side(self._searched, own[:limit], self.reads_at_once)

    def check(self) -> str:
        reply = self._get(f"{self._repo}/issues?per_page=1")
        left = reply.headers.get("x-ratelimit-remaining")
        return "Its issues can be read." + (f" {left} requests are left this hour." if left else "")

    def seconds_between_listings(self, documents: int) -> float:
        return documents // 1000 * SECONDS_A_THOUSAND

    def close(self) -> None:
        self._http.close()
        self._search_http.close()

    def _searched(self, issue: Json) -> Found:
        """The search index may trail, so an issue that differs from ours is fetched as it is now."""
        id_, version = str(issue["number"]), _version(issue)
        return Entry(id_, version) if self.context.version_of(id_) == version else self.read(id_)

    def _search(self, terms: str, limit: int, expected: tuple[int, ...]) -> list[Json] | None:
        query = urlencode({"q": f"repo:{self.settings.repo} {terms}", "per_page": limit})
        reply = self._get(f"{self._api}search/issues?{query}", expected, self._search_http)
        return None if reply.status in expected else list(_json(reply)["items"])

    def _issue(self, number: str) -> Json | None:
        reply = self._get(f"{self._repo}/issues/{int(number)}", GONE)
        issue: Json | None = None if reply.status in GONE else _json(reply)
        if issue and issue["repository_url"].lower() == self._repo.lower():
            return issue
        # This raises if it is the whole repository that we can no longer see, and tells its name if that changed.
        repository = _json(self._get(self._repo))
        return issue if issue and issue["repository_url"] == repository["url"] else None

    def _if_changed(self, issue: Json) -> Entry | Document:
        id_, version = str(issue["number"]), _version(issue)
        return Entry(id_, version) if self.context.version_of(id_) == version else self._document(issue)

    def _document(self, issue: Json) -> Document:
        number, pull = issue["number"], issue.get("pull_request")
        lists = [f"issues/{number}/comments"] * bool(issue["comments"])
        lists += [f"pulls/{number}/reviews", f"pulls/{number}/comments"] * bool(pull)
        comments = _published([comment for path in lists for comment in self._pages(f"{self._repo}/{path}", GONE)])
        comments.sort(key=lambda comment: comment.get("created_at") or comment.get("submitted_at") or "")
        blocks = [issue.get("body") or ""]
        for comment in comments:
            place = f" on {comment['path']}" if "path" in comment else ""
            blocks.append(f"**{_login(comment['user'])}**{place}: {comment['body']}")
        fields = {
            "type": "pull_request" if pull else "issue",
            "number": number,
            "state": issue["state"],
            "merged": bool(pull.get("merged_at")) if pull else None,
            "author": _login(issue["user"]),
            "labels": _labels(issue),
            "assignees": [_login(user) for user in issue.get("assignees") or ()],
            "milestone": (issue.get("milestone") or {}).get("title"),
            "created": issue["created_at"],
        }
        text, modified = "\n\n".join(filter(None, blocks)), datetime.fromisoformat(issue["updated_at"]).timestamp()
        return Document(str(number), text, issue["title"], issue["html_url"], modified, fields, version=_version(issue))

    def _now(self) -> float:
        """By GitHub's clock. It also shows that the repository can still be seen."""
        return self._get(self._repo).time("date") or time.time()

    def _pages(self, url: str, expected: tuple[int, ...] = (), **parameters: str) -> Iterator[Json]:
        page: str | None = f"{url}?{urlencode({**parameters, 'per_page': PAGE_SIZE})}"
        while page and (reply := self._get(page, expected)).status not in expected:
            yield from _json(reply)
            page = reply.next_page

    def _get(self, url: str, expected: tuple[int, ...] = (), http: Http | None = None) -> Reply:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        headers |= {"Authorization": f"Bearer {self.settings.token.strip()}"} if self.settings.token else {}
        for _ in range(MOST_REDIRECTS):
            if not url.startswith(self._api):
                raise SourceError("GitHub pointed to an address outside api_url, where the token must not go.")
            reply = (http or self._http).get(url, headers)
            if not reply.is_redirect:
                break
            url = urljoin(url, reply.headers["location"])
        if reply.status == 200 or reply.status in expected:
            return reply
        if reply.status == 401:
            raise SourceError("GitHub refuses the credentials (HTTP 401). The token may have expired: renew it.")
        if reply.status == 403 and b"rate limit" in (reply.content or b"").lower():
            raise SourceError("GitHub limits the rate of requests.", USUAL_WAIT)
        advice = " Check the key repo, and that the token may read its issues and pull requests."
        raise SourceError(f"GitHub answers HTTP {reply.status}.{advice * (reply.status in (403, 404))}")


def _json(reply: Reply) -> Any:
    return json.loads(reply.content or b"")


def _published(comments: list[Json]) -> list[Json]:
    """GitHub also lists the review that the token's own user is still writing, which nobody else may read."""
    drafts = {review["id"] for review in comments if review.get("state") == "PENDING"}
    return [
        comment
        for comment in comments
        if comment.get("body")
        and comment.get("state") != "PENDING"
        and comment.get("pull_request_review_id") not in drafts
    ]


def _login(user: Json | None) -> str:
    return str(user["login"]) if user else "ghost"  # GitHub's own name for a deleted account.


def _labels(issue: Json) -> list[str]:
    return [label if isinstance(label, str) else label["name"] for label in issue["labels"]]


def _version(issue: Json) -> str:
    """Times are whole seconds, so what can be seen of it counts too."""
    seen = [issue[key] for key in ("updated_at", "comments", "state", "title")] + [issue.get("body"), _labels(issue)]
    return hashlib.sha256(json.dumps(seen).encode()).hexdigest()[:16]
