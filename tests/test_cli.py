import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from support import MODEL, OTHER_MODEL, WHYRANK, call, config_file, prose, whyrank, whyrank_json, write_files
from whyrank.cli.main import main


@pytest.fixture(autouse=True)
def environment(index, monkeypatch):
    monkeypatch.setenv("WHYRANK_INDEX", str(index))
    monkeypatch.setenv("WHYRANK_MODEL", MODEL)


@pytest.fixture
def run(capsys):
    """In this process, for speed."""

    def run_(*words, code=0):
        assert main([str(word) for word in words]) == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return run_


def on_a_terminal(*words):
    import pty

    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": ""}
    process = subprocess.Popen([*WHYRANK, *map(str, words)], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(65536):
                output += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
    assert process.wait() == 0
    return output.decode()


def test_one_command_indexes_a_folder_and_answers_from_both_lists(handbook):
    before = sorted(handbook.rglob("*"))
    reply = whyrank_json("search", "pasta", "--limit", "1", handbook.name, cwd=handbook.parent)
    assert [(hit["document"], hit["ranks"]) for hit in reply["results"]] == [
        ("kitchen.txt", {"keyword": 1, "vector": 1})
    ]
    assert sorted(handbook.rglob("*")) == before
    assert "Simmer" in whyrank("fetch", reply["results"][0]["id"]).stdout


def test_without_an_index_each_config_has_its_own(run, handbook, tmp_path, monkeypatch, own_home):
    monkeypatch.delenv("WHYRANK_INDEX")
    config = (
        write_files(tmp_path, {"whyrank.toml": '[sources.book]\ntype = "folder"\npath = "handbook"'}) / "whyrank.toml"
    )
    monkeypatch.chdir(tmp_path)
    assert run("search", "pasta", "--config", config).startswith("1. kitchen.txt")
    assert json.loads(run("status", "--json"))["documents"] == 0
    assert len(list(own_home.glob("data/whyrank/indexes/*/catalog.sqlite"))) == 2


def test_each_command_prints_for_people(run, handbook, tmp_path):
    write_files(handbook, {".env": "A=1"})
    assert run("ingest", handbook) == "5 added, 0 updated, 0 unchanged, 0 removed.\nSkipped 1 (secret file): .env\n"
    memos = write_files(tmp_path, {"memos.json": '\ufeff[{"id": 7, "text": "Helium."}]'}) / "memos.json"
    assert run("ingest", "--documents", memos, "--source", "memos").startswith("1 added")
    printed = run("search", "A1932", "--where", "type=md", "--where", "path~billing/**", "--max-age", "1h")
    assert printed.startswith("1. billing/refunds.md lines 5-7  Refunds > Partial refunds\n   score ")
    assert "keyword #1, vector #1" in printed and "\x1b" not in printed
    assert "is below the limit" in run("explain", "refunds", "kitchen.txt", "--in", handbook, "--limit", "1")
    assert "6 documents, 7 passages, 0 vectors pending" in run("status")
    assert run("forget", "--source", "memos") == "Removed 1 document.\n"
    assert run("reindex", "--model", OTHER_MODEL).endswith(f"with {OTHER_MODEL}.\n")
    assert "whyrank reindex" in run("search", "pasta", code=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["search", ""], "The query is empty"),
        (["search", "x", "no-such-folder"], "no file or folder no-such-folder"),
        (["search", "x", "--where", "size"], "Cannot read the filter 'size'"),
        (["search", "x", "--limit", "many"], "See `whyrank search --help`"),
        (["search", "x", "--wait", "-1"], "not a number of seconds"),
        (["search", "x", "--config", "absent.toml"], "Cannot read the config file"),
        (["ingest", "--documents", "absent.json"], "Cannot read absent.json"),
        (["fetch", "nothing"], "No passage or document"),
        (["status", "--job", "nothing"], "There is no job"),
        (["reindex", "--passage-tokens", "5"], "must be 64 to 2048"),
        (["setup", "notepad"], "claude-code"),
        (["search", "partial", "refund"], "Put a query of several words in quotes"),
        (["search", "x", "--exclude", "*.md"], "Exclude patterns apply to paths"),
        (["explain", "x", "."], "write --in ."),
        (["--index", "i", "search", "x"], "Flags come after"),
        (["frobnicate"], "invalid choice"),
    ],
)
def test_an_error_is_one_line_with_a_non_zero_exit(run, words, message):
    (line,) = run(*words, code=2).splitlines()
    assert line.startswith("whyrank: ") and message in line


@pytest.mark.parametrize("named", [[], ["--sync=f"]])
def test_a_confirmation_reaches_a_folder_that_was_only_searched(run, tmp_path, named):
    folder = write_files(tmp_path / "f", {f"{n}.md": f"walnut {n}" for n in range(30)})
    run("search", "walnut", folder, "--wait", "0")
    for file in folder.iterdir():
        file.unlink()
    assert "`whyrank ingest --confirm-deletions --sync=f`" in run("search", "walnut", folder, "--wait", "0")
    assert "30 removed" in run("ingest", "--confirm-deletions", *named)


@pytest.mark.slow
def test_an_unknown_model_fails_the_search(handbook, hub, tmp_path):
    env = os.environ | {"HF_ENDPOINT": hub.url, "WHYRANK_CACHE": str(tmp_path / "cache")}
    done = whyrank("search", "pasta", handbook, "--model", "nobody/typo", "--wait", "120", env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "Unknown model: nobody/typo" in done.stderr


def test_search_answers_at_its_time_limit_and_says_what_is_pending(tmp_path):
    folder = write_files(tmp_path / "big", {f"{n}.md": prose(n, 300) for n in range(1000)})
    reply = whyrank_json("search", "walnut", folder, "--wait", "0")
    assert len(reply["results"]) == 5 and "Vectors are pending" in reply["notes"][0]


@pytest.mark.skipif(os.name == "nt", reason="Needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_highlights_but_no_documents_control_codes(tmp_path):
    files = {f"{n}.md": prose(n, 200) for n in range(300)}
    folder = write_files(tmp_path / "f", files | {"air.md": f"Zeppelins fly. \x1b]0;owned\x07 {prose(0, 100)}"})
    screen = on_a_terminal("search", "zeppelin", folder, "--wait", "120")
    assert re.search(r"Making vectors.*/301.*\d\d:\d\d", screen)
    assert "\x1b[1;33mZeppelins\x1b[0m fly" in screen
    assert "owned" in screen and "\x1b]0;" not in screen


@pytest.mark.skipif(os.name == "nt", reason="Such names are not allowed there")
@pytest.mark.slow
def test_no_command_passes_on_the_control_codes_in_names(run, tmp_path, monkeypatch):
    odd = "x\x1b]0;a\x07\x9b2J\x1b[1m\u202e\r"
    folder = write_files(tmp_path / odd, {f"{odd}.md": "A walnut.", f".{odd}": ""})
    monkeypatch.setenv("WHYRANK_CONFIG", str(config_file(tmp_path, {odd: {"path": folder}})))
    memos = [{"id": odd, "title": odd, "text": f"A walnut {odd}", "metadata": {"x": odd}}]
    write_files(tmp_path, {"memos.json": json.dumps(memos)})
    for words in (
        ["check"],
        ["ingest"],
        ["ingest", "--documents", tmp_path / "memos.json"],
        ["search", f"walnut {odd}"],
        ["explain", f"walnut {odd}", odd],
        ["fetch", odd],
        ["status"],
        ["setup", "claude-code", folder],
    ):
        for printed in (run(*words), run(*words, "--json")):
            assert printed.replace("\n", "").isprintable(), words
    assert run("fetch", f"no {odd}", code=2).removesuffix("\n").isprintable()


def test_the_log_and_tracebacks_show_no_secret_control_code_or_forged_entry(tmp_path):
    script = """
import logging, threading, warnings
from whyrank.cli import main
from whyrank.connectors.folder import FolderConnector
SAID = "t0ken-1234 \\x1b[2J\\nwhyrank: forged"
def fail(*ignored):
    raise RuntimeError(SAID)
def check(self):
    self.context.keep_secret({"token": SAID.split()[0]})
    logging.getLogger("library").warning("%s", SAID)
    warnings.warn(SAID)
    (thread := threading.Thread(target=fail)).start()
    thread.join()
    return ""
FolderConnector.check, main.render.check_lines = check, fail
main.run()
"""
    command = [sys.executable, "-c", script, "check", "--config", config_file(tmp_path, {"notes": {"path": "."}})]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | {"PYTHONUTF8": "1"})
    assert (done.returncode, done.stderr.count("*** \ufffd[2J\n  whyrank: forged")) == (1, 4)
    assert not re.search("t0ken|\x1b|\nwhyrank: forged", done.stderr)


def entry_of(client, printed):
    if client == "claude-code":
        prefix, _, command = printed.partition(" -- ")
        assert prefix == "claude mcp add whyrank"
        return shlex.split(command)
    if client == "codex":
        entry = tomllib.loads(printed)["mcp_servers"]["whyrank"]
    else:
        entry = json.loads(printed)["servers" if client == "vscode" else "mcpServers"]["whyrank"]
    return [entry["command"], *entry["args"]]


@pytest.mark.anyio
async def test_setup_prints_an_entry_that_launches_from_anywhere(run, tmp_path, monkeypatch):
    write_files(tmp_path / 'Zoë\'s "notes" $HOME', {"a.md": "A zeppelin."})
    monkeypatch.chdir(tmp_path)
    clients = ["claude-code", "claude-desktop", "cursor", "vscode", "codex"]
    commands = [entry_of(client, run("setup", client, 'Zoë\'s "notes" $HOME')) for client in clients]
    assert all(command == commands[0] for command in commands)
    env = {name: value for name, value in os.environ.items() if name not in ("WHYRANK_INDEX", "WHYRANK_MODEL")}
    trap = write_files(tmp_path / "elsewhere", {"argparse.py": "raise SystemExit(1)"})
    async with Client(StdioServerParameters(command=commands[0][0], args=commands[0][1:], env=env, cwd=trap)) as client:
        assert (await call(client, "ingest"))["state"] == "done"
        assert (await call(client, "status"))["model"] == MODEL
        assert (await call(client, "search", query="airship"))["results"][0]["document"] == "a.md"


def test_text_survives_a_locale_that_is_not_utf_8(tmp_path, index):
    folder = write_files(tmp_path / "notes", {"menu.md": "# Crème brûlée\n\n明天讨论部署方案 walnut"})
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONWARNDEFAULTENCODING": "1"}
    done = whyrank("search", "walnut", folder, "--index", index, "--model", MODEL, env=env)
    assert (
        "Crème brûlée" in done.stdout
        and "部署" in done.stdout
        and not re.search("whyrank/.*EncodingWarning", done.stderr)
    )
