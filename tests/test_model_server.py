import numpy as np
import pytest

from embedding_server import KEY, embedding_server, reference
from support import MODEL, OTHER_MODEL, catalog_rows, config_file, found, inline, prose, stored_bytes, wait_until
from whyrank.errors import InvalidInputError, ModelError, ModelMismatchError
from whyrank.models import server_runtime
from whyrank.models.loading import ConnectingModel

pytestmark = pytest.mark.slow

NOTES = inline({"food": "Simmer the soup.", "tax": "File your return.", "sea": "The ferry leaves at dawn."})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(server_runtime, "PAUSES", (0.01, 0.01))
    monkeypatch.setattr(server_runtime, "REST_SECONDS", 0.01)
    monkeypatch.setattr(ConnectingModel, "_retry_after_seconds", 0.01)
    monkeypatch.setenv("EMBEDDING_KEY", KEY)
    with embedding_server() as running:
        yield running


@pytest.fixture
def open_served(server, open_engine, tmp_path):
    def open_(deadline="30s", check_model=True, **settings):
        table = {"url": f"{server.url}/v1", "model": "small", "api_key": "${EMBEDDING_KEY}"} | settings
        config = config_file(tmp_path, {}, model_server=table, deadline=deadline)
        return open_engine(model=None, config=config, check_model=check_model)

    return open_


def lists(engine, query="cooking soup"):
    return set(engine.search(query)["results"][0]["ranks"])


@pytest.mark.parametrize("sends_lists", [False, True])
def test_requests_and_vectors_are_those_of_the_official_client(server, open_served, index, sends_lists):
    openai = pytest.importorskip("openai")
    server.sends_lists, engine = sends_lists, open_served(query_prompt="query: ")
    assert engine.ingest(documents=NOTES)["state"] == "done"
    hits = engine.search("cooking", mode="vector")["results"]
    client, ours = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY), server.requests[-1]
    (query,) = client.embeddings.create(model="small", input=["query: cooking"]).data
    assert server.requests[-1] == ours
    reply = client.embeddings.create(model="small", input=[note["text"] for note in NOTES])
    cosines = {NOTES[item.index]["id"]: np.dot(item.embedding, query.embedding) / 9 for item in reply.data}
    assert {hit["document"]: hit["score"] for hit in hits} == pytest.approx(cosines, abs=1e-4)
    assert (hits[0]["document"], engine.status()["model"]) == ("food", "server:small")
    assert KEY.encode() not in stored_bytes(index)


def test_documents_go_in_batches_which_shrink_to_the_servers_limits(server, open_served):
    engine, ending = open_served(batch_size=20), " The physician prescribed antibiotics for the lung infection." * 3
    engine.ingest(documents=inline({f"d{n}": prose(n, 8) for n in range(100)}))
    assert max(len(request["input"]) for request in server.requests) == 20 and len(server.requests) < 16
    server.most_texts, server.longest = 3, 500
    job = engine.ingest(documents=inline({f"e{n}": prose(n, 120) + ending * (n == 3) for n in range(8)}), source="long")
    assert (job["state"], found(engine, "doctor treats pneumonia", mode="vector", sources="long")[0]) == ("done", "e3")


@pytest.mark.parametrize("code", [400, 500])
def test_a_text_that_it_refuses_holds_up_no_other_and_is_shown_to_no_caller(server, open_served, index, caplog, code):
    server.refusal, engine = code, open_served()
    job = engine.ingest(documents=inline({"secret": "A forbidden walnut."}) + NOTES)
    assert (job["state"], job["pending_vectors"]) == ("failed", 1) and "no vector for some" in job["error"]
    assert "a passage of 'secret'" in caplog.text and found(engine, "walnut")[0] == "secret"
    assert engine.ingest(documents=inline({"late": "A zeppelin."}), source="other")["state"] == "done"
    assert "refused a request" in engine.search("forbidden soup")["notes"][1]
    assert lists(engine) == {"keyword", "vector"} and "walnut" not in str(engine.status())
    wait_until(lambda: not catalog_rows(index, "SELECT * FROM unfiled"))
    engine.forget("secret")
    assert engine.ingest(documents=inline({"last": "A kettle."}))["state"] == "done"


def test_a_reindex_changes_over_only_if_few_texts_are_refused(server, open_engine, open_served):
    server.refusal = 400
    open_engine().ingest(documents=inline({"a": "A forbidden walnut.", "b": "A forbidden kettle."}) + NOTES)
    engine = open_served(check_model=False)
    with pytest.raises(ModelError, match="no vector for 2 of 5 passages"):
        engine.reindex()
    assert open_engine().status()["model"] == MODEL
    engine.forget("b")
    assert engine.reindex("server:small")["model"] == "server:small"
    assert (engine.status()["pending_vectors"], found(engine, "cooking", mode="vector")[0]) == (1, "food")


@pytest.mark.parametrize("is_connected", [False, True])
@pytest.mark.parametrize("code", [429, 500, 503])
def test_a_passing_failure_is_tried_again(server, open_served, code, is_connected):
    engine = open_served()
    if is_connected:
        engine.load_model()
    server.failures += [code] * (1 if code == 429 else 2)
    assert engine.ingest(documents=NOTES)["state"] == "done"
    assert lists(engine) == {"keyword", "vector"} and not server.failures


@pytest.mark.parametrize("is_down_at_first", [False, True])
def test_keywords_answer_while_it_is_down_and_all_catches_up_after(server, open_served, is_down_at_first):
    (engine := open_served()).ingest(documents=NOTES)
    server.is_down = True
    if is_down_at_first:
        engine.close()
        engine = open_served()
    reply = engine.search("soup")
    assert reply["results"][0]["ranks"] == {"keyword": 1}
    assert "Answered by keyword only. The embedding server at 127.0.0.1" in reply["notes"][0]
    with pytest.raises(ModelError, match="cannot be reached"):
        engine.search("soup", mode="vector")
    job = engine.ingest(documents=inline({"late": "A zeppelin."}))
    assert (job["state"], job["pending_vectors"], found(engine, "zeppelin")) == ("failed", 1, ["late"])
    server.is_down = False
    wait_until(lambda: not engine.search("airship")["notes"][:1] or found(engine, "airship")[:1] == ["late"])
    assert found(engine, "airship", mode="vector")[0] == "late"


def test_a_server_that_hangs_costs_one_search_its_deadline_and_does_not_hold_up_closing(server, open_served):
    open_served().ingest(documents=NOTES)
    (engine := open_served(deadline="0.2s")).load_model()
    server.answers.clear()
    assert "did not answer within 0.2 s" in engine.search("soup")["notes"][0]
    assert lists(engine, "ferry") == {"keyword"}
    assert not any("ferry" in request["input"] for request in server.requests)
    engine.ingest(documents=inline({"late": "A zeppelin."}), wait=0.3)
    engine.close()
    assert "did not answer within 0.2 s" in open_served(deadline="0.2s").search("soup")["notes"][1]


def test_another_model_under_the_same_name_is_noticed(server, open_served):
    (engine := open_served()).ingest(documents=NOTES)
    reference(OTHER_MODEL)
    server.is_down = True
    engine.search("soup")
    server.model, server.is_down = OTHER_MODEL, False
    wait_until(lambda: "now runs another model" in engine.search("soup")["notes"][0])
    assert "now runs another model" in engine.ingest(documents=inline({"late": "A zeppelin."}))["error"]
    engine.close()
    engine = open_served()
    assert "has changed since" in engine.search("soup")["notes"][1]
    engine.reindex()
    assert found(engine, "airship", mode="vector")[0] == "late"


def test_an_index_changes_over_from_a_local_model_and_needs_the_config_from_then_on(open_engine, open_served):
    open_engine().ingest(documents=NOTES)
    with pytest.raises(ModelMismatchError, match="reindex --model server:small"):
        open_served()
    assert open_served(check_model=False).reindex()["model"] == "server:small"
    assert lists(open_served()) == {"keyword", "vector"}
    assert "Give --config with its [model_server]" in open_engine(model=None).search("soup")["notes"][0]


@pytest.mark.parametrize(
    ("settings", "advice"), [({"api_key": "sk-wrong-77aa"}, "Check api_key"), ({"model": "x"}, "Check url and model")]
)
def test_a_wrong_key_or_name_is_explained_and_not_remembered(open_served, settings, advice):
    error = open_served(**settings).ingest(documents=NOTES)["error"]
    assert advice in error and "sk-wrong" not in error
    assert open_served().ingest()["state"] == "done"


@pytest.mark.parametrize(
    ("top", "problem"),
    [
        ({"model_server": {"url": "localhost:1", "model": "m"}}, "Write it like http://"),
        ({"model_server": {"url": "http://localhost:1/v1"}}, "Invalid key model"),
        ({"model_server": {"url": "http://localhost:1/v1", "model": "m"}, "model": MODEL}, "Take that out"),
    ],
)
def test_a_wrong_table_is_refused(open_engine, tmp_path, top, problem):
    with pytest.raises(InvalidInputError, match=problem):
        open_engine(config=config_file(tmp_path, {}, **top))
