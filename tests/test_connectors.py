"""The contract that every type of source keeps."""

import json
import logging
from importlib.metadata import entry_points

import pytest

from support import by_keyword, config_file, counts, found, indexed, stored_bytes
from whyrank.access import Caller
from whyrank.engine import check
from whyrank.errors import NotFoundError

SYNCED = ["folder", "export", "git-local", "git-remote", "web", "sqlite", "postgres", "s3", "github", "airbyte"]
TEXTS = {
    1: "The walnut cake needs an hour in the oven.",
    2: "Zeppelins are moored at dawn.",
    3: "Invoices go out monthly.",
}

every_type = pytest.mark.parametrize("world", SYNCED, indirect=True)


@pytest.fixture
def filled(world):
    for number, text in TEXTS.items():
        world.put(number, text)
    return world


def test_the_built_in_types_come_through_entry_points():
    names = {point.name for point in entry_points(group="whyrank.connectors")}
    assert names == {"folder", "git", "web", "sql", "s3", "github", "airbyte", "mcp"}


@every_type
def test_a_sync_follows_additions_changes_and_deletions(configured, filled):
    engine = configured(filled.settings | {"readers": ["group:eng"]})
    assert counts(engine.ingest()) == (3, 0, 0, 0)
    assert counts(engine.ingest()) == (0, 0, 3, 0)
    assert found(engine, "airship", mode="vector")[0] == filled.id(2)
    assert by_keyword(engine, "walnut", caller=Caller("kit", ("eng",))) == [filled.id(1)]
    assert by_keyword(engine, "walnut", caller=Caller("kit")) == []
    filled.put(1, "The pepper cake needs an hour in the oven.")
    filled.put(4, "A glacier moves slowly.")
    filled.delete(2)
    assert counts(engine.ingest(full=filled.lists_on_request)) == (1, 1, 1, 1)
    assert sorted(by_keyword(engine, "walnut pepper zeppelins glacier")) == [filled.id(1), filled.id(4)]
    assert engine.fetch(filled.id(1))["text"].strip() == "The pepper cake needs an hour in the oven."
    assert engine.explain_ranking("zeppelins", filled.id(2))["target"]["lost_at"] == "not_indexed"
    with pytest.raises(NotFoundError):
        engine.fetch(filled.id(2))
    assert engine.forget(filled.id(3))["removed"] == 1
    assert engine.ingest(full=True)["added"] == 0
    named = (
        {"paths": filled.root / filled.id(3)}
        if filled.id(3).endswith(".md") and filled.settings["type"] == "folder"
        else {"sync": "notes", "ids": filled.id(3)}
    )
    assert engine.ingest(**named)["added"] == 1


@every_type
def test_a_search_with_max_age_sees_what_just_happened(configured, filled):
    engine = configured(filled.settings)
    engine.ingest()
    filled.put(1, "The pepper cake needs an hour in the oven.")
    filled.put(4, "A glacier moves slowly.")
    filled.delete(2)
    assert by_keyword(engine, "pepper glacier") == by_keyword(engine, "pepper glacier", max_age="1h") == []
    reply = engine.search("walnut pepper glacier zeppelins", mode="keyword", max_age="0s")
    expected = {filled.id(1), filled.id(4), *[filled.id(2)] * filled.lists_on_request}
    assert ({hit["document"] for hit in reply["results"]}, reply["notes"]) == (expected, [])
    filled.put(5, "The dolphin swims beside the boat.")
    assert found(engine, "marine mammal", mode="vector", max_age="0s")[0] == filled.id(5)


@every_type
def test_a_failure_deletes_nothing_is_named_and_shows_no_secret(configured, filled, index, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "whyrank")
    configured(filled.settings).ingest()
    assert check(tmp_path / "whyrank.toml")["ok"]
    filled.fail()
    engine = configured(filled.settings)
    job, reply, status = engine.ingest(), engine.search("walnut cake", max_age="0s"), engine.status()
    checked = check(config_file(tmp_path, {"notes": filled.settings}))
    assert (job["state"], job["removed"], len(indexed(index)), checked["ok"]) == ("failed", 0, 3, False)
    (note,) = reply["notes"]
    assert note.startswith(f"The source notes is failing: {status['sources'][0]['error']} Its documents date from 20")
    assert reply["results"][0]["document"] == filled.id(1)
    if filled.secret:
        assert filled.secret not in json.dumps([job, reply, status, checked]) + caplog.text
        engine.close()
        assert filled.secret.encode() not in stored_bytes(index)
