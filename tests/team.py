"""A real HTTP server on loopback, and its callers."""

from contextlib import asynccontextmanager, contextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from whyrank.web.address import Address
from whyrank.web.serving import serving_team


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Member:
    def __init__(self, http, token):
        self.http, self.token = http, token

    def post(self, name, **arguments):
        return self.http.post(f"/api/{name}", json=arguments, headers=bearer(self.token))

    def get(self, path):
        return self.http.get(path, headers=bearer(self.token))

    def call(self, name, **arguments):
        response = self.post(name, **arguments)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, status, name, **arguments):
        response = self.post(name, **arguments)
        assert response.status_code == status, response.text
        return response.json()["error_description"]

    def found(self, query, **options):
        return sorted(hit["document"] for hit in self.call("search", query=query, mode="keyword", **options)["results"])

    def mcp(self, **options):
        return over_mcp(str(self.http.base_url), self.token, **options)


@asynccontextmanager
async def over_mcp(url, token, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(token), timeout=120) as http,
        Client(streamable_http_client(f"{url.rstrip('/')}/mcp", http_client=http), **options) as client,
    ):
        yield client


class Team:
    def __init__(self, engine, http):
        self.engine, self.http, self.url = engine, http, str(http.base_url).rstrip("/")

    def member(self, name, *groups, write=False):
        return Member(self.http, self.engine.tokens.add(name, groups, write=write))


@contextmanager
def team_of(engine, address="127.0.0.1:0", verify=True, **options):
    with serving_team(engine, Address.parse(address), **options) as running:
        url = running.url.replace("0.0.0.0", "127.0.0.1")
        with httpx2.Client(base_url=url, timeout=120, verify=verify) as http:
            yield Team(engine, http)
