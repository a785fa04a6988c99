"""Access tokens of an issuer. It is a small one on loopback, with real keys and signatures."""

import json
import time
from base64 import urlsafe_b64encode

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from servers import Quiet, serving
from support import call, config_file, inline, wait_until
from team import Member
from whyrank.engine import check
from whyrank.errors import InvalidInputError
from whyrank.web import issuer_keys

KEYS = {
    "rsa": (rsa.generate_private_key(65537, 2048), "RS256"),
    "pss": (rsa.generate_private_key(65537, 2048), "PS384"),
    "ec": (ec.generate_private_key(ec.SECP256R1()), "ES256"),
    "shared": (b"a secret that the issuer published", "HS256"),
}
DOCUMENTS = [
    {"id": reader, "text": "A walnut.", "title": reader, "readers": [reader]}
    for reader in ("everyone", "user:kit", "user:sam", "group:eng", "group:ops")
]


@pytest.fixture
def issuer():
    class Handler(Quiet):
        def do_GET(self):
            keys = [
                jwt.get_algorithm_by_name(algorithm).to_jwk(getattr(key, "public_key", lambda key=key: key)(), True)
                | {"kid": name}
                for name, (key, algorithm) in KEYS.items()
                if name in server.published
            ]
            routes = {
                "/.well-known/openid-configuration": {"issuer": server.url, "jwks_uri": server.url + server.keys_at},
                server.keys_at: {"keys": keys},
            }
            server.requests.append((self.path, self.headers))
            self.reply(server.status, body=json.dumps(routes[self.path]).encode())

    with serving(Handler) as server:
        server.published, server.status, server.keys_at = {"rsa", "pss", "shared"}, 200, "/keys"
        yield server


@pytest.fixture
def start(configured, serve_team, issuer):
    def start_(**settings):
        engine = configured(http={"oidc": {"issuer": issuer.url, **settings}})
        engine.ingest(documents=DOCUMENTS, wait=0)
        team = serve_team(engine)

        def holder(key="rsa", kid=None, **claims):
            usual = {"iss": issuer.url, "aud": f"{team.url}/mcp", "exp": time.time() + 600, "sub": "kit"}
            given = {name: value for name, value in (usual | claims).items() if value is not None}
            signed = jwt.encode(given, jwt.Key.load(*KEYS[key]), KEYS[key][1], headers={"kid": kid or key})
            return Member(team.http, signed)

        return team, holder

    return start_


@pytest.mark.anyio
async def test_a_token_gives_its_user_and_groups_and_goes_nowhere_else(start, issuer):
    team, holder = start(writers=["group:ops"])
    kit = holder(groups=["eng", 7, "ops\x00x"], scope="write", iat=int(time.time()) + 20)
    assert kit.found("walnut") == ["everyone", "group:eng", "user:kit"]
    assert "may only read" in kit.refusal(403, "ingest", documents=inline({"a": "A pepper."}))
    async with holder(sub="sam", groups="ops", aud=["other", f"{team.url}/mcp"]).mcp() as client:
        assert (await call(client, "ingest", documents=inline({"a": "A pepper."})))["added"] == 1
        assert (await call(client, "status"))["documents"] == 4
    assert team.member("lee").found("walnut") == ["everyone"]
    assert [(path, headers["Authorization"]) for path, headers in issuer.requests] == [
        ("/.well-known/openid-configuration", None),
        ("/keys", None),
    ]


def test_every_flaw_of_a_token_is_refused(start):
    team, holder = start()
    good, other = holder().token.split("."), holder(sub="sam").token.split(".")
    unsigned = urlsafe_b64encode(b'{"alg": "none", "kid": "rsa"}').decode().rstrip("=")

    def with_header(header):
        return Member(team.http, ".".join([urlsafe_b64encode(header).decode().rstrip("="), *good[1:]]))

    flawed = {
        "another issuer": holder(iss="https://other.example"),
        "no issuer": holder(iss=None),
        "another audience": holder(aud="https://other.example/mcp"),
        "no audience": holder(aud=None),
        "expired": holder(exp=time.time() - 2),
        "no expiry": holder(exp=None),
        "not yet valid": holder(nbf=time.time() + 600),
        "nobody": holder(sub=None),
        "an empty name": holder(sub=""),
        "an unknown key": holder("ec"),
        "another key": holder("ec", kid="rsa"),
        "a shared secret": holder("shared"),
        "altered": Member(team.http, ".".join([good[0], other[1], good[2]])),
        "unsigned": Member(team.http, f"{unsigned}.{good[1]}."),
        "a kid that is no string": with_header(b'{"alg": "RS256", "kid": ["rsa"]}'),
        "an algorithm that is no string": with_header(b'{"alg": ["RS256"], "kid": "rsa"}'),
        "an algorithm for another kind of key": with_header(b'{"alg": "EdDSA", "kid": "rsa"}'),
        "a header that is nested deeply": with_header(b"[" * 5000),
    }
    assert {flaw: member.post("status").status_code for flaw, member in flawed.items()} == dict.fromkeys(flawed, 401)
    assert [holder(key).post("status").status_code for key in ("rsa", "pss")] == [200, 200]


def test_clients_are_led_from_the_refusal_to_the_issuer(start, issuer):
    team, _ = start(scopes=["search"])
    challenge = team.http.post("/mcp").headers["www-authenticate"]
    address = f"{team.url}/.well-known/oauth-protected-resource"
    assert challenge == f'Bearer resource_metadata="{address}/mcp", scope="search"'
    metadata = team.http.get(f"{address}/mcp").json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{team.url}/mcp", [issuer.url])
    assert team.http.get(address).json() == metadata
    assert team.http.get(address, headers={"Host": "other.example"}).status_code == 421


def test_the_claims_and_the_audience_can_be_named(start):
    _, holder = start(audience="api://search", user_claim="email", groups_claim="realm.roles")
    claims = {"aud": "api://search", "email": "sam", "groups": ["eng"]}
    assert holder(**claims, realm={"roles": ["ops"]}).found("walnut") == ["everyone", "group:ops", "user:sam"]
    assert holder(**claims, **{"realm.roles": ["eng"]}).found("walnut") == ["everyone", "group:eng", "user:sam"]
    assert holder(**claims, email_verified=False).post("status").status_code == 401


def test_an_outage_is_no_refusal_and_a_new_key_is_picked_up(start, issuer, monkeypatch):
    issuer.status = 500
    team, holder = start()
    assert "issuer's keys" in holder().refusal(503, "status")
    assert team.member("lee").post("status").status_code == 200
    issuer.status = 200
    wait_until(lambda: holder().post("status").status_code == 200)
    issuer.published = set()
    wait_until(lambda: holder("ec").post("status").status_code == 503)
    monkeypatch.setattr(issuer_keys, "FRESH_SECONDS", 0)
    assert holder().post("status").status_code == 200
    issuer.published, issuer.keys_at = {"ec"}, "/moved"
    wait_until(lambda: holder("ec").post("status").status_code == 200)
    assert holder().post("status").status_code == 401


def test_listening_everywhere_with_an_issuer_needs_the_public_address(configured, serve_team, issuer):
    with pytest.raises(InvalidInputError, match="Set `url`"):
        serve_team(configured(http={"oidc": {"issuer": issuer.url}}), address="0.0.0.0:0")


def test_check_tries_the_issuer(issuer, tmp_path):
    def checked(url):
        (entry,) = check(config_file(tmp_path, {}, http={"oidc": {"issuer": url}}))["sources"]
        return entry["name"], entry["ok"], entry["detail"]

    assert checked(issuer.url) == ("[http.oidc]", True, "It publishes signing keys: 2.")
    _, ok, detail = checked(issuer.url + "/")
    assert (ok, "Write the key issuer just so" in detail) == (False, True)
