"""A fake of GitHub's REST API for one repository, after its reference: paging, rate limits and expired tokens."""

import json
import re
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

from servers import Quiet, serving
from whyrank.filters import format_instant

TOKEN = "ghp_fake0123456789abcdef"
REPO = "acme/widgets"


class Repository:
    def __init__(self, server):
        self.server, self.url = server, f"{server.url}/repos/{REPO}"
        self.issues, self.comments, self.gone = {}, [], {}
        self.token, self.page_size, self.requests_left, self.reset_in = TOKEN, 100, 5000, 1800
        self.wants_a_kind, self.stalls, self.after_page = False, False, lambda: None

    def put(self, number, title, body="", *, pull=False, age=0, **more):
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body or None,
            "state": "open",
            "user": {"login": "reporter"},
            "labels": [],
            "repository_url": self.url,
            "html_url": f"https://github.example/{REPO}/issues/{number}",
            "created_at": "2026-01-01T00:00:00Z",
            "updated_at": format_instant(time.time() - age),
            **({"pull_request": {"merged_at": None}} if pull else {}),
            **more,
        }

    def comment(self, number, body, kind="issues/comments", age=0, **more):
        at = format_instant(time.time() - age)
        links = {"issue_url": f"{self.url}/issues/{number}", "pull_request_url": f"{self.url}/pulls/{number}"}
        self.comments.append(
            {"kind": kind, "on": number, "body": body, "user": None, "created_at": at, "updated_at": at}
        )
        self.comments[-1] |= links | more
        return self.comments[-1]

    def delete(self, number, status=410):
        del self.issues[number]
        self.gone[number] = status

    def paths(self):
        return [urlsplit(path).path.removeprefix(f"/repos/{REPO}") for path, _ in self.server.requests]

    def answer(self, path, query):
        """A status, and an object or a list to be paged."""
        since = query.get("since", "")
        issues = [{**issue, "comments": len(self._on(n, "issues/comments"))} for n, issue in self.issues.items()]
        if path == "/search/issues":
            return self._search(query["q"], issues)
        if not path.startswith(f"/repos/{REPO}"):
            return 404, {"message": "Not Found"}
        match path.split("/")[4:]:
            case []:
                return 200, {"url": self.url, "full_name": REPO}
            case ["issues"]:
                wanted = [
                    i for i in issues if query.get("state", "open") in ("all", i["state"]) and i["updated_at"] >= since
                ]
                order = sorted(wanted, key=lambda issue: (issue[query.get("sort", "created") + "_at"], issue["number"]))
                return 200, order if query.get("direction") == "asc" else order[::-1]
            case [kind, "comments"]:
                return 200, [c for c in self.comments if c["kind"] == f"{kind}/comments" and c["updated_at"] >= since]
            case ["issues", number] if int(number) in self.issues:
                return 200, next(issue for issue in issues if issue["number"] == int(number))
            case [kind, number, what] if int(number) in self.issues:
                return 200, self._on(int(number), f"{kind}/{what}")
            case [_, number, *_]:
                return self.gone.get(int(number), 404), {"message": "Not Found"}

    def _on(self, number, kind):
        return [comment for comment in self.comments if (comment["on"], comment["kind"]) == (number, kind)]

    def _search(self, query, issues):
        words, qualifiers = re.findall(r'"([^"]*)"', query), re.sub(r'"[^"]*"', "", query).split()
        if self.wants_a_kind and not any(qualifier.startswith("is:") for qualifier in qualifiers):
            return 422, {"message": "Query must include 'is:issue' or 'is:pull-request'"}
        unwanted = {"is:issue": True, "is:pull-request": False}.get(qualifiers[-1])
        found = [i for i in issues if all(word.lower() in f"{i['title']} {i['body']}".lower() for word in words)]
        found = [issue for issue in found if ("pull_request" in issue) is not unwanted]
        return 200, {"total_count": len(found), "incomplete_results": False, "items": found}


@contextmanager
def fake_github():
    class Handler(Quiet):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            if repository.stalls:
                server.released.wait()
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            headers = {"x-ratelimit-remaining": max(repository.requests_left - 1, 0)}
            headers["x-ratelimit-reset"] = int(time.time()) + repository.reset_in
            if self.headers["Authorization"] != f"Bearer {repository.token}":
                status, body = 401, {"message": "Bad credentials"}
            elif not repository.requests_left:
                status, body = 403, {"message": "API rate limit exceeded"}
            else:
                repository.requests_left -= 1
                status, body = repository.answer(url.path, query)
            if isinstance(body, list):
                size, page = min(int(query.get("per_page", 30)), repository.page_size), int(query.get("after", 0))
                if len(body) > (page + 1) * size:
                    headers["Link"] = f'<{server.url}{url.path}?{urlencode(query | {"after": page + 1})}>; rel="next"'
                    repository.after_page()
                body = body[page * size : (page + 1) * size]
            self.reply(status, headers, json.dumps(body).encode())

    with serving(Handler) as server:
        repository = Repository(server)
        repository.settings = {"type": "github", "repo": REPO, "api_url": server.url, "token": TOKEN, "min_age": "0s"}
        yield repository
