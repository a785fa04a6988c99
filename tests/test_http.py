"""The HTTP server: who gets in, the routes, the limits and the end."""

import json
import re
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx2
import jsonschema
import openapi_spec_validator
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp import MCPError

from servers import Quiet, program, serving
from support import (
    MODEL,
    WHYRANK,
    call,
    config_file,
    inline,
    prose,
    refusal,
    stored_bytes,
    wait_until,
    whyrank,
    whyrank_json,
)
from team import Member, bearer, team_of
from whyrank.engine import Engine, check
from whyrank.errors import InvalidInputError, WhyrankError
from whyrank.web.address import Address

OPEN = ["/", "/page/main.js", "/page/page.css", "/health"]
GUARDED = ["/mcp", "/openapi.json", "/api/caller", "/api/search", "/api/status", "/session", "/page/", "/nothing"]
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def team(indexed_handbook, tmp_path_factory):
    folder = indexed_handbook.sources()[0]["path"]
    engine = Engine(tmp_path_factory.mktemp("team") / "index", paths=folder, model=MODEL, readers="group:staff")
    engine.ingest()
    with team_of(engine) as team:
        yield team


@contextmanager
def server_process(*words):
    command = [*WHYRANK, "serve", "--http", "0", "--model", MODEL, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"(http://127.0.0.1:\d+)/mcp", process.stderr.readline())[1]
            with httpx2.Client(base_url=url, timeout=120) as http:
                yield process, http
        finally:
            process.kill()


@pytest.mark.parametrize("token", [None, "", "whyrank_" + "0" * 64, "a.b.c", "wrøng"])
def test_only_health_and_the_shell_need_no_token(team, token):
    headers = {} if token is None else {"Authorization": f"Bearer {token}".strip().encode()}
    assert [team.http.get(path, headers=headers).status_code for path in OPEN] == [200] * len(OPEN)
    assert team.http.get("/health").json() == {"status": "ok"}
    for method in ("GET", "POST", "DELETE", "OPTIONS"):
        for path in GUARDED:
            response = team.http.request(method, path, headers=headers, json={"query": "refunds"})
            assert (path, response.status_code, response.headers["www-authenticate"][:6]) == (path, 401, "Bearer")


def test_a_token_counts_only_in_its_header(team):
    token = team.member("quinn", "staff").token
    assert team.http.get(f"/api/caller?access_token={token}", headers={"Cookie": f"token={token}"}).status_code == 401
    caller = team.http.get("/api/caller", headers=bearer(token) | {"X-Forwarded-User": "root"}).json()
    assert caller == {"name": "quinn", "groups": ["staff"], "write": False}
    for name in ("caller", "groups", "readers", "confined"):
        assert "Unknown argument" in Member(team.http, token).refusal(400, "search", query="refunds", **{name: None})


@pytest.mark.parametrize("address", ["127.0.0.1:0", "0.0.0.0:0"])
def test_host_and_origin_are_checked_on_every_bind_and_route(configured, serve_team, address):
    settings = {"url": "https://Search.example:443/", "hosts": ["wiki.lan"], "origins": ["https://app.example"]}
    team = serve_team(configured(http=settings), address=address)
    token = bearer(team.member("kit").token)

    def statuses(**headers):
        return {team.http.get(path, headers=token | headers).status_code for path in [*OPEN, "/api/caller"]} | {
            team.http.post("/mcp", headers=token | ACCEPT | headers, json=PING).status_code
        }

    for host in ("localhost:1", "[::1]:8000", "search.example", "WIKI.lan:8000"):
        assert statuses(Host=host) == statuses(Host=host, Origin=f"http://{host}") == {200}
    for host in ("other.example", "localhost.other.example", "other.example@localhost", "localhost:1/x", ""):
        assert statuses(Host=host) == statuses(Host=host, Origin=f"http://{host}") == {421}
    assert statuses(Host="192.0.2.7:8000") == {200 if address.startswith("0") else 421}
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", "http://app.example", ""):
        assert statuses(Origin=origin) == {403}
    assert statuses(Origin="https://search.example") == statuses(Origin="https://app.example") == {200}
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    preflight = team.http.options("/mcp", headers=asking | {"Origin": "https://app.example"})
    assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (200, "https://app.example")


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_mcp_and_json_give_the_same_replies_and_each_caller_their_own_instructions(team, mode):
    staff, stranger = team.member(f"staff-{mode}", "staff"), team.member(f"stranger-{mode}", write=True)
    async with staff.mcp(mode=mode) as client:
        assert "handbook (folder; 5 documents)" in client.instructions
        tools = [tool.name for tool in (await client.list_tools()).tools]
        assert tools == ["search", "explain_ranking", "fetch", "status"]
        assert "may only read" in await refusal(client, "ingest", documents=inline({"a": "A walnut."}))
        assert "Unknown tool" in await refusal(client, "compare", query="refunds")
        await call(client, "search", query="refunds", mode="vector")
        for name, arguments in (("search", {"query": "money back"}), ("explain_ranking", {"query": "money back"})):
            assert await call(client, name, **arguments) == staff.call(name, **arguments)
        assert (await call(client, "fetch", id="kitchen.txt"))["text"].startswith("Simmer")
    async with stranger.mcp(mode=mode) as client:
        assert "handbook" not in client.instructions
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        assert list(schemas["ingest"]["properties"]) == ["documents", "source", "wait"]
        assert (await call(client, "search", query="money back"))["results"] == []


def test_every_reply_fits_the_openapi_description(team):
    writer = team.member("wren", "staff", write=True)
    description = writer.get("/openapi.json").json()
    openapi_spec_validator.validate(description)
    calls = {
        "ingest": {"documents": [{"id": "memo", "text": "Refunds take a week.", "metadata": {"tags": ["a", 1]}}]},
        "search": {"query": "refunds", "where": ["title~e"]},
        "explain_ranking": {"query": "refunds", "target": "kitchen.txt", "limit": 1},
        "compare": {"query": "refunds", "target": "nothing"},
        "fetch": {"id": "memo"},
        "status": {},
        "forget": {"id": "memo"},
    }
    assert {f"/api/{name}" for name in calls} | {"/api/caller", "/health"} == description["paths"].keys()

    def validate(value, place):
        jsonschema.validate(value, place["content"]["application/json"]["schema"] | description)

    for name, arguments in calls.items():
        operation = description["paths"][f"/api/{name}"]["post"]
        validate(arguments, operation["requestBody"])
        validate(writer.call(name, **arguments), operation["responses"]["200"])
        validate(writer.post(name, nonsense=1).json(), operation["responses"]["400"])
    assert "/api/ingest" not in team.member("robin").get("/openapi.json").json()["paths"]


def test_compare_lists_every_hit_at_its_rank_with_its_words_marked(team):
    member = team.member("casey", "staff")
    member.call("search", query="refunds", mode="vector")
    arguments = {"query": "invoice 🙂 refunds", "limit": 2, "alpha": 0.9}
    reply, hits = member.call("compare", **arguments), member.call("search", **arguments)["results"]
    assert {key: reply[key] for key in reply.keys() - {"lists", "passages"}} == member.call(
        "explain_ranking", **arguments
    )
    for name, entries in reply["lists"].items():
        alone = member.call("search", query=arguments["query"], mode=name, limit=2)["results"]
        assert [(entry["id"], entry["score"]) for entry in entries[:2]] == [(hit["id"], hit["score"]) for hit in alone]
        assert {(hit["id"], hit["ranks"][name]) for hit in hits} <= {(entry["id"], entry["rank"]) for entry in entries}
    marked = {piece.lower() for passage in reply["passages"].values() for piece in passage["text"][1::2]}
    assert marked == {"invoice"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"query=refunds", "not valid JSON"),
        (b'{"query": "\xff"}', "not valid JSON"),
        (b'{"query": "\\ud800"}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'["refunds"]', "must be an object"),
        (b'{"query": "a", "alpha": NaN}', "Invalid argument alpha"),
        (b"", "Invalid argument query"),
        (json.dumps({"query": "a" * 20_001}).encode(), "at most 20000 characters"),
    ],
    ids=range(8),
)
def test_a_bad_body_gets_its_cause(team, body, message):
    token = team.member(f"bad-{hash(body)}").token
    response = team.http.post("/api/search", content=body, headers=bearer(token))
    assert (response.status_code, response.json()["error"]) == (400, "invalid_request")
    assert message in response.json()["error_description"]


def test_a_wrong_route_or_method_names_the_right_ones(team):
    member = team.member("lost")
    assert [member.get(path).status_code for path in ("/search", "/api/search")] == [404, 405]
    for path in OPEN:
        response = team.http.post(path)
        assert (response.status_code, response.json()["error"]) == (405, "method_not_allowed")
        assert set(response.headers["allow"].split(", ")) == {"GET", "HEAD"}
    assert "/openapi.json" in member.get("/search").json()["error_description"]
    assert "Valid ones: compare, explain_ranking, fetch, search, status" in member.refusal(404, "close")


@pytest.mark.anyio
async def test_the_limits_refuse_clearly_and_only_their_caller(configured, serve_team):
    team = serve_team(configured(http={"requests_a_minute": 8, "largest_body_mb": 1}))
    eager, calm = team.member("eager", write=True), team.member("calm", write=True)
    large = inline({"large": "walnut " * 150_000})
    assert "limit of 1 MB" in calm.refusal(413, "ingest", documents=large)
    for path in ("/api/ingest", "/mcp"):
        pieces = iter([b" " * 600_000] * 2)
        assert team.http.post(path, content=pieces, headers=bearer(calm.token)).status_code == 413
    async with eager.mcp() as client:
        with pytest.raises(MCPError, match="limit of 1 MB"):
            await client.call_tool("ingest", {"documents": large})
        responses = [eager.post("status") for _ in range(8)]
        with pytest.raises(MCPError, match="limit of 8 requests a minute"):
            await client.call_tool("status")
    assert (responses[0].status_code, responses[-1].status_code) == (200, 429)
    assert 0 < int(responses[-1].headers["retry-after"]) <= 60
    assert calm.call("status")["documents"] == 0


def test_a_read_only_server_takes_no_write_from_any_token(engine, serve_team):
    writer = serve_team(engine, read_only=True).member("wren", write=True)
    assert "read-only" in writer.refusal(403, "ingest", documents=inline({"a": "A walnut."}))
    assert writer.get("/api/caller").json()["write"] is False


def test_a_lost_index_is_reported_without_its_path(engine, serve_team, index):
    team = serve_team(engine)
    member = team.member("kit")
    (index / "catalog.sqlite").rename(index / "moved")
    for response in (team.http.get("/health"), member.post("status")):
        assert (response.status_code, str(index) in response.text) == (503, False)


def test_tokens_are_hashed_and_a_revocation_holds_from_the_next_request(handbook, index):
    with server_process(handbook, "--index", index, "--readers", "group:eng", "--readers", "user:sam") as (_, http):
        added = whyrank("token", "add", "kit", "--group", "eng", "--group", "ops", "--write", "--index", index)
        assert re.fullmatch(r"whyrank_[0-9a-f]{64}\n", added.stdout)
        kit = Member(http, added.stdout.strip())
        assert kit.found("tomatoes") == ["kitchen.txt"]
        (listed,) = whyrank_json("token", "list", "--index", index)["tokens"]
        assert listed | {"created": ""} == {"name": "kit", "groups": ["eng", "ops"], "write": True, "created": ""}
        assert kit.token[8:].encode() not in stored_bytes(index)
        assert whyrank("token", "revoke", "kit", "--index", index).returncode == 0
        assert kit.post("status").status_code == 401


def test_bad_names_for_tokens_are_refused(engine):
    engine.tokens.add("kit")
    for name, groups, message in [
        ("kit", [], "already"),
        ("", [], "empty"),
        ("user:sam", [], "alone, as sam"),
        ("sam", ["eng,ops"], "one name at a time"),
        ("sam\x00", [], "control code"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            engine.tokens.add(name, groups)
    with pytest.raises(InvalidInputError, match=r"^No token has that name. Valid ones: kit.$"):
        engine.tokens.revoke("sam")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["serve", "--readers", "everyone"], "is for --http"),
        (["serve", "--http", "0", "--readers", "everyone"], "given to paths"),
        (["serve", ".", "--http", "0", "--readers", "eng"], "not a reader"),
        (["serve", "--http", "localhost"], "Write HOST:PORT"),
        (["token", "add"], "Write token add NAME"),
    ],
)
def test_a_wrong_command_line_is_refused(index, words, message):
    done = whyrank(*words, "--index", index, stdin=subprocess.DEVNULL)
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"host": "a"}, r"\[http\]: Unknown key host. Valid ones: certificate"),
        ({"url": "search.example"}, "Start it with https://"),
        ({"url": "https://example.com/search"}, "no path"),
        ({"url": "https://example.com:99999"}, "invalid port"),
        ({"hosts": "*"}, "a host name alone"),
        ({"requests_a_minute": 0}, "Invalid key requests_a_minute"),
        ({"oidc": {"issuer": "http://login.example"}}, r"\[http.oidc\]: Invalid key issuer: It must be an https"),
    ],
)
def test_a_bad_http_table_names_its_key(configured, table, message):
    with pytest.raises(InvalidInputError, match=message):
        configured(http=table)


def test_a_port_alone_stays_on_loopback_and_a_taken_one_is_named():
    assert {str(Address.parse(text)) for text in ("8000", ":8000", "127.0.0.1:8000")} == {"127.0.0.1:8000"}
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(WhyrankError, match="already in use"):
        Address.parse(str(taken.getsockname()[1])).listen()


def write_certificate(folder, days_left=1):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    end, pem = datetime.now(UTC) + timedelta(days_left), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, end - timedelta(9), end)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    (folder / "own.crt").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "own.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


@pytest.mark.parametrize(
    ("days_left", "key", "ok", "detail"),
    [(1, "own.key", True, "valid until"), (-1, "own.key", False, "clients refuse"), (1, "typo", False, "no file")],
)
def test_check_tries_the_certificate(tmp_path, days_left, key, ok, detail):
    write_certificate(tmp_path, days_left)
    reply = check(config_file(tmp_path, {}, http={"certificate": "own.crt", "certificate_key": key}))
    assert (reply["ok"], detail in reply["sources"][0]["detail"]) == (ok, True)


def test_beyond_loopback_plain_http_must_be_asked_for(configured, serve_team):
    with pytest.raises(InvalidInputError, match="unencrypted"):
        serve_team(configured(), address="0.0.0.0:0")
    assert serve_team(configured(http={"url": "http://search.lan"}), address="0.0.0.0:0").http.get("/").is_success


def test_it_serves_https(configured, serve_team, tmp_path):
    write_certificate(tmp_path)
    with pytest.raises(InvalidInputError, match="Cannot use the certificate"):
        serve_team(configured(http={"certificate": "own.crt"}))
    engine = configured(http={"certificate": "own.crt", "certificate_key": "own.key"})
    team = serve_team(engine, address="localhost:0", verify=ssl.create_default_context(cafile=tmp_path / "own.crt"))
    assert (team.url[:6], team.member("kit").call("status")["documents"]) == ("https:", 0)


@pytest.mark.slow
def test_a_stop_answers_the_requests_under_way_and_loses_nothing(index, open_engine):
    token = open_engine().tokens.add("wren", write=True)
    documents = inline({str(number): prose(number, 150) for number in range(3000)})
    with server_process("--index", index) as (process, http), ThreadPoolExecutor() as pool:
        writer = Member(http, token)
        ingest = pool.submit(writer.post, "ingest", documents=documents, wait=3600)
        wait_until(lambda: writer.call("status")["jobs"])
        stalled = socket.create_connection((http.base_url.host, http.base_url.port))
        head = f"POST /api/search HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: 9"
        stalled.sendall(f"{head}\r\n\r\n{{".encode())
        writer.call("status")
        process.send_signal(signal.SIGTERM)
        assert (ingest.result().status_code, ingest.result().json().get("added")) == (200, 3000)
        output, errors = process.communicate(timeout=60)
        stalled.close()
        assert (process.returncode, output, "Traceback" in errors) == (0, "", False)
    assert open_engine().status()["documents"] == 3000


GENERIC = ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]
NOT_OURS = re.compile("test_missing_capability|(prompts|resources|resources/templates)/list")
"""Checks that need the suite's own diagnostic tool, or a capability that we do not declare."""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "scenarios"),
    [("0.1.16", GENERIC), ("0.2.0-alpha.12", [*GENERIC, "http-header-validation", "server-stateless", "caching"])],
)
def test_the_generic_scenarios_of_the_conformance_suite_pass(team, version, scenarios):
    """The suite cannot send a token, so a relay adds one. Only its alpha knows the revision 2026-07-28."""
    npx, token = program("npx", "Node.js 26"), team.member(f"suite-{version}", "staff", write=True).token

    class Relay(Quiet):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = [*((name, value.strip()) for name, value in self.headers.items()), *bearer(token).items()]
            response = team.http.request(self.command, self.path, content=body, headers=headers)
            kept = {name: value for name, value in response.headers.items() if name not in ("content-length", "date")}
            self.reply(response.status_code, kept, response.content)

        do_GET = do_DELETE = do_POST

    with serving(Relay) as relay:
        for scenario in scenarios:
            command = [npx, "--yes", f"@modelcontextprotocol/conformance@{version}", "server", "--scenario", scenario]
            done = subprocess.run([*command, "--url", f"{relay.url}/mcp"], capture_output=True, text=True, timeout=600)
            passed, failed = map(int, re.search(r"Passed: (\d+)/\d+, (\d+) failed", done.stdout).groups())
            excused = [error for error in re.findall("Error: (.*)", done.stdout) if NOT_OURS.search(error)]
            assert (passed > 0, failed) == (True, len(excused)), done.stdout
