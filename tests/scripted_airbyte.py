"""An Airbyte source that tests can edit and break, which the real one used here cannot be. Its data is a JSON file."""

import json
import sys
from pathlib import Path

verb, *words = sys.argv[1:]
files = {
    flag[2:]: json.loads(Path(file).read_text("utf-8")) for flag, file in zip(words[::2], words[1::2], strict=True)
}
data_file = Path(files["config"]["file"])
data = json.loads(data_file.read_text("utf-8"))
with data_file.with_suffix(".calls").open("a") as calls:
    print(json.dumps({"verb": verb, **files}), file=calls)


def say(kind, **body):
    print(json.dumps({"type": kind, **body}), flush=True)


print("Starting up, which is no message.")
if verb == "check":
    say("CONNECTION_STATUS", connectionStatus={"status": "FAILED" if "fails_at" in data else "SUCCEEDED"})
elif verb == "discover":
    modes = {"supported_sync_modes": ["full_refresh", "incremental"], "default_cursor_field": ["at"]}
    say("CATALOG", catalog={"streams": [{"name": "notes", "json_schema": {}, **modes}]})
else:
    since = files["state"][0]["stream"]["stream_state"]["at"] if "state" in files else 0
    for record in sorted(data["records"].values(), key=lambda record: record["at"]):
        if record["at"] >= data.get("fails_at", float("inf")):
            break
        if record["at"] > since:
            say("RECORD", record={"stream": "notes", "data": record, "emitted_at": 0})
            state = {"stream_descriptor": {"name": "notes"}, "stream_state": {"at": record["at"]}}
            say("STATE", state={"type": "STREAM", "stream": state})
    if "fails_at" in data:  # As real ones do, it quotes its config, and ends well.
        say(
            "TRACE", trace={"type": "ERROR", "error": {"message": f"The key {files['config']['api_key']} has expired."}}
        )
