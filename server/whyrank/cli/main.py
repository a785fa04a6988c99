"""Parse, call the engine, print."""

import json
import os
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TextIO

from whyrank.arguments import (
    MOST_TOKENS,
    EvalArguments,
    ExplainArguments,
    FetchArguments,
    SearchArguments,
    TuneArguments,
    parse,
)
from whyrank.cli import render
from whyrank.cli.clients import as_typed, entry_for, launch_command
from whyrank.cli.parser import parse_command_line, tool_options
from whyrank.cli.progress import progress_bar
from whyrank.cli.render_evaluation import eval_lines, tune_lines
from whyrank.cli.start import importing
from whyrank.cli.surroundings import interrupt, on_stop_signals, reserve_stdout, start_log
from whyrank.config import collection_index, load_config
from whyrank.engine import Engine, check
from whyrank.errors import InvalidInputError, ModelError, WhyrankError, choices
from whyrank.filters import parse_condition
from whyrank.paths import resolve_path
from whyrank.replies import counted

SWITCH_SECONDS = 0.0002
"""A search gives up Python's lock dozens of times, and each time a sync would keep it for 5 ms."""
TOKENS_A_PRINTED_HIT = 300
EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130


def run() -> NoReturn:
    sys.setswitchinterval(SWITCH_SECONDS)
    # OpenVINO keeps each graph's kernels. At its usual size, this second cache would keep 100 MB after bulk work.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "96")
    start_log()
    on_stop_signals(interrupt)
    code = main(sys.argv[1:], reserve_stdout)
    # Everything is committed, and unloading the native libraries takes longer than a search.
    sys.stderr.flush()
    os._exit(code)


def main(words: list[str], take_stdout: Callable[[], TextIO] = lambda: sys.stdout) -> int:
    try:
        namespace = parse_command_line(words)
        namespace.stdout = take_stdout()
        COMMANDS[namespace.command](namespace)
    except (WhyrankError, OSError) as error:
        print(f"whyrank: {render.one_line(str(error))}", file=sys.stderr)
        return EXIT_BAD_INPUT if isinstance(error, InvalidInputError) else EXIT_FAILED
    except KeyboardInterrupt:
        if words[:1] in (["serve"], ["ui"]):
            return 0
        print("whyrank: Interrupted. Nothing is lost; the next run goes on from here.", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0


def _search(namespace: Namespace) -> None:
    options = tool_options(namespace, SearchArguments)
    with _refreshed(namespace, parse(SearchArguments, options)) as engine:
        if not namespace.json and namespace.max_tokens is None:  # People have no context window to spare.
            options["max_tokens"] = min(TOKENS_A_PRINTED_HIT * max(namespace.limit or 0, 5), MOST_TOKENS)
        reply = engine.search(**options)
        _print(namespace, reply, render.search_lines(reply, partial(engine.highlights, namespace.query)))


def _explain(namespace: Namespace) -> None:
    if namespace.target and os.path.isdir(namespace.target) and not namespace.paths:
        raise InvalidInputError(f"A target is one document. To search the folder, write --in {namespace.target}.")
    options = tool_options(namespace, ExplainArguments)
    with _refreshed(namespace, parse(ExplainArguments, options)) as engine:
        reply = engine.explain_ranking(**options)
        _print(namespace, reply, render.explain_lines(reply))


def _serve(namespace: Namespace) -> None:
    (_serve_stdio if namespace.http is None else _serve_http)(namespace)


def _serve_stdio(namespace: Namespace) -> None:
    if namespace.readers:
        raise InvalidInputError("--readers is for --http. Over stdio the caller is the owner, who sees everything.")

    def stop() -> NoReturn:
        try:
            engine.close()
        finally:
            os._exit(0)

    with _engine(namespace, replica=namespace.replica) as engine:
        on_stop_signals(threading.Thread(target=stop).start)  # The event loop would wait for its input to end.
        engine.prepare_to_serve()  # The model is compiled on another core while the SDK is imported.
        with importing():
            from whyrank.tools.stdio import serve_stdio
        serve_stdio(engine, namespace.stdout.buffer, read_only=namespace.read_only)


def _serve_http(namespace: Namespace) -> None:
    with importing():
        from whyrank.cli.serving import serve_team
        from whyrank.web.address import Address

    address = Address.parse(namespace.http)
    with _engine(namespace, readers=namespace.readers, replica=namespace.replica) as engine:
        serve_team(engine, address, read_only=namespace.read_only)


def _ui(namespace: Namespace) -> None:
    from whyrank.cli.serving import serve_page

    with _engine(namespace) as engine:
        flags = [word for path in namespace.paths for word in ("--in", str(resolve_path(path)))] + _flags(namespace)
        serve_page(engine, namespace.port, as_typed(flags), namespace.stdout, opens_browser=not namespace.no_browser)


def _token(namespace: Namespace) -> None:
    action, name = namespace.action, namespace.name
    if (name is None) != (action == "list") or (action != "add" and (namespace.group or namespace.write)):
        raise InvalidInputError("Write token add NAME [--group G]... [--write], token list, or token revoke NAME.")
    with Engine(namespace.index, config=namespace.config, check_model=False, must_exist=action != "add") as engine:
        if action == "add":
            token = engine.tokens.add(name, namespace.group, write=namespace.write)
            _print(namespace, {"name": name, "token": token}, [token])
        elif action == "revoke":
            _print(namespace, engine.tokens.revoke(name), [render.one_line(f"Revoked the token of {name}.")])
        else:
            _print(namespace, {"tokens": (tokens := engine.tokens.listed())}, render.token_lines(tokens))


def _ingest(namespace: Namespace) -> None:
    documents = _read_documents(namespace.documents) if namespace.documents else None
    # A folder that was only ever searched can be reached by its name.
    is_named = bool(namespace.sync) and not namespace.paths and not namespace.urls and not documents
    with _engine(namespace, paths=(), exclude=(), whole_index=is_named) as engine, progress_bar() as progress:
        reply = engine.ingest(
            [path for path in namespace.paths if "://" not in path],
            urls=[path for path in namespace.paths if "://" in path] + (namespace.urls or []),
            ids=namespace.ids,
            full=namespace.full,
            documents=documents,
            source=namespace.source,
            sync=namespace.sync,
            wait=namespace.wait,
            exclude=namespace.exclude,
            confirm_deletions=namespace.confirm_deletions,
            ray=namespace.ray,
            progress=progress,
        )
    if reply["state"] == "running":
        reply["notes"][-1] = "Stopped at --wait. Run this again to go on."
    _print(namespace, reply, render.job_lines(reply))
    if "error" in reply:
        raise WhyrankError(reply["error"])


def _fetch(namespace: Namespace) -> None:
    with _engine(namespace, whole_index=True) as engine:
        reply = engine.fetch(**tool_options(namespace, FetchArguments))
    _print(namespace, reply, render.fetch_lines(reply))


def _status(namespace: Namespace) -> None:
    with _engine(namespace, whole_index=True) as engine:
        reply = engine.status(namespace.job)
    _print(namespace, reply, render.status_lines(reply))


def _forget(namespace: Namespace) -> None:
    with _engine(namespace, whole_index=True) as engine:
        reply = engine.forget(namespace.id, namespace.source)
    _print(namespace, reply, render.forget_lines(reply))


def _check(namespace: Namespace) -> None:
    reply = check(namespace.config)
    _print(namespace, reply, render.check_lines(reply))
    if failing := [source["name"] for source in reply["sources"] if not source["ok"]]:
        raise WhyrankError(f"Cannot use {choices(failing)}.")


def _reindex(namespace: Namespace) -> None:
    with Engine(namespace.index, config=namespace.config, check_model=False) as engine, progress_bar() as progress:
        reply = engine.reindex(namespace.model, passage_tokens=namespace.passage_tokens, progress=progress)
    size = f"{counted(reply['passages'], 'passage')} of up to {reply['passage_tokens']} tokens"
    _print(namespace, reply, [render.one_line(f"Reindexed {size} with {reply['model']}.")])


def _snapshot(namespace: Namespace) -> None:
    with Engine(namespace.index, config=namespace.config, check_model=False, must_exist=True) as engine:
        reply = engine.snapshot(namespace.folder)
    _print(namespace, reply, render.snapshot_lines(reply))


def _eval(namespace: Namespace) -> None:
    with _engine(namespace, index=_index_for_judgments(namespace)) as engine, progress_bar() as progress:
        reply = engine.evaluate(**tool_options(namespace, EvalArguments), progress=progress)
    _print(namespace, reply, eval_lines(reply))


def _tune(namespace: Namespace) -> None:
    if not namespace.reset and not namespace.judgments:
        raise InvalidInputError("Give the judgments to tune on, or --reset. See `whyrank tune --help`.")
    if namespace.reset and namespace.judgments and not os.path.isdir(namespace.judgments):
        raise InvalidInputError("--reset only removes the tuning. Give either it or the judgments.")
    index = _index_for_judgments(namespace)
    with _engine(namespace, index=index) as engine, progress_bar() as progress:
        options = tool_options(namespace, TuneArguments)
        reply = engine.reset_tuning() if namespace.reset else engine.tune(**options, progress=progress)
    if index != namespace.index:
        reply["notes"].append(f"The collection's index is {index}.")
    _print(namespace, reply, tune_lines(reply))


def _index_for_judgments(namespace: Namespace) -> Any:
    """A BEIR folder brings its own documents, unless the command line names some."""
    folder = resolve_path(namespace.judgments or "")
    config = load_config(namespace.config, needs_only_folders=bool(namespace.paths))
    is_named = namespace.index or namespace.paths or (namespace.config and config.sources)
    if is_named or not namespace.judgments or not (folder / "corpus.jsonl").is_file():
        return namespace.index
    return collection_index(folder, namespace.model or config.model)


def _setup(namespace: Namespace) -> None:
    with _engine(namespace) as engine:
        command = launch_command([*(str(resolve_path(path)) for path in namespace.paths), *_flags(namespace)])
        has_paths = bool(namespace.paths)
        variables = load_config(namespace.config, needs_only_folders=has_paths).variables(only_folders=has_paths)
        entry = entry_for(namespace.client, command, variables)
        print(entry.where, file=sys.stderr)
        _print(namespace, {"command": command[0], "args": command[1:]}, [entry.text])
        with progress_bar() as progress:
            model = engine.load_model(progress)
    print(render.one_line(f"The model {model} is ready."), file=sys.stderr)


def _flags(namespace: Namespace) -> list[str]:
    """For another command to see the same from any folder."""
    flags = [
        f"--exclude={resolve_path(glob).as_posix() if '/' in glob.rstrip('/') and os.path.exists(glob) else glob}"
        for glob in (glob.replace(os.sep, "/") for glob in namespace.exclude)
    ]
    for flag in ("index", "config", "model", "reranker"):
        if value := getattr(namespace, flag):
            is_path = flag in ("index", "config") or resolve_path(value).is_dir()
            flags += [f"--{flag}", str(resolve_path(value)) if is_path else value]
    return flags


def _engine(namespace: Namespace, **options: Any) -> Engine:
    given = {name: getattr(namespace, name) for name in ("index", "config", "model", "reranker", "paths", "exclude")}
    return Engine(**given | options)


def _refreshed(namespace: Namespace, arguments: SearchArguments) -> Engine:
    for condition in arguments.where:  # A mistake is reported before the long work, not after.
        parse_condition(condition)
    if loose := [word for word in namespace.paths if word.isalnum() and not os.path.lexists(word)]:
        raise InvalidInputError(f"There is no file or folder {loose[0]}. Put a query of several words in quotes.")
    engine = _engine(namespace)
    try:
        with progress_bar() as progress:
            engine.refresh(0 if arguments.mode == "keyword" else namespace.wait, progress)
            if arguments.rerank:
                with suppress(ModelError):  # The search says so in a note.
                    engine.load_reranker(progress)
    except BaseException:
        engine.close()
        raise
    return engine


def _read_documents(file: str) -> Any:
    try:
        return json.loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file}: {error.strerror}. Check --documents.") from error
    except RecursionError:
        raise InvalidInputError(f"{file} is nested too deeply. Give a list of objects with id and text.") from None
    except ValueError as error:
        raise InvalidInputError(
            f"{file} is not valid JSON: {error}. Give a list of objects with id and text."
        ) from error


def _print(namespace: Namespace, reply: object, lines: Iterable[str]) -> None:
    stdout = namespace.stdout
    text = render.harmless_json(reply) if namespace.json else render.as_printed(lines, on_a_terminal=stdout.isatty())
    with suppress(BrokenPipeError):  # As in `whyrank search ... | head`.
        print(text, file=stdout, flush=True)


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "search": _search,
    "explain": _explain,
    "serve": _serve,
    "ui": _ui,
    "token": _token,
    "ingest": _ingest,
    "fetch": _fetch,
    "status": _status,
    "forget": _forget,
    "check": _check,
    "eval": _eval,
    "tune": _tune,
    "reindex": _reindex,
    "snapshot": _snapshot,
    "setup": _setup,
}
