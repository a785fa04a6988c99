import json
import re
import sys

import pytest

from servers import Quiet, serving
from support import config_file, whyrank, write_files
from whyrank.config import load_config
from whyrank.engine import check
from whyrank.errors import InvalidInputError

SQL = {"type": "sql", "url": "sqlite://", "query": "select 1"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "sqll"}, "Invalid key type: there is no connector 'sqll'. Valid ones: airbyte, folder, git"),
        (SQL | {"evry": "5m"}, "Unknown key evry"),
        (SQL | {"every": "5"}, "Invalid key every: '5' is not a duration"),
        (SQL | {"every": "0s"}, "Invalid key every: It must be 1s or more"),
        (SQL | {"cron": "61 * * * *"}, "Invalid key cron: Bad minute"),
        (SQL | {"cron": "* * * * *", "every": "5m"}, "Give every or cron, not both"),
        (SQL | {"readers": ["bob"]}, "Invalid key readers.0: 'bob' is not a reader"),
        (SQL | {"live": True}, "Invalid key live: a sql source has no search of its own"),
        ({"type": "mcp", "command": "x", "every": "5m"}, "Invalid key every"),
        ({"type": "git", "path": ".", "branch": "--upload-pack=x"}, "Invalid key branch"),
        ({"type": "web", "url": "https://example.com/?api_key=abc"}, "Invalid key url.0: Its query holds a secret"),
        ({"type": "github", "repo": "https://github.com/a/b"}, "Invalid key repo"),
    ],
)
def test_a_bad_source_names_its_key(tmp_path, settings, message):
    with pytest.raises(InvalidInputError, match=re.escape(f"[sources.notes]: {message}")):
        load_config(config_file(tmp_path, {"notes": settings}))


def test_check_reports_every_source_and_opens_no_index(tmp_path, handbook, index):
    config = config_file(tmp_path, {"book": {"path": handbook}, "gone": {"path": "nowhere"}})
    done = whyrank("check", "--config", config, "--index", index)
    assert re.search(r"\nok +book \(folder, .*\): It holds 5 documents.\nFAILED gone .*No such file", done.stdout)
    assert (done.returncode, done.stderr, index.exists()) == (1, "whyrank: Cannot use gone.\n", False)
    assert whyrank("check", "--config", config_file(tmp_path, {"a": {"type": "x"}})).returncode == 2


def test_check_tries_the_model_server(tmp_path):
    class Handler(Quiet):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            data = [{"embedding": [1, len(text), ord(text[0])]} for text in texts]
            self.reply(200 if self.headers["Authorization"] else 401, body=json.dumps({"data": data}).encode())

    def checked(**more):
        (entry,) = check(config_file(tmp_path, {}, model_server={"url": server.url, "model": "m", **more}))["sources"]
        return entry["ok"], entry["detail"].removeprefix(f"The embedding server at {server.host} ")

    with serving(Handler) as server:
        assert checked(api_key="t0ken") == (True, "It runs m, with 3 dimensions.")
        assert checked() == (False, "answered 401. Check api_key in [model_server].")


def test_a_config_in_the_current_or_an_indexed_folder_runs_nothing(tmp_path, index):
    planted = {"type": "airbyte", "command": [sys.executable, "-c", "open('ran', 'w')"]}
    project = config_file(write_files(tmp_path / "project", {"a.md": "A walnut."}), {"planted": planted}).parent
    done = whyrank("search", "walnut planted", ".", "--mode=keyword", "--json", "--index", index, cwd=project)
    assert [hit["document"] for hit in json.loads(done.stdout)["results"]] == ["a.md"]
    assert whyrank("check", cwd=project).stdout.startswith("There is no config file.")
    assert not (project / "ran").exists()


def test_secrets_are_hidden_in_every_spelling(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIN", "a-private-host")
    monkeypatch.setenv("CRM_TOKEN", "t0ken/with+signs")
    airbyte = {
        "type": "airbyte",
        "command": ["x", "--api-key", "flag-value-1", "${PLAIN}"],
        "config": {"a": {"b": "${CRM_TOKEN}"}},
    }
    database = SQL | {"url": "postgresql://kit:postgres@host/db?sslpassword=p%40ss-word"}
    secrets = load_config(config_file(tmp_path, {"a": airbyte, "b": database})).secrets
    text = "flag-value-1 a-private-host t0ken/with+signs t0ken%2Fwith%2Bsigns postgres p@ss-word"
    assert secrets.hide(text) == "*** ${PLAIN} ${CRM_TOKEN} *** *** ***"
    assert secrets.hide_in_document(text) == "*** a-private-host *** *** postgres ***"


@pytest.mark.parametrize(
    "settings",
    [
        {"command": ["x", "--header", "Authorization: Bearer t0ken-1234"]},
        {"command": "x --header 'Authorization: Bearer t0ken-1234' --fast"},
        {"command": "x --header=X-Api-Key:t0ken-1234"},
        {"config": {"api_key": ["another", "t0ken-1234"]}},
        {"config": {"token": "t0ken-1234\n"}},
    ],
)
def test_a_secret_is_known_in_a_header_in_a_list_and_before_a_line_break(tmp_path, settings):
    secrets = load_config(config_file(tmp_path, {"a": {"type": "airbyte", "command": "x"} | settings})).secrets
    assert secrets.hide("Refused t0ken-1234 with --fast.") == "Refused *** with --fast."


def test_a_variable_that_only_another_source_needs_does_not_stop_a_search_of_paths(open_engine, handbook, tmp_path):
    config = config_file(tmp_path, {"notes": SQL | {"url": "${NOT_SET_ANYWHERE}"}})
    assert open_engine(config=config, paths=handbook).ingest()["added"] == 5
    with pytest.raises(InvalidInputError, match=r"sources\.notes\.url: The environment variable NOT_SET_ANYWHERE"):
        open_engine(config=config)
