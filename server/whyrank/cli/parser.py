"""The commands and their flags. A tool's arguments become flags of the same name."""

import argparse
import math
import os
from importlib.metadata import version
from typing import Any, NoReturn

from pydantic import BaseModel

from whyrank.arguments import (
    EvalArguments,
    ExplainArguments,
    FetchArguments,
    SearchArguments,
    TuneArguments,
    flat_schema,
)
from whyrank.cli.clients import CLIENTS
from whyrank.errors import InvalidInputError

FLAG_TYPES = {"integer": int, "number": float}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse_command_line(words: list[str]) -> argparse.Namespace:
    parser, commands = build_parser()
    if words and words[0] in commands:  # Only a parser without subcommands lets flags stand between paths.
        command, flags = commands[words[0]], words[1:]
        parse = command.parse_args if "--" in flags else command.parse_intermixed_args
        return parse(flags, argparse.Namespace(command=words[0]))
    if commands.keys() & words and words[0] not in ("-h", "--help", "--version") and words[0].startswith("-"):
        parser.error("flags come after the command's name")
    return parser.parse_args(words or ["--help"])


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(prog="whyrank", description="Hybrid search that explains its ranking.", allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        common = added.add_argument_group("every command")
        for flag, value, meaning in (
            ("index", "DIR", "the index folder"),
            ("config", "FILE", "a whyrank.toml"),
            ("model", "NAME", "a sentence-transformers model or its folder"),
            ("reranker", "NAME", "a cross-encoder or its folder"),
        ):
            variable = f"WHYRANK_{flag.upper()}"
            default = os.environ.get(variable) or None
            common.add_argument(f"--{flag}", metavar=value, default=default, help=f"{meaning} (or {variable})")
        if name not in ("serve", "ui"):
            common.add_argument("--json", action="store_true", help="print the reply as JSON")
        return added

    search = command("search", "search; with paths, bring them up to date and search only them")
    search.add_argument("query")
    _add_paths(search)
    _add_wait(search)
    _add_tool_flags(search, SearchArguments, "query")

    serve = command("serve", "serve MCP over stdio or HTTP, watching the folders and running the schedules")
    _add_paths(serve)
    serve.add_argument("--read-only", action="store_true", help="offer neither ingest nor forget")
    serve.add_argument("--replica", action="store_true", help="answer from a snapshot: read-only, and sync nothing")
    serve.add_argument("--http", metavar="HOST:PORT", help="serve callers with tokens: MCP, a JSON API and the page")
    meaning = "with --http, who may read the paths: everyone, user:NAME or group:NAME"
    serve.add_argument("--readers", action="append", default=[], metavar="READER", help=meaning)

    ui = command("ui", "open a page that shows both lists and their fusion")
    _add_paths(ui)
    ui.add_argument("--port", type=int, default=0, help="listen on this port of 127.0.0.1 (any free one)")
    ui.add_argument("--no-browser", action="store_true", help="only print the link")

    token = command("token", "add, list or revoke the tokens for serve --http")
    token.add_argument("action", choices=("add", "list", "revoke"))
    token.add_argument("name", nargs="?", help="the token's user, who holds user:NAME")
    token.add_argument("--group", action="append", default=[], metavar="NAME", help="it also holds group:NAME")
    token.add_argument("--write", action="store_true", help="it may ingest and forget documents of its own")

    ingest = command("ingest", "add or refresh paths and URLs, to the last vector; with none, sync every source")
    _add_paths(ingest)
    ingest.add_argument("--sync", action="append", metavar="NAME", help="sync this source")
    ingest.add_argument("--urls", action="append", metavar="URL", help="fetch this page; the same as giving it bare")
    ingest.add_argument("--ids", action="append", metavar="ID", help="with --sync, bring a forgotten document back")
    ingest.add_argument("--full", action="store_true", help="read everything again, trusting no cursor or version")
    ingest.add_argument("--documents", metavar="FILE", help="a JSON list of documents to store; - for standard input")
    ingest.add_argument("--source", metavar="NAME", help="the source that --documents go into (inline)")
    ingest.add_argument("--wait", type=_seconds, metavar="SECONDS", help="stop after this long; the next run goes on")
    ingest.add_argument("--confirm-deletions", action="store_true", help="apply a large deletion that was withheld")
    ingest.add_argument("--ray", metavar="ADDRESS", help="extract and embed on this Ray cluster: HOST:PORT or auto")

    explain = command("explain", "show why each hit ranks where it does, or why TARGET is missing")
    explain.add_argument("query")
    explain.add_argument("target", nargs="?", help="a passage id, document id, path or URL")
    _add_paths(explain, as_flag=True)
    _add_wait(explain)
    _add_tool_flags(explain, ExplainArguments, "query", "target")

    fetch = command("fetch", "print a passage with its surroundings, or a document")
    fetch.add_argument("id")
    _add_paths(fetch, as_flag=True)
    _add_tool_flags(fetch, FetchArguments, "id")

    status = command("status", "show the sources, their freshness and the jobs")
    status.add_argument("--job", help="list only this job")
    _add_paths(status, as_flag=True)

    forget = command("forget", "remove a document, or with --source alone a whole source")
    forget.add_argument("id", nargs="?")
    forget.add_argument("--source", metavar="NAME")
    _add_paths(forget, as_flag=True)

    command("check", "validate the config, and try its sources, model server, certificate and issuer")

    evaluate = command("eval", "compare keyword, vector, hybrid and reranked search on your judged queries")
    evaluate.add_argument("judgments", help=EvalArguments.model_fields["judgments"].description)
    _add_paths(evaluate, as_flag=True)
    _add_tool_flags(evaluate, EvalArguments, "judgments")

    tune = command("tune", "store the setting that does best on your judged queries, if the gain is real")
    tune.add_argument("judgments", nargs="?", help=TuneArguments.model_fields["judgments"].description)
    tune.add_argument("--reset", action="store_true", help="remove what was stored")
    _add_paths(tune, as_flag=True)
    _add_tool_flags(tune, TuneArguments, "judgments")

    reindex = command("reindex", "change to --model while the old vectors keep answering, and rebuild the keywords")
    reindex.add_argument("--passage-tokens", type=int, metavar="N", help="split all documents anew at this size")

    snapshot = command("snapshot", "write a consistent copy of the index, for backup or for replicas")
    snapshot.add_argument("folder", help="a new or empty folder")

    setup = command("setup", "print the entry for an MCP client, and ready the model")
    setup.add_argument("client", type=lambda name: name.lower().replace(" ", "-"), choices=CLIENTS)
    _add_paths(setup)
    return parser, dict(subparsers.choices)


def tool_options(namespace: argparse.Namespace, arguments: type[BaseModel]) -> dict[str, Any]:
    return {name: getattr(namespace, name) for name in arguments.model_fields}


def _add_paths(command: argparse.ArgumentParser, *, as_flag: bool = False) -> None:
    if as_flag:
        command.add_argument("--in", dest="paths", action="append", default=[], metavar="PATH", help="look only here")
    else:
        command.add_argument("paths", nargs="*", default=[], metavar="PATH")
    command.add_argument("--exclude", action="append", default=[], metavar="GLOB", help="leave out, as in .gitignore")


def _add_wait(command: argparse.ArgumentParser) -> None:
    meaning = "work on missing vectors for up to this long (10)"
    command.add_argument("--wait", type=_seconds, default=10, metavar="SECONDS", help=meaning)


def _add_tool_flags(command: argparse.ArgumentParser, arguments: type[BaseModel], *positional: str) -> None:
    for name, schema in flat_schema(arguments)["properties"].items():
        flag = f"--{name.replace('_', '-')}"
        if schema["type"] == "boolean":
            command.add_argument(flag, action=argparse.BooleanOptionalAction, help=schema["description"])
        elif name not in positional:
            default = f" ({schema['default']})" if "default" in schema else ""
            command.add_argument(
                flag,
                action="append" if schema["type"] == "array" else "store",
                type=FLAG_TYPES.get(schema.get("items", schema)["type"], str),
                choices=schema.get("enum"),
                help=schema["description"] + default,
            )


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *ignored: object, **also_ignored: object) -> None:
        print(f"whyrank {version('whyrank')}")
        parser.exit()
