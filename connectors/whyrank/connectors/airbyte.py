"""Any Airbyte source, run as a program that speaks Airbyte's protocol: JSON messages, one a line."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from whyrank.arguments import Duration, Names
from whyrank.connectors.programs import Command, running
from whyrank.connectors.rows import RowSettings, id_text
from whyrank.durations import SECONDS_A_DAY
from whyrank.errors import choices
from whyrank.protocol import Checkpoint, Connector, Context, Deleted, Found, Skipped, SourceError

SILENT_SECONDS = 3600
"""A source may sit out its service's rate limit."""
PRIVATE_PREFIX = "whyrank-airbyte-"
CONTAINER_PROGRAMS = ("docker", "podman")
IN_CONTAINER = "/whyrank"
DELETED_AT = "_ab_cdc_deleted_at"

Json = dict[str, Any]


class AirbyteSettings(RowSettings):
    command: Command
    config: dict[str, Any] = Field({})
    streams: Names = Field([])
    env: dict[str, str] = Field({})
    min_age: Duration = "15m"


class AirbyteConnector(Connector):
    Settings = AirbyteSettings
    settings: AirbyteSettings

    def __init__(self, settings: AirbyteSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._config = settings.config
        self._private: str | None = None
        self._streams: list[Json] | None = None

    def listing(self) -> Iterator[Found | Checkpoint]:
        return self._read(self._discover(), {})

    def changes(self, cursor: dict[str, Json]) -> Iterator[Found | Checkpoint]:
        return self._read(self._streams or self._discover(), dict(cursor))

    def check(self) -> str:
        said = [m["connectionStatus"] for m in self._messages("check") if m["type"] == "CONNECTION_STATUS"]
        if not said or said[-1]["status"] != "SUCCEEDED":
            raise SourceError(f"Its own check fails: {said[-1].get('message') if said else 'it gave no status'}")
        return f"Its own check passes. Streams: {choices(stream['name'] for stream in self._discover())}."

    def seconds_between_listings(self, documents: int) -> float:
        return SECONDS_A_DAY

    def close(self) -> None:
        if self._private:
            shutil.rmtree(self._private, ignore_errors=True)

    def _discover(self) -> list[Json]:
        offered = [s for m in self._messages("discover") if m["type"] == "CATALOG" for s in m["catalog"]["streams"]]
        names = {stream["name"] for stream in offered}
        if not offered or set(self.settings.streams) - names:
            raise SourceError(f"The key streams must name streams of the source, which has: {choices(names)}.")
        streams = [stream for stream in offered if stream["name"] in (self.settings.streams or names)]
        columns = [stream.get("json_schema", {}).get("properties") for stream in streams]
        if all(columns):  # A schema may leave them open.
            named = self.settings.named_columns() | {"id": [self.settings.id] if self.settings.id else []}
            self.settings.check_columns({name for names in columns for name in names}, named)
        self._streams = streams
        return streams

    def _read(self, streams: list[Json], states: dict[str, Json]) -> Iterator[Found | Checkpoint]:
        """`states` are the last state messages, by stream."""
        by_name = {(stream.get("namespace"), stream["name"]): stream for stream in streams}
        incremental = {stream["name"] for stream in streams if _is_incremental(stream)}
        files: Json = {"catalog": {"streams": list(map(_configured, streams))}}
        if states:
            files["state"] = states["LEGACY"]["data"] if "LEGACY" in states else list(states.values())
        for message in self._messages("read", **files):
            if message["type"] == "RECORD":
                record = message["record"]
                if stream := by_name.get((record.get("namespace"), record["stream"])):
                    yield self._found(stream, record["data"])
            elif message["type"] == "STATE" and incremental:
                state = {key: value for key, value in message["state"].items() if not key.endswith("Stats")}
                described = (state.get("stream") or {}).get("stream_descriptor")
                # The state of a stream that is read in full would only make it skip what it had read.
                if not described or described["name"] in incremental:
                    name = f"{described.get('namespace') or ''}/{described['name']}" if described else None
                    states[name or state.get("type") or "LEGACY"] = state
                    yield Checkpoint(dict(states))

    def _found(self, stream: Json, data: Json) -> Found:
        name = ".".join(filter(None, [stream.get("namespace"), stream["name"]]))
        paths = [[self.settings.id]] if self.settings.id else stream.get("source_defined_primary_key") or [["id"]]
        if not all(key := [id_text(_at(data, path)) for path in paths]):
            return Skipped(f"{name}/(no id)", "record without an id; set the key id")
        id_ = "/".join([name, *key])
        if data.get(DELETED_AT):
            return Deleted(id_)
        has_text = any(column in data for column in self.settings.text)
        has_text = has_text or any(
            column in stream.get("json_schema", {}).get("properties", ()) for column in self.settings.text
        )
        mapping = self.settings if has_text else self.settings.model_copy(update={"text": []})
        document = mapping.document(id_, data, modified=_at(data, stream.get("default_cursor_field") or [""]))
        if isinstance(document, Skipped):
            return document
        return replace(document, metadata={"stream": name, **document.metadata})

    def _messages(self, verb: str, **files: Any) -> Iterator[Json]:
        _remove_left_behind()
        with tempfile.TemporaryDirectory(
            prefix=f"{PRIVATE_PREFIX}{os.getpid()}-", ignore_cleanup_errors=True
        ) as private:
            self._private = private
            # A container's user must be able to read them. Only we can enter the folder above.
            (folder := Path(private, "files")).mkdir()
            folder.chmod(0o755)
            command = list(self.settings.command)
            is_container = Path(command[0]).stem in CONTAINER_PROGRAMS and "run" in command
            if is_container:
                command.insert(command.index("run") + 1, f"--volume={folder}:{IN_CONTAINER}:ro")
            command.append(verb)
            for name, content in {"config": self._config, **files}.items():
                (file := folder / f"{name}.json").write_text(json.dumps(content, default=str), "ascii")
                file.chmod(0o644)
                command += [f"--{name}", f"{IN_CONTAINER}/{file.name}" if is_container else str(file)]
            has_files = True
            # Sources make copies of their config, which then go with ours.
            for message in self._run(command, {**os.environ, "TMPDIR": private, **self.settings.env}):
                if has_files and message["type"] == "RECORD":  # By now it has read them.
                    shutil.rmtree(folder, ignore_errors=True)
                    has_files = False
                yield message

    def _run(self, command: list[str], env: dict[str, str]) -> Iterator[Json]:
        """A source may report a failure and still end well, or go on with its other streams."""
        failure = None
        try:
            with running(command, self.context, SILENT_SECONDS, env=env) as program:
                for line in program.output:
                    program.heard_at = time.monotonic()
                    if message := _message(line):
                        failure = failure or _failure(message)
                        if message["type"] == "CONTROL" and "connectorConfig" in message["control"]:
                            self._config = message["control"]["connectorConfig"]["config"]  # A renewed token.
                            self.context.keep_secret(self._config)
                        yield message
        except SourceError:
            if not failure:
                raise
        if failure:
            raise SourceError(failure)


def _remove_left_behind() -> None:
    """The folders of processes that were killed."""
    import psutil

    for folder in Path(tempfile.gettempdir()).glob(f"{PRIVATE_PREFIX}*"):
        owner = folder.name.removeprefix(PRIVATE_PREFIX).partition("-")[0]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)


def _message(line: bytes) -> Json | None:
    """Other output is allowed, and means nothing. A message that is cut short would be a record lost."""
    try:
        message = json.loads(line)
    except ValueError, RecursionError:
        if line.replace(b" ", b"").startswith(b'{"type":"RECORD"'):
            raise SourceError("It wrote a record that is not valid JSON.") from None
        return None
    return message if isinstance(message, dict) and "type" in message else None


def _failure(message: Json) -> str | None:
    trace = message.get("trace") or {}
    if trace.get("type") == "ERROR":
        said = dict.fromkeys(filter(None, (trace["error"].get("message"), trace["error"].get("internal_message"))))
        return " ".join(said) or "It reported an error."
    if (status := trace.get("stream_status")) and status["status"] == "INCOMPLETE":
        return f"It could not read all of the stream {status['stream_descriptor']['name']}."
    return None


def _is_incremental(stream: Json) -> bool:
    has_cursor = stream.get("source_defined_cursor") or stream.get("default_cursor_field")
    return bool(has_cursor) and "incremental" in stream.get("supported_sync_modes", ())


def _configured(stream: Json) -> Json:
    return {
        "stream": stream,
        "sync_mode": "incremental" if _is_incremental(stream) else "full_refresh",
        "destination_sync_mode": "append",
        "cursor_field": stream.get("default_cursor_field") or [],
        "primary_key": stream.get("source_defined_primary_key") or [],
        "generation_id": 0,
        "minimum_generation_id": 0,
        "sync_id": 0,
    }


def _at(data: Any, path: list[str]) -> Any:
    for step in path:
        data = data.get(step) if isinstance(data, dict) else None
    return data
